//! The keys of several runs, in one order.

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, binary_heap::PeekMut},
    mem,
    ops::Range,
};

use esker_model::KeyRange;
use smallvec::SmallVec;

use crate::{Access, Read, Run};

pub struct KeyMerge<'a> {
    heap: BinaryHeap<Cursor<'a>>,
    key: Vec<u8>,
    holders: SmallVec<[Holder; 8]>,
    access: Access,
}

/// A run's place in the list, and the rank that a key has there.
type Holder = (usize, u32);

struct Cursor<'a> {
    run: &'a dyn Run,
    /// The run's place in the list. Later runs are newer.
    index: usize,
    rank: u32,
    key: Vec<u8>,
    ahead: Range<u32>,
    reverse: bool,
}

impl<'a> KeyMerge<'a> {
    /// `runs` are oldest first.
    pub fn new(
        runs: impl IntoIterator<Item = &'a dyn Run>,
        range: &KeyRange,
        reverse: bool,
        access: Access,
    ) -> Read<Self> {
        let mut heap = BinaryHeap::new();
        for (index, run) in runs.into_iter().enumerate() {
            let ahead = run.ranks(range, access)?;
            let mut cursor = Cursor { run, index, rank: 0, key: Vec::new(), ahead, reverse };
            if cursor.advance(access)? {
                heap.push(cursor);
            }
        }
        Ok(Self { heap, key: Vec::new(), holders: SmallVec::new(), access })
    }

    /// With the runs that hold it, newest first.
    pub fn next_key(&mut self) -> Read<Option<(&[u8], &[Holder])>> {
        self.holders.clear();
        while let Some(mut cursor) = self.heap.peek_mut() {
            if self.holders.is_empty() {
                mem::swap(&mut self.key, &mut cursor.key);
            } else if cursor.key != self.key {
                break;
            }
            self.holders.push((cursor.index, cursor.rank));
            if !cursor.advance(self.access)? {
                PeekMut::pop(cursor);
            }
        }
        Ok((!self.holders.is_empty()).then_some((&self.key, &self.holders)))
    }
}

impl Cursor<'_> {
    fn advance(&mut self, access: Access) -> Read<bool> {
        let Some(rank) = self.run.next_rank(&mut self.ahead, self.reverse, access)? else {
            return Ok(false);
        };
        self.rank = rank;
        self.key.clear();
        self.run.key(rank, access)?.append_to(&mut self.key);
        Ok(true)
    }
}

/// The greatest cursor is the one to take next.
impl Ord for Cursor<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_key = self.key.cmp(&other.key);
        if self.reverse { by_key } else { by_key.reverse() }.then(self.index.cmp(&other.index))
    }
}

impl PartialOrd for Cursor<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor<'_> {}
