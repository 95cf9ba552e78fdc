//! Local copies of a shared store's sets.
//!
//! A copy is a sparse file of its set's length. Nothing records which parts it has: a hole fails
//! its checksum as damage does, and either is then read from the original. So a copy is never
//! synced, and whatever a crash leaves of one is of use.
//!
//! A read may hold bytes of a mapping for as long as it runs, so only whole files are evicted. The
//! room comes back when their holders have mapped them anew.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    ops::Range,
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use esker_model::{Pages, Result};

use crate::{Env, Lane, MappedFile, Patch};

const SUFFIX: &str = ".copy";
/// What is read from the store at once. It doubles while a reader goes from piece to piece.
const PIECE_BYTES: usize = 256 << 10;
const MAX_READ_BYTES: usize = 16 << 20;

/// The object that a copy is made from.
pub trait Original: Send + Sync {
    /// Exactly that range. For helper threads.
    fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

pub struct Cache {
    dir: PathBuf,
    limit_bytes: u64,
    files: Mutex<BTreeMap<String, Arc<Cached>>>,
    /// Counts uses, to order them.
    clock: Arc<AtomicU64>,
}

/// What the cache knows of one file.
#[derive(Default)]
pub struct Cached {
    bytes: AtomicU64,
    last_use: AtomicU64,
    is_evicted: AtomicBool,
}

impl Cached {
    pub fn is_evicted(&self) -> bool {
        self.is_evicted.load(Relaxed)
    }
}

impl Cache {
    pub async fn open(env: &impl Env, dir: PathBuf, limit_bytes: u64) -> Result<Self> {
        env.create_dir(&dir).await?;
        let mut files = BTreeMap::new();
        for file in env.list_dir(&dir).await? {
            if let Some(name) = file.strip_suffix(SUFFIX) {
                let bytes = env.allocated_bytes(&dir.join(&file)).await?.into();
                files.insert(name.to_owned(), Arc::new(Cached { bytes, ..Cached::default() }));
            }
        }
        Ok(Self { dir, limit_bytes, files: files.into(), clock: Arc::default() })
    }

    pub fn limit_bytes(&self) -> u64 {
        self.limit_bytes
    }

    pub fn used_bytes(&self) -> u64 {
        self.files().values().map(|file| file.bytes.load(Relaxed)).sum()
    }

    /// Writes the file that is to be uploaded. It counts once it is mapped.
    pub async fn stage<T: Send + 'static>(
        &self,
        env: &impl Env,
        name: &str,
        lane: Lane,
        fill: impl FnOnce(&mut dyn Write) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        Ok(env.create_file(&self.path(name), lane, fill).await?.map(|(_, made)| made))
    }

    /// Maps the copy of an object of `bytes`, having made an empty one if need be.
    pub async fn map(
        &self,
        env: &impl Env,
        name: &str,
        bytes: u64,
        original: Arc<dyn Original>,
    ) -> Result<(MappedFile, Arc<Cached>)> {
        let path = self.path(name);
        let (MappedFile { bytes, pages }, patch) = env.map_copy(&path, bytes).await?;
        let allocated_bytes = env.allocated_bytes(&path).await.unwrap_or(0);
        let cached = Arc::clone(self.files().entry(name.to_owned()).or_default());
        cached.bytes.store(allocated_bytes, Relaxed);
        let (clock, last_read) = (Arc::clone(&self.clock), Mutex::default());
        let copy = Copy {
            length: bytes.length(),
            pages,
            patch,
            original,
            cached: Arc::clone(&cached),
            clock,
            last_read,
        };
        copy.touch();
        Ok((MappedFile { bytes, pages: Arc::new(copy) }, cached))
    }

    /// Fetches all of an object, for as long as it `is_wanted`, unless that would evict another.
    pub async fn fill(
        &self,
        env: &impl Env,
        name: &str,
        bytes: u64,
        original: Arc<dyn Original>,
        is_wanted: impl Fn() -> bool,
    ) -> Result<()> {
        let held_bytes = self.files().get(name).map_or(0, |file| file.bytes.load(Relaxed));
        if held_bytes >= bytes
            || self.used_bytes() + bytes - held_bytes > self.room_bytes(env).await?
            || !is_wanted()
        {
            return Ok(());
        }
        let (MappedFile { pages, .. }, _) = self.map(env, name, bytes, original).await?;
        for start in (0..bytes as usize).step_by(MAX_READ_BYTES).take_while(|_| is_wanted()) {
            let (pages, end) = (Arc::clone(&pages), (start + MAX_READ_BYTES).min(bytes as usize));
            env.offload(Lane::Bulk, move || pages.refill(start..end)).await?;
        }
        Ok(())
    }

