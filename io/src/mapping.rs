//! Mapped files.

#![allow(unsafe_code)]

use std::{
    fs::File,
    io,
    ops::Range,
    path::{Path, PathBuf},
    ptr, slice,
    sync::{Arc, LazyLock, RwLock},
};

use bytes::Bytes;
use esker_model::{FileBytes, Pages};
use memmap2::{Advice, MmapMut, MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};

use crate::{AlignedBuf, BLOCK_BYTES, helpers::DropOffCore, path_error::naming};

/// One lock serves the copies in all files, since two mappings may share the pages of one.
static PATCHING: LazyLock<Arc<RwLock<()>>> = LazyLock::new(Arc::default);

pub struct MappedFile {
    pub bytes: FileBytes,
    pub pages: Arc<dyn Pages>,
}

impl MappedFile {
    /// A copy of `contents`, aligned as a mapping is.
    pub fn in_memory(contents: &[u8]) -> Self {
        struct InMemory(AlignedBuf);
        impl AsRef<[u8]> for InMemory {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        struct Resident;
        impl Pages for Resident {
            fn is_resident(&self, _: Range<usize>) -> bool {
                true
            }

            fn fetch(&self, _: Range<usize>) -> io::Result<()> {
                Ok(())
            }
        }
        let mut memory = AlignedBuf::zeroed(contents.len());
        memory[..contents.len()].copy_from_slice(contents);
        Self {
            bytes: FileBytes::fixed(Bytes::from_owner(InMemory(memory)).slice(..contents.len())),
            pages: Arc::new(Resident),
        }
    }
}

pub fn map(path: &Path) -> io::Result<MappedFile> {
    let pages = Mapping::new(MmapOptions::new().map_raw_read_only(&File::open(path)?)?, path);
    Ok(MappedFile { bytes: FileBytes::fixed(Unchanging(Arc::clone(&pages))), pages })
}

pub fn map_copy(path: &Path, bytes: u64) -> io::Result<(MappedFile, Patch)> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.set_len(bytes)?;
    let patch = Patch::new(MmapRaw::map_raw(&file)?, path, Arc::clone(&PATCHING));
    Ok((MappedFile { bytes: patch.bytes.clone(), pages: patch.mapping.clone() }, patch))
}

pub fn map_scratch(dir: &Path, bytes: usize) -> io::Result<MmapMut> {
    let file = tempfile::tempfile_in(dir).map_err(naming("make a working file in", dir))?;
    // A full disk is an error here, where a write would have met it as a signal.
    fallocate(&file, FallocateFlags::empty(), 0, bytes as u64)
        .map_err(|error| naming("make a working file in", dir)(error.into()))?;
    // SAFETY: the file has no name, so nothing else can change it.
    unsafe { MmapMut::map_mut(&file) }
}

/// The right to fill and mend a mapped copy of an immutable object.
pub struct Patch {
    mapping: Arc<Mapping>,
    bytes: FileBytes,
}

impl Patch {
    fn new(map: MmapRaw, path: &Path, lock: Arc<RwLock<()>>) -> Self {
        let mapping = Mapping::new(map, path);
        let memory = ptr::slice_from_raw_parts_mut(mapping.map.as_mut_ptr(), mapping.map.len());
        // SAFETY: both callers map it for writing, and nothing else writes to a copy once it is mapped.
        let bytes = unsafe { FileBytes::copy(memory, mapping.clone(), lock) };
        Self { mapping, bytes }
    }

    /// A copy with no file behind it, for a simulated disk.
    pub fn in_memory(contents: &[u8]) -> io::Result<(FileBytes, Self)> {
        let mut memory = MmapMut::map_anon(contents.len())?;
        memory.copy_from_slice(contents);
        let patch = Self::new(memory.into(), Path::new("memory"), Arc::default());
        Ok((patch.bytes.clone(), patch))
    }

    /// Given the object's `bytes` from `offset`, which starts a block, fills the holes there and
    /// mends the blocks that the `suspect` range touches. Gives the length of those holes.
    pub fn apply(&self, offset: usize, bytes: &[u8], suspect: Range<usize>) -> io::Result<usize> {
        let Mapping { map, path } = &*self.mapping;
        // A full disk is an error here, where a write would have met it as a signal.
        map.advise_range(Advice::PopulateWrite, offset, bytes.len())
            .map_err(|error| explain(error, "the disk is full or has failed"))
            .map_err(naming("fill", path))?;
        let is_hole = |present: &[u8]| *present == [0; BLOCK_BYTES][..present.len()];
        let mut filled_bytes = 0;
        for (start, block) in (offset..).step_by(BLOCK_BYTES).zip(bytes.chunks(BLOCK_BYTES)) {
            if self.bytes.patch(start, block, is_hole) {
                filled_bytes += block.len();
            } else if start < suspect.end && suspect.start < start + block.len() {
                self.bytes.patch(start, block, |_| true);
            }
        }
        Ok(filled_bytes)
    }
}

struct Mapping {
    map: DropOffCore<MmapRaw>,
    path: PathBuf,
}

/// A mapping of a file that is never changed again.
struct Unchanging(Arc<Mapping>);

impl AsRef<[u8]> for Unchanging {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: it is mapped for as long as `self` lives, and nothing writes to it.
        unsafe { slice::from_raw_parts(self.0.map.as_ptr(), self.0.map.len()) }
    }
}

impl Mapping {
    fn new(map: MmapRaw, path: &Path) -> Arc<Self> {
        Arc::new(Self { map: DropOffCore::new(map), path: path.to_owned() })
    }

    /// The part of `range` that is within the file, unless there is none.
    fn within(&self, range: Range<usize>) -> Option<Range<usize>> {
        Some(range.start..range.end.min(self.map.len())).filter(|range| !range.is_empty())
    }
}

/// `EFAULT` stands for what a touch would have met as SIGBUS.
fn explain(error: io::Error, fault: &'static str) -> io::Error {
    if error.raw_os_error() == Some(libc::EFAULT) { io::Error::other(fault) } else { error }
}

impl Pages for Mapping {
    fn is_resident(&self, range: Range<usize>) -> bool {
        const PAGES_AT_ONCE: usize = 256;
        let Some(range) = self.within(range) else { return true };
        let page = rustix::param::page_size();
        (range.start / page * page..range.end).step_by(PAGES_AT_ONCE * page).all(|offset| {
            let length = (range.end - offset).min(PAGES_AT_ONCE * page);
            let mut states = [0u8; PAGES_AT_ONCE];
            let start = self.map.as_mut_ptr().wrapping_add(offset).cast();
            // SAFETY: the range is mapped and starts a page, and `states` has a byte for each page.
            let answered = unsafe { libc::mincore(start, length, states.as_mut_ptr()) } == 0;
            answered && states[..length.div_ceil(page)].iter().all(|state| state & 1 == 1)
        })
    }

    fn fetch(&self, range: Range<usize>) -> io::Result<()> {
        let Some(range) = self.within(range) else { return Ok(()) };
        // Without this, each fault would bring in the pages around its own as well.
        let _ = self.map.advise_range(Advice::WillNeed, range.start, range.len());
        let populated = self.map.advise_range(Advice::PopulateRead, range.start, range.len());
        populated
            .map_err(|error| explain(error, "the disk failed, or the file was cut short"))
            .map_err(naming("read", &self.path))
    }
}
