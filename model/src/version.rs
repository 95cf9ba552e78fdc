//! One state of one key, and the rule that says whether a snapshot shows it.

use std::borrow::Cow;

use crate::Timestamp;

/// Names a version for good, wherever flushes and merges move it. Ids sort in commit order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VersionId {
    pub commit_ts: Timestamp,
    /// The version's place among those of its commit.
    pub position: u32,
}

impl VersionId {
    /// Above the ids of `commit_ts`, and not above any later one.
    pub fn after(commit_ts: Timestamp) -> Self {
        Self { commit_ts, position: u32::MAX }
    }

    /// Not above any id of `commit_ts`.
    pub fn first_of(commit_ts: Timestamp) -> Self {
        Self { commit_ts, position: 0 }
    }

    /// The last commit that has no id from this one on.
    pub fn whole_before(self) -> Timestamp {
        if self.position == u32::MAX { self.commit_ts } else { self.commit_ts.previous() }
    }

    /// They sort as the ids do.
    pub fn to_bytes(self) -> [u8; 12] {
        let number = u128::from(self.commit_ts.0) << 32 | u128::from(self.position);
        *number.to_be_bytes().last_chunk().expect("16 is more than 12")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (commit_ts, position) = bytes.split_first_chunk()?;
        let position = u32::from_be_bytes(position.try_into().ok()?);
        Some(Self { commit_ts: Timestamp(u64::from_be_bytes(*commit_ts)), position })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version<'a> {
    pub id: VersionId,
    pub key: Cow<'a, [u8]>,
    /// `None` in a tombstone.
    pub body: Option<Cow<'a, [u8]>>,
    /// All its vectors, as [`bundle`](crate::bundle) has them. Only beside a body.
    pub vector: Option<Cow<'a, [u8]>>,
    /// An encoded [`Note`](crate::Note), or a [`CommitNote`](crate::CommitNote).
    pub note: Option<Cow<'a, [u8]>>,
    /// [`Timestamp::MAX`] if it never expires.
    pub expires_at: Timestamp,
}

impl<'a> Version<'a> {
    pub fn tombstone(id: VersionId, key: &'a [u8]) -> Self {
        Self {
            id,
            key: key.into(),
            body: None,
            vector: None,
            note: None,
            expires_at: Timestamp::MAX,
        }
    }

    #[inline]
    pub fn expiry(&self) -> Option<Timestamp> {
        Some(self.expires_at).filter(|&at| at != Timestamp::MAX)
    }

    /// Of its body, vector and note.
    #[inline]
    pub fn content_bytes(&self) -> usize {
        self.body.iter().chain(&self.vector).chain(&self.note).map(|part| part.len()).sum()
    }
}
