//! What range tombstones do to a set's rows.

use std::cmp::Reverse;

use esker_model::{KeyRange, Timestamp};
use fixedbitset::FixedBitSet;

use super::ExtentSet;
use crate::{
    Access, Columns, Documents, RangeTombstone, RangeTombstones, Read, Run,
    visibility::{has_happened, range_hides},
};

impl ExtentSet {
    #[inline]
    pub fn range_tombstones(&self) -> &RangeTombstones {
        &self.range_tombstones
    }

    pub(super) fn read_range_tombstones(&self) -> Read<RangeTombstones> {
        let (mut all, mut range_tombstones) = (Vec::new(), RangeTombstones::default());
        for row in self.contents.range_tombstones.all(&self.file, Access::Helper)? {
            all.extend(RangeTombstone::of(&self.version_at(
                row.get(0) as u32,
                Columns::Body,
                Access::Helper,
            )?)?);
        }
        range_tombstones.add(all);
        Ok(range_tombstones)
    }

    /// Clears the rows that the range tombstones of `owner`, this set or a newer one, hide at
    /// `snapshot`.
    pub(super) fn delete_range(
        &self,
        owner: &Self,
        snapshot: Timestamp,
        rows: &mut FixedBitSet,
        access: Access,
    ) -> Read<()> {
        let mut range_tombstones: Vec<_> =
            owner.range_tombstones.iter().filter(|it| has_happened(it.at, snapshot)).collect();
        // A row that the latest of those over it spares, all the earlier ones spare too.
        range_tombstones.sort_unstable_by_key(|tombstone| Reverse(tombstone.at));
        let mut spared = FixedBitSet::new();
        for RangeTombstone { at, range, .. } in range_tombstones {
            for span in self.spans(range, access)? {
                if range_hides(*at, self.window.last, snapshot) {
                    rows.remove_range(span);
                    continue;
                }
                for ordinal in span {
                    if !rows.contains(ordinal) || spared.contains(ordinal) {
                        continue;
                    }
                    if range_hides(*at, self.record(ordinal as u32, access)?.commit_ts(), snapshot)
                    {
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
