//! Counters and observed-remove sets, as the textbook has them: nothing is ever forgotten.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Body;

const LOCAL: &str = "this collection";

/// An author and a number, which together name one addition to a set.
pub type Tag = (&'static str, u64);

#[derive(Clone, Debug, PartialEq)]
pub enum Crdt {
    /// For each author, all that it has added and all that it has taken away.
    Counter(BTreeMap<&'static str, (u64, u64)>),
    Set {
        added: BTreeSet<(&'static str, Tag)>,
        removed: BTreeSet<Tag>,
    },
}

#[derive(Clone, Debug)]
pub enum CrdtStep {
    Increment(i64),
    Add(Vec<&'static str>),
    Remove(Vec<&'static str>),
    /// Another author's delta, or its whole state.
    Join {
        theirs: Crdt,
        is_resync: bool,
    },
}

impl CrdtStep {
    /// `None` if `state` is of the other kind.
    pub fn apply(&self, state: Option<&Crdt>) -> Option<Crdt> {
        let mut state = state.cloned().unwrap_or_else(|| match self {
            Self::Increment(_) | Self::Join { theirs: Crdt::Counter(_), .. } => {
                Crdt::Counter(BTreeMap::new())
            }
            _ => Crdt::Set { added: BTreeSet::new(), removed: BTreeSet::new() },
        });
        match (self, &mut state) {
            (&Self::Increment(by), Crdt::Counter(totals)) => {
                let (added, taken) = totals.entry(LOCAL).or_default();
                *if by < 0 { taken } else { added } += by.unsigned_abs();
            }
            (Self::Add(members), Crdt::Set { added, .. }) => {
                for member in members {
                    added.insert((member, (LOCAL, added.len() as u64)));
                }
            }
            (Self::Remove(members), Crdt::Set { added, removed }) => {
                removed.extend(added.iter().filter(|it| members.contains(&it.0)).map(|it| it.1));
            }
            (Self::Join { theirs: Crdt::Counter(theirs), .. }, Crdt::Counter(totals)) => {
                for (author, (added, taken)) in theirs {
                    let ours = totals.entry(author).or_default();
                    *ours = (ours.0.max(*added), ours.1.max(*taken));
                }
            }
            (
                Self::Join { theirs: Crdt::Set { added: more, removed: fewer }, .. },
                Crdt::Set { added, removed },
            ) => {
                added.extend(more);
                removed.extend(fewer);
            }
            _ => return None,
        }
        Some(state)
    }

    pub fn to_json(&self) -> Body {
        Body::of(&match self {
            Self::Increment(by) => json!({"increment": by}),
            Self::Add(members) => json!({"add": members}),
            Self::Remove(members) => json!({"remove": members}),
            Self::Join { theirs, is_resync: false } => json!({"delta": theirs.to_json()}),
            Self::Join { theirs, is_resync: true } => json!({"resync": theirs.to_json()}),
        })
    }
}

impl Crdt {
    /// What a read shows.
    pub fn body(&self) -> Body {
        Body::of(&match self {
            Self::Counter(totals) => {
                let net = |&(added, taken): &(u64, u64)| added as i64 - taken as i64;
                json!({"counter": totals.values().map(net).sum::<i64>()})
            }
            Self::Set { added, removed } => {
                let standing = added.iter().filter(|(_, tag)| !removed.contains(tag));
                json!({"set": BTreeSet::from_iter(standing.map(|it| it.0))})
            }
        })
    }

    fn to_json(&self) -> Value {
        match self {
            Self::Counter(totals) => json!({"counter": totals}),
            Self::Set { added, removed } => {
                let mut members = BTreeMap::<_, Vec<_>>::new();
                for (member, tag) in added.iter().filter(|(_, tag)| !removed.contains(tag)) {
                    members.entry(member).or_default().push(tag);
                }
                let mut seen = BTreeMap::<_, Vec<_>>::new();
                for (author, number) in added.iter().map(|it| &it.1).chain(removed) {
                    seen.entry(author).or_default().push([number, number]);
                }
                json!({"set": {"members": members, "seen": seen}})
            }
        }
    }
}
