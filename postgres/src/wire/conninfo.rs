//! libpq's spellings of connection parameters: URLs, `key=value` lists, and its two files.
//!
//! No error quotes the input, since any part of a malformed one may be a password.

use std::{collections::BTreeMap, mem};

use esker_client::Result;
use esker_json::invalid;
use percent_encoding::percent_decode_str;

pub type Parameters = BTreeMap<String, String>;

pub fn parse(text: &str) -> Result<Parameters> {
    match text.strip_prefix("postgres://").or(text.strip_prefix("postgresql://")) {
        Some(rest) => parse_url(rest),
        None if text.contains('=') || text.trim().is_empty() => parse_list(text),
        None => Err(invalid("--from takes postgres://USER@HOST/DATABASE, or key=value pairs")),
    }
}

fn parse_url(url: &str) -> Result<Parameters> {
    let mut found = Parameters::new();
    let mut set = |key: &str, encoded: &str| -> Result<()> {
        let value = percent_decode_str(encoded).decode_utf8();
        let value = value.map_err(|_| invalid("the URL has an escape that is not UTF-8"))?;
        found.extend((!value.is_empty()).then(|| (key.to_owned(), value.into_owned())));
        Ok(())
    };
    let authority = url.split('/').next().unwrap_or_default();
    let (credentials, rest) =
        authority.rfind('@').map_or(("", url), |at| (&url[..at], &url[at + 1..]));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    if database.contains('@') {
        return Err(invalid("in a URL, write / in a password as %2F, and @ in a database as %40"));
    }
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();
    set("user", user)?;
    set("password", password)?;
    set("host", &hosts.join(","))?;
    set("port", &ports.join(","))?;
    set("dbname", database)?;
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=').ok_or_else(|| invalid("a parameter of the URL has no ="))? {
            ("ssl", "true") => set("sslmode", "require")?,
            (key, value) => set(key, value)?,
        }
    }
    Ok(found)
}

fn split_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn parse_list(mut text: &str) -> Result<Parameters> {
    let mut found = Parameters::new();
    while !text.trim().is_empty() {
        let (key, rest) =
            text.split_once('=').ok_or_else(|| invalid("a connection parameter has no ="))?;
        let (mut letters, mut value) = (rest.trim_start().chars(), String::new());
        let is_quoted = letters.as_str().starts_with('\'') && letters.next().is_some();
        loop {
            match letters.next() {
                None if is_quoted => {
                    return Err(invalid("a connection parameter has no closing '"));
                }
                Some('\'') if is_quoted => break,
                Some('\\') => value.extend(letters.next()),
                Some(letter) if is_quoted || !letter.is_whitespace() => value.push(letter),
                _ => break,
            }
        }
        found.insert(key.trim().to_owned(), value);
        text = letters.as_str();
    }
    Ok(found)
}

/// A section of `pg_service.conf`.
pub fn find_service(file: &str, name: &str) -> Option<Parameters> {
    let mut lines = file.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    lines.find(|line| *line == format!("[{name}]"))?;
    let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|it| it.split_once('='));
    Some(pairs.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).collect())
}

/// From the first line of `.pgpass` that fits the host, the port, the database and the user.
pub fn find_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), line.chars());
        while let Some(letter) = letters.next() {
            match letter {
                '\\' => field.extend(letters.next()),
                ':' => fields.push(mem::take(&mut field)),
                _ => field.push(letter),
            }
        }
        fields.push(field);
        let fits = fields.iter().zip(wanted).all(|(field, it)| field == "*" || field == it);
        fields.into_iter().nth(4).filter(|_| fits)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_and_lists_give_their_parameters() {
        for (text, expected) in [
            ("postgres://", ""),
            ("postgres://u:p%40:s@h:1/d%20b", "dbname=d b|host=h|password=p@:s|port=1|user=u"),
            ("postgresql://[::1]:2,b/?sslmode=require", "host=::1,b|port=2,|sslmode=require"),
            ("postgres:///d?host=/run/x&user=a@b", "dbname=d|host=/run/x|user=a@b"),
            (r"host = h password='a \' b' user=\ u", "host=h|password=a ' b|user= u"),
        ] {
            let pairs = parse(text).unwrap().into_iter().map(|(key, it)| format!("{key}={it}"));
            assert_eq!(Vec::from_iter(pairs).join("|"), expected);
        }
        for text in ["postgres://u:se/cret@h/d", "password='secret", "mysql://u:secret@h"] {
            assert!(!parse(text).unwrap_err().message().contains("cret"), "{text}");
        }
    }

    #[test]
    fn the_files_give_the_first_entry_that_fits() {
        let passwords = "# h:1:d:u:no\nh:2:*:*:other\n*:1:d:u:a\\:b\n*:*:*:*:last";
        assert_eq!(find_password(passwords, ["h", "1", "d", "u"]).unwrap(), "a:b");
        assert_eq!(find_password("h:1:d:u", ["h", "1", "d", "u"]), None);
        let services = "[a]\nhost=x\n[b]\n# port=1\nhost = y\n[c]\nuser=z";
        assert_eq!(find_service(services, "b").unwrap(), parse("host=y").unwrap());
    }
}
