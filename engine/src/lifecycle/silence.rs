//! For how long a standby has seen one version of the lease.
//!
//! It is never more than the time that has passed since that version was first read. Of a long gap
//! between two reads only a part counts: whatever held the standby up may have held up the writer
//! too, which then has time to renew.

use std::time::Duration;

use esker_io::Tag;

use crate::store::Sighting;

/// It takes at least this many reads to count a whole term.
const MIN_READS: u32 = 5;

#[derive(Default)]
pub struct Silence {
    /// The version, and when it was last read.
    last: Option<(Option<Tag>, Duration)>,
    length: Duration,
    has_probed: bool,
}

impl Silence {
    pub fn length(&self) -> Duration {
        self.length
    }

    /// `now` is after the read has returned.
    pub fn note(&mut self, seen: &Sighting, now: Duration, term: Duration) {
        match &self.last {
            Some((tag, then)) if *tag == seen.tag => {
                self.length += (now - *then).min(term / MIN_READS);
            }
            _ => *self = Self::default(),
        }
        self.last = Some((seen.tag.clone(), now));
    }

    /// True once, when the holder has missed a renewal and still has time for two more.
    pub fn is_probe_due(&mut self, term: Duration) -> bool {
        self.length >= term / 5 * 2 && !std::mem::replace(&mut self.has_probed, true)
    }
}
