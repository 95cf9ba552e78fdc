//! The Rust client against the real daemon.

use std::{thread, time::Duration};

use esker_client::{
    Batch, ChangeQuery, CrdtOp, ErrorCode, KeyRange, Read, Scan, ViewDefinition, asynchronous,
};
use rustix::process::Signal;

use crate::harness::{Daemon, PATIENCE, Socket};

#[tokio::test]
async fn the_async_client_pipelines_and_pages() {
    let mut daemon = Daemon::start("--listen 127.0.0.1:0");
    daemon.socket = Socket::Tcp;
    let mut collection = asynchronous::Client::new(daemon.options()).collection("c").unwrap();
    let mut in_flight = Vec::new();
    for n in 0..1000 {
        let mut batch = Batch::new();
        batch.put(format!("{n:03}"), "v");
        in_flight.push(collection.start_write(&batch).await.unwrap());
    }
    let mut commits = Vec::new();
    for pending in in_flight {
        commits.push(collection.wait(pending).await.unwrap().commit_ts);
    }
    let half = Read::as_of(commits[499]);
    assert_eq!(collection.count(KeyRange::all(), half.clone()).await.unwrap().count, 500);

    let mut rows = collection.rows(Scan::all().limit(7), half);
    for &commit_ts in &commits[..500] {
        assert_eq!(rows.next().await.unwrap().unwrap().commit_ts, commit_ts);
    }
    assert!(rows.next().await.is_none());
}

#[test]
fn a_handle_and_its_scan_outlive_a_restart() {
    let mut daemon = Daemon::start("");
    let mut collection = daemon.collection("c");
    for key in ["a", "b", "c"] {
        collection.put(key, "").unwrap();
    }
    let mut rows =
        collection.rows(Scan::all().limit(1), Read::latest()).map(|row| row.unwrap().key);
    assert_eq!(rows.next().unwrap(), b"a");
    daemon.crash_and_resume("--cores 1");
    daemon.run("delete c b").ok();
    assert_eq!(rows.collect::<Vec<_>>(), [b"b", b"c"]);

    daemon.crash_and_resume("");
    collection.put("d", "").unwrap();
    assert_eq!(daemon.keys(""), ["a", "c", "d"]);
}

#[tokio::test]
async fn an_async_call_waits_for_a_daemon_that_is_restarting() {
    let mut daemon = Daemon::start("");
    let mut collection = asynchronous::Client::new(daemon.options().reconnect_for(PATIENCE))
        .collection("c")
        .unwrap();
    collection.put("a", "").await.unwrap();
    daemon.stop(Signal::TERM);
    let restart = thread::spawn(move || {
        thread::sleep(Duration::from_millis(200));
        daemon.resume("--cores 3");
        daemon
    });
    let put = collection.put("b", "").await;
    let daemon = restart.join().unwrap();
    put.unwrap();
    assert_eq!(daemon.keys(""), ["a", "b"]);
}

#[test]
fn a_program_copies_a_feed_into_a_collection_that_has_a_view() {
    let daemon = Daemon::with_schema("", "--field tag:keyword");
    daemon.run("create origin").ok();
    let (mut origin, mut copy) = (daemon.collection("origin"), daemon.collection("c"));
    let by_tag = ViewDefinition::of("c".parse().unwrap()).keyed_by("tag");
    daemon.collection("v").create_view(by_tag).unwrap();
    let mut batch = Batch::new();
    batch.put("a", r#"{"tag":"x"}"#).if_absent();
    batch.put("b", "{}");
    batch.crdt("n", &CrdtOp::Increment(2));
    origin.write(&batch).unwrap();
    assert_eq!(origin.write(&batch).unwrap_err().code(), ErrorCode::VersionConflict);
    daemon.run("delete origin --prefix b").ok();

    let commits = origin.changes(&mut ChangeQuery::default()).unwrap().commits;
    for is_repeat in [false, true] {
        for commit in commits.clone() {
            assert_eq!(copy.write(&Batch::replicating(commit)).unwrap().duplicate, is_repeat);
        }
    }
    assert_eq!(daemon.documents(), "a {\"tag\":\"x\"}\nn {\"counter\":2}");
    assert!(daemon.collection("v").get("x\ta").unwrap().is_some());
}
