//! The operations that change points.

use std::collections::HashSet;

use esker_client::{Result, Vector};
use esker_json::{invalid, members, parse};
use serde_json::{Map, Value, value::RawValue};

use crate::{
    filter::Condition,
    id::Id,
    object::{Object, missing, unsupported},
    path::Path,
    point::{parse_vector, parse_vectors},
};

pub const NAMES: [&str; 8] = [
    "upsert",
    "delete",
    "set_payload",
    "overwrite_payload",
    "delete_payload",
    "clear_payload",
    "update_vectors",
    "delete_vectors",
];

pub enum Update {
    /// A point that exists is replaced only if it passes the filter.
    Upsert {
        points: Vec<NewPoint>,
        filter: Option<Condition>,
        inserts: bool,
        updates: bool,
    },
    Vectors {
        points: Vec<NewPoint>,
        filter: Option<Condition>,
    },
    Each(Selector, Change),
}

pub struct NewPoint {
    pub id: Id,
    pub vectors: Vec<(String, Vector)>,
    pub payload: String,
}

pub enum Selector {
    Ids(Vec<Id>),
    Filter(Condition),
}

pub enum Change {
    Delete,
    SetPayload(Map<String, Value>, Option<Path>),
    OverwritePayload(String),
    DeletePayload(Vec<Path>),
    DeleteVectors(Vec<String>),
}

impl Update {
    /// One of a batch, which is an object with one of the [`NAMES`].
    pub fn parse_named(json: &str) -> Result<Self> {
        Object::read(json, |it| {
            let name = NAMES.into_iter().find(|name| it.has(name));
            name.map_or(Ok(None), |name| it.with(name, |json| Self::parse(name, json)))
        })?
        .ok_or_else(|| missing("upsert"))
    }

    pub fn parse(name: &str, json: &str) -> Result<Self> {
        Object::read(json, |it| {
            let change = match name {
                "upsert" => {
                    let (inserts, updates) = match it.take("update_mode")? {
                        None | Some("upsert") => (true, true),
                        Some("insert_only") => (true, false),
                        Some("update_only") => (false, true),
                        Some(other) => {
                            return Err(unsupported(format_args!("the update_mode {other:.60}")));
                        }
                    };
                    return Ok(Self::Upsert {
                        points: NewPoint::all(it)?,
                        filter: it.with("update_filter", Condition::parse)?,
                        inserts,
                        updates,
                    });
                }
                "update_vectors" => {
                    return Ok(Self::Vectors {
                        points: NewPoint::all(it)?,
                        filter: it.with("update_filter", Condition::parse)?,
                    });
                }
                "delete" => Change::Delete,
                "set_payload" => Change::SetPayload(it.need("payload")?, it.take("key")?),
                "overwrite_payload" => Change::OverwritePayload(
                    it.with("payload", payload)?.ok_or_else(|| missing("payload"))?,
                ),
                "delete_payload" => Change::DeletePayload(it.need("keys")?),
                "clear_payload" => Change::OverwritePayload("{}".into()),
                _ => Change::DeleteVectors(
                    it.take("vectors")?.map_or_else(|| it.need("vector"), Ok)?,
                ),
            };
            let selector =
                match (it.take::<Vec<Id>>("points")?, it.with("filter", Condition::parse)?) {
                    (Some(mut ids), None) => {
                        let mut seen = HashSet::new();
                        ids.retain(|id| seen.insert(id.clone()));
                        Selector::Ids(ids)
                    }
                    (None, Some(filter)) => Selector::Filter(filter),
                    _ => return Err(invalid("give exactly one of `points` and `filter`")),
                };
            Ok(Self::Each(selector, change))
        })
    }
}

impl NewPoint {
    fn all(request: &mut Object<'_>) -> Result<Vec<Self>> {
        let one = |json| {
            Object::read(json, |it| {
                let vectors = it
                    .with("vector", parse_vectors)?
                    .or(it.with("vectors", parse_vectors)?)
                    .ok_or_else(|| missing("vector"))?;
                Ok(Self {
                    id: Id::new(&it.need("id")?)?,
                    vectors,
                    payload: it.with("payload", payload)?.unwrap_or("{}".into()),
                })
            })
        };
        let points = request
            .with("batch", Self::of_columns)?
            .map_or_else(|| request.each("points", one), Ok)?;
        if points.is_empty() { Err(invalid("Empty update request")) } else { Ok(points) }
    }

    fn of_columns(json: &str) -> Result<Vec<Self>> {
        Object::read(json, |it| {
            let ids =
                it.need::<Vec<Value>>("ids")?.iter().map(Id::new).collect::<Result<Vec<_>>>()?;
            let column = |json| match parse::<Vec<&RawValue>>(json)? {
                cells if cells.len() == ids.len() => Ok(cells),
                cells => {
                    Err(invalid(format!("it has {} entries, for {} ids", cells.len(), ids.len())))
                }
            };
            let vectors = it.with("vectors", |json| match json.starts_with('{') {
                true => members(json)?
                    .into_iter()
                    .map(|(name, json)| Ok((name, column(json.get())?)))
                    .collect(),
                false => Ok(vec![(String::new(), column(json)?)]),
            })?;
            let (vectors, payloads) =
                (vectors.ok_or_else(|| missing("vectors"))?, it.with("payloads", column)?);
            let point = |(at, id): (usize, &Id)| {
                let vectors = vectors
                    .iter()
                    .map(|(name, cells)| Ok((name.clone(), parse_vector(cells[at].get())?)));
                let given = payloads.as_ref().map(|it| it[at].get()).filter(|&it| it != "null");
                Ok(Self {
                    id: id.clone(),
                    vectors: vectors.collect::<Result<_>>()?,
                    payload: payload(given.unwrap_or("{}"))?,
                })
            };
            ids.iter().enumerate().map(point).collect()
        })
    }
}

fn payload(json: &str) -> Result<String> {
    if json.starts_with('{') {
        Ok(json.to_owned())
    } else {
        Err(invalid("a payload is a JSON object"))
    }
}
