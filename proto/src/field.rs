//! Tagged fields: a tag byte, a LEB128 length, and that many bytes.

use esker_model::{Error, ErrorCode, Result, limits};
use serde::{Serialize, de::DeserializeOwned};

/// A daemon may skip a request field whose tag has this bit. Any other unknown field is refused,
/// because ignoring a condition or a filter would give a wrong answer.
const IGNORABLE: u8 = 0x80;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub tag: u8,
    pub bytes: &'a [u8],
}

impl<'a> Field<'a> {
    #[inline]
    pub fn uint(self) -> Result<u64> {
        if self.bytes.len() > 8 {
            return Err(self.invalid("is an integer of more than 8 bytes"));
        }
        Ok(self.bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn uint32(self) -> Result<u32> {
        self.uint()?.try_into().map_err(|_| self.invalid("is an integer of more than 32 bits"))
    }

    pub fn text(self) -> Result<&'a str> {
        str::from_utf8(self.bytes).map_err(|_| self.invalid("is not UTF-8"))
    }

    /// Copies a field that is never long in a valid request.
    pub fn short(self) -> Result<Vec<u8>> {
        limits::check("bytes in a bound, token or option", self.bytes.len(), 64 << 10)?;
        Ok(self.bytes.to_vec())
    }

    pub fn json<T: DeserializeOwned>(self, what: &str) -> Result<T> {
        self.long_json(what, 64 << 10)
    }

    pub fn long_json<T: DeserializeOwned>(self, what: &str, max_bytes: usize) -> Result<T> {
        limits::check(&format!("bytes in {what}"), self.bytes.len(), max_bytes)?;
        serde_json::from_slice(self.bytes)
            .map_err(|cause| ErrorCode::InvalidArgument.with(format!("{what}: {cause}")))
    }

    /// A name, or a path into a body.
    pub fn name(self) -> Result<String> {
        limits::check("bytes in a name", self.bytes.len(), limits::MAX_NAME_BYTES)?;
        self.text().map(str::to_owned)
    }

    pub fn skip_if_ignorable(self) -> Result<()> {
        if self.tag & IGNORABLE == 0 {
            let message = format!("field {:#04x} is not known here", self.tag);
            return Err(ErrorCode::UnknownOperation.with(message));
        }
        Ok(())
    }

    #[cold]
    fn invalid(self, problem: &str) -> Error {
        malformed(format!("field {:#04x} {problem}", self.tag))
    }
}

#[cold]
pub fn malformed(message: impl Into<String>) -> Error {
    ErrorCode::MalformedFrame.with(message)
}

#[inline]
pub fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| malformed(format!("the {name} field is missing")))
}

pub fn saturate(number: u128) -> u64 {
    number.try_into().unwrap_or(u64::MAX)
}

pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn next(&mut self) -> Result<Option<Field<'a>>> {
        let Some((&tag, rest)) = self.0.split_first() else { return Ok(None) };
        let split = split_length(rest).and_then(|(length, rest)| rest.split_at_checked(length));
        let Some((bytes, rest)) = split else {
            return Err(Field { tag, bytes: rest }.invalid("runs past the end of its frame"));
        };
        self.0 = rest;
        Ok(Some(Field { tag, bytes }))
    }
}

/// Four bytes of length reach 256 MiB, which is past the frame limit.
#[inline]
fn split_length(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let mut length = 0;
    for (index, &byte) in bytes.iter().enumerate().take(4) {
        length |= usize::from(byte & 0x7F) << (7 * index);
        if byte < 0x80 {
            return Some((length, &bytes[index + 1..]));
        }
    }
    None
}

pub trait PutField {
    fn put_bytes(&mut self, tag: u8, bytes: &[u8]);

    fn put_json(&mut self, tag: u8, value: &impl Serialize) {
        self.put_bytes(tag, &serde_json::to_vec(value).expect("its maps have string keys"));
    }

    /// A flag that is not set is left out.
    #[inline]
    fn put_flag(&mut self, tag: u8, is_set: bool) {
        if is_set {
            self.put_uint(tag, 1);
        }
    }

    /// Little-endian, without its high zero bytes.
    #[inline]
    fn put_uint(&mut self, tag: u8, number: u64) {
        let length = 8 - number.leading_zeros() as usize / 8;
        self.put_bytes(tag, &number.to_le_bytes()[..length]);
    }
}

impl PutField for Vec<u8> {
    #[inline]
    fn put_bytes(&mut self, tag: u8, bytes: &[u8]) {
        self.push(tag);
        let mut length = bytes.len();
        while length >= 0x80 {
            self.push(length as u8 | 0x80);
            length >>= 7;
        }
        self.push(length as u8);
        self.extend_from_slice(bytes);
    }
}
