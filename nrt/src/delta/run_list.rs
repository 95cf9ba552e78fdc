//! Which of a delta's keys are sorted together.
//!
//! A scan sorts the keys that are new since the last one, together with any earlier runs that are
//! not much longer. So there are logarithmically many runs, and most scans sort next to nothing.

use std::sync::Arc;

use esker_index::{Access, Read, Work};

/// Each run is more than this many times as long as the next.
const RUN_RATIO: usize = 4;

#[derive(Clone, Default)]
pub struct RunList {
    /// The runs hold the keys of this many entries.
    pub covered: u32,
    pub runs: Vec<Arc<[u32]>>,
}

impl RunList {
    pub fn add(
        &mut self,
        mut keys: Vec<u32>,
        sort: impl FnOnce(&[u32]) -> Arc<[u32]>,
        access: Access,
    ) -> Read<()> {
        while let Some(run) = self.runs.pop_if(|run| run.len() <= RUN_RATIO * keys.len()) {
            access.allow(Work::SortedKeys(keys.len() + run.len()))?;
            keys.extend_from_slice(&run);
        }
        self.runs.extend((!keys.is_empty()).then(|| sort(&keys)));
        Ok(())
    }
}
