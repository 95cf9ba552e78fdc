//! Compares a view's rows with what its source implies.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_index::{Access, Read, on_helper};
use esker_io::{Env, Lane};
use esker_model::{
    Change, CollectionId, CollectionName, ErrorCode, KeyRange, ReadOptions, Reconciliation, Result,
    Version, VersionId,
};

use super::{
    archive::Archive,
    projection::{Projection, Selection},
};
use crate::{Shard, Snapshot, log::Shape};

const ACCESS: Access = Access::Helper;

/// Gives the generation that it has compared, too.
pub async fn run<E: Env>(
    shard: &Rc<Shard<E>>,
    name: &CollectionName,
    deadline: Duration,
) -> Result<(CollectionId, Reconciliation)> {
    loop {
        match attempt(shard, name, deadline).await {
            // A rebuild or a compaction has overtaken the snapshot.
            Err(error) if error.code() == ErrorCode::SnapshotTooOld => {
                if shard.env().uptime() >= deadline {
                    let why = format!("view {name} moved on before it could be compared");
                    return Err(ErrorCode::NotReady.with(why));
                }
            }
            outcome => return outcome,
        }
    }
}

async fn attempt<E: Env>(
    shard: &Rc<Shard<E>>,
    name: &CollectionName,
    deadline: Duration,
) -> Result<(CollectionId, Reconciliation)> {
    let (env, definition) = (shard.env(), shard.views().find(name)?.definition);
    let (source, strict) =
        (shard.open_named(&definition.source, deadline).await?, ReadOptions::default());
    // A snapshot keeps flushed rows in memory, where the view may need the room to catch up. So
    // the source's is taken last.
    let at = source.snapshot(&strict, None, deadline).await?.at();
    let (view, through) = shard.view_reader().reach(name, source.info().id, at, deadline).await?;
    let as_of = ReadOptions::as_of(at);
    let rows =
        view.snapshot(if definition.history { &strict } else { &as_of }, None, deadline).await?;
    let truth = source.snapshot(&as_of, None, deadline).await?;
    let report = if definition.history {
        let base = source.retainer().view_pin(view.info().id).map_or(at, |pin| pin.base);
        let archive = Archive { rows, through, base, preview_bytes: 0 };
        let shape = Shape::now(&source, 0).await?;
        let may_expire = source.catalog().history.has_been_bounded;
        let compare = move |_| history(&truth, &archive, shape, may_expire);
        env.offload(Lane::Query, move || on_helper(compare)).await?
    } else {
        let by = Projection::Ordinary(Arc::new(Selection::new(&definition, source.fields())?));
        let compare = move |_| ordinary(&truth, &rows, &by);
        env.offload(Lane::Query, move || on_helper(compare)).await?
    };
    Ok((view.info().id, Reconciliation { snapshot: at, ..report }))
}

/// Both snapshots are at one timestamp.
fn ordinary(source: &Snapshot, view: &Snapshot, by: &Projection) -> Read<Reconciliation> {
    let (mut report, mut rows) = (Reconciliation::default(), Vec::new());
    source.walk(&KeyRange::all(), false, ACCESS, |version| {
        by.fill(&version, &mut |row| rows.push(row))?;
        for expected in rows.drain(..) {
            let found = view.get(expected.as_op().key, ACCESS)?;
            tally(&mut report, found.map(|it| Change::of(it.key.to_vec(), &it) == expected));
        }
        Ok(true)
    })?;
    let expected = report.checked - report.missing;
    report.unexpected = view.count(&KeyRange::all(), None, ACCESS)?.saturating_sub(expected);
    Ok(report)
}

/// Only what the source still has can be checked: its live documents, and its retained log.
/// If revisions `may_expire`, one that is not there is no fault.
fn history(
    source: &Snapshot,
    view: &Archive,
    shape: Shape,
    may_expire: bool,
) -> Read<Reconciliation> {
    let (mut report, after) = (Reconciliation::default(), view.base.max(source.horizon()));
    // A rebuild has overtaken the snapshot, and what it started from is all that it has.
    if after > source.at() {
        return Ok(report);
    }
    let mut check = |version: Version<'_>| {
        let mut found = Vec::new();
        shape.for_each_revision(&version, |subject, id, expected| {
            // Of several losers for one key the view has the last.
            if !expected.is_loser {
                found.push(view.find(subject, id, ACCESS).map(|found| (found, expected)));
            }
        })?;
        for pair in found {
            let (found, expected) = pair?;
            let is_same = found.map(|it| {
                (it.kind, it.hash, it.range) == (expected.kind, expected.hash, expected.range)
            });
            tally(&mut report, is_same.or(may_expire.then_some(true)));
        }
        Ok(true)
    };
    source.walk(&KeyRange::all(), false, ACCESS, |live| {
        if live.id.commit_ts <= after { check(live) } else { Ok(true) }
    })?;
    source.log(ACCESS).walk(VersionId::after(after), check)?;
    Ok(report)
}

fn tally(report: &mut Reconciliation, is_same: Option<bool>) {
    report.checked += 1;
    report.missing += u64::from(is_same.is_none());
    report.different += u64::from(is_same == Some(false));
}
