//! Compact JSON. Only white space is removed, so the order of keys and every digit stay.

use esker_client::{Result, limits};
use serde_json::value::RawValue;

/// Valid JSON has the same value afterwards, and any other text is still not valid.
pub fn compact(json: &str) -> Result<Vec<u8>> {
    let json = json.as_bytes();
    let mut compact = Vec::with_capacity(json.len());
    let (mut kept_from, mut at, mut depth) = (0, 0, 0_usize);
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => at = closing_quote(json, at + 1),
            b'[' | b'{' => {
                depth += 1;
                limits::check("levels of JSON nesting", depth, limits::MAX_JSON_DEPTH)?;
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b' ' | b'\t' | b'\r' | b'\n' => {
                compact.extend_from_slice(&json[kept_from..at]);
                let would_join =
                    compact.last().is_some_and(is_bare) && json.get(at + 1).is_some_and(is_bare);
                kept_from = at + usize::from(!would_join);
            }
            _ => {}
        }
        at += 1;
    }
    compact.extend_from_slice(&json[kept_from..]);
    Ok(compact)
}

/// Whether it may be part of a number, `true`, `false` or `null`.
fn is_bare(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+-.".contains(byte)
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

/// `text` as a JSON value, without its white space.
pub fn compacted(text: &str) -> Option<Box<RawValue>> {
    RawValue::from_string(String::from_utf8(compact(text).ok()?).ok()?).ok()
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
    fn text_that_is_not_json_does_not_become_json() {
        for text in ["1 2", "1 \n 2", "[- 1]", "1. 5", "1e +5", "tr ue", "] [", "\"a\tb\"", " "] {
            assert!(compacted(text).is_none(), "{text}");
        }
        assert_eq!(compacted(" [ -1 , true ] ").unwrap().get(), "[-1,true]");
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
