//! Random choices that all parts of the workload make.

use std::time::Duration;

use fastrand::Rng;

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// From nothing to a minute, and as likely of one magnitude as of another.
pub fn span(rng: &mut Rng) -> Duration {
    let scale = rng.u32(..27);
    Duration::from_micros(rng.u64(..1 << scale))
}
