//! What a condition asks of one value of a payload.

use std::collections::HashSet;

use esker_client::Result;
use esker_json::{invalid, parse};
use esker_model::geo::Point;
use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde::Deserialize;
use serde_json::Value;

use crate::object::{Object, missing};

pub enum Test {
    /// Strings, integers and truth values. No float equals an integer.
    Among(HashSet<Value>),
    Except(HashSet<Value>),
    Words(String, Wanted),
    Prefix(String),
    Substring(String),
    Number(Bounds),
    /// In microseconds since 1970.
    Time(Bounds),
    Radius(Point, f64),
    /// Its top left, and its bottom right.
    Box(Point, Point),
    /// The outline, and then the holes.
    Polygon(Vec<Vec<Point>>),
}

#[derive(Clone, Copy)]
pub enum Wanted {
    All,
    Any,
    Phrase,
}

/// `gt`, `gte`, `lt` and `lte`.
#[derive(Clone, Copy, Default)]
pub struct Bounds(pub [Option<f64>; 4]);

/// The settings of a text index that bear on what matches.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Tokenizer {
    tokenizer: Cut,
    min_token_len: usize,
    max_token_len: Option<usize>,
    lowercase: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cut {
    #[default]
    Word,
    Whitespace,
    Prefix,
}

impl Test {
    pub fn of_match(json: &str) -> Result<Self> {
        let exact = |values: Vec<Value>| match values
            .iter()
            .find(|it| !(it.is_string() || it.is_boolean() || it.is_i64()))
        {
            Some(other) => Err(invalid(format!(
                "{:.60} is not a string, an integer or a truth value",
                other.to_string()
            ))),
            None => Ok(HashSet::from_iter(values)),
        };
        Object::read(json, |it| {
            let words =
                [("text", Wanted::All), ("text_any", Wanted::Any), ("phrase", Wanted::Phrase)];
            Ok(match words.into_iter().find(|words| it.has(words.0)) {
                Some((name, wanted)) => Self::Words(it.need(name)?, wanted),
                None if it.has("any") => Self::Among(exact(it.need("any")?)?),
                None if it.has("except") => Self::Except(exact(it.need("except")?)?),
                None if it.has("prefix") => Self::Prefix(it.need("prefix")?),
                None if it.has("substring") => Self::Substring(it.need("substring")?),
                None => Self::Among(exact(vec![it.need("value")?])?),
            })
        })
    }

    pub fn of_range(json: &str) -> Result<Self> {
        let mut is_time = false;
        let bounds = Bounds::read(json, |bound| {
            is_time |= bound.is_string();
            ordinal(&bound).ok_or_else(|| {
                invalid(format!("{:.60} is neither a number nor a time", bound.to_string()))
            })
        })?;
        Ok(if is_time { Self::Time(bounds) } else { Self::Number(bounds) })
    }

    pub fn of_radius(json: &str) -> Result<Self> {
        Object::read(json, |it| Ok(Self::Radius(on_earth(it.need("center")?)?, it.need("radius")?)))
    }

    pub fn of_box(json: &str) -> Result<Self> {
        Object::read(json, |it| {
            Ok(Self::Box(on_earth(it.need("top_left")?)?, on_earth(it.need("bottom_right")?)?))
        })
    }

    pub fn of_polygon(json: &str) -> Result<Self> {
        let ring = |json| {
            let points: Vec<Point> = Object::read(json, |it| it.need("points"))?;
            let is_closed = points.len() >= 4 && points.first() == points.last();
            if is_closed {
                Ok(points)
            } else {
                Err(invalid("a ring needs 4 points, and must end at its first"))
            }
        };
        Object::read(json, |it| {
            let outline = it.with("exterior", ring)?.ok_or_else(|| missing("exterior"))?;
            Ok(Self::Polygon([vec![outline], it.each("interiors", ring)?].concat()))
        })
    }

