//! A collection's vectors and payload indexes, by Qdrant's names. What Esker's schema does not say is
//! kept in the collection's labels, so a branch or a backup has it too.

use std::collections::BTreeMap;

use esker_client::{CollectionStatus, Metric, Precision, Result, VectorKind, VectorSpace};
use esker_json::{invalid, members};
use esker_model::{NamedVector, Schema, VECTOR_NAME};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    object::{Object, unsupported},
    path::Path,
    value::Tokenizer,
};

/// Each is followed by a name, and holds JSON.
pub const VECTOR_LABEL: &str = "qdrant.vector.";
pub const INDEX_LABEL: &str = "qdrant.index.";
pub const SETTING_LABEL: &str = "qdrant.setting.";

pub const VECTOR_TUNING: [&str; 5] =
    ["hnsw_config", "quantization_config", "on_disk", "memory", "index"];

pub struct Layout {
    pub status: CollectionStatus,
    pub slots: Vec<Slot>,
}

/// One of the vectors that a point may have.
#[derive(Clone)]
pub struct Slot {
    /// Empty for the default one.
    pub name: String,
    /// In Esker.
    pub stored_as: String,
    pub kind: VectorKind,
    /// What else it was declared with.
    pub settings: Map<String, Value>,
}

impl Layout {
    pub fn new(status: CollectionStatus) -> Self {
        let slot = |(stored_as, kind): (&str, VectorKind)| {
            let label = status.labels.get(&format!("{VECTOR_LABEL}{stored_as}"));
            let mut settings: Map<_, _> =
                label.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
            let name = match settings.remove("name") {
                Some(Value::String(name)) => name,
                _ if stored_as == VECTOR_NAME => String::new(),
                _ => stored_as.to_owned(),
            };
            Slot { name, stored_as: stored_as.to_owned(), kind, settings }
        };
        Self { slots: Schema::from(&status).all_vectors().map(slot).collect(), status }
    }

    pub fn slot(&self, name: &str) -> Result<&Slot> {
        self.slots.iter().find(|it| it.name == name).ok_or_else(|| {
            invalid(format!("Wrong input: Not existing vector name error: {name:.60}"))
        })
    }

    /// By what follows the prefix.
    pub fn labels(&self, prefix: &str) -> BTreeMap<&str, Value> {
        let labels = self.status.labels.iter();
        labels
            .filter_map(|(name, json)| {
                Some((name.strip_prefix(prefix)?, serde_json::from_str(json).ok()?))
            })
            .collect()
    }

    /// Of the text index at `path`, or the usual one.
    pub fn tokenizer(&self, path: &Path) -> Tokenizer {
        let is_there = |name: &str| name.parse().is_ok_and(|it: Path| it.dotted() == path.dotted());
        let index = self.labels(INDEX_LABEL).into_iter().find(|it| is_there(it.0));
        index.and_then(|it| serde_json::from_value(it.1).ok()).unwrap_or_default()
    }
}

impl Slot {
    /// Of `vectors` and `sparse_vectors` in a new collection.
    pub fn declared(request: &mut Object<'_>) -> Result<Vec<Self>> {
        let named = |json, read: fn(&str, &str) -> Result<Self>| {
            members(json)?.iter().map(|(name, it)| read(name, it.get())).collect::<Result<Vec<_>>>()
        };
        let dense = request.with("vectors", |json| {
            match members(json)?.get("size").is_some_and(|it| !it.get().starts_with('{')) {
                true => Ok(vec![Self::dense("", json)?]),
                false => named(json, Self::dense),
            }
        })?;
        let mut slots = Vec::<Self>::new();
        for slot in dense
            .into_iter()
            .chain(request.with("sparse_vectors", |json| named(json, Self::sparse))?)
            .flatten()
        {
            if slots.iter().any(|it| it.name == slot.name) {
                return Err(invalid(format!(
                    "a dense and a sparse vector are both named {:?}",
                    slot.name
                )));
            }
            slots.push(slot.beside(&slots));
        }
        Ok(slots)
    }

    pub fn dense(name: &str, json: &str) -> Result<Self> {
        Object::read(json, |it| {
            let metric = match it.need("distance")? {
                "Cosine" => Metric::Cosine,
                "Dot" => Metric::Dot,
                "Euclid" => Metric::L2,
                other => return Err(unsupported(format_args!("the distance {other:.60}"))),
            };
            let precision = match it.take("datatype")? {
                None | Some("float32") => Precision::F32,
                Some("float16") => Precision::F16,
                Some(other) => return Err(unsupported(format_args!("the datatype {other:.60}"))),
            };
            let kind = VectorSpace::new(it.need("size")?, metric).with_precision(precision).into();
            Ok(Self {
                name: name.to_owned(),
                stored_as: String::new(),
                kind,
                settings: it.tuning(&VECTOR_TUNING)?,
            })
        })
    }

    pub fn sparse(name: &str, json: &str) -> Result<Self> {
        let mut slot = Self {
            name: name.to_owned(),
            stored_as: String::new(),
            kind: VectorKind::Sparse,
            settings: Map::new(),
        };
        slot.tune(json).map(|()| slot)
    }

    pub fn tune(&mut self, json: &str) -> Result<()> {
        Object::read(json, |it| {
            self.settings.extend(it.tuning(&VECTOR_TUNING)?);
            if self.kind == VectorKind::Sparse {
                it.tuning(&["datatype"])?;
                match it.take("modifier")? {
                    Some(modifier @ ("idf" | "none")) => {
                        _ = self.settings.insert("modifier".into(), modifier.into())
                    }
                    Some(other) => {
                        return Err(unsupported(format_args!("the modifier {other:.60}")));
                    }
                    None => {}
                }
            }
            Ok(())
        })
    }

    /// Gives it its own name in Esker, if that is allowed and free.
    pub fn beside(self, others: &[Self]) -> Self {
        let own = if self.name.is_empty() { VECTOR_NAME } else { &self.name };
        let is_allowed =
            format!("{own}={}", self.kind).parse().is_ok_and(|it: NamedVector| it.name == own);
        match is_allowed && others.iter().all(|it| it.stored_as != own) {
            true => Self { stored_as: own.to_owned(), ..self },
            false => Self { stored_as: format!("v{:016x}", xxh3_64(self.name.as_bytes())), ..self },
        }
    }

    pub fn label(&self) -> (String, Option<String>) {
        let mut label = self.settings.clone();
        label.insert("name".into(), self.name.clone().into());
        (format!("{VECTOR_LABEL}{}", self.stored_as), Some(Value::from(label).to_string()))
    }

    pub fn metric(&self) -> Metric {
        if let VectorKind::Dense(space) = self.kind { space.metric } else { Metric::Dot }
    }

    pub fn has_idf(&self) -> bool {
        self.settings.get("modifier").is_some_and(|it| it == "idf")
    }

    pub fn describe(&self) -> Value {
        let mut json = Value::from(self.settings.clone());
        if let VectorKind::Dense(space) = self.kind {
            let distance = match space.metric {
                Metric::Dot => "Dot",
                Metric::L2 => "Euclid",
                _ => "Cosine",
            };
            (json["size"], json["distance"]) = (json!(space.dimensions), json!(distance));
            if space.precision == Precision::F16 {
                json["datatype"] = json!("float16");
            }
        }
        json
    }
}
