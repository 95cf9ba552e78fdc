//! The sorts, facets and boosts of a search, as one schema reads their spellings.
//!
//! A declared name is always just that field, whatever it looks like.

use std::ops::Bound;

use serde_json::Value;

use crate::{
    Column, FieldKind, FieldReader, KEY_NAME, Result, SCORE_NAME, Sort, Time, Timestamp,
    ValueRange, calendar::Period, geo::Point, limits, schema::invalid,
};

/// A source clock may count anything. One that is past the year 2001 is taken to count nanoseconds.
const FIRST_REAL_TIME: Timestamp = Timestamp(1_000_000_000_000_000_000);

#[derive(Clone, Debug)]
pub enum SortKey {
    Column(Column),
    Distance(Column, Point),
    Score,
    Key,
}

pub struct Facet {
    pub field: String,
    pub column: Column,
    pub buckets: Buckets,
    /// Whether it is counted without the parts of the filter that are about its own field.
    pub is_unfiltered: bool,
}

pub enum Buckets {
    Values,
    /// Each with its spelling.
    Ranges(Vec<(String, ValueRange)>),
    Periods(Period),
}

pub struct Boost {
    pub field: String,
    pub column: Column,
    curve: Curve,
}

enum Curve {
    Logarithm {
        factor: f64,
    },
    /// In nanoseconds.
    Decay {
        half_life: f64,
        now: f64,
    },
}

impl FieldReader {
    /// One whose values can be sorted, counted and grouped by.
    pub fn comparable(&self, name: &str) -> Result<Column> {
        let column = self.column(name)?;
        match column.kind {
            Some(FieldKind::Text) => Err(invalid(format!(
                "field {name:?} is text, which cannot be sorted or counted by"
            ))),
            Some(FieldKind::Geo) => Err(invalid(format!(
                "field {name:?} is a point; a sort takes distance({name}, LAT, LON)"
            ))),
            _ => Ok(column),
        }
    }

    /// One that has numbers or times.
    pub fn numeric(&self, name: &str) -> Result<Column> {
        let column = self.column(name)?;
        let is_numeric =
            matches!(column.kind, None | Some(FieldKind::Int | FieldKind::Float | FieldKind::Time));
        if is_numeric {
            Ok(column)
        } else {
            Err(invalid(format!("field {name:?} holds neither numbers nor times")))
        }
    }

    fn declares(&self, name: &str) -> bool {
        self.schema().fields.iter().any(|it| it.name == name)
    }

    /// A field, and what follows a colon after it. An undeclared name ends where the rest `fits`.
    fn split<'a>(
        &self,
        spelling: &'a str,
        fits: impl Fn(&str) -> bool,
    ) -> (&'a str, Option<&'a str>) {
        let mut splits =
            spelling.match_indices(':').map(|(at, _)| (&spelling[..at], Some(&spelling[at + 1..])));
        let declared = [(spelling, None)]
            .into_iter()
            .chain(splits.clone().rev())
            .find(|it| self.declares(it.0));
        declared.or_else(|| splits.find(|it| it.1.is_some_and(&fits))).unwrap_or((spelling, None))
    }
}

impl SortKey {
    pub fn new(Sort { field, .. }: &Sort, reader: &FieldReader) -> Result<Self> {
        let distance = field.strip_prefix("distance(").and_then(|it| it.strip_suffix(')'));
        match (&**field, distance) {
            _ if reader.declares(field) => reader.comparable(field).map(Self::Column),
            (SCORE_NAME, _) => Ok(Self::Score),
            (KEY_NAME, _) => Ok(Self::Key),
            (_, None) => reader.comparable(field).map(Self::Column),
            (_, Some(arguments)) => {
                let wrong = || {
                    invalid(format!(
                        "{field:.80?} is not distance(FIELD, LAT, LON), of a geo field"
                    ))
                };
                let [lon, lat, name] = Vec::from_iter(arguments.rsplitn(3, ',').map(str::trim))[..]
                else {
                    return Err(wrong());
                };
                let column = Some(reader.column(name)?)
                    .filter(|it| it.kind == Some(FieldKind::Geo))
                    .ok_or_else(wrong)?;
                let (lat, lon) = lat.parse().ok().zip(lon.parse().ok()).ok_or_else(wrong)?;
                Ok(Self::Distance(column, Point::new(lat, lon)?))
            }
        }
    }
}

