//! What range tombstones do to a set's rows.

use std::cmp::Reverse;

use esker_model::{KeyRange, Timestamp};
use fixedbitset::FixedBitSet;

use super::ExtentSet;
use crate::{
    Access, Columns, Documents, Erasure, Erasures, Read, Run,
    visibility::{erases, has_happened},
};

impl ExtentSet {
    #[inline]
    pub fn erasures(&self) -> &Erasures {
        &self.erasures
    }

    pub(super) fn read_erasures(&self) -> Read<Erasures> {
        let (mut all, mut erasures) = (Vec::new(), Erasures::default());
        for row in self.contents.erasures.all(&self.file, Access::Helper)? {
            all.extend(Erasure::of(&self.version_at(
                row.get(0) as u32,
                Columns::Body,
                Access::Helper,
            )?)?);
        }
        erasures.add(all);
        Ok(erasures)
    }

    /// Clears the rows that the range tombstones of `owner`, this set or a newer one, hide at
    /// `snapshot`.
    pub(super) fn erase(
        &self,
        owner: &Self,
        snapshot: Timestamp,
        rows: &mut FixedBitSet,
        access: Access,
    ) -> Read<()> {
        let mut erasures: Vec<_> =
            owner.erasures.iter().filter(|it| has_happened(it.at, snapshot)).collect();
        // A row that the latest of those over it spares, all the earlier ones spare too.
        erasures.sort_unstable_by_key(|erasure| Reverse(erasure.at));
        let mut spared = FixedBitSet::new();
        for Erasure { at, range, .. } in erasures {
            for span in self.spans(range, access)? {
                if erases(*at, self.window.last, snapshot) {
                    rows.remove_range(span);
                    continue;
                }
                for ordinal in span {
                    if !rows.contains(ordinal) || spared.contains(ordinal) {
                        continue;
                    }
                    if erases(*at, self.record(ordinal as u32, access)?.commit_ts(), snapshot) {
                        rows.remove(ordinal);
                    } else {
                        spared.grow_and_insert(ordinal);
                    }
                }
            }
        }
        Ok(())
    }

    /// The ordinals of the current rows in `range`, and of the past ones.
    fn spans(&self, range: &KeyRange, access: Access) -> Read<[std::ops::Range<usize>; 2]> {
        let current = self.ranks(range, access)?;
        let past = if current.is_empty() { 0..0 } else { self.past_ordinals(&current, access)? };
        Ok([current, past].map(|span| span.start as usize..span.end as usize))
    }
}
