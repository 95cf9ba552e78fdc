//! What a version may hold beside its document. A read of a document looks at it only if it is partial.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Author, Birth, Crdt, Error, ErrorCode, KeyRange, Life, Result, Timestamp, Version};

/// The key of a commit's [`CommitNote`]. No document can have it.
pub const COMMIT_NOTE_KEY: &[u8] = b"";
/// Stands for the body of a [`Partial`] version. It gives the indexes nothing.
pub const PARTIAL_BODY: &[u8] = b"{}";

/// Of a version of a document.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// `None` stands for the collection itself, with the commit's timestamp as its clock.
    pub author: Option<Author>,
    /// The latest author of what it holds, if that is later than the author of its commit, or if
    /// the commit has only restated it.
    pub outranked_by: Option<Author>,
    pub crdt: Option<CrdtNote>,
    // The members below are stored after the others, and only if they are not the defaults.
    /// The key holds what it held before. Its commit wrote it again, to keep it from being hidden.
    #[serde(skip)]
    pub is_restated: bool,
    /// A CRDT without them has one life, which began with the latest author of this version.
    #[serde(skip)]
    pub lives: Option<Box<Lives>>,
    #[serde(skip)]
    pub partial: Option<Box<Partial>>,
}

/// Of a version of a large set that holds only its change. Its body is [`PARTIAL_BODY`], and the state
/// in its note is empty. The true ones follow from the key's versions back to a whole one, its base.
///
/// Each of those was visible when the next was committed, and all are of one life.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partial {
    pub base: Timestamp,
    /// One for the version that follows the base.
    pub depth: u32,
    /// How much more the partial versions may weigh before a whole one is due.
    pub credit_bytes: u64,
    /// The members that have come and gone, so that a body takes no state to make.
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

/// The lives of a CRDT, in the form that takes the least room.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lives {
    /// One, whose state is the version's. Deletes of the key up to `forgotten` may be unknown.
    One { birth: Birth, expiry: Option<(Author, Timestamp)>, forgotten: Timestamp },
    /// In the order of their births. The version's delta is for the one at `changed`.
    Several { lives: Vec<Life>, changed: usize, forgotten: Timestamp },
}

impl Note {
    /// The note of `version`, if that is partial. Few others take a look at their note to tell.
    #[inline]
    pub fn if_partial(version: &Version<'_>) -> Result<Option<Self>> {
        if version.note.is_none() || version.body.as_deref() != Some(PARTIAL_BODY) {
            return Ok(None);
        }
        Ok(Some(Self::decode(version.note.as_deref())?).filter(|note| note.partial.is_some()))
    }

    /// The latest of those who have had a hand in the version, unless that is the collection itself.
    pub fn rank(&self) -> Option<&Author> {
        self.outranked_by.as_ref().or(self.author.as_ref())
    }

    /// Of its CRDT, which the note keeps when compaction makes an expired version a tombstone.
    pub fn expiry(&self) -> Option<Timestamp> {
        match self.lives.as_deref()? {
            Lives::One { expiry, .. } => expiry.as_ref().map(|&(_, at)| at),
            Lives::Several { lives, .. } => Life::shown(lives)?.expiry.map(|(_, at)| at),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrdtNote {
    pub state: Crdt,
    /// `None` after a resync.
    pub delta: Option<Crdt>,
    /// Whether the commit deleted the key before it changed it.
    pub restarts: bool,
    /// The latest author who has put or deleted the key. Lives that began earlier have ended.
    pub since: Option<Author>,
}

/// What a commit did that is no version of any one document.
///
/// It is stored as the note of a tombstone of [`COMMIT_NOTE_KEY`], so it passes through the WAL,
/// deltas, sets and merges like any version, and no read shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitNote {
    /// Range tombstones. They hide versions of earlier commits, and none of this one.
    pub deleted_ranges: Vec<KeyRange>,
    /// Alone, it is the author of a bulk load at this commit, whose rows name none.
    pub author: Option<Author>,
    /// Replicated revisions that came too late to win, and so are history alone.
    pub losers: Vec<Loser>,
    /// On a source clock, when the frontier came to this commit.
    pub server_time: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loser {
    pub key: Vec<u8>,
    /// `None` in a delete.
    pub body: Option<Vec<u8>>,
    pub vector: Option<Vec<u8>>,
    pub expires_at: Timestamp,
    pub crdt: Option<CrdtNote>,
}

/// Stored in postcard's format. The default is stored as no note at all.
pub trait Annotation: Default + PartialEq + Serialize + DeserializeOwned {
    fn encode(&self) -> Option<Vec<u8>> {
        (*self != Self::default()).then(|| postcard::to_stdvec(self).expect("a vector grows"))
    }

    fn decode(bytes: Option<&[u8]>) -> Result<Self> {
        bytes.map_or(Ok(Self::default()), postcard::from_bytes).map_err(unreadable)
    }
}

impl Annotation for Note {
    fn encode(&self) -> Option<Vec<u8>> {
        let encoded = match (self.is_restated, &self.lives, &self.partial) {
            _ if *self == Self::default() => return None,
            (false, None, None) => postcard::to_stdvec(self),
            (is_restated, lives, None) => postcard::to_stdvec(&(self, is_restated, lives)),
            (is_restated, lives, Some(it)) => postcard::to_stdvec(&(self, is_restated, lives, it)),
        };
        Some(encoded.expect("a vector grows"))
    }

    fn decode(bytes: Option<&[u8]>) -> Result<Self> {
        let Some(bytes) = bytes else { return Ok(Self::default()) };
        let (mut note, mut rest): (Self, _) =
            postcard::take_from_bytes(bytes).map_err(unreadable)?;
        if !rest.is_empty() {
            ((note.is_restated, note.lives), rest) =
                postcard::take_from_bytes(rest).map_err(unreadable)?;
        }
        if !rest.is_empty() {
            note.partial = Some(postcard::from_bytes(rest).map_err(unreadable)?);
        }
        Ok(note)
    }
}

impl Annotation for CommitNote {}

fn unreadable(cause: postcard::Error) -> Error {
    ErrorCode::UnsupportedFormat.with(format!("the note of a version: {cause}"))
}
