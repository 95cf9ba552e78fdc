//! Sends a [`Shipper`]'s chunks, and tells a commit when it may be acknowledged.

use std::{mem, rc::Rc, sync::atomic::Ordering::Relaxed, time::Duration};

use bytes::Bytes;
use esker_io::{Env, wal::CommitRecord};
use esker_model::{Clock, Error, ErrorCode, Result, Timestamp};
use futures_lite::future::or;

use super::{
    context::{Chore, Context},
    shipper::{Parcel, Shipper},
};
use crate::{
    backoff::backoff,
    cas::superseded,
    store::{Entry, Stray, Tip},
};

/// A chunk takes no more groups once it is this long.
pub const CHUNK_BYTES: usize = 4 << 20;

/// With this much waiting, commits wait too.
pub const MAX_UNSHIPPED_BYTES: u64 = 32 << 20;

/// A chunk whose groups are in the journal waits this long for more. A successor has to read what
/// all collections have committed in that time.
const JOURNALED_FOR: Duration = Duration::from_secs(3);
const URGENCY_CHECK: Duration = Duration::from_millis(100);

/// Where a group is on its way to.
#[derive(Clone, Copy)]
pub struct Shipment {
    frames: u64,
    /// Its chunk, and its index there.
    place: (u64, u64),
    /// `None` if only its chunk will have it. No later group may then be pushed until it is covered.
    pub journal_object: Option<u64>,
}

impl<E: Env> Shipper<E> {
    /// Takes a new group that is in the WAL, which has `frames` with it.
    pub fn push_new(
        &self,
        context: &Context<E>,
        payload: &[u8],
        record: CommitRecord,
        frames: u64,
    ) -> Shipment {
        let may_journal =
            !self.is_local() && self.parcels.borrow().iter().all(Parcel::is_journaled);
        self.push(context, payload, record, frames);
        let (mut parcels, mut journal_object) = (self.parcels.borrow_mut(), None);
        let chunk = self.tip().next + parcels.len().saturating_sub(1) as u64;
        if let Some(parcel) = parcels.back_mut().filter(|_| may_journal) {
            journal_object = self.journal.append(payload.len(), || Entry {
                id: self.place.id,
                chunk,
                index: parcel.journaled_groups,
                frames,
                ceiling: self.ceiling_after(context, record.frontier),
                record,
                payload: Bytes::copy_from_slice(payload),
            });
            if let Some(number) = journal_object {
                parcel.journaled_groups += 1;
                parcel.journal_objects =
                    Some((parcel.journal_objects.map_or(number, |it| it.0), number));
            }
        }
        let index = parcels.back().map_or(0, |parcel| parcel.groups - 1);
        Shipment { frames, place: (chunk, index), journal_object }
    }

    /// Takes a group for its chunk alone, unless the store has it.
    pub fn push(&self, context: &Context<E>, payload: &[u8], record: CommitRecord, frames: u64) {
        if frames <= self.tip().frames {
            return;
        }
        let mut parcels = self.parcels.borrow_mut();
        if parcels.is_empty() {
            context.changed.notify();
        }
        if parcels.back().is_none_or(|it| it.sealed.is_some() || it.draft.bytes() >= CHUNK_BYTES) {
            parcels.push_back(Parcel { since: context.env.uptime(), ..Parcel::default() });
        }
        let parcel = parcels.back_mut().expect("there is one by now");
        parcel.draft.push(payload, record);
        (parcel.frames, parcel.frontier) = (frames, record.frontier);
        (parcel.bytes, parcel.groups) = (parcel.draft.bytes() as u64, parcel.groups + 1);
    }

    /// Returns when the group may be acknowledged. If the journal fails it, its chunk is sent.
    /// Meanwhile `tell` hears of each failure of that, and then that they are over.
    pub async fn wait_for_cover(
        &self,
        context: &Context<E>,
        shipment: Shipment,
        tell: impl Fn(Option<&Error>),
    ) -> Result<()> {
        if let Some(number) = shipment.journal_object {
            or(self.journal.settled(number), async { _ = context.wait_until(|| false).await })
                .await;
        }
        let is_covered = || match shipment.journal_object {
            Some(number) => self.journal.has_stored(number) || self.tip().frames >= shipment.frames,
            None => self.is_covered(context),
        };
        let mut failures = 0;
        while !is_covered() {
            match self.ship(context).await {
                Ok(()) => {}
                Err(error) if context.has_ended() => return Err(self.verdict(shipment, error)),
                Err(error) => {
                    failures += 1;
                    self.is_stalled.set(true);
                    tell(Some(&error));
                    context.pause(backoff(failures), is_covered).await;
                }
            }
        }
        if self.is_stalled.replace(false) {
            tell(None);
        }
        Ok(())
    }

    /// `writer-superseded` promises that a write did not commit, yet a successor keeps whatever it
    /// finds in the journal or the log.
    fn verdict(&self, shipment: Shipment, error: Error) -> Error {
        let is_refused = self.first_refused.get().is_some_and(|first| shipment.place >= first);
        match error.code() {
            ErrorCode::WriterSuperseded if !is_refused => {
                ErrorCode::OutcomeUnknown.with(error.message())
            }
            _ => error,
        }
    }

