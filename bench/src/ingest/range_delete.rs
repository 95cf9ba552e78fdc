//! What it costs to delete every key with one range tombstone.

use std::time::Instant;

use anyhow::Result;
use esker_client::{Batch, KeyRange, blocking::Collection};

use crate::{
    dataset::KEYS,
    fill,
    report::{Figure, Report, median},
    rig::Rig,
};

const ROUNDS: usize = 5;
/// The first commits after a rest are slow, whatever they hold.
const WARM_UP_PUTS: usize = 50;

/// A flush is timed too, so that work which was only put off would show.
pub fn cost(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(KEYS)?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    let (mut put, mut delete) = (Batch::new(), Batch::new());
    put.put("other", vec![0; data.body_bytes()]);
    delete.delete_range(KeyRange::prefix("key:"));

    let round = |_| {
        let mut collection = server.create("main")?;
        fill::write_all(&mut collection, &data, 1)?;
        collection.compact(None)?;
        let of_put = commit_and_flush(&mut collection, &put, &put)?;
        fill::check_count(&mut collection, u64::from(data.keys()) + 1)?;
        let of_delete = commit_and_flush(&mut collection, &put, &delete)?;
        fill::check_count(&mut collection, 1)?;
        collection.drop_collection()?;
        Ok([of_delete, of_put])
    };
    let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    let figure = |name, step: usize| {
        let [delete, put] = [0, 1].map(|side| median(rounds.iter().map(|it| it[side][step])));
        Figure::new(format!("range delete: {name}, against a put"), delete, "µs").against(put)
    };
    report.add(figure("the commit", 0).at_most(2.0))?;
    report.add(figure("the next flush", 1))
}

/// The microseconds of each.
fn commit_and_flush(on: &mut Collection, warm_up: &Batch, batch: &Batch) -> Result<[f64; 2]> {
    (0..WARM_UP_PUTS).try_for_each(|_| on.write(warm_up).map(drop))?;
    let started = Instant::now();
    on.write(batch)?;
    let committed = Instant::now();
    on.flush()?;
    Ok([committed - started, committed.elapsed()].map(|span| span.as_secs_f64() * 1e6))
}
