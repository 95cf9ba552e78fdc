//! Which core serves a connection.
//!
//! It starts on the core that owns its collection, where writes are cheapest. One that has only read
//! for a while moves to the core with the fewest such, and back for good when it does anything else.
//! So nothing but its socket ever moves: it has no writes to follow, and holds no snapshot.

use std::sync::Arc;

use esker_engine::Host;
use esker_model::CollectionName;
use esker_proto::Frame;

/// A move costs about as much as this many gets.
const READS_BEFORE_MOVING: u32 = 32;

/// By core, a handle that each of its reading connections holds.
pub struct Seats(Vec<Arc<()>>);

pub enum Seat {
    /// After so many reads.
    New(u32),
    Reading {
        _counted: Arc<()>,
    },
    /// It stays where it is, and the owners of its collections answer it, in order.
    Settled,
}

impl Seats {
    pub fn new(cores: usize) -> Self {
        Self((0..cores).map(|_| Arc::default()).collect())
    }

    fn take_emptiest(&self, present: usize) -> (usize, Seat) {
        let crowd = |&core: &usize| (Arc::strong_count(&self.0[core]), core != present);
        let core = (0..self.0.len()).min_by_key(crowd).unwrap_or(present);
        (core, Seat::Reading { _counted: Arc::clone(&self.0[core]) })
    }
}

impl Seat {
    #[inline]
    pub fn only_reads(&self) -> bool {
        !matches!(self, Self::Settled)
    }

    /// The other core to which the connection must move before `frame` is taken, if any.
    #[inline]
    pub fn before(
        &mut self,
        frame: Frame<'_>,
        (host, seats, here): (&Host, &Seats, usize),
        collection: Option<&CollectionName>,
    ) -> Option<usize> {
        let placement = || host.locate(collection?).ok();
        let core = match (&mut *self, frame.reads_documents()) {
            (Self::Settled, _) | (Self::Reading { .. }, true) => None,
            (Self::New(reads), true) if *reads < READS_BEFORE_MOVING => {
                *reads += 1;
                None
            }
            (Self::New(reads), true) => {
                *reads = 0;
                placement().filter(|it| host.is_published(it.info.id))?;
                let core;
                (core, *self) = seats.take_emptiest(here);
                Some(core)
            }
            (Self::New(_), false) => {
                *self = Self::Settled;
                None
            }
            (Self::Reading { .. }, false) => {
                *self = Self::Settled;
                placement().map(|it| it.core)
            }
        };
        core.filter(|&core| core != here)
    }
}
