//! The narrowest type that holds every value of a member exactly. JSON text holds what no other does.

use esker_client::FieldKind;
use esker_json::unquote;
use esker_model::Time;
use serde_json::value::RawValue;

/// A double tells all numbers of up to 15 digits apart, and no double needs more than this many.
const MAX_DOUBLE_DIGITS: usize = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    /// `is_wide`: a double would round one of them.
    Int {
        is_wide: bool,
    },
    Double,
    Text,
    /// Which units can count them all in 64 bits.
    Time {
        micros: bool,
        nanos: bool,
    },
    Json,
    Binary,
    Unsigned,
    Single,
}

/// A part is `None` until a value has shown it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    kind: Option<Kind>,
    is_list: Option<bool>,
    is_time: bool,
}

impl Kind {
    fn of(json: &str, is_time: bool) -> Self {
        match json.as_bytes()[0] {
            b't' | b'f' => Self::Bool,
            b'{' | b'[' => Self::Json,
            b'"' if is_time => match nanos_of(json) {
                Some(it) => Self::Time {
                    micros: it % 1000 == 0 && i64::try_from(it / 1000).is_ok(),
                    nanos: i64::try_from(it).is_ok(),
                },
                None => Self::of(json, false),
            },
            // Half of a surrogate pair is no text.
            b'"' if json.contains("\\u") && unquote(json).is_err() => Self::Json,
            b'"' => Self::Text,
            _ => Self::of_number(json),
        }
    }

    fn of_number(json: &str) -> Self {
        if let Ok(number) = json.parse::<i64>() {
            return Self::Int { is_wide: number.unsigned_abs() > 1 << f64::MANTISSA_DIGITS };
        }
        let mantissa = json.split(['e', 'E']).next().unwrap_or_default();
        let digits = mantissa.trim_matches(['-', '0', '.']).replace('.', "").len();
        let is_in_range =
            json.parse::<f64>().is_ok_and(|it| it.is_finite() && (it != 0.0 || digits == 0));
        if is_in_range && digits <= MAX_DOUBLE_DIGITS { Self::Double } else { Self::Json }
    }

    fn with(self, other: Self) -> Self {
        use Kind::{Double, Int, Json, Text, Time};
        match (self, other) {
            (Int { is_wide: a }, Int { is_wide: b }) => Int { is_wide: a || b },
            (Int { is_wide: false }, Double) | (Double, Int { is_wide: false }) => Double,
            (Time { micros: a, nanos: b }, Time { micros, nanos }) => {
                Time { micros: a && micros, nanos: b && nanos }
            }
            (Time { .. }, Text) | (Text, Time { .. }) => Text,
            _ if self == other => self,
            _ => Json,
        }
    }
}

impl Shape {
    pub fn one(kind: Kind) -> Self {
        Self { kind: Some(kind), is_list: Some(false), is_time: false }
    }

    pub fn list(kind: Kind) -> Self {
        Self { is_list: Some(true), ..Self::one(kind) }
    }

    pub fn declared(field: FieldKind) -> Self {
        let kind = match field {
            FieldKind::Int => Kind::Int { is_wide: false },
            FieldKind::Float => Kind::Double,
            FieldKind::Bool => Kind::Bool,
            FieldKind::Time => Kind::Time { micros: true, nanos: true },
            _ => Kind::Text,
        };
        Self { kind: Some(kind), is_list: None, is_time: field == FieldKind::Time }
    }

    pub fn add(&mut self, json: &str) {
        if json == "null" || self.kind == Some(Kind::Json) {
            return;
        }
        let elements = elements(json);
        if self.is_list.replace(elements.is_some()) == Some(elements.is_none()) {
            self.kind = Some(Kind::Json);
        }
        let values = elements.as_deref().unwrap_or(std::slice::from_ref(&json));
        for value in values.iter().filter(|it| **it != "null") {
            let kind = Kind::of(value, self.is_time);
            self.kind = Some(self.kind.map_or(kind, |known| known.with(kind)));
        }
    }

    pub fn kind(self) -> Kind {
        match self.kind {
            None | Some(Kind::Time { micros: false, nanos: false }) => Kind::Text,
            Some(kind) => kind,
        }
    }

    pub fn is_list(self) -> bool {
        self.is_list == Some(true) && self.kind != Some(Kind::Json)
    }
}

pub fn elements(json: &str) -> Option<Vec<&str>> {
    let list = json.starts_with('[').then(|| serde_json::from_str::<Vec<&RawValue>>(json))?;
    Some(list.ok()?.into_iter().map(RawValue::get).collect())
}

/// Since 1970, of a JSON string that is a time.
pub fn nanos_of(json: &str) -> Option<i128> {
    Some(Time::parse(&unquote(json).ok()?)?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_gets_a_type_that_would_change_it() {
        let time = Shape::declared(FieldKind::Time);
        for (mut shape, values, kind, is_list) in [
            (Shape::default(), "1 null 2.50", Kind::Double, false),
            (Shape::default(), "9007199254740993 2.5", Kind::Json, false),
            (Shape::default(), "0.1234567890123456789", Kind::Json, false),
            (Shape::default(), "18446744073709551615", Kind::Json, false),
            (Shape::default(), "1e400", Kind::Json, false),
            (Shape::default(), r#"1 "1""#, Kind::Json, false),
            (Shape::default(), r#""\ud800""#, Kind::Json, false),
            (Shape::default(), r#"[] ["a",null]"#, Kind::Text, true),
            (Shape::default(), r#"["a"] "a""#, Kind::Json, false),
            (time, r#""9999-12-31""#, Kind::Time { micros: true, nanos: false }, false),
            (time, r#""9999-12-31" "2026-01-01T00:00:00.000000001Z""#, Kind::Text, false),
            (time, r#""infinity""#, Kind::Text, false),
        ] {
            values.split(' ').for_each(|json| shape.add(json));
            assert_eq!((shape.kind(), shape.is_list()), (kind, is_list), "{values}");
        }
    }
}
