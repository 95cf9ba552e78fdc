//! Values that several authors change at once: a PN-counter and an observed-remove set.
//!
//! A delta has the type of a state. Joining is commutative, associative and idempotent, so deltas
//! may come in any order, and any number of times.

mod birth;
mod indexed;
mod life;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{birth::Birth, indexed::IndexedSet, life::Life};
use crate::{ErrorCode, Result, limits, schema::invalid};

/// A whole state, or a delta.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Crdt {
    /// For each author, all that it has added and all that it has taken away.
    Counter(BTreeMap<String, (u64, u64)>),
    Set(ObservedSet),
}

/// A removal undoes the additions that its author had seen, and no others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ObservedSet {
    /// Each with its additions that stand, in order. Most have one.
    members: BTreeMap<String, Vec<Addition>>,
    /// For each author, the additions that are known here, standing or not: inclusive spans.
    seen: BTreeMap<String, Vec<(u64, u64)>>,
}

/// An author, and a number that it has not used before in this set.
type Addition = (String, u64);

/// What a batch asks of a CRDT key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CrdtOp {
    Increment(i64),
    Add(Vec<String>),
    Remove(Vec<String>),
    /// Another author's delta.
    Delta(Crdt),
    /// Another author's whole state.
    Resync(Crdt),
    /// A delta or a whole state from a change feed, with the life that it is for.
    #[serde(skip)]
    For(Box<Birth>, Box<Self>),
}

/// The JSON of [`CrdtOp::For`].
#[derive(Serialize, Deserialize)]
struct WithLife<O, B> {
    #[serde(flatten)]
    op: O,
    life: B,
}

impl CrdtOp {
    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct LifeAlone {
            life: Option<serde::de::IgnoredAny>,
        }
        let refuse = |cause| invalid(format!("a CRDT operation: {cause}"));
        if !matches!(serde_json::from_slice(json), Ok(LifeAlone { life: Some(_) })) {
            return serde_json::from_slice(json).map_err(refuse);
        }
        let WithLife { op, life } = serde_json::from_slice(json).map_err(refuse)?;
        Birth::check(&life).map(|()| Self::with_life(op, Some(life)))
    }

    pub fn to_json(&self) -> Vec<u8> {
        let json = match self {
            Self::For(life, op) => serde_json::to_vec(&WithLife { op, life }),
            op => serde_json::to_vec(op),
        };
        json.expect("its maps have string keys")
    }

    pub fn with_life(self, life: Option<Birth>) -> Self {
        match life {
            Some(life) => Self::For(life.into(), self.without_life().0.into()),
            None => self,
        }
    }

    pub fn without_life(self) -> (Self, Option<Birth>) {
        match self {
            Self::For(life, op) => (op.without_life().0, Some(*life)),
            op => (op, None),
        }
    }

    /// What to join into `state` so as to carry the operation out, in the name of `author`.
    pub fn into_delta(self, state: Option<&Crdt>, author: &str) -> Result<Crdt> {
        let blank = match &self {
            Self::For(..) => return self.without_life().0.into_delta(state, author),
            Self::Increment(_) => Crdt::Counter(BTreeMap::new()),
            Self::Add(_) | Self::Remove(_) => Crdt::Set(ObservedSet::default()),
            Self::Delta(given) | Self::Resync(given) => given.blank(),
        };
        match (self, state.unwrap_or(&blank)) {
            (Self::Increment(by), Crdt::Counter(totals)) => {
                let (mut added, mut taken) = totals.get(author).copied().unwrap_or_default();
                let total = if by < 0 { &mut taken } else { &mut added };
                *total = total.checked_add(by.unsigned_abs()).ok_or_else(overflow)?;
                Ok(Crdt::Counter([(author.to_owned(), (added, taken))].into()))
            }
            (Self::Add(members), Crdt::Set(set)) => set.adding(members, author).map(Crdt::Set),
            (Self::Remove(members), Crdt::Set(set)) => Ok(Crdt::Set(set.removing(&members))),
            (Self::Delta(given) | Self::Resync(given), state) if given.kind() == state.kind() => {
                given.checked()
            }
            (_, state) => Err(ErrorCode::WrongKind.with(format!(
                "it holds a {}, and not a {}",
                state.kind(),
                blank.kind()
            ))),
        }
    }
}

