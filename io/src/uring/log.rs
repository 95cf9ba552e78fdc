//! WAL segments, read and written through the ring with direct I/O.

use std::{
    io,
    os::{fd::AsRawFd, unix::fs::FileExt},
    rc::Rc,
};

use io_uring::{opcode, squeue, types::Fd};

use super::ring::Ring;
use crate::{AlignedBuf, LogFile, path_error::naming, segment::Segment};

/// The most that one entry transfers: whole blocks that fit a completion's result.
const MAX_TRANSFER_BYTES: usize = 1 << 30;

pub struct DirectLog {
    ring: Rc<Ring>,
    segment: Rc<Segment>,
}

impl DirectLog {
    pub fn new(ring: Rc<Ring>, segment: Segment) -> Self {
        Self { ring, segment: Rc::new(segment) }
    }

    /// Holds up the core until the bytes are durable. Replies that are queued leave first.
    pub fn write_now(&self, buf: &AlignedBuf, offset: u64) -> io::Result<()> {
        self.ring.submit()?;
        self.segment.file.write_all_at(buf, offset).map_err(naming("write", &self.segment.path))
    }

    /// Repeats the read or write that `entry` describes until all of `buf` is done.
    async fn transfer(
        &self,
        mut buf: AlignedBuf,
        offset: u64,
        entry: fn(Fd, *mut u8, u32, u64) -> squeue::Entry,
    ) -> io::Result<AlignedBuf> {
        let fd = Fd(self.segment.file.as_raw_fd());
        let mut done = 0;
        while done < buf.len() {
            let rest = &mut buf[done..];
            let len = rest.len().min(MAX_TRANSFER_BYTES) as u32;
            let entry = entry(fd, rest.as_mut_ptr(), len, offset + done as u64);
            let result;
            // SAFETY: the pair owns the file and the bytes, which stay put when it moves.
            (result, (buf, _)) = unsafe { self.ring.run(entry, (buf, self.segment.clone())) }.await;
            match result? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => done += len,
            }
        }
        Ok(buf)
    }
}

impl LogFile for DirectLog {
    fn size(&self) -> u64 {
        self.segment.size
    }

    async fn write_at(&self, buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        let write =
            |fd, bytes: *mut u8, len, at| opcode::Write::new(fd, bytes, len).offset(at).build();
        self.transfer(buf, offset, write).await.map_err(naming("write", &self.segment.path))
    }

    async fn read_at(&self, buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        let read = |fd, bytes, len, at| opcode::Read::new(fd, bytes, len).offset(at).build();
        self.transfer(buf, offset, read).await.map_err(naming("read", &self.segment.path))
    }
}
