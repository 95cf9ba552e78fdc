//! The snapshot import that is to fill a collection, and how far it has come.

use std::cell::Cell;

use esker_io::Signal;
use esker_model::{CollectionId, Expiry, Provenance, Timestamp};
use fastrand::Rng;

use crate::{
    documents::{Documents, Sources, pick},
    model::{Change, Streams},
};

pub struct Import {
    pub chunks: Vec<Vec<Change>>,
    pub provenance: Provenance,
    pub progress: Cell<Progress>,
    pub is_claimed: Cell<bool>,
    pub released: Signal,
}

/// As far as it has been acknowledged.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    None,
    Begun(CollectionId),
    Sealed(CollectionId),
    CutOver(CollectionId),
}

impl Import {
    pub fn new(rng: &mut Rng, documents: &Documents, now: Timestamp) -> Self {
        let partitions = documents.sources.partitions;
        let at = if partitions > 0 { Timestamp(1000) } else { now };
        let mut chunks: Vec<_> =
            (0..pick(rng, &[0, 3, 20])).map(|_| documents.chunk(rng, at)).collect();
        // A TTL would count from whichever attempt it was that brought the chunk.
        for change in chunks.iter_mut().flatten() {
            if let Expiry::After(ttl) = change.expiry {
                change.expiry = Expiry::At(at.saturating_add(ttl));
            }
        }
        let provenance =
            (partitions > 0).then(|| Sources::closing(&Streams::new(partitions), 0, at));
        Self {
            chunks,
            provenance: provenance.unwrap_or_default(),
            progress: Progress::None.into(),
            is_claimed: false.into(),
            released: Signal::default(),
        }
    }

    pub fn end_process(&self) {
        self.is_claimed.set(false);
    }
}
