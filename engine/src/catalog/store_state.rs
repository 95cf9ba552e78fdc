//! What the root and a catalog record for the sake of a shared store.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::Duration,
};

use esker_config::MAX_LEASE;
use esker_model::{CollectionId, Durability, ErrorCode, LostInterval, Result, Timestamp};
use serde::{Deserialize, Serialize};

/// In the root: which data directory has the WALs.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WriterTerm {
    /// The epoch in which it took over. Zero in a backup, which has no writer.
    pub since: u64,
    /// Drawn at each start, and kept in the data directory before it is put here.
    pub claim: u64,
    /// How long a successor must wait for this writer, and for any that it has not yet waited out.
    pub lease: Option<Duration>,
    /// If the writer is a standby: the ballot with which it won the lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ballot: Option<u64>,
    /// No writer up to this one answers without the standbys' lease. So its next holder need not wait.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_leased: bool,
    /// Where clients reach the writer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// In a repository of backups: whether each has an object of its own, as none had in format 1.
    pub keeps_backups: bool,
    /// Collections that no name has, and whose objects are not all deleted yet.
    pub dropped: BTreeSet<CollectionId>,
}

/// Others wait for as long as a stored lease says.
pub fn check_term(lease: Duration) -> Result<()> {
    match lease > MAX_LEASE {
        true => Err(ErrorCode::Corruption.with(format!("no lease lasts {lease:?}"))),
        false => Ok(()),
    }
}

/// In a catalog.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoreState {
    /// Without a shared store it stays `remote`, which is what a restore into one then has.
    pub durability: Durability,
    /// Although the durability is `remote`, the WAL may hold acknowledged commits that the store lacks.
    pub has_local_tail: bool,
    /// The term whose WAL the anchor is in.
    #[serde(rename = "tenure")]
    pub term: u64,
    pub phase: Phase,
    /// The sets and the log from this object on are the whole collection.
    pub first_chunk: u64,
    /// The catalog version that set `first_chunk`.
    pub first_chunk_since: u64,
    /// How many frames of the WAL were copied from the log when the term began.
    pub adopted_frames: u64,
    /// No timestamp above this and the ceilings of the chunks has been acknowledged or read.
    pub ceiling: Timestamp,
    pub lost: Vec<LostInterval>,
    /// What earlier versions named, until it is deleted.
    pub retired: Vec<Retired>,
    /// In a branch: the files that are stored under another collection, each with that collection.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub borrowed: BTreeMap<String, CollectionId>,
    /// Whether a branch may need its files.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_lent: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Every commit is in the store, and there can be no more without a swap of the catalog.
    #[default]
    Closed,
    Open,
    Dropped,
}

/// It was named by versions above `born` and below `retired`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    #[serde(flatten)]
    pub objects: Objects,
    pub born: u64,
    pub retired: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Objects {
    Set(String),
    Chunks(Range<u64>),
}

impl StoreState {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// In format 1, `local` was the default and so tells of no choice.
    pub fn upgrade(&mut self) {
        self.has_local_tail = self.may_lack_commits();
        self.durability = Durability::Remote;
    }

    /// Whether its writer may have acknowledged what is not in the store.
    pub fn may_lack_commits(&self) -> bool {
        self.phase == Phase::Open && (self.durability == Durability::Local || self.has_local_tail)
    }

    /// `at`, or else the snapshot before the lost intervals that it is in, which shows the same.
    pub fn last_readable(&self, at: Timestamp) -> Timestamp {
        let step =
            |at, lost: &LostInterval| if at <= lost.through { lost.after.min(at) } else { at };
        self.lost.iter().rev().fold(at, step)
    }

    /// `epoch` is that of the token that names the snapshot, if one does.
    pub fn check_not_lost(&self, snapshot: Timestamp, epoch: Option<u64>) -> Result<()> {
        let hides = |lost: &&LostInterval| {
            snapshot > lost.after
                && (snapshot <= lost.through || epoch.is_some_and(|it| it < lost.epoch))
        };
        let Some(LostInterval { epoch, after, .. }) = self.lost.iter().find(hides) else {
            return Ok(());
        };
        Err(ErrorCode::SnapshotLost.with(format!(
            "snapshot {snapshot} may have been lost: when the writer of epoch {epoch} took over, \
             the store had the commits up to {after}"
        )))
    }
}
