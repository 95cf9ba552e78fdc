//! Values as people write them, turned into the JSON that a field's type takes. What could mean two
//! things is refused, with the flag that settles it.

mod number;
mod time;

use clap::Args;
use esker_client::{Error, FieldKind};
use jiff::tz::TimeZone;

use self::{number::Mark, time::DateFormat};
use crate::{failure::invalid, json::string};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Times and numbers")]
pub struct Spelling {
    /// The zone of times that name none, such as UTC or Europe/Oslo
    #[arg(long, value_name = "ZONE", value_parser = time::zone)]
    timezone: Option<TimeZone>,

    /// How times are written: a pattern such as %d/%m/%Y, or unix, unix-ms, unix-us, unix-ns or excel
    #[arg(long, value_name = "FORMAT")]
    date_format: Option<DateFormat>,

    /// The mark before a table's decimals; the other one may group thousands
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,

    /// A cell of a table, or a Parquet NaN, that means no value, such as NULL or n/a; repeats
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,

    /// Read a JSON string in an int, float or bool field as a table's cell is read
    #[arg(long)]
    pub unquote: bool,

    /// Semicolons between cells come from places where a point may group thousands.
    #[arg(skip)]
    pub distrusts_points: bool,
}

#[derive(Debug, PartialEq)]
pub enum Misread {
    /// It is of the type, but has more than one meaning.
    Ambiguous(String),
    Invalid(&'static str),
}

impl Misread {
    pub fn about(self, text: &str) -> Error {
        let text = format!("{text:.60}");
        invalid(match self {
            Self::Ambiguous(why) => format!("{text:?} {why}"),
            Self::Invalid(why) => format!("{text:?} {why}"),
        })
    }
}

impl Spelling {
    pub fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text.trim())
    }

    pub fn has_timezone(&self) -> bool {
        self.timezone.is_some()
    }

    pub fn json(&self, kind: FieldKind, text: &str) -> Result<String, Misread> {
        match kind {
            FieldKind::Int | FieldKind::Float => self.number(kind, text.trim()),
            FieldKind::Time => self.time(text.trim()),
            FieldKind::Bool => match text.trim().to_lowercase().as_str() {
                "true" | "t" | "yes" | "y" | "1" | "1.0" => Ok("true".into()),
                "false" | "f" | "no" | "n" | "0" | "0.0" => Ok("false".into()),
                _ => Err(Misread::Invalid("is not true or false (--null can make it no value)")),
            },
            _ => Ok(string(text)),
        }
    }
}
