//! Text that goes within replies and messages.

/// As in `1 row` and `1,024 rows`.
pub fn plural(count: u64, noun: &str) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}

/// One line that cannot steer a terminal: control characters and stray bytes are escaped.
pub fn printable(bytes: &[u8]) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() || reorders(c) {
                text.extend(c.escape_default())
            } else {
                text.push(c)
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

pub fn printable_lines(bytes: &[u8]) -> String {
    bytes.split(|&byte| byte == b'\n').map(printable).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_grouped_in_thousands() {
        let counts = [0, 1, 999, 1000, 123_456, 1_234_567].map(|count| plural(count, "row"));
        assert_eq!(
            counts.join("|"),
            "0 rows|1 row|999 rows|1,000 rows|123,456 rows|1,234,567 rows"
        );
    }

    #[test]
    fn stored_bytes_cannot_steer_the_terminal() {
        assert_eq!(printable(b"\x1b[2J\r\n\xff\xc3\xa9\xc2\x9b"), r"\u{1b}[2J\r\n\xffé\u{9b}");
    }
}
