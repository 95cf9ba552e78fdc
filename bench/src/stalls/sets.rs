//! What it costs to add one member to a set, as the set grows.

use anyhow::{Context, Result, ensure};
use esker_client::{Batch, CrdtOp, blocking::Collection};

use super::bed::{Bed, DEFAULT_BUDGET_MIB, key, millis};
use crate::{
    report::{Figure, Report, median},
    rig::Rig,
};

const LARGE_MEMBERS: u32 = 100_000;
const LARGE_ADDS: u32 = 100;

/// Of one add, and of a get after the last.
struct Cost {
    wal_bytes: f64,
    flushed_bytes: f64,
    median_millis: f64,
    longest_millis: f64,
    get_millis: f64,
}

pub fn growing(rig: &Rig, report: &mut Report) -> Result<()> {
    let bed = Bed::start(rig, DEFAULT_BUDGET_MIB)?;
    let sizes = [(0, 1000), (0, 2000), (0, 4000), (LARGE_MEMBERS, LARGE_ADDS)];
    let sizes =
        sizes.map(|(members, adds)| (rig.shrunk(members), rig.shrunk(adds).max(LARGE_ADDS)));
    let costs = bed.watch("set", report, || {
        let cost = |(number, (members, adds))| {
            add_singly(bed.create(&format!("c{number}"), &[])?, members, adds)
        };
        sizes.into_iter().enumerate().map(cost).collect::<Result<Vec<_>>>()
    })?;
    let first = &costs[0];
    for ((members, adds), cost) in sizes.into_iter().zip(&costs).skip(1) {
        let name = |of| {
            format!(
                "set: {of} an add, {adds} to {members} members, against the first {}",
                sizes[0].1
            )
        };
        let wal = Figure::new(name("WAL"), cost.wal_bytes, "B");
        report.add(wal.against(first.wal_bytes).at_most(1.5))?;
        let flushed = Figure::new(name("flushed bytes"), cost.flushed_bytes, "B");
        report.add(flushed.against(first.flushed_bytes).at_most(1.5))?;
        let time = Figure::new(name("median time"), cost.median_millis, "ms");
        report.add(time.against(first.median_millis).at_most(3.0))?;
        let size = members + adds;
        report.add(Figure::new(
            format!("set: longest add, up to {size} members"),
            cost.longest_millis,
            "ms",
        ))?;
        report.add(Figure::new(format!("set: a get of {size} members"), cost.get_millis, "ms"))?;
    }
    Ok(())
}

/// The set starts out flushed, with so many `members`.
fn add_singly(mut collection: Collection, members: u32, adds: u32) -> Result<Cost> {
    let add = |to: &mut Collection, members: Vec<String>| {
        let mut batch = Batch::new();
        batch.crdt("set", &CrdtOp::Add(members));
        anyhow::Ok(to.write(&batch)?.commit_ts)
    };
    add(&mut collection, (0..members).map(key).collect())?;
    let before = collection.flush()?.written;
    let timed = |number| millis(|| add(&mut collection, vec![key(number)]));
    let (commits, times): (Vec<_>, Vec<_>) =
        (members..members + adds).map(timed).collect::<Result<_>>()?;
    let get_millis = millis(|| Ok(collection.get("set")?))?.1;
    let after = collection.flush()?.written;

    for added in [1, adds.div_ceil(2), adds] {
        let read = esker_client::Read::as_of(commits[added as usize - 1]);
        let row = collection.get_at("set", read)?.context("the set is missing")?;
        let expected = serde_json::json!({"set": Vec::from_iter((0..members + added).map(key))});
        ensure!(row.body == expected.to_string().as_bytes(), "the set is wrong after {added} adds");
    }
    Ok(Cost {
        wal_bytes: (after.wal_bytes - before.wal_bytes) as f64 / f64::from(adds),
        flushed_bytes: (after.flush_bytes - before.flush_bytes) as f64 / f64::from(adds),
        median_millis: median(times.iter().copied()),
        longest_millis: times.into_iter().fold(0.0, f64::max),
        get_millis,
    })
}
