//! What it costs to add one member to a set, as the set grows.

use anyhow::{Context, Result, ensure};
use esker_client::{Batch, CrdtOp, blocking::Collection};

use super::bed::{Bed, DEFAULT_BUDGET_MIB, key, millis};
use crate::{
    report::{Figure, Report},
    rig::Rig,
};

const LARGE_MEMBERS: u32 = 100_000;
const LARGE_ADDS: u32 = 100;

/// Of one add.
struct Cost {
    wal_bytes: f64,
    flushed_bytes: f64,
    millis: f64,
}

pub fn growing(rig: &Rig, report: &mut Report) -> Result<()> {
    let bed = Bed::start(rig, DEFAULT_BUDGET_MIB)?;
    let sizes = [(0, 1000), (0, 2000), (0, 4000), (LARGE_MEMBERS, LARGE_ADDS)];
    let sizes = sizes.map(|(members, adds)| (rig.shrunk(members), rig.shrunk(adds)));
    let costs = bed.watch("set", report, || {
        let cost = |(members, adds)| {
            add_singly(bed.create(&format!("c{members}-{adds}"), &[])?, members, adds)
        };
        sizes.into_iter().map(cost).collect::<Result<Vec<_>>>()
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
        report
            .add(Figure::new(name("time"), cost.millis, "ms").against(first.millis).at_most(3.0))?;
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
    let each = (members..members + adds).map(|number| add(&mut collection, vec![key(number)]));
    let (commits, millis) = millis(|| each.collect::<Result<Vec<_>>>())?;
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
        millis: millis / f64::from(adds),
    })
}
