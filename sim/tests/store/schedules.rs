//! Seeded schedules: writers that take over from each other and go on regardless, followers that hold
//! many snapshots, and a store that fails, stalls, loses replies and acts late.
//!
//! `ESKER_SCHEDULES=FIRST..END` chooses other seeds.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
    time::Duration,
};

use esker_config::Config;
use esker_engine::{Collection, Snapshot};
use esker_io::{Env, Lane};
use esker_model::{
    Clock, CollectionOptions, Durability, Error, ErrorCode, Op, Provenance, ReadOptions, Result,
    Retention, Source, Timestamp, Write,
};
use esker_sim::{Faults, Node, Process, Tally, check_store, forget_readers};

use crate::{
    cluster::{BOOKS, Cluster, Daemon, Rows, best_effort, scan},
    views::add_view,
};

const SEEDS: std::ops::Range<u64> = 0..64;
const STEPS: usize = 10;
const KEYS: u64 = 8;
const PARTITIONS: u32 = 2;
const SETTINGS: &[&str] = &[
    "merge.fan_out=2",
    "store.lease=200ms",
    "store.max_lag=1s",
    "store.poll_interval=50ms",
    "net.default_timeout=2s",
];
const EVENTS: &[&str] = &[
    "acknowledgement",
    "bulk commit",
    "failed request",
    "flush of a superseded writer",
    "late request",
    "merge of a superseded writer",
    "overlapping takeovers",
    "reader holding several versions",
    "restart of a follower",
    "restart of the writer",
    "set held for a reader",
    "snapshot-lost",
    "strict read on a follower",
    "takeover",
    "takeover that was outrun",
    "view that agrees",
];

/// What a read showed. A follower shows only what the store had.
struct Sighting {
    at: Timestamp,
    rows: Rows,
    is_from_store: bool,
}

struct Schedule {
    env: Process,
    options: CollectionOptions,
    latest_epoch: Cell<u64>,
    /// On the server clock, each with the key and the body that it put.
    acknowledged: RefCell<Vec<(Timestamp, String, String)>>,
    sightings: RefCell<Vec<Sighting>>,
    /// By name, with the settings that a restart takes.
    running: RefCell<Vec<(Config, Process)>>,
    bodies: Cell<u64>,
}

impl Schedule {
    fn pick(&self, choices: u64) -> u64 {
        self.env.random() % choices
    }

    async fn nap(&self, most_millis: u64) {
        self.env.sleep(Duration::from_millis(self.pick(most_millis))).await;
    }

    fn note(&self, event: &'static str) {
        self.env.machine().tally().note(event);
    }

    fn is_remote(&self) -> bool {
        self.options.durability == Some(Durability::Remote)
    }

    /// Starts a daemon and its clients, trying again for as long as only faults stand in the way.
    fn launch(self: &Rc<Self>, env: Process, config: Config) {
        self.running.borrow_mut().push((config.clone(), env.clone()));
        let (this, process) = (self.clone(), env.clone());
        process.spawn(async move {
            let node = loop {
                match Node::start(&env, &config, 1).await {
                    Ok(node) => break node,
                    Err(error) if error.code() == ErrorCode::WriterSuperseded => {
                        return this.note("takeover that was outrun");
                    }
                    Err(error) => check_excusable(&error.to_string()),
                }
                this.nap(100).await;
            };
            env.spawn(this.clone().read(node.clone()));
            if !config.store.follow {
                this.latest_epoch.update(|it| it.max(node.host.epoch()));
                env.spawn(this.clone().maintain(node.clone()));
                this.write(node).await;
            }
        });
    }

    async fn write(&self, node: Node) {
        loop {
            let outcome = async {
                let collection = node.open(BOOKS).await?;
                match self.options.clock {
                    Some(Clock::Source) => self.send_next(&node, &collection).await,
                    _ => self.put(&node, &collection).await,
                }
            };
            excuse(outcome.await);
            self.nap(80).await;
        }
    }

