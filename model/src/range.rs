//! Ranges of keys, in bytewise order.

use serde::{Deserialize, Serialize};

use crate::{Result, limits};

/// The keys from `start` up to, but not including, `end`. The default holds every key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn between(start: impl Into<Vec<u8>>, end: impl Into<Vec<u8>>) -> Self {
        Self { start: start.into(), end: Some(end.into()) }
    }

    pub fn prefix(prefix: impl Into<Vec<u8>>) -> Self {
        let start = prefix.into();
        let end = start.iter().rposition(|&byte| byte != 0xFF).map(|last| {
            let mut end = start[..=last].to_vec();
            end[last] += 1;
            end
        });
        Self { start, end }
    }

    pub fn only(key: &[u8]) -> Self {
        Self::between(key, [key, &[0]].concat())
    }

    /// Its one key, if it can hold no other.
    pub fn as_key(&self) -> Option<&[u8]> {
        self.end.as_deref()?.strip_suffix(&[0]).filter(|&key| key == self.start)
    }

    /// The keys that a scan reaches after `key`.
    pub fn beyond(key: &[u8], reverse: bool) -> Self {
        if reverse {
            Self::between([], key)
        } else {
            Self { start: [key, &[0]].concat(), end: None }
        }
    }

    pub fn is_all(&self) -> bool {
        self.start.is_empty() && self.end.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.end.as_ref().is_some_and(|end| *end <= self.start)
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        *self.start <= *key && self.end.as_deref().is_none_or(|end| key < end)
    }

    pub fn intersection(self, other: Self) -> Self {
        let end = self.end.into_iter().chain(other.end).min();
        Self { start: self.start.max(other.start), end }
    }

    pub fn check_limits(&self) -> Result<()> {
        Self::check_bound(self.start.len().max(self.end.as_ref().map_or(0, Vec::len)))
    }

    /// A bound may be one byte longer than a key, so that it can name the successor of any key.
    pub(crate) fn check_bound(bytes: usize) -> Result<()> {
        limits::check("bytes in a range's bound", bytes, limits::MAX_KEY_BYTES + 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select};

    use super::*;

    fn edgy_bytes() -> impl Strategy<Value = Vec<u8>> {
        vec(select(&[0x00, 0x01, 0xFE, 0xFF][..]), 0..4)
    }

    proptest! {
        #[test]
        fn prefix_ranges_hold_the_keys_that_start_so(
            a in edgy_bytes(), b in edgy_bytes(), key in edgy_bytes()
        ) {
            let (with_a, with_b) = (KeyRange::prefix(a.clone()), KeyRange::prefix(b.clone()));
            prop_assert_eq!(with_a.contains(&key), key.starts_with(&a));
            let with_both = with_a.intersection(with_b);
            prop_assert_eq!(with_both.contains(&key), key.starts_with(&a) && key.starts_with(&b));
        }
    }
}
