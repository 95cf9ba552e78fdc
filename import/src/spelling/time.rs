//! Dates and times in their common spellings.

use esker_json::string;
use jiff::{
    SignedDuration,
    civil::{Date, Time},
    fmt::strtime::BrokenDownTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::{
    error::ValueError,
    settings::{DateFormat, Spelling},
};
use crate::decimal::Calendar;

const DATES: [&str; 16] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%a, %d %b %Y",
];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

const UNREADABLE: ValueError = ValueError::Invalid(
    "is not a date in a known spelling (--date-format gives its pattern, such as %d/%m/%y, unix or \
     excel; --null can make it no value)",
);

pub fn parse_zone(name: &str) -> Result<TimeZone, String> {
    match offset(name) {
        Some(offset) => Ok(TimeZone::fixed(offset)),
        None => TimeZone::get(name).map_err(|cause| cause.to_string()),
    }
}

#[derive(PartialEq)]
struct Reading {
    date: Date,
    time: Option<Time>,
    offset: Option<Offset>,
}

impl Spelling {
    /// A JSON string that a time field takes.
    pub(super) fn time(&self, text: &str) -> Result<String, ValueError> {
        if let Some(sign) = infinity(text) {
            return Ok(format!("\"{sign}infinity\""));
        }
        let own = match &self.date_format {
            Some(DateFormat::Unix(zeros)) if let Some(json) = unix(text, *zeros) => {
                return Ok(json);
            }
            Some(DateFormat::Excel) => serial(text),
            Some(DateFormat::Pattern(pattern)) => read(pattern, text),
            _ => None,
        };
        let Reading { date, time, offset } = match own {
            Some(reading) => reading,
            None if is_standard(text) => {
                return Ok(string(text));
            }
            // What contradicts the pattern that was given is not guessed at.
            None if self.date_format.is_some() => only_reading(&DATES[..1], text)?,
            None => only_reading(&DATES, text)?,
        };
        let Some(time) = time else { return Ok(format!("\"{date}\"")) };
        let local = date.to_datetime(time);
        let offset = match (offset, &self.timezone) {
            (Some(offset), _) => offset,
            (None, Some(zone)) => match zone.to_ambiguous_timestamp(local).offset() {
                AmbiguousOffset::Unambiguous { offset } => offset,
                _ => {
                    let why = "is skipped or repeated by a change of the clocks; write its offset, \
                               or give a fixed --timezone such as +01:00";
                    return Err(ValueError::Ambiguous(why.into()));
                }
            },
            (None, None) => {
                let why = "names no time zone; --timezone gives one, such as UTC or Europe/Oslo";
                return Err(ValueError::Ambiguous(why.into()));
            }
        };
        let (sign, seconds) =
            (if offset.is_negative() { '-' } else { '+' }, offset.seconds().abs());
        if seconds != 0 && seconds % 60 == 0 {
            return Ok(format!("\"{local}{sign}{:02}:{:02}\"", seconds / 3600, seconds / 60 % 60));
        }
        // RFC 3339 has no room for an offset's seconds, which old local times have.
        let since = local.duration_since(Date::constant(1970, 1, 1).into());
        let instant = since - offset.duration_since(Offset::UTC);
        Calendar::Instant.spell(instant.as_nanos()).map_err(|_| UNREADABLE)
    }
}

/// Its sign, if `text` is one of PostgreSQL's infinities.
fn infinity(text: &str) -> Option<&str> {
    let (sign, word) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    word.eq_ignore_ascii_case("infinity").then(|| sign.trim_start_matches('+'))
}

/// Whether it is kept as it stands.
fn is_standard(text: &str) -> bool {
    let has_form = text.get(10..11) == Some("T") || text.starts_with(['-', '+']);
    has_form && esker_model::Time::parse(text).is_some()
}

/// Spreadsheets take 1900 for a leap year, so the days before its March are not read. They keep
/// times to the millisecond.
fn serial(text: &str) -> Option<Reading> {
    let days = text.replace(',', ".").parse::<f64>().ok().filter(|days| *days >= 61.0)?;
    let since = SignedDuration::from_millis((days * 86_400_000.0).round() as i64);
    let local = Date::constant(1899, 12, 30).at(0, 0, 0, 0).checked_add(since).ok()?;
    let time = (days.fract() != 0.0).then(|| local.time());
    Some(Reading { date: local.date(), time, offset: None })
}

