//! The memory of a mapped file.
//!
//! A local copy of a stored object is filled in and mended while it is being read. No reference may
//! cover a byte that changes, so this is a pointer, and a reference is made only under a lock or to
//! bytes that are known to be final.

#![allow(unsafe_code)]

use std::{
    ops::Range,
    ptr, slice,
    sync::{Arc, PoisonError, RwLock},
};

#[derive(Clone)]
pub struct FileBytes {
    start: *mut u8,
    length: usize,
    /// In a copy.
    patching: Option<Arc<RwLock<()>>>,
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: the owner is `Send` and `Sync`, and every change to the memory is made under `patching`.
unsafe impl Send for FileBytes {}
// SAFETY: as above.
unsafe impl Sync for FileBytes {}

impl FileBytes {
    /// Of a file that never changes.
    pub fn fixed(contents: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let owner = Arc::new(contents);
        let bytes = (*owner).as_ref();
        Self {
            start: bytes.as_ptr().cast_mut(),
            length: bytes.len(),
            patching: None,
            _owner: owner,
        }
    }

    /// Of a copy, in which any part may be missing or damaged.
    ///
    /// # Safety
    ///
    /// `memory` must be writable for as long as `owner` lives, and change only by [`Self::patch`]. All
    /// that share its pages must have the same `lock`.
    pub unsafe fn copy(
        memory: *mut [u8],
        owner: Arc<dyn Send + Sync>,
        lock: Arc<RwLock<()>>,
    ) -> Self {
        Self { start: memory.cast(), length: memory.len(), patching: Some(lock), _owner: owner }
    }

    #[inline]
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn is_copy(&self) -> bool {
        self.patching.is_some()
    }

    /// Keeps patches out while `look` runs. It may have to wait for one.
    pub fn inspect<T>(&self, look: impl FnOnce(&[u8]) -> T) -> T {
        let _unchanging =
            self.patching.as_ref().map(|it| it.read().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: the bytes are fixed, or the lock is held for longer than the reference lives.
        look(unsafe { self.settled(0..self.length) })
    }

    /// The same, but `None` in the place of a wait.
    pub fn try_inspect<T>(&self, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let _unchanging = self.patching.as_ref().map(|it| it.try_read()).transpose().ok()?;
        // SAFETY: as in `inspect`.
        Some(look(unsafe { self.settled(0..self.length) }))
    }

    /// # Safety
    ///
    /// In a copy, an inspection that happened before must have found the range equal to the original.
    #[inline]
    pub unsafe fn settled(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.length);
        // SAFETY: the range is within the memory, and a patch leaves what equals the original alone.
        unsafe { slice::from_raw_parts(self.start.add(range.start), range.len()) }
    }

    /// For a prefetch. Empty unless all of the range is within the file.
    #[inline]
    pub fn address(&self, range: Range<usize>) -> *const [u8] {
        let length = if range.end <= self.length { range.len() } else { 0 };
        ptr::slice_from_raw_parts(self.start.wrapping_add(range.start), length)
    }

    /// Brings a copy into line with `original`, which is the original's bytes at `offset`, if
    /// `is_wanted` says so of the present ones. It writes nothing before the first byte that
    /// differs, so a checked block is never touched by a patch that starts at that block or later.
    pub fn patch(&self, offset: usize, original: &[u8], is_wanted: impl Fn(&[u8]) -> bool) -> bool {
        let patching = self.patching.as_ref().expect("only a copy changes");
        let _alone = patching.write().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock keeps other patches out, and the reference ends before the write.
        let present = unsafe { self.settled(offset..offset + original.len()) };
        if !is_wanted(present) {
            return false;
        }
        if present != original {
            let equal = present.iter().zip(original).take_while(|(ours, its)| ours == its).count();
            let rest = &original[equal..];
            // SAFETY: the range is within writable memory. No inspection runs, and nothing from a
            // byte that differs to the end of its block can have been found equal to the original.
            unsafe {
                ptr::copy_nonoverlapping(rest.as_ptr(), self.start.add(offset + equal), rest.len())
            };
        }
        true
    }
}
