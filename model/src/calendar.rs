//! The values of `time` fields.
//!
//! jiff's instants end a day before the year 9999 does, and tables often mark "no end" with that
//! very day. The calendar repeats every 400 years, so jiff reads and writes a later time as the
//! same day of an earlier cycle.

use std::fmt;

use jiff::{Timestamp, civil::Date, tz::Offset};

const CYCLE_YEARS: i128 = 400;
const CYCLE_NANOS: i128 = 146_097 * 86_400 * 1_000_000_000;

/// The sortable forms of the infinities. One zero byte sorts before ten of them.
const BEFORE_ALL: &[u8] = &[0];
const AFTER_ALL: &[u8] = &[0xFF; 10];

/// Nanoseconds since 1970, in any year, or one of PostgreSQL's two infinities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i128);

impl Time {
    pub const NEG_INFINITY: Self = Self(i128::MIN);
    pub const INFINITY: Self = Self(i128::MAX);

    /// Reads what a `time` field takes. A time of day with no offset is ambiguous, and so is refused.
    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "infinity" => Some(Self::INFINITY),
            "-infinity" => Some(Self::NEG_INFINITY),
            _ => within_jiff(text).or_else(|| beyond_jiff(text)).map(Self),
        }
    }

    /// Ten big-endian bytes that count nanoseconds from the earliest time that can be parsed.
    pub(crate) fn encode<T>(self, take: impl FnOnce(&[u8]) -> T) -> T {
        match self {
            Self::NEG_INFINITY => take(BEFORE_ALL),
            Self::INFINITY => take(AFTER_ALL),
            Self(nanos) => take(&(nanos - Timestamp::MIN.as_nanosecond()).to_be_bytes()[6..]),
        }
    }

    pub fn decode(bytes: &[u8]) -> Self {
        match bytes {
            AFTER_ALL => Self::INFINITY,
            BEFORE_ALL => Self::NEG_INFINITY,
            _ => {
                let count = bytes.iter().fold(0, |count, &byte| count << 8 | i128::from(byte));
                Self(Timestamp::MIN.as_nanosecond() + count)
            }
        }
    }
}

crate::spelling::named! {
    /// Of the calendar in UTC. A week starts on Monday.
    Period, "a period" {
        Minute = "minute",
        Hour = "hour",
        Day = "day",
        Week = "week",
        Month = "month",
        Quarter = "quarter",
        Year = "year",
    }
}

impl Period {
    /// The start of the one that holds `time`. An infinity is its own.
    pub fn start(self, time: Time) -> Time {
        const MINUTE: i128 = 60_000_000_000;
        const DAY: i128 = 24 * 60 * MINUTE;
        /// The calendar repeats after 400 years.
        const CYCLE: i128 = 146_097 * DAY;
        let floor = |length: i128, offset: i128| time.0 - (time.0 + offset).rem_euclid(length);
        let months = |count: i8| {
            let cycle = floor(CYCLE, 0);
            let date = Offset::UTC
                .to_datetime(
                    Timestamp::from_nanosecond(time.0 - cycle).expect("it is within 400 years"),
                )
                .date();
            let first =
                jiff::civil::date(date.year(), date.month() - (date.month() - 1) % count, 1);
            cycle + Offset::UTC.to_timestamp(first.into()).expect("so is this").as_nanosecond()
        };
        Time(match self {
            _ if time == Time::INFINITY || time == Time::NEG_INFINITY => time.0,
            Self::Minute => floor(MINUTE, 0),
            Self::Hour => floor(60 * MINUTE, 0),
            Self::Day => floor(DAY, 0),
            // 1970 began on a Thursday.
            Self::Week => floor(7 * DAY, 3 * DAY),
            Self::Month => months(1),
            Self::Quarter => months(3),
            Self::Year => months(12),
        })
    }
}

fn within_jiff(text: &str) -> Option<i128> {
    let is_date = text.len() == "2026-01-31".len()
        || (text.len() == "-000001-01-31".len() && text.starts_with('-'));
    let instant = match is_date {
        true => Offset::UTC.to_timestamp(text.parse::<Date>().ok()?.into()),
        false => text.parse(),
    };
    instant.ok().map(Timestamp::as_nanosecond)
}

/// After 9999 a year has a plus sign and up to six digits, as in ISO 8601.
fn beyond_jiff(text: &str) -> Option<i128> {
    let (year, rest) = text.split_once('-')?;
    let is_well_formed = matches!(year.as_bytes(), b"9999" | [b'+', ..]) && year.len() <= 7;
    let year = year.parse::<i128>().ok().filter(|&year| is_well_formed && year >= 9999)?;
    let early = within_jiff(&format!("{:04}-{rest}", year % CYCLE_YEARS))?;
    Some(early + year / CYCLE_YEARS * CYCLE_NANOS)
}

/// RFC 3339 in UTC. A year outside 0 to 9999 has a sign and at least six digits.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cycles, within) = match *self {
            Self::INFINITY => return f.write_str("infinity"),
            Self::NEG_INFINITY => return f.write_str("-infinity"),
            Self(nanos) => (nanos.div_euclid(CYCLE_NANOS), nanos.rem_euclid(CYCLE_NANOS)),
        };
        let early = Timestamp::from_nanosecond(within).expect("it is before the year 2370");
        let rest = &early.to_string()["1970".len()..];
        match i128::from(Offset::UTC.to_datetime(early).year()) + cycles * CYCLE_YEARS {
            year @ 0..=9999 => write!(f, "{year:04}{rest}"),
            year => write!(f, "{year:+07}{rest}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_years_follow_the_calendar() {
        let seconds = |text| Time::parse(text).map(|time| time.0 / 1_000_000_000);
        assert_eq!(seconds("9999-12-31T23:59:59Z"), Some(253_402_300_799));
        assert_eq!(seconds("9999-12-31T23:00:00-01:00"), Some(253_402_300_800));
        assert_eq!(seconds("+10000-01-01"), Some(253_402_300_800));
        assert_eq!(seconds("+275760-09-13"), Some(8_640_000_000_000));
        assert!(seconds("+010000-02-29").is_some());
        for text in
            ["+010100-02-29", "9999-12-32", "10000-01-01", "+1000000-01-01", "2026-01-31T09"]
        {
            assert_eq!(seconds(text), None, "{text}");
        }
    }

    /// Sets hold these bytes.
    #[test]
    fn the_sortable_form_never_changes() {
        let bytes = Time::parse("1970-01-01").unwrap().encode(<[u8]>::to_vec);
        assert_eq!(bytes, (377_705_023_201_000_000_000_u128).to_be_bytes()[6..]);
    }
}
