//! The flags that say how an import reads its input.

use std::path::PathBuf;

use clap::{Args, builder::PossibleValue};
use esker_import::{
    CsvOptions, DateFormat, DebeziumOptions, DecimalMark, LastTransaction, ParseOptions,
    Placeholder, Spelling, parse_delimiter, parse_encoding, parse_list, parse_scale, parse_zone,
};
use jiff::tz::TimeZone;

use super::choice;

#[derive(Args, Clone)]
pub struct ParseFlags {
    /// The field that holds a record's key; several are joined with / [default: id]
    #[arg(long = "key", value_name = "FIELD")]
    pub keys: Vec<String>,

    /// A NumPy array of floats, with one vector for each record, in the same order
    #[arg(long, value_name = "FILE.npy")]
    pub vectors: Option<PathBuf>,

    /// The field that holds a record's vector
    #[arg(long, value_name = "FIELD", conflicts_with = "vectors")]
    pub vector_field: Option<String>,

    /// Leave this member out of the bodies, having taken any key or vector from it; repeats
    #[arg(long = "omit", value_name = "FIELD")]
    pub omitted: Vec<String>,

    /// Apply each record as a JSON merge patch, so that other members, the vector and the expiry stay
    #[arg(long)]
    pub patch: bool,

    /// The encoding of text with no byte order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,

    #[command(flatten)]
    spelling: SpellingFlags,
    #[command(flatten)]
    csv: CsvFlags,
    #[command(flatten)]
    debezium: DebeziumFlags,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Times and numbers")]
struct SpellingFlags {
    /// The zone of times that name none, such as UTC or Europe/Oslo
    #[arg(long, value_name = "ZONE", value_parser = parse_zone)]
    timezone: Option<TimeZone>,

    /// How times are written: a pattern such as %d/%m/%Y, or unix, unix-ms, unix-us, unix-ns or excel
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<DateFormat>,

    /// The mark before a table's decimals; the other one may group thousands
    #[arg(long, value_name = "MARK")]
    #[arg(value_parser = choice([
        (PossibleValue::new("point").alias("."), DecimalMark::Point),
        (PossibleValue::new("comma").alias(","), DecimalMark::Comma),
    ]))]
    decimal: Option<DecimalMark>,

    /// A cell of a table, or a Parquet NaN, that means no value, such as NULL or n/a; repeats
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,

    /// Read a JSON string in an int, float or bool field as a table's cell is read
    #[arg(long)]
    unquote: bool,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "CSV and TSV")]
struct CsvFlags {
    /// The character between cells, or tab [default: the header's]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,

    /// The line that holds the header [default: the first that names the key]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    header_line: Option<u16>,

    /// Name the columns of a file that has no header or, with --header-line, name them anew
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    columns: Vec<String>,

    /// Split this column's cells into lists, at commas or at SEPARATOR; repeats
    #[arg(long = "list", value_name = "FIELD[=SEPARATOR]", value_parser = parse_list)]
    lists: Vec<(String, String)>,

    /// Read quotes as ordinary text
    #[arg(long)]
    no_quotes: bool,

    /// Take keys and keywords as they stand, not trimmed and never as lists, totals as a record, and
    /// undeclared numbers as strings
    #[arg(long)]
    verbatim: bool,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Debezium")]
struct DebeziumFlags {
    /// Take only this table's events: TABLE, SCHEMA.TABLE or DATABASE.SCHEMA.TABLE
    #[arg(long, value_name = "NAME")]
    table: Option<String>,

    /// In events with no schema, read this column as a base64 decimal with N places; repeats
    #[arg(long = "scale", value_name = "FIELD=N", value_parser = parse_scale)]
    scales: Vec<(String, i32)>,

    /// Say that --key is the table's primary key or replica identity, so that events give the old key
    #[arg(long)]
    trust_key: bool,

    /// The connector's unavailable.value.placeholder, as text or as hex:DIGITS
    #[arg(long, value_name = "TEXT", default_value_t, allow_hyphen_values = true)]
    placeholder: Placeholder,

    /// In an update, a null in this column removes its value; repeats
    #[arg(long, value_name = "FIELD")]
    null_removes: Vec<String>,

    /// In an update, a null in this column keeps its value, unless `before` has that; repeats
    #[arg(long, value_name = "FIELD")]
    null_keeps: Vec<String>,

    /// What to do with a last transaction that may not have ended
    #[arg(long, value_name = "WHAT", requires = "stream")]
    #[arg(value_parser = choice([
        (PossibleValue::new("store").help("The input is complete, so store it"), LastTransaction::Store),
        (PossibleValue::new("wait").help("It still grows, so wait for the next run"), LastTransaction::Wait),
    ]))]
    last_transaction: Option<LastTransaction>,
}

impl From<ParseFlags> for ParseOptions {
    fn from(flags: ParseFlags) -> Self {
        let ParseFlags { spelling, csv, debezium, .. } = flags;
        Self {
            keys: flags.keys,
            vectors: flags.vectors,
            vector_field: flags.vector_field,
            omitted: flags.omitted,
            patch: flags.patch,
            encoding: flags.encoding,
            spelling: Spelling {
                timezone: spelling.timezone,
                date_format: spelling.date_format,
                decimal: spelling.decimal,
                nulls: spelling.nulls,
                unquote: spelling.unquote,
                distrusts_points: false,
            },
            csv: CsvOptions {
                delimiter: csv.delimiter,
                header_line: csv.header_line,
                columns: csv.columns,
                lists: csv.lists,
                no_quotes: csv.no_quotes,
                verbatim: csv.verbatim,
            },
            debezium: DebeziumOptions {
                table: debezium.table,
                scales: debezium.scales,
                trust_key: debezium.trust_key,
                placeholder: debezium.placeholder,
                null_removes: debezium.null_removes,
                null_keeps: debezium.null_keeps,
                last_transaction: debezium.last_transaction,
            },
        }
    }
}
