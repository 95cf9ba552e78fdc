//! How an input is read. docs/reference/import.md describes each option, under its flag's name.

mod placeholder;

use std::path::PathBuf;

use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::placeholder::Placeholder;
use crate::spelling::Spelling;

#[derive(Clone, Default)]
pub struct ParseOptions {
    /// The fields whose values, joined, are the key. With none, it is `id`.
    pub keys: Vec<String>,
    /// A NumPy array with a vector for each record.
    pub vectors: Option<PathBuf>,
    pub vector_field: Option<String>,
    /// Members that are left out of the bodies.
    pub omitted: Vec<String>,
    /// Whether a record is a merge patch.
    pub patch: bool,
    pub encoding: Option<&'static Encoding>,
    pub spelling: Spelling,
    pub csv: CsvOptions,
    pub debezium: DebeziumOptions,
}

#[derive(Clone, Default)]
pub struct CsvOptions {
    pub delimiter: Option<u8>,
    pub header_line: Option<u16>,
    /// Names that take the place of the header's.
    pub columns: Vec<String>,
    /// Columns whose cells are lists, each with its separator.
    pub lists: Vec<(String, String)>,
    pub no_quotes: bool,
    /// Whether keys, keywords and a row of totals are taken as they stand.
    pub verbatim: bool,
}

#[derive(Clone, Default)]
pub struct DebeziumOptions {
    pub table: Option<String>,
    /// The decimal places of columns, for events with no schema.
    pub scales: Vec<(String, i32)>,
    /// Whether the key is known to be the table's primary key or replica identity.
    pub trust_key: bool,
    pub placeholder: Placeholder,
    /// Columns in which an update's null removes the value, and those in which it keeps it.
    pub null_removes: Vec<String>,
    pub null_keeps: Vec<String>,
    pub last_transaction: Option<LastTransaction>,
}

/// What a resumable import does with a last transaction that may not have ended.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LastTransaction {
    Store,
    Wait,
}

pub fn parse_encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected a name such as windows-1252, latin2, shift_jis or utf-16le")
}

pub fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character, or tab"),
    }
}

pub fn parse_list(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=').unwrap_or((text, ",")) {
        (_, "") => Err("expected a separator after ="),
        (name, separator) => Ok((name.to_owned(), separator.to_owned())),
    }
}

pub fn parse_scale(text: &str) -> Result<(String, i32), &'static str> {
    let parsed =
        text.rsplit_once('=').and_then(|(name, n)| Some((name.to_owned(), n.parse().ok()?)));
    parsed.ok_or("expected a column and its decimal places, as in price=2")
}
