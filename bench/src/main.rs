//! `esker-bench`: drives a running server, or starts servers and measures them.

use std::{
    io::{self, IsTerminal},
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use esker_bench::{
    bounds::Bound,
    changes::Change,
    compare::Part,
    dataset::Dataset,
    disk,
    history::Cost,
    ingest::Way,
    load::{Load, Protocol, Target, Work},
    process::Process,
    relevance::RelevanceOptions,
    report::{Figure, Report, fill_page},
    rig::{Rig, RigOptions},
    search::{Case, CorpusOptions},
    stalls::Stall,
};
use esker_client::{Address, StoreUrl, Timestamp};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Measures Esker. Exits with 1 if an answer is wrong or a limit is not met.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// Prints one JSON object a figure, which is the default when the output is not a terminal
    #[arg(long, global = true)]
    json: bool,
    /// Prints a table, wherever the output goes
    #[arg(long, global = true, conflicts_with = "json")]
    table: bool,
    /// Also writes results.json, report.html and its plots to this directory, and keeps there what
    /// other benchmarks have measured on this machine
    #[arg(long, global = true, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Puts load on a running Esker or Valkey, and checks every answer
    Load(LoadOptions),
    /// Starts Esker and each peer that is installed, and compares their speed at equal durability
    Compare {
        /// Which to run [default: all]
        names: Vec<Part>,
        #[command(flatten)]
        corpus: CorpusOptions,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Checks the recall and the speed of searches
    Search {
        /// Which to run [default: all]
        names: Vec<Case>,
        #[command(flatten)]
        corpus: CorpusOptions,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Scores text, vector and hybrid search by nDCG@10 on judged queries
    Relevance {
        #[command(flatten)]
        options: RelevanceOptions,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Checks that read cost and memory stay bounded
    Bounds {
        /// Which to run [default: all]
        names: Vec<Bound>,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Measures bulk loads and range deletes
    Ingest {
        /// Which to run [default: all]
        names: Vec<Way>,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Measures adding a field to a live collection, and branching one
    Changes {
        /// Which to run [default: all]
        names: Vec<Change>,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Measures what history costs writers and readers
    History {
        /// Which to run [default: all]
        names: Vec<Cost>,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Checks that heavy work neither stalls its core nor escapes the memory budget
    Stalls {
        /// Which to run [default: all]
        names: Vec<Stall>,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Measures `esker sync`, with the PostgreSQL and pgbench that are on the PATH
    Sync {
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Measures commits and failovers of three standbys, with 20 ms added to each request to S3
    Cluster {
        /// A prefix that holds nothing yet, on the server of AWS_ENDPOINT_URL. What is put there stays
        #[arg(long)]
        url: StoreUrl,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Measures a writer and its followers on a shared store
    Store {
        /// A prefix that holds nothing yet. What is put there stays
        #[arg(long)]
        url: StoreUrl,
        #[command(flatten)]
        rig: RigOptions,
    },
    /// Fills the tables of a Markdown page from the results.json beside it
    Page { path: PathBuf },
}

#[derive(Clone, Copy, ValueEnum)]
enum Operation {
    /// Writes the keys key:000000000000 and on, over whatever they hold
    Put,
    /// Reads at random what `put` wrote, given the same --keys and --body-bytes
    Get,
}

#[derive(Args)]
struct LoadOptions {
    operation: Operation,
    #[arg(long, value_name = "PATH|HOST:PORT")]
    server: Address,
    /// An existing collection. With several, the clients take them in turn
    #[arg(long = "collection", value_name = "NAME", default_value = "bench")]
    collections: Vec<String>,
    /// Speaks RESP, to Valkey
    #[arg(long, conflicts_with_all = ["collections", "as_of"])]
    resp: bool,
    /// How many different keys there are
    #[arg(long, default_value_t = 1_000_000)]
    keys: u32,
    /// The size of each body
    #[arg(long, default_value_t = 256)]
    body_bytes: usize,
    /// How many connections to use
    #[arg(long, default_value = "16")]
    clients: NonZeroUsize,
    /// The most requests that a client has in flight
    #[arg(long, default_value = "32")]
    depth: NonZeroUsize,
    /// Sends this many requests a second, and counts latency from when each was due
    #[arg(long)]
    rate: Option<NonZeroU32>,
    /// How long to run [default: one request a key]
    #[arg(long, value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Reads at this snapshot
    #[arg(long, value_name = "TIMESTAMP")]
    as_of: Option<Timestamp>,
    /// The server's process, to report its CPU time a request
    #[arg(long)]
    pid: Option<u32>,
    /// A directory on the server's disk, to report that disk's own synced-write time
    #[arg(long, value_name = "DIR")]
    disk: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches)?;
    let mut report = Report::new(cli.json || !(cli.table || io::stdout().is_terminal()))?;
    report.benchmark = matches.subcommand_name().unwrap_or_default().into();
    let outcome = run(cli.command, &mut report);
    let all_met = report.finish()?;
    if let Some(dir) = cli.out {
        report.write_to(&dir).with_context(|| format!("cannot write to {}", dir.display()))?;
    }
    outcome.map(|()| if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run(command: Command, report: &mut Report) -> Result<()> {
    match command {
        Command::Load(options) => load(options, report),
        Command::Page { path } => fill_page(&path),
        Command::Compare { names, corpus, rig } => {
            let rig = Rig::new(rig)?;
            let (corpus, _files) = corpus.read(&rig)?;
            each(&names, report, |part, report| part.run(&rig, &corpus, report))
        }
        Command::Search { names, corpus, rig } => {
            let rig = Rig::new(rig)?;
            let (corpus, _files) = corpus.read(&rig)?;
            each(&names, report, |case, report| case.run(&rig, &corpus, report))
        }
        Command::Relevance { options, rig } => {
            esker_bench::relevance::run(&Rig::new(rig)?, &options, report)
        }
        Command::Ingest { names, rig } => {
            let rig = Rig::new(rig)?;
            each(&names, report, |way, report| way.run(&rig, report))
        }
        Command::Changes { names, rig } => {
            let rig = Rig::new(rig)?;
            each(&names, report, |change, report| change.run(&rig, report))
        }
        Command::History { names, rig } => {
            let rig = Rig::new(rig)?;
            each(&names, report, |cost, report| cost.run(&rig, report))
        }
        Command::Stalls { names, rig } => {
            let rig = Rig::new(rig)?;
            each(&names, report, |stall, report| stall.run(&rig, report))
        }
        Command::Sync { rig } => esker_bench::sync::run(&Rig::new(rig)?, report),
        Command::Cluster { url, rig } => esker_bench::cluster::run(&Rig::new(rig)?, &url, report),
        Command::Store { url, rig } => esker_bench::store::run(&Rig::new(rig)?, &url, report),
        Command::Bounds { names, rig } => {
            let rig = Rig::new(rig)?;
            each(&names, report, |bound, report| bound.run(&rig, report))
        }
    }
}

/// Runs those that are named, or else all.
fn each<T: ValueEnum>(
    names: &[T],
    report: &mut Report,
    mut run: impl FnMut(&T, &mut Report) -> Result<()>,
) -> Result<()> {
    let command = report.benchmark.clone();
    for name in if names.is_empty() { T::value_variants() } else { names } {
        let (started, spelling) =
            (Instant::now(), name.to_possible_value().expect("none is hidden"));
        report.benchmark = format!("{command} {}", spelling.get_name());
        run(name, report).with_context(|| format!("{} failed", report.benchmark))?;
        eprintln!("{} took {:.0?}", report.benchmark, started.elapsed());
    }
    Ok(())
}

fn load(options: LoadOptions, report: &mut Report) -> Result<()> {
    let target = Target {
        address: options.server,
        protocol: if options.resp { Protocol::Resp } else { Protocol::Esker(options.collections) },
        process: options.pid.map(Process),
    };
    let load = Load {
        data: &Dataset::new(options.keys, options.body_bytes)?,
        work: match options.operation {
            Operation::Put => Work::Put(1),
            Operation::Get => Work::Get { expected: None, as_of: options.as_of },
        },
        clients: options.clients.get(),
        depth: options.depth.get(),
        rate: options.rate.map(|rate| rate.get().into()),
    };
    let outcome = match options.duration {
        Some(span) => load.run_for(&target, span)?,
        None => load.run_once_through(&target)?,
    };

    report.add(Figure::new("requests", outcome.latencies.count() as f64, ""))?;
    report.add(Figure::new("rate", outcome.rate(), "/s"))?;
    for percent in [50.0, 90.0, 99.0, 99.9, 100.0] {
        report.add(Figure::new(format!("p{percent}"), outcome.latencies.micros(percent), "µs"))?;
    }
    if let Some(cpu) = outcome.cpu_micros_a_request() {
        report.add(Figure::new("server CPU a request", cpu, "µs"))?;
    }
    if let Some(dir) = options.disk {
        let floor = disk::time_synced_writes(&dir, Duration::from_secs(1))?.micros(50.0);
        report.add(Figure::new("the disk's own synced write: p50", floor, "µs"))?;
    }
    Ok(())
}