impl Crdt {
    pub fn kind(&self) -> &'static str {
        if matches!(self, Self::Counter(_)) { "counter" } else { "set" }
    }

    /// One of another kind takes this one's place.
    pub fn join(&mut self, other: &Self) {
        match (self, other) {
            (Self::Counter(ours), Self::Counter(theirs)) => {
                for (author, &(added, taken)) in theirs {
                    let totals = ours.entry(author.clone()).or_default();
                    *totals = (totals.0.max(added), totals.1.max(taken));
                }
            }
            (Self::Set(ours), Self::Set(theirs)) => ours.join(theirs),
            (ours, theirs) => *ours = theirs.clone(),
        }
    }

    /// What a read shows: `{"counter":3}` or `{"set":["a","b"]}`.
    pub fn body(&self) -> Vec<u8> {
        let value = match self {
            Self::Counter(totals) => {
                let net = |&(added, taken): &(u64, u64)| i128::from(added) - i128::from(taken);
                totals.values().map(net).sum::<i128>().to_string()
            }
            Self::Set(set) => serde_json::Value::from_iter(set.members.keys().cloned()).to_string(),
        };
        format!(r#"{{"{}":{value}}}"#, self.kind()).into_bytes()
    }

    fn blank(&self) -> Self {
        match self {
            Self::Counter(_) => Self::Counter(BTreeMap::new()),
            Self::Set(_) => Self::Set(ObservedSet::default()),
        }
    }

    /// Refuses what no author could have made, and spells the rest in the one canonical way.
    fn checked(mut self) -> Result<Self> {
        let longest_author = match &self {
            Self::Counter(totals) => totals.keys().map(String::len).max(),
            Self::Set(set) => set.seen.keys().map(String::len).max(),
        };
        limits::check("bytes in an author", longest_author.unwrap_or(0), limits::MAX_NAME_BYTES)?;
        if let Self::Set(set) = &mut self {
            if set.seen.values().flatten().any(|(first, last)| first > last) {
                return Err(invalid("a span of a set's additions ends before it starts"));
            }
            set.tidy();
            if !set.members.values().flatten().all(|addition| set.has_seen(addition)) {
                return Err(invalid("a set has a member whose addition is not among those seen"));
            }
        }
        Ok(self)
    }
}

impl ObservedSet {
    /// Its members that `other` lacks.
    pub fn members_beyond(&self, other: &Self) -> Vec<String> {
        self.members.keys().filter(|it| !other.members.contains_key(*it)).cloned().collect()
    }

    /// The new additions take the place of the members' earlier ones, which keeps the state small.
    fn adding(&self, members: Vec<String>, author: &str) -> Result<Self> {
        let mut delta = self.removing(&members);
        let mut number = self.seen.get(author).and_then(|it| it.last()).map_or(0, |span| span.1);
        for member in members {
            number = number.checked_add(1).ok_or_else(overflow)?;
            delta.members.insert(member, [(author.to_owned(), number)].into());
            delta.seen.entry(author.to_owned()).or_default().push((number, number));
        }
        delta.tidy();
        Ok(delta)
    }

    fn removing(&self, members: &[String]) -> Self {
        let mut delta = Self::default();
        for (author, number) in members.iter().filter_map(|it| self.members.get(it)).flatten() {
            delta.seen.entry(author.clone()).or_default().push((*number, *number));
        }
        delta.tidy();
        delta
    }

