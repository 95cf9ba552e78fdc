//! What it costs to keep the history of each key, and to read it.

mod pages;
mod view;

use std::time::{Duration, Instant};

use anyhow::Result;

use self::view::{catch_up, create_view};
use crate::{
    load::{Load, Work},
    report::{Figure, Report},
    rig::Rig,
};

const ROUNDS: u32 = 3;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Cost {
    /// The write rate with a history view, against that without
    Writes,
    /// A page of 100 revisions against a scan of 100 rows, at 1M and 10M revisions
    Pages,
}

impl Cost {
    pub fn run(self, rig: &Rig, report: &mut Report) -> Result<()> {
        match self {
            Self::Writes => writes(rig, report),
            Self::Pages => pages::run(rig, report),
        }
    }
}

fn writes(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(1_000_000)?, rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    let (viewed, plain) = (server.create("viewed")?, server.create("plain")?);
    let mut arms = [
        ("viewed", viewed, Some(create_view(&server, "viewed")?), Duration::ZERO),
        ("plain", plain, None, Duration::ZERO),
    ];
    for generation in 1..=ROUNDS {
        for (name, collection, view, spent) in &mut arms {
            let (load, started) = (Load::pipelined(&data, Work::Put(generation)), Instant::now());
            load.run_once_through(&server.target_of(name))?;
            if let Some(view) = view {
                catch_up(view, u64::from(generation * data.keys()))?;
            }
            collection.compact(None)?;
            *spent += started.elapsed();
        }
    }
    let [with, without] = arms.map(|arm| f64::from(ROUNDS * data.keys()) / arm.3.as_secs_f64());
    let figure = Figure::new("16 x 32 puts with a history view, against none", with, "/s");
    report.add(figure.against(without).at_least(0.65))
}
