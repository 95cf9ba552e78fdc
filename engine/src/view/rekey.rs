//! The keys of a re-keyed view: text that sorts by a field's value, and then by the key in the source.

use esker_model::FieldKind;
use serde_json::Value;

/// Ends the value. It sorts below every byte of one.
const SEPARATOR: u8 = b'\t';
const ESCAPE: u8 = b'\n';
/// Enough for any int.
const DIGITS: usize = 19;
/// Enough for any float.
const MANY_DIGITS: usize = 309;

/// `value` is in the form that the indexes hold.
pub fn rekey(kind: FieldKind, value: &[u8], key: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(value.len() + 1 + key.len());
    if kind == FieldKind::Keyword {
        value.iter().for_each(|&byte| match byte {
            ..=ESCAPE => bytes.extend([ESCAPE, b'@' + byte]),
            _ => bytes.push(byte),
        });
    } else {
        bytes.extend(spell(kind.decode(value)).bytes());
    }
    bytes.push(SEPARATOR);
    bytes.extend_from_slice(key);
    bytes
}

fn spell(value: Value) -> String {
    match value {
        Value::String(text) => time(&text),
        // Unlike JSON, Rust writes a float without an exponent.
        Value::Number(it) => {
            number(&it.as_f64().filter(|_| it.is_f64()).map_or(it.to_string(), |it| it.to_string()))
        }
        other => other.to_string(),
    }
}

fn number(decimal: &str) -> String {
    let magnitude = decimal.trim_start_matches('-');
    let whole_digits = magnitude.find('.').unwrap_or(magnitude.len());
    let (mark, width) = if whole_digits > DIGITS { (":", MANY_DIGITS) } else { ("", DIGITS) };
    let padded = format!("{mark}{}{magnitude}", "0".repeat(width - whole_digits));
    // The tilde puts a number after those whose fractions go on from its own.
    if decimal.starts_with('-') { format!("-{}~", complement(&padded)) } else { padded }
}

fn time(rfc3339: &str) -> String {
    let Some(text) = rfc3339.strip_suffix('Z') else {
        // A second minus sign puts `-infinity` before the negative years.
        return rfc3339.replace('-', "--");
    };
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    match seconds.strip_prefix('-').and_then(|it| it.split_once('-')) {
        Some((year, rest)) => format!("-{}-{rest}.{fraction:0<9}Z", complement(year)),
        // Unlike a plus sign, a colon sorts after the digits.
        None => format!("{}.{fraction:0<9}Z", seconds.replace('+', ":")),
    }
}

/// Reverses the order: each digit becomes nine less it.
fn complement(digits: &str) -> String {
    let mirror = |byte| if byte == b'.' { byte } else { b'0' + b'9' - byte };
    digits.bytes().map(mirror).map(char::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_by_value_and_then_by_source_key() {
        let values = ["", "\0", "\t", "\n", "\x0b", "a", "a\0", "a\t", "a\tb", "a\n", "a ", "ab"];
        let pairs =
            values.iter().flat_map(|value| [&b"\0"[..], b"b", b"\xff"].map(|it| (value, it)));
        let keys: Vec<_> =
            pairs.map(|(value, key)| rekey(FieldKind::Keyword, value.as_bytes(), key)).collect();
        assert!(keys.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn numbers_and_times_sort_as_their_values_do() {
        for ascending in [
            "[-9223372036854775808, -10, -9, -1, 0, 9, 10, 9223372036854775807]",
            "[-1.7e308, -1e20, -1e19, -9e18, -10.0, -1.55, -1.5, -1.0, -5e-324, 0.0, 5e-324, 1.0, 1.5,
              1.55, 10.0, 9e18, 1e19, 1e20, 1.7e308]",
            r#"["-infinity", "-009000-01-01T00:00:00Z", "-000001-01-01T00:00:00Z", "-000001-02-01T00:00:00Z",
                "0000-01-01T00:00:00Z", "2026-01-31T09:30:00Z", "2026-01-31T09:30:00.5Z",
                "9999-12-31T23:59:59Z", "+010000-01-01T00:00:00Z", "infinity"]"#,
        ] {
            let values: Vec<Value> = serde_json::from_str(ascending).unwrap();
            let keys: Vec<_> = values.into_iter().map(|value| spell(value) + "\t").collect();
            assert!(keys.is_sorted_by(|a, b| a < b), "{keys:?}");
        }
    }
}