    /// Returns when the store has all that was pushed before the call.
    pub async fn ship(&self, context: &Context<E>) -> Result<()> {
        let Some(frames) = self.parcels.borrow().back().map(|parcel| parcel.frames) else {
            return Ok(());
        };
        let _turn = self.turn.lock().await;
        while self.tip().frames < frames {
            let outcome = self.send_oldest(context).await;
            if context.is_sound() {
                context.report(Chore::Ship, &outcome);
            }
            outcome?;
        }
        Ok(())
    }

    /// Returns when the store has all that has been acknowledged, in the journal or in chunks.
    pub async fn ship_unjournaled(&self, context: &Context<E>) -> Result<()> {
        let is_needless = self.parcels.borrow().iter().all(Parcel::is_journaled);
        if is_needless { Ok(()) } else { self.ship(context).await }
    }

    /// Ships what no commit waits for.
    pub async fn run(context: Rc<Context<E>>) {
        let Some(shipper) = context.shipper.get() else { return };
        let (mut failures, mut last) = (0, Duration::ZERO);
        while context.wait_until(|| !shipper.parcels.borrow().is_empty()).await {
            let rest = shipper.due(&context, last).saturating_sub(context.env.uptime());
            if !rest.is_zero() {
                context.pause(rest.min(URGENCY_CHECK), || false).await;
                continue;
            }
            last = context.env.uptime();
            failures = if shipper.ship(&context).await.is_ok() { 0 } else { failures + 1 };
            if failures > 0 {
                context.pause(backoff(failures), || false).await;
            }
        }
    }

    /// When to send the oldest chunk, if the one before was sent at `last`.
    fn due(&self, context: &Context<E>, last: Duration) -> Duration {
        let parcels = self.parcels.borrow();
        match parcels[0].journal_objects {
            _ if parcels.len() > 1 => Duration::ZERO,
            Some((first, _)) if self.journal.is_urgent(first) => Duration::ZERO,
            _ if self.is_local() => last + context.config().store.ship_interval,
            _ => parcels[0].since + JOURNALED_FOR,
        }
    }

    fn ceiling_after(&self, context: &Context<E>, frontier: Timestamp) -> Timestamp {
        frontier.saturating_add(context.config().store.max_lag).max(self.tip().ceiling)
    }

    fn is_covered(&self, context: &Context<E>) -> bool {
        let Some(frontier) = self.parcels.borrow().back().map(|parcel| parcel.frontier) else {
            return true;
        };
        self.is_local()
            && (self.clock == Clock::Source || frontier <= self.tip().ceiling)
            && self.lag(context.env.uptime()) <= context.config().store.max_lag
            && self.unshipped_bytes() < MAX_UNSHIPPED_BYTES
            && context.host.holds_lease(&context.env, Duration::ZERO)
    }

    async fn send_oldest(&self, context: &Context<E>) -> Result<()> {
        let (number, epoch) = (self.tip().next, context.host.epoch());
        let (bytes, after) = {
            let mut parcels = self.parcels.borrow_mut();
            let Parcel { draft, sealed, frames, frontier, .. } = &mut parcels[0];
            let seal = || {
                let ceiling = self.ceiling_after(context, *frontier);
                let after = Tip { next: number + 1, frames: *frames, frontier: *frontier, ceiling };
                (self.place.log.seal(mem::take(draft), epoch, after), after)
            };
            sealed.get_or_insert_with(seal).clone()
        };
        self.handoff.needs_fence.store(true, Relaxed);
        if let Some(other) = self.place.log.create(number, &bytes).await? {
            let (place, kept) = (self.place.log.locate(number), other.groups().count() as u64);
            if kept < self.parcels.borrow()[0].groups {
                self.first_refused.set(Some((number, kept)));
            }
            let error = match other.epoch > epoch {
                true => superseded(&place, other.epoch, epoch),
                false => ErrorCode::Io.with(format!("{place} exists, and is not what was sent")),
            };
            context.fail(&error);
            return Err(error);
        }
        self.confirm_oldest(context).await?;
        self.handoff.needs_fence.store(false, Relaxed);
        self.journal.note_shipped(self.place.id, after.next);
        self.parcels.borrow_mut().pop_front();
        self.marks.borrow_mut().push_back((after.frames, after.next));
        self.tip.set(after);
        Ok(())
    }

    /// A successor makes a chunk of what the journal has for that number, and deletes it in its turn.
    /// So to have created it proves nothing of the other groups, unless no successor has been here.
    async fn confirm_oldest(&self, context: &Context<E>) -> Result<()> {
        let is_in_doubt = |parcel: &Parcel| {
            let is_whole = |last| parcel.is_journaled() && self.journal.has_stored(last);
            let may_be_stray = || !context.host.holds_lease(&context.env, Duration::ZERO);
            parcel.journal_objects.is_some_and(|(_, last)| !is_whole(last) || may_be_stray())
        };
        if !is_in_doubt(&self.parcels.borrow()[0]) {
            return Ok(());
        }
        let (theirs, ours) = (self.place.read_catalog().await?.1, context.host.epoch());
        if theirs.epoch > ours {
            Stray::Chunk(self.tip().next).take_back(&self.place, &theirs).await;
            let error = superseded(&self.place.locate_catalog(), theirs.epoch, ours);
            context.fail(&error);
            return Err(error);
        }
        Ok(())
    }
}
