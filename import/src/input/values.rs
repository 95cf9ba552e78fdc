//! JSON values in any layout. An array at the top is a list of records, read one at a time.

use std::{
    cell::Cell,
    fmt,
    io::{self, BufRead, BufReader, Read},
};

use esker_client::Result;
use esker_json::explain;
use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::{error::Category, value::RawValue};

use super::{MAX_RECORD_BYTES, Sink, SplitResult, too_long};

/// After a syntax error the next record cannot be found, so that ends the input.
pub fn split(input: BufReader<impl Read>, sink: &mut Sink<'_>) -> SplitResult {
    let position = Position::default();
    let mut input = Tracked { input, position: &position };
    read_all(&mut input, &mut Records { sink, position: &position }).map_err(|cause| {
        let error = match cause.classify() {
            _ if position.is_past_limit() => too_long(),
            Category::Io => io::Error::from(cause).into(),
            _ => explain(&cause, &[&[position.latest.get()], input.input.buffer()].concat()),
        };
        (position.line(), error)
    })
}

fn read_all(
    input: &mut Tracked<'_, impl BufRead>,
    records: &mut Records<'_, '_>,
) -> serde_json::Result<()> {
    while let Some(first) = input.skip_white_space().map_err(serde_json::Error::io)? {
        let mut parser = serde_json::Deserializer::from_reader(&mut *input);
        match first {
            b'[' => parser.deserialize_seq(&mut *records)?,
            _ => records.deliver(&Box::<RawValue>::deserialize(&mut parser)?),
        }
    }
    Ok(())
}

#[derive(Default)]
struct Position {
    /// Before the latest byte.
    line_breaks: Cell<u64>,
    latest: Cell<u8>,
    record_bytes: Cell<usize>,
}

impl Position {
    fn advance(&self, byte: u8) {
        let was_at_line_break = self.latest.replace(byte) == b'\n';
        self.line_breaks.update(|breaks| breaks + u64::from(was_at_line_break));
        self.record_bytes.update(|bytes| bytes + 1);
    }

    fn line(&self) -> u64 {
        self.line_breaks.get() + 1
    }

    fn is_past_limit(&self) -> bool {
        self.record_bytes.get() > MAX_RECORD_BYTES
    }
}

/// Hands over a byte at a time, so that the position is the parser's.
struct Tracked<'a, R> {
    input: R,
    position: &'a Position,
}

impl<R: BufRead> Tracked<'_, R> {
    /// Returns the byte that follows, without taking it.
    fn skip_white_space(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.input.fill_buf()?.first() {
                Some(byte) if byte.is_ascii_whitespace() => self.read_exact(&mut [0])?,
                next => return Ok(next.copied()),
            }
        }
    }
}

impl<R: BufRead> Read for Tracked<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.position.is_past_limit() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let (Some(slot), Some(&byte)) = (out.first_mut(), self.input.fill_buf()?.first()) else {
            return Ok(0);
        };
        *slot = byte;
        self.input.consume(1);
        self.position.advance(byte);
        Ok(1)
    }
}

struct Records<'a, 'b> {
    sink: &'a mut Sink<'b>,
    position: &'a Position,
}

impl Records<'_, '_> {
    fn deliver(&mut self, record: &RawValue) {
        let first_line = self.position.line() - record.get().matches('\n').count() as u64;
        self.position.record_bytes.set(0);
        (self.sink)(first_line, Ok(record.get()));
    }
}

impl<'de> Visitor<'de> for &mut Records<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of records")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while let Some(record) = array.next_element::<Box<RawValue>>()? {
            self.deliver(&record);
        }
        Ok(())
    }
}
