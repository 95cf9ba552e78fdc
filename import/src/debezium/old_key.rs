//! The key in an event's `before`.
//!
//! PostgreSQL logs only the columns of the table's replica identity. Debezium fills the others
//! with null, the column's default or its type's zero. So a key that looks like such a filler is
//! believed only if nothing else in `before` is real, or if the stored document agrees with all
//! that is. With no schema a default looks like any value. Then a document is still never taken for
//! the row if it has another `id`.

use esker_client::{Error, FieldKind, Result, limits};
use esker_json::{self as json, Document, Members, invalid};

use super::columns::Columns;

const ZEROS: [&str; 8] = [
    "null",
    "false",
    r#""""#,
    "[]",
    "{}",
    r#""AA==""#,
    r#"{"scale":0,"value":"AA=="}"#,
    r#""00:00:00Z""#,
];

pub struct OldKey {
    pub key: Vec<u8>,
    /// If the key may be a filler, the other columns that are not, decoded.
    witnesses: Vec<(String, String)>,
    /// Whether it looks like a filler, and so needs a document that agrees.
    is_doubtful: bool,
}

impl OldKey {
    pub fn new(before: &Members<'_>, columns: Columns<'_>, may_be_filled: bool) -> Result<Self> {
        let mapping = columns.mapping;
        let is_filler = |name: &str, json: &str| {
            let default = columns.types.of(name).and_then(|it| it.default.as_ref());
            is_zero(json) || default.is_some_and(|it| it.get() == json)
        };
        let mut key_columns = before.iter().filter(|(name, _)| mapping.is_key(name));
        let is_doubtful =
            may_be_filled && key_columns.any(|(name, value)| is_filler(name, value.get()));
        let row = columns.decode_where(before, |name| mapping.is_key(name))?;
        let key = mapping.key(&json::members(&row)?);
        let key = key.and_then(|key| limits::check_key(&key).map(|()| key));
        let key = key.map_err(|error| cannot_know(error.message()))?;

        // A column `id` is likely the identity, and then even its zero is real.
        let is_real = |name: &str, json: &str| {
            !columns.is_placeholder(json) && (!is_filler(name, json) || name == "id" && json == "0")
        };
        let witnesses = before.iter().filter(|(name, value)| {
            let is_respelled = mapping.kind_of(name) == Some(FieldKind::Time);
            let may_tell = is_doubtful
                || may_be_filled
                    && *name == "id"
                    && columns.types.of(name).is_none()
                    && !is_zero(value.get());
            may_tell && !mapping.is_key(name) && !is_respelled && is_real(name, value.get())
        });
        let decoded = witnesses.filter_map(|(name, value)| {
            Some((name.clone(), columns.decode(name, value.get()).ok()?))
        });
        Ok(Self { key, witnesses: decoded.collect(), is_doubtful })
    }

    /// `stored` is the document that has this key.
    pub fn confirm(&self, stored: Option<&Document>) -> Result<()> {
        let Some((name, value)) = self.witnesses.first() else { return Ok(()) };
        let body = stored.map(|it| String::from_utf8_lossy(&it.body)).unwrap_or_default();
        let members = json::members(&body).unwrap_or_default();
        let agreements = self.witnesses.iter().filter_map(|(name, value)| {
            Some(json::unquote(members.get(name)?.get()) == json::unquote(value))
        });
        if agreements.reduce(|one, other| one && other).unwrap_or(!self.is_doubtful) {
            return Ok(());
        }
        let key = String::from_utf8_lossy(&self.key);
        Err(cannot_know(&format!(
            "its key {key:?} may be what Debezium puts in a column that was not logged, and no \
             document of that key is the row whose {name:?} is {value:.60}"
        )))
    }
}

pub fn cannot_know(why: &str) -> Error {
    invalid(format!(
        "the event does not say which document it replaces or deletes: {why}. Make --key the \
         table's primary key, or give the table REPLICA IDENTITY FULL; if --key is its primary \
         key or replica identity already, say so with --trust-key"
    ))
}

fn is_zero(json: &str) -> bool {
    ZEROS.contains(&json)
        || json.trim_matches('"').parse() == Ok(0.0)
        || json.starts_with("\"1970-01-01")
}
