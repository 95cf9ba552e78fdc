//! Cuts text into rows of cells. The parser prefers any reading to none, so that one stray quote
//! would swallow the rows after it; this notices.

use std::io::BufRead;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use esker_client::{Error, Result};
use esker_json::invalid;

use crate::input::{MAX_RECORD_BYTES, too_long};

pub struct Rows<R> {
    input: R,
    parser: Reader,
    delimiter: u8,
    has_quotes: bool,
    /// Whether spaces before a cell belong to the delimiter.
    pub is_padded: bool,
    /// Of the next byte.
    pub line: u64,
    follows_cr: bool,
}

/// Its buffers are used again for the next.
#[derive(Default)]
pub struct Row {
    pub line: u64,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The first cell that goes on after its closing quote.
    misquoted: Option<usize>,
}

impl Row {
    pub fn cells(&self) -> Result<Vec<&str>> {
        if let Some(index) = self.misquoted {
            return Err(misquoted(format_args!(
                "cell {} goes on after its closing quote",
                index + 1
            )));
        }
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        let cells = starts.zip(&self.ends).map(|(start, &end)| &self.bytes[start..end]);
        let text = |(cell, number)| {
            str::from_utf8(cell).map_err(|_| {
                invalid(format!(
                    "cell {number} is not UTF-8 (--encoding can name another, such as windows-1252)"
                ))
            })
        };
        cells.zip(1..).map(text).collect()
    }
}

impl<R: BufRead> Rows<R> {
    pub fn new(input: R, delimiter: u8, has_quotes: bool, line: u64) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter).quoting(has_quotes).build();
        Self { input, parser, delimiter, has_quotes, is_padded: false, line, follows_cr: false }
    }

    /// False at the end of the input. After an error the next row cannot be found.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        row.bytes.clear();
        row.ends.clear();
        row.misquoted = None;
        let first = self.skip(if self.is_padded { b"\r\n " } else { b"\r\n" });
        row.line = self.line;
        if first?.is_none() {
            return Ok(false);
        }
        while !self.read_cell(row)? {}
        Ok(true)
    }

    /// Whether the cell was the row's last.
    fn read_cell(&mut self, row: &mut Row) -> Result<bool> {
        let is_padded = self.is_padded && self.delimiter != b' ';
        let is_quoted =
            self.skip(if is_padded { b" " } else { b"" })? == Some(b'"') && self.has_quotes;
        let (start, mut taken, mut out) = (row.bytes.len(), 0, [0; 512]);
        let mut last_two = [0; 2];
        let is_last = loop {
            let input = self.input.fill_buf()?;
            let has_ended = input.is_empty();
            let input = if has_ended { b"\n" } else { input };
            let (state, read, written) = self.parser.read_field(input, &mut out);
            for &byte in &input[read.saturating_sub(2)..read] {
                last_two = [last_two[1], byte];
            }
            row.bytes.extend_from_slice(&out[..written]);
            taken += read;
            self.consume(if has_ended { 0 } else { read })?;
            let is_too_long = row.bytes.len() + size_of_val(&*row.ends) > MAX_RECORD_BYTES;
            match state {
                ReadFieldResult::Field { record_end } if !is_too_long => break record_end,
                _ if is_quoted && (has_ended || is_too_long) => {
                    return Err(misquoted("a quote is never closed"));
                }
                _ if is_too_long => return Err(too_long()),
                _ => {}
            }
        };
        // Quoted well, it took its text with each quote doubled, two quotes and a delimiter.
        let cell = &row.bytes[start..];
        let quoted_length = || cell.len() + memchr::memchr_iter(b'"', cell).count() + 3;
        if is_quoted && (last_two[0] != b'"' || taken != quoted_length()) {
            row.misquoted.get_or_insert(row.ends.len());
        }
        row.ends.push(row.bytes.len());
        Ok(is_last)
    }

    /// Returns the byte that follows, without taking it.
    fn skip(&mut self, skipped: &[u8]) -> Result<Option<u8>> {
        loop {
            match self.input.fill_buf()?.first() {
                Some(byte) if skipped.contains(byte) => self.consume(1)?,
                next => return Ok(next.copied()),
            }
        }
    }

    fn consume(&mut self, bytes: usize) -> Result<()> {
        if bytes > 0 {
            for &byte in &self.input.fill_buf()?[..bytes] {
                self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.follows_cr));
                self.follows_cr = byte == b'\r';
            }
            self.input.consume(bytes);
        }
        Ok(())
    }
}

fn misquoted(how: impl std::fmt::Display) -> Error {
    invalid(format!("{how} (--no-quotes reads quotes as ordinary text)"))
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::*;

    fn rows(text: &str, capacity: usize) -> Vec<String> {
        let mut rows =
            Rows::new(BufReader::with_capacity(capacity, text.as_bytes()), b',', true, 1);
        let (mut row, mut found) = (Row::default(), Vec::new());
        loop {
            match rows.read(&mut row) {
                Ok(true) => found.push(format!(
                    "{} {}",
                    row.line,
                    row.cells().map_or("bad".into(), |it| it.join("|"))
                )),
                Ok(false) => return found,
                Err(_) => return [found, vec![format!("{} unclosed", row.line)]].concat(),
            }
        }
    }

    #[test]
    fn rows_are_numbered_alike_however_they_end_and_arrive() {
        for capacity in 1..8 {
            let found = rows("a,\"b\r\n\"\"c\"\r\n\r\n5\" d,\r\"\"\n\"e\"", capacity);
            assert_eq!(found, ["1 a|b\r\n\"c", "4 5\" d|", "5 ", "6 e"]);
        }
    }

    #[test]
    fn a_stray_quote_does_not_join_rows_unnoticed() {
        assert_eq!(
            rows("1,\"a\n2,\"b\"\n3,\"c\"d\n4,e\n5,\"f\n6,g", 64),
            ["1 bad", "3 bad", "4 4|e", "5 unclosed"]
        );
    }
}
