//! Conditional writes and strict reads are linearizable, through `kill -9` and failovers too.
//!
//! Each key is a register whose values are all different, so a version stands for one value.

use std::{
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use esker_client::{
    Batch, ErrorCode, Read, Result, Row, Scan, Timestamp,
    blocking::{Client, Collection},
};
use fastrand::Rng;
use rustix::process::Signal;
use todc_utils::{
    linearizability::{
        WGLChecker,
        history::{Action, History},
    },
    specifications::Specification,
};

use crate::harness::{Cluster, Daemon, PATIENCE, Store, eventually};

const SETTINGS: &str = "--set flush.bytes=8KiB --set merge.fan_out=2";
const CLIENTS: usize = 4;
const WATCHERS: usize = 3;
const CALLS_A_CLIENT: usize = 60;
const ABSENT: usize = 0;

#[derive(Clone, Copy, Debug)]
enum Call {
    Read(usize),
    /// `succeeded` is `None` if the answer was lost.
    Write {
        expected: Option<usize>,
        value: usize,
        succeeded: Option<bool>,
    },
}

struct Register;

impl Specification for Register {
    type State = usize;
    type Operation = Call;

    fn init() -> usize {
        ABSENT
    }

    fn apply(call: &Call, &held: &usize) -> (bool, usize) {
        match *call {
            Call::Read(value) => (value == held, held),
            Call::Write { expected, value, succeeded } => {
                let holds = expected.is_none_or(|expected| expected == held);
                (succeeded.is_none_or(|it| it == holds), if holds { value } else { held })
            }
        }
    }
}

/// A call, and the ticks of a shared counter at which it began and ended.
type Timed = (Call, usize, usize);

fn is_linearizable(calls: &[Timed]) -> bool {
    let mut events = Vec::new();
    for (process, &(call, began, ended)) in calls.iter().enumerate() {
        events.push((began, (process, Action::Call(call))));
        events.push((ended, (process, Action::Response(call))));
    }
    events.sort_by_key(|event| event.0);
    let history = History::from_actions(events.into_iter().map(|event| event.1).collect());
    WGLChecker::<Register>::is_linearizable(history)
}

struct Race {
    key: String,
    ticks: AtomicUsize,
    calls: Mutex<Vec<Timed>>,
}

impl Race {
    fn tick(&self) -> usize {
        self.ticks.fetch_add(1, Relaxed)
    }

    fn run(&self, collection: Collection, rng: &mut Rng) {
        self.run_apart(collection, None, rng);
    }

    /// Reads go through the `reader`, if there is one.
    fn run_apart(&self, mut collection: Collection, mut reader: Option<Collection>, rng: &mut Rng) {
        let mut seen = (ABSENT, Timestamp::ZERO);
        for _ in 0..CALLS_A_CLIENT {
            let began = self.tick();
            let call = match rng.bool() {
                true => {
                    self.read(reader.as_mut().unwrap_or(&mut collection), rng).ok().map(|found| {
                        seen = found;
                        Call::Read(found.0)
                    })
                }
                false => self.write(&mut collection, began, seen, rng),
            };
            // A write whose answer was lost may take effect at any later time, or after all others.
            let is_open = matches!(call, Some(Call::Write { succeeded: None, .. }));
            let ended = if is_open { usize::MAX } else { self.tick() };
            self.calls.lock().unwrap().extend(call.map(|call| (call, began, ended)));
        }
    }

    /// A client that only reads, and so is moved to another core.
    fn watch(&self, mut collection: Collection, racers: &Weak<()>, rng: &mut Rng) {
        let mut last = None;
        while racers.strong_count() > 0 {
            let began = self.tick();
            let Ok((value, _)) = self.read(&mut collection, rng) else { continue };
            let call = (Call::Read(value), began, self.tick());
            // Of a run of equal answers the first and the last say all.
            if let Some(before) =
                last.replace(call).filter(|it| !matches!(it.0, Call::Read(old) if old == value))
            {
                self.calls.lock().unwrap().extend([before, call]);
            }
        }
    }

    /// By key, or through the index of fields.
    fn read(&self, collection: &mut Collection, rng: &mut Rng) -> Result<(usize, Timestamp)> {
        let by_index = Scan::prefix(&*self.key).filter("n > 0");
        let row = match rng.bool() {
            true => collection.get(&self.key)?,
            false => collection.scan(by_index, Read::latest())?.rows.pop(),
        };
        Ok(row.map_or((ABSENT, Timestamp::ZERO), |Row { body, commit_ts, .. }| {
            let body: serde_json::Value = serde_json::from_slice(&body).unwrap();
            (body["n"].as_u64().unwrap() as usize, commit_ts)
        }))
    }

    /// `None` if it is known not to have been sent.
    fn write(
        &self,
        collection: &mut Collection,
        mut value: usize,
        (expected, version): (usize, Timestamp),
        rng: &mut Rng,
    ) -> Option<Call> {
        let (mut batch, mut expected) = (Batch::new(), Some(expected));
        let (key, body) = (&*self.key, format!(r#"{{"n":{value}}}"#));
        match rng.u8(..8) {
            0 => (_, expected) = (batch.put(key, body), None),
            1 => (_, value) = (batch.delete(key).if_version(version), ABSENT),
            2 => _ = batch.patch(key, body).if_version(version),
            _ => _ = batch.put(key, body).if_version(version),
        }
        let succeeded = match collection.write(&batch).map_err(|error| error.code()) {
            Ok(_) => Some(true),
            Err(ErrorCode::VersionConflict) => Some(false),
            Err(ErrorCode::OutcomeUnknown) => None,
            Err(ErrorCode::Unavailable) => return None,
            Err(other) => panic!("a write got {other:?}"),
        };
        Some(Call::Write { expected, value, succeeded })
    }
}

/// The writer is killed or paused in each round. Half of the clients read from followers.
fn race_through_failovers(store: Store, rounds: usize, lease: Duration) {
    let flags = format!("{SETTINGS} --set store.lease={}ms", lease.as_millis());
    let (mut cluster, mut rng) = (Cluster::start(store, &flags), Rng::with_seed(1));
    cluster.run("create c --field n:int").ok();
    let options = cluster.options().reconnect_for(PATIENCE);
    let open =
        |spreads| Client::new(options.clone().spread_reads(spreads)).collection("c").unwrap();
    let (mut calls_in_all, mut outages, mut last_values) = (0, Vec::new(), Vec::new());
    for round in 0..rounds {
        let race = Race { key: format!("{round}/"), ticks: 1.into(), calls: Mutex::default() };
        let (victim, signal) = (cluster.writer(), [Signal::KILL, Signal::STOP][round % 2]);
        thread::scope(|scope| {
            for client in 0..CLIENTS {
                let (race, open, mut rng) = (&race, &open, rng.fork());
                scope.spawn(move || {
                    race.run_apart(open(false), Some(open(client % 2 == 0)), &mut rng)
                });
            }
            let strike_at = rng.usize(..CLIENTS * CALLS_A_CLIENT);
            eventually("they raced", || race.ticks.load(Relaxed) > strike_at);
            let (mut prober, struck) = (open(false), Instant::now());
            cluster.strike(victim, signal);
            prober.put("probe", "{}").unwrap();
            outages.push(struck.elapsed());
            // A paused writer wakes up with requests in hand, while its successor serves.
            cluster.revive(victim);
        });
        // Whatever the woken writer answers must be current too.
        let mut direct = cluster.daemons[victim].collection("c");
        let began = race.tick();
        if let Ok((value, _)) = race.read(&mut direct, &mut rng) {
            let ended = race.tick();
            race.calls.lock().unwrap().push((Call::Read(value), began, ended));
        }
        let (began, last) = (race.tick(), race.read(&mut open(false), &mut rng).unwrap());
        let (ended, mut calls) = (race.tick(), race.calls.into_inner().unwrap());
        calls.push((Call::Read(last.0), began, ended));
        assert!(is_linearizable(&calls), "no order explains {calls:?}");
        let is_open = |it: &Timed| matches!(it.0, Call::Write { succeeded: None, .. });
        assert!(!calls.iter().any(is_open), "a write had no answer in {calls:?}");
        assert!(calls.len() > CLIENTS * CALLS_A_CLIENT, "a call failed");
        calls_in_all += calls.len();
        last_values.push(last);
    }
    for (round, last) in last_values.into_iter().enumerate() {
        let race = Race { key: format!("{round}/"), ticks: 1.into(), calls: Mutex::default() };
        assert_eq!(race.read(&mut open(true), &mut rng), Ok(last));
    }
    outages.sort();
    let (median, longest) = (outages[rounds / 2], outages[rounds - 1]);
    println!("{calls_in_all} calls; writes resumed after {median:.2?}, at most {longest:.2?}");
}

#[test]
fn through_a_few_failovers() {
    race_through_failovers(Store::directory(), 4, Duration::from_millis(500));
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn through_a_few_failovers_on_s3() {
    race_through_failovers(Store::real("ESKER_TEST_S3", "failovers"), 4, Duration::from_secs(1));
}

#[test]
#[ignore = "needs .ci/with-stores, and takes minutes"]
fn endurance_through_two_hundred_failovers_on_s3() {
    race_through_failovers(Store::real("ESKER_TEST_S3", "endurance"), 200, Duration::from_secs(1));
}

fn race_through_kills(kills: usize) {
    let (mut daemon, mut rng) = (Daemon::with_schema(SETTINGS, "--field n:int"), Rng::with_seed(1));
    let client = Client::new(daemon.options().reconnect_for(Duration::from_secs(60)));
    let mut all = Vec::new();
    for round in 0..kills {
        let race = Race { key: format!("{round}/"), ticks: 1.into(), calls: Mutex::default() };
        thread::scope(|scope| {
            let racer = Arc::new(());
            for _ in 0..CLIENTS {
                let (race, collection, mut rng) = (&race, client.collection("c"), rng.fork());
                let racer = Arc::clone(&racer);
                scope.spawn(move || {
                    let _counted = racer;
                    race.run(collection.unwrap(), &mut rng);
                });
            }
            let racers = Arc::downgrade(&{ racer });
            for _ in 0..WATCHERS {
                let racers = racers.clone();
                let (race, collection, mut rng) = (&race, client.collection("c"), rng.fork());
                scope.spawn(move || race.watch(collection.unwrap(), &racers, &mut rng));
            }
            let kill_at = rng.usize(..CLIENTS * CALLS_A_CLIENT);
            let has_raced =
                || race.calls.lock().unwrap().len() > kill_at || racers.strong_count() == 0;
            eventually("they raced", has_raced);
            daemon.crash_and_resume(&format!("{SETTINGS} --cores {}", round % 3 + 1));
        });
        race.run(daemon.collection("c"), &mut rng);
        let calls = race.calls.into_inner().unwrap();
        assert!(is_linearizable(&calls), "no order explains {calls:?}");
        all.extend(calls.into_iter().map(|timed| timed.0));
    }
    let count = |outcome| {
        let has_it =
            |call: &&Call| matches!(call, Call::Write { succeeded, .. } if *succeeded == outcome);
        all.iter().filter(has_it).count()
    };
    let [won, lost, unknown] = [Some(true), Some(false), None].map(count);
    println!("{} calls: {won} writes won, {lost} lost, and {unknown} had no answer", all.len());
    assert!(won > kills && lost > kills);
}

#[test]
fn through_a_few_kills() {
    race_through_kills(5);
}

#[test]
#[ignore = "takes minutes"]
fn endurance_through_two_hundred_kills() {
    race_through_kills(200);
}

#[test]
fn the_checker_refuses_a_stale_read_and_a_double_win() {
    let write = |value| Call::Write { expected: Some(ABSENT), value, succeeded: Some(true) };
    assert!(is_linearizable(&[(write(7), 1, 3), (Call::Read(ABSENT), 2, 4)]));
    assert!(!is_linearizable(&[(write(7), 1, 2), (Call::Read(ABSENT), 3, 4)]));
    assert!(!is_linearizable(&[(write(7), 1, 3), (write(8), 2, 4)]));
}
