//! An extent set: the versions of one window of commits, immutable and memory-mapped.
//!
//! Its own file has its keys, a record of each version, and its indexes. The content of the versions
//! is in row files, which it passes on to the set that it is merged into.

pub(crate) mod contents;
mod expiries;
pub(crate) mod filter;
mod indexes;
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

use esker_model::{AttributionRef, Error, FileBytes, Pages, Result, Timestamp, VersionId};

pub use self::supersessions::Supersessions;
use self::{
    contents::{Contents, IndexContents},
    key_table::KeyTable,
    mask_cache::MaskCache,
    record::Stamp,
};
pub(crate) use self::{mask_cache::Mask, prefetch::prefetch_gets};
use crate::{FORMAT, RangeTombstones, SealedFile, Window, on_helper};

pub struct ExtentSet {
    file: Arc<SealedFile>,
    row_files: Vec<Arc<SealedFile>>,
    index_files: Vec<IndexFile>,
    contents: Contents,
    key_table: KeyTable,
    window: Window,
    stamp: Stamp,
    /// Of a bulk commit, which stores none.
    stamped_by: Vec<u8>,
    /// If a branch has cut the window short, how many versions are left of it.
    cut: Option<u32>,
    range_tombstones: RangeTombstones,
    masks: MaskCache,
}

struct IndexFile {
    file: Arc<SealedFile>,
    contents: IndexContents,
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
        let (key_table, window) = (KeyTable::of(contents.key_count), end.window);
        let (file, (stamp, range_tombstones, masks)) = (Arc::new(file), Default::default());
        let (index_files, stamped_by, cut) = Default::default();
        let set = Self {
            file,
            row_files,
            index_files,
            contents,
            key_table,
            window,
            stamp,
            stamped_by,
            cut,
            range_tombstones,
            masks,
        };
        set.check_indexes(&name, &set.contents.indexes)?;
        Ok(Self { range_tombstones: on_helper(|_| set.read_range_tombstones())?, ..set })
    }

    /// Gives a set of a bulk commit its timestamp and its attribution.
    pub fn stamped(mut self, at: Timestamp, by: AttributionRef<'_>) -> Self {
        self.stamped_by = by.encode();
        self.range_tombstones.stamp(at);
        Self { window: Window { first: at, last: at }, stamp: Stamp(at), ..self }
    }

    /// As if it had no commit above `end`, which must be within its window. May wait for the disk.
    ///
    /// A key's current row may then be hidden, and one of its past rows be its newest.
    pub fn cut_at(mut self, end: Timestamp) -> Result<Self> {
        self.cut = Some(on_helper(|access| self.commits_before(VersionId::after(end), access))?);
        let kept = self.range_tombstones.iter().filter(|it| it.at <= end).cloned().collect();
        (self.window.last, self.range_tombstones) = (end, RangeTombstones::default());
        self.range_tombstones.add(kept);
        Ok(self)
    }

    #[inline]
    pub fn is_cut(&self) -> bool {
        self.cut.is_some()
    }

    /// How many of its versions are in its window.
    #[inline]
    pub fn committed_count(&self) -> u32 {
        self.cut.unwrap_or(self.contents.records.count() as u32)
    }

    /// Its own, its row files, and then its index files.
    pub fn files(&self) -> impl Iterator<Item = &Arc<SealedFile>> {
        iter::once(&self.file)
            .chain(&self.row_files)
            .chain(self.index_files.iter().map(|it| &it.file))
    }

    /// The one that a merge writes anew.
    pub fn own_file(&self) -> &Arc<SealedFile> {
        &self.file
    }

    /// Of its keys and all its indexes, which a merge writes anew.
    pub fn merged_bytes(&self) -> u64 {
        self.file.length() + self.index_files.iter().map(|it| it.file.length()).sum::<u64>()
    }

    /// Of all its files.
    pub fn stored_bytes(&self) -> u64 {
        self.files().map(|file| file.length()).sum()
    }

    /// What a compaction of it has to have room for, so as to get anywhere.
    pub fn least_rewrite_bytes(&self) -> u64 {
        self.merged_bytes() + self.row_files.iter().map(|file| file.length()).max().unwrap_or(0)
    }

    /// What its row files hold of versions that it no longer has.
    pub fn dead_bytes(&self) -> u64 {
        let files = self.contents.row_files.iter();
        files.map(|it| it.content_bytes.saturating_sub(it.live_bytes)).sum()
    }
}
