//! Debezium's change events, as Kafka Connect's JSON converter writes them.
//!
//! [`Events`] reads each line as a [`Change`], with its place among the source's transactions. A
//! [`Resolver`] then completes the change from the documents that it replaces.

mod bounds;
mod change;
mod columns;
mod envelope;
mod former;
mod nulls;
mod placeholder;
mod tables;
mod types;

use clap::{Args, ValueEnum};
use esker_client::{Result, limits};
use serde_json::value::RawValue;

use self::{
    bounds::Transactions,
    change::Update,
    columns::{Columns, compact},
    envelope::{Envelope, Message},
    former::Former,
    nulls::Suspect,
    placeholder::Placeholder,
    tables::Tables,
    types::Types,
};
pub use self::{
    bounds::{Bounds, Open},
    change::{Change, Effect, Resolver},
};
use super::Shape;
use crate::{
    failure::invalid,
    json::{self, Members},
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Debezium")]
pub struct Flags {
    /// Take only this table's events: TABLE, SCHEMA.TABLE or DATABASE.SCHEMA.TABLE
    #[arg(long, value_name = "NAME")]
    table: Option<String>,

    /// In events with no schema, read this column as a base64 decimal with N places; repeats
    #[arg(long = "scale", value_name = "FIELD=N", value_parser = scale)]
    scales: Vec<(String, i32)>,

    /// Say that --key is the table's primary key or replica identity, so that events give the old key
    #[arg(long)]
    trust_key: bool,

    /// The connector's unavailable.value.placeholder, as text or as hex:DIGITS
    #[arg(long, value_name = "TEXT", default_value_t, allow_hyphen_values = true)]
    placeholder: Placeholder,

    /// In an update, a null in this column removes its value; repeats
    #[arg(long, value_name = "FIELD")]
    null_removes: Vec<String>,

    /// In an update, a null in this column keeps its value, unless `before` has that; repeats
    #[arg(long, value_name = "FIELD")]
    null_keeps: Vec<String>,

    /// What to do with a last transaction that may not have ended
    #[arg(long, value_name = "WHAT", requires = "stream")]
    pub last_transaction: Option<LastTransaction>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LastTransaction {
    /// The input is complete, so store it
    Store,
    /// The input still grows, so leave it to the next run
    Wait,
}

fn scale(text: &str) -> Result<(String, i32), &'static str> {
    let parsed =
        text.rsplit_once('=').and_then(|(name, n)| Some((name.to_owned(), n.parse().ok()?)));
    parsed.ok_or("expected a column and its decimal places, as in price=2")
}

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
    pub fn read(&mut self, line: &str, shape: &Shape) -> Result<Event> {
        let ignored = |bounds| Ok(Event { bounds, change: Ok(None), is_fatal: false });
        let envelope = match Message::parse(line)? {
            Message::Change(envelope) => envelope,
            Message::Bound(bound) => {
                return ignored(self.transactions.bound(bound, self.tables.chosen.as_deref()));
            }
            Message::Other => return ignored(self.transactions.other()),
        };
        let table = envelope.origin.table();
        let is_named = table.is_some();
        let (change, is_fatal) = match self.tables.takes(table, wanted_table(shape)) {
            Ok(true) => (self.change(&envelope, shape).map(Some), false),
            Ok(false) => return ignored(self.transactions.other()),
            Err(error) => (Err(error), is_named),
        };
        Ok(Event { bounds: self.transactions.event(envelope.transaction), change, is_fatal })
    }

    /// For a line that an earlier run has stored: which table that run took still counts.
    pub fn pass_over(&mut self, line: &str, shape: &Shape) {
        if self.tables.chosen.is_none()
            && let Ok(Message::Change(envelope)) = Message::parse(line)
        {
            let _ = self.tables.takes(envelope.origin.table(), wanted_table(shape));
        }
    }

    pub fn finish(&self, shape: &Shape) -> Result<()> {
        self.tables.finish(wanted_table(shape))
    }

    /// The values that a line gives for a row of the table, as a JSON object.
    pub fn sample(&mut self, line: &str, shape: &Shape) -> Result<Option<String>> {
        let Message::Change(envelope) = Message::parse(line)? else { return Ok(None) };
        let is_taken = self.tables.takes(envelope.origin.table(), wanted_table(shape))?;
        let Some(after) = envelope.after.filter(|_| is_taken) else { return Ok(None) };
        self.types.update(envelope.schema)?;
        let (after, columns) = (compact(after)?, Columns { types: &self.types, shape });
        let after = json::members(&after)?;
        columns.decode_where(&after, |name| !columns.is_placeholder(after[name].get())).map(Some)
    }

    fn change(&mut self, envelope: &Envelope<'_>, shape: &Shape) -> Result<Change> {
        let last_delete = self.last_delete.take();
        self.types.update(envelope.schema)?;
        let columns = Columns { types: &self.types, shape };
        let lsn = envelope.origin.lsn.map(RawValue::get);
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
                let may_be_filled = may_be_filled(envelope, shape);
                let former = Former::new(&json::members(&before)?, columns, may_be_filled)?;
                let (transaction, lsn) = (envelope.transaction.clone(), lsn.map(str::to_owned));
                self.last_delete = Some(Delete { transaction, lsn, before });
                Ok(Change::Delete(former))
            }
            "t" => Ok(Change::Truncate),
            op => Err(invalid(format!("op {op:?} is none of c, r, u, d, t and m"))),
        }
    }
}

