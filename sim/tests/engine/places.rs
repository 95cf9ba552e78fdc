//! Moves what a test has written to each of the places where versions live.

use esker_io::Lane;
use esker_model::{Action, Expiry, Op, Result, Timestamp};

use crate::{
    documents::NOTES,
    rig::{Case, Client, Rig},
};

#[derive(Clone, Copy, Debug)]
pub enum Place {
    Delta,
    Spilled,
    Flushed,
    Merged,
    ReplayedAfterPowerLoss,
    ReopenedAfterStop,
}

/// Sets are merged only on request, and then all into one, up to [`FULL_BYTES`].
pub const MERGE_ON_REQUEST: &[&str] =
    &["merge.enabled=false", "merge.fan_out=2", "merge.max_set_bytes=2MiB"];

/// Half of that cap. A larger set is merged no further.
const FULL_BYTES: u64 = 1 << 20;

pub fn in_every_place(test: impl Fn(Client<'_>, Place)) {
    use Place::*;
    for place in [Delta, Spilled, Flushed, Merged, ReplayedAfterPowerLoss, ReopenedAfterStop] {
        let _case = Case(place);
        let settings = ["memory.budget=1MiB", "retention.tombstone_grace=0s"];
        test(Rig::new(&[MERGE_ON_REQUEST, &settings].concat()).books(), place);
    }
}

pub fn notes_in_every_place(test: impl Fn(Client<'_>, Place)) {
    in_every_place(|books, place| test(books.rig.create_notes(NOTES), place));
}

impl Client<'_> {
    /// There must be something unflushed.
    pub fn move_to(self, place: Place) {
        let (rig, before) = (self.rig, self.status());
        assert!(before.delta_bytes > 0);
        match place {
            Place::Delta => {}
            Place::Spilled => {
                rig.world.stall(Lane::Flush);
                // More than memory holds, so all that came earlier has left it.
                (0..40).for_each(|_| self.pad(16 << 10).unwrap());
                let status = self.status();
                assert!(status.spill_bytes > 0 && status.flushed_ts == before.flushed_ts);
            }
            Place::Flushed => self.flush().unwrap(),
            Place::Merged => {
                self.flush().unwrap();
                self.pad(1).unwrap();
                self.compact(None).unwrap();
                let status = self.status();
                assert!(status.written.merge_bytes > 0);
                if status.sets.iter().map(|set| set.bytes).sum::<u64>() <= FULL_BYTES {
                    assert_eq!(status.sets.len(), 1);
                }
            }
            Place::ReplayedAfterPowerLoss => {
                rig.lose_power_and_start();
                assert!(self.status().delta_bytes > 0);
            }
            Place::ReopenedAfterStop => rig.restart(),
        }
    }

    /// Writes a document that has expired already, so that no read shows it.
    pub fn pad(self, bytes: usize) -> Result<()> {
        let body = format!("{{}}{}", " ".repeat(bytes));
        let action =
            Action::Put { body: body.as_bytes(), vector: None, expiry: Expiry::At(Timestamp(2)) };
        self.write(&[Op { key: b"padding", action, if_version: None }]).map(drop)
    }
}
