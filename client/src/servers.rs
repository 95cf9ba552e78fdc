//! Which of several daemons a connection should go to. No I/O: it is told what each has answered.
//!
//! Only the addresses that were given are ever tried. One that a daemon names only changes the order.

use std::hash::{BuildHasher, RandomState};

use esker_model::{Membership, Role};

use crate::Address;

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Only the writer will do.
    Changes,
    /// The writer, or while there is none, another.
    Reads,
    /// A follower, or while there is none, another.
    SpreadReads,
}

/// How well a daemon serves a purpose. The later is the better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitness {
    Unfit,
    /// It cannot reach the store. Of writers, the one with the higher epoch may soon again.
    CutOff(u64),
    Fit,
    /// No other is better.
    Best,
}

impl Purpose {
    /// A daemon that has no `membership` has no store, and is its own writer.
    pub fn fitness(self, membership: Option<&Membership>) -> Fitness {
        let Some(&Membership { role, epoch, is_cut_off, .. }) = membership else {
            return Fitness::Best;
        };
        match (self, role, is_cut_off) {
            (_, Role::Superseded, _) | (Self::Changes, Role::Follower, _) => Fitness::Unfit,
            (_, Role::Writer, true) => Fitness::CutOff(epoch),
            (_, Role::Follower, true) => Fitness::CutOff(0),
            (Self::Reads, Role::Follower, _) | (Self::SpreadReads, Role::Writer, _) => Fitness::Fit,
            _ => Fitness::Best,
        }
    }
}

/// The given addresses, in the order in which to try them.
pub struct Servers(Vec<Address>);

impl Servers {
    pub fn new(given: &[Address], is_spread: bool) -> Self {
        let (mut addresses, state) = (given.to_vec(), RandomState::new());
        if is_spread {
            addresses.sort_by_cached_key(|address| state.hash_one(address.to_string()));
        }
        Self(addresses)
    }

    pub fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    pub fn next_untried(&self, tried: &[Address]) -> Option<Address> {
        self.0.iter().find(|address| !tried.contains(address)).cloned()
    }

    /// A daemon has said where the writer is.
    pub fn prefer(&mut self, named: &str) {
        self.0.sort_by_key(|address| !matches!(address, Address::Tcp(it) if it == named));
    }

    /// It has not answered, and must not hold up the search for the others again.
    pub fn defer(&mut self, silent: &Address) {
        self.0.sort_by_key(|address| address == silent);
    }
}
