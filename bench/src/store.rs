//! A writer and its followers on a shared store.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use esker_client::{
    CollectionOptions, Consistency, Durability, Read, StoreUrl, Timestamp, blocking::Collection,
};
use esker_config::Config;
use esker_io::{
    Remote,
    system::{CoreOptions, run_core},
};
use esker_model::StoreAddress;
use tempfile::TempDir;

use crate::{
    dataset::{self, Dataset},
    fill,
    latency::Latencies,
    load::{Load, Work},
    report::{Figure, Report, median},
    rig::{Rig, Server},
};

const MAIN: &str = "main";
const KEYS: u32 = 200_000;
const ROUNDS: usize = 5;
const COMMITS_A_ROUND: u32 = 100;
const READS_A_ROUND: u32 = 5000;
const LAG_SAMPLES: u32 = 60;
/// What a cold start finds in the log.
const UNFLUSHED_COMMITS: u32 = 20;

struct Bench<'a> {
    rig: &'a Rig,
    url: &'a StoreUrl,
    data: Dataset,
}

/// A daemon, and then its directory.
struct Daemon(Server, #[expect(dead_code, reason = "it is removed when dropped")] TempDir);

pub fn run(rig: &Rig, url: &StoreUrl, report: &mut Report) -> Result<()> {
    let bench = Bench { rig, url, data: rig.dataset(KEYS)? };
    let writer = bench.start(&[], &[])?;
    let mut main = writer.create(MAIN, Durability::Remote)?;
    fill::write_all(&mut main, &bench.data, 1)?;
    let present = main.compact(None)?.safe_ts;

    let follower = bench.start(&["--follow"], &[])?;
    bench.reads([&writer, &follower], present, report)?;
    for (name, durability) in [("remote", Durability::Remote), ("local", Durability::Local)] {
        let lags =
            bench.lag(&mut writer.create(name, durability)?, &mut follower.0.collection(name)?)?;
        for percent in [50.0, 100.0] {
            let name = format!("follower lag, {name} durability: p{percent}");
            report.add(Figure::new(name, lags.micros(percent) / 1e3, "ms"))?;
        }
    }
    follower.0.stop()?;
    bench.commits(&mut main, report)?;

    main.compact(None)?;
    for _ in 0..UNFLUSHED_COMMITS {
        main.put("tail", "x")?;
    }
    drop(writer);
    ["--follow", "--take-over"].into_iter().try_for_each(|role| bench.cold_start(role, report))
}

impl Bench<'_> {
    fn start(&self, flags: &[&str], settings: &[&str]) -> Result<Daemon> {
        let (dir, url) = (self.rig.scratch()?, self.url.to_string());
        let server = self.rig.start_esker_with_flags(
            &[&["--store", &url], flags].concat(),
            dir.path(),
            settings,
        )?;
        Ok(Daemon(server, dir))
    }

    /// The writer and the follower take turns on the same core.
    fn reads(&self, daemons: [&Daemon; 2], present: Timestamp, report: &mut Report) -> Result<()> {
        let load =
            Load::pipelined(&self.data, Work::Get { expected: Some(1), as_of: Some(present) });
        let bounded = Read::latest().consistency(Consistency::Bounded(Duration::from_secs(1)));
        let (mut pipelined, mut single) = ([const { Vec::new() }; 2], <[Latencies; 2]>::default());
        for daemon in daemons {
            load.run_once_through(&daemon.0.target_of(MAIN))?;
        }
        for side in (0..2).cycle().take(2 * ROUNDS) {
            let server = &daemons[side].0;
            pipelined[side]
                .push(1e6 / load.run_for(&server.target_of(MAIN), self.rig.seconds(1))?.rate());
            single[side].add(&self.gets(&mut server.collection(MAIN)?, &bounded, READS_A_ROUND)?);
        }
        let [writer, follower] = pipelined.map(median);
        let figure = Figure::new(
            "follower against writer, 16 x 32 gets as of the present: time a get",
            follower,
            "µs",
        );
        report.add(figure.against(writer).at_most(1.25).known_as("follower-get-rate"))?;
        let [writer, follower] = single.map(|it| it.micros(50.0));
        let figure =
            Figure::new("follower against writer, one reader with bounded:1s: p50", follower, "µs");
        report.add(figure.against(writer).at_most(1.25).known_as("follower-get-latency"))?;
        let strict =
            self.gets(&mut daemons[1].0.collection(MAIN)?, &Read::latest(), COMMITS_A_ROUND)?;
        report.add(Figure::new("follower, one strict reader: p50", strict.micros(50.0), "µs"))
    }

    fn gets(&self, collection: &mut Collection, read: &Read, count: u32) -> Result<Latencies> {
        let mut latencies = Latencies::default();
        for _ in 0..self.rig.shrunk(count) {
            let (number, began) = (fastrand::u32(..self.data.keys()), Instant::now());
            let row = collection.get_at(dataset::key(number), read.clone())?;
            latencies.record(began.elapsed());
            self.data.check(number, Some(1), row.as_ref().map(|row| &row.body[..]))?;
        }
        Ok(latencies)
    }

    /// From a write's acknowledgement until a follower has it, with no strict read to hurry it.
    fn lag(&self, writer: &mut Collection, follower: &mut Collection) -> Result<Latencies> {
        let mut lags = Latencies::default();
        follower.status()?;
        for sample in 0..self.rig.shrunk(LAG_SAMPLES) {
            // Otherwise each write would come just after a poll.
            thread::sleep(Duration::from_millis(fastrand::u64(..200)));
            let (body, read) =
                (sample.to_string(), Read::latest().consistency(Consistency::BestEffort));
            let (commit_ts, acknowledged) =
                (writer.put("key", body.clone())?.commit_ts, Instant::now());
            let row = follower.get_at("key", read.at_least(commit_ts))?;
            lags.record(acknowledged.elapsed());
            ensure!(
                row.is_some_and(|row| row.body == body.as_bytes()),
                "the follower missed a write"
            );
        }
        Ok(lags)
    }

    fn commits(&self, collection: &mut Collection, report: &mut Report) -> Result<()> {
        let (mut commits, mut puts) = (Latencies::default(), Latencies::default());
        let (count, body) = (self.rig.shrunk(COMMITS_A_ROUND), vec![7; self.data.body_bytes()]);
        for round in 0..ROUNDS {
            for _ in 0..count {
                let began = Instant::now();
                collection.put("one", body.clone())?;
                commits.record(began.elapsed());
            }
            puts.add(&bare_puts(
                Config::default().store.address(self.url)?,
                round,
                count,
                body.clone(),
            )?);
        }
        [50.0, 99.0].into_iter().try_for_each(|percent| {
            let name = format!("remote commit against a bare conditional PUT: p{percent}");
            report
                .add(Figure::new(name, commits.micros(percent), "µs").against(puts.micros(percent)))
        })
    }

    fn cold_start(&self, role: &str, report: &mut Report) -> Result<()> {
        let began = Instant::now();
        let daemon = self.start(&[role], &["store.poll_interval=1h"])?;
        let mut main = daemon.0.collection(MAIN)?;
        let read = Read::latest().consistency(Consistency::BestEffort);
        ensure!(main.get_at("tail", read.clone())?.is_some(), "the log was not read");
        let (took, requests) = (began.elapsed(), daemon.requests()?);
        report.add(Figure::new(
            format!("cold start with {role}, to the first answer"),
            took.as_secs_f64() * 1e3,
            "ms",
        ))?;
        report.add(Figure::new("its requests", requests as f64, ""))?;

        let took = self.gets(&mut main, &read, 1)?.micros(100.0);
        report.add(Figure::new("then the first get from a set", took / 1e3, "ms"))?;
        report.add(Figure::new("its requests", (daemon.requests()? - requests) as f64, ""))?;
        daemon.0.stop()
    }
}

impl Daemon {
    fn create(&self, name: &str, durability: Durability) -> Result<Collection> {
        let mut collection = self.0.collection(name)?;
        collection.create(CollectionOptions::default().durability(durability))?;
        Ok(collection)
    }

    fn requests(&self) -> Result<u64> {
        Ok(self.0.client().status()?.store.context("the daemon has no store")?.requests)
    }
}

/// Through the client that the daemon uses.
pub(crate) fn bare_puts(
    address: StoreAddress,
    round: usize,
    count: u32,
    body: Vec<u8>,
) -> Result<Latencies> {
    run_core(CoreOptions::default(), async move |env| {
        let bucket = Remote::connect(&env, address).await?.child(&format!("bare/{round}")).on(&env);
        let mut latencies = Latencies::default();
        for number in 0..count {
            let began = Instant::now();
            bucket
                .put(&number.to_string(), None, body.clone().into())
                .await?
                .context("the name is taken")?;
            latencies.record(began.elapsed());
        }
        Ok(latencies)
    })?
}
