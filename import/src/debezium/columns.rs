//! Decodes the columns that Debezium does not send as what they are: decimals, times, JSON, and
//! MySQL's booleans.

use base64::{Engine, prelude::BASE64_STANDARD};
use esker_client::{FieldKind, Result};
use esker_json::{self as json, Members, invalid};
use serde::Deserialize;
use serde_json::{Number, value::RawValue};

use super::types::{Type, Types};
use crate::{
    decimal::{Calendar, DAY, MICROSECOND, MILLISECOND, decimal},
    mapping::Mapping,
};

/// What the connector makes of PostgreSQL's `infinity` and `-infinity`: in microseconds, in
/// milliseconds, in days, in a snapshot's days, and then as the text of a timestamp and of a date.
const INFINITIES: [[&str; 2]; 6] = [
    ["9223372036825200000", "-9223372036832400000"],
    ["9223372036825200", "-9223372036832400"],
    ["-2147472692", "-2147472691"],
    ["-622191234", "-625821272"],
    [r#""+294247-01-10T04:00:25.2Z""#, r#""-290308-12-21T19:59:27.6Z""#],
    [r#""-5877611-06-21Z""#, r#""-5877611-06-22Z""#],
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct VariableScale {
    /// A program that has written the JSON anew may have made it 3.0.
    scale: f64,
    value: String,
}

#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub types: &'a Types,
    pub mapping: &'a Mapping,
}

impl Columns<'_> {
    /// A JSON object. The row must be compact.
    pub fn decode_where(
        self,
        row: &Members<'_>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<String> {
        let wanted = row.iter().filter(|(name, _)| is_wanted(name));
        let decoded = wanted.map(|(name, value)| Ok((name, self.decode(name, value.get())?)));
        Ok(json::object(decoded.collect::<Result<Vec<_>>>()?))
    }

    pub fn is_placeholder(self, json: &str) -> bool {
        self.mapping.options.debezium.placeholder.matches(json)
    }

    pub fn decode(self, name: &str, json: &str) -> Result<String> {
        if json == "null" || self.is_placeholder(json) || !self.mapping.uses(name) {
            return Ok(json.to_owned());
        }
        let described = self.types.of(name).map(|it| it.items.as_deref().unwrap_or(it));
        let column =
            Column { name, described, kind: self.mapping.kind_of(name), mapping: self.mapping };
        column.decode(json).map_err(|error| error.context(format_args!("column {name:?}")))
    }
}

struct Column<'a> {
    name: &'a str,
    /// In an array, the type of its elements.
    described: Option<&'a Type>,
    kind: Option<FieldKind>,
    mapping: &'a Mapping,
}

