//! Where a ranked page got to.

use std::collections::HashSet;

use esker_model::{Result, limits};
use xxhash_rust::xxh3::xxh3_64;

type Mark = [u8; 6];

/// The rows, or the groups, that earlier pages gave or that an offset passed over.
///
/// A stable order needs only their number. Any other may come out a little differently when it
/// goes deeper or after a merge, so its token names them: none is repeated, and none is lost.
#[derive(Default)]
pub struct Given {
    count: usize,
    marks: Vec<Mark>,
}

impl Given {
    pub fn decode(position: &[u8]) -> Self {
        let (count, marks) =
            position.split_at(position.len().min(if position.len() == 8 + 1 { 8 } else { 2 }));
        let count = count.iter().rev().fold(0, |count, &byte| count << 8 | usize::from(byte));
        Self { count, marks: marks.as_chunks().0.to_vec() }
    }

    /// Two bytes of count, and the marks. Only a stable order goes further than those can count, and
    /// then has eight, and a ninth that tells it from a count with one mark.
    pub fn encode(&self) -> Vec<u8> {
        match u16::try_from(self.count) {
            Ok(count) => [&count.to_le_bytes(), self.marks.as_flattened()].concat(),
            Err(_) => [&self.count.to_le_bytes()[..], &[0]].concat(),
        }
    }

    /// How many more a search may give.
    pub fn room_for(&self, wanted: usize) -> Result<usize> {
        limits::check("hits of a search", self.count + 1, limits::MAX_SEARCH_DEPTH)?;
        Ok(wanted.min(limits::MAX_SEARCH_DEPTH - self.count))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn remove_from<T>(&self, items: &mut Vec<T>, name: impl Fn(&T) -> &[u8]) {
        if self.marks.is_empty() {
            items.drain(..self.count.min(items.len()));
        } else {
            let marks: HashSet<_> = self.marks.iter().collect();
            items.retain(|item| !marks.contains(&mark(name(item))));
        }
    }

    pub fn add(&mut self, name: &[u8], is_stable: bool) {
        self.count += 1;
        self.marks.extend((!is_stable).then(|| mark(name)));
    }
}

fn mark(name: &[u8]) -> Mark {
    let [mark @ .., _, _] = xxh3_64(name).to_le_bytes();
    mark
}
