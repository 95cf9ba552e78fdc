//! How a record's fields are spelled as its key.

use esker_client::{Error, Result};
use esker_json::{self as json, Members, invalid};

use crate::names;

/// Joins the values of `fields`, of which there must be one at least. Only the last part may hold a
/// slash, so records whose parts differ never share a key.
pub fn record_key(fields: &[String], members: &Members<'_>) -> Result<Vec<u8>> {
    let (last, others) = fields.split_last().expect("a key has a field");
    let mut key = String::new();
    for name in others {
        key += &key_part(members, name)?.replace('%', "%25").replace('/', "%2F");
        key.push('/');
    }
    let last = key_part(members, last)?;
    Ok(if others.is_empty() { last } else { key + &last }.into_bytes())
}

/// A number keeps its digits as they were written, but 7.0 is 7: data frames write whole numbers so.
fn key_part(members: &Members<'_>, name: &str) -> Result<String> {
    let json = json::find(members, name).ok_or_else(|| missing_key(members, name))?;
    let kind = match json.as_bytes()[0] {
        b'"' => return json::unquote(json),
        b'-' | b'0'..=b'9' => return Ok(json.strip_suffix(".0").unwrap_or(json).to_owned()),
        b'[' => "a list",
        b'{' => "an object",
        b'n' => "null or empty",
        _ => json,
    };
    Err(invalid(format!("the key field {name:?} is {kind}, not a string or a number")))
}

fn missing_key(members: &Members<'_>, name: &str) -> Error {
    let has = |names: [&str; 2]| names.iter().all(|name| members.contains_key(*name));
    let advice = if has(["key", "commit_ts"]) {
        "it looks like a row of an export, which --format rows reads".to_owned()
    } else if has(["commit_ts", "ops"]) {
        "it looks like a line of `esker changes`, which --format changes reads".to_owned()
    } else if has(["op", "after"]) || has(["schema", "payload"]) {
        "it looks like a change event, which --format debezium reads".to_owned()
    } else {
        format!("--key can name another of {}", names::some_of(members.keys()))
    };
    invalid(format!("the record has no field {name:?} to be its key ({advice})"))
}
