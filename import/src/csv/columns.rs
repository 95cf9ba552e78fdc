//! Makes a record of a row. A cell is a string unless the schema gives its column another type.

use std::cell::Cell;

use esker_client::{FieldKind, Result};
use esker_json::{invalid, object, string};
use serde_json::value::RawValue;

use crate::{
    mapping::Mapping,
    options::CsvOptions,
    spelling::{Spelling, ValueError},
};

pub struct Columns<'a> {
    columns: Vec<Column>,
    /// Those after these have no name, so a row may end before them.
    named: usize,
    spelling: &'a Spelling,
    is_verbatim: bool,
}

struct Column {
    name: String,
    /// A column with no name is in a record only where it has a value.
    is_named: bool,
    is_key: bool,
    /// False while a file is only sampled.
    is_only_key: bool,
    kind: Option<FieldKind>,
    separator: Option<String>,
    /// A dynamic collection filters by it, and no field or cell has shown it to hold strings.
    is_in_doubt: Cell<bool>,
}

impl<'a> Columns<'a> {
    pub fn new(
        names: Vec<String>,
        mapping: &Mapping,
        dialect: &CsvOptions,
        spelling: &'a Spelling,
    ) -> Self {
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_dynamic = mapping.schema().is_some_and(|it| it.dynamic) && !dialect.verbatim;
        let is_used = |name: &str| mapping.names().contains(&name);
        let column = |(name, number): (String, usize)| Column {
            is_in_doubt: Cell::new(is_dynamic && !is_used(&name)),
            is_named: !name.is_empty(),
            is_key: mapping.keys().contains(&name),
            is_only_key: mapping.schema().is_some() && mapping.keys() == [name.as_str()],
            kind: mapping.kind_of(&name),
            separator: dialect.lists.iter().find(|list| list.0 == name).map(|list| list.1.clone()),
            name: if name.is_empty() { format!("column_{number}") } else { name },
        };
        let columns = names.into_iter().zip(1..).map(column).collect();
        Self { columns, named, spelling, is_verbatim: dialect.verbatim }
    }

    /// Refuses a column that a dynamic collection would compare as strings, though it begins with a
    /// number or a bool. That is no fault of one record.
    pub fn check_types(&self, cells: &[&str]) -> Result<()> {
        for (column, cell) in self.columns.iter().zip(cells).filter(|it| it.0.is_in_doubt.get()) {
            let first = column.separator.as_deref().and_then(|it| cell.split(it).next());
            let value = first.unwrap_or(cell).trim();
            if value.is_empty() || self.spelling.is_null(value) {
                continue;
            }
            let as_number = self.spelling.json(FieldKind::Float, value);
            if !has_leading_zero(value) && !matches!(as_number, Err(ValueError::Invalid(_)))
                || ["true", "false"].iter().any(|it| value.eq_ignore_ascii_case(it))
            {
                return Err(invalid(format!(
                    "column {:?} has no type, so {value:?} would be stored as a string; declare it \
                     with `esker alter --add-field`, or with --field in the replace lane, or give \
                     --verbatim to keep strings",
                    column.name
                )));
            }
            column.is_in_doubt.set(false);
        }
        Ok(())
    }

    pub fn record(&self, cells: &[&str]) -> Result<String> {
        let filled =
            cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1);
        if cells.len() < self.named || filled > self.columns.len() {
            let (found, wanted) = (cells.len(), self.named);
            return Err(invalid(format!(
                "the header has {wanted} columns, and the row has {found}"
            )));
        }
        let mut members = Vec::with_capacity(self.columns.len());
        for (column, cell) in self.columns.iter().zip(cells) {
            if column.is_named || !cell.trim().is_empty() {
                let json = self.json(column, cell);
                let name = &column.name;
                members.push((
                    name,
                    json.map_err(|error| error.context(format_args!("column {name:?}")))?,
                ));
            }
        }
        Ok(object(members))
    }

    fn json(&self, column: &Column, cell: &str) -> Result<String> {
        let is_string = matches!(column.kind, None | Some(FieldKind::Keyword | FieldKind::Text));
        let is_word = column.is_key || column.kind == Some(FieldKind::Keyword);
        let cell = if !is_string || (is_word && !self.is_verbatim) { cell.trim() } else { cell };
        if cell.is_empty() || self.spelling.is_null(cell) {
            return Ok("null".into());
        }
        if column.is_key && !self.is_verbatim && is_rounded(cell) {
            let why =
                "looks like a number that a spreadsheet has rounded (--verbatim takes it as it is)";
            return Err(invalid(format!("the key {cell:?} {why}")));
        }
        if column.is_only_key && is_string && !self.is_verbatim && is_floated(cell) {
            let why = "looks like a whole number that was saved as a float (an int field reads it \
                       without the .0, and --verbatim takes it as it is)";
            return Err(invalid(format!("the key {cell:?} {why}")));
        }
        let scalar = |text: &str| {
            let kind = column.kind.unwrap_or(FieldKind::Keyword);
            self.spelling.json(kind, text).map_err(|misread| misread.about(text))
        };
        let may_be_list = match column.kind {
            _ if column.separator.is_some() => true,
            None | Some(FieldKind::Text) => false,
            Some(_) => !(column.is_key || is_string && self.is_verbatim),
        };
        if may_be_list && serde_json::from_str::<Vec<&RawValue>>(cell).is_ok() {
            return Ok(cell.to_owned());
        }
        let Some(separator) = &column.separator else {
            return if is_string { Ok(string(cell)) } else { scalar(cell) };
        };
        let elements = cell.split(separator).map(str::trim).filter(|it| !it.is_empty());
        Ok(format!("[{}]", elements.map(scalar).collect::<Result<Vec<_>>>()?.join(",")))
    }
}

/// As a data frame writes 1001 once its column has had a gap.
pub fn is_floated(cell: &str) -> bool {
    cell.strip_suffix(".0").is_some_and(|whole| whole.parse::<i64>().is_ok())
}

/// As in a postal code, whose digits a number would not give back.
pub fn has_leading_zero(cell: &str) -> bool {
    matches!(cell.as_bytes(), [b'0' | b'+', b'0'..=b'9', ..])
}

/// As 1.23457E+15 is.
fn is_rounded(cell: &str) -> bool {
    cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok()
}
