//! Neighbouring keys, with the prefix that they share stored once.
//!
//! The length of that prefix in two bytes, the width of an end in one, where each key's suffix ends,
//! the prefix, and the suffixes.

use crate::SplitKey;

pub const BLOCK_KEYS: usize = 32;

/// `keys` are in order, and there is at least one.
pub fn encode(keys: &[Vec<u8>], out: &mut Vec<u8>) {
    let shared = keys[0].iter().zip(&keys[keys.len() - 1]).take_while(|(a, b)| a == b).count();
    let total: usize = keys.iter().map(|key| key.len() - shared).sum();
    let width = total.max(1).ilog(256) as usize + 1;
    out.extend(u16::try_from(shared).expect("a key's length fits two bytes").to_le_bytes());
    out.push(width as u8);
    let mut end = 0;
    for key in keys {
        end += key.len() - shared;
        out.extend_from_slice(&end.to_le_bytes()[..width]);
    }
    out.extend_from_slice(&keys[0][..shared]);
    keys.iter().for_each(|key| out.extend_from_slice(&key[shared..]));
}

#[derive(Clone, Copy)]
pub struct KeyBlock<'a> {
    width: usize,
    ends: &'a [u8],
    prefix: &'a [u8],
    suffixes: &'a [u8],
}

impl<'a> KeyBlock<'a> {
    /// Of so many keys. `None` if it is cut short.
    #[inline]
    pub fn parse(bytes: &'a [u8], count: usize) -> Option<Self> {
        let (&[low, high, width], rest) = bytes.split_first_chunk()?;
        let (ends, rest) = rest.split_at_checked(count * usize::from(width))?;
        let (prefix, suffixes) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
        Some(Self { width: width.into(), ends, prefix, suffixes })
    }

    #[inline]
    pub fn key(self, index: usize) -> Option<SplitKey<'a>> {
        let end =
            |index: usize| match *self.ends.get(index * self.width..(index + 1) * self.width)? {
                [low] => Some(usize::from(low)),
                [low, high] => Some(u16::from_le_bytes([low, high]).into()),
                [low, middle, high] => Some(u32::from_le_bytes([low, middle, high, 0]) as usize),
                _ => None,
            };
        let start = if index == 0 { 0 } else { end(index - 1)? };
        Some(SplitKey { prefix: self.prefix, suffix: self.suffixes.get(start..end(index)?)? })
    }
}
