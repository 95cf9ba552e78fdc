//! Which versions a snapshot shows.
//!
//! An event has happened at a snapshot if its timestamp is at or below it. A version is visible if:
//!
//! 1. Its commit has happened.
//! 2. The commit of its key's next version has not. With 1, this makes it the key's *winner*.
//! 3. It is a put. Tombstones and commit notes have no body.
//! 4. Its expiry has not happened.
//! 5. No range tombstone that covers its key, and that is of a later commit, has happened.
//!
//! A winner that fails 3, 4 or 5 hides its key: an older version never shows through.
//!
//! A get or a scan finds the winner and asks [`is_visible`]. Counts and searches cannot ask about
//! each row, so they apply the same clauses to many rows at once, with the other functions here.
//! nrt/tests/visibility.rs holds all of them to the rule.

use esker_model::{Timestamp, Version};

/// The whole rule, for a key's winner at `snapshot`. `is_covered` says whether any range tombstone
/// [`range_hides`] it.
#[inline]
pub fn is_visible(
    winner: &Version<'_>,
    snapshot: Timestamp,
    is_covered: impl FnOnce() -> bool,
) -> bool {
    is_unexpired_put(winner, snapshot) && !is_covered()
}

/// For a commit, a supersession, an expiry or a range tombstone.
#[inline]
pub fn has_happened(event: Timestamp, snapshot: Timestamp) -> bool {
    event <= snapshot
}

/// Clauses 3 and 4.
#[inline]
pub fn is_unexpired_put(version: &Version<'_>, snapshot: Timestamp) -> bool {
    !has_happened(hidden_from(version), snapshot)
}

/// The first snapshot at which clause 3 or 4 hides the version.
#[inline]
pub fn hidden_from(version: &Version<'_>) -> Timestamp {
    if version.body.is_some() { version.expires_at } else { Timestamp::ZERO }
}

/// Clause 5, for a range tombstone of `deleted_at` that covers the key of a version of `commit_ts`.
#[inline]
pub fn range_hides(deleted_at: Timestamp, commit_ts: Timestamp, snapshot: Timestamp) -> bool {
    commit_ts < deleted_at && has_happened(deleted_at, snapshot)
}
