//! The change feed: a commit a line, however large, written piece by piece.

use esker_client::{
    Author, Birth, Change, CollectionId, Commit, Crdt, CrdtOp, Page, Result, Row, Timestamp,
};
use esker_model::{Vector, bundle};
use schemars::JsonSchema;
use serde::Serialize;
use std::{collections::BTreeMap, mem};

use crate::{
    bytes::{Body, Key, RangeJson},
    members::string,
    parse::invalid,
    rows::RowFormat,
};

/// How far a reading of the feed has got.
#[derive(Serialize)]
pub struct ThroughJson {
    pub through: Timestamp,
}

/// How a commit is written out. A [`RowFormat`] writes it as JSON.
pub trait CommitLayout {
    fn begin(&self, commit: &Commit, is_snapshot: bool, out: &mut Vec<u8>);
    fn change(&self, change: &Change, is_first: bool, out: &mut Vec<u8>) -> Result<()>;
    fn end(&self, commit_ts: Timestamp, out: &mut Vec<u8>);
}

/// Joins the pieces of each commit, which may come in several pages.
#[derive(Clone, Default)]
pub struct CommitWriter {
    /// The commit that has begun and not ended.
    open: Option<Timestamp>,
    /// It has had no change yet.
    is_bare: bool,
    /// The next piece is of a snapshot.
    is_snapshot: bool,
}

impl CommitWriter {
    pub fn is_whole(&self) -> bool {
        self.open.is_none()
    }

    /// A page of a snapshot, as part of one commit that puts all its documents. It must be written next.
    /// `id` is the collection's.
    pub fn snapshot_piece(&mut self, page: Page, id: CollectionId) -> Commit {
        self.is_snapshot = true;
        let setting = |row: Row| {
            let (vector, Row { key, body, state, expires_at, .. }) = (row.bundle(), row);
            match state {
                Some(state) => {
                    Change::Crdt { key, op: CrdtOp::Resync(state).to_json(), expires_at }
                }
                None => Change::Put { key, body, vector, expires_at },
            }
        };
        Commit {
            commit_ts: page.snapshot,
            author: Author { clock: page.snapshot, origin: id.to_string() },
            attribution: Default::default(),
            more: page.continuation.is_some(),
            changes: page.rows.into_iter().map(setting).collect(),
        }
    }

    /// With these pieces, every commit up to `through` is whole.
    pub fn write(
        &mut self,
        layout: &impl CommitLayout,
        pieces: &[Commit],
        through: Timestamp,
    ) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        let is_snapshot = mem::take(&mut self.is_snapshot);
        // An empty snapshot has its line too, since it says that there is nothing.
        let is_shown =
            |it: &&Commit| !it.changes.is_empty() || is_snapshot && it.commit_ts > Timestamp::ZERO;
        for piece in pieces.iter().filter(is_shown) {
            if self.open != Some(piece.commit_ts) {
                if let Some(ended) = self.open.replace(piece.commit_ts) {
                    layout.end(ended, &mut out);
                }
                layout.begin(piece, is_snapshot, &mut out);
                self.is_bare = true;
            }
            for change in &piece.changes {
                layout.change(change, mem::take(&mut self.is_bare), &mut out)?;
            }
        }
        if let Some(ended) = self.open.take_if(|open| *open <= through) {
            layout.end(ended, &mut out);
        }
        Ok(out)
    }
}

impl CommitLayout for RowFormat {
    fn begin(&self, commit: &Commit, is_snapshot: bool, out: &mut Vec<u8>) {
        let Commit { commit_ts, author, attribution, .. } = commit;
        let (origin, clock) = (string(&author.origin), author.clock);
        out.extend(
            format!(r#"{{"commit_ts":"{commit_ts}","origin":{origin},"author_clock":"{clock}""#)
                .bytes(),
        );
        for (name, text) in [("who", &attribution.who), ("message", &attribution.message)] {
            text.iter()
                .for_each(|text| out.extend(format!(r#","{name}":{}"#, string(text)).bytes()));
        }
        out.extend(if is_snapshot { r#","snapshot":true"# } else { "" }.bytes());
        out.extend(br#","ops":["#);
    }

    #[inline]
    fn change(&self, change: &Change, is_first: bool, out: &mut Vec<u8>) -> Result<()> {
        out.extend((!is_first).then_some(b','));
        serde_json::to_writer(out, &OpJson::of(change, *self)?).expect("it has only string keys");
        Ok(())
    }

    fn end(&self, _: Timestamp, out: &mut Vec<u8>) {
        out.extend(b"]}\n");
    }
}

// A commit is written piece by piece, so this type only gives the schema of its line.
#[derive(Serialize, JsonSchema)]
pub struct CommitJson<'a> {
    commit_ts: Timestamp,
    origin: &'a str,
    author_clock: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    who: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    /// The line puts every document of a snapshot, and says nothing of what was deleted before
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<bool>,
    ops: Vec<OpJson<'a>>,
}

/// As `esker write` takes it.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum OpJson<'a> {
    Put {
        put: Key,
        #[serde(flatten)]
        body: Body<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        vector: Option<Vec<f32>>,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        vectors: BTreeMap<String, Vector>,
        #[serde(skip_serializing_if = "Option::is_none")]
        expires_at: Option<Timestamp>,
    },
    Delete {
        delete: Key,
    },
    DeleteRange {
        delete_range: RangeJson,
    },
    EraseRange {
        erase_range: RangeJson,
    },
    Join {
        join: Key,
        #[serde(flatten)]
        joined: Joined,
        #[serde(skip_serializing_if = "Option::is_none")]
        life: Option<Birth>,
        #[serde(skip_serializing_if = "Option::is_none")]
        expires_at: Option<Timestamp>,
    },
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Joined {
    Delta(Crdt),
    State(Crdt),
}

impl<'a> OpJson<'a> {
    fn of(change: &'a Change, format: RowFormat) -> Result<Self> {
        Ok(match change {
            Change::Put { key, body, vector, expires_at } => {
                let (vector, vectors) = vector.as_deref().map(bundle::decode).unwrap_or_default();
                Self::Put {
                    put: Key::of(key),
                    body: format.body(body),
                    vector,
                    vectors,
                    expires_at: *expires_at,
                }
            }
            Change::Erase(range) => Self::EraseRange { erase_range: RangeJson::of(range) },
            Change::Delete { key } => Self::Delete { delete: Key::of(key) },
            Change::DeleteRange(range) => Self::DeleteRange { delete_range: RangeJson::of(range) },
            Change::Crdt { key, op, expires_at } => {
                let (op, life) = CrdtOp::parse(op)?.without_life();
                let joined = match op {
                    CrdtOp::Resync(state) => Joined::State(state),
                    CrdtOp::Delta(delta) => Joined::Delta(delta),
                    _ => return Err(invalid("a commit holds a CRDT operation that reads")),
                };
                Self::Join { join: Key::of(key), joined, life, expires_at: *expires_at }
            }
        })
    }
}
