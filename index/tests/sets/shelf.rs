//! A chain of sets in memory, flushed to, merged and read as the engine does it.

use std::{io, ops::Range, sync::Arc};

use bytes::Bytes;
use esker_index::{
    Access, Build, Chain, ExtentSet, Garbage, HashedKey, Input, KeyMerge, Read, Run, Source, Sweep,
    on_helper,
};
use esker_model::{FieldReader, KeyRange, Pages, Result, Schema, Timestamp, VersionId};

use crate::model::{Delta, Write};

pub const SALT: u64 = 77;
pub const KEEP_ALL: Sweep = Sweep { horizon: Timestamp::ZERO, graced: Timestamp::ZERO };

pub struct Resident;

impl Pages for Resident {
    fn is_resident(&self, _: Range<usize>) -> bool {
        true
    }

    fn fetch(&self, _: Range<usize>) -> io::Result<()> {
        Ok(())
    }
}

pub fn open(file: Bytes) -> Result<Arc<ExtentSet>> {
    ExtentSet::open("the.set".into(), esker_model::FileBytes::fixed(file), Arc::new(Resident), SALT)
        .map(Arc::new)
}

/// Tries a read on the core first.
pub fn read<T>(read: impl Fn(Access) -> Read<T>) -> Result<T> {
    read(Access::Core).or_else(|_| on_helper(read))
}

#[derive(Clone, Default)]
pub struct Shelf {
    pub schema: Schema,
    pub sets: Vec<Arc<ExtentSet>>,
    pub files: Vec<Bytes>,
}

impl Shelf {
    pub fn of(flushes: &[&[Write]]) -> Self {
        let mut shelf = Self::default();
        flushes.iter().for_each(|writes| shelf.flush(writes));
        shelf
    }

    pub fn chain(&self) -> Chain<'_> {
        Chain(&self.sets)
    }

    pub fn flush(&mut self, writes: &[Write]) {
        let delta = Delta::new(writes);
        let supersessions = self.chain().superseded_by(delta.first_writes()).unwrap();
        let inputs = vec![Input { source: &delta, garbage: Garbage::default() }];
        let file = build(Build {
            inputs,
            supersessions,
            reader: &FieldReader::new(self.schema.clone()),
            salt: SALT,
        })
        .unwrap();
        self.replace(self.sets.len()..self.sets.len(), file);
    }

    pub fn merge(&mut self, inputs: Range<usize>, sweep: Sweep) {
        let file = self.merged(inputs.clone(), sweep).unwrap();
        let input_bytes: usize = self.files[inputs.clone()].iter().map(Bytes::len).sum();
        let output_bytes = file.as_ref().map_or(0, Bytes::len);
        // Search indexes are built anew, and may grow.
        let may_grow = !self.schema.is_empty();
        assert!(
            output_bytes <= input_bytes || may_grow,
            "{input_bytes} bytes grew to {output_bytes}"
        );
        self.replace(inputs, file);
    }

    pub fn merged(&self, inputs: Range<usize>, sweep: Sweep) -> Result<Option<Bytes>> {
        let input = |index: usize| {
            let garbage = sweep.garbage(self.chain(), index, inputs.start)?;
            Ok(Input { source: &*self.sets[index], garbage })
        };
        build(Build {
            inputs: on_helper(|_| inputs.clone().map(input).collect())?,
            supersessions: on_helper(|_| self.chain().supersessions_from(inputs.clone()))?,
            reader: &FieldReader::new(self.schema.clone()),
            salt: SALT,
        })
    }

    pub fn replace(&mut self, sets: Range<usize>, file: Option<Bytes>) {
        self.sets.splice(sets.clone(), file.clone().map(|file| open(file).unwrap()));
        self.files.splice(sets, file);
    }

    pub fn get(&self, key: &[u8], snapshot: Timestamp, access: Access) -> Read<Option<Write>> {
        let winner = self.chain().winner(HashedKey::new(key), snapshot, access)?;
        Ok(winner.and_then(|version| Write::if_visible(version, snapshot)))
    }

    pub fn scan(
        &self,
        range: &KeyRange,
        reverse: bool,
        snapshot: Timestamp,
        access: Access,
    ) -> Read<Vec<Write>> {
        let runs = self.sets.iter().map(|set| &**set as &dyn Run);
        let (mut keys, mut rows) = (KeyMerge::new(runs, range, reverse, access)?, Vec::new());
        while keys.next_key()?.is_some() {
            for &(index, rank) in keys.holders() {
                if let Some(winner) = self.sets[index].winner(rank, snapshot, access)? {
                    rows.extend(Write::if_visible(winner, snapshot));
                    break;
                }
            }
        }
        Ok(rows)
    }

    /// Every version, by way of the commit indexes.
    pub fn log(&self) -> Vec<VersionId> {
        let committed = |set: &ExtentSet, index| {
            let (id, ordinal) = set.committed(index).unwrap();
            assert_eq!(set.stored(ordinal).unwrap().id, id);
            id
        };
        let sets = self.sets.iter();
        sets.flat_map(|set| (0..set.version_count()).map(|index| committed(set, index))).collect()
    }
}

fn build(build: Build<'_>) -> Result<Option<Bytes>> {
    let mut file = Vec::new();
    let summary = build.write(&mut file)?;
    assert_eq!(summary.bytes, file.len() as u64);
    Ok((!summary.is_empty).then(|| file.into()))
}
