//! The working memory of a build. Whatever grows with the size of a set is kept here, where the
//! memory budget can count it, or move it to a file.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use esker_model::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// An array of up to this size is not worth counting.
const MAX_HEAP_BYTES: usize = 256 << 10;

pub trait Memory: DerefMut<Target = [u8]> + Send + Sync {}
impl<T: DerefMut<Target = [u8]> + Send + Sync> Memory for T {}

pub trait Workspace: Send + Sync {
    /// So many zeroes, aligned as a page is. `None` leaves them to the heap.
    fn allocate(&self, bytes: usize) -> Result<Option<Box<dyn Memory>>>;
}

/// For work whose size has a bound of its own.
pub struct Heap;

impl Heap {
    pub fn workspace() -> Arc<dyn Workspace> {
        Arc::new(Self)
    }
}

impl Workspace for Heap {
    fn allocate(&self, _: usize) -> Result<Option<Box<dyn Memory>>> {
        Ok(None)
    }
}

pub trait Plain: FromBytes + IntoBytes + Immutable + Copy {}
impl<T: FromBytes + IntoBytes + Immutable + Copy> Plain for T {}

/// A vector whose memory comes from a workspace.
pub struct Scratch<T> {
    workspace: Arc<dyn Workspace>,
    items: Items<T>,
}

enum Items<T> {
    Heap(Vec<T>),
    Allocated { memory: Box<dyn Memory>, length: usize },
}

impl<T: Plain> Scratch<T> {
    pub fn new(workspace: &Arc<dyn Workspace>) -> Self {
        Self { workspace: Arc::clone(workspace), items: Items::Heap(Vec::new()) }
    }

    pub fn with_capacity(workspace: &Arc<dyn Workspace>, capacity: usize) -> Result<Self> {
        let mut scratch = Self::new(workspace);
        scratch.reserve(capacity).map(|()| scratch)
    }

    pub fn filled(workspace: &Arc<dyn Workspace>, length: usize, item: T) -> Result<Self> {
        let mut scratch = Self::new(workspace);
        scratch.resize(length, item).map(|()| scratch)
    }

    pub fn zeroed(workspace: &Arc<dyn Workspace>, length: usize) -> Result<Self> {
        Self::filled(workspace, length, T::new_zeroed())
    }

    #[inline]
    pub fn push(&mut self, item: T) -> Result<()> {
        self.extend(&[item])
    }

    #[inline]
    pub fn extend(&mut self, more: &[T]) -> Result<()> {
        self.reserve(self.count() + more.len())?;
        match &mut self.items {
            Items::Heap(items) => items.extend_from_slice(more),
            Items::Allocated { memory, length } => {
                let start = *length * size_of::<T>();
                memory[start..][..size_of_val(more)].copy_from_slice(more.as_bytes());
                *length += more.len();
            }
        }
        Ok(())
    }

    #[inline]
    pub fn resize(&mut self, count: usize, item: T) -> Result<()> {
        let kept = self.count().min(count);
        self.reserve(count)?;
        match &mut self.items {
            Items::Heap(items) => items.resize(count, item),
            Items::Allocated { length, .. } => {
                *length = count;
                self[kept..].fill(item);
            }
        }
        Ok(())
    }

    pub fn truncate(&mut self, count: usize) {
        match &mut self.items {
            Items::Heap(items) => items.truncate(count),
            Items::Allocated { length, .. } => *length = count.min(*length),
        }
    }

    pub fn shrink_to_fit(&mut self) {
        if let Items::Heap(items) = &mut self.items {
            items.shrink_to_fit();
        }
    }

    #[inline]
    fn count(&self) -> usize {
        match &self.items {
            Items::Heap(items) => items.len(),
            Items::Allocated { length, .. } => *length,
        }
    }

    #[inline]
    fn reserve(&mut self, count: usize) -> Result<()> {
        let capacity = match &self.items {
            Items::Heap(items) => items.capacity(),
            Items::Allocated { memory, .. } => memory.len() / size_of::<T>(),
        };
        if count > capacity { self.grow(count.max(2 * capacity).max(16)) } else { Ok(()) }
    }

    #[cold]
    fn grow(&mut self, capacity: usize) -> Result<()> {
        let (bytes, length) = (capacity * size_of::<T>(), self.count());
        let memory = if bytes > MAX_HEAP_BYTES { self.workspace.allocate(bytes)? } else { None };
        match (memory, &mut self.items) {
            (Some(mut memory), _) => {
                memory[..length * size_of::<T>()].copy_from_slice(self.as_bytes());
                self.items = Items::Allocated { memory, length };
            }
            (None, Items::Heap(items)) => items.reserve_exact(capacity - length),
            (None, _) => unreachable!("a workspace leaves all to the heap, or nothing"),
        }
        Ok(())
    }
}

impl<T: Plain> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match &self.items {
            Items::Heap(items) => items,
            Items::Allocated { memory, length } => {
                <[T]>::ref_from_prefix_with_elems(memory, *length).expect("it was reserved").0
            }
        }
    }
}

impl<T: Plain> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.items {
            Items::Heap(items) => items,
            Items::Allocated { memory, length } => {
                match <[T]>::mut_from_prefix_with_elems(memory, *length) {
                    Ok((items, _)) => items,
                    Err(_) => unreachable!("it was reserved"),
                }
            }
        }
    }
}
