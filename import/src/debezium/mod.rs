//! Debezium's change events, as Kafka Connect's JSON converter writes them.
//!
//! [`Events`] reads each line as a [`Change`], with its place among the source's transactions. A
//! [`Resolver`] then completes the change from the documents that it replaces.

mod bounds;
mod change;
mod columns;
mod envelope;
mod nulls;
mod old_key;
mod tables;
mod types;

use esker_client::{Result, limits};
use esker_json::{self as json, Members, invalid};
use serde_json::value::RawValue;

use self::{
    bounds::Transactions,
    change::Update,
    columns::{Columns, compact},
    envelope::{Envelope, Message},
    nulls::ColumnKind,
    old_key::OldKey,
    tables::Tables,
    types::Types,
};
pub use self::{
    bounds::{Bounds, Open},
    change::{Change, Effect, Resolver},
};
use crate::{mapping::Mapping, options::DebeziumOptions};

pub struct Event {
    /// They hold for a bad event too, so that the transaction before it can be stored.
    pub bounds: Bounds,
    /// `None` if it changes no row of the table.
    pub change: Result<Option<Change>>,
    /// Whether its error is the import's, and so not to be skipped.
    pub is_fatal: bool,
}

#[derive(Default)]
pub struct Events {
    tables: Tables,
    transactions: Transactions,
    types: Types,
    /// If the table's latest event was a delete.
    last_delete: Option<Delete>,
}

struct Delete {
    transaction: Option<String>,
    lsn: Option<String>,
    before: String,
}

impl Events {
    pub fn read(&mut self, line: &str, mapping: &Mapping) -> Result<Event> {
        let ignored = |bounds| Ok(Event { bounds, change: Ok(None), is_fatal: false });
        let envelope = match Message::parse(line)? {
            Message::Change(envelope) => envelope,
            Message::Boundary(boundary) => {
                return ignored(
                    self.transactions.boundary(boundary, self.tables.chosen.as_deref()),
                );
            }
            Message::Other => return ignored(self.transactions.other()),
        };
        let table = envelope.source.table();
        let is_named = table.is_some();
        let (change, is_fatal) = match self.tables.takes(table, wanted_table(mapping)) {
            Ok(true) => (self.change(&envelope, mapping).map(Some), false),
            Ok(false) => return ignored(self.transactions.other()),
            Err(error) => (Err(error), is_named),
        };
        Ok(Event { bounds: self.transactions.event(envelope.transaction), change, is_fatal })
    }

    /// For a line that an earlier run has stored: which table that run took still counts.
    pub fn pass_over(&mut self, line: &str, mapping: &Mapping) {
        if self.tables.chosen.is_none()
            && let Ok(Message::Change(envelope)) = Message::parse(line)
        {
            let _ = self.tables.takes(envelope.source.table(), wanted_table(mapping));
        }
    }

    pub fn finish(&self, mapping: &Mapping) -> Result<()> {
        self.tables.finish(wanted_table(mapping))
    }

    /// The values that a line gives for a row of the table, as a JSON object.
    pub fn sample(&mut self, line: &str, mapping: &Mapping) -> Result<Option<String>> {
        let Message::Change(envelope) = Message::parse(line)? else { return Ok(None) };
        let is_taken = self.tables.takes(envelope.source.table(), wanted_table(mapping))?;
        let Some(after) = envelope.after.filter(|_| is_taken) else { return Ok(None) };
        self.types.update(envelope.schema)?;
        let (after, columns) = (compact(after)?, Columns { types: &self.types, mapping });
        let after = json::members(&after)?;
        columns.decode_where(&after, |name| !columns.is_placeholder(after[name].get())).map(Some)
    }

