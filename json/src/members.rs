//! Taking JSON objects apart and putting them together, with every value's text kept.

use esker_client::Result;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::parse::{parse, parse_object};

pub type Members<'a> = IndexMap<String, &'a RawValue>;

#[inline]
pub fn members(json: &str) -> Result<Members<'_>> {
    parse_object(json)
}

/// Reads a request. serde does not say which member it has refused, so that is then found by reading
/// each alone.
pub fn parse_request<T: DeserializeOwned>(json: &str) -> Result<T> {
    parse_object(json).map_err(|error| {
        let is_at_fault = |(name, value): &(String, &RawValue)| {
            parse::<T>(&object([(name, value.get())])).is_err_and(|it| it == error)
        };
        let is_named =
            ["unknown field", "missing field"].iter().any(|it| error.message().starts_with(it));
        match members(json).ok().filter(|_| !is_named).into_iter().flatten().find(is_at_fault) {
            Some((name, _)) => error.context(format_args!("`{name:.60}`")),
            None => error,
        }
    })
}

/// The member of that name or, failing that, the one that its dots lead to.
pub fn find<'a>(members: &Members<'a>, path: &str) -> Option<&'a str> {
    members.get(path).map(|json| json.get()).or_else(|| {
        let (outer, rest) = path.split_once('.')?;
        find(&self::members(members.get(outer)?.get()).ok()?, rest)
    })
}

/// Replaces each value at `path` that is not a list, a null or an object. The path leads where a
/// declared field's does. `json` must be compact, and so within the limit of nesting.
pub fn rewrite(json: &str, path: &str, change: &dyn Fn(&str) -> Result<String>) -> Result<String> {
    match json.as_bytes()[0] {
        b'[' => {
            let elements = parse::<Vec<&RawValue>>(json)?.into_iter();
            let elements = elements.map(|element| rewrite(element.get(), path, change));
            Ok(format!("[{}]", elements.collect::<Result<Vec<_>>>()?.join(",")))
        }
        b'{' if !path.is_empty() => {
            let member = |(name, value): (String, &RawValue)| {
                let rest = path.strip_prefix(&name);
                let value = match rest
                    .and_then(|rest| rest.strip_prefix('.').or(rest.is_empty().then_some("")))
                {
                    Some(rest) => rewrite(value.get(), rest, change)?,
                    None => value.get().to_owned(),
                };
                Ok((name, value))
            };
            Ok(object(members(json)?.into_iter().map(member).collect::<Result<Vec<_>>>()?))
        }
        first if path.is_empty() && !b"{n".contains(&first) => change(json),
        _ => Ok(json.to_owned()),
    }
}

/// Of names, and of values that are JSON already.
pub fn object(members: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    let mut json = String::from("{");
    for (name, value) in members {
        let comma = if json.len() > 1 { "," } else { "" };
        json.extend([comma, &string(name.as_ref()), ":", value.as_ref()]);
    }
    json + "}"
}

pub fn string(text: &str) -> String {
    serde_json::to_string(text).expect("a string is always JSON")
}

/// The text of a string, or else the JSON as it is.
#[inline]
pub fn unquote(json: &str) -> Result<String> {
    if json.starts_with('"') { parse(json) } else { Ok(json.to_owned()) }
}
