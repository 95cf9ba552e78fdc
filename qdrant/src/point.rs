//! Points, and what a reply shows of them.

use std::{collections::BTreeMap, sync::OnceLock};

use esker_client::{Metric, Result, Row, Vector};
use esker_json::{invalid, members, parse, parse_any_vector};
use esker_model::VECTOR_NAME;
use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};

use crate::{
    filter::{Condition, Subject},
    id::Id,
    layout::{Layout, Slot},
    object::{Object, missing, unsupported},
    path::{self, Path},
};

#[derive(Clone)]
pub struct Point {
    pub id: Id,
    pub row: Row,
    /// As Qdrant gives it: under Euclid it is a distance.
    pub score: Option<f32>,
    pub order_value: Option<Value>,
    payload: OnceLock<Value>,
}

#[derive(Clone, Default)]
pub struct Shown {
    /// The paths, and whether they are included or excluded.
    payload: Option<(Vec<Path>, bool)>,
    /// With no names, all.
    vectors: Option<Vec<String>>,
}

#[derive(Serialize)]
pub struct PointJson {
    id: Id,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<f32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vector: Option<VectorsJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_value: Option<Value>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum VectorsJson {
    Default(Vector),
    Named(BTreeMap<String, Vector>),
}

impl Point {
    pub fn new(row: Row) -> Self {
        Self {
            id: Id::of_key(&row.key),
            row,
            score: None,
            order_value: None,
            payload: OnceLock::new(),
        }
    }

    /// A body that is no JSON object, as another client may have stored, counts as an empty one.
    pub fn payload(&self) -> &Value {
        self.payload.get_or_init(|| {
            serde_json::from_slice::<Map<_, _>>(&self.row.body).unwrap_or_default().into()
        })
    }

    /// Its row must have its vectors, if a condition asks about them.
    pub fn passes(&self, layout: &Layout, conditions: &[&Condition]) -> bool {
        let has_vector = &|name: &str| {
            if name == VECTOR_NAME {
                self.row.vector.is_some()
            } else {
                self.row.vectors.contains_key(name)
            }
        };
        conditions.iter().all(|it| {
            it.holds(&Subject { layout, payload: self.payload(), id: Some(&self.id), has_vector })
        })
    }

    /// Qdrant gives a vector under Cosine at unit length.
    pub fn vector(&self, slot: &Slot) -> Option<Vector> {
        let stored = if slot.stored_as == VECTOR_NAME {
            self.row.vector.clone().map(Vector::Dense)
        } else {
            self.row.vectors.get(&slot.stored_as).cloned()
        };
        stored.map(|it| as_qdrant_has_it(it, slot))
    }
}

pub fn as_qdrant_has_it(mut vector: Vector, slot: &Slot) -> Vector {
    if let (Vector::Dense(numbers), Metric::Cosine) = (&mut vector, slot.metric()) {
        let length = numbers.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>().sqrt();
        numbers
            .iter_mut()
            .filter(|_| length > 0.0)
            .for_each(|it| *it = (f64::from(*it) / length) as f32);
    }
    vector
}

pub fn parse_vector(json: &str) -> Result<Vector> {
    match json.as_bytes()[0] {
        b'[' if json[1..].trim_start().starts_with('[') => Err(unsupported("a multivector")),
        b'{' if members(json)?.contains_key("model") => Err(unsupported("inference by a `model`")),
        _ => parse_any_vector(json),
    }
}

/// The default vector alone, or vectors by their names.
pub fn parse_vectors(json: &str) -> Result<Vec<(String, Vector)>> {
    if !json.starts_with('{')
        || members(json)?.get("model").is_some_and(|it| it.get().starts_with('"'))
    {
        return Ok(vec![(String::new(), parse_vector(json)?)]);
    }
    members(json)?.into_iter().map(|(name, json)| Ok((name, parse_vector(json.get())?))).collect()
}

impl Shown {
    pub fn everything() -> Self {
        Self { payload: Some((Vec::new(), false)), vectors: Some(Vec::new()) }
    }

    pub fn take(request: &mut Object<'_>, has_payload: bool) -> Result<Self> {
        let payload = |json: &str| match json {
            "true" | "false" => Ok((json == "true").then(|| (Vec::new(), false))),
            _ if json.starts_with('[') => Ok(Some((parse(json)?, true))),
            _ => Object::read(json, |it| match it.take("exclude")? {
                Some(paths) => Ok(Some((paths, false))),
                None => Ok(Some((it.take("include")?.ok_or_else(|| missing("include"))?, true))),
            }),
        };
        let vectors = |json: &str| match json {
            "true" | "false" => Ok((json == "true").then(Vec::new)),
            _ => parse::<Vec<String>>(json).map(|names| Some(names).filter(|it| !it.is_empty())),
        };
        Ok(Self {
            payload: request
                .with("with_payload", payload)?
                .unwrap_or(has_payload.then(|| (Vec::new(), false))),
            vectors: request
                .with("with_vector", vectors)?
                .or(request.with("with_vectors", vectors)?)
                .flatten(),
        })
    }

    pub fn has_vectors(&self) -> bool {
        self.vectors.is_some()
    }

    pub fn show(&self, layout: &Layout, points: &[Point]) -> Result<Vec<PointJson>> {
        let slots = match self.vectors.as_deref() {
            Some([]) => layout.slots.iter().collect(),
            names => names
                .into_iter()
                .flatten()
                .map(|name| layout.slot(name))
                .collect::<Result<Vec<_>>>()?,
        };
        let show = |point: &Point| {
            let mut named = BTreeMap::from_iter(
                slots.iter().filter_map(|slot| Some((slot.name.clone(), point.vector(slot)?))),
            );
            let vector = if named.len() == 1 { named.remove("") } else { None }
                .map_or(VectorsJson::Named(named), VectorsJson::Default);
            Ok(PointJson {
                id: point.id.clone(),
                // JavaScript could not hold the nanoseconds.
                version: point.score.map(|_| point.row.commit_ts.0 / 1000),
                score: point.score,
                payload: self
                    .payload
                    .as_ref()
                    .map(|(paths, includes)| shown_payload(point, paths, *includes))
                    .transpose()?,
                vector: self.has_vectors().then_some(vector),
                order_value: point.order_value.clone(),
            })
        };
        points.iter().map(show).collect()
    }
}

fn shown_payload(point: &Point, paths: &[Path], includes: bool) -> Result<Box<RawValue>> {
    if paths.is_empty() && !includes {
        let whole = serde_json::from_slice::<Box<RawValue>>(&point.row.body)
            .ok()
            .filter(|it| it.get().starts_with('{'));
        return whole.ok_or_else(|| {
            invalid(format!(
                "the body of {:?} is not a JSON object, and so no payload",
                point.id.key()
            ))
        });
    }
    let mut payload = point.payload().clone();
    path::select(&mut payload, &Vec::from_iter(paths.iter().map(|it| &it.0[..])), includes);
    Ok(serde_json::value::to_raw_value(&payload).expect("it has only string keys"))
}
