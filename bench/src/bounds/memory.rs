//! Anonymous memory under writers who do not let up.

use std::fs;

use anyhow::{Result, ensure};

use crate::{
    dataset::Dataset,
    fill,
    load::{Load, Work},
    report::{Figure, Report},
    rig::Rig,
    settings::FIXED_MIB,
};

const BUDGET_MIB: u32 = 128;
/// A little less than one key and its body, so that at least ten budgets are written.
const ROW_BYTES: u32 = 270;

#[derive(Clone, Copy, PartialEq)]
enum Flushes {
    Running,
    Stalled,
}

struct Peak {
    anonymous_mib: f64,
    rate: f64,
    spilled_bytes: u64,
}

/// The control stalls flushes under a budget so large that nothing is spilled.
pub fn peak(rig: &Rig, report: &mut Report) -> Result<()> {
    let budget_mib = rig.shrunk(BUDGET_MIB);
    let data = rig.dataset(10 * (BUDGET_MIB << 20) / ROW_BYTES)?;
    let limit = f64::from(budget_mib) + FIXED_MIB;
    let control = write(rig, &data, 100 * budget_mib, Flushes::Stalled)?;
    for (name, flushes) in
        [("memory", Flushes::Running), ("memory, flushes stalled", Flushes::Stalled)]
    {
        let peak = write(rig, &data, budget_mib, flushes)?;
        ensure!(flushes == Flushes::Running || peak.spilled_bytes > 0, "flushes did not stall");
        let figure = Figure::new(
            format!("{name}: peak under a {budget_mib} MiB budget"),
            peak.anonymous_mib,
            "MiB",
        );
        report.add(figure.control(control.anonymous_mib).at_most(limit))?;
        report.add(Figure::new(format!("{name}: puts"), peak.rate, "/s"))?;
    }
    Ok(())
}

fn write(rig: &Rig, data: &Dataset, budget_mib: u32, flushes: Flushes) -> Result<Peak> {
    let dir = rig.scratch()?;
    // One collection may take the whole budget, which is the worst case.
    let budgets =
        ["budget", "collection_budget"].map(|key| format!("memory.{key}={budget_mib}MiB"));
    let server = rig.start_esker(dir.path(), &[&budgets[0], &budgets[1]])?;
    let (mut collection, target) = (server.create("main")?, server.target_of("main"));
    // A flush fails, and is tried again, while the directory of the sets is gone.
    let sets = dir.path().join("store/collections").join(collection.status()?.id.to_string());
    let hidden = dir.path().join("hidden");
    if flushes == Flushes::Stalled {
        fs::rename(&sets, &hidden)?;
    }

    let (anonymous_mib, (rate, spilled_bytes)) = server.process().peak_anonymous_mib(|| {
        let rate = Load::pipelined(data, Work::Put(1)).run_once_through(&target)?.rate();
        let gets = Load::pipelined(data, Work::Get { expected: Some(1), as_of: None });
        gets.run(&target, |sent, _| sent < 50_000)?;
        if flushes == Flushes::Stalled {
            fs::rename(&hidden, &sets)?;
        }
        let spilled_bytes = collection.flush()?.written.spill_bytes;
        fill::check_count(&mut collection, data.keys().into())?;
        Ok((rate, spilled_bytes))
    })?;
    Ok(Peak { anonymous_mib, rate, spilled_bytes })
}
