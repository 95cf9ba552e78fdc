//! One replica, on a machine and a clock of its own.

use std::{collections::BTreeMap, time::Duration};

use esker_engine::Past;
use esker_io::Env;
use esker_model::{
    Author, Change, ChangeQuery, CollectionOptions, Commit, ErrorCode, Op, Provenance, Result,
    Scan, Timestamp, Write,
};
use esker_sim::Node;
use fastrand::Rng;

use super::steps::Step;
use crate::rig::{Client, Rig, write};

const NAME: &str = "replica";

/// Bodies and expiries, by key.
pub type Rows = BTreeMap<String, (String, Timestamp)>;

pub struct Site {
    pub rig: Rig,
    pub origin: String,
    /// All that its change feed has given.
    pub feed: Vec<Commit>,
    read_through: Timestamp,
}

impl Site {
    pub fn new(rng: &mut Rng, settings: &[&str]) -> Self {
        let rig = Rig::with_seed(rng.u64(..), settings);
        let options = CollectionOptions::default().field("n:int".parse().unwrap());
        let origin = rig.create_with(NAME, &options).status().id.to_string();
        Self { rig, origin, feed: Vec::new(), read_through: Timestamp::ZERO }
    }

    pub fn client(&self) -> Client<'_> {
        self.rig.client(NAME)
    }

    /// False if a key held another kind of value.
    pub fn write(&mut self, steps: &[Step]) -> bool {
        let written = self.rig.run(try_write(&self.rig.node(), steps));
        self.read_feed();
        written
    }

    pub fn load(&mut self, steps: &[Step]) {
        let ops: Vec<_> = steps.iter().map(Step::as_op).collect();
        self.publish(ops.chunks(2), Provenance::default()).unwrap();
        self.read_feed();
    }

    pub fn copy(&mut self, commit: &Commit) {
        let (node, provenance) = (self.rig.node(), authored(&commit.author));
        let ops: Vec<_> = commit.changes.iter().map(Change::as_op).collect();
        let copy = Write::new(&ops, Some(&provenance));
        let copied =
            async { node.open(NAME).await?.write(copy, node.deadline()).await?.wait().await };
        self.rig.run(copied).unwrap();
        self.read_feed();
    }

    /// As a commit too large for a batch is copied, while each of `meanwhile` is written after its pause.
    pub fn copy_as_load(&mut self, commit: &Commit, meanwhile: Vec<(Duration, Vec<Step>)>) {
        let node = self.rig.node();
        let written = self.rig.begin(async move {
            for (pause, steps) in meanwhile {
                node.env.sleep(pause).await;
                try_write(&node, &steps).await;
            }
        });
        let ops: Vec<_> = commit.changes.iter().map(Change::as_op).collect();
        self.publish(ops.chunks(1), authored(&commit.author)).unwrap();
        while written.borrow().is_none() {
            self.rig.sleep(1);
        }
        self.read_feed();
    }

    /// Those that outlive `moment`.
    pub fn rows(&self, moment: Timestamp) -> Rows {
        let snapshot = self.client().snapshot(None).unwrap();
        let read = move |access| {
            let (text, mut rows) = (|it: &[u8]| String::from_utf8(it.into()).unwrap(), Rows::new());
            snapshot.scan(&Scan { limit: 100, ..Scan::default() }, access, |row, _| {
                rows.insert(text(&row.key), (text(&row.body.unwrap()), row.expires_at));
                Ok(())
            })?;
            assert_eq!(snapshot.count(&Default::default(), None, access)?, rows.len() as u64);
            Ok(rows)
        };
        let mut rows = self.rig.run(self.client().open().unwrap().read(read)).unwrap();
        rows.retain(|_, (_, expires_at)| *expires_at > moment);
        rows
    }

    pub fn publish<'a>(
        &self,
        chunks: impl Iterator<Item = &'a [Op<'a>]>,
        provenance: Provenance,
    ) -> Result<()> {
        let (collection, node) = (self.client().open()?, self.rig.node());
        self.rig.request(async {
            let (loads, id) = (collection.loads(), collection.loads().begin()?.load);
            for (number, chunk) in (0..).zip(chunks) {
                loads.add(id, number, None, chunk).await?;
            }
            loads.publish(id, (provenance, ""), node.deadline()).await.map(drop)
        })
    }

    /// At once, since compaction may take any commit out of the feed.
    fn read_feed(&mut self) {
        let node = self.rig.node();
        let placement = &node.host.locate(&NAME.parse().unwrap()).unwrap();
        let shard = node.shard_of(&placement.info.name);
        let horizon = self.client().status().horizon;
        let mut query = ChangeQuery::default();
        query.after = Some(self.read_through.max(horizon).into());
        let past = Past { shard, placement, deadline: node.deadline() };
        let page = self.rig.run(past.changes(query)).unwrap();
        assert_eq!(page.through, page.snapshot);
        self.read_through = page.through;
        self.feed.extend(page.commits);
    }
}

pub fn authored(author: &Author) -> Provenance {
    Provenance { author: Some(author.clone()), ..Provenance::default() }
}

async fn try_write(node: &Node, steps: &[Step]) -> bool {
    match write(node, NAME, &Vec::from_iter(steps.iter().map(Step::as_op))).await {
        Err(error) if error.code() == ErrorCode::WrongKind => false,
        outcome => outcome.map(|_| true).unwrap(),
    }
}
