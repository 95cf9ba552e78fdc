//! Gets of a collection that another core owns. The daemon has both CPUs, so the load shares one.

use anyhow::{Context, Result};

use super::pair::{percentile, rate};
use crate::{
    fill,
    load::{Load, Protocol, Work},
    report::{Figure, Report},
    rig::Rig,
};

const ROUNDS: usize = 3;

pub fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(100_000)?, rig.scratch()?);
    let server = rig.start_esker_on_both_cpus(dir.path())?;
    let place = |name: &'static str| Ok((server.create(name)?.status()?.core, name));
    let placed = ["a", "b", "c", "d"].map(place).into_iter().collect::<Result<Vec<_>>>()?;
    let on = |core| placed.iter().find(|it| it.0 == core).context("a core has no collection");
    let (near, far) = (on(0)?.1, on(1)?.1);
    fill::flush_in_parts(&mut server.collection(far)?, &data, 1, 1)?;

    let targets = [near, far]
        .map(|via| server.target(Protocol::Forwarded { via: via.into(), collection: far.into() }));
    let take_turns = |load: Load<'_>| {
        let mut sides = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (target, side) in targets.iter().zip(&mut sides) {
                side.push(load.run_for(target, rig.seconds(1) / 2)?);
            }
        }
        anyhow::Ok(sides)
    };
    let pipelined = Load::pipelined(&data, Work::Get { expected: Some(1), as_of: None });
    let [across, direct] = take_turns(pipelined)?.map(|side| rate(&side));
    report.add(Figure::new("across cores: 16 x 32 gets", across, "/s").against(direct))?;
    let alone = Load { clients: 1, depth: 1, ..pipelined };
    let [across, direct] = take_turns(alone)?.map(|side| percentile(50.0)(&side));
    report.add(Figure::new("across cores: one reader, p50", across, "µs").against(direct))
}
