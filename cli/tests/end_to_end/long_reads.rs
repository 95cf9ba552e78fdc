//! Exports, differences and seeding feeds keep their snapshots while the horizon moves.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Command, Stdio},
};

use esker_client::Batch;
use serde_json::json;

use crate::harness::{Daemon, Store, esker, eventually};

/// More than a page of any of them.
const ROWS: usize = 10_500;

fn put_all(writer: &Daemon, body: &str) -> String {
    let mut batch = Batch::new();
    (0..ROWS).for_each(|key| _ = batch.put(format!("{key:05}"), body));
    writer.collection("c").write(&batch).unwrap().commit_ts.to_string()
}

/// Runs `meanwhile` when the command has printed its first bytes, and is stuck on a full pipe.
fn into_a_slow_pipe(mut command: Command, meanwhile: impl FnOnce()) -> String {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut pipe, mut printed) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    pipe.fill_buf().unwrap();
    meanwhile();
    pipe.read_to_string(&mut printed).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    printed
}

/// `on` makes a command, and `settle` returns once its daemon has seen the writer's last change.
fn check_each(writer: &Daemon, on: impl Fn(&str) -> Command, settle: impl Fn()) {
    for read in ["export c", "changes c --snapshot", "diff c"] {
        let before = put_all(writer, "before");
        put_all(writer, "held");
        let line = if read == "diff c" { format!("{read} {before}") } else { read.to_owned() };
        let printed = into_a_slow_pipe(on(&line), || {
            put_all(writer, "later");
            writer.run("compact c --horizon now --yes").ok();
            settle();
        });
        let word = if read == "diff c" { r#""change":"changed""# } else { r#""text":"held""# };
        assert_eq!(printed.matches(word).count(), ROWS, "{read}");
    }
    let is_reclaimed = || {
        let status = writer.run("compact c --horizon now --yes").json();
        status["retained_bytes"] == 0 && writer.versions("c") == ROWS as u64
    };
    eventually("all that they held was given up", is_reclaimed);
}

#[test]
fn a_writer_keeps_its_horizon_back() {
    let writer = Daemon::start("");
    let held = || assert!(writer.run("status c").json()["horizon_held_by"][0]["read"].is_string());
    check_each(&writer, |line| writer.command(line), held);
}

#[test]
fn a_follower_keeps_what_the_writer_has_compacted() {
    let store = Store::directory();
    let writer = store.serve("");
    writer.run("create c").ok();
    let follower = store.serve("--follow");
    let settle = || {
        follower.run("count c").ok();
        assert_eq!(follower.status("c").horizon, writer.status("c").horizon);
    };
    check_each(&writer, |line| follower.command(line), settle);
}

#[test]
fn so_does_a_command_that_reads_the_store() {
    let store = Store::directory();
    let writer = store.serve("");
    writer.run("create c").ok();
    let settle = || {
        let version = writer.status("c").replication.unwrap().catalog_version;
        let readers = || store.run("storage readers list c").ok().lines();
        eventually("it moved on", || {
            readers().iter().all(|it| it["newest"].as_u64() >= Some(version))
        });
    };
    check_each(&writer, |line| store.reach(esker(line)), settle);
}

#[test]
fn compact_names_the_pin_that_holds_the_horizon() {
    let daemon = Daemon::start("");
    daemon.run("put c k 1").ok();
    daemon.run("pin add c release").ok();
    daemon.run("put c k 2").ok();
    let held = daemon.run("compact c --horizon now --yes");
    assert!(held.remarks()[0].to_string().contains("pin release holds it"));
    assert_eq!(held.json()["horizon_held_by"], json!([{"pin": "release"}]));

    daemon.run("pin drop c release").ok();
    let free = daemon.run("compact c --horizon now --yes");
    assert!(free.remarks().is_empty());
    assert_eq!(free.json()["horizon_held_by"], json!([]));
}
