//! The other collections whose commits are copied into one.

use std::cell::Cell;

use esker_model::Timestamp;
use fastrand::Rng;

use crate::documents::Documents;

pub struct Origins(pub Vec<Origin>);

pub struct Origin {
    pub name: &'static str,
    /// The latest clock that it has sent.
    pub latest: Cell<Timestamp>,
    /// Whether that commit held puts and deletes. A range delete would spare more of its own.
    pub is_repeatable: Cell<bool>,
    /// It falls ever further behind, until compaction has forgotten the deletes that outrank it.
    pub is_slow: bool,
}

impl Origins {
    pub fn new(rng: &mut Rng, documents: &Documents) -> Self {
        let count = if documents.sources.partitions == 0 { rng.usize(..3) } else { 0 };
        let origin = |&name| Origin {
            name,
            latest: Cell::default(),
            is_repeatable: Cell::default(),
            is_slow: rng.u8(..4) == 0,
        };
        Self(["north", "south"][..count].iter().map(origin).collect())
    }
}
