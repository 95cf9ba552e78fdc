//! Compares a view's rows with what its source implies.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_index::{Access, Read, on_helper};
use esker_io::{Env, Lane};
use esker_model::{
    Change, CollectionId, CollectionName, ErrorCode, KeyRange, ReadOptions, Reconciliation, Result,
    Version, VersionId,
};

use super::{
    archive::agree,
    caught_up::History,
    opening::tells_of,
    projection::{Projection, Selection},
};
use crate::{
    log::{Place, Shape},
    shard::Shard,
    snapshot::Snapshot,
};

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
    let at = source.rows(&strict, deadline).await?.at();
    let caught_up = shard.view_reader().reach(name, source.info().id, at, deadline).await?;
    let (id, as_of) = (caught_up.view.info().id, ReadOptions::as_of(at));
    let report = if definition.history {
        let (view, shape) = (caught_up.history(&source, 0).await?, source.history_shape(0).await?);
        let truth = source.rows(&as_of, deadline).await?;
        let compare = move |_| history(&truth, &view, shape);
        env.offload(Lane::Query, move || on_helper(compare)).await?
    } else {
        let rows = caught_up.view.rows(&as_of, deadline).await?;
        let truth = source.rows(&as_of, deadline).await?;
        let by = Projection::Ordinary(Arc::new(Selection::new(&definition, source.fields())?));
        let compare = move |_| ordinary(&truth, &rows, &by);
        env.offload(Lane::Query, move || on_helper(compare)).await?
    };
    Ok((id, Reconciliation { snapshot: at, ..report }))
}

/// Both snapshots are at one timestamp.
fn ordinary(source: &Snapshot, view: &Snapshot, by: &Projection) -> Read<Reconciliation> {
    let (mut report, mut rows) = (Reconciliation::default(), Vec::new());
    source.walk(&KeyRange::all(), false, ACCESS, |version| {
        by.fill(source.log(ACCESS), &version, &mut |row| rows.push(row))?;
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
fn history(source: &Snapshot, view: &History, shape: Shape) -> Read<Reconciliation> {
    let History { archive, era, base, coverage, .. } = view;
    let (mut report, after) = (Reconciliation::default(), source.horizon().max(*base));
    // A rebuild has overtaken the snapshot.
    if after > source.at() {
        return Ok(report);
    }
    let mut note = |is_same: Option<bool>| {
        tally(&mut report, is_same.or(coverage.may_expire().then_some(true)));
    };
    let mut check = |version: Version<'_>| {
        // An era's opening records a document only if the earlier eras do not tell of it.
        if *era > 0 && version.id.commit_ts <= *base {
            let end = Place::in_log(*era, Place::FIRST.id);
            let last = archive.latest(&version.key, end, ACCESS)?;
            let is_same = last.map(|(_, last)| tells_of(&last, &version, shape)).transpose()?;
            note(is_same.filter(|&is_same| is_same || !coverage.may_expire()));
            return Ok(true);
        }
        let mut found = Vec::new();
        shape.for_each_revision(&version, |subject, id, expected| {
            // Of several losers for one key the view has the last.
            if !expected.is_loser {
                let row = archive.find(subject, Place::in_log(*era, id), ACCESS);
                found.push(row.map(|row| row.map(|it| agree(&it, &expected))));
            }
        })?;
        found.into_iter().try_for_each(|is_same| is_same.map(&mut note)).map(|()| true)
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
