//! WAL segments, read and written by helper threads.

use std::{io, os::unix::fs::FileExt, sync::Arc};

use crate::{AlignedBuf, LogFile, helpers::Pool, path_error::naming, segment::Segment};

pub struct BlockingLog {
    helpers: Pool,
    segment: Arc<Segment>,
}

impl BlockingLog {
    pub fn new(helpers: &Pool, segment: Segment) -> Self {
        Self { helpers: helpers.clone(), segment: Arc::new(segment) }
    }
}

impl LogFile for BlockingLog {
    fn size(&self) -> u64 {
        self.segment.size
    }

    async fn write_at(&self, buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        let segment = self.segment.clone();
        let write = move || segment.file.write_all_at(&buf, offset).map(|()| buf);
        self.helpers.run(write).await.map_err(naming("write", &self.segment.path))
    }

    async fn read_at(&self, mut buf: AlignedBuf, offset: u64) -> io::Result<AlignedBuf> {
        let segment = self.segment.clone();
        let read = move || segment.file.read_exact_at(&mut buf, offset).map(|()| buf);
        self.helpers.run(read).await.map_err(naming("read", &self.segment.path))
    }
}
