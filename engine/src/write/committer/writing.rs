//! The task that owns the WAL: it writes each group, and acknowledges it once it is durable.

use std::{collections::VecDeque, mem, rc::Rc, time::Duration};

use esker_io::{
    BLOCK_BYTES, Env,
    wal::{CommitRecord, WalWriter},
};
use esker_model::{Error, Result, Timestamp};
use futures_lite::future::or;

use super::{Committer, MAX_GROUP_BYTES, OpenWindow};
use crate::{
    catalog::Receipt,
    instance::{Context, Shipment, Shipper},
};

/// The WAL is sealed when it has been idle for this long.
const SEAL_AFTER: Duration = Duration::from_millis(50);

/// A group that is in the WAL, and is not acknowledged yet.
struct Flight {
    /// Its last batch.
    admitted: u64,
    frontier: Timestamp,
    receipts: Vec<u8>,
    /// With a shared store.
    shipment: Option<Shipment>,
}

impl Flight {
    fn journal_object(&self) -> Option<u64> {
        self.shipment?.journal_object
    }
}

impl<E: Env> Committer<E> {
    pub(super) async fn run(self: Rc<Self>, mut wal: WalWriter<E>) {
        let (mut payload, mut flights) = (Vec::new(), VecDeque::<Flight>::new());
        loop {
            let has_group = || self.admitted.get() > self.taken.get();
            let has_chore = || {
                self.context.has_ended()
                    || self.is_seal_due()
                    || self.is_checkpoint_due()
                    || self.is_padding.get()
            };
            let has_work = || !self.is_paused.get() && (has_group() || has_chore());
            if let Some((shipper, oldest)) = self.context.shipper.get().zip(flights.front()) {
                let number = oldest.journal_object().expect("any other has landed");
                Box::pin(or(shipper.journal.settled(number), self.work.wait_until(has_work))).await;
                if let Err(error) = Box::pin(self.land(&mut flights)).await {
                    return self.give_up(error);
                }
                if !has_work() {
                    continue;
                }
            }
            self.work.wait_until(has_work).await;

            let written = if !self.context.is_sound() {
                let reason = self.context.check_open().expect_err("a failure is an end");
                return self.progress.fail(0, reason);
            } else if has_group() {
                self.commit_group(&mut wal, &mut payload, &mut flights).await
            } else if self.context.has_ended() {
                self.end_window();
                return self.hand_over();
            } else if self.is_checkpoint_due() {
                self.end_window();
                self.hand_over();
                Ok(())
            } else if self.is_padding.get() {
                if wal.is_in_tainted() { wal.pad().await } else { Ok(()) }
            } else {
                (payload, *self.group.borrow_mut()) = (Vec::new(), Vec::new());
                wal.seal().await
            };
            if let Err(error) = written {
                return self.give_up(error);
            }
            self.position.set(wal.end());
            self.is_sealed.set(wal.is_sealed());
            if self.is_padding.get() && !wal.is_in_tainted() {
                self.is_padding.set(false);
                self.open_window();
                self.is_checkpoint_requested.set(true);
            }
        }
    }

    fn give_up(&self, error: Error) {
        self.context.fail(&error);
        self.progress.fail(self.taken.get(), error);
    }

    async fn commit_group(
        &self,
        wal: &mut WalWriter<E>,
        payload: &mut Vec<u8>,
        flights: &mut VecDeque<Flight>,
    ) -> Result<()> {
        let Context { env, disk, .. } = &*self.context;
        payload.clear();
        mem::swap(payload, &mut self.group.borrow_mut());
        self.coder.take();
        self.attribution.borrow_mut().clear();
        let (admitted, receipts) = (self.admitted.get(), self.receipts.take());
        self.taken.set(admitted);
        let record = CommitRecord { frontier: self.clock(), server_time: env.wall_clock() };
        self.sequencer.borrow_mut().note_time(record.server_time);
        self.open_window();
        if self.is_checkpoint_due() {
            self.end_window();
        }

        self.progress.issue(record.frontier, payload.len());
        if self.context.config().store.standby {
            self.context.publication.set_issued(record.frontier);
        }
        let issued = env.uptime();
        let wal_bytes = wal.append(payload, record).await?;
        disk.activity.borrow_mut().syncs.record(env.uptime() - issued);
        self.position.set(wal.end());
        self.fix_anchors();
        self.window
            .update(|it| it.map(|it| OpenWindow { wal_bytes: it.wal_bytes + wal_bytes, ..it }));
        let ship =
            |it: &Shipper<E>| it.push_new(&self.context, payload, record, wal.end().sequence);
        let shipment = self.context.shipper.get().map(ship);
        flights.push_back(Flight { admitted, frontier: record.frontier, receipts, shipment });
        self.land(flights).await?;

        self.last_write.set(env.uptime());
        self.context.tally(|written| written.wal_bytes += wal_bytes);
        disk.spend(BLOCK_BYTES as u64);
        payload.clear();
        payload.shrink_to(MAX_GROUP_BYTES);
        self.headroom.keep();
        Ok(())
    }

    /// Acknowledges the groups that the journal has. It waits for all if the last does not go
    /// there, or the end has come.
    #[inline]
    async fn land(&self, flights: &mut VecDeque<Flight>) -> Result<()> {
        let shipper = self.context.shipper.get();
        let waits = flights.back().is_some_and(|last| last.journal_object().is_none());
        let is_due = |flight: &mut Flight| {
            let is_settled = |(it, number): (&Shipper<E>, _)| it.journal.is_settled(number);
            waits
                || self.context.has_ended()
                || shipper.zip(flight.journal_object()).is_some_and(is_settled)
        };
        while let Some(flight) = flights.pop_front_if(is_due) {
            if let Some((shipper, shipment)) = shipper.zip(flight.shipment) {
                let tell = |cause: Option<&Error>| self.progress.stall(cause);
                Box::pin(shipper.wait_for_cover(&self.context, shipment, tell)).await?;
            }
            let mut receipts = &flight.receipts[..];
            while let Some(receipt) = Receipt::split_off(&mut receipts) {
                self.durable.borrow_mut().apply(&receipt);
            }
            self.advance(flight.admitted, flight.frontier);
            self.hand_over();
        }
        Ok(())
    }

    pub(super) fn is_seal_due(&self) -> bool {
        !self.is_sealed.get()
            && self.context.env.uptime() - self.last_write.get() >= SEAL_AFTER
            && self.segments.has_room(0)
    }
}
