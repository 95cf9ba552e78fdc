//! The stated limits. Input past one is refused before any work is done for it.

use crate::{ErrorCode, Result};

pub const MAX_KEY_BYTES: usize = 1024;
pub const MAX_BODY_BYTES: usize = 16 << 20;
pub const MAX_FRAME_BYTES: usize = 64 << 20;
/// The first frame of a connection, which anybody may send.
pub const MAX_HELLO_BYTES: usize = 4 << 10;
pub const MAX_BATCH_OPS: usize = 100_000;
/// Rows in a page, and keys in one get.
pub const MAX_PAGE_ROWS: usize = 10_000;
/// Each of a namespace, and the name of a collection, a pin or a field.
pub const MAX_NAME_BYTES: usize = 128;
/// With `-follower` after it, it still makes a name.
pub const MAX_READER_ID_BYTES: usize = 119;
/// Of one connection.
pub const MAX_HOLDS: usize = 16;
pub const MAX_PINS: usize = 1024;
/// Of JSON, and of a filter.
pub const MAX_JSON_DEPTH: usize = 64;
/// Declared in a collection, or selected or faceted by one read.
pub const MAX_FIELDS: usize = 256;
pub const MAX_KEYWORD_BYTES: usize = 8 << 10;
/// The distinct words and values in the declared fields of one document. Indexing takes a few
/// hundred bytes for each. It holds for new documents only: format 1 had no such limit.
pub const MAX_DOCUMENT_TERMS: usize = 100_000;
/// The distinct paths in one document of a dynamic collection.
pub const MAX_DOCUMENT_PATHS: usize = 1000;
/// An undeclared string is put in order by so many of its bytes. Equality is of all of it.
pub const MAX_ORDERED_BYTES: usize = 256;
pub const MAX_DIMENSIONS: usize = 4096;
/// Declared in a collection.
pub const MAX_VECTORS: usize = 16;
pub const MAX_SPARSE_VALUES: usize = 65_536;
/// Of a commit.
pub const MAX_MESSAGE_BYTES: usize = 1024;
/// That one erasure names, or that its filter matches.
pub const MAX_ERASED_KEYS: usize = 1_000_000;
/// Each of a filter's text, its parameters, and the text of a search.
pub const MAX_FILTER_BYTES: usize = 1 << 20;
pub const MAX_COMPARISONS: usize = 1024;
pub const MAX_FILTER_VALUES: usize = 10_000;
/// Distinct terms in the text of a search.
pub const MAX_QUERY_TERMS: usize = 1024;
/// The words of one query that get typos, and those that are prefixes. Any more are taken as they are.
pub const MAX_FUZZY_WORDS: usize = 32;
pub const MAX_PREFIXES: usize = 16;
/// The terms that one word with a typo may stand for.
pub const MAX_CORRECTIONS: usize = 50;
/// On one side of a rule, and for one word of a query.
pub const MAX_SYNONYMS: usize = 64;
/// Of all the rules of a collection.
pub const MAX_SYNONYM_BYTES: usize = 512 << 10;
/// Of all of a collection's labels, with their names.
pub const MAX_LABEL_BYTES: usize = 64 << 10;
/// The texts and vectors that one search fuses.
pub const MAX_RANKINGS: usize = 16;
/// Each of the keys of a sort, the boosts of a search, and the fields that it highlights.
pub const MAX_SEARCH_CLAUSES: usize = 16;
/// Of a `LIKE` that is more than a prefix.
pub const MAX_PATTERN_BYTES: usize = 256;
/// Hits of a search, over all of its pages.
pub const MAX_SEARCH_DEPTH: usize = 10_000;
pub const MAX_RANGE_DELETES: usize = 1024;
/// Of a source clock.
pub const MAX_PARTITIONS: usize = 1024;
/// Of a collection: the partitions of all its streams, and the origins that it has copied from.
pub const MAX_SOURCES: usize = 4096;
/// The clients whose writes a collection can recognise when they are sent again, those writes, and
/// how many of them one client may have unanswered.
pub const MAX_REMEMBERED_CLIENTS: usize = 4096;
pub const MAX_REMEMBERED_WRITES: usize = 32_768;
pub const MAX_AWAITED_WRITES: usize = 8192;
/// That a source or an author gives.
pub const MAX_TIMESTAMP: u64 = u64::MAX - (1 << 60);
/// Bulk loads that are open on a collection.
pub const MAX_LOADS: usize = 16;
pub const MAX_CHUNKS: usize = 100_000;
/// Physical collections that a name keeps beside the one that it points to.
pub const MAX_FORMER_COLLECTIONS: usize = 64;
/// Of one source.
pub const MAX_VIEWS: usize = 16;
pub const MAX_EFFORT: usize = 1000;

#[inline]
pub fn check_key(key: &[u8]) -> Result<()> {
    if key.is_empty() {
        return Err(ErrorCode::InvalidArgument.with("a key cannot be empty"));
    }
    check("bytes in a key", key.len(), MAX_KEY_BYTES)
}

pub fn check_page(limit: usize) -> Result<()> {
    if limit == 0 {
        return Err(ErrorCode::InvalidArgument.with("a page needs a limit of at least 1 row"));
    }
    check("rows in a page", limit, MAX_PAGE_ROWS)
}

#[inline]
pub fn check(what: &str, actual: usize, limit: usize) -> Result<()> {
    if actual > limit {
        return Err(ErrorCode::LimitExceeded.with(format!("{actual} {what}; the limit is {limit}")));
    }
    Ok(())
}
