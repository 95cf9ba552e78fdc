//! On a source clock, the batches whose timestamp some partition has yet to close.
//!
//! They are in the WAL, in the order in which they came. They enter the delta in the order of their
//! timestamps and partitions, so no interleaving of the partitions leaves a trace.

use std::{collections::BTreeMap, sync::Arc};

use esker_io::wal::Position;
use esker_model::{AttributionRef, Result, Timestamp, Version};
use esker_nrt::{Account, Charge};

use crate::resolve::Draft;

/// What a parked version takes beside its bytes.
const CHANGE_BYTES: usize = 320;

pub struct Waiting {
    /// By timestamp and partition.
    parked: BTreeMap<(Timestamp, u32), Parked>,
    memory: Charge,
}

struct Parked {
    /// A helper may be reading it.
    draft: Arc<Draft>,
    bytes: u64,
    /// Replay from here finds all of it.
    logged_from: Position,
}

impl Waiting {
    pub fn new(account: &Arc<Account>) -> Self {
        Self { parked: BTreeMap::new(), memory: account.charge(0) }
    }

    pub fn bytes(&self) -> u64 {
        self.memory.bytes()
    }

    /// The open commit, where there is only one partition.
    pub fn latest(&self) -> Option<(Timestamp, &Arc<Draft>)> {
        self.parked.last_key_value().map(|(&(commit_ts, _), parked)| (commit_ts, &parked.draft))
    }

    pub fn drafts(&self) -> Vec<Arc<Draft>> {
        self.parked.values().map(|parked| Arc::clone(&parked.draft)).collect()
    }

    /// Where replay must start so as to find every batch that waits.
    pub fn anchor(&self) -> Option<Position> {
        self.parked.values().map(|parked| parked.logged_from).min_by_key(|it| it.sequence)
    }

    pub fn park(
        &mut self,
        version: &Version<'_>,
        (partition, attribution): (u32, AttributionRef<'_>),
        logged_from: Position,
    ) -> Result<()> {
        let parked = self.place(version.id.commit_ts, partition, logged_from);
        let bytes = (CHANGE_BYTES + version.key.len() + version.content_bytes()) as u64;
        parked.bytes += bytes;
        let draft = Arc::make_mut(&mut parked.draft);
        if draft.attribution.is_empty() {
            attribution.append_to(&mut draft.attribution);
        }
        let absorbed = draft.absorb(version);
        self.memory.grow_to(self.memory.bytes() + bytes);
        absorbed
    }

    /// A barrier has no rows, but a follower that replays from the anchor must still meet it.
    pub fn park_barrier(&mut self, commit_ts: Timestamp, partition: u32, logged_from: Position) {
        self.place(commit_ts, partition, logged_from);
    }

    fn place(
        &mut self,
        commit_ts: Timestamp,
        partition: u32,
        logged_from: Position,
    ) -> &mut Parked {
        let fresh = || Parked { draft: Arc::default(), bytes: 0, logged_from };
        self.parked.entry((commit_ts, partition)).or_insert_with(fresh)
    }

    /// Gives up the oldest commit, if it is at or below `through`.
    pub fn release(&mut self, through: Timestamp) -> Option<(Timestamp, Draft)> {
        let &(commit_ts, _) = self.parked.keys().next().filter(|it| it.0 <= through)?;
        let mut whole: Option<Draft> = None;
        while let Some(entry) = self.parked.first_entry().filter(|it| it.key().0 == commit_ts) {
            let Parked { draft, bytes, .. } = entry.remove();
            self.memory.shrink_by(bytes);
            let draft = Arc::unwrap_or_clone(draft);
            match &mut whole {
                Some(whole) => whole.extend(draft),
                None => whole = Some(draft),
            }
        }
        Some((commit_ts, whole?))
    }
}
