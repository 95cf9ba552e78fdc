//! Numbers and times that files store as scaled integers, written out exactly.

use esker_client::Result;
use esker_json::invalid;
use esker_model::Time;
use num_bigint::{BigInt, Sign};

/// PostgreSQL's limits. Turning bytes into digits takes quadratic time.
const MAX_SCALE: u32 = 16_383;
const MAX_BYTES: usize = 64 << 10;

/// A big-endian two's complement integer, divided by 10 to the power of `scale`.
pub fn decimal(unscaled: &[u8], scale: i32) -> Result<String> {
    if scale.unsigned_abs() > MAX_SCALE || unscaled.len() > MAX_BYTES || unscaled.is_empty() {
        return Err(invalid(format!("{} bytes at scale {scale} are no decimal", unscaled.len())));
    }
    let number = BigInt::from_signed_bytes_be(unscaled);
    let Ok(places @ 1..) = usize::try_from(scale) else {
        return Ok((number * BigInt::from(10).pow(scale.unsigned_abs())).to_string());
    };
    let digits = format!("{:0>width$}", number.magnitude().to_string(), width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Ok(format!("{}{whole}.{fraction}", if number.sign() == Sign::Minus { "-" } else { "" }))
}

pub const MICROSECOND: i128 = 1000;
pub const MILLISECOND: i128 = 1000 * MICROSECOND;
pub const SECOND: i128 = 1000 * MILLISECOND;
pub const DAY: i128 = 86_400 * SECOND;

/// What a number of nanoseconds since 1970 stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Calendar {
    Instant,
    /// What a clock showed, in a zone that is not known.
    Local,
    Date,
    TimeOfDay,
}

impl Calendar {
    /// A JSON string.
    pub fn spell(self, nanoseconds: i128) -> Result<String> {
        let instant = Time(nanoseconds).to_string();
        let local = instant.trim_end_matches('Z');
        let (date, time) = local.split_once('T').unwrap_or((local, ""));
        let text = match (self, nanoseconds) {
            (Self::Instant, _) => &instant,
            (Self::Local, _) => local,
            (Self::Date, _) => date,
            (Self::TimeOfDay, 0..DAY) => time,
            // SQL lets a day end so.
            (Self::TimeOfDay, DAY) => "24:00:00",
            (Self::TimeOfDay, _) => {
                return Err(invalid("the time of day is not between 00:00 and 24:00"));
            }
        };
        Ok(format!("\"{text}\""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_keeps_every_digit() {
        for (unscaled, scale, digits) in [
            (1250, 2, "12.50"),
            (-5, 3, "-0.005"),
            (0, 1, "0.0"),
            (0, -2, "0"),
            (-12, -2, "-1200"),
            (i128::MAX, 38, "1.70141183460469231731687303715884105727"),
        ] {
            assert_eq!(decimal(&unscaled.to_be_bytes(), scale).unwrap(), digits);
        }
        assert!(decimal(&[1], i32::MIN).is_err());
    }
}
