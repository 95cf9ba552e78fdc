//! `esker get`, `scan` and `count`.

use clap::Args;
use esker_client::ErrorCode;
use esker_json::{CountJson, PageJson, RowFormat};

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    flags::{Bytes, Paging, Projection, Selection, SnapshotFlags, Target},
    output::{print_bytes, text},
};

/// Read documents by key
///
/// Several keys are read at one snapshot and printed in the order given. If any is absent, the
/// others are printed and the command then fails with not-found.
#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Get {
    #[command(flatten)]
    target: Target,

    /// Up to 10,000 keys
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<Bytes>,

    /// Print the body of one document alone, byte for byte
    #[arg(long, conflicts_with = "with_vector")]
    raw: bool,

    #[command(flatten)]
    projection: Projection,
    #[command(flatten)]
    snapshot: SnapshotFlags,
}

impl Get {
    pub fn run(self, context: Context) -> Outcome {
        if self.raw && self.keys.len() > 1 {
            return Err(Failure::usage("--raw takes one key"));
        }
        let context = context.with_timeout(self.snapshot.timeout);
        let name = &self.target.name;
        let mut collection = context.collection(name)?;
        let lookup =
            collection.get_many(&self.keys, self.projection.apply(self.snapshot.read()))?;
        let status = collection.status()?;
        let format = RowFormat::of(&status);
        let mut absent = Vec::new();
        for (key, row) in self.keys.iter().zip(&lookup.rows) {
            match row {
                Some(row) if self.raw => print_bytes(&row.body)?,
                Some(row) => context.output.print(&format.row(row).at(lookup.snapshot))?,
                None => absent.push(format!("\"{}\"", text::printable(&key.0))),
            }
        }
        if absent.is_empty() {
            return Ok(());
        }
        let (keys, snapshot) = (absent.join(", "), lookup.snapshot);
        let mut message = format!("{name} has no {keys} at snapshot {snapshot}");
        if let Some(partitions) = status.waiting_for.filter(|_| status.waiting_bytes > 0) {
            message += &format!("; later writes wait for partitions {partitions:?} to catch up");
        }
        Err(ErrorCode::NotFound.with(message).into())
    }
}

/// Read a page of documents, in key order or sorted by a field
#[derive(Args)]
pub struct Scan {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    selection: Selection,

    /// Go from the highest key down
    #[arg(long)]
    reverse: bool,

    /// The most rows in the page, up to 10,000; a page also ends at about 4 MiB
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,

    #[command(flatten)]
    paging: Paging,
    #[command(flatten)]
    projection: Projection,
    #[command(flatten)]
    snapshot: SnapshotFlags,
}

impl Scan {
    pub fn run(self, context: Context) -> Outcome {
        let context = context.with_timeout(self.snapshot.timeout);
        let scan =
            self.paging.apply(self.selection.scan().reverse(self.reverse).limit(self.limit))?;
        let mut collection = context.collection(&self.target.name)?;
        let page = collection.scan(scan, self.projection.apply(self.snapshot.read()))?;
        context.output.print(&PageJson::new(&page))
    }
}

/// Count documents exactly
#[derive(Args)]
pub struct Count {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    snapshot: SnapshotFlags,
}

impl Count {
    pub fn run(self, context: Context) -> Outcome {
        let context = context.with_timeout(self.snapshot.timeout);
        let mut collection = context.collection(&self.target.name)?;
        let counted = self.selection.count(&mut collection, self.snapshot.read())?;
        context.output.print(&CountJson { snapshot: counted.snapshot, count: counted.count })
    }
}
