//! Compact JSON. Only white space is removed, so the order of keys and every digit stay.

use esker_client::{Result, limits};
use serde_json::value::RawValue;

/// `json` must be valid.
pub fn compact(json: &str) -> Result<Vec<u8>> {
    let json = json.as_bytes();
    let mut compact = Vec::with_capacity(json.len());
    let (mut kept_from, mut at, mut depth) = (0, 0, 0);
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => at = closing_quote(json, at + 1),
            b'[' | b'{' => {
                depth += 1;
                limits::check("levels of JSON nesting", depth, limits::MAX_JSON_DEPTH)?;
            }
            b']' | b'}' => depth -= 1,
            b' ' | b'\t' | b'\r' | b'\n' => {
                compact.extend_from_slice(&json[kept_from..at]);
                kept_from = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    compact.extend_from_slice(&json[kept_from..]);
    Ok(compact)
}

/// Whether it has white space outside its strings. It need not be valid.
pub fn is_spaced(text: &str) -> bool {
    let mut rest = text.as_bytes();
    while let Some(at) = rest.iter().position(|byte| *byte == b'"' || byte.is_ascii_whitespace()) {
        if rest[at] != b'"' {
            return true;
        }
        rest = rest.get(closing_quote(rest, at + 1) + 1..).unwrap_or_default();
    }
    false
}

/// Past the end, if there is none.
fn closing_quote(json: &[u8], mut at: usize) -> usize {
    while let Some(skipped) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += skipped;
        if json[at] == b'"' {
            return at;
        }
        at += 2;
    }
    json.len()
}

/// `text` as a JSON value, if storing that value would give these very bytes.
pub fn exact(text: &str) -> Option<&RawValue> {
    let value = serde_json::from_str(text).ok()?;
    (compact(text).ok()?.len() == text.len()).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_white_space_between_tokens_goes() {
        let json = " {\"z\" : 1.10,\r\n\t\"a\\\\\": [ 1e400, \"x \\\" ]\\u00e9\" ] } ";
        assert_eq!(compact(json).unwrap(), br#"{"z":1.10,"a\\":[1e400,"x \" ]\u00e9"]}"#);
    }

    #[test]
    fn a_body_is_a_value_only_if_that_gives_it_back() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        for text in ["1.0", "null", r#"{"b":1,"a":" "}"#, &nested(64)] {
            assert_eq!(exact(text).unwrap().get(), text);
        }
        for text in ["", "01", "1\n", " 1", r#"{"a": 1}"#, "\"open", "]", &nested(65)] {
            assert!(exact(text).is_none(), "{text}");
        }
    }
}
