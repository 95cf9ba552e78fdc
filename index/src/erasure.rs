//! Finds what a set holds of keys that have been erased: their versions, the late copies of them in
//! commit notes, and rows that it has dropped from files which it still has.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    iter,
};

use esker_model::{
    Annotation, COMMIT_NOTE_KEY, CommitNote, KeyRange, Timestamp, pace::give_way_at,
};
use fixedbitset::FixedBitSet;

use crate::{
    Access, Columns, Documents, ExtentSet, Garbage, Read, Run, Source, set::contents::dead_hash,
};

/// The versions that some erasures remove.
pub trait Erased {
    /// No such version has a key outside these.
    fn ranges(&self) -> &[KeyRange];

    fn covers(&self, key: &[u8], commit_ts: Timestamp) -> bool;
}

impl ExtentSet {
    /// Their ordinals, even where a branch has cut them off. For helper threads.
    pub fn erased_rows(&self, erased: &dyn Erased) -> Read<FixedBitSet> {
        let (mut rows, access) =
            (FixedBitSet::with_capacity(self.version_count() as usize), Access::Helper);
        for range in erased.ranges() {
            for rank in self.ranks(range, access)? {
                give_way_at(rank as usize);
                let key = self.key(rank, access)?.joined();
                for ordinal in
                    iter::once(rank).chain(self.past_ordinals(&(rank..rank + 1), access)?)
                {
                    if erased.covers(
                        &key,
                        self.record(ordinal, access)?.commit_ts().min(self.window().last),
                    ) {
                        rows.insert(ordinal as usize);
                    }
                }
            }
        }
        Ok(rows)
    }
}

impl Garbage {
    /// `None` if no file of the set holds anything of them. For helper threads.
    pub fn of_erasure(set: &ExtentSet, erased: &dyn Erased) -> Read<Option<Self>> {
        let (dropped, rewritten) = (set.erased_rows(erased)?, without_losers(set, erased)?);
        // A dropped row is known only by the hash of its key, which tells nothing of a range.
        let hashes: Option<HashSet<_>> =
            erased.ranges().iter().map(|it| it.as_key().map(dead_hash)).collect();
        let dead = set.dead_rows()?.into_iter();
        let dead = dead.filter(|[_, hash]| hashes.as_ref().is_none_or(|it| it.contains(hash)));
        let mut tainted: BTreeSet<_> = dead.map(|[file, _]| file as u32).collect();
        for ordinal in dropped.ones().map(|it| it as u32).chain(rewritten.keys().copied()) {
            tainted.extend(set.located(ordinal)?.1.filter(|at| at.form != 0).map(|at| at.file));
        }
        let is_clean = dropped.is_clear() && rewritten.is_empty() && tainted.is_empty();
        Ok((!is_clean).then(|| Self {
            dropped,
            rewritten,
            tainted: Some(tainted),
            ..Self::default()
        }))
    }
}

fn without_losers(set: &ExtentSet, erased: &dyn Erased) -> Read<BTreeMap<u32, Vec<u8>>> {
    let (mut rewritten, access) = (BTreeMap::new(), Access::Helper);
    let notes = set.ranks(&KeyRange::only(COMMIT_NOTE_KEY), access)?;
    for ordinal in notes.clone().chain(set.past_ordinals(&notes, access)?) {
        give_way_at(ordinal as usize);
        let version = set.version_at(ordinal, Columns::Body, access)?;
        let mut note = CommitNote::decode(version.note.as_deref())?;
        let commit_ts = version.id.commit_ts.min(set.window().last);
        if note.losers.extract_if(.., |it| erased.covers(&it.key, commit_ts)).count() > 0 {
            rewritten.insert(ordinal, postcard::to_stdvec(&note).expect("a vector grows"));
        }
    }
    Ok(rewritten)
}
