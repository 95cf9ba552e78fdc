//! What pandas says of a data frame in a file's footer, and its periods.

use esker_client::Result;
use esker_json::invalid;
use esker_model::Time;
use serde::Deserialize;
use serde_json::Value;

use super::hint::Hint;
use crate::decimal::{Calendar, DAY, MICROSECOND, MILLISECOND, SECOND};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// Each is the name of a column, or a range.
    index_columns: Vec<Value>,
    columns: Vec<Column>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Column {
    field_name: Value,
    pandas_type: String,
}

/// An index of evenly spaced numbers, which has no column.
#[derive(Deserialize)]
pub struct RangeIndex {
    pub name: String,
    start: i64,
    stop: i64,
    step: i64,
}

impl RangeIndex {
    /// Rows count from 0.
    pub fn at(&self, row: u64) -> i128 {
        i128::from(self.start) + i128::from(self.step) * i128::from(row)
    }

    fn has_length(&self, rows: u64) -> bool {
        let is_within =
            |row| (i128::from(self.stop) - self.at(row)).signum() == self.step.signum().into();
        self.step != 0 && !is_within(rows) && rows.checked_sub(1).is_none_or(is_within)
    }
}

impl Frame {
    /// An index without a name only counts the rows. One of another length describes a frame of
    /// which the file has a part, and so does not say which number a row had.
    pub fn range_index(&self, rows: u64) -> Option<RangeIndex> {
        let [index] = &self.index_columns[..] else { return None };
        RangeIndex::deserialize(index).ok().filter(|index| index.has_length(rows))
    }

    /// For files with no Arrow schema, as fastparquet writes them.
    pub fn hints(&self) -> impl Iterator<Item = (String, Vec<Hint>)> {
        self.columns.iter().filter_map(|column| {
            let hint = match column.pandas_type.as_str() {
                "datetime" => Hint::Local,
                "datetimetz" => Hint::Instant,
                "timedelta64" => Hint::TimeIsDuration,
                _ => return None,
            };
            Some((column.field_name.as_str()?.to_owned(), vec![hint]))
        })
    }
}

/// What the number in a column of periods counts, from the one that holds the start of 1970.
#[derive(Clone, Copy)]
pub enum Period {
    Years,
    Quarters,
    Months,
    /// With the day on which week 0 ends.
    Weeks(i128),
    /// With its length in nanoseconds.
    Fixed(Calendar, i128),
}

impl Period {
    /// A frequency such as `M`, `15min` or `Q-DEC`. A multiple does not change what is counted.
    pub fn of(frequency: &str) -> Result<Self> {
        const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
        let name = frequency.trim_start_matches(|it: char| it.is_ascii_digit());
        let (unit, end) = name.split_once('-').unwrap_or((name, ""));
        Ok(match unit {
            "Y" | "A" => Self::Years,
            "Q" => Self::Quarters,
            "M" => Self::Months,
            "W" if let Some(day) = WEEKDAYS.iter().position(|&day| day == end) => {
                Self::Weeks(day as i128 - 4)
            }
            "D" => Self::Fixed(Calendar::Date, DAY),
            "h" | "H" => Self::Fixed(Calendar::Local, 3600 * SECOND),
            "min" | "T" => Self::Fixed(Calendar::Local, 60 * SECOND),
            "s" | "S" => Self::Fixed(Calendar::Local, SECOND),
            "ms" | "L" => Self::Fixed(Calendar::Local, MILLISECOND),
            "us" | "U" => Self::Fixed(Calendar::Local, MICROSECOND),
            "ns" | "N" => Self::Fixed(Calendar::Local, 1),
            _ => return Err(invalid(format!("periods of {frequency:?} cannot be read"))),
        })
    }

    /// A JSON string. Periods of a day or more are spelled as pandas prints them.
    pub fn spell(self, count: i64) -> Result<String> {
        let count = i128::from(count);
        let of_year = |parts| (1970 + count.div_euclid(parts), 1 + count.rem_euclid(parts));
        let date = |days| Time(days * DAY).to_string().replace("T00:00:00Z", "");
        Ok(match self {
            Self::Years => format!("\"{:04}\"", 1970 + count),
            Self::Quarters => {
                let (year, quarter) = of_year(4);
                format!("\"{year:04}Q{quarter}\"")
            }
            Self::Months => {
                let (year, month) = of_year(12);
                format!("\"{year:04}-{month:02}\"")
            }
            Self::Weeks(end) => {
                let last = 7 * count + end;
                format!("\"{}/{}\"", date(last - 6), date(last))
            }
            Self::Fixed(calendar, length) => calendar.spell(count * length)?,
        })
    }
}