    /// Evicts the files that were used longest ago, until the rest fit.
    pub async fn trim(&self, env: &impl Env) -> Result<()> {
        let limit_bytes = self.room_bytes(env).await?;
        let victim = || {
            // One that is mapped would come back at once with its last pieces.
            let would_shrink = |file: &Arc<Cached>| {
                Arc::strong_count(file) == 1 || file.bytes.load(Relaxed) > 2 * PIECE_BYTES as u64
            };
            let files = self.files();
            let candidates = files.iter().filter(|(_, file)| would_shrink(file));
            candidates.min_by_key(|(_, file)| file.last_use.load(Relaxed)).map(|it| it.0.clone())
        };
        while self.used_bytes() > limit_bytes
            && let Some(name) = victim()
        {
            self.remove(env, &name).await?;
        }
        Ok(())
    }

    pub async fn remove(&self, env: &impl Env, name: &str) -> Result<()> {
        env.remove_file(&self.path(name)).await?;
        if let Some(file) = self.files().remove(name) {
            file.is_evicted.store(true, Relaxed);
        }
        Ok(())
    }

    /// Even a power loss does not bring them back.
    pub async fn remove_for_good(&self, env: &impl Env, names: &[String]) -> Result<()> {
        for name in names {
            self.remove(env, name).await?;
        }
        Ok(env.sync_dir(&self.dir).await?)
    }

    /// All that the directory holds, be they half written.
    pub async fn list(&self, env: &impl Env) -> Result<Vec<String>> {
        let files = env.list_dir(&self.dir).await?;
        Ok(files.iter().filter_map(|file| file.strip_suffix(SUFFIX)).map(Into::into).collect())
    }

    /// The names that start with `prefix`.
    pub fn names(&self, prefix: &str) -> Vec<String> {
        let files = self.files();
        let from = files.range(prefix.to_owned()..).map(|(name, _)| name);
        from.take_while(|name| name.starts_with(prefix)).cloned().collect()
    }

    /// Copies leave as much of the disk free as they take: puts must not be refused for their sake.
    async fn room_bytes(&self, env: &impl Env) -> Result<u64> {
        Ok(self.limit_bytes.min(self.used_bytes().midpoint(env.free_bytes(&self.dir).await?)))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}{SUFFIX}"))
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Cached>>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Copy {
    length: usize,
    pages: Arc<dyn Pages>,
    patch: Patch,
    original: Arc<dyn Original>,
    cached: Arc<Cached>,
    clock: Arc<AtomicU64>,
    last_read: Mutex<Range<usize>>,
}

impl Copy {
    fn touch(&self) {
        self.cached.last_use.store(self.clock.fetch_add(1, Relaxed) + 1, Relaxed);
    }

    fn plan(&self, wanted: &Range<usize>) -> Range<usize> {
        let mut last = self.last_read.lock().unwrap_or_else(PoisonError::into_inner);
        let start = wanted.start / PIECE_BYTES * PIECE_BYTES;
        let ahead = if start == last.end { (2 * last.len()).min(MAX_READ_BYTES) } else { 0 };
        *last = start..wanted.end.next_multiple_of(PIECE_BYTES).max(start + ahead).min(self.length);
        last.clone()
    }
}

impl Pages for Copy {
    fn is_resident(&self, range: Range<usize>) -> bool {
        self.touch();
        self.pages.is_resident(range)
    }

    fn fetch(&self, range: Range<usize>) -> io::Result<()> {
        self.touch();
        self.pages.fetch(range)
    }

    fn refill(&self, range: Range<usize>) -> Result<()> {
        let span = self.plan(&range);
        let bytes = self.original.read(span.start as u64..span.end as u64)?;
        let filled_bytes = self.patch.apply(span.start, &bytes, range)?;
        self.cached.bytes.fetch_add(filled_bytes as u64, Relaxed);
        Ok(())
    }
}