    pub fn passes(&self, value: &Value, tokenizer: &Tokenizer) -> bool {
        let point =
            || Some(Point { lat: value.get("lat")?.as_f64()?, lon: value.get("lon")?.as_f64()? });
        match (self, value.as_str()) {
            (Self::Among(values), _) => values.contains(value),
            (Self::Except(values), _) => !value.is_null() && !values.contains(value),
            (Self::Words(words, wanted), Some(text)) => tokenizer.finds(words, *wanted, text),
            (Self::Prefix(prefix), Some(text)) => text.starts_with(prefix),
            (Self::Substring(part), Some(text)) => text.contains(part),
            (Self::Number(bounds), None) | (Self::Time(bounds), Some(_)) => {
                ordinal(value).is_some_and(|it| bounds.hold(it))
            }
            (&Self::Radius(centre, metres), _) => {
                point().is_some_and(|it| centre.metres_to(it) < metres)
            }
            (Self::Box(top_left, bottom_right), _) => point().is_some_and(|it| {
                let (from_west, to_east) = (it.lon > top_left.lon, it.lon < bottom_right.lon);
                let is_between = if top_left.lon > bottom_right.lon {
                    from_west || to_east
                } else {
                    from_west && to_east
                };
                is_between && bottom_right.lat < it.lat && it.lat < top_left.lat
            }),
            (Self::Polygon(rings), _) => point().is_some_and(|it| {
                encloses(&rings[0], it) && !rings[1..].iter().any(|hole| encloses(hole, it))
            }),
            _ => false,
        }
    }
}

impl Bounds {
    pub fn of_numbers(json: &str) -> Result<Self> {
        Self::read(json, |bound| bound.as_f64().ok_or_else(|| invalid("expected a number")))
    }

    fn read(json: &str, mut read: impl FnMut(Value) -> Result<f64>) -> Result<Self> {
        Object::read(json, |it| {
            let [gt, gte, lt, lte] =
                ["gt", "gte", "lt", "lte"].map(|name| it.with(name, |json| read(parse(json)?)));
            Ok(Self([gt?, gte?, lt?, lte?]))
        })
    }

    pub fn hold(self, number: f64) -> bool {
        let [gt, gte, lt, lte] = self.0;
        gt.is_none_or(|it| number > it)
            && gte.is_none_or(|it| number >= it)
            && lt.is_none_or(|it| number < it)
            && lte.is_none_or(|it| number <= it)
    }

    /// Nothing below the first holds, and nothing above the second.
    pub fn ends(self) -> [Option<f64>; 2] {
        [self.0[0].or(self.0[1]), self.0[2].or(self.0[3])]
    }
}

impl Tokenizer {
    fn finds(&self, words: &str, wanted: Wanted, text: &str) -> bool {
        let (asked, own) = (self.tokens(words), self.tokens(text));
        let is_same = |word: &String, own: &String| {
            if self.tokenizer == Cut::Prefix { own.starts_with(word) } else { own == word }
        };
        let has = |word| own.iter().any(|own| is_same(word, own));
        match wanted {
            _ if asked.is_empty() => false,
            Wanted::All => asked.iter().all(has),
            Wanted::Any => asked.iter().any(has),
            Wanted::Phrase => own
                .windows(asked.len())
                .any(|own| asked.iter().zip(own).all(|(word, own)| is_same(word, own))),
        }
    }

    fn tokens(&self, text: &str) -> Vec<String> {
        let parts = |it: char| {
            if self.tokenizer == Cut::Whitespace {
                it.is_whitespace()
            } else {
                !it.is_alphanumeric()
            }
        };
        let longest = self.max_token_len.unwrap_or(usize::MAX);
        let fits = |word: &&str| {
            (self.min_token_len.max(1)..=if self.tokenizer == Cut::Prefix {
                usize::MAX
            } else {
                longest
            })
                .contains(&word.chars().count())
        };
        let words =
            text.split(parts).filter(fits).map(|it| String::from_iter(it.chars().take(longest)));
        words.map(|it| if self.lowercase == Some(false) { it } else { it.to_lowercase() }).collect()
    }
}

/// Of a number, or of a time. A time with no offset is in UTC.
pub fn ordinal(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| microseconds(value.as_str()?).map(|it| it as f64))
}

pub fn microseconds(text: &str) -> Option<i64> {
    let text = Some(text)
        .filter(|it| it.get(4..5) == Some("-"))?
        .replace(" UTC", "Z")
        .replace(" +", "+")
        .replace(" -", "-");
    let instant =
        text.parse::<Timestamp>().or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?));
    instant.ok().map(Timestamp::as_microsecond)
}

fn on_earth(point: Point) -> Result<Point> {
    Point::new(point.lat, point.lon)
}

/// A ray to the east crosses an odd number of its edges.
fn encloses(ring: &[Point], point: Point) -> bool {
    let crosses = |[a, b]: &&[Point; 2]| {
        (a.lat > point.lat) != (b.lat > point.lat)
            && point.lon < a.lon + (point.lat - a.lat) / (b.lat - a.lat) * (b.lon - a.lon)
    };
    ring.array_windows().filter(crosses).count() % 2 == 1
}
