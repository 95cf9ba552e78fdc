//! Tables, times and sizes for a terminal.

use bytesize::ByteSize;
use comfy_table::{Row, Table, presets};
use esker_client::{KeyRange, Timestamp};
pub use esker_json::{plural, printable, printable_lines};
use esker_model::Attribution;
use jiff::tz::TimeZone;

/// Ends with a line break.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    align([header.map(str::to_owned)].into_iter().chain(rows))
}

/// Labels and their values. Ends with a line break.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> String {
    align(facts.into_iter().map(|(label, value)| [label.to_owned(), value]))
}

pub(super) fn align(rows: impl Iterator<Item: Into<Row>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

/// In 2001. A lower timestamp is a source's, in units of its own.
pub const FIRST_TIME: Timestamp = Timestamp(1_000_000_000_000_000_000);

/// Local time, to the millisecond.
pub fn time(at: Timestamp) -> String {
    if at < FIRST_TIME {
        return at.to_string();
    }
    let time = jiff::Timestamp::from_nanosecond(at.0.into()).expect("a u64 ends in the year 2554");
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T%.3f %Z").to_string()
}

/// The digits, which flags take, and the time that they stand for.
pub fn moment(at: Timestamp) -> String {
    match at {
        Timestamp::ZERO => "0 (the beginning)".into(),
        _ if at < FIRST_TIME => at.to_string(),
        _ => format!("{at} ({})", time(at)),
    }
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// The start of a body, for a cell.
pub fn excerpt(body: &[u8]) -> String {
    const CHARACTERS: usize = 60;
    let text = printable(&body[..body.len().min(4 * (CHARACTERS + 1))]);
    match text.char_indices().nth(CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

pub fn range(KeyRange { start, end }: &KeyRange) -> String {
    let end = end.as_ref().map(|end| format!(" up to \"{}\"", printable(end)));
    format!("the keys from \"{}\"{}", printable(start), end.unwrap_or_else(|| " on".into()))
}

/// A line of a difference, coloured by its sign.
pub fn diff_line(line: &str) -> String {
    let shown = console::style(printable(line.as_bytes()));
    match line.as_bytes()[0] {
        b'-' => shown.red(),
        b'+' => shown.green(),
        _ => shown.yellow(),
    }
    .to_string()
}

/// What follows a commit's time.
pub fn attribution(Attribution { who, message }: &Attribution) -> String {
    let part = |lead: &str, text: &Option<String>| {
        text.iter().map(|it| format!("{lead}{}", printable(it.as_bytes()))).collect::<String>()
    };
    part("  by ", who) + &part(": ", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_ends_between_characters() {
        assert_eq!(excerpt("🦀".repeat(60).as_bytes()), "🦀".repeat(60));
        assert_eq!(excerpt("🦀".repeat(99).as_bytes()), "🦀".repeat(60) + "…");
    }
}
