//! What a catalog says of a set, and the names of its files.

use std::iter;

use esker_index::{FORMAT, format1};
use esker_model::{StoredSet, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SetEntry {
    /// Its own, with its keys and indexes.
    #[serde(flatten)]
    pub file: FileEntry,
    /// They outlive it, in the set that it is merged into.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<FileEntry>,
    /// In a set of a bulk commit, its timestamp.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit_ts: Option<Timestamp>,
    #[serde(default = "first_format")]
    pub format: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    pub name: String,
    pub salt: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
pub enum FileKind {
    Set,
    Rows,
}

impl SetEntry {
    pub fn new(file: FileEntry, rows: Vec<FileEntry>) -> Self {
        Self { file, rows, commit_ts: None, format: FORMAT }
    }

    /// In the order of [`ExtentSet::files`](esker_index::ExtentSet::files).
    pub fn files(&self) -> impl Iterator<Item = &FileEntry> {
        iter::once(&self.file).chain(&self.rows)
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut FileEntry> {
        iter::once(&mut self.file).chain(&mut self.rows)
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
    pub fn name(self, epoch: u64, sequence: u64) -> String {
        let suffix = match self {
            Self::Set => "set",
            Self::Rows => "rows",
        };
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
    let stem = name.strip_suffix(".set").or_else(|| name.strip_suffix(".rows"))?;
    let mut numbers = stem.split('-').map(|it| u64::from_str_radix(it, 16));
    numbers.next()?.ok().zip(numbers.next()?.ok())
}
