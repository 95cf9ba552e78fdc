//! The lives of a counter or a set.
//!
//! A life begins with a change to a key that holds no counter or set, and every later change names
//! the life that it is for. A put or a delete ends the lives that began before it, with all their
//! changes. A key has several lives when collections began one each before they heard of the others.
//! They are read as one, but stored apart, since a late delete may fall between their births.

use serde::{Deserialize, Serialize};

use super::{Birth, Crdt};
use crate::{Author, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    pub birth: Birth,
    pub state: Crdt,
    /// The latest author who has given it an expiry, and that expiry.
    pub expiry: Option<(Author, Timestamp)>,
}

impl Life {
    /// What a read shows of `lives`, which are in the order of their births.
    ///
    /// A life takes the place of the earlier ones if it is of another kind, or if they had expired.
    pub fn shown(lives: &[Self]) -> Option<Self> {
        let (first, later) = lives.split_first()?;
        Some(later.iter().fold(first.clone(), |mut shown, life| {
            if shown.expires_at() <= life.birth.by.clock {
                return life.clone();
            }
            shown.join(&life.state, life.expiry.clone());
            shown
        }))
    }

    pub fn expires_at(&self) -> Timestamp {
        self.expiry.as_ref().map_or(Timestamp::MAX, |&(_, at)| at)
    }

    /// Takes in a change. False if it had it already.
    pub fn join(&mut self, delta: &Crdt, expiry: Option<(Author, Timestamp)>) -> bool {
        let (before, is_later) = (self.state.clone(), expiry > self.expiry);
        self.state.join(delta);
        self.expiry = self.expiry.take().max(expiry);
        is_later || self.state != before
    }
}
