//! One record a line. A line ends with LF, CRLF or CR, and a blank one is no record.

use std::io::BufRead;

use esker_client::Result;
use esker_json::invalid;

use super::{MAX_RECORD_BYTES, Sink, SplitResult, too_long};

pub fn split(mut input: impl BufRead, sink: &mut Sink<'_>) -> SplitResult {
    let mut line = Line { number: 1, bytes: Vec::new(), is_too_long: false };
    let mut follows_cr = false;
    loop {
        let buffer = input.fill_buf().map_err(|cause| (line.number, cause.into()))?;
        if buffer.is_empty() {
            line.end(sink);
            return Ok(());
        }
        let end = memchr::memchr2(b'\n', b'\r', buffer);
        line.extend(&buffer[..end.unwrap_or(buffer.len())], sink);
        if end.is_some() && !(follows_cr && buffer[0] == b'\n') {
            line.end(sink);
        }
        let taken = end.map_or(buffer.len(), |end| end + 1);
        follows_cr = buffer[taken - 1] == b'\r';
        input.consume(taken);
    }
}

struct Line {
    number: u64,
    bytes: Vec<u8>,
    is_too_long: bool,
}

impl Line {
    /// A line is refused as soon as it passes the limit, since it may never end.
    fn extend(&mut self, more: &[u8], sink: &mut Sink<'_>) {
        if self.bytes.len() + more.len() > MAX_RECORD_BYTES {
            (self.bytes, self.is_too_long) = (Vec::new(), true);
            sink(self.number, Err(too_long()));
        } else if !self.is_too_long {
            self.bytes.extend_from_slice(more);
        }
    }

    fn end(&mut self, sink: &mut Sink<'_>) {
        let record = text(&self.bytes);
        if record != Ok("") {
            sink(self.number, record);
        }
        self.bytes.clear();
        self.is_too_long = false;
        self.number += 1;
    }
}

fn text(line: &[u8]) -> Result<&str> {
    let text = str::from_utf8(line).map_err(|cause| {
        let byte = cause.valid_up_to() + 1;
        invalid(format!("byte {byte} is not UTF-8 (it must be text: plain, gzip or zstd; an import takes --encoding)"))
    })?;
    // Files that were joined with `cat` keep their byte order marks.
    Ok(text.trim_start_matches('\u{feff}').trim())
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufReader, Read};

    use super::*;

    fn records(input: impl BufRead) -> Vec<String> {
        let mut records = Vec::new();
        let mut note = |line, text: Result<&str>| {
            records.push(format!("{line} {}", text.unwrap_or_else(|error| error.code().name())));
        };
        split(input, &mut note).unwrap();
        records
    }

    #[test]
    fn lines_are_numbered_alike_however_they_end_and_arrive() {
        for capacity in 1..8 {
            let input = BufReader::with_capacity(capacity, &b"a\r\n\r\nbb\rc\n\n\rd"[..]);
            assert_eq!(records(input), ["1 a", "3 bb", "4 c", "7 d"]);
        }
    }

    #[test]
    fn a_line_past_the_limit_is_refused_once_and_the_next_is_read() {
        let input = io::repeat(b'x').take(MAX_RECORD_BYTES as u64 + 20_000).chain(&b"\nnext"[..]);
        assert_eq!(records(BufReader::new(input)), ["1 limit-exceeded", "2 next"]);
    }
}
