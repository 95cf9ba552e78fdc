//! Finds the least effort at which an engine reaches the recall.

use std::cell::Cell;

use anyhow::Result;

use super::engine::{Ask, Engine, RECALL};
use crate::{corpus::Truth, report::Plot};

const MAX_EFFORT: u32 = 8192;
/// A curve of recall against latency is followed this far.
const CURVE_RECALL: f64 = 0.97;
/// No greater effort is tried once a search takes this long.
const SLOW_MICROS: f64 = 20_000.0;

#[derive(Clone, Copy)]
pub struct Tuned {
    pub effort: u32,
    pub recall: f64,
}

impl Tuned {
    pub fn is_enough(self) -> bool {
        self.recall >= RECALL
    }
}

/// If no effort is enough, it gives the greatest. Each that it tries is a point of `plot`.
pub fn tune(
    engine: &mut dyn Engine,
    ask: &Ask,
    truth: &Truth<'_>,
    plot: &mut Plot,
) -> Result<Tuned> {
    engine.ask(ask)?;
    let is_slow = Cell::new(false);
    let mut try_out = |effort| {
        let answers = engine.ask(&Ask { effort, ..ask.clone() })?;
        let recall = answers.recall(truth)?;
        let p50 = answers.latencies().micros(50.0);
        plot.add(engine.name(), recall, p50);
        is_slow.set(p50 > SLOW_MICROS);
        anyhow::Ok(Tuned { effort, recall })
    };
    let (mut too_little, mut best) = (0, try_out(1)?);
    let mut last = best;
    while last.recall < CURVE_RECALL && last.effort < MAX_EFFORT && !is_slow.get() {
        last = try_out(MAX_EFFORT.min(2 * last.effort))?;
        if !best.is_enough() {
            (too_little, best) = (best.effort, last);
        }
    }
    while best.is_enough() && best.effort > too_little + 1 + too_little / 16 {
        match try_out(too_little.midpoint(best.effort))? {
            tried if tried.is_enough() => best = tried,
            tried => too_little = tried.effort,
        }
    }
    Ok(best)
}
