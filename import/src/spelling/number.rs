//! Numbers with signs, groups and either decimal mark. Their digits are kept, never computed.

use esker_client::FieldKind;

use super::{
    error::ValueError,
    settings::{DecimalMark, Spelling},
};

const NOT_A_NUMBER: ValueError =
    ValueError::Invalid("is not a number (--null can make it no value)");

impl Spelling {
    pub(super) fn number(&self, kind: FieldKind, text: &str) -> Result<String, ValueError> {
        let (sign, rest) = match text.strip_prefix(['-', '\u{2212}']) {
            Some(rest) => ("-", rest),
            None => ("", text.strip_prefix('+').unwrap_or(text)),
        };
        let (mantissa, exponent) = rest.split_at(rest.find(['e', 'E']).unwrap_or(rest.len()));
        let (mark, other) = match self.decimal.map_or_else(|| self.guess_mark(kind, rest), Ok)? {
            DecimalMark::Point => ('.', ','),
            DecimalMark::Comma => (',', '.'),
        };
        let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
        let whole = ungroup(whole, other).ok_or(NOT_A_NUMBER)?;
        let is_exponent = exponent.is_empty() || exponent[1..].parse::<i16>().is_ok();
        if !is_digits(fraction) || !is_exponent || whole.len() + fraction.len() == 0 {
            return Err(NOT_A_NUMBER);
        }
        let whole = Some(whole.trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0");
        match kind {
            FieldKind::Int if !exponent.is_empty() => Err(ValueError::Invalid(
                "has an exponent, so a spreadsheet may have rounded it; save it with all its digits",
            )),
            FieldKind::Int if fraction.bytes().any(|digit| digit != b'0') => {
                Err(ValueError::Invalid("is not a whole number"))
            }
            FieldKind::Float if !fraction.is_empty() => {
                Ok(format!("{sign}{whole}.{fraction}{exponent}"))
            }
            _ => Ok(format!("{sign}{whole}{exponent}")),
        }
    }

    fn guess_mark(&self, kind: FieldKind, number: &str) -> Result<DecimalMark, ValueError> {
        let Some(at) = number.rfind(['.', ',']) else { return Ok(DecimalMark::Point) };
        let (before, last, after) = (&number[..at], &number[at..=at], &number[at + 1..]);
        let (mark, other) = if last == "." {
            (DecimalMark::Point, DecimalMark::Comma)
        } else {
            (DecimalMark::Comma, DecimalMark::Point)
        };
        if before.contains(last) {
            return Ok(other);
        }
        let may_group = matches!((before.len(), after.len()), (1..=3, 3))
            && !before.starts_with('0')
            && is_digits(before)
            && is_digits(after);
        let is_usual =
            mark == DecimalMark::Point && kind == FieldKind::Float && !self.distrusts_points;
        if may_group && !is_usual {
            return Err(ValueError::Ambiguous(format!(
                "may be {before}{after} or have three decimals; --decimal point or --decimal comma \
                 names the mark before decimals"
            )));
        }
        Ok(mark)
    }
}

/// Groups have three digits, or two in the middle as in India.
fn ungroup(whole: &str, mark: char) -> Option<String> {
    let groups: Vec<_> = whole.split([mark, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let is_grouped_well = match groups[..] {
        [first, ref middle @ .., last] => {
            let has_ends =
                (1..=3).contains(&first.len()) && !first.starts_with('0') && last.len() == 3;
            has_ends && middle.iter().all(|group| matches!(group.len(), 2 | 3))
        }
        _ => true,
    };
    Some(groups.concat()).filter(|digits| is_grouped_well && is_digits(digits))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use esker_client::FieldKind::{Float, Int};

    use super::*;

    #[test]
    fn a_number_with_one_meaning_keeps_its_digits() {
        for (kind, text, json) in [
            (Int, "+007", "7"),
            (Int, "9,007,199,254,740,993", "9007199254740993"),
            (Int, "12.00", "12"),
            (Int, "\u{2212}1\u{a0}234", "-1234"),
            (Int, "12,34,567", "1234567"),
            (Float, "1.10", "1.10"),
            (Float, "1.234", "1.234"),
            (Float, "-.5E-3", "-0.5E-3"),
            (Float, "5.", "5"),
            (Float, "0,125", "0.125"),
            (Float, "1.234,50", "1234.50"),
            (Float, "1,234.500", "1234.500"),
        ] {
            assert_eq!(Spelling::default().number(kind, text).as_deref(), Ok(json), "{text}");
        }
    }

    #[test]
    fn a_mark_before_three_digits_needs_the_flag() {
        for (kind, text, point, comma) in [
            (Int, "1.000", "1", "1000"),
            (Float, "1,234", "1234", "1.234"),
            (Float, "1.234", "1.234", "1234"),
        ] {
            let read = |decimal| {
                Spelling { decimal, distrusts_points: true, ..Spelling::default() }
                    .number(kind, text)
            };
            assert!(matches!(read(None), Err(ValueError::Ambiguous(_))), "{text}");
            assert_eq!(read(Some(DecimalMark::Point)).unwrap(), point);
            assert_eq!(read(Some(DecimalMark::Comma)).unwrap(), comma);
        }
    }

    #[test]
    fn nothing_is_rounded_or_left_out() {
        for text in
            ["", "-", ".", "1.5", "1.2E+15", "1e", "12 kg", "$5", "(5)", "1,2,3", "1 2", "NaN"]
        {
            assert!(
                matches!(Spelling::default().number(Int, text), Err(ValueError::Invalid(_))),
                "{text}"
            );
        }
    }
}