    async fn put(&self, node: &Node, collection: &Collection<Process>) -> Result<()> {
        self.bodies.update(|bodies| bodies + 1);
        let (key, body) = (format!("k{}", self.pick(KEYS)), self.bodies.get().to_string());
        let ops = [Op::put(key.as_bytes(), body.as_bytes())];
        let commit_ts = if self.pick(12) == 0 {
            let (loads, load) = (collection.loads(), collection.loads().begin()?.load);
            let published = async {
                loads.add(load, 0, None, &ops).await?;
                loads.publish(load, (Provenance::default(), ""), node.deadline()).await
            };
            let published = published.await;
            let _ = loads.abort(load).await;
            published.inspect(|_| self.note("bulk commit"))?.commit_ts
        } else {
            collection.write(&ops, node.deadline()).await?.wait().await?
        };
        self.note("acknowledgement");
        self.acknowledged.borrow_mut().push((commit_ts, key, body));
        Ok(())
    }

    /// A source goes on from what the collection has closed, whichever writer that is.
    async fn send_next(&self, node: &Node, collection: &Collection<Process>) -> Result<()> {
        let partition = self.pick(PARTITIONS.into()) as u32;
        let at = collection.status().closed_ts[partition as usize].0 + 1;
        let ((key, body), source) =
            (source_row(partition, at), Source::new("source", partition, 1, at));
        let provenance = Provenance {
            commit_ts: Some(Timestamp(at)),
            source: Some(source),
            ..Provenance::default()
        };
        let write = Write {
            who: "",
            ops: &[Op::put(key.as_bytes(), body.as_bytes())],
            provenance: Some(&provenance),
        };
        collection.write(write, node.deadline()).await?.wait().await.map(drop)
    }

    /// A superseded writer does its worst, for as long as it is let.
    async fn maintain(self: Rc<Self>, node: Node) {
        loop {
            self.nap(500).await;
            let Some(collection) = excuse(node.open(BOOKS).await) else { continue };
            let before = collection.status().written.merge_bytes;
            let outcome = collection.compact(None, node.deadline()).await;
            if node.host.epoch() < self.latest_epoch.get() {
                self.note("flush of a superseded writer");
                if collection.status().written.merge_bytes > before {
                    self.note("merge of a superseded writer");
                }
            }
            excuse(outcome);
        }
    }

    async fn read(self: Rc<Self>, node: Node) {
        let mut held: Vec<(Rc<Collection<Process>>, Snapshot, Vec<String>)> = Vec::new();
        loop {
            self.nap(200).await;
            held.retain(|(collection, ..)| collection.is_open());
            if let Some(taken) = excuse(self.take_snapshot(&node).await) {
                held.push(taken);
            }
            if node.host.follows() {
                self.check_held(held.iter().map(|it| &it.2).collect());
            }
            if held.len() > self.pick(8) as usize {
                let (collection, snapshot, _) =
                    held.swap_remove(self.pick(held.len() as u64) as usize);
                if let Some(rows) = excuse(scan(&collection, &snapshot).await) {
                    let sighting =
                        Sighting { at: snapshot.at(), rows, is_from_store: node.host.follows() };
                    self.sightings.borrow_mut().push(sighting);
                }
            }
        }
    }

    async fn take_snapshot(
        &self,
        node: &Node,
    ) -> Result<(Rc<Collection<Process>>, Snapshot, Vec<String>)> {
        let (collection, is_strict) = (node.open(BOOKS).await?, self.pick(2) == 0);
        let known = self.acknowledged.borrow().iter().map(|it| it.0).max().unwrap_or_default();
        let options = if is_strict { ReadOptions::default() } else { best_effort() };
        let snapshot = collection.snapshot(&options, None, node.deadline()).await?;
        if is_strict && self.is_remote() && node.host.follows() {
            self.note("strict read on a follower");
            assert!(snapshot.at() >= known, "a strict read missed an acknowledged write");
        }
        let status = collection.status();
        status.maintenance_error.inspect(|error| check_excusable(error));
        if status.retained_bytes > 0 {
            self.note("set held for a reader");
        }
        Ok((collection, snapshot, status.sets.into_iter().map(|set| set.name).collect()))
    }

