//! The page cache behind mapped files.

use std::{
    collections::BTreeSet,
    io,
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use esker_io::{AlignedBuf, BLOCK_BYTES, MappedFile};
use esker_model::{FileBytes, Pages};
use fastrand::Rng;

use super::Faults;

/// Behind a lock only because [`Pages`] must be `Sync`.
pub struct PageCache {
    pub rng: Rng,
    pub faults: Faults,
    /// Whether an offloaded job is running.
    pub off_core: bool,
    pub evictions: u64,
    /// The ranges that readers have asked about or fetched.
    pub touched: Vec<(Arc<PathBuf>, Range<usize>)>,
    pub misses: u64,
    mappings: u64,
    /// By mapping and page.
    resident: BTreeSet<(u64, usize)>,
}

impl PageCache {
    pub fn new(rng: Rng) -> Self {
        Self {
            rng,
            faults: Faults::NONE,
            off_core: false,
            evictions: 0,
            touched: Vec::new(),
            misses: 0,
            mappings: 0,
            resident: BTreeSet::new(),
        }
    }

    pub fn evict(&mut self) {
        self.resident.clear();
        self.evictions += 1;
    }
}

pub fn map(
    shared: &Arc<Mutex<PageCache>>,
    path: PathBuf,
    bytes: &[u8],
    lease: Arc<()>,
) -> MappedFile {
    let mut cache = shared.lock().unwrap();
    cache.mappings += 1;
    let id = cache.mappings;
    for page in pages(0..bytes.len()) {
        if cache.rng.f64() >= cache.faults.cold_pages {
            cache.resident.insert((id, page));
        }
    }
    let mut memory = AlignedBuf::zeroed(bytes.len());
    memory[..bytes.len()].copy_from_slice(bytes);
    MappedFile {
        bytes: FileBytes::fixed(
            Bytes::from_owner(Mapping { memory, _lease: lease }).slice(..bytes.len()),
        ),
        pages: Arc::new(MappedPages { cache: shared.clone(), id, path: Arc::new(path) }),
    }
}

struct Mapping {
    memory: AlignedBuf,
    _lease: Arc<()>,
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.memory
    }
}

struct MappedPages {
    cache: Arc<Mutex<PageCache>>,
    id: u64,
    path: Arc<PathBuf>,
}

impl Pages for MappedPages {
    fn is_resident(&self, range: Range<usize>) -> bool {
        let mut cache = self.cache.lock().unwrap();
        cache.touched.push((self.path.clone(), range.clone()));
        let resident = pages(range).all(|page| cache.resident.contains(&(self.id, page)));
        cache.misses += u64::from(!resident);
        resident
    }

    fn fetch(&self, range: Range<usize>) -> io::Result<()> {
        let off_core = self.cache.lock().unwrap().off_core;
        assert!(off_core, "a core waited for pages of {}", self.path.display());
        let mut cache = self.cache.lock().unwrap();
        cache.touched.push((self.path.clone(), range.clone()));
        for page in pages(range) {
            if !cache.resident.contains(&(self.id, page)) && cache.rng.f64() < cache.faults.errors {
                return Err(io::Error::other("injected fault"));
            }
            cache.resident.insert((self.id, page));
        }
        Ok(())
    }
}

fn pages(bytes: Range<usize>) -> Range<usize> {
    bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES)
}
