//! The change feed as it is printed: a commit a line, however large, written piece by piece.

use esker_client::{Birth, Change, Commit, Crdt, CrdtOp, Result, Timestamp};
use serde::Serialize;

use super::{
    Key, Style,
    bytes::{Body, RangeJson},
    history::spell_range,
    string,
};
use crate::{
    failure::Outcome,
    output::{Output, print_bytes, text},
};

pub struct CommitPrinter {
    is_json: bool,
    style: Style,
    /// The commit whose line has begun and not ended.
    open: Option<Timestamp>,
    out: Vec<u8>,
}

/// As `esker write` takes it.
#[derive(Serialize)]
#[serde(untagged)]
enum OpJson<'a> {
    Put {
        put: Key,
        #[serde(flatten)]
        body: Body<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        vector: Option<Vec<f32>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        expires_at: Option<Timestamp>,
    },
    Delete {
        delete: Key,
    },
    DeleteRange {
        delete_range: RangeJson,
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

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Joined {
    Delta(Crdt),
    State(Crdt),
}

impl CommitPrinter {
    pub fn new(output: Output, style: Style) -> Self {
        Self { is_json: output.is_json(), style, open: None, out: Vec::new() }
    }

    pub fn is_whole(&self) -> bool {
        self.open.is_none()
    }

    /// With these, every commit up to `through` is whole.
    pub fn print(&mut self, pieces: &[Commit], through: Timestamp) -> Outcome {
        for piece in pieces {
            for change in &piece.changes {
                let is_first = self.open != Some(piece.commit_ts);
                if is_first {
                    self.begin(piece);
                }
                if self.is_json {
                    self.out.extend((!is_first).then_some(b','));
                    let op = OpJson::of(change, self.style)?;
                    serde_json::to_writer(&mut self.out, &op).expect("it has only string keys");
                } else {
                    self.out.extend(format!("\n  {}", describe(change)).bytes());
                }
            }
        }
        if self.open <= Some(through) {
            self.end();
        }
        print_bytes(&std::mem::take(&mut self.out))
    }

    fn begin(&mut self, Commit { commit_ts, author, .. }: &Commit) {
        self.end();
        let (origin, clock) = (string(&author.origin), author.clock);
        let start = match self.is_json {
            true => format!(
                r#"{{"commit_ts":"{commit_ts}","origin":{origin},"author_clock":"{clock}","ops":["#
            ),
            false => text::moment(*commit_ts),
        };
        self.out.extend(start.bytes());
        self.open = Some(*commit_ts);
    }

    fn end(&mut self) {
        if self.open.take().is_some() {
            self.out.extend(if self.is_json { &b"]}\n"[..] } else { b"\n" });
        }
    }
}

impl<'a> OpJson<'a> {
    fn of(change: &'a Change, style: Style) -> Result<Self> {
        Ok(match change {
            Change::Put { key, body, vector, expires_at } => Self::Put {
                put: Key::of(key),
                body: style.body(body),
                vector: vector.as_deref().map(|it| esker_model::vector::numbers(it).collect()),
                expires_at: *expires_at,
            },
            Change::Delete { key } => Self::Delete { delete: Key::of(key) },
            Change::DeleteRange(range) => Self::DeleteRange { delete_range: RangeJson::of(range) },
            Change::Crdt { key, op, expires_at } => {
                let (op, life) = CrdtOp::parse(op)?.without_life();
                let joined = match op {
                    CrdtOp::Resync(state) => Joined::State(state),
                    CrdtOp::Delta(delta) => Joined::Delta(delta),
                    _ => return Err(super::invalid("a commit holds a CRDT operation that reads")),
                };
                Self::Join { join: Key::of(key), joined, life, expires_at: *expires_at }
            }
        })
    }
}

fn describe(change: &Change) -> String {
    match change {
        Change::Put { key, body, .. } => {
            format!("put {}  {}", text::printable(key), text::excerpt(body))
        }
        Change::Delete { key } => format!("delete {}", text::printable(key)),
        Change::DeleteRange(range) => format!("delete {}", spell_range(range)),
        Change::Crdt { key, op, .. } => {
            format!("join {}  {}", text::printable(key), text::excerpt(op))
        }
    }
}