    fn join(&mut self, other: &Self) {
        for (member, additions) in &mut self.members {
            let theirs = other.members.get(member);
            additions.retain(|it| !other.has_seen(it) || theirs.is_some_and(|of| of.contains(it)));
        }
        for (member, additions) in &other.members {
            let fresh: Vec<_> = additions.iter().filter(|it| !self.has_seen(it)).cloned().collect();
            self.members.entry(member.clone()).or_default().extend(fresh);
        }
        for (author, spans) in &other.seen {
            self.seen.entry(author.clone()).or_default().extend(spans);
        }
        self.tidy();
    }

    fn has_seen(&self, (author, number): &Addition) -> bool {
        let spans = self.seen.get(author).map_or(&[][..], Vec::as_slice);
        spans.get(spans.partition_point(|span| span.1 < *number)).is_some_and(|it| it.0 <= *number)
    }

    /// Sorts the additions, sorts and joins the spans, and drops whatever is empty.
    fn tidy(&mut self) {
        self.members.retain(|_, additions| {
            additions.sort_unstable();
            additions.dedup();
            !additions.is_empty()
        });
        self.seen.retain(|_, spans| {
            spans.sort_unstable();
            spans.dedup_by(|next, kept| {
                let touches = next.0 <= kept.1.saturating_add(1);
                kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
                touches
            });
            !spans.is_empty()
        });
    }
}

fn overflow() -> crate::Error {
    ErrorCode::LimitExceeded.with("an author's running total would pass 2^64")
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn apply(state: &mut Option<Crdt>, op: CrdtOp, author: &str) -> Crdt {
        let delta = op.into_delta(state.as_ref(), author).unwrap();
        state.get_or_insert_with(|| delta.blank()).join(&delta);
        delta
    }

    fn members(names: &str) -> Vec<String> {
        names.chars().map(String::from).collect()
    }

    #[test]
    fn an_addition_outlives_a_removal_that_had_not_seen_it() {
        let (mut here, mut there) = (None, None);
        let first = apply(&mut here, CrdtOp::Add(members("xy")), "here");
        apply(&mut there, CrdtOp::Delta(first), "there");
        let removal = apply(&mut there, CrdtOp::Remove(members("xy")), "there");
        apply(&mut here, CrdtOp::Add(members("x")), "here");
        apply(&mut here, CrdtOp::Delta(removal), "here");
        assert_eq!(here.unwrap().body(), br#"{"set":["x"]}"#);
    }

    #[test]
    fn a_counter_sums_its_authors_and_refuses_the_other_kind() {
        let mut state = None;
        apply(&mut state, CrdtOp::Increment(5), "a");
        apply(&mut state, CrdtOp::Increment(-7), "b");
        assert_eq!(state.as_ref().unwrap().body(), br#"{"counter":-2}"#);
        let error = CrdtOp::Add(members("x")).into_delta(state.as_ref(), "a").unwrap_err();
        assert_eq!(error.code(), ErrorCode::WrongKind);
    }

    proptest! {
        #[test]
        fn deltas_give_one_state_in_any_order_and_any_number_of_times(
            steps in vec((0..3usize, 0..3u8, "[a-d]{1,2}"), 1..20),
            picks in vec(any::<prop::sample::Index>(), 0..40),
        ) {
            let (mut replicas, mut deltas) = ([None, None, None], Vec::<Crdt>::new());
            for (author, kind, names) in steps {
                let op = match (kind, deltas.last()) {
                    (0, Some(last)) => CrdtOp::Delta(last.clone()),
                    (1, _) => CrdtOp::Remove(members(&names)),
                    _ => CrdtOp::Add(members(&names)),
                };
                deltas.push(apply(&mut replicas[author], op, &author.to_string()));
            }
            let (mut in_order, mut shuffled) = (None, None);
            for state in replicas.into_iter().flatten() {
                apply(&mut in_order, CrdtOp::Resync(state), "");
            }
            for delta in picks.iter().map(|pick| pick.get(&deltas)).chain(deltas.iter().rev()) {
                apply(&mut shuffled, CrdtOp::Delta(delta.clone()), "");
            }
            prop_assert_eq!(in_order, shuffled);
        }
    }
}
