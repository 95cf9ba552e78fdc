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
    /// The frames from here to `end` are only in `buf`. They lie in one segment.
    written: Position,
    /// The segment of `written`, once something has been written to it.
    file: Option<E::LogFile>,
    buf: AlignedBuf,
    sealed: bool,
}

impl<E: Env> WalWriter<E> {
    pub(super) fn new(segments: Rc<Segments<E>>, end: Position, sealed: bool) -> Self {
        Self { segments, end, written: end, file: None, buf: AlignedBuf::default(), sealed }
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
        let bytes = self.stage(payload, record).await?;
        self.write_staged().await.map(|()| bytes)
    }

    /// As [`append`](Self::append), but many groups share a write. A frame then proves nothing of
    /// those before it, so nothing may name this log until [`write_staged`](Self::write_staged).
    pub async fn stage(&mut self, payload: &[u8], record: CommitRecord) -> Result<u64> {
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
            self.stage_frame(flags, piece, record).await?;
            rest = later;
        }
        Ok(total)
    }

    /// Lets recovery tell damage to the last group from a torn write. For an idle log, which must
    /// have room for an empty group.
    pub async fn seal(&mut self) -> Result<()> {
        self.write_seal(&[]).await
    }

    /// Whether it has yet to leave the [tainted](Segments::taint) segments behind.
    pub fn is_in_tainted(&self) -> bool {
        self.segments.is_tainted(self.end.segment)
    }

    /// A seal that takes as much of the present segment as one frame can.
    pub async fn pad(&mut self) -> Result<()> {
        self.write_seal(&vec![0; self.next_frame(self.end, usize::MAX).0]).await
    }

    async fn write_seal(&mut self, padding: &[u8]) -> Result<()> {
        self.segments.consume(frame::frame_bytes(padding.len()) as u64);
        self.stage_frame(SEAL, padding, CommitRecord::default()).await?;
        self.write_staged().await?;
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

    /// One that is not the last of its group is as long as it can be, and so is written at once.
    async fn stage_frame(&mut self, flags: u16, piece: &[u8], record: CommitRecord) -> Result<()> {
        let (at, salt) = (self.end, self.segments.salt());
        let start = (at.offset - self.written.offset) as usize;
        frame::encode((&mut self.buf, start), salt, at, flags, piece, record);
        self.end = self.next_frame(at, piece.len()).1;
        let is_full = self.end.segment > at.segment || self.buf.len() as u64 >= MAX_FRAME_BYTES;
        if is_full { self.write_staged().await } else { Ok(()) }
    }

    pub async fn write_staged(&mut self) -> Result<()> {
        let at = self.written;
        if at == self.end {
            return Ok(());
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => self.segments.open_file(at.segment).await?,
        };
        self.buf = file.write_at(mem::take(&mut self.buf), at.offset).await?;
        (self.written, self.file) = (self.end, (self.end.segment == at.segment).then_some(file));
        Ok(())
    }
}
