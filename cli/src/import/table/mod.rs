//! CSV and its relatives.

mod columns;
mod header;
mod rows;

use std::io::{BufRead, Cursor, Read};

use clap::Args;
use esker_client::Result;

pub use self::columns::is_floated;
use self::{
    columns::Columns,
    rows::{Row, Rows},
};
use super::{Notes, Shape, names, spelling::Spelling};
use crate::{
    failure::invalid,
    input::{Ending, Sink},
};

#[derive(Args, Clone)]
#[command(next_help_heading = "CSV and TSV")]
pub struct Dialect {
    /// The character between cells, or tab [default: the header's]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,

    /// The line that holds the header [default: the first that names the key]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    header_line: Option<u16>,

    /// Name the columns of a file that has no header or, with --header-line, name them anew
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    columns: Vec<String>,

    /// Split this column's cells into lists, at commas or at SEPARATOR; repeats
    #[arg(long = "list", value_name = "FIELD[=SEPARATOR]", value_parser = list)]
    lists: Vec<(String, String)>,

    /// Read quotes as ordinary text
    #[arg(long)]
    no_quotes: bool,

    /// Take keys and keywords as they stand, not trimmed and never as lists, and totals as a record
    #[arg(long)]
    verbatim: bool,
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character, or tab"),
    }
}

fn list(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=').unwrap_or((text, ",")) {
        (_, "") => Err("expected a separator after ="),
        (name, separator) => Ok((name.to_owned(), separator.to_owned())),
    }
}

pub fn split(mut input: impl BufRead, shape: &Shape, notes: &Notes, sink: &mut Sink<'_>) -> Ending {
    let dialect = &shape.rules.table;
    let start = header::find(&mut input, dialect, shape.keys()).map_err(|error| (1, error))?;
    if start.has_title {
        notes.note(format!(
            "the header is line {}; what stands above it is not imported",
            start.line
        ));
    }
    let input = Cursor::new(start.text).chain(input);
    let mut rows = Rows::new(input, start.delimiter, !dialect.no_quotes, start.line);
    rows.is_padded = start.is_padded && !dialect.verbatim;

    let mut row = Row::default();
    let mut header = Vec::new();
    if dialect.columns.is_empty() || dialect.header_line.is_some() {
        let in_header = |error| (start.line, error);
        if !rows.read(&mut row).map_err(in_header)? {
            return Err(in_header(invalid("the file ends before its header")));
        }
        header = row.cells().map_err(in_header)?.into_iter().map(tidy).collect();
    }
    let names = name_columns(&header, shape, notes).map_err(|error| (start.line, error))?;
    let mut spelling: Spelling = shape.rules.spelling.clone();
    spelling.distrusts_points = start.delimiter == b';';
    let columns = Columns::new(names, shape, dialect, &spelling);

    // Files that were joined with `cat` repeat it.
    let is_header = |cells: &[&str]| {
        header.len() > 1 && header.iter().map(String::as_str).eq(cells.iter().map(|it| trim(it)))
    };
    // A row that looks like totals waits here, since only the last row can be that.
    let mut totals: Option<(u64, String)> = None;
    loop {
        let has_row = rows.read(&mut row);
        if has_row == Ok(false) {
            break;
        }
        let cells = has_row.clone().and_then(|_| row.cells());
        let is_blank = |cells: &[&str]| cells.iter().all(|cell| cell.trim().is_empty());
        if cells.as_ref().is_ok_and(|cells| is_blank(cells) || is_header(cells)) {
            continue;
        }
        if let Some((line, record)) = totals.take() {
            sink(line, Ok(&record));
        }
        has_row.map_err(|error| (row.line, error))?;
        let may_be_totals = !dialect.verbatim && cells.as_ref().is_ok_and(|it| is_total(it[0]));
        match cells.and_then(|cells| columns.record(&cells)) {
            Ok(record) if may_be_totals => totals = Some((row.line, record)),
            record => sink(row.line, record.as_deref().map_err(Clone::clone)),
        }
    }
    if let Some((line, _)) = totals {
        let why = "the last row looks like totals (--skip-bad leaves it out, and --verbatim takes \
                   it as a record)";
        sink(line, Err(invalid(why)));
    }
    Ok(())
}

fn is_total(cell: &str) -> bool {
    let word = cell.trim().trim_end_matches(':');
    ["total", "totals", "grand total", "sum"].iter().any(|it| word.eq_ignore_ascii_case(it))
}

fn trim(name: &str) -> &str {
    name.trim_start_matches('\u{feff}').trim()
}

fn tidy(name: &str) -> String {
    trim(name).to_owned()
}

fn name_columns(header: &[String], shape: &Shape, notes: &Notes) -> Result<Vec<String>> {
    let Dialect { columns, lists, .. } = &shape.rules.table;
    let mut names = if columns.is_empty() { header } else { columns }.to_vec();
    let mut wanted = shape.names();
    wanted.extend(lists.iter().map(|list| list.0.as_str()));
    let advice = "--columns with --header-line names the columns anew, and alone those of a file with no header";
    names::adopt(&mut names, &wanted)
        .and_then(|()| shape.check_columns(&names, notes))
        .map_err(|error| invalid(format!("{}; {advice}", error.message())))?;
    match lists.iter().find(|list| !names.contains(&list.0)) {
        Some((name, _)) => Err(invalid(format!("--list names {name:?}, which is no column"))),
        None => Ok(names),
    }
}
