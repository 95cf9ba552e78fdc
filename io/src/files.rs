//! Blocking file operations, for helper threads.

#![allow(unsafe_code)]

use std::{
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    os::{fd::AsRawFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

use esker_model::{HUGE_PAGE_BYTES, Result};

use crate::{
    Lane, NewFile,
    helpers::{DropOffCore, Pool},
    path_error::naming,
    sched,
};

/// The most that one system call writes, so that a helper's stays in the kernel are short. Only
/// a whole huge page goes in one piece, since that is what makes the kernel cache it as one.
const WRITE_BYTES: usize = 128 << 10;
/// A new file goes to the disk in pieces of this size, which a WAL write may have to wait behind.
const WRITEBACK_BYTES: u64 = 512 << 10;

fn allowing(harmless: ErrorKind, outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    allowing(ErrorKind::NotFound, fs::remove_file(path))
}

pub fn create_dir(path: &Path) -> io::Result<()> {
    allowing(ErrorKind::AlreadyExists, fs::create_dir(path))
}

pub fn remove_dir(path: &Path) -> io::Result<()> {
    allowing(ErrorKind::NotFound, fs::remove_dir_all(path))
}

pub fn list_dir(path: &Path) -> io::Result<Vec<String>> {
    let mut names = fs::read_dir(path)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

pub fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub fn allocated_bytes(path: &Path) -> io::Result<u64> {
    Ok(fs::metadata(path)?.blocks() * 512)
}

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let stats = rustix::fs::statvfs(path)?;
    // ramfs and some FUSE file systems state no size at all.
    if stats.f_blocks == 0 {
        return Ok(u64::MAX);
    }
    Ok(stats.f_bavail.saturating_mul(stats.f_frsize))
}

pub struct WrittenFile {
    file: DropOffCore<File>,
    path: PathBuf,
    /// The threads that wrote it.
    pool: Pool,
}

impl WrittenFile {
    pub(crate) fn create<T>(
        path: PathBuf,
        pool: Pool,
        lane: Lane,
        fill: impl FnOnce(&mut dyn Write) -> Result<T>,
    ) -> Result<Option<(Self, T)>> {
        let file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            created => created.map_err(naming("create", &path))?,
        };
        let written = Self { file: DropOffCore::new(file), path, pool };
        let piece_bytes = match lane {
            Lane::Spill => u64::MAX,
            // A new WAL segment is made just when commits are frequent.
            Lane::File => WRITE_BYTES as u64,
            _ => WRITEBACK_BYTES,
        };
        let paced = PacedWriter { target: &written, piece_bytes, len: 0, started: 0 };
        let mut writer = BufWriter::with_capacity(WRITE_BYTES, paced);
        let output = fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        Ok(Some((written, output)))
    }
}

impl NewFile for WrittenFile {
    async fn sync(self) -> io::Result<()> {
        let Self { file, path, pool } = self;
        pool.run(move || file.sync_all().map_err(naming("sync", &path))).await
    }
}

/// Keeps the disk one piece behind the writer. Left to the final sync, the whole file would enter
/// the disk's queue at once, ahead of every WAL write.
struct PacedWriter<'a> {
    target: &'a WrittenFile,
    piece_bytes: u64,
    len: u64,
    /// Writeback has been started for the bytes before this.
    started: u64,
}

impl PacedWriter<'_> {
    fn write_piece(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.target.pool.is_stopped() {
            return Err(io::Error::other("the daemon is stopping"));
        }
        if self.len - self.started >= self.piece_bytes {
            // Waiting uses up a writeback error that the sync would have reported: pass it on.
            if self.started > 0 {
                self.sync_range(0, self.started, libc::SYNC_FILE_RANGE_WAIT_BEFORE)?;
            }
            self.sync_range(self.started, self.len - self.started, libc::SYNC_FILE_RANGE_WRITE)?;
            self.started = self.len;
        }
        let most = if bytes.len() == HUGE_PAGE_BYTES { HUGE_PAGE_BYTES } else { WRITE_BYTES };
        let len = (&*self.target.file).write(&bytes[..bytes.len().min(most)])?;
        self.len += len as u64;
        Ok(len)
    }

    fn sync_range(&self, offset: u64, len: u64, flags: u32) -> io::Result<()> {
        let fd = self.target.file.as_raw_fd();
        // SAFETY: it takes no pointer, and the descriptor is open.
        sched::checked(unsafe { libc::sync_file_range(fd, offset as i64, len as i64, flags) })
    }
}

impl Write for PacedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_piece(bytes).map_err(naming("write", &self.target.path))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
