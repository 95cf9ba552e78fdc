//! What a catalog says of a set, and the names of its files.

use std::{iter, sync::Arc};

use esker_index::{ExtentSet, FORMAT, SealedFile, format1};
use esker_io::MappedFile;
use esker_model::{Attribution, Result, StoredSet, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SetEntry {
    /// Its own, with its keys and indexes.
    #[serde(flatten)]
    pub file: FileEntry,
    /// They outlive it, in the set that it is merged into.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<FileEntry>,
    /// With the fields that were added after it was written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<FileEntry>,
    /// In a set of a bulk commit, its timestamp and its attribution.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit_ts: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attribution: Option<Attribution>,
    /// In a branch that begins within the set, the last commit of it that counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<Timestamp>,
    #[serde(default = "first_format")]
    pub format: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    pub name: String,
    pub salt: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    Set,
    Rows,
    Index,
    Erasures,
}

const SUFFIXES: [(FileKind, &str); 4] = [
    (FileKind::Set, "set"),
    (FileKind::Rows, "rows"),
    (FileKind::Index, "index"),
    (FileKind::Erasures, "erased"),
];

impl SetEntry {
    pub fn new(file: FileEntry, rows: Vec<FileEntry>) -> Self {
        let (indexes, commit_ts, attribution, end) = Default::default();
        Self { file, rows, indexes, commit_ts, attribution, end, format: FORMAT }
    }

    /// The same commits in other files.
    pub fn in_files_of(&self, other: Self) -> Self {
        Self { commit_ts: self.commit_ts, attribution: self.attribution.clone(), ..other }
    }

    /// Given all its [`files`](Self::files), each with where it is. May wait for the disk.
    pub fn open(&self, mapped: Vec<(String, MappedFile)>) -> Result<ExtentSet> {
        let mut files = mapped.into_iter().zip(self.files());
        let own = files.next().expect("it has its own");
        let row_file = |((place, MappedFile { bytes, pages }), entry): (_, &FileEntry)| {
            Arc::new(SealedFile::of_rows(place, bytes, pages, entry.salt))
        };
        let row_files = files.by_ref().take(self.rows.len()).map(row_file).collect();
        self.open_with(row_files, iter::once(own).chain(files).map(|it| it.0).collect())
    }

    /// The same, given its row files apart from the others.
    pub fn open_with(
        &self,
        row_files: Vec<Arc<SealedFile>>,
        others: Vec<(String, MappedFile)>,
    ) -> Result<ExtentSet> {
        let mut others =
            others.into_iter().map(|(place, MappedFile { bytes, pages })| (place, (bytes, pages)));
        let (place, mapped) = others.next().expect("it has its own");
        let mut set = ExtentSet::open(place, mapped, self.file.salt, row_files)?;
        for ((place, mapped), entry) in others.zip(&self.indexes) {
            set.add_index_file(place, mapped, entry.salt)?;
        }
        self.complete(set)
    }

    /// Gives the set what only its entry knows. May wait for the disk.
    pub fn complete(&self, mut set: ExtentSet) -> Result<ExtentSet> {
        if let Some(commit_ts) = self.commit_ts {
            set = set.stamped(
                commit_ts,
                self.attribution.as_ref().map(Attribution::as_ref).unwrap_or_default(),
            );
        }
        match self.end {
            Some(end) => set.cut_at(end),
            None => Ok(set),
        }
    }

    /// In the order of [`ExtentSet::files`](esker_index::ExtentSet::files).
    pub fn files(&self) -> impl Iterator<Item = &FileEntry> {
        iter::once(&self.file).chain(&self.rows).chain(&self.indexes)
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut FileEntry> {
        iter::once(&mut self.file).chain(&mut self.rows).chain(&mut self.indexes)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.files().map(|file| file.bytes).sum()
    }

    pub fn is_outdated(&self) -> bool {
        self.format == format1::FORMAT
    }
}

fn first_format() -> u32 {
    format1::FORMAT
}

impl FileKind {
    pub fn of(name: &str) -> Option<Self> {
        let (_, suffix) = name.rsplit_once('.')?;
        Some(SUFFIXES.iter().find(|it| it.1 == suffix)?.0)
    }

    pub fn name(self, epoch: u64, sequence: u64) -> String {
        let (_, suffix) = SUFFIXES.iter().find(|it| it.0 == self).expect("each is listed");
        format!("{epoch:08x}-{sequence:08x}.{suffix}")
    }
}

impl FileEntry {
    pub fn listed(&self) -> StoredSet {
        StoredSet { name: self.name.clone(), bytes: self.bytes }
    }

    /// Gives it a name that no other file can have.
    pub fn salt_name(&mut self) {
        self.name = self.name.replace('.', &format!("-{:016x}.", self.salt));
    }
}

/// Gives the epoch and the sequence number.
pub fn parse_file_name(name: &str) -> Option<(u64, u64)> {
    let (stem, _) = FileKind::of(name).and(name.rsplit_once('.'))?;
    let mut numbers = stem.split('-').map(|it| u64::from_str_radix(it, 16));
    numbers.next()?.ok().zip(numbers.next()?.ok())
}
