//! Operations on counters and sets. Other authors have few deltas, which so come twice and in
//! any order.

use fastrand::Rng;

use super::pick;
use crate::model::{Blob, Crdt, CrdtStep};

const AUTHORS: [&str; 2] = ["north", "south"];
/// The last makes a set so large that changes to it are stored as partial versions.
const MEMBERS: [&str; 5] = ["", "a", "b\"", "é", LONG_MEMBER];
const LONG_MEMBER: &str = match str::from_utf8(&[b'x'; 2000]) {
    Ok(text) => text,
    Err(_) => unreachable!(),
};

pub fn step(rng: &mut Rng, key: &Blob, state: Option<&Crdt>) -> CrdtStep {
    // A batch may come to an absent key twice, and should then mostly agree with itself.
    let by_key = || key.0.len().is_multiple_of(2) != (rng.u8(..10) == 0);
    let is_counter = state.map(|state| matches!(state, Crdt::Counter(_))).unwrap_or_else(by_key);
    let members = |rng: &mut Rng| (0..rng.usize(..3)).map(|_| pick(rng, &MEMBERS)).collect();
    let tags = |rng: &mut Rng| -> Vec<_> {
        (0..rng.usize(..4)).map(|_| (pick(rng, &AUTHORS), rng.u64(1..9))).collect()
    };
    let theirs = match (is_counter, rng.u8(..3)) {
        (true, 0 | 1) => return CrdtStep::Increment(rng.i64(-5..10)),
        (false, 0) => return CrdtStep::Add(members(rng)),
        (false, 1) => return CrdtStep::Remove(members(rng)),
        (true, _) => Crdt::Counter([(pick(rng, &AUTHORS), (rng.u64(..20), rng.u64(..20)))].into()),
        (false, _) => Crdt::Set {
            added: tags(rng).into_iter().map(|tag| (MEMBERS[tag.1 as usize % 5], tag)).collect(),
            removed: tags(rng).into_iter().collect(),
        },
    };
    CrdtStep::Join { theirs, is_resync: rng.u8(..4) == 0 }
}
