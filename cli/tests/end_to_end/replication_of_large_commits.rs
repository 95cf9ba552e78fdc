//! A commit that is too large for a batch appears on a replica whole, or not at all.

use std::{
    io::Write,
    process::{Child, Stdio},
    thread,
};

use esker_client::{Batch, limits};
use serde_json::{Value, json};

use crate::{
    harness::{Daemon, eventually},
    replication::{HOUR, IMPORT, copy, hear, now},
};

/// One more than a batch may have. A commit with them is as large as the importer can tell, and
/// takes a debug build no time.
fn many_ranges() -> impl Iterator<Item = Value> {
    (0..=limits::MAX_RANGE_DELETES).map(|n| json!({"delete_prefix": format!("unused/{n}/")}))
}

fn line(clock: u64, ops: impl IntoIterator<Item = Value>) -> String {
    let ops = Value::from_iter(ops);
    format!(r#"{{"commit_ts":{clock},"origin":"far","author_clock":{clock},"ops":{ops}}}"#)
}

fn put(key: &str, value: impl Into<Value>) -> Value {
    json!({"put": key, "value": value.into()})
}

/// An importer that has been given all of `commit` but its end, and has staged some of it.
fn stalled_importer(daemon: &Daemon, commit: &str) -> Child {
    let staged = || daemon.status("c").loads.iter().filter(|load| load.chunks > 0).count();
    let (before, mut command) = (staged(), daemon.command(&format!("{IMPORT} --stream far")));
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&commit.as_bytes()[..commit.len() - 2]).unwrap();
    eventually("a chunk was staged", || staged() > before);
    child
}

#[test]
fn a_load_of_many_pages_is_one_line_and_one_commit() {
    let (here, there) = (Daemon::start(""), Daemon::start("--set flush.bytes=4MiB"));
    let mut load = here.collection("c").begin_load().unwrap();
    for key in ["a", "b", "c", "d", "e", "f"] {
        let mut chunk = Batch::new();
        chunk.put(key, key.repeat(4 << 20));
        load.add(chunk).unwrap();
    }
    load.publish().unwrap();
    let feed = here.run("changes c").ok();
    assert_eq!(feed.stdout().lines().count(), 1);
    let copied = there.pipe(IMPORT, feed.stdout());
    assert_eq!(copied.remarks(), [Value::Null; 0]);
    let commit_ts = copied.commit_ts();
    let rows = there.run("export c").lines();
    assert!(rows.len() == 6 && rows.iter().all(|row| row["commit_ts"] == commit_ts));
    assert!(there.documents() == here.documents());
}

#[test]
fn every_kind_of_operation_takes_effect_at_one_timestamp_under_the_usual_rule() {
    let mut daemon = Daemon::start("");
    daemon.run("view create v --source c").ok();
    daemon.commit([put("deleted", 0), put("old", 0), put("r/old", 0), json!({"increment": "n"})]);
    let clock = now();
    daemon.commit([put("new", 0), put("r/new", 0)]);
    let join = |added: Value| json!({"join": "n", "delta": {"counter": added}});
    let first = [put("r/taken-back", 1), put("old", 1), put("new", 1), join(json!({"x": [2, 0]}))];
    let last = [
        json!({"delete_prefix": "r/"}),
        put("r/own", 1),
        json!({"delete": "deleted"}),
        json!({"put": "expired", "value": 1, "expires_at": 1}),
        join(json!({"y": [4, 0]})),
    ];
    let commit = line(clock, first.into_iter().chain(many_ranges()).chain(last));
    let before = daemon.documents();
    let commit_ts: u64 = daemon.pipe(IMPORT, &commit).commit_ts().parse().unwrap();

    let after = "n {\"counter\":7}\nnew 0\nold 1\nr/new 0\nr/own 1";
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.pipe(IMPORT, &commit).json()["duplicates"], 1);
        assert_eq!(daemon.documents(), after);
        assert_eq!(
            daemon.keys(&format!("--as-of {}", commit_ts - 1)).len(),
            before.lines().count()
        );
        assert_eq!(daemon.run("count v").json()["count"], 5);
    });
    let next = Daemon::start("");
    assert_eq!(copy(&daemon, "", &next)["imported"], 3);
    assert_eq!(next.documents(), after);
}

#[test]
fn a_cut_feed_a_killed_importer_and_a_killed_daemon_leave_none_of_it() {
    let mut daemon = Daemon::start("");
    daemon.run("put c unused/7/k 0").ok();
    // More chunks than the importer keeps in flight, so that it has certainly sent some.
    let ranges = (0..6).flat_map(|_| many_ranges());
    let ops = [put("first", 1)].into_iter().chain(ranges).chain([put("last", 1)]);
    let commit = line(now(), ops);

    daemon.pipe(IMPORT, &commit[..commit.len() - 2]).fails("invalid-argument", "ends before");
    assert!(daemon.status("c").loads.is_empty());
    let mut importer = stalled_importer(&daemon, &commit);
    importer.kill().and_then(|()| importer.wait()).unwrap();
    let mut importer = stalled_importer(&daemon, &commit);
    assert_eq!(daemon.documents(), "unused/7/k 0");
    daemon.crash_and_resume("");
    importer.stdin.take().unwrap().write_all(b"]}\n").unwrap();
    assert!(!importer.wait().unwrap().success());
    assert_eq!(daemon.documents(), "unused/7/k 0");
    assert!(daemon.status("c").sources.is_empty());

    assert_eq!(daemon.pipe(&format!("{IMPORT} --stream far"), &commit).json()["imported"], 1);
    daemon.crash_and_resume("");
    assert_eq!(daemon.documents(), "first 1\nlast 1");
    assert_eq!(daemon.status("c").sources.len(), 1);
}

#[test]
fn local_writes_go_on_and_none_is_lost() {
    let daemon = Daemon::start("");
    let (key, clock) = (|n: usize| format!("k{}", n % 2000), now() - HOUR);
    let commit = line(clock, many_ranges().chain((0..2000).map(|n| put(&key(n), "copied"))));
    let mut collection = daemon.collection("c");
    let written = thread::scope(|scope| {
        let import = scope.spawn(|| daemon.pipe(IMPORT, &commit).ok());
        let turns = (0..).take_while(|_| !import.is_finished());
        turns.map(|n| _ = collection.put(key(n), "local").unwrap()).count().min(2000)
    });
    let documents = daemon.documents();
    assert_eq!(documents.matches("local").count(), written);
    assert_eq!(documents.matches("copied").count(), 2000 - written);
}

#[test]
fn a_range_delete_that_spares_more_than_a_batch_holds_is_copied() {
    let (daemon, early) = (Daemon::start(""), now());
    hear(&daemon, "far", early, put("old", 0)).ok();
    let mut collection = daemon.collection("c");
    for key in ["a", "b", "c", "d", "e"] {
        collection.put(key, key.repeat(14 << 20)).unwrap();
    }
    let commits =
        [line(early + 1, [json!({"delete_range": ["", null]})]), line(early + 2, [put("z", 0)])];
    assert_eq!(daemon.pipe(IMPORT, commits.join("\n")).json()["imported"], 2);
    assert_eq!(daemon.run("count c").json()["count"], 6);
    assert_eq!(collection.get("e").unwrap().unwrap().body.len(), 14 << 20);
    assert!(collection.get("old").unwrap().is_none());
}
