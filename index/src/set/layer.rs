//! The rows of a set that a snapshot shows, as a search and as a scan see them.

use std::ops::Range;

use esker_model::{IndexId, Timestamp, Version};

use super::ExtentSet;
use crate::{
    Access, Columns, Documents, Indexes, Layer, Live, Read, Run, Segment, Source, SplitKey,
};

impl ExtentSet {
    /// The current rows, or else the past ones, of which `live` must hold no others.
    pub fn layer<'a>(&'a self, is_past: bool, live: &'a Live) -> Layer<'a> {
        let ordinals =
            if is_past { self.key_count()..self.version_count() } else { 0..self.key_count() };
        Layer {
            documents: self,
            live,
            key_order_from: Some(ordinals.start),
            indexes: self,
            ordinals,
        }
    }

    /// The same as a run, which a scan goes through without a look at any other row.
    pub fn live_run<'a>(&'a self, is_past: bool, live: &'a Live) -> impl Run + 'a {
        LiveRun { set: self, is_past, live }
    }
}

impl Indexes for ExtentSet {
    fn segments_of(&self, index: IndexId) -> Vec<Segment<'_>> {
        self.find_segments(index)
    }
}

/// Its ranks are the set's ordinals.
struct LiveRun<'a> {
    set: &'a ExtentSet,
    is_past: bool,
    live: &'a Live,
}

impl Run for LiveRun<'_> {
    fn key_count(&self) -> u32 {
        if self.is_past { self.set.version_count() } else { self.set.key_count() }
    }

    fn key(&self, rank: u32, access: Access) -> Read<SplitKey<'_>> {
        self.set.key_at(rank, access)
    }

    fn lower_bound(&self, key: &[u8], access: Access) -> Read<u32> {
        let rank = self.set.lower_bound(key, access)?;
        Ok(if self.is_past { self.set.past_ordinals(&(rank..rank), access)?.start } else { rank })
    }

    fn winner<'a>(
        &'a self,
        (rank, key): (u32, &'a [u8]),
        _: Timestamp,
        columns: Columns,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        self.set.version(self.set.record(rank, access)?, key.into(), columns, access).map(Some)
    }

    fn next_rank(
        &self,
        ahead: &mut Range<u32>,
        reverse: bool,
        access: Access,
    ) -> Read<Option<u32>> {
        let found = self.live.find(ahead.clone(), reverse, access)?;
        Ok(found.inspect(|&rank| if reverse { ahead.end = rank } else { ahead.start = rank + 1 }))
    }
}
