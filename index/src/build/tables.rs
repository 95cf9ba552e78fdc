//! Writes a new set's keys, and the tables about its versions.

use std::{collections::HashMap, mem, sync::Arc};

use esker_model::{COMMIT_NOTE_KEY, Timestamp, pace::give_way_at};
use zerocopy::IntoBytes;

use super::{
    input::Input,
    order::{DROPPED, Order},
    rows::RowMover,
};
use crate::{
    Access, Columns, HashedKey, Head, RangeTombstone, Read, Supersessions, Workspace,
    file::Sink,
    packed::{Bounds, Table},
    scratch::Scratch,
    segment::ALIGNMENT,
    set::{
        contents::{COMMIT_SAMPLE_SPACING, Contents, IndexContents},
        filter::{self, Bucket},
        key_block::{self, BLOCK_KEYS},
        key_table::{KeyTable, Slot},
        record,
    },
    simd::prefetch,
};

pub struct Tables<'a> {
    pub order: &'a Order,
    pub rows: &'a RowMover,
    pub workspace: &'a Arc<dyn Workspace>,
}

impl Tables<'_> {
    /// Gives contents that have no indexes yet.
    pub fn write(&self, supersessions: &mut Supersessions, out: &mut impl Sink) -> Read<Contents> {
        let Self { order, workspace, .. } = *self;
        let (key_blocks, key_filter, key_table) = self.write_keys(out)?;
        let (mut expiries, mut tombstones) = (Scratch::new(workspace), Scratch::new(workspace));
        let mut bounds = Bounds::new();
        for (ordinal, record) in (0..).zip(self.records()) {
            let (head, row) = record?;
            bounds.add(row);
            if head.is_tombstone {
                tombstones.push([ordinal])?;
            } else if head.expires_at != Timestamp::MAX {
                expiries.push([head.expires_at.0, ordinal])?;
            }
        }
        let records = Table::write_within(out, &bounds, self.records().map(|it| Ok(it?.1)))?;
        expiries.sort_unstable();
        supersessions.0.sort_unstable();
        let (commits, dead_rows) =
            (self.commit_order()?, self.rows.placement.dead_rows(order, workspace)?);
        let samples = commits.iter().step_by(COMMIT_SAMPLE_SPACING).map(|&ordinal| {
            let id = order.get(ordinal).head()?.id;
            Ok([id.commit_ts.0, id.position.into()])
        });
        Ok(Contents {
            key_count: order.key_count,
            row_files: self.rows.placement.row_files.clone(),
            key_blocks,
            key_filter,
            key_table,
            records,
            commits: Table::write(out, commits.iter().map(|&ordinal| Ok([ordinal.into()])))?,
            commit_samples: Table::write(out, samples)?,
            supersessions: Table::write(out, supersessions.0.iter().copied().map(Ok))?,
            expiries: Table::write(out, expiries.iter().copied().map(Ok))?,
            tombstones: Table::write(out, tombstones.iter().copied().map(Ok))?,
            range_tombstones: Table::write(
                out,
                self.notes_with_range_tombstones()?.into_iter().map(Ok),
            )?,
            attributions: self.write_attributions(out)?,
            dead_rows: Table::write(
                out,
                dead_rows.chunk_by(|a, b| a == b).map(|same| Ok(same[0])),
            )?,
            indexes: IndexContents::default(),
        })
    }

    /// Only those of the commits that still have a version.
    fn write_attributions(&self, out: &mut impl Sink) -> Read<Table<3>> {
        /// A few users mostly take turns, and their names are then written once.
        const MAX_SHARED: usize = 1024;
        let (mut runs, mut shared, mut last) =
            (Scratch::new(self.workspace), HashMap::new(), &[][..]);
        for (Input { source, .. }, renumbered) in
            self.order.inputs.iter().zip(&self.order.renumbered)
        {
            let (mut current, mut taken, mut next) = (&[][..], 0, source.attribution(0)?);
            for index in 0..source.version_count() {
                give_way_at(index as usize);
                let ordinal = source.committed(index)?;
                if renumbered[ordinal as usize] == DROPPED {
                    continue;
                }
                let commit_ts = source.head(ordinal)?.id.commit_ts;
                while let Some((_, bytes)) = next.filter(|run| run.0 <= commit_ts) {
                    taken += 1;
                    (current, next) = (bytes, source.attribution(taken)?);
                }
                if mem::replace(&mut last, current) != current {
                    let offset = match shared.get(current) {
                        Some(&offset) => offset,
                        None => out.put(current).map(|()| out.offset() - current.len())?,
                    };
                    shared.extend((shared.len() < MAX_SHARED).then_some((current, offset)));
                    runs.push([commit_ts.0, offset as u64, current.len() as u64])?;
                }
                if next.is_none() {
                    break;
                }
            }
        }
        Table::write(out, runs.iter().copied().map(Ok))
    }

    /// Gives the table of their blocks, and where the filter and the key table start.
    fn write_keys(&self, out: &mut impl Sink) -> Read<(Table<1>, usize, usize)> {
        let (count, table) = (self.order.key_count, KeyTable::of(self.order.key_count));
        let mut buckets =
            Scratch::<Bucket>::zeroed(self.workspace, filter::bucket_count(count as usize))?;
        let mut slots = Scratch::<Slot>::zeroed(self.workspace, table.slot_count)?;
        let (buckets, slots, mut starts) =
            (&mut *buckets, &mut *slots, Scratch::new(self.workspace));
        let (mut keys, mut hashes, mut block) =
            (vec![Vec::new(); BLOCK_KEYS], Vec::new(), Vec::new());
        for first in (0..count).step_by(BLOCK_KEYS) {
            hashes.clear();
            for (version, key) in self.order.versions(first..count).take(BLOCK_KEYS).zip(&mut keys)
            {
                key.clear();
                version.source.key_at(version.origin.ordinal, Access::Helper)?.append_to(key);
                let hash = *hashes.push_mut(HashedKey::new(key).hash);
                prefetch(&buckets[filter::bucket_of(hash, buckets.len())..][..1]);
                prefetch(&slots[filter::bucket_of(hash, slots.len())..][..1]);
            }
            block.clear();
            key_block::encode(&keys[..hashes.len()], &mut block);
            starts.push([out.offset() as u64])?;
            out.put(&block)?;
            for (rank, &hash) in (first..).zip(&hashes) {
                filter::insert(buckets, hash);
                table.insert(slots, hash, rank);
            }
        }
        starts.push([out.offset() as u64])?;
        let blocks = Table::write(out, starts.iter().copied().map(Ok))?;
        let filter_at = out.align(ALIGNMENT)?;
        out.put(buckets.as_bytes())?;
        let table_at = out.offset();
        out.put(slots.as_bytes())?;
        Ok((blocks, filter_at, table_at))
    }

    #[inline(always)]
    fn records(&self) -> impl Iterator<Item = Read<(Head, [u64; record::COLUMNS])>> {
        let mut moved = self.rows.moved.iter().peekable();
        self.order.versions(self.order.ordinals()).map(move |version| {
            let (head, kept) = self.rows.placement.kept(version)?;
            let moved = moved.next_if(|it| it.ordinal == u64::from(version.ordinal));
            let location = moved.map(|it| it.location).or(kept).unwrap_or_default();
            Ok((head, record::encode(head, version.origin.link, location)))
        })
    }

    /// The inputs' windows are in order, so their commit orders need only be joined end to end.
    fn commit_order(&self) -> Read<Scratch<u32>> {
        let mut ordinals = Scratch::with_capacity(self.workspace, self.order.origins.len())?;
        for (input, renumbered) in self.order.inputs.iter().zip(&self.order.renumbered) {
            let renumbered = &**renumbered;
            for index in 0..input.source.version_count() {
                give_way_at(index as usize);
                match renumbered[input.source.committed(index)? as usize] {
                    DROPPED => {}
                    ordinal => ordinals.push(ordinal)?,
                }
            }
        }
        Ok(ordinals)
    }

    /// Commit notes have the lowest key of all.
    fn notes_with_range_tombstones(&self) -> Read<Vec<[u64; 1]>> {
        let (order, mut deleting) = (self.order, Vec::new());
        let past = order.versions(order.key_count..order.ordinals().end);
        let of_first_key = order
            .versions(0..order.key_count.min(1))
            .chain(past.take_while(|it| it.origin.link == 0));
        for version in of_first_key {
            if !version.source.key_at(version.origin.ordinal, Access::Helper)?.is(COMMIT_NOTE_KEY) {
                break;
            }
            let note =
                version.source.version_at(version.origin.ordinal, Columns::Body, Access::Helper)?;
            if !RangeTombstone::of(&note)?.is_empty() {
                deleting.push([version.ordinal.into()]);
            }
        }
        Ok(deleting)
    }
}
