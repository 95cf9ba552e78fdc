//! A query string as the JSON of a request, so that one type serves a query and a body alike.
//!
//! The type's schema says how each member is spelled.

use std::collections::BTreeMap;

use esker_client::Result;
use esker_json::{invalid, object, string};
use percent_encoding::percent_decode_str;
use serde_json::{Value, value::RawValue};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    /// As it stands.
    Text,
    /// A list of strings, for each of which the name is repeated.
    Repeated,
    /// `true` or `false`. The name alone means `true`.
    Flag,
    Number,
    Json,
}

impl Spelling {
    pub fn of(schema: &Value) -> Self {
        let has_strings = |it: &Value| admits(it, "array") && admits(&it["items"], "string");
        match () {
            () if choices(schema).into_iter().any(has_strings) => Self::Repeated,
            () if admits(schema, "string") => Self::Text,
            () if admits(schema, "boolean") => Self::Flag,
            () if admits(schema, "integer") || admits(schema, "number") => Self::Number,
            () => Self::Json,
        }
    }
}

/// The schema, or else those of which it is a union.
pub fn choices(schema: &Value) -> Vec<&Value> {
    match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        Some(parts) => parts.iter().flat_map(choices).collect(),
        None => vec![schema],
    }
}

pub fn admits(schema: &Value, kind: &str) -> bool {
    choices(schema).into_iter().any(|choice| match &choice["type"] {
        Value::Array(kinds) => kinds.iter().any(|it| it == kind),
        only => only == kind,
    })
}

/// The members that a query may have.
#[derive(Default)]
pub struct Members(BTreeMap<String, Spelling>);

impl Members {
    /// Of an object's schema that has no references.
    pub fn of(schema: &Value) -> Self {
        let members = schema["properties"].as_object().into_iter().flatten();
        Self(members.map(|(name, schema)| (name.clone(), Spelling::of(schema))).collect())
    }

    pub fn json(&self, query: &str) -> Result<String> {
        let mut given: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            given.entry(decode(name)?).or_default().push(decode(value)?);
        }
        let member = |(name, values): (String, Vec<String>)| {
            let json = match (self.0.get(&name), &values[..]) {
                (None, _) => return Err(self.unknown(&name)),
                (Some(Spelling::Repeated), _) => Value::from(values).to_string(),
                (_, [_, _, ..]) => return Err(invalid(format!("`{name}` is given twice"))),
                (Some(Spelling::Text), [text]) => string(text),
                (Some(Spelling::Flag), [text]) if text.is_empty() => "true".to_owned(),
                // Python's libraries spell them with capitals.
                (Some(Spelling::Flag), [text]) if text == "True" || text == "False" => {
                    text.to_lowercase()
                }
                (_, [json])
                    if json != "null" && serde_json::from_str::<&RawValue>(json).is_ok() =>
                {
                    json.clone()
                }
                _ => return Err(invalid(format!("`{name}` cannot be {:.60}", string(&values[0])))),
            };
            Ok((name, json))
        };
        Ok(object(given.into_iter().map(member).collect::<Result<Vec<_>>>()?))
    }

    fn unknown(&self, name: &str) -> esker_client::Error {
        let names = Vec::from_iter(self.0.keys().map(String::as_str)).join(", ");
        let takes = if names.is_empty() { "none" } else { &names };
        invalid(format!("unknown query parameter `{name:.60}`; this route takes {takes}"))
    }
}

/// Stray bytes are refused. To replace them would name other keys.
fn decode(text: &str) -> Result<String> {
    let spaced = text.replace('+', " ");
    let decoded = percent_decode_str(&spaced).decode_utf8();
    Ok(decoded.map_err(|_| invalid("the query is not UTF-8"))?.into_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_member_is_read_as_its_schema_says() {
        let members = Members::of(&json!({"properties": {
            "prefix": {"anyOf": [{"type": "string"}, {"type": "null"}]},
            "facet": {"type": "array", "items": {"type": "string"}},
            "follow": {"type": "boolean"},
            "limit": {"type": ["integer", "null"]},
            "params": {"type": "object"},
        }}));
        assert_eq!(
            members
                .json("prefix=1+%2B&facet=a&follow&limit=3&facet=b&params=%7B%22n%22:1%7D")
                .unwrap(),
            r#"{"facet":["a","b"],"follow":true,"limit":3,"params":{"n":1},"prefix":"1 +"}"#
        );
        for bad in ["limt=1", "limit=1&limit=2", "limit=1,\"prefix\":\"a\"", "limit=", "prefix=%FF"]
        {
            assert!(members.json(bad).is_err(), "{bad}");
        }
    }
}
