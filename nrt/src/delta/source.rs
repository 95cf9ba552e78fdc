//! A frozen delta, as what a set is built from. For helper threads.

use std::{
    iter, slice,
    sync::{Arc, atomic::Ordering::Acquire},
};

use esker_index::{
    Access, Chain, Columns, Documents, HashedKey, Head, Input, Read, Recipe, Run, Segment,
    SetWriter, Source, SplitKey, Window, prefetch,
};
use esker_model::{FieldReader, IndexId, Modality, Timestamp, Version, pace::give_way_at};

use super::{Delta, lock, segment_list::Indexed};
use crate::Charge;

/// Further into a row, the processor reads ahead by itself.
const READ_AHEAD_BYTES: usize = 512;
const HEAD_BYTES: usize = 48;
const AHEAD: usize = 8;

/// Its ordinals go by key, and then from new to old. A build goes through them several times, and that
/// order jumps all over a delta. So keys and heads are copied once, and only one more pass touches rows.
struct Frozen {
    delta: Arc<Delta>,
    /// By ordinal.
    outlines: Vec<Outline>,
    /// By rank, and one more for the end: the first ordinal, and where the key is in `keys`.
    starts: Vec<(u32, usize)>,
    keys: Vec<u8>,
    /// The ordinal of each of the delta's entries.
    committed: Vec<u32>,
    /// The field indexes of all those entries, if they are to be used.
    fields: Option<Vec<Arc<Indexed>>>,
    attributions: Vec<(Timestamp, Arc<[u8]>)>,
    _memory: Charge,
}

#[derive(Clone, Copy)]
struct Outline {
    head: Head,
    rank: u32,
    entry: u32,
}

impl Delta {
    /// Plans the set that follows `older`. The delta must not be empty.
    pub fn plan_set(self: Arc<Self>, older: Chain<'_>, recipe: Recipe) -> Read<SetWriter> {
        let mut fields = self.segments(Modality::Metadata).to_vec();
        if fields.iter().any(|it| it.fingerprint != recipe.reader.fingerprint()) {
            fields.clear();
        }
        if recipe.reader.has(Modality::Metadata) {
            let rest = fields.last().map_or(0, |it| it.built.ordinals.end)..self.length();
            fields.extend(self.index(Modality::Metadata, rest, &recipe.reader, None)?);
        }
        let source = Frozen { fields: Some(fields), ..Frozen::new(self) };
        // In key order, the lookups go through the older sets' keys and records from front to back.
        let oldest = (0..source.key_count()).map(|rank| {
            let next = source.starts[rank as usize + 1].0;
            (source.key_of(rank), source.outlines[next as usize - 1].head.id.commit_ts)
        });
        let supersessions = older.superseded_by(oldest, &recipe.workspace)?;
        recipe.plan(vec![Input::whole(Arc::new(source))], supersessions)
    }

    /// Without its search indexes.
    pub fn into_source(self: Arc<Self>) -> Arc<dyn Source> {
        Arc::new(Frozen::new(self))
    }

    /// Rows take less in a set than in memory, and search indexes seldom more than their rows.
    pub fn most_set_bytes(&self, reader: &FieldReader) -> u64 {
        self.memory_bytes() * if reader.is_empty() { 1 } else { 2 }
    }
}

impl Frozen {
    fn new(delta: Arc<Delta>) -> Self {
        let firsts: Vec<_> = delta.first_entries(0..delta.length()).collect();
        let (firsts, count) = (delta.sort(&firsts), delta.length() as usize);
        let (mut outlines, mut committed) = (Vec::with_capacity(count), vec![0; count]);
        let (mut starts, mut keys) = (Vec::with_capacity(firsts.len() + 1), Vec::new());
        for (rank, &first) in (0..).zip(&firsts[..]) {
            give_way_at(rank as usize);
            if let Some(&[near, .., far]) =
                firsts.get(rank as usize + AHEAD..=rank as usize + 2 * AHEAD)
            {
                read_ahead(&delta, (near, far), HEAD_BYTES);
            }
            starts.push((outlines.len() as u32, keys.len()));
            keys.extend_from_slice(delta.key(first));
            let older = |&entry: &u32| (entry != first).then(|| delta.entry(entry).previous);
            for entry in iter::successors(Some(delta.entry(first).newest.load(Acquire)), older) {
                committed[entry as usize] = outlines.len() as u32;
                outlines.push(Outline { head: delta.entry(entry).row().head(), rank, entry });
            }
        }
        starts.push((count as u32, keys.len()));
        let bytes = size_of_val(&outlines[..]) + size_of_val(&starts[..]) + keys.len();
        let _memory = delta.memory.sibling((bytes + size_of_val(&committed[..])) as u64);
        let attributions = lock(&delta.attributions).clone();
        Self { delta, outlines, starts, keys, committed, fields: None, attributions, _memory }
    }

