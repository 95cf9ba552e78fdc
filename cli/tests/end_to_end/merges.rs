//! The daemon flushes and merges by itself.

use esker_client::{Read, Scan};

use crate::harness::{Daemon, eventually, files_under, noise};

const BODY_BYTES: usize = 10_000;

fn flush_each_of(daemon: &Daemon, keys: u64) {
    let mut collection = daemon.collection("c");
    for n in 0..keys {
        collection.put(format!("{n:03}"), noise(n, BODY_BYTES)).unwrap();
        collection.flush().unwrap();
    }
}

fn check(daemon: &Daemon, keys: u64) {
    let mut collection = daemon.collection("c");
    let bodies = collection.rows(Scan::all(), Read::latest()).map(|row| row.unwrap().body);
    assert!(bodies.eq((0..keys).map(|n| noise(n, BODY_BYTES))));
}

#[test]
fn a_delta_is_flushed_when_it_is_large_or_old() {
    for (settings, body_bytes) in [("flush.bytes=64KiB", 100_000), ("flush.interval=100ms", 1)] {
        let daemon = Daemon::start(&format!("--set flush.interval=1d --set {settings}"));
        let ack = daemon.collection("c").put("k", noise(1, body_bytes)).unwrap();
        eventually(settings, || daemon.status("c").flushed_ts >= ack.commit_ts);
    }
}

#[test]
fn a_hundred_flushes_leave_few_sets_and_no_stray_file() {
    let daemon = Daemon::start("");
    flush_each_of(&daemon, 100);
    eventually("the sets were merged, and their inputs deleted", || {
        let sets = daemon.status("c").sets.len();
        sets <= 15 && files_under(&daemon.store_of("c")).len() == sets + 1
    });
    check(&daemon, 100);
}

#[test]
fn with_merges_off_only_compact_merges_and_never_past_the_cap() {
    let daemon = Daemon::start("--set merge.enabled=false --set merge.max_set_bytes=64KiB");
    flush_each_of(&daemon, 40);
    assert_eq!(daemon.status("c").sets.len(), 40);
    let sets = daemon.collection("c").compact(None).unwrap().sets;
    assert!(sets.len() <= 13 && sets.iter().all(|set| set.bytes <= 64 << 10), "{sets:?}");
    check(&daemon, 40);
}

#[test]
fn a_collection_has_its_own_policy_at_once_and_until_it_gives_it_back() {
    let mut daemon = Daemon::with_schema("", "--merge-fan-out 64");
    flush_each_of(&daemon, 20);
    assert_eq!(daemon.collection("c").compact(None).unwrap().sets.len(), 20);
    daemon.run("alter c --merge-fan-out 2 --merge-max-set-bytes 64KiB").ok();
    eventually("the sets were merged", || daemon.status("c").sets.len() <= 10);
    let sets = daemon.collection("c").compact(None).unwrap().sets;
    assert!(sets.len() >= 4 && sets.iter().all(|set| set.bytes <= 64 << 10), "{sets:?}");
    check(&daemon, 20);

    daemon.pipe("import c - --lane replace", r#"{"id":"new"}"#).ok();
    daemon.crash_and_resume("");
    let policy = || (daemon.status("c").merge_fan_out, daemon.status("c").merge_max_set_bytes);
    assert_eq!(policy(), (Some(2), Some(64 << 10)));
    daemon.run("alter c --merge-fan-out default").ok();
    daemon.run("alter c --merge-fan-out 1").fails("invalid-argument", "between 2 and 64");
    daemon.run("create d --merge-max-set-bytes 1KiB").fails("invalid-argument", "between 4KiB");
    assert_eq!(policy(), (None, Some(64 << 10)));
}