impl Column<'_> {
    fn decode(&self, json: &str) -> Result<String> {
        let is_json = self.logical_name() == "Json";
        match (json.as_bytes()[0], self.kind) {
            (b'[', _) => self.list(json),
            (b'{', _) => match json::parse_object(json) {
                Ok(VariableScale { scale, value }) if scale.fract() == 0.0 => {
                    from_base64(&value, scale as i32)
                }
                _ => Ok(json.to_owned()),
            },
            (b'"', _) if let Some(scale) = self.scale() => {
                from_base64(&json::unquote(json)?, scale)
            }
            (b'"', kind) if is_json && kind.is_some() || self.mapping.leads_into(self.name) => {
                self.parsed(json)
            }
            (b'"', Some(FieldKind::Int | FieldKind::Float)) => self.number(&json::unquote(json)?),
            (_, Some(FieldKind::Time)) => self.time(json),
            (_, Some(FieldKind::Bool)) if json == "0" || json == "1" => {
                Ok((json == "1").to_string())
            }
            _ => Ok(json.to_owned()),
        }
    }

    fn list(&self, json: &str) -> Result<String> {
        let is_vector = self.mapping.options.vector_field.as_deref() == Some(self.name);
        // A vector is long, and nearly always plain numbers.
        if self.kind.is_none() && !json.contains('"') {
            return Ok(json.to_owned());
        }
        let each = Self { kind: self.kind.or(is_vector.then_some(FieldKind::Float)), ..*self };
        let elements: Vec<&RawValue> = serde_json::from_str(json).expect("it is a JSON list");
        let elements = elements.iter().map(|element| each.decode(element.get()));
        Ok(format!("[{}]", elements.collect::<Result<Vec<_>>>()?.join(",")))
    }

    fn logical_name(&self) -> &str {
        self.described.map_or("", Type::logical_name)
    }

    fn scale(&self) -> Option<i32> {
        let flagged = || self.mapping.options.debezium.scales.iter().find(|it| it.0 == self.name);
        self.described.map_or_else(|| flagged().map(|it| it.1), Type::scale)
    }

    /// JSON comes within a string. A field of strings takes that as it is, unless it holds strings.
    fn parsed(&self, json: &str) -> Result<String> {
        let text = json::unquote(json)?;
        let fits = match self.kind {
            Some(FieldKind::Text | FieldKind::Keyword) => {
                serde_json::from_str::<Option<String>>(&text).is_ok()
                    || serde_json::from_str::<Vec<Option<String>>>(&text).is_ok()
            }
            _ => serde_json::from_str::<&RawValue>(&text).is_ok(),
        };
        if fits { compact(&text) } else { Ok(json.to_owned()) }
    }

    /// As `decimal.handling.mode=string` sends it.
    fn number(&self, text: &str) -> Result<String> {
        let (name, spelling) = (self.name, &self.mapping.options.spelling);
        let may_be_base64 = self.described.is_none() && BASE64_STANDARD.decode(text).is_ok();
        let why = match (text.parse::<Number>().is_ok(), may_be_base64) {
            _ if spelling.is_null(text) => return Ok("null".to_owned()),
            (true, true) if !spelling.unquote => format!(
                "is ambiguous with no schema: --scale {name}=N reads it as a decimal in base64 with \
                 N places, and --unquote as the number that it spells"
            ),
            (true, _) => return Ok(text.to_owned()),
            (false, true) => format!(
                "is not a number; if it is a decimal in base64, --scale {name}=N gives its places"
            ),
            (false, false) => "is not a finite number (--null can make it no value)".to_owned(),
        };
        Err(invalid(format!("{:?} {why}", format!("{text:.60}"))))
    }

    fn time(&self, json: &str) -> Result<String> {
        if let Some([positive, _]) = INFINITIES.iter().find(|pair| pair.contains(&json)) {
            return Ok(json::string(if json == *positive { "infinity" } else { "-infinity" }));
        }
        // `time.precision.mode=isostring` puts a Z on dates and local times too.
        if let Some(start) = json.strip_suffix("Z\"") {
            let is_local = self.logical_name() == "IsoTimestamp"
                && self.mapping.options.spelling.has_timezone();
            if is_local || !start.contains(':') {
                return Ok(format!("{start}\""));
            }
        }
        let (calendar, unit) = match self.logical_name() {
            "Date" => (Calendar::Date, DAY),
            "Timestamp" => (Calendar::Local, MILLISECOND),
            "MicroTimestamp" => (Calendar::Local, MICROSECOND),
            "NanoTimestamp" => (Calendar::Local, 1),
            _ => return Ok(json.to_owned()),
        };
        match json.parse::<i64>() {
            Ok(count) => calendar.spell(i128::from(count) * unit),
            Err(_) => Ok(json.to_owned()),
        }
    }
}

pub fn compact(json: &str) -> Result<String> {
    Ok(String::from_utf8(json::compact(json)?).expect("it was text"))
}

fn from_base64(text: &str, scale: i32) -> Result<String> {
    let bytes = BASE64_STANDARD.decode(text);
    decimal(
        &bytes.map_err(|_| invalid(format!("{:?} is not base64", format!("{text:.60}"))))?,
        scale,
    )
}
