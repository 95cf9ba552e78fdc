//! Documents with a time to live.

use std::{process::Command, thread, time::Duration};

use crate::harness::{Daemon, eventually, text};

#[test]
fn an_expired_document_leaves_the_present_and_stays_in_the_past() {
    let mut daemon = Daemon::start("");
    daemon.run("put c a older").ok();
    daemon.run("put c b stays").ok();
    daemon.run("flush c").ok();
    let noted = daemon.run("put c a brief --ttl 300ms").commit_ts();
    let row = daemon.run(&format!("get c a --as-of {noted}")).json();
    let expires_at: u64 = text(&row["expires_at"]).parse().unwrap();
    assert_eq!(expires_at, noted.parse::<u64>().unwrap() + 300_000_000);

    eventually("it expired", || !daemon.run("get c a").0.status.success());
    let check = |daemon: &Daemon| {
        daemon.run("get c a").fails("not-found", "\"a\"");
        assert_eq!(daemon.keys(""), ["b"]);
        assert_eq!(daemon.keys(&format!("--as-of {}", expires_at - 1)), ["a", "b"]);
        assert_eq!(daemon.keys(&format!("--as-of {expires_at}")), ["b"]);
    };
    check(&daemon);
    daemon.run("compact c").ok();
    daemon.crash_and_resume("");
    check(&daemon);
    daemon.run("put c a again --if-version 0").ok();
    daemon.run("put c a v --expires-at 1900000000").exits(2, "invalid-argument", "nanoseconds");
}

#[test]
fn a_document_expires_while_the_daemon_is_down() {
    let mut daemon = Daemon::start("");
    daemon.run("put c flushed v --ttl 1s").ok();
    daemon.run("flush c").ok();
    daemon.run("put c logged v --ttl 1s").ok();
    daemon.stop(rustix::process::Signal::KILL);
    thread::sleep(Duration::from_millis(1100));
    daemon.resume("");
    assert_eq!(daemon.run("count c").json()["count"], 0);
}

#[test]
fn what_has_expired_leaves_the_disk_while_its_collection_stays_closed() {
    const CLOSES_SOON: &str = "--set collections.idle_timeout=100ms";
    let mut daemon = Daemon::with_schema(CLOSES_SOON, "--retention 1s --history-window 1s");
    daemon.run("view create h --source c --history").ok();
    daemon.run("put c k q7Zx9Lk2 --ttl 2s").ok();
    assert_eq!(daemon.revisions("k", "text"), "q7Zx9Lk2");
    daemon.stop(rustix::process::Signal::TERM);
    let mut grep = Command::new("grep");
    grep.args(["-rq", "q7Zx9Lk2"]).arg(daemon.path("data"));
    assert!(grep.status().unwrap().success());
    daemon.resume(CLOSES_SOON);
    eventually("no file had it", || grep.status().unwrap().code() == Some(1));
}
