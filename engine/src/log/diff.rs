//! The keys that differ between two snapshots.

use std::sync::Arc;

use esker_index::{Access, Chain, ExtentSet, KeyMerge, Read, Run, Source, Work};
use esker_model::{Difference, KeyRange, Timestamp, Version, interrupt};

use super::Log;

/// The first `limit`, and whether others follow. `log` must reach both snapshots.
pub fn differences(
    log: Log<'_>,
    [from, to]: [Timestamp; 2],
    range: &KeyRange,
    limit: usize,
) -> Read<(Vec<Difference>, bool)> {
    let (Log { state, access, .. }, early, late) = (log, from.min(to), from.max(to));
    access.allow(Work::Unbounded)?;
    let sets = state.chain().up_to(late).0;
    let range_tombstones = || sets.iter().flat_map(|set| set.range_tombstones().iter());
    let is_covered = range_tombstones().any(|it| it.at > early)
        || state.deltas.iter().any(|delta| delta.has_range_tombstones(late));

    let mut in_deltas = Vec::new();
    for delta in state.deltas_up_to(late) {
        in_deltas.extend(delta.sorted_runs(access)?);
    }
    let mut runs: Vec<_> = in_deltas.iter().map(|run| run as &dyn Run).collect();
    for set in sets {
        if is_covered || changes_between(set, early, late)? {
            runs.push(&**set);
        }
    }

    let (mut keys, mut found) = (KeyMerge::new(runs, range, false, access)?, Vec::new());
    while let Some((key, _)) = keys.next_key()? {
        interrupt::check()?;
        let [before, after] = [log.visible(key, from)?, log.visible(key, to)?];
        if before.as_ref().map(|it| it.id) == after.as_ref().map(|it| it.id) {
            continue;
        }
        let [before, after] = [before, after].map(|it| it.map(|it| state.with_body(it, access)));
        let [before, after] = [before.transpose()?, after.transpose()?];
        if before.as_ref().map(content) == after.as_ref().map(content) {
            continue;
        }
        if found.len() == limit {
            return Ok((found, true));
        }
        let [from, to] = [before, after].map(|it| Some(it?.id.commit_ts));
        found.push(Difference { key: key.to_vec(), from, to });
    }
    Ok((found, false))
}

/// Whether a version of the set may have come or expired.
fn changes_between(set: &Arc<ExtentSet>, early: Timestamp, late: Timestamp) -> Read<bool> {
    let alone = Chain(std::slice::from_ref(set));
    Ok(set.window().last > early || alone.next_expiry(early, Access::Helper)? <= late)
}

fn content<'a>(version: &'a Version<'_>) -> [Option<&'a [u8]>; 2] {
    [version.body.as_deref(), version.vector.as_deref()]
}
