//! CSV as RFC 4180 has it, in UTF-8. A null is an empty cell, and an empty string is `""`.

use base64::{Engine, prelude::BASE64_STANDARD};
use esker_client::Row;
use esker_json::unquote;

use crate::{
    columns::{Cell, Columns},
    shape::{Kind, Shape},
};

pub struct CsvWriter {
    columns: Columns,
    verbatim: bool,
    unsent: String,
}

impl CsvWriter {
    pub fn new(columns: Columns, verbatim: bool) -> Self {
        let names = columns.all.iter().map(|it| text(&it.name, verbatim));
        Self { unsent: names.collect::<Vec<_>>().join(",") + "\r\n", columns, verbatim }
    }

    pub fn write(&mut self, rows: &[Row]) -> Vec<u8> {
        let mut out = std::mem::take(&mut self.unsent);
        for row in rows {
            for (column, cell) in self.columns.all.iter().zip(self.columns.cells(row)) {
                out.extend([&*self.spell(column.shape, cell), ","]);
            }
            out.pop();
            out.push_str("\r\n");
        }
        out.into_bytes()
    }

    fn spell(&self, shape: Shape, cell: Cell<'_>) -> String {
        let list = |json: serde_json::Result<String>| quoted(json.expect("they are numbers"));
        match cell {
            Cell::Null => String::new(),
            Cell::Unsigned(number) => number.to_string(),
            Cell::Floats(floats) => list(serde_json::to_string(floats)),
            Cell::Indices(indices) => list(serde_json::to_string(indices)),
            Cell::Bytes(bytes) if shape.kind() == Kind::Binary => {
                text(&BASE64_STANDARD.encode(bytes), self.verbatim)
            }
            Cell::Bytes(bytes) => text(&String::from_utf8_lossy(bytes), self.verbatim),
            Cell::Json(json) if json.starts_with('"') && shape.kind() != Kind::Json => {
                text(&unquote(json).expect("the survey has read it"), self.verbatim)
            }
            Cell::Json(json) => quoted(json.to_owned()),
        }
    }
}

/// An apostrophe keeps a spreadsheet from running it as a formula.
fn text(text: &str, verbatim: bool) -> String {
    let is_number = || text.starts_with('-') && text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number();
    let guard = if is_formula && !verbatim { "'" } else { "" };
    quoted(format!("{guard}{text}"))
}

/// Also at the delimiters that a spreadsheet may take in the place of a comma.
fn quoted(cell: String) -> String {
    match cell.is_empty() || cell.contains([',', ';', '\t', '"', '\r', '\n']) {
        true => format!("\"{}\"", cell.replace('"', "\"\"")),
        false => cell,
    }
}
