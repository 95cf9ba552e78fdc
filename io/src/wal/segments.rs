//! The files of a log: making them ahead of need, recycling them, and the manifest that lists them.
//!
//! A file may be deleted unless a manifest that could be on disk lists it at or above the anchor.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    io::{self, Read},
    path::{Path, PathBuf},
};

use esker_model::{
    Error, ErrorCode, Result,
    envelope::{Enveloped, check_counters},
};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::Position;
use crate::{BLOCK_BYTES, Env, Lane, LogFile, NewFile, durable, store::missing_is_corruption};

const MANIFEST: &str = "manifest";
const MIN_SEGMENT_BYTES: u64 = 64 << 10;
/// Up to here each segment doubles a log that outgrows its past, since making one holds commits up.
const DOUBLING_BYTES: u64 = 512 << 10;
const MAX_SEGMENT_BYTES: u64 = 8 << 20;

#[derive(Clone, Serialize, Deserialize)]
struct Manifest {
    salt: u64,
    /// The number of `segments[0]`.
    first: u64,
    segments: VecDeque<Segment>,
}

impl Enveloped for Manifest {
    const MAGIC: [u8; 8] = *b"ESKRWALM";
    const FORMAT: u32 = 1;

    fn check(&self) -> Result<()> {
        let is_whole = |bytes: u32| bytes > 0 && bytes.is_multiple_of(BLOCK_BYTES as u32);
        if !self.segments.iter().all(|segment| segment.bytes.try_into().is_ok_and(is_whole)) {
            return Err(ErrorCode::Corruption.with("a segment has an impossible length"));
        }
        check_counters([self.first])
    }
}

impl Manifest {
    fn end(&self) -> u64 {
        self.first + self.segments.len() as u64
    }

    fn drop_before(&mut self, segment: u64) -> impl Iterator<Item = Segment> {
        let count = segment - self.first;
        self.first = segment;
        self.segments.drain(..count as usize)
    }

