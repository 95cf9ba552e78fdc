//! What an event does to the collection, which may depend on the documents that are there.
//!
//! A patch would not do for an event that lacks values: it would merge nested objects, drop nulls
//! and create a missing row. So the earlier document is read, and the values are taken from it.

use std::{collections::HashSet, sync::Arc};

use esker_client::{Error, ErrorCode, Result};
use esker_json::{self as json, Document, invalid};
use esker_model::bundle;

use super::{
    nulls::{ColumnKind, Null},
    old_key::{OldKey, cannot_know},
};
use crate::{mapping::Mapping, reporter::Reporter};

pub enum Change {
    Put(Document),
    Update(Update),
    Delete(OldKey),
    Truncate,
}

/// A put that cannot be made from its event alone.
pub struct Update {
    pub key: Vec<u8>,
    /// Decoded, and with any placeholders.
    pub row: String,
    /// The columns whose nulls the event does not prove.
    pub nulls: Vec<(String, ColumnKind)>,
    /// The key in `before`, if it is another.
    pub old: Option<OldKey>,
    /// A change of the primary key comes as a delete and a create, and this is the create.
    pub moves_deleted: bool,
    /// The key may have changed with no word of the old one, if no document has the new one.
    pub must_exist: bool,
}

impl Change {
    /// The key that it writes, and the one that it may delete, if it needs their documents.
    pub fn reads(&self, patches: bool) -> [Option<&[u8]>; 2] {
        match self {
            Self::Put(document) => [patches.then_some(&*document.key), None],
            Self::Update(Update { key, old, .. }) => {
                [Some(&**key), old.as_ref().map(|it| &*it.key)]
            }
            // A create may follow that moves the row.
            Self::Delete(old) => [None, Some(&*old.key)],
            Self::Truncate => [None, None],
        }
    }
}

#[derive(Default)]
pub struct Effect {
    pub truncates: bool,
    pub delete: Option<Vec<u8>>,
    pub put: Option<Document>,
}

pub struct Resolver {
    mapping: Arc<Mapping>,
    reporter: Arc<dyn Reporter>,
    /// What the latest delete has removed.
    deleted: Option<Document>,
    /// The columns that have had a note.
    noted: HashSet<String>,
}

impl Resolver {
    pub fn new(mapping: Arc<Mapping>, reporter: Arc<dyn Reporter>) -> Self {
        Self { mapping, reporter, deleted: None, noted: HashSet::new() }
    }

    /// `own` and `old` are the documents of the keys that the change [reads](Change::reads).
    pub fn resolve(
        &mut self,
        change: Change,
        own: Option<&Document>,
        old: Option<Document>,
    ) -> Result<Effect> {
        let deleted = self.deleted.take();
        Ok(match change {
            Change::Put(document) => Effect { put: Some(document), ..Effect::default() },
            Change::Truncate => Effect { truncates: true, ..Effect::default() },
            Change::Delete(before) => {
                before.confirm(old.as_ref())?;
                self.deleted = old;
                Effect { delete: Some(before.key), ..Effect::default() }
            }
            Change::Update(mut update) => {
                let left = update.old.take_if(|it| it.confirm(old.as_ref()).is_ok());
                if update.must_exist && left.is_none() && own.is_none() {
                    let key = String::from_utf8_lossy(&update.key);
                    return Err(cannot_know(&format!(
                        "it updates {key:?}, which is not stored, so the row may have had another key"
                    )));
                }
                let moved = old.filter(|_| left.is_some());
                let moved = moved.or(deleted.filter(|_| update.moves_deleted));
                let put = Some(self.complete(&update, moved.as_ref().or(own))?);
                Effect { put, delete: left.map(|it| it.key), truncates: false }
            }
        })
    }

    fn complete(&mut self, update: &Update, earlier: Option<&Document>) -> Result<Document> {
        let mapping = Arc::clone(&self.mapping);
        let (row, placeholder) =
            (json::members(&update.row)?, &mapping.options.debezium.placeholder);
        let body = earlier.map(|it| String::from_utf8_lossy(&it.body)).unwrap_or_default();
        let stored = json::members(&body).unwrap_or_default();
        let has_vector = earlier.is_some_and(|it| it.vector.is_some());
        let (mut filled, mut keeps_vector) = (Vec::with_capacity(row.len()), false);
        for (name, value) in row.iter().filter(|(name, _)| mapping.uses(name)) {
            let (kept, is_vector) =
                (stored.get(name).map(|it| it.get()), mapping.holds_vector(name));
            let is_unchanged = if placeholder.matches(value.get()) {
                if earlier.is_none() {
                    let key = String::from_utf8_lossy(&update.key);
                    return Err(ErrorCode::NotFound.with(format!(
                        "{name:?} is {placeholder}, and there is no document {key:?} to take its \
                         value from"
                    )));
                }
                if kept.is_none() && !is_vector {
                    self.note(name, "did not change, and the stored document lacks it");
                }
                keeps_vector |= mapping.options.vector_field.is_none();
                true
            } else if let Some((_, kind)) = update.nulls.iter().find(|it| it.0 == *name) {
                let is_json = mapping.leads_into(name);
                let null = match is_vector && has_vector && !is_json {
                    true => Null::Unchanged,
                    false => kept.map_or(Null::Real, |it| kind.judge(it, is_json)),
                };
                self.is_unchanged(name, null)?
            } else {
                false
            };
            keeps_vector |= is_unchanged && is_vector;
            filled.extend(if is_unchanged { kept } else { Some(value.get()) }.map(|it| (name, it)));
        }
        let mut document = mapping.document(&json::object(filled))?;
        if keeps_vector {
            let kept = |it: &Document| {
                let (name, _) = mapping.filled_vector()?;
                mapping.bundle(bundle::find(it.vector.as_deref()?.into(), name)?)
            };
            document.vector = earlier.and_then(kept).or(document.vector);
        }
        mapping.check(document)
    }

    fn is_unchanged(&mut self, column: &str, null: Null) -> Result<bool> {
        match null {
            Null::Real => return Ok(false),
            Null::Ambiguous(other_type) => return Err(ambiguous(column, other_type)),
            Null::Unchanged
                if self.mapping.options.debezium.null_keeps.iter().any(|it| it == column) => {}
            Null::Unchanged => self.note(
                column,
                "came as null, as a large value that did not change does, so its stored value \
                 stays; under REPLICA IDENTITY FULL, or with --null-removes, a null removes it",
            ),
        }
        Ok(true)
    }

    fn note(&mut self, column: &str, what: &str) {
        if !self.noted.contains(column) {
            self.noted.insert(column.to_owned());
            self.reporter.note(format!("column {column:?} {what}"));
        }
    }
}

fn ambiguous(column: &str, other_type: &str) -> Error {
    invalid(format!(
        "the null in column {column:?} is ambiguous: the update may have removed its value, or left \
         it alone if it is {other_type}. --null-removes {column} or --null-keeps {column} says \
         which, and under REPLICA IDENTITY FULL the events do"
    ))
}
