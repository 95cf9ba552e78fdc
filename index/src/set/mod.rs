//! An extent set: the versions of one window of commits, immutable and memory-mapped.
//!
//! Its own file has its keys, a record of each version, and its indexes. The content of the versions
//! is in row files, which it passes on to the set that it is merged into.

pub(crate) mod contents;
mod expiries;
pub(crate) mod filter;
pub(crate) mod key_block;
pub(crate) mod key_table;
mod layer;
mod log;
mod lookup;
mod mask;
mod mask_cache;
mod prefetch;
mod range_tombstones;
pub(crate) mod record;
mod supersessions;
mod versions;

use std::{iter, sync::Arc};

use esker_model::{Error, ErrorCode, FileBytes, Pages, Result, Timestamp};

pub use self::supersessions::Supersessions;
use self::{contents::Contents, key_table::KeyTable, mask_cache::MaskCache, record::Stamp};
pub(crate) use self::{mask_cache::Mask, prefetch::prefetch_gets};
use crate::{FORMAT, RangeTombstones, SealedFile, Window, on_helper, segment::INDEX_VERSION};

pub struct ExtentSet {
    file: Arc<SealedFile>,
    row_files: Vec<Arc<SealedFile>>,
    contents: Contents,
    key_table: KeyTable,
    window: Window,
    stamp: Stamp,
    range_tombstones: RangeTombstones,
    masks: MaskCache,
}

impl ExtentSet {
    /// Reads the footer and any range tombstones, and nothing else. May wait for the disk.
    pub fn open(
        name: String,
        (bytes, pages): (FileBytes, Arc<dyn Pages>),
        salt: u64,
        row_files: Vec<Arc<SealedFile>>,
    ) -> Result<Self> {
        let (file, end) = SealedFile::open(name.clone(), (bytes, pages), (salt, FORMAT))?;
        let damaged = |what| Error::corruption(&name, end.checked_bytes as u64, what);
        let contents =
            postcard::from_bytes::<Contents>(&end.contents).ok().filter(Contents::is_sound);
        let contents = contents.ok_or_else(|| damaged("the table of contents makes no sense"))?;
        if !contents.row_files.iter().map(|it| it.salt).eq(row_files.iter().map(|it| it.salt())) {
            return Err(damaged("the catalog names other row files than the set does"));
        }
        if let Some(it) = contents.segments.iter().find(|it| it.version != INDEX_VERSION) {
            return Err(ErrorCode::UnsupportedFormat.with(format!(
                "{name} has an index of version {}, which this build does not know",
                it.version
            )));
        }
        let (key_table, window) = (KeyTable::of(contents.key_count), end.window);
        let (file, (stamp, range_tombstones, masks)) = (Arc::new(file), Default::default());
        let set =
            Self { file, row_files, contents, key_table, window, stamp, range_tombstones, masks };
        Ok(Self { range_tombstones: on_helper(|_| set.read_range_tombstones())?, ..set })
    }

    /// Gives a set of a bulk commit its timestamp.
    pub fn stamped(mut self, at: Timestamp) -> Self {
        self.range_tombstones.stamp(at);
        Self { window: Window { first: at, last: at }, stamp: Stamp(at), ..self }
    }

    /// Its own, and then its row files.
    pub fn files(&self) -> impl Iterator<Item = &Arc<SealedFile>> {
        iter::once(&self.file).chain(&self.row_files)
    }

    /// The one that a merge writes anew.
    pub fn own_file(&self) -> &Arc<SealedFile> {
        &self.file
    }

    /// Of all its files.
    pub fn stored_bytes(&self) -> u64 {
        self.files().map(|file| file.length()).sum()
    }

    /// What a compaction of it has to have room for, so as to get anywhere.
    pub fn least_rewrite_bytes(&self) -> u64 {
        self.file.length() + self.row_files.iter().map(|file| file.length()).max().unwrap_or(0)
    }

    /// What its row files hold of versions that it no longer has.
    pub fn dead_bytes(&self) -> u64 {
        let files = self.contents.row_files.iter();
        files.map(|it| it.content_bytes.saturating_sub(it.live_bytes)).sum()
    }
}