    fn change(&mut self, envelope: &Envelope<'_>, mapping: &Mapping) -> Result<Change> {
        let last_delete = self.last_delete.take();
        self.types.update(envelope.schema)?;
        let columns = Columns { types: &self.types, mapping };
        let lsn = envelope.source.lsn.map(RawValue::get);
        match &*envelope.op {
            "c" | "r" | "u" => {
                // Both halves of a change of the primary key come from one record of the log.
                let is_other_half = |it: &Delete| {
                    envelope.op == "c"
                        && it.transaction == envelope.transaction
                        && it.lsn.as_deref() == lsn
                };
                write(envelope, last_delete.filter(is_other_half), columns)
            }
            "d" => {
                let why = "a delete needs `before`; check the table's REPLICA IDENTITY";
                let before = compact(envelope.before.ok_or_else(|| invalid(why))?)?;
                let may_be_filled = may_be_filled(envelope, mapping);
                let old = OldKey::new(&json::members(&before)?, columns, may_be_filled)?;
                let (transaction, lsn) = (envelope.transaction.clone(), lsn.map(str::to_owned));
                self.last_delete = Some(Delete { transaction, lsn, before });
                Ok(Change::Delete(old))
            }
            "t" => Ok(Change::Truncate),
            op => Err(invalid(format!("op {op:?} is none of c, r, u, d, t and m"))),
        }
    }
}

/// `delete` came just before, and may be of the same row.
fn write(envelope: &Envelope<'_>, delete: Option<Delete>, columns: Columns<'_>) -> Result<Change> {
    let (op, mapping) = (&envelope.op, columns.mapping);
    let missing = || invalid(format!("an event with op {op:?} needs `after`"));
    let after = compact(envelope.after.ok_or_else(missing)?)?;
    let after = json::members(&after)?;
    let row = columns.decode_where(&after, |_| true)?;
    let decoded = json::members(&row)?;
    let key = mapping.key(&decoded)?;
    limits::check_key(&key)?;

    let is_partial = decoded.values().any(|value| columns.is_placeholder(value.get()));
    let delete = delete.filter(|it| it.lsn.is_some() || is_partial);
    let before = envelope.before.map(compact).transpose()?;
    let before = before.as_deref().or(delete.as_ref().map(|it| &*it.before));
    let before = before.map(json::members).transpose()?.unwrap_or_default();
    let nulls = match (op == "u" || delete.is_some()) && envelope.source.may_be_postgres() {
        true => unproven_nulls(&before, &after, columns),
        false => Vec::new(),
    };

    let may_be_filled = may_be_filled(envelope, mapping);
    let old = envelope.before.and_then(|_| OldKey::new(&before, columns, may_be_filled).ok());
    let keeps_key = old.as_ref().is_some_and(|it| it.key == key);
    // Events do not say which columns are the primary key. A key of `id` alone is taken for it.
    let must_exist = op == "u" && may_be_filled && mapping.keys() != ["id"] && !keeps_key;
    let old = old.filter(|_| !keeps_key);
    if nulls.is_empty() && old.is_none() && !is_partial && !must_exist {
        return Ok(Change::Put(mapping.check(mapping.document(&row)?)?));
    }
    let moves_deleted = delete.is_some();
    Ok(Change::Update(Update { key, row, nulls, old, moves_deleted, must_exist }))
}

/// Where `before` has a column's value, Debezium copies it to `after` if it did not change.
fn unproven_nulls(
    before: &Members<'_>,
    after: &Members<'_>,
    columns: Columns<'_>,
) -> Vec<(String, ColumnKind)> {
    let is_sent = |json: &&RawValue| {
        !matches!(json.get(), "null" | "[]") && !columns.is_placeholder(json.get())
    };
    let nulls = after.iter().filter(|(_, value)| value.get() == "null").map(|(name, _)| name);
    let unproven = nulls.filter(|name| !before.get(*name).is_some_and(is_sent));
    let DebeziumOptions { null_removes, null_keeps, .. } = &columns.mapping.options.debezium;
    let kind = |name: &String| match null_keeps.contains(name) {
        true => Some(ColumnKind::Unchanged),
        false => ColumnKind::of(columns.types.of(name)).filter(|_| !null_removes.contains(name)),
    };
    unproven.filter_map(|name| Some((name.clone(), kind(name)?))).collect()
}

/// Whether the key's columns may be outside the replica identity.
fn may_be_filled(envelope: &Envelope<'_>, mapping: &Mapping) -> bool {
    envelope.source.may_be_postgres() && !mapping.options.debezium.trust_key
}

fn wanted_table(mapping: &Mapping) -> Option<&str> {
    mapping.options.debezium.table.as_deref()
}
