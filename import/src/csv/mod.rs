//! CSV and its relatives.

mod columns;
mod header;
mod rows;

use std::io::{BufRead, Cursor, Read};

use esker_client::Result;
use esker_json::invalid;

pub use self::columns::{has_leading_zero, is_floated};
use self::{
    columns::Columns,
    rows::{Row, Rows},
};
use crate::{
    input::{Sink, SplitResult},
    mapping::Mapping,
    names,
    options::CsvOptions,
    reporter::Reporter,
    spelling::Spelling,
};

pub fn split(
    mut input: impl BufRead,
    mapping: &Mapping,
    reporter: &dyn Reporter,
    sink: &mut Sink<'_>,
) -> SplitResult {
    let dialect = &mapping.options.csv;
    let start = header::find(&mut input, dialect, mapping.keys()).map_err(|error| (1, error))?;
    if start.has_title {
        reporter.note(format!(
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
    let names = name_columns(&header, mapping, reporter).map_err(|error| (start.line, error))?;
    let mut spelling: Spelling = mapping.options.spelling.clone();
    spelling.distrusts_points = start.delimiter == b';';
    let columns = Columns::new(names, mapping, dialect, &spelling);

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
        cells
            .iter()
            .try_for_each(|it| columns.check_types(it))
            .map_err(|error| (row.line, error))?;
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

fn name_columns(
    header: &[String],
    mapping: &Mapping,
    reporter: &dyn Reporter,
) -> Result<Vec<String>> {
    let CsvOptions { columns, lists, .. } = &mapping.options.csv;
    let mut names = if columns.is_empty() { header } else { columns }.to_vec();
    let mut wanted = mapping.names();
    wanted.extend(lists.iter().map(|list| list.0.as_str()));
    let advice = "--columns with --header-line names the columns anew, and alone those of a file with no header";
    names::adopt(&mut names, &wanted)
        .and_then(|()| mapping.check_columns(&names, reporter))
        .map_err(|error| invalid(format!("{}; {advice}", error.message())))?;
    match lists.iter().find(|list| !names.contains(&list.0)) {
        Some((name, _)) => Err(invalid(format!("--list names {name:?}, which is no column"))),
        None => Ok(names),
    }
}
