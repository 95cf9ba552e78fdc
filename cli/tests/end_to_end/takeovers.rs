//! What a store has when its writer is killed, paused or replaced.

use std::thread;

use esker_client::{Batch, ErrorCode};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Daemon, Store, eventually};

const SHORT_LEASE: &str = "--set store.lease=1s";
/// After its first chunk, a collection with `local` durability ships nothing by itself.
const NO_SHIPPING: &str = "--set store.max_lag=2h --set store.ship_interval=1h";

fn put_keys(writer: &Daemon, keys: std::ops::Range<u32>) {
    let mut collection = writer.collection("c");
    keys.for_each(|key| _ = collection.put(key.to_string(), "1").unwrap());
}

fn count(daemon: &Daemon) -> serde_json::Value {
    daemon.run("count c").json()["count"].clone()
}

#[test]
fn by_default_a_follower_and_a_successor_have_every_acknowledged_write() {
    let store = Store::directory();
    let mut first = store.serve(&format!("{SHORT_LEASE} {NO_SHIPPING}"));
    first.run("create c").ok();
    let follower = store.serve("--follow");
    put_keys(&first, 0..50);
    assert_eq!(count(&follower), 50);
    put_keys(&first, 50..100);
    first.stop(Signal::KILL);

    let second = store.serve("--take-over");
    let status = second.run("status c").json();
    assert_eq!(
        (&status["durability"], &status["replication"]["lost"]),
        (&json!("remote"), &json!([]))
    );
    assert_eq!(count(&second), 100);
}

#[test]
fn alter_changes_the_durability_both_ways() {
    let store = Store::directory();
    let mut first = store.serve(&format!("{SHORT_LEASE} {NO_SHIPPING}"));
    first.run("create c").ok();
    put_keys(&first, 0..1);
    assert_eq!(first.run("alter c --durability local").json()["durability"], "local");
    put_keys(&first, 1..10);
    assert!(first.status("c").replication.unwrap().unshipped_bytes > 0);

    first.run("alter c --durability remote").ok();
    assert_eq!(store.run("count c").json()["count"], 10);
    put_keys(&first, 10..20);
    first.stop(Signal::KILL);
    assert_eq!(count(&store.serve("--take-over")), 20);

    Daemon::start("").run("alter c --durability remote").fails("invalid-argument", "--store");
}

#[test]
fn a_collection_that_is_restored_into_a_store_has_remote_durability() {
    let (store, alone) = (Store::directory(), Daemon::start(""));
    alone.run("put c k 1").ok();
    assert_eq!(alone.run("status c").json()["durability"], "local");
    alone.run(&format!("backup c --to {}-backup", store.url)).ok();
    let writer = store.serve("");
    writer.run(&format!("restore c --from {}-backup", store.url)).ok();
    assert_eq!(writer.run("status c").json()["durability"], "remote");
}

#[test]
fn a_paused_writer_answers_nothing_once_it_has_a_successor() {
    for durability in ["remote", "local"] {
        let store = Store::directory();
        let first = store.serve(SHORT_LEASE);
        first.run(&format!("create c --durability {durability}")).ok();
        let version = first.collection("c").put("k", "old").unwrap().commit_ts;
        first.run("flush c").ok();
        let mut clients = [(); 4].map(|()| first.collection("c"));
        clients.iter_mut().for_each(|client| drop(client.get("k").unwrap()));
        first.signal(Signal::STOP);

        let second = store.serve("--take-over");
        let mut swap = Batch::new();
        swap.put("k", "new").if_version(version);
        let new_version = second.collection("c").write(&swap).unwrap().commit_ts;
        let mut next_swap = Batch::new();
        next_swap.put("k", "newer").if_version(new_version);

        // The requests wait in its sockets, and are the first thing that it sees when it wakes.
        let [reader, writer, loser, pins] = &mut clients;
        let codes = thread::scope(|scope| {
            let answers = [
                scope.spawn(|| reader.get("k").map(drop)),
                scope.spawn(|| writer.write(&swap).map(drop)),
                scope.spawn(|| loser.write(&next_swap).map(drop)),
                scope.spawn(|| pins.pins().map(drop)),
            ];
            thread::sleep(std::time::Duration::from_millis(200));
            first.signal(Signal::CONT);
            answers.map(|answer| answer.join().unwrap().map_err(|error| error.code()))
        });
        assert_eq!(codes, [Err(ErrorCode::WriterSuperseded); 4], "{durability}");
    }
}

#[test]
fn a_writer_that_still_runs_ships_its_log_and_spares_its_successor_the_wait() {
    let store = Store::directory();
    let first = store.serve(&format!("--set store.lease=1h {NO_SHIPPING}"));
    first.run("create c --durability local").ok();
    put_keys(&first, 0..12);
    assert_eq!(count(&store.serve("--take-over")), 12);
}

#[test]
fn a_restart_ships_what_a_crash_left_although_nobody_asks() {
    for is_stopped_at_once in [true, false] {
        let store = Store::directory();
        let flags = format!("--set store.lease=1h {NO_SHIPPING}");
        let mut first = store.serve(&flags);
        first.run("create c --durability local").ok();
        put_keys(&first, 0..12);
        first.stop(Signal::KILL);
        assert_ne!(store.run("count c").json()["count"], 12);

        store.resume(&mut first, &flags);
        if !is_stopped_at_once {
            let unrecovered =
                || first.run("status").json()["store"]["unrecovered_collections"] == 0;
            eventually("it was recovered", unrecovered);
            assert_eq!(store.run("count c").json()["count"], 12);
        }
        assert!(first.stop(Signal::TERM).success());
        let second = store.serve("--take-over");
        assert_eq!(count(&second), 12);
        assert_eq!(second.status("c").replication.unwrap().lost, []);
    }
}
