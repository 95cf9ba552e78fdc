//! What can go wrong, by chance or on request.

use std::{ops::Range, path::PathBuf};

use esker_io::Verb;

/// Chances, each from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Faults {
    /// That an operation on the disk fails, before or after taking effect.
    pub errors: f64,
    /// That a request to a store fails, loses its reply, or is given up on and arrives late.
    pub store_errors: f64,
    /// That a step of an operation or a job takes up to seconds, and not microseconds.
    pub stalls: f64,
    /// That a page of a newly mapped file is not resident.
    pub cold_pages: f64,
}

impl Faults {
    pub const NONE: Self = Self { errors: 0.0, store_errors: 0.0, stalls: 0.0, cold_pages: 0.0 };
}

/// The kinds of operation on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    CreateFile,
    SyncFile,
    ReadFile,
    MapFile,
    /// A look at mapped bytes. It is journalled, but is no operation: no trap catches it.
    Touch,
    OpenLog,
    WriteLog,
    ReadLog,
    Rename,
    Link,
    RemoveFile,
    CreateDir,
    RemoveDir,
    ListDir,
    SyncDir,
    FreeBytes,
    /// A request to a shared store. Its path is the object's name there.
    Store(Verb),
}

/// An entry of the journal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub call: Call,
    /// For a rename, the new name.
    pub path: PathBuf,
    /// The bytes of a log or a mapping that were read or written. Otherwise empty.
    pub range: Range<usize>,
}

impl Access {
    pub fn is(&self, call: Call, part_of_path: &str) -> bool {
        self.call == call && self.path.to_string_lossy().contains(part_of_path)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The operation does nothing, or only a part of its work.
    Before,
    /// The operation does all its work and reports an error all the same.
    After,
}