/// `delete` came just before, and may be of the same row.
fn write(envelope: &Envelope<'_>, delete: Option<Delete>, columns: Columns<'_>) -> Result<Change> {
    let (op, shape) = (&envelope.op, columns.shape);
    let missing = || invalid(format!("an event with op {op:?} needs `after`"));
    let after = compact(envelope.after.ok_or_else(missing)?)?;
    let after = json::members(&after)?;
    let row = columns.decode_where(&after, |_| true)?;
    let decoded = json::members(&row)?;
    let key = shape.key(&decoded)?;
    limits::check_key(&key)?;

    let is_partial = decoded.values().any(|value| columns.is_placeholder(value.get()));
    let delete = delete.filter(|it| it.lsn.is_some() || is_partial);
    let before = envelope.before.map(compact).transpose()?;
    let before = before.as_deref().or(delete.as_ref().map(|it| &*it.before));
    let before = before.map(json::members).transpose()?.unwrap_or_default();
    let nulls = match (op == "u" || delete.is_some()) && envelope.origin.may_be_postgres() {
        true => unproven_nulls(&before, &after, columns),
        false => Vec::new(),
    };

    let may_be_filled = may_be_filled(envelope, shape);
    let former = envelope.before.and_then(|_| Former::new(&before, columns, may_be_filled).ok());
    let keeps_key = former.as_ref().is_some_and(|it| it.key == key);
    // Events do not say which columns are the primary key. A key of `id` alone is taken for it.
    let must_exist = op == "u" && may_be_filled && shape.keys() != ["id"] && !keeps_key;
    let former = former.filter(|_| !keeps_key);
    if nulls.is_empty() && former.is_none() && !is_partial && !must_exist {
        return Ok(Change::Put(shape.check(shape.document(&row)?)?));
    }
    let moves_deleted = delete.is_some();
    Ok(Change::Update(Update { key, row, nulls, former, moves_deleted, must_exist }))
}

/// Where `before` has a column's value, Debezium copies it to `after` if it did not change.
fn unproven_nulls(
    before: &Members<'_>,
    after: &Members<'_>,
    columns: Columns<'_>,
) -> Vec<(String, Suspect)> {
    let is_sent = |json: &&RawValue| {
        !matches!(json.get(), "null" | "[]") && !columns.is_placeholder(json.get())
    };
    let nulls = after.iter().filter(|(_, value)| value.get() == "null").map(|(name, _)| name);
    let unproven = nulls.filter(|name| !before.get(*name).is_some_and(is_sent));
    let Flags { null_removes, null_keeps, .. } = &columns.shape.rules.debezium;
    let suspect = |name: &String| match null_keeps.contains(name) {
        true => Some(Suspect::Unchanged),
        false => Suspect::of(columns.types.of(name)).filter(|_| !null_removes.contains(name)),
    };
    unproven.filter_map(|name| Some((name.clone(), suspect(name)?))).collect()
}

/// Whether the key's columns may be outside the replica identity.
fn may_be_filled(envelope: &Envelope<'_>, shape: &Shape) -> bool {
    envelope.origin.may_be_postgres() && !shape.rules.debezium.trust_key
}

fn wanted_table(shape: &Shape) -> Option<&str> {
    shape.rules.debezium.table.as_deref()
}
