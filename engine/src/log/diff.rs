//! The keys that differ between two snapshots.

use std::{collections::BTreeSet, sync::Arc};

use esker_index::{Access, Chain, ExtentSet, KeyMerge, Read, Run, Source, Work};
use esker_model::{
    Condition, Difference, KeyRange, Timestamp, Version, VersionId, bundle, interrupt,
};

use super::Log;
use crate::scope::Scope;

/// Up to so many versions between two snapshots, their keys are taken from the log.
const MAX_LOGGED_KEYS: usize = 1 << 14;

/// The keys of a range whose versions differ between two snapshots, which `log` must reach.
pub struct Comparison<'a> {
    pub log: Log<'a>,
    pub snapshots: [Timestamp; 2],
    /// One of the two documents must pass it.
    pub condition: Option<&'a Condition>,
    /// A document outside it counts as none.
    pub scope: Option<&'a Scope<'a>>,
}

/// A key's document in each snapshot.
pub type Pair<'a> = [Option<Version<'a>>; 2];

impl Comparison<'_> {
    /// The first `limit` whose content differs, and whether others follow.
    pub fn differences(&self, range: &KeyRange, limit: usize) -> Read<(Vec<Difference>, bool)> {
        let mut found = Vec::new();
        self.walk(range, |key, [before, after]| {
            if !have_same_content(&before, &after) {
                let [from, to] = [before, after].map(|it| Some(it?.id.commit_ts));
                found.push(Difference { key: key.to_vec(), from, to });
            }
            Ok(found.len() <= limit)
        })?;
        let has_more = found.len() > limit;
        found.truncate(limit);
        Ok((found, has_more))
    }

    /// In key order, for as long as `visit` says so.
    pub fn walk(
        &self,
        range: &KeyRange,
        mut visit: impl FnMut(&[u8], Pair<'_>) -> Read<bool>,
    ) -> Read<()> {
        let (Log { state, access, .. }, [from, to]) = (self.log, self.snapshots);
        let (early, late) = (from.min(to), from.max(to));
        access.allow(Work::Unbounded)?;
        let mut compare = |key: &[u8]| {
            interrupt::check()?;
            let pair = self.pair(key)?;
            pair.map_or(Ok(true), |pair| visit(key, pair))
        };
        let sets = state.chain().up_to(late).0;
        let has_deleted_ranges =
            sets.iter().flat_map(|set| set.range_tombstones().iter()).any(|it| it.at > early)
                || state.deltas.iter().any(|delta| delta.has_range_tombstones(late));
        let has_expiries = state.chain().next_expiry(early, access)? <= late
            || state.deltas.iter().any(|delta| delta.may_expire_by(late));
        if !has_deleted_ranges
            && !has_expiries
            && let Some(keys) = self.logged_keys(early, late)?
        {
            for key in keys.iter().filter(|key| range.contains(key)) {
                if !compare(key)? {
                    break;
                }
            }
            return Ok(());
        }

        let mut in_deltas = Vec::new();
        for delta in state.deltas_up_to(late) {
            in_deltas.extend(delta.sorted_runs(access)?);
        }
        let mut runs: Vec<_> = in_deltas.iter().map(|run| run as &dyn Run).collect();
        for set in sets {
            if has_deleted_ranges || changes_between(set, early, late)? {
                runs.push(&**set);
            }
        }
        let mut keys = KeyMerge::new(runs, range, false, access)?;
        while let Some((key, _)) = keys.next_key()?
            && compare(key)?
        {}
        Ok(())
    }

    /// The document that a snapshot shows, as a reader gets it.
    pub fn document<'k>(&'k self, key: &'k [u8], snapshot: Timestamp) -> Read<Option<Version<'k>>> {
        let Log { state, access, .. } = self.log;
        self.log.visible(key, snapshot)?.map(|it| state.with_body(it, access)).transpose()
    }

    fn pair<'k>(&'k self, key: &'k [u8]) -> Read<Option<Pair<'k>>> {
        let Log { state, access, .. } = self.log;
        let [before, after] = self.snapshots.map(|snapshot| self.log.visible(key, snapshot));
        let [before, after] = [before?, after?];
        if before.as_ref().map(|it| it.id) == after.as_ref().map(|it| it.id) {
            return Ok(None);
        }
        let [before, after] =
            [before, after].map(|it| it.map(|it| state.with_body(it, access)).transpose());
        let keep = |it| match self.scope {
            Some(scope) => scope.keep(it, access),
            None => Ok(it),
        };
        let passes = |condition: &Condition, it: &Version<'_>| {
            condition.holds_for(
                &state.reader,
                &it.key,
                it.body.as_deref().unwrap_or_default(),
                it.vector.as_deref(),
            )
        };
        let is_wanted = |pair: &Pair<'_>| {
            self.condition.is_none_or(|it| pair.iter().flatten().any(|one| passes(it, one)))
        };
        Ok(Some([keep(before?)?, keep(after?)?]).filter(is_wanted))
    }

    /// `None` if they are many.
    fn logged_keys(&self, early: Timestamp, late: Timestamp) -> Read<Option<BTreeSet<Vec<u8>>>> {
        let (mut keys, mut versions) = (BTreeSet::new(), 0);
        Log { through: late, ..self.log }.walk(VersionId::after(early), |version| {
            keys.insert(version.key.into_owned());
            versions += 1;
            Ok(versions <= MAX_LOGGED_KEYS)
        })?;
        Ok((versions <= MAX_LOGGED_KEYS).then_some(keys))
    }
}

/// Whether a version of the set may have come or expired.
fn changes_between(set: &Arc<ExtentSet>, early: Timestamp, late: Timestamp) -> Read<bool> {
    let alone = Chain(std::slice::from_ref(set));
    Ok(set.window().last > early || alone.next_expiry(early, Access::Helper)? <= late)
}

pub fn have_same_content(a: &Option<Version<'_>>, b: &Option<Version<'_>>) -> bool {
    fn content<'a>(version: &'a Version<'_>) -> (Option<&'a [u8]>, Vec<bundle::Part<'a>>) {
        (version.body.as_deref(), version.vector.iter().flat_map(|it| bundle::parts(it)).collect())
    }
    a.as_ref().map(content) == b.as_ref().map(content)
}
