//! A large set, arranged so that a change costs in proportion to its own size.
//!
//! A change touches few members. It is carried out on the *part* of the set that has just those,
//! by the code that serves small sets, and has the same effect there as on the whole.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use super::{Addition, Crdt, CrdtOp, ObservedSet};

/// About what an addition takes here, beside the text of its member.
const ADDITION_BYTES: usize = 144;

/// An [`Addition`], with its author as a place in a list.
type Tag = (u32, u64);

#[derive(Default)]
pub struct IndexedSet {
    authors: indexmap::IndexSet<String>,
    by_member: BTreeSet<(Arc<str>, Tag)>,
    by_tag: BTreeSet<(Tag, Arc<str>)>,
    seen: BTreeMap<String, Vec<(u64, u64)>>,
    bytes: usize,
}

impl IndexedSet {
    pub fn new(set: ObservedSet) -> Self {
        let mut indexed = Self::default();
        indexed.insert(set);
        indexed
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }

    /// The part that `ops` can read or change, if they are carried out in any order. `spend` is told
    /// of each member, and may stop it.
    pub fn part<E>(
        &self,
        ops: &[CrdtOp],
        mut spend: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<ObservedSet, E> {
        let mut part = ObservedSet { seen: self.seen.clone(), ..ObservedSet::default() };
        let mut include = |member: &Arc<str>| {
            part.members.insert(member.to_string(), self.additions_of(member));
            spend(member)
        };
        for op in ops {
            match op {
                CrdtOp::Add(names) | CrdtOp::Remove(names) => {
                    // Another author may have put one addition on several members.
                    let tags = names.iter().flat_map(|name| self.tags_of(&name[..].into()));
                    tags.flat_map(|tag| self.holders(tag, tag)).try_for_each(&mut include)?;
                }
                CrdtOp::Delta(Crdt::Set(delta)) => {
                    self.touched_by(delta).try_for_each(&mut include)?
                }
                _ => {}
            }
        }
        Ok(part)
    }

    pub fn join(&mut self, delta: &ObservedSet) {
        let touched: BTreeSet<_> = self.touched_by(delta).cloned().collect();
        let mut part = ObservedSet { seen: mem::take(&mut self.seen), ..ObservedSet::default() };
        for member in touched {
            part.members.insert(member.to_string(), self.additions_of(&member));
            for tag in Vec::from_iter(self.tags_of(&member)) {
                self.by_member.remove(&(Arc::clone(&member), tag));
                self.by_tag.remove(&(tag, Arc::clone(&member)));
                self.bytes -= ADDITION_BYTES + member.len();
            }
        }
        part.join(delta);
        self.insert(part);
    }

    pub fn into_whole(mut self) -> ObservedSet {
        let mut whole = ObservedSet { seen: mem::take(&mut self.seen), ..ObservedSet::default() };
        for (member, tag) in &self.by_member {
            let additions = whole.members.entry(member.to_string());
            additions.or_insert_with(|| Vec::with_capacity(1)).push(self.addition(*tag));
        }
        whole.tidy();
        whole
    }

    /// None of its members may be here.
    fn insert(&mut self, ObservedSet { members, seen }: ObservedSet) {
        self.seen = seen;
        for (member, additions) in members {
            let member: Arc<str> = member.into();
            for (author, number) in additions {
                let tag = (self.authors.insert_full(author).0 as u32, number);
                self.by_member.insert((Arc::clone(&member), tag));
                self.by_tag.insert((tag, Arc::clone(&member)));
                self.bytes += ADDITION_BYTES + member.len();
            }
        }
    }

    /// The members that `delta` names, and those with an addition that it has seen. Some may repeat.
    fn touched_by<'a>(&'a self, delta: &'a ObservedSet) -> impl Iterator<Item = &'a Arc<str>> {
        let tags = delta.members.keys().flat_map(|name| self.tags_of(&name[..].into()));
        let known = delta
            .seen
            .iter()
            .filter_map(|(by, spans)| Some((self.authors.get_index_of(by)?, spans)));
        let spans = known.flat_map(|(by, spans)| {
            spans.iter().map(move |&(first, last)| ((by as u32, first), (by as u32, last)))
        });
        tags.map(|tag| (tag, tag)).chain(spans).flat_map(|(first, last)| self.holders(first, last))
    }

    fn holders(&self, first: Tag, last: Tag) -> impl Iterator<Item = &Arc<str>> {
        let from_first = self.by_tag.range((first, Arc::default())..);
        from_first.take_while(move |(tag, _)| *tag <= last).map(|(_, member)| member)
    }

    fn tags_of<'a>(&'a self, member: &Arc<str>) -> impl Iterator<Item = Tag> + use<'a> {
        let [first, last] = [(0, 0), (u32::MAX, u64::MAX)].map(|tag| (Arc::clone(member), tag));
        self.by_member.range(first..=last).map(|&(_, tag)| tag)
    }

    fn additions_of(&self, member: &Arc<str>) -> Vec<Addition> {
        let mut additions = Vec::from_iter(self.tags_of(member).map(|tag| self.addition(tag)));
        additions.sort_unstable();
        additions
    }

    fn addition(&self, (author, number): Tag) -> Addition {
        (self.authors[author as usize].clone(), number)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn delta_of(op: &CrdtOp, set: &ObservedSet) -> ObservedSet {
        match op.clone().into_delta(Some(&Crdt::Set(set.clone())), "here").unwrap() {
            Crdt::Set(delta) => delta,
            Crdt::Counter(_) => unreachable!(),
        }
    }

    fn any_op() -> impl Strategy<Value = CrdtOp> {
        let names = || vec("[a-f]", 0..3);
        let foreign =
            (names(), "here|far", 1..9u64, 0..4u64).prop_map(|(names, by, first, more)| {
                let members =
                    names.into_iter().map(|it| (it, [(by.clone(), first)].into())).collect();
                let seen = [(by, vec![(first, first + more)])].into();
                CrdtOp::Delta(Crdt::Set(ObservedSet { members, seen }))
            });
        prop_oneof![names().prop_map(CrdtOp::Add), names().prop_map(CrdtOp::Remove), foreign]
    }

    proptest! {
        #[test]
        fn a_batch_does_to_its_part_what_it_does_to_the_whole(batches in vec(vec(any_op(), 1..4), 1..12)) {
            let (mut whole, mut indexed) = (ObservedSet::default(), IndexedSet::default());
            for ops in batches {
                let Ok(part_before) = indexed.part(&ops, |_| Ok::<_, Infallible>(()));
                let (mut part, before) = (part_before.clone(), whole.clone());
                let mut sum = ObservedSet::default();
                for op in &ops {
                    let delta = delta_of(op, &whole);
                    prop_assert_eq!(&delta, &delta_of(op, &part));
                    [&mut whole, &mut part, &mut sum].into_iter().for_each(|it| it.join(&delta));
                }
                prop_assert_eq!(part.members_beyond(&part_before), whole.members_beyond(&before));
                prop_assert_eq!(part_before.members_beyond(&part), before.members_beyond(&whole));
                indexed.join(&sum);
            }
            prop_assert_eq!(indexed.into_whole(), whole);
        }
    }
}
