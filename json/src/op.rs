//! One operation of a batch. It is named by the member that holds its key, range or filter.

use esker_client::{Batch, Birth, Crdt, CrdtOp, Filter, KeyRange, Result, Timestamp};
use esker_model::Vector;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};
use std::collections::BTreeMap;

use crate::{
    bytes::{BODY_NEEDED, Key, parse_body},
    members::members,
    parse::{invalid, parse, parse_duration, parse_object, parse_vector, present},
};

/// Each operation, with the other members that it may have.
const OPERATIONS: [(&str, &[&str]); 11] = [
    ("put", &["value", "text", "base64", "vector", "vectors", "ttl", "expires_at", "if_version"]),
    ("delete", &["if_version"]),
    ("patch", &["value", "vector", "vectors", "ttl", "expires_at", "if_version", "must_exist"]),
    ("delete_range", &[]),
    ("delete_prefix", &[]),
    ("erase_range", &[]),
    ("delete_where", &["params"]),
    ("increment", &["by", "ttl", "expires_at", "if_version"]),
    ("add", &["members", "ttl", "expires_at", "if_version"]),
    ("remove", &["members", "ttl", "expires_at", "if_version"]),
    ("join", &["delta", "state", "life", "ttl", "expires_at", "if_version"]),
];

#[derive(Deserialize, JsonSchema)]
struct OpMembers<'a> {
    #[serde(borrow, default, deserialize_with = "present")]
    value: Option<&'a RawValue>,
    text: Option<String>,
    base64: Option<String>,
    #[serde(borrow)]
    #[schemars(with = "Option<Vec<f32>>")]
    vector: Option<&'a RawValue>,
    #[serde(default)]
    vectors: BTreeMap<String, Option<Vector>>,
    ttl: Option<String>,
    expires_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "present")]
    if_version: Option<Timestamp>,
    #[serde(default)]
    must_exist: bool,
    #[serde(borrow, default, deserialize_with = "present")]
    #[schemars(with = "BTreeMap<String, Value>")]
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "present")]
    by: Option<i64>,
    members: Option<Vec<String>>,
    delta: Option<Crdt>,
    state: Option<Crdt>,
    life: Option<Birth>,
}

pub fn add_op(json: &str, batch: &mut Batch) -> Result<()> {
    let (name, subject) = name_and_subject(json)?;
    add_named(name, subject, json, batch)
}

/// An operation on one key, whose name and key are known. `json` has only its other members.
pub fn parse_keyed_op(name: &str, key: Vec<u8>, json: &str) -> Result<Batch> {
    check_members(name, members(json)?.keys())?;
    let (key, mut batch) =
        (serde_json::to_string(&Key::of(&key)).expect("it is JSON"), Batch::new());
    add_named(name, &key, json, &mut batch).map(|()| batch)
}

fn add_named(name: &str, subject: &str, json: &str, batch: &mut Batch) -> Result<()> {
    let mut parts: OpMembers<'_> = parse_object(json)?;
    let key = || parse::<Key>(subject)?.into_bytes();
    // A patch may set vectors alone.
    let no_change = (name == "patch" && (parts.vector.is_some() || !parts.vectors.is_empty()))
        .then(|| b"{}".to_vec());
    let body = || {
        parse_body(parts.value, parts.text.take(), parts.base64.take())?.or(no_change).ok_or_else(
            || invalid(if name == "put" { BODY_NEEDED } else { "a patch needs `value`" }),
        )
    };
    let mut write = match name {
        "put" => batch.put(key()?, body()?),
        "patch" if parts.must_exist => batch.patch_existing(key()?, body()?),
        "patch" => batch.patch(key()?, body()?),
        "delete" => {
            let mut delete = batch.delete(key()?);
            if let Some(version) = parts.if_version {
                delete.if_version(version);
            }
            return Ok(());
        }
        "delete_range" => return range(subject).map(|range| batch.delete_range(range)),
        "erase_range" => return range(subject).map(|range| batch.erase_range(range)),
        "delete_prefix" if key()?.is_empty() => {
            let why = r#"the prefix is empty; to delete every key, write "delete_range":["",null]"#;
            return Err(invalid(why));
        }
        "delete_prefix" => return key().map(|it| batch.delete_range(KeyRange::prefix(it))),
        "delete_where" => {
            let params = parts.params.map_or("", RawValue::get);
            batch.delete_where(Filter::new(parse::<String>(subject)?).bind_all(params.as_bytes())?);
            return Ok(());
        }
        _ => batch.crdt(key()?, &crdt_op(name, &mut parts)?.with_life(parts.life.take())),
    };
    if let Some(vector) = parts.vector {
        write.vector(&parse_vector(vector.get())?);
    }
    for (vector_name, vector) in &parts.vectors {
        match vector {
            Some(vector) => write.named_vector(vector_name, vector),
            None if name == "patch" => write.remove_vector(vector_name),
            None => &mut write,
        };
    }
    match (parts.ttl, parts.expires_at) {
        (None, None) => &mut write,
        (Some(ttl), None) => write.ttl(parse_duration(&ttl).map_err(invalid)?),
        (None, Some(at)) => write.expires_at(at),
        _ => return Err(invalid("give only one of `ttl` and `expires_at`")),
    };
    if let Some(version) = parts.if_version {
        write.if_version(version);
    }
    Ok(())
}