    /// The bytes from the start of the first segment up to `at`.
    fn bytes_before(&self, at: Position) -> u64 {
        let whole = self.segments.iter().take((at.segment - self.first) as usize);
        whole.map(|segment| segment.bytes).sum::<u64>() + at.offset
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Segment {
    file: String,
    bytes: u64,
    /// It may hold what has been erased, and is deleted where it would be recycled.
    #[serde(skip)]
    is_tainted: bool,
}

pub struct Segments<E> {
    env: E,
    dir: PathBuf,
    /// The segments from the anchor's on.
    manifest: RefCell<Manifest>,
    anchor: Cell<Position>,
    /// Files that wait to be recycled.
    free: RefCell<Vec<Segment>>,
    /// Held while files are added or deleted. True if the latest write of the manifest failed, so
    /// that the one on disk may list a file of `free`.
    manifest_in_doubt: Mutex<bool>,
    room_bytes: Cell<u64>,
    backlog_bytes: Cell<u64>,
    /// What the latest flush released: how much log the collection needs at its present pace.
    released_bytes: Cell<u64>,
    frugal: Cell<bool>,
}

impl<E: Env> Segments<E> {
    /// Makes a log with no segments, which opens at the default position.
    pub async fn create(env: &E, dir: &Path) -> Result<()> {
        durable::ensure_dir(env, dir).await?;
        let manifest = Manifest { salt: env.random(), first: 0, segments: VecDeque::new() };
        durable::replace_file(env, &dir.join(MANIFEST), manifest.seal()).await
    }

    /// `anchor` must be durable.
    pub async fn open(env: E, dir: PathBuf, anchor: Position) -> Result<Self> {
        let path = dir.join(MANIFEST);
        let damaged = |what| Error::corruption(path.display(), 0, what);
        let bytes = durable::read_settled(&env, &path).await?;
        let bytes = bytes.ok_or_else(|| damaged("the file is missing"))?;
        let mut manifest = Manifest::unseal(&bytes, path.display())?;
        if !(manifest.first..=manifest.end()).contains(&anchor.segment) {
            return Err(damaged("it does not list the segment that the catalog names"));
        }
        manifest.drop_before(anchor.segment).for_each(drop);
        if anchor.offset >= manifest.segments.front().map_or(1, |segment| segment.bytes) {
            return Err(damaged("the anchor's segment ends before the anchor"));
        }
        if !anchor.offset.is_multiple_of(BLOCK_BYTES as u64) {
            return Err(damaged("the catalog's anchor lies inside a block"));
        }
        Ok(Self::new(env, dir, manifest, anchor))
    }

    /// For a collection that takes no writes, and has no log.
    pub fn none(env: E) -> Self {
        let manifest = Manifest { salt: 0, first: 0, segments: VecDeque::new() };
        Self::new(env, PathBuf::new(), manifest, Position::default())
    }

    fn new(env: E, dir: PathBuf, manifest: Manifest, anchor: Position) -> Self {
        let total_bytes: u64 = manifest.segments.iter().map(|segment| segment.bytes).sum();
        Self {
            room_bytes: Cell::new(total_bytes - anchor.offset),
            env,
            dir,
            manifest: manifest.into(),
            anchor: anchor.into(),
            free: RefCell::default(),
            manifest_in_doubt: Mutex::new(false),
            backlog_bytes: Cell::new(0),
            released_bytes: Cell::new(0),
            frugal: Cell::new(false),
        }
    }

    /// The length of the log after the anchor.
    pub fn backlog_bytes(&self) -> u64 {
        self.backlog_bytes.get()
    }

    /// Whether a group with this much payload could be appended now, wherever its frames break.
    #[inline]
    pub fn has_room(&self, payload_bytes: usize) -> bool {
        (payload_bytes + payload_bytes / 512 + 2 * BLOCK_BYTES) as u64 <= self.room_bytes.get()
    }

    pub async fn make_room(&self, payload_bytes: usize) -> Result<()> {
        let mut in_doubt = self.manifest_in_doubt.lock().await;
        while !self.has_room(payload_bytes) {
            let wanted = self.segment_bytes(payload_bytes as u64);
            let segment = match self.find_file(wanted).await {
                Err(error) if error.code() == ErrorCode::DiskFull && wanted > MIN_SEGMENT_BYTES => {
                    self.find_file(MIN_SEGMENT_BYTES).await
                }
                found => found,
            }?;
            let mut manifest = self.manifest.borrow().clone();
            manifest.segments.push_back(segment.clone());
            let written = self.write_manifest(&manifest).await;
            *in_doubt = written.is_err();
            if written.is_err() {
                self.free.borrow_mut().push(segment);
                return written;
            }
            self.room_bytes.update(|room| room + segment.bytes);
            self.manifest.borrow_mut().segments.push_back(segment);
        }
        Ok(())
    }

    /// The room to keep ahead of the writer, so that commits do not wait for a new segment.
    pub fn headroom_bytes(&self) -> usize {
        (self.segment_bytes(0) / 2) as usize
    }

    /// While the disk is nearly full, new segments are as small as they can be.
    pub fn set_frugal(&self, frugal: bool) {
        self.frugal.set(frugal);
    }

    /// Frees what lies before `anchor`, which must be durable in the catalog.
    pub fn release(&self, anchor: Position) {
        let mut manifest = self.manifest.borrow_mut();
        let released = manifest.bytes_before(anchor) - self.anchor.replace(anchor).offset;
        self.backlog_bytes.update(|backlog| backlog - released);
        self.released_bytes.set(released);
        self.free.borrow_mut().extend(manifest.drop_before(anchor.segment));
    }

    /// Deletes the free files that the present pace of writing has no use for, or all of them.
    pub async fn trim(&self, all: bool) -> Result<()> {
        let in_doubt = self.manifest_in_doubt.lock().await;
        if *in_doubt {
            return Ok(());
        }
        let smallest = self.segment_bytes(0) / 2;
        let mut allowance = if all { 0 } else { 2 * self.released_bytes.get() };
        let is_surplus = |segment: &mut Segment| {
            let is_useful = (smallest..=allowance).contains(&segment.bytes) && !segment.is_tainted;
            allowance -= if is_useful { segment.bytes } else { 0 };
            !is_useful
        };
        let surplus: Vec<_> = self.free.borrow_mut().extract_if(.., is_surplus).collect();
        for segment in surplus {
            self.env.remove_file(&self.dir.join(segment.file)).await?;
        }
        Ok(())
    }

    /// Marks every file that there is now, to be deleted once the anchor has passed it.
    pub async fn taint(&self) {
        let _turn = self.manifest_in_doubt.lock().await;
        let (mut manifest, mut free) = (self.manifest.borrow_mut(), self.free.borrow_mut());
        manifest.segments.iter_mut().chain(&mut *free).for_each(|it| it.is_tainted = true);
    }

    /// Deletes the tainted files that the anchor has passed. True once there are no others.
    pub async fn remove_tainted(&self) -> Result<bool> {
        let mut in_doubt = self.manifest_in_doubt.lock().await;
        let manifest = self.manifest.borrow().clone();
        if manifest.segments.iter().any(|it| it.is_tainted) {
            return Ok(false);
        }
        if *in_doubt {
            self.write_manifest(&manifest).await?;
            *in_doubt = false;
        }
        self.free.take();
        self.remove_unlisted().await?;
        Ok(self.env.sync_dir(&self.dir).await.map(|()| true)?)
    }

    pub(super) fn is_tainted(&self, segment: u64) -> bool {
        let manifest = self.manifest.borrow();
        manifest.segments.get((segment - manifest.first) as usize).is_some_and(|it| it.is_tainted)
    }

    /// An anchor past every segment, for a log that is fully flushed and takes no more writes.
    pub fn past_the_end(&self, sequence: u64) -> Position {
        Position { segment: self.manifest.borrow().end(), offset: 0, sequence }
    }

    /// Deletes every segment. `anchor` is from [`Self::past_the_end`], and durable in the catalog.
    pub async fn clear(&self, anchor: Position) -> Result<()> {
        let in_doubt = self.manifest_in_doubt.lock().await;
        self.manifest.borrow_mut().drop_before(anchor.segment).for_each(drop);
        if *in_doubt {
            let manifest = self.manifest.borrow().clone();
            self.write_manifest(&manifest).await?;
        }
        self.remove_unlisted().await
    }

    /// Besides free segments, a crash may have left a temporary manifest or half a new segment.
    pub(super) async fn remove_unlisted(&self) -> Result<()> {
        for name in self.env.list_dir(&self.dir).await? {
            let is_listed = self.manifest.borrow().segments.iter().any(|one| one.file == name);
            if !is_listed && name != MANIFEST {
                self.env.remove_file(&self.dir.join(name)).await?;
            }
        }
        Ok(())
    }

    pub(super) fn salt(&self) -> u64 {
        self.manifest.borrow().salt
    }

    pub(super) fn anchor(&self) -> Position {
        self.anchor.get()
    }

    /// `None` past the last segment.
    pub(super) fn size_of(&self, segment: u64) -> Option<u64> {
        let manifest = self.manifest.borrow();
        manifest.segments.get((segment - manifest.first) as usize).map(|segment| segment.bytes)
    }

    /// The manifest's own path, past the last segment.
    pub(super) fn path_of(&self, segment: u64) -> PathBuf {
        let manifest = self.manifest.borrow();
        let listed = manifest.segments.get((segment - manifest.first) as usize);
        self.dir.join(listed.map_or(MANIFEST, |segment| &segment.file))
    }

    pub(super) async fn open_file(&self, segment: u64) -> Result<E::LogFile> {
        let path = self.path_of(segment);
        let opened = self.env.open_log(&path).await;
        let file = opened.map_err(|error| missing_is_corruption(&path, error))?;
        if Some(file.size()) != self.size_of(segment) {
            let what = "the file's length is not the one in the manifest";
            return Err(Error::corruption(path.display(), file.size(), what));
        }
        Ok(file)
    }

    pub(super) fn consume(&self, bytes: u64) {
        let room = self.room_bytes.get().checked_sub(bytes);
        self.room_bytes.set(room.expect("a group is admitted only when the log has room for it"));
        self.backlog_bytes.update(|backlog| backlog + bytes);
    }

    /// Segments grow with the log, since most collections stay small.
    fn segment_bytes(&self, payload_bytes: u64) -> u64 {
        let (backlog, released) = (self.backlog_bytes.get(), self.released_bytes.get());
        let doubling = if backlog > 4 * released { backlog.min(DOUBLING_BYTES) } else { 0 };
        let pace = (backlog.max(released) / 4).max(doubling);
        let wanted = if self.frugal.get() { payload_bytes } else { payload_bytes.max(pace) };
        wanted.next_power_of_two().clamp(MIN_SEGMENT_BYTES, MAX_SEGMENT_BYTES)
    }

    /// A free file of about `bytes`, or else a new one.
    async fn find_file(&self, bytes: u64) -> Result<Segment> {
        let fitting =
            self.free.borrow().iter().position(|free| free.bytes >= bytes / 2 && !free.is_tainted);
        if let Some(index) = fitting {
            return Ok(self.free.borrow_mut().swap_remove(index));
        }
        let segment =
            Segment { file: format!("{:016x}.seg", self.env.random()), bytes, is_tainted: false };
        let path = self.dir.join(&segment.file);
        match self.write_zeroes(&path, bytes).await {
            Ok(true) => Ok(segment),
            Ok(false) => Err(ErrorCode::Io.with(format!("{} exists", path.display()))),
            Err(error) => {
                // If this fails too, the next opening removes the file.
                let _ = self.env.remove_file(&path).await;
                Err(error)
            }
        }
    }

    async fn write_zeroes(&self, path: &Path, bytes: u64) -> Result<bool> {
        let created = self.env.create_file(path, Lane::File, move |file| {
            let mut zeroes = io::BufReader::with_capacity(64 << 10, io::repeat(0).take(bytes));
            Ok(io::copy(&mut zeroes, file)?)
        });
        let Some((file, _)) = created.await? else { return Ok(false) };
        file.sync().await?;
        // The name must be durable before a manifest that lists it can be.
        self.env.sync_dir(&self.dir).await?;
        Ok(true)
    }

    async fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        durable::replace_file(&self.env, &self.dir.join(MANIFEST), manifest.seal()).await
    }
}
