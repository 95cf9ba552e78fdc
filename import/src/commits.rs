//! Reads what `esker changes` prints. A commit may be of any size, so it is cut into batches while
//! it is still being read. Each is a *chunk* of its commit.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufRead, Read},
    mem,
};

use esker_client::{Author, Batch, Error, Result, Timestamp, limits};
use esker_json::{self as json, invalid};
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::input::{MAX_RECORD_BYTES, SplitResult, too_long};

/// Of JSON. With one more operation of any size, the batch still fits in a frame.
const MAX_BATCH_BYTES: usize = 16 << 20;

pub struct CommitChunk {
    pub batch: Batch,
    pub author: Author,
    pub message: Option<String>,
    pub has_ranges: bool,
    pub is_snapshot: bool,
    pub bytes: usize,
    /// On the last chunk of a commit: its timestamp in the collection that it comes from.
    pub ends: Option<Timestamp>,
}

/// Hands `sink` each chunk with its line.
pub fn split(mut input: impl BufRead, sink: &mut dyn FnMut(u64, CommitChunk)) -> SplitResult {
    let mut line = 1;
    loop {
        match input.fill_buf().map_err(|cause| (line, cause.into()))?.first().copied() {
            None => return Ok(()),
            Some(byte) if byte.is_ascii_whitespace() => {
                line += u64::from(byte == b'\n');
                input.consume(1);
            }
            Some(_) => {
                read_commit(&mut input, &mut |chunk| sink(line, chunk)).map_err(|it| (line, it))?
            }
        }
    }
}

fn read_commit(input: impl Read, sink: &mut dyn FnMut(CommitChunk)) -> Result<()> {
    let held = Cell::new(0);
    let mut reader = CommitReader {
        sink,
        held: &held,
        header: Header::default(),
        ops: Vec::new(),
        ranges: 0,
        failure: None,
    };
    let mut parser = serde_json::Deserializer::from_reader(Metered { input, held: &held });
    match parser.deserialize_map(&mut reader) {
        Ok(()) => reader.emit(true),
        Err(_) if held.get() > MAX_RECORD_BYTES => Err(too_long()),
        Err(cause) if cause.is_syntax() => {
            Err(invalid(format!("not valid JSON, at column {}", cause.column())))
        }
        Err(cause) => Err(reader.failure.unwrap_or_else(|| json::explain(&cause, b""))),
    }
}

/// Fails once too much has been read that is not handed on.
struct Metered<'a, R> {
    input: R,
    held: &'a Cell<usize>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.get() > MAX_RECORD_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.input.read(buffer).inspect(|count| self.held.update(|held| held + count))
    }
}

#[derive(Default)]
struct Header {
    commit_ts: Option<Timestamp>,
    origin: Option<String>,
    author_clock: Option<Timestamp>,
    message: Option<String>,
    is_snapshot: bool,
}

struct CommitReader<'a> {
    sink: &'a mut dyn FnMut(CommitChunk),
    held: &'a Cell<usize>,
    header: Header,
    ops: Vec<Box<RawValue>>,
    /// How many of those delete ranges.
    ranges: usize,
    failure: Option<Error>,
}

impl CommitReader<'_> {
    fn take(&mut self, next: Box<RawValue>) -> Result<()> {
        let is_full = self.ops.len() == limits::MAX_BATCH_OPS
            || self.ranges == limits::MAX_RANGE_DELETES
            || self.held.get() >= MAX_BATCH_BYTES;
        if is_full && !self.ops.is_empty() {
            self.emit(false)?;
        }
        self.ranges += usize::from(deletes_range(next.get()));
        self.ops.push(next);
        Ok(())
    }

    fn emit(&mut self, is_last: bool) -> Result<()> {
        let Header {
            commit_ts: Some(commit_ts),
            origin: Some(origin),
            author_clock: Some(clock),
            message,
            is_snapshot,
        } = &self.header
        else {
            return Err(invalid(
                "a commit needs `commit_ts`, `origin` and `author_clock`, as `esker changes` prints them",
            ));
        };
        let batch = json::parse_ops(&self.ops.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        self.ops.clear();
        (self.sink)(CommitChunk {
            batch,
            author: Author { clock: *clock, origin: origin.clone() },
            message: message.clone(),
            is_snapshot: *is_snapshot,
            has_ranges: mem::take(&mut self.ranges) > 0,
            bytes: self.held.take(),
            ends: is_last.then_some(*commit_ts),
        });
        Ok(())
    }
}

/// What is no operation at all is refused when it is parsed.
fn deletes_range(op: &str) -> bool {
    op.contains("delete_") && matches!(json::op_name(op), Ok("delete_range" | "delete_prefix"))
}

impl<'de> DeserializeSeed<'de> for &mut CommitReader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for &mut CommitReader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a commit, with a list of `ops`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            match name.as_str() {
                "commit_ts" => self.header.commit_ts = Some(members.next_value()?),
                "origin" => self.header.origin = Some(members.next_value()?),
                "author_clock" => self.header.author_clock = Some(members.next_value()?),
                "message" => self.header.message = members.next_value()?,
                "snapshot" => self.header.is_snapshot = members.next_value()?,
                // The copy is made by whoever imports it.
                "who" => _ = members.next_value::<Option<String>>()?,
                "ops" => members.next_value_seed(&mut *self)?,
                _ => return Err(A::Error::custom(format!("a commit has no `{name:.60}`"))),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut ops: A) -> Result<(), A::Error> {
        while let Some(op) = ops.next_element()? {
            if let Err(error) = self.take(op) {
                self.failure = Some(error);
                return Err(A::Error::custom("see `failure`"));
            }
        }
        Ok(())
    }
}
