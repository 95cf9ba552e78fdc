//! Seeded schedules of three standbys with drifting clocks, which are killed, stopped, paused and cut
//! off from a store that loses replies.
//!
//! Clients raise a counter by conditional puts, and send each to any daemon until one gives its
//! outcome. The counter is linearizable if each value is won once, no strict read is below a value
//! that had been seen before it began, and the last value is the number of wins.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    ops::Range,
    rc::Rc,
    time::Duration,
};

use esker_io::Env;
use esker_model::{
    CollectionId, Error, ErrorCode, Op, Provenance, ReadOptions, Result, Retry, Timestamp, Write,
    WriteId,
};
use esker_sim::{Faults, Node, Process};
use fastrand::Rng;

use crate::{
    cluster::{BOOKS, Cluster},
    standby::Standby,
};

const LEASE: Duration = Duration::from_secs(1);
const SETTINGS: [&str; 4] =
    ["store.lease=1s", "flush.bytes=2KiB", "merge.fan_out=2", "net.default_timeout=2s"];
const PATIENCE: Duration = Duration::from_millis(700);
const CLIENTS: u64 = 3;
const STRIKES: usize = 6;

struct Stage {
    env: Process,
    standbys: RefCell<[Rc<Standby>; 3]>,
    collection: CollectionId,
    /// The highest value that any client has been told of.
    seen: Cell<u64>,
    won: RefCell<BTreeSet<u64>>,
    running: Cell<u64>,
    is_over: Cell<bool>,
}

impl Stage {
    fn standby(&self, index: usize) -> Rc<Standby> {
        Rc::clone(&self.standbys.borrow()[index])
    }

    async fn nap(&self, rng: &mut Rng, millis: u64) {
        self.env.sleep(Duration::from_millis(rng.u64(..=millis))).await;
    }

    /// A strict read, of whichever daemon.
    async fn read(&self, index: usize) -> Result<(u64, Timestamp)> {
        let least = self.seen.get();
        let read = async |node: Node| {
            let books = node.open(BOOKS).await?;
            let snapshot = books.snapshot(&ReadOptions::default(), None, node.deadline()).await?;
            let get = move |access| {
                Ok(snapshot.get(b"n", access)?.map_or((0, Timestamp::ZERO), |it| {
                    (serde_json::from_slice(it.body.as_deref().unwrap()).unwrap(), it.id.commit_ts)
                }))
            };
            books.read(get).await
        };
        let found = self.standby(index).ask((&self.env, 4 * PATIENCE), read).await;
        let (value, version) = found.inspect_err(check_passing)?;
        assert!(value >= least, "daemon {index} gave {value} after {least} had been seen");
        self.seen.update(|seen| seen.max(value));
        Ok((value, version))
    }

    async fn put(
        &self,
        index: usize,
        id: WriteId,
        (value, version): (u64, Timestamp),
    ) -> Result<()> {
        let put = async move |node: Node| {
            let (body, provenance) =
                (value.to_string(), Provenance { id: Some(id), ..Default::default() });
            let ops = [Op { if_version: Some(version), ..Op::put(b"n", body.as_bytes()) }];
            let batch = Write::new(&ops, Some(&provenance));
            node.open(BOOKS).await?.write(batch, node.deadline()).await?.wait().await.map(drop)
        };
        self.standby(index).ask((&self.env, PATIENCE), put).await
    }

    async fn count(self: Rc<Self>, client: u64, mut rng: Rng) {
        for number in (1..).take_while(|_| !self.is_over.get()) {
            self.nap(&mut rng, 60).await;
            let Ok((value, version)) = self.read(rng.usize(..3)).await else { continue };
            let sent_at = self.env.wall_clock();
            let mut id = WriteId { client, number, awaited_from: number, sent_at, retry: None };
            loop {
                match self.put(rng.usize(..3), id, (value + 1, version)).await {
                    Ok(()) => {
                        assert!(
                            self.won.borrow_mut().insert(value + 1),
                            "{value} was raised twice"
                        );
                        break self.seen.update(|seen| seen.max(value + 1));
                    }
                    Err(error) if error.code() == ErrorCode::VersionConflict => break,
                    Err(error) => check_passing(&error),
                }
                id.retry
                    .get_or_insert(Retry { count: 0, collection: Some(self.collection) })
                    .count += 1;
                self.nap(&mut rng, 20).await;
            }
        }
        self.running.update(|running| running - 1);
    }

    /// Always has a read under way there, also at the moment when a paused writer wakes.
    async fn watch(self: Rc<Self>, index: usize, mut rng: Rng) {
        while !self.is_over.get() {
            let this = Rc::clone(&self);
            self.env.spawn(async move { _ = this.read(index).await });
            self.nap(&mut rng, 150).await;
        }
    }