pub fn op_name(json: &str) -> Result<&'static str> {
    name_and_subject(json).map(|(name, _)| name)
}

fn name_and_subject(json: &str) -> Result<(&'static str, &str)> {
    let members = members(json)?;
    let mut named = OPERATIONS.iter().filter(|(name, _)| members.contains_key(*name));
    let (Some(&(name, _)), None) = (named.next(), named.next()) else {
        let names = OPERATIONS.map(|it| it.0).join("`, `");
        return Err(invalid(format!("give exactly one of `{names}`")));
    };
    check_members(name, members.keys().filter(|&it| it != name))?;
    Ok((name, members[name].get()))
}

/// A member that does not belong is refused, since a misspelt condition would be no condition.
fn check_members<'a>(name: &str, mut members: impl Iterator<Item = &'a String>) -> Result<()> {
    match members.find(|member| !parts_of(name).contains(&member.as_str())) {
        Some(stray) => Err(invalid(format!("`{name}` takes no `{stray:.60}`"))),
        None => Ok(()),
    }
}

fn parts_of(name: &str) -> &'static [&'static str] {
    OPERATIONS.iter().find(|it| it.0 == name).expect("it is an operation").1
}

/// Of what [`parse_keyed_op`] reads.
pub fn keyed_op_schema(name: &str, generator: &mut SchemaGenerator) -> Schema {
    let all = OpMembers::json_schema(generator).to_value();
    let own = parts_of(name).iter().map(|&part| (part.to_owned(), all["properties"][part].clone()));
    let required = parts_of(name).iter().filter(|&&part| part == "members");
    json_schema!({
        "type": "object",
        "properties": Map::from_iter(own),
        "required": Vec::from_iter(required),
        "additionalProperties": false,
    })
}

/// Of the operations of a batch.
pub fn ops_schema(generator: &mut SchemaGenerator) -> Schema {
    let one = |(name, _): (&str, _)| {
        let mut schema = keyed_op_schema(name, generator).to_value();
        schema["required"].as_array_mut().expect("it is a list").push(name.into());
        schema["properties"][name] = match name {
            "delete_range" | "erase_range" => generator.subschema_for::<(Key, Option<Key>)>(),
            "delete_where" => generator.subschema_for::<String>(),
            _ => generator.subschema_for::<Key>(),
        }
        .to_value();
        schema
    };
    json_schema!({"type": "array", "items": {"oneOf": OPERATIONS.map(one)}})
}

fn range(json: &str) -> Result<KeyRange> {
    let (start, end): (Key, Option<Key>) =
        parse(json).map_err(|error| error.context("a range is [START, END or null]"))?;
    Ok(KeyRange { start: start.into_bytes()?, end: end.map(Key::into_bytes).transpose()? })
}

fn crdt_op(name: &str, parts: &mut OpMembers<'_>) -> Result<CrdtOp> {
    Ok(match (name, parts.members.take(), parts.delta.take(), parts.state.take()) {
        ("increment", ..) => CrdtOp::Increment(parts.by.unwrap_or(1)),
        ("add", Some(members), ..) => CrdtOp::Add(members),
        ("remove", Some(members), ..) => CrdtOp::Remove(members),
        (.., Some(delta), None) => CrdtOp::Delta(delta),
        (.., None, Some(state)) => CrdtOp::Resync(state),
        ("join", ..) => return Err(invalid("give exactly one of `delta` and `state`")),
        _ => return Err(invalid(format!("`{name}` needs `members`, a list of strings"))),
    })
}
