//! Puts batches into the active delta in the order of their commits, live and in replay alike.

use std::rc::Rc;

use esker_index::{FIRST_BULK_POSITION, row::GroupCoder};
use esker_io::{
    Env,
    wal::{CommitRecord, Position},
};
use esker_model::{
    Annotation, AttributionRef, COMMIT_NOTE_KEY, Clock, CommitNote, ErrorCode, Result, Timestamp,
    Version, VersionId, envelope::check_clocks,
};
use futures_lite::future::yield_now;

use super::{entry::split_off_attribution, waiting::Waiting};
use crate::{
    catalog::{Answer, Catalog, Ledger, Receipt},
    instance::Context,
    storage::Layers,
};

/// Other collections of the core get a turn after this many rows.
const ROWS_A_TURN: usize = 1024;

pub struct Sequencer<E> {
    layers: Rc<Layers<E>>,
    /// Of all that has been admitted.
    pub ledger: Ledger,
    pub(super) waiting: Waiting,
    /// Every commit up to here is in the layers.
    clock: Timestamp,
    /// On a source clock, how far the layers say when the frontier moved.
    timed: Timestamp,
    replayed_rows: usize,
}

impl<E: Env> Sequencer<E> {
    pub fn new(context: &Context<E>, layers: &Rc<Layers<E>>, catalog: &Catalog) -> Self {
        Self {
            layers: Rc::clone(layers),
            ledger: catalog.ledger.clone(),
            waiting: Waiting::new(&context.host.budgets.waiting),
            clock: catalog.flushed_ts,
            timed: catalog.flushed_ts,
            replayed_rows: 0,
        }
    }

    #[inline]
    pub fn clock(&self) -> Timestamp {
        self.clock
    }

    pub fn waiting_anchor(&self) -> Option<Position> {
        self.waiting.anchor()
    }

    /// Nothing at or below `through` may come later.
    #[inline]
    pub fn advance(&mut self, through: Timestamp) {
        if self.ledger.clock() == Clock::Source {
            let mut active = self.layers.active();
            while let Some((commit_ts, draft)) = self.waiting.release(through) {
                active.attribute(AttributionRef::decode(&draft.attribution));
                draft.versions(commit_ts).for_each(|version| _ = active.append(&version));
            }
        }
        self.clock = through.max(self.clock);
    }

    /// For a follower that is moving to `catalog`, and will drop from its delta what that covers.
    pub fn skip_to(&mut self, catalog: &Catalog) {
        self.ledger.absorb(&catalog.ledger);
        self.advance(catalog.flushed_ts);
        self.timed = self.timed.max(catalog.flushed_ts);
    }

    /// On a source clock, records when the frontier came to where the clock is.
    #[inline]
    pub fn note_time(&mut self, server_time: Timestamp) {
        if self.ledger.clock() == Clock::Source && self.timed < self.clock {
            self.timed = self.clock;
            let id = VersionId { commit_ts: self.clock, position: FIRST_BULK_POSITION - 1 };
            let note =
                CommitNote { server_time: Some(server_time), ..CommitNote::default() }.encode();
            let commit_note =
                Version { note: note.map(Into::into), ..Version::tombstone(id, COMMIT_NOTE_KEY) };
            self.layers.active().append(&commit_note);
        }
    }

    /// Applies a group of the log that starts at `start`, skipping the commits that are in the
    /// layers already. Gives the barriers that it raised.
    pub async fn replay(
        &mut self,
        mut payload: &[u8],
        record: CommitRecord,
        start: Position,
    ) -> Result<Vec<Timestamp>> {
        let (mut partition, mut barriers, mut coder) = (0, Vec::new(), GroupCoder::default());
        let mut attribution = AttributionRef::default();
        while !payload.is_empty() {
            if let Some(next) = split_off_attribution(&mut payload) {
                attribution = next;
                continue;
            }
            if let Some(receipt) = Receipt::split_off(&mut payload) {
                self.ledger.apply(&receipt);
                partition = receipt.partition;
                barriers.extend(receipt.is_barrier.then_some(receipt.commit_ts));
                continue;
            }
            if let Some(answer) = Answer::split_off(&mut payload) {
                self.ledger.answers.record(&answer);
                continue;
            }
            let Some(version) = coder.read(&mut payload) else {
                let why = format!("frame {} of the log has an unknown record", start.sequence);
                return Err(ErrorCode::UnsupportedFormat.with(why));
            };
            if version.key == COMMIT_NOTE_KEY {
                // A delta trusts the commit notes that it is given.
                CommitNote::decode(version.note.as_deref())?;
            }
            match self.ledger.clock() {
                _ if version.id.commit_ts <= self.clock => {}
                Clock::Server => {
                    let mut active = self.layers.active();
                    active.attribute(attribution);
                    active.append(&version);
                }
                Clock::Source => self.waiting.park(&version, (partition, attribution), start)?,
            }
            self.replayed_rows += 1;
            if self.replayed_rows.is_multiple_of(ROWS_A_TURN) {
                yield_now().await;
            }
        }
        check_clocks([record.frontier, self.ledger.author_clock()])?;
        self.advance(record.frontier);
        self.note_time(record.server_time);
        Ok(barriers)
    }
}
