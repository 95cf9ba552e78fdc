//! Runs the seeded workload for many seeds, or replays one.

use std::{num::NonZero, process::ExitCode};

use clap::Parser;
use esker_sim::{World, evolve, simulate, simulate_seeds};
use tracing::Level;

/// Runs Esker's engine on a seeded, faulty world and checks it against a reference model.
#[derive(Parser)]
struct Arguments {
    /// Run the workload that changes schemas, reverts, branches and erases
    #[arg(long)]
    evolution: bool,
    /// How many seeds to run
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// How many run at once
    #[arg(long, default_value = "2")]
    threads: NonZero<usize>,
    /// Run this seed alone, and print every request and disk operation
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "first", "threads"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let Arguments { evolution, seeds, first, threads, replay } = Arguments::parse();
    let workload = if evolution { evolve } else { simulate };
    if let Some(seed) = replay {
        let log = tracing_subscriber::fmt().with_max_level(Level::DEBUG);
        log.without_time().with_target(false).init();
        let world = World::new(seed);
        workload(&world);
        println!("{}seed {seed} passed, with trace {:016x}", world.tally(), world.trace());
        return ExitCode::SUCCESS;
    }
    let (tally, failed) = simulate_seeds(workload, first..first.saturating_add(seeds), threads);
    print!("{tally}");
    if failed.is_empty() {
        println!("{seeds} seeds passed");
        return ExitCode::SUCCESS;
    }
    println!("these seeds failed, and --replay shows how: {failed:?}");
    ExitCode::FAILURE
}
