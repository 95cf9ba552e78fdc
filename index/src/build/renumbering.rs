//! Gives each version its ordinal in the new set, and lists those that expire or are tombstones.

use esker_model::Timestamp;
use zerocopy::little_endian::U32;

use super::input::{Input, Origin};
use crate::{Stored, set::format::ExpiryEntry};

/// In a map of ordinals, a version that is not in the output.
pub const DROPPED: u32 = u32::MAX;

pub struct Renumbering {
    /// For each input, the new ordinal of each of its versions.
    pub ordinals: Vec<Vec<u32>>,
    pub next_ordinal: u32,
    pub expiries: Vec<ExpiryEntry>,
    pub tombstones: Vec<U32>,
}

impl Renumbering {
    pub fn new(inputs: &[Input<'_>]) -> Self {
        let unmapped = |input: &Input<'_>| vec![DROPPED; input.source.version_count() as usize];
        let ordinals = inputs.iter().map(unmapped).collect();
        Self { ordinals, next_ordinal: 0, expiries: Vec::new(), tombstones: Vec::new() }
    }

    /// Where each new ordinal came from.
    pub fn origins(&self) -> Vec<Origin> {
        let mut origins = vec![Origin::default(); self.next_ordinal as usize];
        for (input, ordinals) in (0..).zip(&self.ordinals) {
            for (ordinal, &new) in (0..).zip(ordinals).filter(|(_, new)| **new != DROPPED) {
                origins[new as usize] = Origin { input, ordinal };
            }
        }
        origins
    }

    /// Gives the version the next ordinal.
    pub fn assign<'a>(&mut self, origin: Origin, stored: Stored<'a>) -> Stored<'a> {
        let ordinal = self.next_ordinal;
        self.next_ordinal += 1;
        self.ordinals[origin.input as usize][origin.ordinal as usize] = ordinal;
        if stored.body.is_tombstone() {
            self.tombstones.push(ordinal.into());
        } else if stored.expires_at != Timestamp::MAX {
            let expires_at = stored.expires_at.0.into();
            self.expiries.push(ExpiryEntry { expires_at, ordinal: ordinal.into() });
        }
        stored
    }
}
