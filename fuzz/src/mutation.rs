//! Changes an input. Most changes of bytes end at the syntax, so words and JSON are changed whole too.

use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;

const EDGES: &str = r#"0 1 -1 -0.0 0.5 255 256 65535 65536 2147483648 4294967295 4294967296
    9223372036854775807 -9223372036854775808 18446744073709551615 18446744073709551616 1e-40 3e38 1e308
    null true false [] [[]] {} "" "." "*" "\u0000" "İ🍋" "0" "0s" "18446744073709551615" "9999-12-31""#;

/// Takes what it adds from `samples`. It leaves an input that is not empty.
pub fn mutate(rng: &mut Rng, input: &mut Vec<u8>, samples: &[Vec<u8>]) {
    let other = rng.choice(samples).expect("a target has samples");
    let changed = match rng.u8(..4) {
        0 | 1 => change_json(rng, input, other),
        2 => change_word(rng, input, other),
        _ => None,
    };
    changed.unwrap_or_else(|| change_bytes(rng, input, other));
}

fn change_bytes(rng: &mut Rng, input: &mut Vec<u8>, other: &[u8]) {
    let (at, from) = (rng.usize(..input.len()), rng.usize(..other.len()));
    match rng.u8(..8) {
        0 => drop(input.splice(at..=at, other[from..].iter().take(rng.usize(1..9)).copied())),
        1 => input.truncate(at + 1),
        2 | 3 => input[at] = [0, 0xFF, b'9', other[from]][rng.usize(..4)],
        _ => input[at] ^= 1 << rng.u8(..8),
    }
}

fn edge(rng: &mut Rng) -> &'static str {
    rng.choice(Vec::from_iter(EDGES.split_whitespace())).expect("there are some")
}

fn change_word(rng: &mut Rng, input: &mut Vec<u8>, other: &[u8]) -> Option<()> {
    let new = if rng.bool() { edge(rng).as_bytes() } else { &other[any_word(rng, other)?] };
    input.splice(any_word(rng, input)?, new.iter().copied());
    Some(())
}

fn any_word(rng: &mut Rng, text: &[u8]) -> Option<Range<usize>> {
    let words = text.split(|&it| !it.is_ascii_alphanumeric() && it != b'_');
    let places = words.scan(0, |start, word| {
        let place = *start..*start + word.len();
        *start = place.end + 1;
        Some(place)
    });
    rng.choice(Vec::from_iter(places.filter(|place| !place.is_empty())))
}

/// Replaces, adds, repeats or removes one part of the first object in `input`.
fn change_json(rng: &mut Rng, input: &mut Vec<u8>, other: &[u8]) -> Option<()> {
    let (place, mut whole) = first_object(input)?;
    let mut donor = first_object(other).map_or_else(|| whole.clone(), |it| it.1);
    let graft = match rng.u8(..3) {
        0 => serde_json::from_str(edge(rng)).expect("an edge is JSON"),
        _ => any_part(rng, &mut donor).take(),
    };
    match (any_part(rng, &mut whole), graft, rng.u8(..4)) {
        (Value::Object(members), Value::Object(more), 1..) => members.extend(rng.choice(more)),
        (Value::Object(members), _, 1..) => {
            let name = rng.choice(members.keys())?.clone();
            members.remove(&name);
        }
        (Value::Array(items), _, 1) => items.extend(items.clone()),
        (Value::Array(items), _, 2) => drop(items.pop()),
        (Value::Array(items), graft, 3) => items.push(graft),
        (part, graft, _) => *part = graft,
    }
    input.splice(place, whole.to_string().into_bytes());
    Some(())
}

fn first_object(text: &[u8]) -> Option<(Range<usize>, Value)> {
    let start = text.iter().position(|byte| b"{[".contains(byte))?;
    let mut values = serde_json::Deserializer::from_slice(&text[start..]).into_iter();
    let value = values.next()?.ok()?;
    Some((start..start + values.byte_offset(), value))
}

fn any_part<'a>(rng: &mut Rng, value: &'a mut Value) -> &'a mut Value {
    let parts = value.as_array().map(Vec::len).or(value.as_object().map(|it| it.len()));
    let Some(parts) = parts.filter(|&parts| parts > 0 && rng.u8(..4) > 0) else { return value };
    let part = match value {
        Value::Object(members) => members.values_mut().nth(rng.usize(..parts)),
        items => items.get_mut(rng.usize(..parts)),
    };
    any_part(rng, part.expect("it has that many"))
}
