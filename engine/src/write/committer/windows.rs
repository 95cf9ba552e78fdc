//! Ends windows of commits, and hands them to the flusher once they are durable.

use esker_io::{Env, wal::Position};
use esker_nrt::Pressure;

use super::{Committer, Frozen, OpenWindow};
use crate::{
    instance::Context,
    storage::Checkpoint,
    write::{flush_policy::FlushGauges, sequencer::Sequencer},
};

impl<E: Env> Committer<E> {
    pub(super) fn open_window(&self) {
        let began = self.context.env.uptime();
        self.window.update(|it| it.or(Some(OpenWindow { began, wal_bytes: 0 })));
    }

    /// Between groups.
    pub(super) fn end_window(&self) {
        self.is_checkpoint_requested.set(false);
        if self.window.take().is_some() {
            self.freeze(&self.sequencer(), None);
        }
    }

    /// Within a group, so replay must start before that.
    pub(super) fn freeze_at_barrier(&self, sequencer: &mut Sequencer<E>) {
        sequencer.note_time(self.context.env.wall_clock());
        self.freeze(sequencer, Some(self.position.get()));
    }

    fn freeze(&self, sequencer: &Sequencer<E>, anchor: Option<Position>) {
        self.layers.freeze();
        let (anchor, ledger) = (sequencer.waiting_anchor().or(anchor), sequencer.ledger.clone());
        self.frozen.borrow_mut().push_back(Frozen {
            through: sequencer.clock(),
            anchor,
            ledger,
            awaits: self.admitted.get(),
        });
    }

    /// Gives the flusher the frozen windows that are durable.
    #[inline]
    pub(super) fn hand_over(&self) {
        self.fix_anchors();
        let is_durable = |it: &mut Frozen| it.awaits <= self.progress.durable();
        while let Some(Frozen { through, anchor, ledger, .. }) =
            self.frozen.borrow_mut().pop_front_if(is_durable)
        {
            let anchor = anchor.expect("it has been written");
            self.layers.checkpoint(Checkpoint { through, anchor, ledger: ledger.into() });
        }
    }

    /// Between writes.
    #[inline]
    pub(super) fn fix_anchors(&self) {
        for it in self.frozen.borrow_mut().iter_mut().filter(|it| it.awaits <= self.taken.get()) {
            it.anchor.get_or_insert(self.position.get());
        }
    }

    pub(super) fn is_checkpoint_due(&self) -> bool {
        let Some(window) = self.window.get() else {
            // What the request was for has been handed over already.
            self.is_checkpoint_requested.set(false);
            return false;
        };
        let Context { env, disk, memory, .. } = &*self.context;
        let gauges = FlushGauges {
            delta_bytes: self.layers.active().delta().memory_bytes(),
            wal_bytes: window.wal_bytes,
            stored_bytes: self.layers.shape().stored_bytes,
            age: env.uptime() - window.began,
            idle: env.uptime() - self.last_write.get(),
            is_flusher_free: self.layers.checkpoint_count() == 0,
            wants_memory: memory.pressure() >= Pressure::FlushSooner
                && self.layers.frozen_deltas() == 0,
            wants_disk: disk.is_low() && window.wal_bytes >= disk.worthwhile_wal_bytes(),
        };
        self.is_checkpoint_requested.get() || gauges.is_due(self.context.config())
    }
}
