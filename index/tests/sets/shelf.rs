//! A chain of sets in memory, flushed to, merged and read as the engine does it.

use std::{collections::BTreeMap, io, ops::Range, sync::Arc};

use bytes::Bytes;
use esker_index::{
    Access, Chain, Columns, ExtentSet, HashedKey, Heap, Input, KeyMerge, Read, Recipe, RowPolicy,
    Run, SealedFile, SetWriter, Source, Sweep, on_helper,
};
use esker_model::{FieldReader, FileBytes, KeyRange, Pages, Result, Schema, Timestamp, VersionId};

use crate::model::{Delta, Write};

pub const SALT: u64 = 77;
pub const KEEP_ALL: Sweep = Sweep { horizon: Timestamp::ZERO, graced: Timestamp::ZERO };

/// All rows go in the set's own file.
pub const ONE_FILE: RowPolicy = RowPolicy { compresses: true, ..RowPolicy::TEMPORARY };
pub const SMALL_ROW_FILES: RowPolicy =
    RowPolicy { min_file_bytes: 500, max_file_bytes: 3000, max_dead_percent: 20, ..ONE_FILE };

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
    open_with(file, Vec::new())
}

fn open_with(file: Bytes, row_files: Vec<Arc<SealedFile>>) -> Result<Arc<ExtentSet>> {
    let mapped = (FileBytes::fixed(file), Arc::new(Resident) as _);
    ExtentSet::open("the.set".into(), mapped, SALT, row_files).map(Arc::new)
}

/// Tries a read on the core first.
pub fn read<T>(read: impl Fn(Access) -> Read<T>) -> Result<T> {
    read(Access::Core).or_else(|_| on_helper(read))
}

#[derive(Clone)]
pub struct Shelf {
    pub schema: Schema,
    pub rows: RowPolicy,
    pub sets: Vec<Arc<ExtentSet>>,
    /// The own file of each set.
    pub files: Vec<Bytes>,
    /// All that were ever written, by salt.
    pub row_files: BTreeMap<u64, Bytes>,
}

#[derive(PartialEq)]
pub struct Built {
    own_file: Bytes,
    row_salts: Vec<u64>,
    new_row_files: BTreeMap<u64, Bytes>,
}

impl Default for Shelf {
    fn default() -> Self {
        let (schema, sets, files, row_files) = Default::default();
        Self { schema, rows: ONE_FILE, sets, files, row_files }
    }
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
        let delta = Arc::new(Delta::new(writes));
        let built = self.build(|recipe| {
            let supersessions =
                self.chain().superseded_by(delta.first_writes(), &recipe.workspace)?;
            recipe.plan(vec![Input::whole(delta.clone())], supersessions)
        });
        self.replace(self.sets.len()..self.sets.len(), built.unwrap());
    }

    pub fn merge(&mut self, inputs: Range<usize>, sweep: Sweep) {
        self.replace(inputs.clone(), self.merged(inputs, sweep).unwrap());
    }

    pub fn merged(&self, inputs: Range<usize>, sweep: Sweep) -> Result<Option<Built>> {
        let input = |index: usize| {
            let garbage = sweep.garbage(self.chain(), index, inputs.start)?;
            Ok(Input { source: self.sets[index].clone(), garbage })
        };
        self.build(|recipe| {
            let supersessions = self.chain().supersessions_from(
                inputs.clone(),
                sweep.horizon,
                &recipe.workspace,
            )?;
            recipe.plan(inputs.clone().map(input).collect::<Read<_>>()?, supersessions)
        })
    }

    /// Opens a set anew, from `files` and `row_files` as they are now.
    pub fn reopen(&mut self, index: usize) -> Result<()> {
        let salts: Vec<_> = self.sets[index].files().skip(1).map(|file| file.salt()).collect();
        self.sets[index] = self.open(self.files[index].clone(), &salts)?;
        Ok(())
    }

    pub fn stored_bytes(&self) -> usize {
        self.sets.iter().map(|set| set.stored_bytes() as usize).sum()
    }

    fn build(&self, plan: impl FnOnce(Recipe) -> Read<SetWriter>) -> Result<Option<Built>> {
        let reader = Arc::new(FieldReader::new(self.schema.clone()));
        let recipe = Recipe { reader, rows: self.rows, workspace: Heap::workspace() };
        let (mut writer, mut new_row_files) = (on_helper(|_| plan(recipe))?, BTreeMap::new());
        while writer.needs_row_file() {
            let (salt, mut file) =
                (SALT + 1 + (self.row_files.len() + new_row_files.len()) as u64, Vec::new());
            assert_eq!(writer.write_row_file(salt, &mut file)?, file.len() as u64);
            new_row_files.insert(salt, file.into());
        }
        let mut file = Vec::new();
        let summary = writer.write_set(SALT, &mut file)?;
        assert_eq!(summary.bytes, file.len() as u64);
        let built = Built { own_file: file.into(), row_salts: summary.row_files, new_row_files };
        Ok((!summary.is_empty).then_some(built))
    }

    fn replace(&mut self, sets: Range<usize>, built: Option<Built>) {
        self.row_files.extend(built.iter().flat_map(|it| it.new_row_files.clone()));
        let set = built.as_ref().map(|it| self.open(it.own_file.clone(), &it.row_salts).unwrap());
        self.sets.splice(sets.clone(), set);
        self.files.splice(sets, built.map(|it| it.own_file));
    }

    fn open(&self, own_file: Bytes, row_salts: &[u64]) -> Result<Arc<ExtentSet>> {
        let open = |salt| {
            let bytes = FileBytes::fixed(self.row_files[salt].clone());
            Arc::new(SealedFile::of_rows("the.rows".into(), bytes, Arc::new(Resident), *salt))
        };
        open_with(own_file, row_salts.iter().map(open).collect())
    }

    pub fn get(&self, key: &[u8], snapshot: Timestamp, access: Access) -> Read<Option<Write>> {
        let winner = self.chain().winner(HashedKey::new(key), snapshot, Columns::All, access)?;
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
        while let Some((key, holders)) = keys.next_key()? {
            for &(index, rank) in holders {
                if let Some(winner) =
                    self.sets[index].winner((rank, key), snapshot, Columns::All, access)?
                {
                    rows.extend(Write::if_visible(winner, snapshot));
                    break;
                }
            }
        }
        Ok(rows)
    }

    /// Every version, by way of the commit indexes.
    pub fn log(&self) -> Vec<VersionId> {
        let committed =
            |set: &ExtentSet, index| set.head(set.committed(index).unwrap()).unwrap().id;
        let sets = self.sets.iter();
        sets.flat_map(|set| (0..set.version_count()).map(|index| committed(set, index))).collect()
    }
}
