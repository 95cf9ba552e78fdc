//! What the rig's client can do with sources, loads and imports.

use esker_engine::IMPORT_LOAD;
use esker_model::{
    Ack, AliasStatus, CollectionOptions, LoadStatus, Op, Provenance, Result, Source, Timestamp,
    Write,
};

use crate::rig::{Client, Rig, Row};

pub fn from(partition: u32, epoch: u64, seq: u64) -> Provenance {
    Provenance { source: Some(Source::new("s", partition, epoch, seq)), ..Provenance::default() }
}

/// On a source clock. Its `seq` is its timestamp.
pub fn stamped(partition: u32, commit_ts: u64) -> Provenance {
    Provenance { commit_ts: Some(Timestamp(commit_ts)), ..from(partition, 1, commit_ts) }
}

pub fn puts(rows: &[Row]) -> Vec<Op<'_>> {
    rows.iter().map(|(key, body)| Op::put(key.as_bytes(), body.as_bytes())).collect()
}

impl Rig {
    pub fn create_on_source_clock(&self, name: &'static str, partitions: u32) -> Client<'_> {
        self.create_with(name, &CollectionOptions::default().source_clock(partitions))
    }
}

impl Client<'_> {
    pub fn send(self, provenance: &Provenance, ops: &[Op<'_>]) -> Result<Ack> {
        let (collection, deadline) = (self.open()?, self.rig.node().deadline());
        self.rig.request(async {
            let write = Write::new(ops, Some(provenance));
            let ticket = collection.write(write, deadline).await?;
            Ok(ticket.ack(ticket.wait().await?))
        })
    }

    /// Each partition's epoch and seq.
    pub fn positions(self) -> Vec<(u64, u64)> {
        self.status().sources.iter().map(|position| (position.epoch, position.seq)).collect()
    }

    /// Begins a load, and adds `chunks`.
    pub fn stage(self, chunks: &[&[Row]]) -> Result<u64> {
        let load = self.open()?.loads().begin()?.load;
        (0..).zip(chunks).try_for_each(|(number, rows)| self.add(load, number, rows).map(drop))?;
        Ok(load)
    }

    pub fn add(self, load: u64, number: u64, rows: &[Row]) -> Result<LoadStatus> {
        self.ask(async |collection| collection.loads().add(load, number, None, &puts(rows)).await)
    }

    pub fn publish(self, load: u64, provenance: Provenance) -> Result<Ack> {
        self.rig.request(self.open()?.loads().publish(
            load,
            (provenance, ""),
            self.rig.node().deadline(),
        ))
    }

    pub fn abort(self, load: u64) -> Result<()> {
        self.rig.request(self.open()?.loads().abort(load))
    }

    /// Gives a client of the collection that the import fills.
    pub fn begin_import(self, options: &CollectionOptions, label: &str) -> Result<Self> {
        let info =
            self.rig.request(self.rig.node().begin_import(self.name, options, Some(label)))?;
        Ok(self.rig.client(info.name.to_string().leak()))
    }

    /// Sends the chunks that an import lacks. Gives how many it had.
    pub fn resume_import(self, chunks: &[&[Row]]) -> Result<u64> {
        let held = self.open()?.loads().status(IMPORT_LOAD)?.chunks;
        let mut missing = (0..).zip(chunks).skip(held as usize);
        missing.try_for_each(|(number, rows)| self.add(IMPORT_LOAD, number, rows).map(drop))?;
        Ok(held)
    }

    /// To the collection whose id its name has, or else back to the last one.
    pub fn repoint(self) -> Result<AliasStatus> {
        let (node, name) = (self.rig.node(), self.name.parse::<esker_model::CollectionName>()?);
        self.rig.request(node.repoint(&name.alias(), name.physical_id()))
    }

    pub fn alias(self) -> Result<AliasStatus> {
        self.rig.node().host.alias(&self.name.parse()?)
    }
}