impl Facet {
    /// `FIELD[:PERIOD | :FROM..TO,...][:unfiltered]`
    pub fn new(spelling: &str, reader: &FieldReader) -> Result<Self> {
        let rest = spelling.strip_suffix(":unfiltered").filter(|_| !reader.declares(spelling));
        let (field, buckets) = reader.split(rest.unwrap_or(spelling), |it| {
            it.contains("..") || it.parse::<Period>().is_ok()
        });
        let column = reader.comparable(field)?;
        let buckets = match buckets {
            None => Buckets::Values,
            Some(ranges) if ranges.contains("..") => {
                limits::check("ranges of a facet", ranges.split(',').count(), limits::MAX_FIELDS)?;
                let range = |it: &str| {
                    Ok((
                        it.to_owned(),
                        range(it, &column)
                            .map_err(|error| error.context(format_args!("range {it:?}")))?,
                    ))
                };
                Buckets::Ranges(ranges.split(',').map(str::trim).map(range).collect::<Result<_>>()?)
            }
            Some(period) if column.kind == Some(FieldKind::Time) => {
                Buckets::Periods(period.parse()?)
            }
            Some(_) => {
                return Err(invalid(format!(
                    "field {field:?} is not a time, so its facet takes only ranges, as in {field}:..10,10.."
                )));
            }
        };
        Ok(Self { field: field.to_owned(), column, buckets, is_unfiltered: rest.is_some() })
    }
}

/// It holds its start, and not its end.
fn range(spelling: &str, column: &Column) -> Result<ValueRange> {
    let form = |text: &str| {
        let number = text
            .parse()
            .ok()
            .filter(|_| !matches!(column.kind, Some(FieldKind::Keyword | FieldKind::Time)));
        (!text.is_empty())
            .then(|| column.form_of(&number.map_or_else(|| text.into(), Value::Number)))
            .transpose()
    };
    let (from, to) = spelling
        .split_once("..")
        .ok_or_else(|| invalid("expected FROM..TO, of which either may be left out"))?;
    let (from, to) = (form(from)?, form(to)?);
    let (least, most) = column.comparable_with(from.as_ref().or(to.as_ref()).map_or(&[], |it| it));
    Ok((from.map_or(least, Bound::Included), to.map_or(most, Bound::Excluded)))
}

impl Boost {
    /// Ages count from the snapshot, so that the search can be repeated there.
    pub fn new(spelling: &str, reader: &FieldReader, snapshot: Timestamp) -> Result<Self> {
        let (field, setting) = reader.split(spelling, |it| it.parse::<f64>().is_ok());
        let column = reader.numeric(field)?;
        let wrong = |form: &str| invalid(format!("a boost by {field:?} is {field}{form}"));
        let curve = if column.kind == Some(FieldKind::Time) {
            let wrong =
                || wrong(":HALF_LIFE[@TIME], as in 30d; on a source clock it needs the TIME");
            let setting = setting.ok_or_else(wrong)?;
            let (half_life, now) = match setting.split_once('@') {
                Some((half_life, now)) => (half_life, Time::parse(now).map(|it| it.0 as f64)),
                None => (
                    setting,
                    (snapshot >= FIRST_REAL_TIME || snapshot == Timestamp::ZERO)
                        .then_some(snapshot.0 as f64),
                ),
            };
            let half_life = humantime::parse_duration(half_life).ok().filter(|it| !it.is_zero());
            Curve::Decay {
                half_life: half_life.ok_or_else(wrong)?.as_nanos() as f64,
                now: now.ok_or_else(wrong)?,
            }
        } else {
            let factor = setting
                .map_or(Some(1.0), |it| it.parse().ok())
                .filter(|it| (0.0..=1e3).contains(it));
            Curve::Logarithm {
                factor: factor.ok_or_else(|| wrong("[:FACTOR], with a factor from 0 to 1,000"))?,
            }
        };
        Ok(Self { field: field.to_owned(), column, curve })
    }

    /// Never below 1, which is also what a row with no value gets.
    pub fn factor(&self, form: &[u8]) -> f64 {
        1.0 + match (&self.curve, self.column.number(form)) {
            (_, None) => 0.0,
            (Curve::Logarithm { factor }, Some(number)) => factor * number.max(0.0).ln_1p(),
            (Curve::Decay { half_life, now }, Some(time)) => {
                (-(now - time).abs() / half_life).exp2()
            }
        }
    }
}
