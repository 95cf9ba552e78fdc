//! What Esker reports of shared stores and of backups.

use std::{fmt, num::NonZeroUsize, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CollectionId, CollectionName, Error, ErrorCode, Moment, Result, StoreUrl, Timestamp, limits,
    spelling::{named, spelled},
};

/// What an acknowledged write survives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Durability {
    /// A power cut. It is all that a daemon without a shared store can give.
    Local,
    /// The loss of the machine: it is in the shared store.
    #[default]
    Remote,
}

impl FromStr for Durability {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "local" => Ok(Self::Local),
            "remote" => Ok(Self::Remote),
            _ => Err(ErrorCode::InvalidArgument.with("durability is `local` or `remote`")),
        }
    }
}

pub fn check_reader_id(id: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    let is_sized = (1..=limits::MAX_READER_ID_BYTES).contains(&id.len());
    if !is_sized || id.starts_with(['-', '.']) || !id.chars().all(allowed) {
        return Err(ErrorCode::InvalidArgument.with(format!(
            "a reader id has 1 to {} ASCII letters, digits, '_', and after the first character '-' \
             and '.'",
            limits::MAX_READER_ID_BYTES
        )));
    }
    Ok(())
}

/// The snapshots above `after`, up to `through`, whose commits a takeover may have lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LostInterval {
    /// Of the writer that took over.
    pub epoch: u64,
    pub after: Timestamp,
    /// On a source clock it equals `after`, since the source sends those commits again.
    pub through: Timestamp,
}

named! {
    Role, "a role" {
        Writer = "writer",
        Follower = "follower",
        Superseded = "superseded",
    }
}

/// What a daemon with a shared store says in its handshake, so that a client can find the writer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    pub role: Role,
    /// Of two writers, the one with the higher has replaced the other.
    pub epoch: u64,
    /// It is a writer whose lease has lapsed, or a follower that cannot read the store.
    pub is_cut_off: bool,
    /// The address that the store's latest writer has advertised.
    pub writer: Option<String>,
}

/// A daemon's dealings with its shared store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StoreStatus {
    pub url: StoreUrl,
    pub role: Role,
    /// The address that the store's latest writer has advertised.
    #[serde(default)]
    pub writer: Option<String>,
    /// Whether it changes its role by itself.
    #[serde(default)]
    pub standby: bool,
    /// Whether it is the writer, and has heard from the store lately that it still is.
    #[serde(default)]
    pub holds_lease: bool,
    /// The name of its records. `None` if it reads unannounced.
    pub reader: Option<String>,
    /// Since the start. Retries within one request are not counted.
    pub requests: u64,
    pub cache_bytes: u64,
    pub cache_budget: u64,
    /// Sets that no catalog names, and that readers hold.
    pub retained_bytes: u64,
    /// Closed collections of which the store may lack commits. The writer is recovering them.
    #[serde(default)]
    pub unrecovered_collections: usize,
    /// Why the root could not be reached, until it can again.
    pub error: Option<String>,
}

/// An open collection's dealings with a shared store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replication {
    pub catalog_version: u64,
    /// The number of the next log object to be written, or to be read by a follower.
    pub next_chunk: u64,
    /// On the writer, commits that are not in the store yet.
    pub unshipped_bytes: u64,
    /// On the writer, the age of the oldest of those. On a follower, how long ago it last knew
    /// that it had all that the store held.
    pub lag_seconds: f64,
    pub lost: Vec<LostInterval>,
}

/// A reader's record: the catalog versions that it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReaderInterval {
    pub reader: String,
    pub oldest: u64,
    pub newest: u64,
}

impl ReaderInterval {
    /// Whether it overlaps the versions above `born` and below `retired`.
    pub fn holds(&self, born: u64, retired: u64) -> bool {
        born < self.newest && self.oldest < retired
    }
}

/// What a collection takes in a store, and who keeps it there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StorageReport {
    pub name: CollectionName,
    pub id: CollectionId,
    pub epoch: u64,
    pub catalog_version: u64,
    pub sets: Vec<StoredSet>,
    /// Replaced, abandoned, or being written.
    pub unnamed_sets: Vec<StoredSet>,
    pub log_objects: u64,
    pub log_bytes: u64,
    /// The unnamed sets that any reader holds.
    pub retained_bytes: u64,
    pub readers: Vec<Retainer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StoredSet {
    pub name: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retainer {
    #[serde(flatten)]
    pub interval: ReaderInterval,
    pub retained_bytes: u64,
}

/// The backups of a name in one place are numbered from 1, and no number is used twice.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct BackupId(pub u64);

impl FromStr for BackupId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |_| ErrorCode::InvalidArgument.with("a backup's id is a number");
        text.parse().map(Self).map_err(invalid)
    }
}

impl fmt::Display for BackupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

spelled!(BackupId);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BackupOptions {
    /// Read the sets that are there already, and copy the damaged ones again.
    pub repair: bool,
    /// Remove all but so many of the name's newest backups, the new one among them.
    pub keep: Option<NonZeroUsize>,
    /// Take the rows that have been erased out of the name's earlier backups too.
    pub erase: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BackupInfo {
    pub id: BackupId,
    /// It can be restored at any timestamp from `horizon` to `snapshot`.
    pub snapshot: Timestamp,
    pub horizon: Timestamp,
    /// By the daemon's wall clock. `None` if release 0.1.0 took it.
    pub taken: Option<Timestamp>,
    /// The physical collection that the name pointed to.
    pub collection: CollectionId,
    /// Of its sets, which other backups may share.
    pub bytes: u64,
    pub views: Vec<CollectionName>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BackupReport {
    pub name: CollectionName,
    pub id: CollectionId,
    pub backup: BackupId,
    /// It can be restored at any timestamp from `horizon` to `end_ts`.
    pub horizon: Timestamp,
    pub end_ts: Timestamp,
    pub sets: u64,
    pub bytes: u64,
    /// The sets that the backup did not have already.
    pub copied_sets: u64,
    pub copied_bytes: u64,
    pub views: Vec<CollectionName>,
    pub removed: Vec<BackupId>,
    /// How many earlier backups still hold rows that have been erased.
    pub holding_erased: u64,
    /// Those that such rows have just been taken out of.
    pub erased_from: Vec<BackupId>,
}

/// What to restore.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restore {
    pub from: StoreUrl,
    /// The collection's name in the backup, if it is another.
    pub original: Option<CollectionName>,
    /// By default the first that covers `at`, or without that the newest.
    pub backup: Option<BackupId>,
    /// By default, the backup's end.
    pub at: Option<Moment>,
    /// Keep no reader record in the backup, which then need not be writable.
    pub unannounced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreReport {
    pub name: CollectionName,
    pub id: CollectionId,
    pub backup: BackupId,
    pub restored_ts: Timestamp,
    /// What the name pointed to before.
    pub former: Option<CollectionId>,
    pub views: Vec<CollectionName>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerifyReport {
    pub collections: u64,
    pub sets: u64,
    /// Chunks and fences of a store, or the commit groups of a data directory's WALs.
    pub log_entries: u64,
    pub bytes: u64,
    /// Each with its code, its file and its offset.
    pub problems: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_id_has_1_to_119_characters_and_cannot_pass_for_a_path() {
        assert_eq!([check_reader_id("a"), check_reader_id(&"a".repeat(119))], [Ok(()), Ok(())]);
        for bad in ["", "..", "a/b", &"a".repeat(120)] {
            assert!(check_reader_id(bad).is_err(), "{bad}");
        }
    }
}
