//! Opening a WAL segment, whose writes are durable when they return.

use std::{
    fs::File,
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Advice, FlockOperation, fadvise, flock},
    io::retry_on_intr,
};

use crate::helpers::DropOffCore;

pub struct Segment {
    pub file: DropOffCore<File>,
    pub path: PathBuf,
    pub size: u64,
}

pub fn open(path: &Path) -> io::Result<Segment> {
    let open = |flags| File::options().read(true).write(true).custom_flags(flags).open(path);
    let file = match open(libc::O_DSYNC | libc::O_DIRECT) {
        // The file system has no direct I/O. Writes are as durable through its cache.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => open(libc::O_DSYNC),
        opened => opened,
    }?;
    // A killed process keeps its files open, and so locked, until its writes in flight have ended.
    // One that landed after recovery had read the log would overwrite a newer frame.
    retry_on_intr(|| flock(&file, FlockOperation::LockExclusive))?;
    file.sync_all()?;
    // Each direct write would have to evict its cached pages first, off the fast path.
    fadvise(&file, 0, None, Advice::DontNeed)?;
    let size = file.metadata()?.len();
    Ok(Segment { file: DropOffCore::new(file), path: path.to_owned(), size })
}
