//! Appends groups. After any error the writer must be dropped: the log is then known only by
//! reading it again.

use std::{mem, rc::Rc};

use esker_model::Result;

use super::{
    CommitRecord, Position, Segments,
    frame::{self, FIRST, HEADER_BYTES, LAST, MAX_FRAME_BYTES, SEAL},
};
use crate::{AlignedBuf, Env, LogFile};

pub struct WalWriter<E: Env> {
    segments: Rc<Segments<E>>,
    end: Position,
    /// The segment of `end`, once something has been written to it.
    file: Option<E::LogFile>,
    buf: AlignedBuf,
    sealed: bool,
}

impl<E: Env> WalWriter<E> {
    pub(super) fn new(segments: Rc<Segments<E>>, end: Position, sealed: bool) -> Self {
        Self { segments, end, file: None, buf: AlignedBuf::default(), sealed }
    }

    /// Where the next group will start.
    pub fn end(&self) -> Position {
        self.end
    }

    /// Whether a later frame vouches for the last group.
    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// Returns when the group is durable, with the bytes that it took.
    ///
    /// [`Segments::has_room`] must hold for the payload. The room is taken before the first wait.
    pub async fn append(&mut self, payload: &[u8], record: CommitRecord) -> Result<u64> {
        let (mut at, mut left, mut total) = (self.end, payload.len(), 0);
        loop {
            let (taken, next) = self.next_frame(at, left);
            (at, left, total) = (next, left - taken, total + frame::frame_bytes(taken) as u64);
            if left == 0 {
                break;
            }
        }
        self.segments.consume(total);
        self.sealed = false;

        let (mut rest, mut flags) = (payload, FIRST);
        while flags & LAST == 0 {
            let (piece, later) = rest.split_at(self.next_frame(self.end, rest.len()).0);
            flags = if rest.len() == payload.len() { FIRST } else { 0 };
            flags |= if later.is_empty() { LAST } else { 0 };
            self.write_frame(flags, piece, record).await?;
            rest = later;
        }
        Ok(total)
    }

    /// Lets recovery tell damage to the last group from a torn write. For an idle log, which must
    /// have room for an empty group.
    pub async fn seal(&mut self) -> Result<()> {
        self.segments.consume(frame::frame_bytes(0) as u64);
        self.write_frame(SEAL, &[], CommitRecord::default()).await?;
        self.buf = AlignedBuf::default();
        self.sealed = true;
        Ok(())
    }

    /// Whether it has yet to leave the [tainted](Segments::taint) segments behind.
    pub fn is_in_tainted(&self) -> bool {
        self.segments.is_tainted(self.end.segment)
    }

    /// A seal that takes as much of the present segment as one frame can.
    pub async fn pad(&mut self) -> Result<()> {
        let zeroes = vec![0; self.next_frame(self.end, usize::MAX).0];
        self.segments.consume(frame::frame_bytes(zeroes.len()) as u64);
        self.write_frame(SEAL, &zeroes, CommitRecord::default()).await?;
        (self.buf, self.sealed) = (AlignedBuf::default(), true);
        Ok(())
    }

    /// How much of `payload_bytes` a frame at `at` takes, and where it ends.
    fn next_frame(&self, at: Position, payload_bytes: usize) -> (usize, Position) {
        let segment_bytes = self.segments.size_of(at.segment).expect("the log has room");
        let capacity = (segment_bytes - at.offset).min(MAX_FRAME_BYTES) as usize - HEADER_BYTES;
        let taken = payload_bytes.min(capacity);
        (taken, at.after(frame::frame_bytes(taken) as u64, segment_bytes))
    }

    async fn write_frame(&mut self, flags: u16, piece: &[u8], record: CommitRecord) -> Result<()> {
        let at = self.end;
        let file = match self.file.take() {
            Some(file) => file,
            None => self.segments.open_file(at.segment).await?,
        };
        frame::encode(&mut self.buf, self.segments.salt(), at, flags, piece, record);
        self.buf = file.write_at(mem::take(&mut self.buf), at.offset).await?;
        self.end = at.after(self.buf.len() as u64, file.size());
        self.file = (self.end.segment == at.segment).then_some(file);
        Ok(())
    }
}
