//! Sends a [`Shipper`]'s chunks, and tells a commit when it may be acknowledged.

use std::{mem, rc::Rc, sync::atomic::Ordering::Relaxed, time::Duration};

use esker_io::{Env, wal::CommitRecord};
use esker_model::{Clock, Error, ErrorCode, Result};

use super::{
    context::{Chore, Context},
    shipper::{Parcel, Shipper},
};
use crate::{
    backoff::backoff,
    cas::superseded,
    store::{Draft, Tip},
};

/// A chunk takes no more groups once it is this long.
pub const CHUNK_BYTES: usize = 4 << 20;

/// With this much waiting, commits wait too.
pub const MAX_UNSHIPPED_BYTES: u64 = 32 << 20;

impl<E: Env> Shipper<E> {
    /// Takes a group that is in the WAL, which has `frames` with it, unless the store has it.
    pub fn push(&self, context: &Context<E>, payload: &[u8], record: CommitRecord, frames: u64) {
        if frames <= self.tip().frames {
            return;
        }
        let mut parcels = self.parcels.borrow_mut();
        if parcels.is_empty() && self.is_local() {
            context.changed.notify();
        }
        if parcels.back().is_none_or(|it| it.sealed.is_some() || it.draft.bytes() >= CHUNK_BYTES) {
            let (draft, frontier, since) =
                (Draft::default(), record.frontier, context.env.uptime());
            parcels.push_back(Parcel { draft, sealed: None, bytes: 0, frames, frontier, since });
        }
        let parcel = parcels.back_mut().expect("there is one by now");
        parcel.draft.push(payload, record);
        (parcel.frames, parcel.frontier) = (frames, record.frontier);
        parcel.bytes = parcel.draft.bytes() as u64;
    }

    /// Returns when the last group that was pushed may be acknowledged. Meanwhile `tell` hears of
    /// each failure, and then that they are over.
    pub async fn wait_for_cover(
        &self,
        context: &Context<E>,
        tell: impl Fn(Option<&Error>),
    ) -> Result<()> {
        let mut failures = 0;
        while !self.is_covered(context) {
            match self.ship(context).await {
                Ok(()) => {}
                Err(error) if context.has_ended() => return Err(error),
                Err(error) => {
                    failures += 1;
                    self.is_stalled.set(true);
                    tell(Some(&error));
                    context.pause(backoff(failures), || self.is_covered(context)).await;
                }
            }
        }
        if self.is_stalled.replace(false) {
            tell(None);
        }
        Ok(())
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

    /// Ships what no commit waits for.
    pub async fn run(context: Rc<Context<E>>) {
        let Some(shipper) = context.shipper.get() else { return };
        let (mut failures, mut last) = (0, Duration::ZERO);
        while context.wait_until(|| shipper.has_unawaited_parcels()).await {
            if shipper.parcels.borrow().len() == 1 {
                let due = last + context.config().store.ship_interval;
                context.pause(due.saturating_sub(context.env.uptime()), || false).await;
            }
            last = context.env.uptime();
            failures = if shipper.ship(&context).await.is_ok() { 0 } else { failures + 1 };
            if failures > 0 {
                context.pause(backoff(failures), || false).await;
            }
        }
    }

    fn has_unawaited_parcels(&self) -> bool {
        self.is_local() && !self.parcels.borrow().is_empty()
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
                let ceiling =
                    frontier.saturating_add(context.config().store.max_lag).max(self.tip().ceiling);
                let after = Tip { next: number + 1, frames: *frames, frontier: *frontier, ceiling };
                (self.log.seal(mem::take(draft), epoch, after), after)
            };
            sealed.get_or_insert_with(seal).clone()
        };
        self.handoff.needs_fence.store(true, Relaxed);
        if let Some(other) = self.log.create(number, &bytes).await? {
            let place = self.log.locate(number);
            let error = match other.epoch > epoch {
                true => superseded(&place, other.epoch, epoch),
                false => ErrorCode::Io.with(format!("{place} exists, and is not what was sent")),
            };
            context.fail(&error);
            return Err(error);
        }
        self.handoff.needs_fence.store(false, Relaxed);
        self.parcels.borrow_mut().pop_front();
        self.marks.borrow_mut().push_back((after.frames, after.next));
        self.tip.set(after);
        Ok(())
    }
}
