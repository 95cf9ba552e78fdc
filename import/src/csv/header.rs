//! Finds a table's header and delimiter: those under which a line names the key.

use std::io::{BufRead, Read};

use esker_client::Result;

use crate::{names::is_like, options::CsvOptions};

const DELIMITERS: [u8; 4] = *b",\t;|";
const MAX_LINES: usize = 100;
const MAX_BYTES: u64 = 4 << 20;

pub struct Start {
    /// What was taken from the input, from the header on.
    pub text: Vec<u8>,
    pub line: u64,
    pub delimiter: u8,
    pub is_padded: bool,
    /// Whether a line above says something.
    pub has_title: bool,
}

/// Reads no further than it must, since a pipe may not have more yet.
pub fn find(input: &mut impl BufRead, dialect: &CsvOptions, keys: &[String]) -> Result<Start> {
    let delimiters = dialect.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let given = dialect.header_line.or((!dialect.columns.is_empty()).then_some(1));
    let (mut input, mut lines) = (input.take(MAX_BYTES), Vec::new());
    let (index, delimiter) = 'search: {
        for index in 0..given.map_or(MAX_LINES, usize::from) {
            if index == lines.len() && !read_lines(&mut input, &mut lines)? {
                break;
            }
            let is_header = |delimiter: &&u8| match given {
                Some(line) => index + 1 == usize::from(line),
                None => keys
                    .iter()
                    .all(|key| cells(&lines[index], **delimiter).any(|it| is_like(&it, key))),
            };
            let widest = delimiters
                .iter()
                .rev()
                .filter(is_header)
                .max_by_key(|it| width(&lines[index], **it));
            if let Some(&delimiter) = widest {
                break 'search (index, delimiter);
            }
        }
        given.map_or_else(
            || first_of_the_shape(&lines, delimiters),
            |_| (lines.len(), delimiters[0]),
        )
    };
    let header = lines.get(index).map_or(&[][..], Vec::as_slice);
    let mut later = header
        .trim_ascii()
        .split(|&byte| byte == delimiter)
        .skip(1)
        .filter(|it| !it.is_empty())
        .peekable();
    let says_something = |line: &Vec<u8>| {
        !line.starts_with(b"sep=") && String::from_utf8_lossy(line).contains(char::is_alphanumeric)
    };
    Ok(Start {
        is_padded: later.peek().is_some() && later.all(|cell| cell.starts_with(b" ")),
        has_title: lines[..index].iter().any(says_something),
        text: lines[index..].concat(),
        line: index as u64 + 1,
        delimiter,
    })
}

/// Adds lines with their ends: one, or several if they end with CR alone.
fn read_lines(input: &mut impl BufRead, lines: &mut Vec<Vec<u8>>) -> Result<bool> {
    let mut text = Vec::new();
    input.read_until(b'\n', &mut text)?;
    lines.extend(text.chunk_by(|&byte, &next| byte != b'\r' || next == b'\n').map(<[u8]>::to_vec));
    Ok(!text.is_empty())
}

/// With no key to go by: the first line that is mostly filled, and as wide as a late one.
fn first_of_the_shape(lines: &[Vec<u8>], delimiters: &[u8]) -> (usize, u8) {
    let fits = |&(index, delimiter): &(usize, u8)| {
        let columns = width(&lines[index], delimiter);
        let filled = cells(&lines[index], delimiter).filter(|it| !it.trim().is_empty()).count();
        let mut late = lines[index..].iter().rev().take(3);
        columns > 1 && 2 * filled > columns && late.any(|line| width(line, delimiter) == columns)
    };
    let mut candidates =
        (0..lines.len()).flat_map(|index| delimiters.iter().map(move |&it| (index, it)));
    candidates.find(fits).unwrap_or((0, delimiters[0]))
}

/// Roughly: quotes are not minded.
fn cells(line: &[u8], delimiter: u8) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    line.split(move |&byte| byte == delimiter).map(String::from_utf8_lossy)
}

fn width(line: &[u8], delimiter: u8) -> usize {
    let unquoted = line.split(|&byte| byte == b'"').step_by(2);
    1 + unquoted.flatten().filter(|&&byte| byte == delimiter).count()
}