    /// These sets are so small that a reader has all of one as soon as it has any. So it would not
    /// notice a deletion itself.
    fn check_held(&self, versions: BTreeSet<&Vec<String>>) {
        if versions.len() > 1 {
            self.note("reader holding several versions");
        }
        for set in versions.into_iter().flatten() {
            assert!(
                !self.env.machine().object_urls(set).is_empty(),
                "{set} was deleted under a reader"
            );
        }
    }
}

fn source_row(partition: u32, at: u64) -> (String, String) {
    (format!("p{partition}-{}", at * 5 % KEYS), at.to_string())
}

/// Faults explain any error but those that mean damage, or a deletion under a reader.
fn excuse<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error: &Error| check_excusable(&error.to_string())).ok()
}

#[track_caller]
fn check_excusable(error: &str) {
    let signs = [
        "corruption",
        "at offset",
        "reader-forgotten",
        "record had been removed",
        "in-use",
        "not-found",
        "invalid-argument",
        "not what was sent",
    ];
    assert!(!signs.iter().any(|sign| error.contains(sign)), "{error}");
}

fn run(seed: u64) -> Tally {
    let cluster = Cluster::empty(seed, SETTINGS);
    let durability = if seed.is_multiple_of(2) { Durability::Remote } else { Durability::Local };
    let mut options =
        CollectionOptions::default().durability(durability).retention(Retention::Forever);
    if seed % 8 >= 6 {
        options = options.source_clock(PARTITIONS);
    }
    let founder = cluster.start("w", &[]).unwrap();
    founder.run(founder.node.create(BOOKS, &options)).unwrap();
    if (4..7).contains(&(seed % 8)) {
        add_view(&founder, "past", r#"{"source":"books","history":true}"#);
        add_view(&founder, "copy", r#"{"source":"books"}"#);
    }
    founder.stop();

    let schedule = Rc::new(Schedule {
        env: cluster.env.clone(),
        options,
        latest_epoch: 0.into(),
        acknowledged: RefCell::default(),
        sightings: RefCell::default(),
        running: RefCell::default(),
        bodies: 0.into(),
    });
    let launch = |name: &str, settings: &[&str]| {
        schedule.launch(cluster.world.start_process(), cluster.config(name, settings))
    };
    let errors = [0.0, 0.005, 0.03][schedule.pick(3) as usize];
    cluster.world.set_faults(Faults {
        errors,
        store_errors: errors,
        stalls: 0.003,
        cold_pages: 0.2,
    });
    launch("w", &[]);
    launch("f1", &["store.follow=true"]);
    launch("f2", &["store.follow=true"]);
    for step in 0..STEPS {
        cluster.sleep(schedule.pick(1200));
        disturb(&cluster, &schedule, |suffix| launch(&format!("w{step}{suffix}"), &["take-over"]));
    }

    cluster.world.set_faults(Faults::NONE);
    schedule.running.take().iter().for_each(|(_, process)| cluster.world.end(process));
    // Whatever is still on its way arrives.
    cluster.sleep(3000);
    let last = cluster.take_over("last");
    check_history(&schedule, &last);
    check_views(&last);
    check_leftovers(&cluster, &last);
    cluster.world.tally().clone()
}

fn disturb(cluster: &Cluster, schedule: &Rc<Schedule>, take_over: impl Fn(&str)) {
    let victim = schedule.pick(schedule.running.borrow().len() as u64) as usize;
    let (mut config, process) = schedule.running.borrow()[victim].clone();
    match schedule.pick(8) {
        0 | 1 => {
            schedule.note("takeover");
            // A merge that has begun by then ends under the next writer.
            cluster.world.stall(Lane::Merge);
            cluster.sleep(schedule.pick(600));
            if !config.store.follow {
                process.hide_root(true);
                let schedule = schedule.clone();
                cluster.env.spawn(async move {
                    schedule.nap(3000).await;
                    process.hide_root(false);
                });
            }
            take_over("a");
            if schedule.pick(2) == 0 {
                schedule.note("overlapping takeovers");
                cluster.sleep(schedule.pick(12));
                take_over("b");
            }
            cluster.sleep(schedule.pick(600));
            cluster.world.release();
        }
        2 | 3 => {
            schedule.note(if config.store.follow {
                "restart of a follower"
            } else {
                "restart of the writer"
            });
            cluster.world.end(&schedule.running.borrow_mut().remove(victim).1);
            config.store.take_over = false;
            schedule.launch(cluster.world.start_process(), config);
        }
        choice => {
            let switch = move |is_on| match choice % 2 {
                0 => process.pause_store(is_on),
                _ => process.cut_off_from_store(is_on),
            };
            switch(true);
            let schedule = schedule.clone();
            cluster.env.spawn(async move {
                schedule.nap(3000).await;
                switch(false);
            });
        }
    }
}

/// Every answer that anyone was given is still the answer, unless it is declared lost.
fn check_history(schedule: &Schedule, last: &Daemon) {
    let is_source_clock = schedule.options.clock == Some(Clock::Source);
    let frontier = last.snapshot(&ReadOptions::default()).unwrap().at();
    let read = |at: Timestamp, may_be_lost: bool| match last.read(&ReadOptions::as_of(at)) {
        Err(error) if error.code() == ErrorCode::SnapshotLost && may_be_lost => {
            schedule.note("snapshot-lost");
            None
        }
        outcome => Some(outcome.unwrap()),
    };
    for (at, key, body) in &*schedule.acknowledged.borrow() {
        assert!(*at <= frontier, "the clock went back to below {at}");
        if let Some(rows) = read(*at, !schedule.is_remote()) {
            assert_eq!(rows.get(key), Some(body), "the write at {at} is gone");
        }
    }
    for Sighting { at, rows, is_from_store } in &*schedule.sightings.borrow() {
        let may_be_lost = !schedule.is_remote() && !is_from_store;
        if is_source_clock {
            let sent = (1..=at.0)
                .flat_map(|at| (0..PARTITIONS).map(move |partition| source_row(partition, at)));
            let mut expected = Rows::new();
            expected.extend(sent);
            assert_eq!(*rows, expected, "at {at}");
            if may_be_lost && *at > frontier {
                continue;
            }
        }
        if let Some(again) = read(*at, may_be_lost) {
            assert_eq!(*rows, again, "the answer at {at} has changed");
        }
    }
}

/// They agree with their source, and no history has needed a rebuild for that.
fn check_views(last: &Daemon) {
    let node = &last.node;
    for view in node.host.list_views() {
        let found = last
            .run(node.shard_of(&view.name).views().reconcile(&view.name, false, node.deadline()))
            .unwrap();
        assert!(
            found.is_clean() && !(view.history && view.last_rebuild.is_some()),
            "{found:?} in {view:?}"
        );
        node.env.machine().tally().note("view that agrees");
    }
}

fn check_leftovers(cluster: &Cluster, last: &Daemon) {
    last.run(forget_readers(&last.node, "last"));
    last.compact().unwrap();
    last.run(check_store(&last.node));
    assert_eq!(cluster.follow("fresh").rows(), last.rows());
}

#[test]
fn no_schedule_loses_an_answer_or_a_set() {
    let chosen = std::env::var("ESKER_SCHEDULES").ok().map(|range| {
        let (first, end) = range.split_once("..").expect("it is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let tally = Tally::default();
    let fails =
        |&seed: &u64| std::panic::catch_unwind(|| run(seed)).map(|it| tally.absorb(&it)).is_err();
    let failed: Vec<_> = chosen.clone().unwrap_or(SEEDS).filter(fails).collect();
    println!("{tally}");
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    let missed: Vec<_> = EVENTS.iter().filter(|event| tally.count(event) == 0).collect();
    assert!(chosen.is_some() || missed.is_empty(), "no schedule had {missed:?}");
}