fn only_reading(patterns: &[&'static str], text: &str) -> Result<Reading, ValueError> {
    // A pattern's year would also take the two digits of 01/02/24.
    let mut readings = patterns
        .iter()
        .filter_map(|&pattern| Some((pattern, read(pattern, text)?)))
        .filter(|(_, it)| it.date.year() >= 1000 || text.starts_with(&it.date.to_string()));
    let (pattern, reading) = readings.next().ok_or(UNREADABLE)?;
    match readings.find(|(_, other)| *other != reading) {
        Some((other, _)) => Err(ValueError::Ambiguous(format!(
            "may have its day or its month first; say which with --date-format {pattern} or \
             --date-format {other}"
        ))),
        None => Ok(reading),
    }
}

/// A pattern that has only the date may be followed by a time of day and an offset.
fn read(pattern: &str, text: &str) -> Option<Reading> {
    let (mut parsed, mut rest) = prefix(pattern, text)?;
    let date = parsed.to_date().ok()?;
    if parsed.hour().is_none() && !rest.is_empty() {
        let clock = rest.strip_prefix(['T', 't', ' ', ','])?.trim_start();
        (parsed, rest) = CLOCKS.iter().find_map(|pattern| prefix(pattern, clock))?;
    }
    let time = parsed.hour().map(|_| parsed.to_time()).transpose().ok()?;
    let offset = if rest.is_empty() { parsed.offset() } else { Some(offset(rest.trim_start())?) };
    Some(Reading { date, time, offset })
}

fn prefix<'a>(pattern: &str, text: &'a str) -> Option<(BrokenDownTime, &'a str)> {
    let (parsed, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
    Some((parsed, text.get(length..)?))
}

fn offset(text: &str) -> Option<Offset> {
    if ["Z", "UTC", "GMT"].iter().any(|name| text.eq_ignore_ascii_case(name)) {
        return Some(Offset::UTC);
    }
    let parse = |pattern| BrokenDownTime::parse(pattern, text).ok()?.offset();
    ["%z", "%:z", "%:::z"].into_iter().find_map(parse)
}

fn unix(text: &str, zeros: usize) -> Option<String> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = Some(fraction.trim_end_matches('0')).filter(|it| it.len() <= zeros)?;
    whole.parse::<i64>().ok()?;
    // Milliseconds that are taken for seconds land tens of thousands of years away.
    let json = Calendar::Instant.spell(format!("{whole}{fraction:0<zeros$}").parse().ok()?).ok()?;
    Some(json).filter(|json| !json.starts_with("\"+"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(format: &str, text: &str) -> Result<String, ValueError> {
        let date_format = (!format.is_empty()).then(|| format.parse().unwrap());
        let timezone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").ok();
        let json = Spelling { date_format, timezone, ..Spelling::default() }.time(text)?;
        Ok(json.trim_matches('"').to_owned())
    }

    #[test]
    fn spellings_of_one_day_agree() {
        for text in [
            "2026-01-31",
            "2026/1/31",
            "31.01.2026",
            "31/01/2026",
            "1/31/2026",
            "31 Jan 2026",
            "31-JAN-2026",
            "January 31, 2026",
            "Sat, 31 Jan 2026",
        ] {
            assert_eq!(time("", text).as_deref(), Ok("2026-01-31"), "{text}");
        }
        assert_eq!(time("", "0001-01-01").as_deref(), Ok("0001-01-01"));
        assert_eq!(time("", "02/02/2026").as_deref(), Ok("2026-02-02"));
    }

    #[test]
    fn a_time_keeps_its_offset_or_gets_the_zone_given() {
        for (format, text, expected) in [
            ("", "2026-01-31T09:30:00.000+00:00", "2026-01-31T09:30:00.000+00:00"),
            ("", "2026-01-31 09:30:00.000000001 UTC", "2026-01-31T09:30:00.000000001Z"),
            ("", "2026-01-31 09:30:00+02", "2026-01-31T09:30:00+02:00"),
            ("", "Sat, 31 Jan 2026 09:30:00 -0530", "2026-01-31T09:30:00-05:30"),
            ("", "7/31/2026 9:30 PM", "2026-07-31T21:30:00+02:00"),
            ("", "2026-01-31T00:00", "2026-01-31T00:00:00+01:00"),
            ("%d/%m/%y", "01/02/26 09:30", "2026-02-01T09:30:00+01:00"),
            ("%Y%m%d%H%M", "202602010930", "2026-02-01T09:30:00+01:00"),
            ("", "12/31/9999 23:59:59", "9999-12-31T23:59:59+01:00"),
            ("", "9999-12-31 23:59:59.999999+00", "9999-12-31T23:59:59.999999Z"),
            ("%d/%m/%y", "-Infinity", "-infinity"),
            ("excel", "2958465", "9999-12-31"),
            ("unix", "253402300799", "9999-12-31T23:59:59Z"),
            ("unix", "-1.5", "1969-12-31T23:59:58.5Z"),
            ("unix-ms", "1500", "1970-01-01T00:00:01.5Z"),
        ] {
            assert_eq!(time(format, text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for text in ["01/02/2026", "2026-03-29 02:30", "2026-10-25 02:30"] {
            assert!(matches!(time("", text), Err(ValueError::Ambiguous(_))), "{text}");
        }
        for text in ["01/02/26", "2026-02-30", "1700000000", "45000", "2026-01-31 09:30 EST"] {
            assert_eq!(time("", text), Err(UNREADABLE), "{text}");
        }
        assert_eq!(time("%d/%m/%Y", "01/31/2026"), Err(UNREADABLE));
        assert_eq!(time("unix", "1769851800000"), Err(UNREADABLE));
    }
}