    #[inline]
    fn key_of(&self, rank: u32) -> &[u8] {
        &self.keys[self.starts[rank as usize].1..self.starts[rank as usize + 1].1]
    }

    #[inline]
    fn entry_of(&self, ordinal: u32) -> u32 {
        self.outlines[ordinal as usize].entry
    }
}

/// Asks for the first bytes of the `near` entry's row, and for the `far` entry itself.
#[inline]
fn read_ahead(delta: &Delta, (near, far): (u32, u32), bytes: usize) {
    let row = &delta.entry(near).row;
    prefetch(&row[..row.len().min(bytes)]);
    prefetch(slice::from_ref(delta.entry(far)));
}

impl Run for Frozen {
    fn key_count(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    fn key(&self, rank: u32, _: Access) -> Read<SplitKey<'_>> {
        Ok(self.key_of(rank).into())
    }

    fn lower_bound(&self, key: &[u8], _: Access) -> Read<u32> {
        let ordinal = self.outlines.partition_point(|it| self.key_of(it.rank) < key);
        Ok(self.outlines.get(ordinal).map_or(self.key_count(), |it| it.rank))
    }

    fn winner<'a>(
        &'a self,
        (_, key): (u32, &'a [u8]),
        snapshot: Timestamp,
        _: Columns,
        _: Access,
    ) -> Read<Option<Version<'a>>> {
        Ok(self.delta.winner(HashedKey::new(key), snapshot))
    }
}

impl Documents for Frozen {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<SplitKey<'_>> {
        self.key(self.outlines[ordinal as usize].rank, access)
    }

    fn version_at(&self, ordinal: u32, columns: Columns, access: Access) -> Read<Version<'_>> {
        self.delta.version_at(self.entry_of(ordinal), columns, access)
    }
}

impl Source for Frozen {
    fn window(&self) -> Window {
        self.delta.window().expect("no set is built from an empty delta")
    }

    fn version_count(&self) -> u32 {
        self.outlines.len() as u32
    }

    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32) -> Read<()>) -> Read<()> {
        (self.starts[rank as usize].0..self.starts[rank as usize + 1].0).try_for_each(visit)
    }

    fn head(&self, ordinal: u32) -> Read<Head> {
        Ok(self.outlines[ordinal as usize].head)
    }

    fn committed(&self, index: u32) -> Read<u32> {
        Ok(self.committed[index as usize])
    }

    fn prefetch(&self, near: u32, far: u32) {
        read_ahead(&self.delta, (self.entry_of(near), self.entry_of(far)), READ_AHEAD_BYTES);
        // The length of a vector is at the end.
        let row = &self.delta.entry(self.entry_of(near)).row;
        prefetch(&row[row.len() - 1..]);
    }

    fn attribution(&self, index: usize) -> Read<Option<(Timestamp, &[u8])>> {
        Ok(self.attributions.get(index).map(|(first, bytes)| (*first, &**bytes)))
    }

    fn segments(&self, index: IndexId) -> Option<Vec<Segment<'_>>> {
        let fields = self.fields.as_ref().filter(|_| !matches!(index, IndexId::Vector(_)))?;
        Some(fields.iter().filter_map(|it| it.built.get(index)).collect())
    }

    fn is_indexed_in_commit_order(&self) -> bool {
        self.fields.is_some()
    }
}
