//! Reads the log from the anchor, and decides where it ends.
//!
//! | The next frame                  | Evidence that it was durable | Verdict                     |
//! |---------------------------------|------------------------------|-----------------------------|
//! | intact, with the right number   |                              | accept it                   |
//! | intact, with another number     |                              | `corruption`                |
//! | has a newer format              |                              | `unsupported-format`        |
//! | absent or damaged               | a header anywhere after it   | `corruption`                |
//! | absent or damaged               | the catalog counts it        | `corruption`                |
//! | absent or damaged               | none                         | a torn tail: the log ends   |
//! | in a missing or resized segment |                              | `corruption`                |
//!
//! A group counts only if its last frame is accepted. The frames of an unfinished one stay where
//! they are, and the first frame of the next group disowns them.

use std::{mem, rc::Rc};

use esker_model::{Error, Result, envelope::check_format};

use super::{
    CommitRecord, Position, Segments, WalWriter,
    frame::{self, FIRST, Header, LAST, SEAL, Seed},
};
use crate::{AlignedBuf, BLOCK_BYTES, Env, LogFile};

pub struct Group {
    pub payload: Vec<u8>,
    pub record: CommitRecord,
    /// The anchor to use once the group is flushed.
    pub end: Position,
}

pub struct WalReader<E: Env> {
    segments: Rc<Segments<E>>,
    next: Position,
    /// The rest of the segment of `next`, and the offset at which that starts.
    loaded: Option<(AlignedBuf, u64)>,
    open_group: Vec<u8>,
    sealed: bool,
}

impl<E: Env> WalReader<E> {
    pub fn new(segments: Rc<Segments<E>>) -> Self {
        let next = segments.anchor();
        Self { segments, next, loaded: None, open_group: Vec::new(), sealed: true }
    }

    /// After `None`, [`finish`](Self::finish) tells whether the log really ends there.
    pub async fn next_group(&mut self) -> Result<Option<Group>> {
        while let Some(segment_bytes) = self.segments.size_of(self.next.segment) {
            let at = self.next;
            if self.loaded.is_none() {
                self.loaded = Some((self.read_from(at.segment, at.offset).await?, at.offset));
            }
            let (buf, start) = self.loaded.as_ref().expect("it was just loaded");
            let bytes = &buf[(at.offset - start) as usize..];
            let seed = Seed::new(self.segments.salt(), at.segment, at.offset);
            let Some(header) = Header::parse(bytes, seed) else { break };
            if header.format != frame::FORMAT {
                let path = self.segments.path_of(at.segment);
                check_format(path.display(), header.format.into(), frame::FORMAT.into())?;
            }
            let Some(payload) = header.payload(bytes, seed) else { break };
            if header.sequence != at.sequence {
                return Err(self.damage(&format!("frame {} stands in its place", header.sequence)));
            }

            let (flags, record) = (header.flags.get(), header.record());
            if flags & FIRST != 0 {
                self.open_group.clear();
            }
            if flags & SEAL == 0 {
                self.open_group.extend_from_slice(payload);
            }
            let frame_bytes = frame::frame_bytes(payload.len()) as u64;
            self.segments.consume(frame_bytes);
            self.next = at.after(frame_bytes, segment_bytes);
            self.sealed = flags & SEAL != 0;
            if self.next.segment != at.segment {
                self.loaded = None;
            }
            if flags & LAST != 0 {
                let payload = mem::take(&mut self.open_group);
                return Ok(Some(Group { payload, record, end: self.next }));
            }
        }
        Ok(None)
    }

    /// `known_frames` is how many frames the log had when it was last closed.
    pub async fn finish(mut self, known_frames: u64) -> Result<WalWriter<E>> {
        self.check_end(known_frames).await?;
        self.segments.remove_unlisted().await?;
        Ok(WalWriter::new(self.segments, self.next, self.sealed))
    }

    /// As [`finish`](Self::finish), for one who will not write.
    pub async fn check_end(&mut self, known_frames: u64) -> Result<()> {
        if self.next.sequence < known_frames {
            return Err(self.damage("the catalog counts it as durable"));
        }
        if self.has_later_header().await? {
            return Err(self.damage("a later frame shows that it was durable"));
        }
        Ok(())
    }

    async fn has_later_header(&mut self) -> Result<bool> {
        let mut segment = self.next.segment;
        while self.segments.size_of(segment).is_some() {
            let (buf, start) = match self.loaded.take() {
                Some(loaded) => loaded,
                None => (self.read_from(segment, 0).await?, 0),
            };
            let blocks = (start..).step_by(BLOCK_BYTES).zip(buf.chunks(BLOCK_BYTES));
            for (offset, block) in blocks {
                let is_later = (segment, offset) > (self.next.segment, self.next.offset);
                let seed = Seed::new(self.segments.salt(), segment, offset);
                if is_later && Header::parse(block, seed).is_some() {
                    return Ok(true);
                }
            }
            segment += 1;
        }
        Ok(false)
    }

    async fn read_from(&self, segment: u64, offset: u64) -> Result<AlignedBuf> {
        let file = self.segments.open_file(segment).await?;
        let buf = AlignedBuf::zeroed((file.size() - offset) as usize);
        Ok(file.read_at(buf, offset).await?)
    }

    fn damage(&self, evidence: &str) -> Error {
        let Position { segment, offset, sequence } = self.next;
        let what = format!("frame {sequence} is missing or damaged, and {evidence}");
        Error::corruption(self.segments.path_of(segment).display(), offset, what)
    }
}
