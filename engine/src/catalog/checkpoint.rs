//! How far a generation has got in its source's log.
//!
//! Each batch of a view names a place in a stream, so rows and checkpoint commit together like
//! any batch and its source's position. The epoch is the source's commit, and the seq a position
//! in it. A history's later eras must sort above all that, so they have streams of their own, in which
//! the 128 bits of epoch and seq are the era, the commit and the position.

use esker_model::{Clock, CollectionOptions, Provenance, Source, Timestamp, VersionId};
use serde::{Deserialize, Serialize};

use super::ledger::{Ledger, Receipt};

/// For the first era, and for the others.
const STREAMS: [&str; 2] = ["source", "eras"];
/// The batches of a history view that end inside a commit. They go by names of their own so that
/// the last one that did not is remembered.
const PIECES: [&str; 2] = ["pieces", "pieces of eras"];

/// A generation's hold on its source's horizon.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ViewPin {
    /// The snapshot that the generation is first filled from.
    pub base: Timestamp,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Default)]
pub struct Checkpoint {
    /// Of a history: the last of which it has anything.
    pub era: u32,
    /// The view has every commit up to here. `None` until it has been filled.
    pub whole: Option<Timestamp>,
    /// The last version that it has of a later commit, or of its base.
    pub piece: Option<VersionId>,
    /// The view's last snapshot that shows no such piece.
    pub readable: Timestamp,
}

impl Checkpoint {
    pub fn of(ledger: &Ledger) -> Self {
        let find = |streams: [&str; 2]| {
            let found = ledger.positions().filter_map(|it| {
                let packed = u128::from(it.epoch) << 64 | u128::from(it.seq);
                let (era, commit) = match streams.iter().position(|&name| name == it.stream)? {
                    0 => (0, it.epoch),
                    _ => ((packed >> 96) as u32, (packed >> 32) as u64),
                };
                let id = VersionId { commit_ts: Timestamp(commit), position: it.seq as u32 };
                Some(((era, id), it.commit_ts))
            });
            found.max().unzip()
        };
        let ((last, committed_at), (piece, _)) = (find(STREAMS), find(PIECES));
        let era = last.max(piece).map_or(0, |(era, _)| era);
        let whole = last.filter(|it| it.0 == era).map(|(_, id)| id.whole_before());
        let piece = piece.filter(|&it| Some(it) > last).map(|(_, id)| id);
        let readable = match ledger.clock() {
            Clock::Source => whole.unwrap_or_default(),
            Clock::Server if piece.is_some() => committed_at.unwrap_or_default(),
            Clock::Server => Timestamp::MAX,
        };
        Self { era, whole, piece, readable }
    }

    /// Has nothing, unless the view has come to `era`.
    pub fn of_era(self, era: u32) -> Self {
        if self.era == era { self } else { Self { era, whole: None, piece: None, ..self } }
    }

    /// The first version that is still to be taken. `None` if the fill from `base` has not ended.
    pub fn next(&self, base: Timestamp) -> Option<VersionId> {
        match self.piece.filter(|piece| piece.commit_ts > base) {
            Some(piece) => Some(VersionId { position: piece.position + 1, ..piece }),
            None => self.whole.map(VersionId::after),
        }
    }

    /// The ledger of an ordinary view whose last commit took it to `whole`.
    pub fn ledger(whole: Timestamp) -> Ledger {
        let mut ledger = Ledger::new(&CollectionOptions::default().source_clock(1));
        let source = Some(Self::place(0, VersionId::after(whole), Clock::Source));
        ledger.apply(&Receipt::new(whole, &Provenance { source, ..Provenance::default() }));
        ledger
    }

    /// For a batch that takes the view to `last`.
    pub fn place(era: u32, last: VersionId, clock: Clock) -> Source {
        let is_piece = clock == Clock::Server && last != VersionId::after(last.commit_ts);
        let ([first, later], Timestamp(commit)) =
            (if is_piece { PIECES } else { STREAMS }, last.commit_ts);
        let packed = u128::from(era) << 96 | u128::from(commit) << 32 | u128::from(last.position);
        match era {
            0 => Source::new(first, 0, commit, last.position.into()),
            _ => Source::new(later, 0, (packed >> 64) as u64, packed as u64),
        }
    }
}
