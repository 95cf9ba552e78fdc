//! A Parquet value as JSON, with nothing rounded.

use base64::{Engine, prelude::BASE64_STANDARD};
use esker_client::{FieldKind, Result};
use esker_json::{invalid, string};
use jiff::SignedDuration;
use npyz::half::f16;
use parquet::{
    basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical},
    data_type::{ByteArray, Int96},
    schema::types::ColumnDescriptor,
};
use serde_json::value::RawValue;

use super::{
    error::damaged,
    hint::{Hint, Writer},
    pandas::Period,
};
use crate::{
    decimal::{Calendar, DAY, MICROSECOND, MILLISECOND, decimal},
    spelling::Spelling,
};

/// 1970-01-01, as INT96 counts days.
const INT96_EPOCH: i128 = 2_440_588;
/// 1582-10-15.
const GREGORIAN_START: i128 = -141_427 * DAY;

pub enum PhysicalValue {
    Bool(bool),
    Int32(i32),
    Int64(i64),
    Int96(Int96),
    Float(f32),
    Double(f64),
    Bytes(ByteArray),
}

#[derive(Clone, Copy)]
pub enum ValueType {
    Plain,
    Bool,
    Unsigned,
    Int128 {
        is_signed: bool,
    },
    Decimal {
        scale: i32,
    },
    Time(Clock),
    /// With its unit in nanoseconds.
    Duration(i128),
    Interval,
    Period(Period),
    Text,
    Json,
    Uuid,
    Half,
}

/// How a column counts time.
#[derive(Clone, Copy)]
pub struct Clock {
    calendar: Calendar,
    /// In nanoseconds.
    unit: i128,
    /// Whether the largest count and its negative stand for the infinities.
    has_infinity: bool,
    /// Whether the least count is pandas's "not a time".
    has_nat: bool,
    /// Whether days before the Gregorian calendar began were counted in the Julian.
    is_julian: bool,
}

impl ValueType {
    /// A hint counts only where it fits what the column stores: tools copy footers without care.
    pub fn of(column: &ColumnDescriptor, hint: &Hint, writer: &Writer) -> Result<Self> {
        Ok(match (hint, Self::declared(column, hint, writer), column.physical_type()) {
            (Hint::Duration(unit), Self::Plain, Physical::INT64) => Self::Duration(*unit),
            (Hint::TimeIsDuration, Self::Time(clock), _)
                if clock.calendar == Calendar::TimeOfDay =>
            {
                Self::Duration(clock.unit)
            }
            (Hint::Period(frequency), Self::Plain, Physical::INT64) => {
                Self::Period(Period::of(frequency)?)
            }
            (&Hint::Int128 { is_signed }, Self::Plain, Physical::FIXED_LEN_BYTE_ARRAY) => {
                Self::Int128 { is_signed }
            }
            (Hint::Bool, Self::Plain, Physical::INT32) => Self::Bool,
            (Hint::Text, Self::Plain, Physical::BYTE_ARRAY) => Self::Text,
            (_, declared, _) => declared,
        })
    }

