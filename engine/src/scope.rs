//! The documents that a caller may read, if its token is bound to a filter.
//!
//! To such a caller a document exists while it passes the filter. It appears with the version that
//! comes to pass, and is deleted by the one that ceases to. The filter is never joined with the text of
//! the caller's own, so nothing in that can widen it.

use esker_index::{Access, Matches, Read, Work};
use esker_model::{Condition, FieldReader, Filter, KeyRange, Result, Timestamp, Version};

use crate::read::{ReadState, search::with_matches};

/// The filter, in one schema. It fails if that lacks its fields, and so shows nothing.
pub struct Scope<'a> {
    filter: &'a Filter,
    condition: Condition,
    reader: &'a FieldReader,
}

impl<'a> Scope<'a> {
    #[inline]
    pub fn new(filter: Option<&'a Filter>, reader: &'a FieldReader) -> Result<Option<Self>> {
        let Some(filter) = filter else { return Ok(None) };
        let condition =
            Condition::new(filter, reader).map_err(|it| it.context("the token's filter"))?;
        Ok(Some(Self { filter, condition, reader }))
    }

    /// A token's filter cannot ask about vectors.
    pub fn holds(&self, key: &[u8], body: &[u8]) -> bool {
        self.condition.holds_for(self.reader, key, body, None)
    }

    /// The document, if it passes. It must have its body.
    pub fn keep<'v>(
        &self,
        document: Option<Version<'v>>,
        access: Access,
    ) -> Read<Option<Version<'v>>> {
        access.allow(Work::IndexedBytes(document.as_ref().map_or(0, Version::content_bytes)))?;
        Ok(document.filter(|it| it.body.as_deref().is_some_and(|body| self.holds(&it.key, body))))
    }

    /// As [`with_matches`], on a collection that has only the rows of the scope. With `statistics`,
    /// no other row bears on a score.
    pub fn with_matches<T>(
        &self,
        state: &ReadState,
        snapshot: Timestamp,
        (range, filter, range_statistics): (&KeyRange, Option<&Filter>, bool),
        (access, statistics): (Access, bool),
        read: impl FnOnce(Matches<'_>) -> Read<T>,
    ) -> Read<T> {
        access.allow(Work::FilterBytes(filter.map_or(0, |it| it.text.len())))?;
        let own = filter.map(|filter| Condition::new(filter, self.reader)).transpose()?;
        let narrow = |mut matches: Matches<'_>| {
            own.iter().try_for_each(|condition| matches.retain(condition))?;
            matches.retain_keys(range)?;
            read(matches)
        };
        let counted = if statistics && !range_statistics { &KeyRange::all() } else { range };
        with_matches(state, snapshot, (counted, Some(self.filter), false), access, |matches| {
            if statistics { matches.alone(narrow) } else { narrow(matches) }
        })
    }

    /// The part of `range` from the scope's first key to its last, which tells of no other key.
    pub fn span(
        &self,
        state: &ReadState,
        snapshot: Timestamp,
        range: &KeyRange,
        access: Access,
    ) -> Read<Option<KeyRange>> {
        with_matches(state, snapshot, (range, Some(self.filter), false), access, |matches| {
            let end = |reverse| {
                Read::Ok(matches.first_by_key(reverse, 1)?.pop().map(|it| it.key.to_vec()))
            };
            let (Some(first), Some(last)) = (end(false)?, end(true)?) else { return Ok(None) };
            Ok(Some(KeyRange::between(first, KeyRange::beyond(&last, false).start)))
        })
    }
}
