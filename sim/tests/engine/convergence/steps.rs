//! Operations of every kind, on so few keys that they keep meeting.

use std::time::Duration;

use esker_model::{Action, Expiry, Op};
use fastrand::Rng;
use serde_json::json;

pub const KEYS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

#[derive(Debug)]
pub struct Step {
    kind: Kind,
    key: &'static str,
    /// A body, a patch, a CRDT operation, a filter or the end of a range.
    text: String,
    expiry: Expiry,
}

#[derive(Debug)]
enum Kind {
    Put,
    Delete,
    Patch,
    DeleteRange,
    DeleteWhere,
    Crdt,
}

impl Step {
    pub fn batch(rng: &mut Rng) -> Vec<Self> {
        (0..rng.usize(1..4)).map(|_| Self::any(rng)).collect()
    }

    pub fn increment(key: &'static str, by: i64) -> Self {
        let text = json!({"increment": by}).to_string();
        Self { kind: Kind::Crdt, key, text, expiry: Expiry::Never }
    }

    /// Merges in the whole state of a counter that another collection has brought to `count`.
    pub fn resync(key: &'static str, count: u8) -> Self {
        let text = json!({"resync": {"counter": {"outsider": [count, 0]}}}).to_string();
        Self { text, ..Self::increment(key, 0) }
    }

    pub fn expiring(self, expiry: Expiry) -> Self {
        Self { expiry, ..self }
    }

    /// A put or a delete.
    pub fn plain(rng: &mut Rng) -> Self {
        let kind = if rng.u8(..3) == 0 { Kind::Delete } else { Kind::Put };
        let expiry = match rng.u8(..10) {
            0 => Expiry::After(Duration::from_millis(rng.u64(..300))),
            1 => Expiry::After(Duration::from_mins(rng.u64(1..200))),
            _ => Expiry::Never,
        };
        let text = json!({"n": rng.u8(..3), "mark": rng.u32(..)}).to_string();
        Self { kind, key: KEYS[rng.usize(..KEYS.len())], text, expiry }
    }

    fn any(rng: &mut Rng) -> Self {
        // With the long member, changes to a set are stored as partial versions.
        let (plain, letter) = (Self::plain(rng), rng.char('p'..='s'));
        let members = [letter.to_string().repeat(if letter == 's' { 3000 } else { 1 })];
        // Most keys are mostly used as one kind, or nearly every batch would be refused.
        let is_counter = (plain.key < "d") != (rng.u8(..10) == 0);
        let (kind, text) = match (rng.u8(..20), is_counter) {
            (0..5, _) => return plain,
            (5, _) => (Kind::Patch, json!({"patched": rng.u32(..)}).to_string()),
            (6, _) => (Kind::DeleteWhere, format!("n = {}", rng.u8(..3))),
            (7 | 8, _) => {
                (Kind::DeleteRange, rng.char('a'..='g').to_string().max(plain.key.into()))
            }
            (9, true) => {
                let state = json!({"counter": {"outsider": [rng.u8(..), 0]}});
                (Kind::Crdt, json!({"resync": state}).to_string())
            }
            (_, true) => (Kind::Crdt, json!({"increment": rng.i32(-9..99)}).to_string()),
            (9..13, false) => (Kind::Crdt, json!({"remove": members}).to_string()),
            (_, false) => (Kind::Crdt, json!({"add": members}).to_string()),
        };
        Self { kind, text, ..plain }
    }

    pub fn as_op(&self) -> Op<'_> {
        let (text, expiry) = (self.text.as_bytes(), self.expiry);
        let action = match self.kind {
            Kind::Put => Action::Put { body: text, vector: None, expiry },
            Kind::Delete => Action::Delete,
            Kind::Patch => Action::Patch { patch: text, vector: None, expiry, must_exist: false },
            Kind::DeleteRange => Action::DeleteRange { end: Some(text) },
            Kind::DeleteWhere => return Op::delete_where(&self.text),
            Kind::Crdt => Action::Crdt { op: text, expiry },
        };
        Op::new(self.key.as_bytes(), action)
    }
}
