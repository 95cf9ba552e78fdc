//! What the user has said about an input's times and numbers.

use std::{convert::Infallible, str::FromStr};

use jiff::tz::TimeZone;

#[derive(Clone, Default)]
pub struct Spelling {
    /// Of times that name no zone.
    pub timezone: Option<TimeZone>,
    pub date_format: Option<DateFormat>,
    pub decimal: Option<DecimalMark>,
    /// Texts that mean no value.
    pub nulls: Vec<String>,
    /// Whether a JSON string in an int, float or bool field is read as a cell is.
    pub unquote: bool,
    /// Semicolons between cells come from places where a point may group thousands.
    pub distrusts_points: bool,
}

impl Spelling {
    pub fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text.trim())
    }

    pub fn has_timezone(&self) -> bool {
        self.timezone.is_some()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone)]
pub enum DateFormat {
    /// A number since 1970, whose unit is a nanosecond with this many zeros.
    Unix(usize),
    /// A spreadsheet's count of days, whose fraction is a local time.
    Excel,
    Pattern(String),
}

impl FromStr for DateFormat {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text {
            "unix" | "%s" => Self::Unix(9),
            "unix-ms" => Self::Unix(6),
            "unix-us" => Self::Unix(3),
            "unix-ns" => Self::Unix(0),
            "excel" => Self::Excel,
            _ => Self::Pattern(text.to_owned()),
        })
    }
}
