//! A WAL segment, and when a core writes to it by itself.
//!
//! The kernel finishes an asynchronous synced write on a worker thread, which on a fast disk is a
//! fifth of a commit's time. A core that has one client and nothing else to do saves that hop with a
//! blocking write. Whoever comes meanwhile waits for that one write, and for no later one.

use std::{io, rc::Rc, time::Duration};

use super::{backend::Reactor, driver::Core};
use crate::{AlignedBuf, BLOCK_BYTES, Lane, LogFile, portable, segment::Segment, uring};

/// A slower disk gains nothing by it, and would hold the core for longer.
const QUICK_WRITE: Duration = Duration::from_micros(400);

pub struct Log {
    core: Rc<Core>,
    file: File,
}

enum File {
    Direct(uring::DirectLog),
    Blocking(portable::BlockingLog),
}

impl Log {
    pub(super) fn new(core: &Rc<Core>, segment: Segment) -> Self {
        let file = match &core.reactor {
            Reactor::Uring(ring) => File::Direct(uring::DirectLog::new(ring.clone(), segment)),
            Reactor::Portable(_) => {
                File::Blocking(portable::BlockingLog::new(core.helpers.lane(Lane::File), segment))
            }
        };
        Self { core: Rc::clone(core), file }
    }
}

impl LogFile for Log {
    fn size(&self) -> u64 {
        match &self.file {
            File::Direct(file) => file.size(),
            File::Blocking(file) => file.size(),
        }
    }

    async fn write_at(&self, buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        let Core { tasks, timers, helpers, .. } = &*self.core;
        let (began, is_idle) = (timers.now(), !tasks.any_runnable() && !helpers.any_busy());
        let written = match &self.file {
            File::Direct(file)
                if is_idle && tasks.company.is_lone() && buf.len() == BLOCK_BYTES =>
            {
                let written = file.write_now(&buf, offset);
                timers.advance();
                written.map(|()| buf)
            }
            File::Direct(file) => tasks.courtesy.during(file.write_at(buf, offset)).await,
            File::Blocking(file) => tasks.courtesy.during(file.write_at(buf, offset)).await,
        };
        if timers.now() - began > QUICK_WRITE {
            tasks.company.forget();
        }
        written
    }

    async fn read_at(&self, buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        match &self.file {
            File::Direct(file) => file.read_at(buf, offset).await,
            File::Blocking(file) => file.read_at(buf, offset).await,
        }
    }
}