    async fn strike(self: Rc<Self>, index: usize, mut rng: Rng) {
        let victim = self.standby(index);
        let set = |kind, is_on: bool| match kind {
            0 => victim.pause(is_on),
            1 => victim.env.cut_off_from_store(is_on),
            2 => victim.env.pause_store(is_on),
            _ => victim.env.slow_store(Duration::from_millis(400) * is_on.into()),
        };
        match rng.u8(..6) {
            kind @ 0..4 => {
                set(kind, true);
                self.nap(&mut rng, 3000).await;
                return set(kind, false);
            }
            4 => victim.kill(),
            _ => victim.stop(),
        }
        self.nap(&mut rng, 2000).await;
        victim.kill();
        self.standbys.borrow_mut()[index] = start(&self.env, victim.config.clone(), &mut rng);
    }
}

/// No clock runs a tenth faster than another.
fn start(env: &Process, config: esker_config::Config, rng: &mut Rng) -> Rc<Standby> {
    let rate = [0.955, 1.0, 1.045][rng.usize(..3)];
    Standby::start(env.machine().start_process().with_clock_rate(rate), config)
}

fn check_passing(error: &Error) {
    use ErrorCode::*;
    let code = error.code();
    assert!(
        code.is_retryable() || [ReadOnly, WriterSuperseded, OutcomeUnknown].contains(&code),
        "{error}"
    );
}

/// Gives how many writers there have been.
fn run(seed: u64) -> u64 {
    let (cluster, mut rng) = (Cluster::empty(seed, &SETTINGS), Rng::with_seed(seed));
    let standbys = ["a", "b", "c"].map(|name| {
        let config = cluster.config(name, &["store.standby=true", "store.advertise=any:1"]);
        start(&cluster.env, config, &mut rng)
    });
    cluster.sleep(500);
    let first = cluster.client_of(standbys.iter().find(|it| it.holds_lease()).unwrap());
    first.run(first.node.create(BOOKS, &Default::default())).unwrap();
    let stage = Rc::new(Stage {
        env: cluster.env.clone(),
        standbys: standbys.into(),
        collection: first.status().id,
        seen: 0.into(),
        won: RefCell::default(),
        running: CLIENTS.into(),
        is_over: false.into(),
    });
    drop(first);
    for client in 0..CLIENTS {
        cluster.env.spawn(Rc::clone(&stage).count(client, rng.fork()));
        cluster.env.spawn(Rc::clone(&stage).watch(client as usize, rng.fork()));
    }
    let (store_errors, stalls) = ([0.0, 0.01, 0.05][rng.usize(..3)], [0.0, 0.0005][rng.usize(..2)]);
    cluster.world.set_faults(Faults { store_errors, stalls, ..Faults::NONE });
    let writer = || (0..3).find(|&index| stage.standby(index).holds_lease());
    for _ in 0..STRIKES {
        cluster.sleep(rng.u64(..1500));
        let victim = writer().unwrap_or(rng.usize(..3));
        let second = async {
            if rng.bool() {
                stage.nap(&mut rng, 1500).await;
                Rc::clone(&stage).strike((victim + rng.usize(1..3)) % 3, rng.fork()).await;
            }
        };
        let first = Rc::clone(&stage).strike(victim, Rng::with_seed(cluster.env.random()));
        cluster.env.run(futures_lite::future::zip(first, second));
    }

    cluster.world.set_faults(Faults::NONE);
    cluster.env.run(cluster.env.sleep(10 * LEASE));
    stage.is_over.set(true);
    cluster.sleep(2000);
    assert_eq!(stage.running.get(), 0, "a write has still no outcome");
    assert_eq!((0..3).filter(|&index| stage.standby(index).holds_lease()).count(), 1);
    let wins = stage.won.borrow().len() as u64;
    for index in 0..3 {
        assert_eq!(cluster.env.run(stage.read(index)).unwrap().0, wins);
    }
    assert!(wins > 20 && cluster.verify(esker_sim::STORE).problems.is_empty());
    stage.standby(writer().unwrap()).node().unwrap().host.epoch()
}

#[test]
fn a_counter_stays_linearizable_through_failovers() {
    let given = std::env::var("ESKER_SCHEDULES").ok().and_then(|range| {
        let (first, end) = range.split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    });
    let seeds: Range<u64> = given.unwrap_or(0..4);
    let writers: u64 = seeds.clone().inspect(|seed| println!("seed {seed}")).map(run).sum();
    println!("{writers} writers");
    assert!(writers > 3 * (seeds.end - seeds.start));
}
