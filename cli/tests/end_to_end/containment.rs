//! A request that goes wrong, or that nobody waits for, costs the others nothing.

use std::{fs, time::Duration};

use esker_client::{Batch, ErrorCode};
use esker_model::{Filter, KeyRange, ReadOptions};
use esker_proto::{Command, Request};
use rustix::process::Signal;
use serde_json::json;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::harness::{Daemon, Wire, eventually, keys_of, read_frame};

const PARTS: usize = 20;

/// Fills one of [`PARTS`] equal parts of a set with `byte`, and gives every block the checksum that it then needs.
fn forge(set: &[u8], part: usize, byte: u8) -> Vec<u8> {
    let number = |at: usize, bytes: usize| {
        set[at..at + bytes].iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
    };
    let trailer = set.len() - 24;
    let footer = trailer - number(trailer, 4);
    let (salt, checked) = (number(footer, 8) as u64, number(footer + 24, 8));
    let mut forged = set.to_vec();
    forged[part * checked / PARTS..(part + 1) * checked / PARTS].fill(byte);
    let (blocks, sums) = forged.split_at_mut(checked);
    for (index, (block, sum)) in (0u64..).zip(blocks.chunks(4096).zip(sums.chunks_mut(8))) {
        let right = xxh3_64(block) ^ xxh3_64_with_seed(&index.to_le_bytes(), salt);
        sum.copy_from_slice(&right.to_le_bytes());
    }
    forged
}

#[test]
fn a_panic_costs_its_collection_a_reopening_and_the_others_nothing() {
    const FLAGS: &str = "--cores 1 --set merge.enabled=false";
    let mut daemon = Daemon::with_schema(FLAGS, "--field t:text --field n:int --vector 2");
    let put = |n| json!({"put": format!("k{n}"), "value": {"t": "word", "n": n}, "vector": [n, 1]});
    daemon.commit((0..40).map(put));
    daemon.commit((0..5).map(put));
    let set = daemon.store_of("c").join(&daemon.collection("c").flush().unwrap().sets[0].name);
    let sound = fs::read(&set).unwrap();
    daemon.run("create other").ok();

    let mut panics = 0;
    for (part, byte) in (0..PARTS).zip([0x01, 0xFF].repeat(PARTS)) {
        daemon.stop(Signal::KILL);
        fs::write(&set, forge(&sound, part, byte)).unwrap();
        daemon.resume(FLAGS);
        let mut other = daemon.collection("other");
        for read in ["scan c", "search c --text word", "search c --vector [1,2]", "changes c"] {
            let hydrations = || daemon.client().report().unwrap().activity.hydrations;
            other.put("before", read).unwrap();
            let run = daemon.run(read);
            assert_eq!(other.get("before").unwrap().unwrap().body, read.as_bytes());
            if run.remarks().last().is_some_and(|it| it["error"] == "internal-error") {
                let before = hydrations();
                daemon.run("status c").ok();
                assert_eq!(hydrations(), before + 1);
                assert!(daemon.log().contains("panicked at"));
                panics += 1;
            }
        }
    }
    assert!(panics > 0, "no forgery made it panic");

    daemon.stop(Signal::KILL);
    fs::write(&set, sound).unwrap();
    daemon.resume(FLAGS);
    assert_eq!(keys_of(&daemon.run("search c --text word --where `n = 7`").json()), "k7");
}

/// Has a collection `c`, and the frame of a count there that takes a long time.
fn with_long_count(id: u32, timeout: Duration) -> (Daemon, Vec<u8>) {
    let daemon = Daemon::with_schema("", "--field n:int");
    let mut batch = Batch::new();
    (0..60_000).for_each(|n| _ = batch.put(n.to_string(), format!(r#"{{"n":{n}}}"#)));
    daemon.collection("c").write(&batch).unwrap();
    daemon.run("flush c").ok();
    let filter = Some(Filter::from(&*vec!["n >= 0"; 1000].join(" OR ")));
    let command = Command::Count { range: KeyRange::all(), filter, read: ReadOptions::default() };
    let mut frame = Vec::new();
    Request { collection: Some("c"), timeout: Some(timeout), command }
        .encode(id, &mut frame)
        .unwrap();
    (daemon, frame)
}

#[test]
fn a_read_is_stopped_at_its_timeout() {
    let (daemon, count) = with_long_count(2, Duration::from_millis(1));
    let mut wire = Wire::greet(&daemon);
    wire.send(&count);
    assert_eq!(wire.outcome(), (2, Some(ErrorCode::Timeout)));
}

#[test]
fn reads_are_stopped_when_their_client_has_gone() {
    let (daemon, count) = with_long_count(2, Duration::from_hours(1));
    // Either core may accept one, so some are forwarded. Each lasts until its reads have ended.
    let mut wires = [(); 8].map(|()| Wire::greet(&daemon));
    wires.iter_mut().for_each(|wire| wire.send(&count.repeat(16)));
    wires[0].0.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    assert!(read_frame(&wires[0].0).is_err(), "the count is too quick to show anything");
    let connections = || daemon.client().status().unwrap().connections;
    assert!(connections() > wires.len());
    drop(wires);
    eventually("their connections ended", || connections() == 1);
}
