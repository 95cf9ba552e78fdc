//! Makes a collection equal to a snapshot of its table, in one commit. It is the first load, it is
//! `--resync`, and it is the answer to whatever changes rows with no event, as DDL does.

use std::mem;

use esker_client::{
    Batch, Read, Result,
    blocking::{Collection, Load},
};
use esker_import::{Transaction, Write};

use crate::{
    bad_rows::{self, BadRows},
    compare::{Comparison, Difference},
    mapping::Mapping,
    request::{Reporter, Stage, Summary},
    source::{Slot, Snapshot},
    target::{self, Target},
    wire::Connection,
};

const CHUNK_BYTES: usize = 1 << 20;

pub struct Reconciliation<'a> {
    pub mapping: &'a Mapping,
    pub target: &'a mut Target,
    pub control: &'a mut Connection,
    pub bad_rows: Option<&'a mut BadRows>,
    pub summary: &'a mut Summary,
    pub reporter: &'a dyn Reporter,
}

/// The rows for an empty collection go straight to a load. Other differences may come too seldom
/// to keep one open, so they wait as a transaction's writes do.
enum Writes {
    First { load: Option<Box<Load>>, chunk: Batch, bytes: usize },
    Later(Transaction),
}

impl Reconciliation<'_> {
    /// `new_slot` is made at the snapshot's LSN.
    pub fn run(mut self, mut snapshot: Snapshot, new_slot: Option<&Slot>) -> Result<()> {
        let (mut writes, lsn, time) =
            (Writes::Later(Transaction::default()), snapshot.lsn, snapshot.time);
        let staged = self.gather(&mut snapshot, &mut writes).and_then(|counts| {
            self.bad_rows.iter_mut().try_for_each(|it| it.sync())?;
            new_slot.iter().try_for_each(|slot| snapshot.keep_as(slot, self.control))?;
            snapshot.close().map(|()| counts)
        });
        let counts = match (staged, &mut writes) {
            (Err(error), Writes::First { load, .. }) => {
                return Err((error, load.take().map(|it| it.abort())).0);
            }
            (staged, _) => staged?,
        };
        self.reporter.stage(Stage::Indexing);
        let (target, message) = (self.target, target::message(lsn, "snapshot taken", time));
        target.begin_epoch();
        match writes {
            Writes::First { load: None, chunk, .. } => target.commit_batch(chunk, lsn, message)?,
            Writes::First { load: Some(mut load), chunk, .. } => {
                if !chunk.is_empty() {
                    load.add(chunk)?;
                }
                target.publish(*load, lsn, message)?;
            }
            Writes::Later(transaction) => target.commit(transaction, lsn, message)?,
        }
        target.advance(lsn, time)?;
        target.settle()?;
        self.summary.rows += counts.rows;
        self.summary.changed += counts.changed;
        self.summary.skipped += counts.skipped;
        self.mapping.layout.apply(&mut target.collection, true)
    }

    fn gather(&mut self, snapshot: &mut Snapshot, writes: &mut Writes) -> Result<Summary> {
        let (mapping, Target { collection, documents, max_writes, .. }) =
            (self.mapping, &mut *self.target);
        let at = documents.collection.hold(Read::latest())?;
        let mut comparison = Comparison::new(mapping, &mut documents.collection, at)?;
        if comparison.unmatched == 0 {
            *writes = Writes::First { load: None, chunk: Batch::new(), bytes: 0 };
        }
        let (mut counts, mut rows, lsn) = (Summary::default(), 0, snapshot.lsn);
        let mut visit = |difference: Difference<'_>| {
            let write = match difference {
                Difference::Missing(document) | Difference::Changed(document) => {
                    Write::Put(document)
                }
                Difference::Extra(key) => Write::Delete(key),
                Difference::Unstorable { key, row, cause } => {
                    counts.skipped += 1;
                    let file = self
                        .bad_rows
                        .as_mut()
                        .ok_or_else(|| bad_rows::refusal(mapping, &key, &cause))?;
                    return file.add(mapping, &key, row, lsn, &cause);
                }
            };
            counts.changed += 1;
            writes.push(write, collection, *max_writes)
        };
        let estimate = mapping.table.leaves.iter().map(|it| it.estimated_rows as u64).sum();
        snapshot.read(&mapping.table, self.control, |row| {
            if rows % 256 == 0 {
                self.reporter.stage(Stage::Reading { table: mapping.table.name(), rows, estimate });
            }
            rows += 1;
            comparison.add(&row, &mut visit)
        })?;
        comparison.finish(&mut visit)?;
        documents.collection.release()?;
        Ok(Summary { rows, ..counts })
    }
}

impl Writes {
    fn push(&mut self, write: Write, collection: &mut Collection, max_writes: usize) -> Result<()> {
        let (load, chunk, bytes) = match self {
            Self::Later(transaction) => return transaction.push(write),
            Self::First { load, chunk, bytes } => (load, chunk, bytes),
        };
        *bytes += write.bytes();
        write.add_to(chunk);
        if *bytes < CHUNK_BYTES && chunk.len() < max_writes {
            return Ok(());
        }
        *bytes = 0;
        match load {
            Some(load) => load,
            None => load.insert(collection.begin_load()?.into()),
        }
        .add(mem::take(chunk))
    }
}