    /// Newer files have logical types, and older ones only converted types.
    fn declared(column: &ColumnDescriptor, hint: &Hint, writer: &Writer) -> Self {
        use ConvertedType as Old;
        let nanoseconds = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => MILLISECOND,
            TimeUnit::MICROS => MICROSECOND,
            TimeUnit::NANOS => 1,
        };
        let is_int96 = column.physical_type() == Physical::INT96;
        let time = |calendar, unit| {
            Self::Time(Clock {
                calendar,
                unit,
                // In nanoseconds the largest count is in 2262, and is pandas's `Timestamp.max`.
                has_infinity: calendar != Calendar::TimeOfDay && (unit > 1 || writer.is_duckdb),
                has_nat: writer.is_fastparquet,
                is_julian: if is_int96 { writer.has_julian_int96 } else { writer.has_julian_dates },
            })
        };
        let zoned = |is_utc| if is_utc { Calendar::Instant } else { Calendar::Local };
        let hinted = zoned(!matches!(hint, Hint::Local));
        match (column.logical_type_ref(), column.converted_type()) {
            _ if is_int96 => time(hinted, 1),
            (Some(LogicalType::Timestamp(it)), _) => {
                time(zoned(it.is_adjusted_to_u_t_c), nanoseconds(&it.unit))
            }
            (Some(LogicalType::Time(it)), _) => time(Calendar::TimeOfDay, nanoseconds(&it.unit)),
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::Half,
            (_, Old::UTF8 | Old::ENUM) => Self::Text,
            (_, Old::JSON) => Self::Json,
            (_, Old::DECIMAL) => Self::Decimal { scale: column.type_scale() },
            (_, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64) => Self::Unsigned,
            (_, Old::DATE) => time(Calendar::Date, DAY),
            (_, Old::TIME_MILLIS) => time(Calendar::TimeOfDay, MILLISECOND),
            (_, Old::TIME_MICROS) => time(Calendar::TimeOfDay, MICROSECOND),
            (_, Old::TIMESTAMP_MILLIS) => time(hinted, MILLISECOND),
            (_, Old::TIMESTAMP_MICROS) => time(hinted, MICROSECOND),
            (_, Old::INTERVAL) => Self::Interval,
            _ => Self::Plain,
        }
    }

    /// A float that is not finite comes out as `NaN`, `inf` or `-inf`.
    pub fn json(self, value: PhysicalValue, spelling: &Spelling) -> Result<String> {
        match (self, value) {
            (_, PhysicalValue::Bool(truth)) => Ok(truth.to_string()),
            (_, PhysicalValue::Float(number)) => Ok(format!("{number:?}")),
            (_, PhysicalValue::Double(number)) => Ok(format!("{number:?}")),
            (Self::Unsigned, PhysicalValue::Int32(number)) => {
                Ok(number.cast_unsigned().to_string())
            }
            (_, PhysicalValue::Int32(number)) => {
                self.json_of_integer(number.into(), i32::MAX.into())
            }
            (_, PhysicalValue::Int64(number)) => self.json_of_integer(number, i64::MAX),
            (Self::Time(clock), PhysicalValue::Int96(time)) => clock.spell_int96(time, spelling),
            (_, PhysicalValue::Int96(_)) => Err(damaged()),
            (_, PhysicalValue::Bytes(bytes)) => self.json_of_bytes(bytes.data()),
        }
    }

    fn json_of_integer(self, number: i64, largest: i64) -> Result<String> {
        match self {
            Self::Bool => Ok((number != 0).to_string()),
            Self::Unsigned => Ok(number.cast_unsigned().to_string()),
            Self::Decimal { scale } => decimal(&number.to_be_bytes(), scale),
            Self::Time(Clock { has_nat: true, .. }) | Self::Duration(_) if number == i64::MIN => {
                Ok("null".to_owned())
            }
            Self::Time(clock) if clock.has_infinity && number == largest => Ok(string("infinity")),
            Self::Time(clock) if clock.has_infinity && number <= -largest => {
                Ok(string("-infinity"))
            }
            Self::Time(clock) => clock.spell(i128::from(number) * clock.unit),
            Self::Duration(unit) => {
                Ok(format!("\"{}\"", SignedDuration::from_nanos_i128(i128::from(number) * unit)))
            }
            Self::Period(period) => period.spell(number),
            _ => Ok(number.to_string()),
        }
    }

    fn json_of_bytes(self, bytes: &[u8]) -> Result<String> {
        let text = || str::from_utf8(bytes).map_err(|_| invalid("the text is not UTF-8"));
        match self {
            Self::Text => text().map(string),
            Self::Json => serde_json::from_str::<&RawValue>(text()?)
                .map(|json| json.get().to_owned())
                .map_err(|cause| invalid(format!("not valid JSON: {cause}"))),
            Self::Decimal { scale } => decimal(bytes, scale),
            Self::Half => {
                let number = f16::from_le_bytes(array(bytes)?);
                Ok(format!("{:?}", number.to_f32()))
            }
            // Unlike a decimal, polars writes it with its low byte first.
            Self::Int128 { is_signed: true } => Ok(i128::from_le_bytes(array(bytes)?).to_string()),
            Self::Int128 { is_signed: false } => Ok(u128::from_le_bytes(array(bytes)?).to_string()),
            Self::Interval => Ok(interval(array(bytes)?)),
            Self::Uuid => {
                let hex = format!("{:032x}", u128::from_be_bytes(array(bytes)?));
                Ok(string(&[0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-")))
            }
            _ => Ok(string(&BASE64_STANDARD.encode(bytes))),
        }
    }
}

impl Clock {
    fn spell(self, nanoseconds: i128) -> Result<String> {
        if self.is_julian && nanoseconds < GREGORIAN_START {
            return Err(invalid(
                "Spark wrote this time before 1582-10-15 in its legacy calendar, which cannot be \
                 read; write the file with the rebase modes CORRECTED",
            ));
        }
        self.calendar.spell(nanoseconds)
    }

    fn spell_int96(self, time: Int96, spelling: &Spelling) -> Result<String> {
        // Both parts are signed: for a time before 1970, pyarrow may count back from the next day.
        let [low, high, day] = [0, 1, 2].map(|part| time.data()[part]);
        let within_day = i128::from(high.cast_signed()) << 32 | i128::from(low);
        let json = self.spell((i128::from(day.cast_signed()) - INT96_EPOCH) * DAY + within_day)?;
        if self.calendar == Calendar::Instant || !spelling.has_timezone() {
            return Ok(json);
        }
        let local = json.trim_matches('"');
        spelling.json(FieldKind::Time, local).map_err(|why| why.about(local))
    }
}

/// ISO 8601, from counts of months, days and milliseconds.
fn interval(bytes: [u8; 12]) -> String {
    let [months, days, milliseconds] =
        [0, 1, 2].map(|it| u32::from_le_bytes(bytes.as_chunks().0[it]));
    let span = SignedDuration::from_millis(milliseconds.into()).to_string();
    let part = |count, unit| if count == 0 { String::new() } else { format!("{count}{unit}") };
    let time = if milliseconds == 0 && (months, days) != (0, 0) { "" } else { &span["P".len()..] };
    format!("\"P{}{}{time}\"", part(months, 'M'), part(days, 'D'))
}

fn array<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| damaged())
}
