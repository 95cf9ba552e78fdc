//! Writers, followers and direct reads on a directory, and on real S3 and Azure servers.

use std::{fs, net::TcpListener};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Daemon, Run, Store, esker, eventually, keys_of, noise, text};

/// Two flushed sets, each longer than a cold reader fetches at once, that `compact` merges.
fn fill(writer: &Daemon) {
    for key in ["a", "b"] {
        writer.pipe(&format!("put c {key} -"), noise(key.len() as u64, 700 << 10)).ok();
        writer.run("flush c").ok();
    }
}

const MERGING: &str = "--set merge.enabled=false --set merge.fan_out=2";

/// A follower across a merge and its deletions, direct reads, a takeover, a backup and a restore.
fn tour(store: &Store) {
    let mut first = store.serve(&format!("--reader-id first --http 127.0.0.1:0 {MERGING}"));
    first.run("create c").ok();
    fill(&first);
    let mut follower = store.serve("--follow --reader-id f");
    let before = text(&follower.run("count c").json()["snapshot"]);
    follower.run("put c x 1").fails("read-only", "follower");
    assert_eq!(store.readers(), ["f-follower", "first"]);

    follower.signal(Signal::STOP);
    first.run("put c k 1").ok();
    let retained = first.run("compact c").json()["retained_bytes"].clone();
    let storage = store.storage();
    assert!(retained.as_u64() > Some(1400 << 10));
    assert_eq!(
        [&storage["retained_bytes"], &storage["readers"][0]["retained_bytes"]],
        [&retained; 2]
    );
    let (status, health) = first.http("/health/ready", &[]);
    assert_eq!(
        (status, &serde_json::from_str::<Value>(&health).unwrap()["retained_bytes"]),
        (200, &retained)
    );
    follower.signal(Signal::CONT);
    assert_eq!(follower.keys(""), ["a", "b", "k"]);
    eventually("the merged sets were deleted", || store.storage()["unnamed_sets"] == json!([]));
    assert_eq!(follower.keys(&format!("--as-of {before}")), ["a", "b"]);

    first.run("put c unflushed 2").ok();
    assert_eq!(store.run("get c unflushed").json()["value"], 2);
    assert!(store.run("get c a --raw --unannounced").ok().0.stdout == noise(1, 700 << 10));

    let second = store.serve("--take-over --reader-id second");
    first.run("put c late 3").fails("writer-superseded", "epoch 2");
    assert_eq!(first.http("/health/ready", &[]).0, 503);
    second.run("put c next 4").ok();
    assert_eq!(follower.keys(""), ["a", "b", "k", "next", "unflushed"]);
    assert!(first.stop(Signal::TERM).success());
    Run::of(&mut store.reach(first.serve("")), "").fails("writer-superseded", "--take-over");

    let backup = format!("{}-backup", store.url);
    assert_eq!(
        second.run(&format!("backup c --to {backup}")).json()["copied_sets"],
        second.status("c").sets.len()
    );
    second.run("delete c --yes --prefix ``").ok();
    second.run(&format!("restore c --from {backup} --at {before}")).ok();
    assert_eq!(follower.keys(""), ["a", "b"]);
    assert_eq!(store.run("verify").json()["problems"], json!([]));
    assert!(follower.stop(Signal::TERM).success());
    assert!(!store.readers().contains(&"f-follower".into()));
}

#[test]
fn a_directory_serves_as_a_store() {
    tour(&Store::directory());
}

/// A set of three parts goes to the store and to a backup, and comes back from each.
fn carry_a_long_set(store: &Store) {
    let (writer, backup) = (store.serve(""), format!("{}-backup", store.url));
    writer.run("create c").ok();
    let bodies = [1, 2, 3].map(|seed| noise(seed, 12 << 20));
    for (key, body) in bodies.iter().enumerate() {
        writer.collection("c").put(key.to_string(), body.clone()).unwrap();
    }
    let sets = writer.collection("c").flush().unwrap().sets;
    assert!(sets.iter().any(|set| set.bytes > 32 << 20), "{sets:?}");
    writer.run(&format!("backup c --to {backup}")).ok();
    writer.run(&format!("restore d --original c --from {backup}")).ok();
    for name in ["c", "d"] {
        assert!(store.run(&format!("get {name} 2 --raw")).ok().0.stdout == bodies[2]);
    }
    assert_eq!(store.run("verify").json()["problems"], json!([]));
}

#[test]
fn a_directory_takes_a_set_in_parts() {
    carry_a_long_set(&Store::directory());
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn s3_and_azure_take_a_set_in_parts() {
    for variable in ["ESKER_TEST_S3", "ESKER_TEST_AZURE"] {
        carry_a_long_set(&Store::real(variable, &format!("{:x}", fastrand::u64(..))));
    }
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn s3_serves_as_a_store() {
    tour(&Store::real("ESKER_TEST_S3", &format!("{:x}", fastrand::u64(..))));
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn azure_serves_as_a_store() {
    tour(&Store::real("ESKER_TEST_AZURE", &format!("{:x}", fastrand::u64(..))));
}

#[test]
#[ignore = "needs .ci/with-stores"]
fn a_follower_needs_to_write_under_readers_alone() {
    let store = Store::real("ESKER_TEST_S3", "restricted");
    let writer = store.serve("--take-over");
    writer.run("create c").ok();
    writer.run("put c k 1").ok();
    let (follower, reader) = (store.signed_in_as("follower"), store.signed_in_as("reader"));
    assert_eq!(follower.serve("--follow").keys(""), ["k"]);
    Run::of(&mut follower.reach(Daemon::stopped().serve("--take-over")), "")
        .fails("permission-denied", "cannot write");
    reader.run("get c k").fails("permission-denied", "s3:PutObject");
    reader.run("get c k --unannounced").ok();
}

#[test]
fn a_history_outlasts_a_takeover_a_restore_and_its_undoing() {
    let store = Store::directory();
    let mut first = store.serve("--set store.lease=1s");
    first.run("create c --history-mode full").ok();
    first.run("view create h --source c --history").ok();
    first.run("put c k 1").ok();
    let follower = store.serve("--follow");
    assert_eq!(follower.revisions("k", "value"), "1");
    first.run("compact c --horizon now --yes").ok();
    let second_put = first.run("put c k 2").commit_ts();
    first.stop(Signal::KILL);

    let second = store.serve("--take-over");
    second.run("put c k 3").ok();
    assert_eq!(follower.revisions("k", "value"), "1 2 3");
    assert_eq!(store.run("history c k").json()["source"], "view");
    assert_eq!(store.run(&format!("changes c --after {second_put}")).ok().lines().len(), 1);

    let backup = format!("{}-backup", store.url);
    assert_eq!(store.run(&format!("backup c --to {backup}")).json()["views"], json!(["default/h"]));
    second.run(&format!("restore c --from {backup} --at {second_put}")).ok();
    assert_eq!(follower.revisions("k", "value"), "1 2 3 2");
    second.run("alias undo c").ok();
    assert_eq!(follower.revisions("k", "value"), "1 2 3 2 3");
    let copy = second.run(&format!("restore d --original c --from {backup}")).json();
    assert_eq!(copy["views"], json!(["default/d.h"]));
    assert_eq!(follower.run("history d k").json()["revisions"].as_array().unwrap().len(), 3);
}

#[test]
fn a_killed_followers_record_stays_until_it_is_reclaimed_or_forgotten() {
    let store = Store::directory();
    let flags = format!("--reader-id w {MERGING}");
    let mut writer = store.serve(&flags);
    writer.run("create c").ok();
    fill(&writer);
    let mut follower = store.serve("--follow --reader-id f");
    follower.run("count c").ok();
    follower.stop(Signal::KILL);
    store.resume(&mut follower, "--follow");
    assert_eq!(store.readers(), ["w"]);

    follower.run("count c").ok();
    follower.stop(Signal::KILL);
    writer.run("compact c").ok();
    let seen = store.run("storage readers list c").ok().lines().remove(0);
    let forget = |newest: u64| {
        store.run(&format!(
            "storage readers forget c --reader f-follower --oldest {} --newest {newest}",
            seen["oldest"]
        ))
    };
    forget(0).fails("version-conflict", "nothing was forgotten");
    assert_eq!(store.storage()["unnamed_sets"].as_array().unwrap().len(), 2);

    // Nothing opens the collection again.
    writer.stop(Signal::TERM);
    store.resume(&mut writer, &flags);
    let retained = || writer.run("status").json()["store"]["retained_bytes"].clone();
    eventually("it counted them", || retained() == store.storage()["retained_bytes"]);
    assert!(retained().as_u64() > Some(1400 << 10));
    forget(seen["newest"].as_u64().unwrap()).ok();
    eventually("the merged sets were deleted", || store.storage()["unnamed_sets"] == json!([]));
    eventually("it counted none", || retained() == 0);
    assert_eq!(writer.run("status").json()["open_collections"], 0);
}

#[test]
fn a_direct_read_that_is_interrupted_leaves_no_record() {
    let store = Store::directory();
    let writer = store.serve("--reader-id w");
    writer.run("create c").ok();
    writer.run("put c k 1").ok();
    let mut waiting = store.reach(esker("count c --at-least 9000000000000000000")).spawn().unwrap();
    eventually("it announced itself", || store.readers().len() == 2);
    rustix::process::kill_process(rustix::process::Pid::from_child(&waiting), Signal::INT).unwrap();
    assert!(!waiting.wait().unwrap().success());
    assert_eq!(store.readers(), ["w"]);
}

#[test]
fn a_store_that_goes_away_gives_clear_errors_and_heals() {
    let store = Store::directory();
    let writer = store.serve("--set net.default_timeout=300ms");
    writer.run("create c").ok();
    writer.run("put c a 1").ok();
    let id = writer.status("c").id;
    let logs = [format!("collections/{id}/log"), "journal".into()]
        .map(|it| store.dir.path().join("store").join(it));
    eventually("the chunk followed the journal", || {
        writer.status("c").replication.unwrap().next_chunk > 0
    });
    for log in &logs {
        fs::rename(log, log.with_extension("away")).unwrap();
        fs::write(log, "not a directory").unwrap();
    }
    writer.run("put c b 2").fails("outcome-unknown", "Not a directory");
    writer.run("put c c 3").fails("backpressure", "wait for the store");
    assert_eq!(keys_of(&writer.run("scan c").json()), "a");

    writer.signal(Signal::STOP);
    for log in &logs {
        fs::remove_file(log).and_then(|()| fs::rename(log.with_extension("away"), log)).unwrap();
    }
    writer.signal(Signal::CONT);
    eventually("it took writes again", || writer.run("put c d 4").0.status.success());
    assert_eq!(keys_of(&store.run("scan c").json()), "a b d");
}

#[test]
fn mistakes_are_named() {
    let store = Store::directory();
    store.run("get c k").fails("not-found", "no Esker store");
    store.run("put c k 1").exits(2, "invalid-argument", "only reads take --store");
    let run = |line: &str| Run::of(&mut esker(line), "");
    run("storage c").exits(2, "invalid-argument", "--store");
    let refusal =
        run("get c k --store s3://key:hush@bucket").exits(2, "invalid-argument", "environment");
    assert!(!refusal.to_string().contains("hush"));
    let daemon = Daemon::stopped();
    Run::of(&mut daemon.serve("--follow"), "").fails("invalid-argument", "need --store");
    let long_id = format!("--reader-id {}", "x".repeat(120));
    Run::of(&mut store.reach(daemon.serve(&long_id)), "").fails("invalid-argument", "1 to 119");

    // It accepts connections, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!(
        "--store s3://bucket --set store.timeout=200ms --set store.endpoint=http://{}",
        silent.local_addr().unwrap()
    );
    let mut serve = daemon.serve(&flags);
    serve.envs([("AWS_ACCESS_KEY_ID", "dummy"), ("AWS_SECRET_ACCESS_KEY", "dummy")]);
    Run::of(&mut serve, "").fails("store-unavailable", "s3://bucket did not answer");
}

#[test]
fn the_past_is_read_from_a_store_as_from_its_writer() {
    let store = Store::directory();
    let mut writer = store.serve("");
    writer.run("create c --history-mode full").ok();
    let first = writer.run("put c k 1").commit_ts();
    writer.run("flush c").ok();
    writer.run("put c other 2").ok();
    let last = writer.run("delete c k").commit_ts();
    let lines = [
        "history c k".to_owned(),
        format!("diff c {first} {last} --bodies"),
        "changes c".to_owned(),
    ];
    let answers = |run: &dyn Fn(&str) -> Run| lines.each_ref().map(|line| run(line).ok().lines());

    let from_the_log = answers(&|line| store.run(line));
    assert_eq!(from_the_log, answers(&|line| writer.run(line)));
    assert_eq!(from_the_log.each_ref().map(Vec::len), [1, 2, 3]);
    assert_eq!(from_the_log[0][0]["source"], "log_window");

    writer.run("view create h --source c --history").ok();
    let from_the_view = answers(&|line| writer.run(line));
    assert_eq!(from_the_view[0][0]["source"], "view");
    writer.stop(Signal::TERM);
    assert_eq!(answers(&|line| store.run(line)), from_the_view);
    assert!(store.readers().is_empty());
}

#[test]
fn a_data_directory_takes_a_store_only_while_it_has_no_collection() {
    let (store, mut daemon) = (Store::directory(), Daemon::start(""));
    daemon.stop(Signal::TERM);
    Run::of(&mut store.reach(daemon.serve("")), "").fails("invalid-argument", "of its own");
    daemon.resume("");
    daemon.run("drop c --yes").ok();
    daemon.stop(Signal::TERM);
    let strange = daemon.path("data/store/notes.txt");
    fs::write(&strange, "").unwrap();
    Run::of(&mut store.reach(daemon.serve("")), "").fails("invalid-argument", "of its own");
    fs::remove_file(strange).unwrap();
    store.resume(&mut daemon, "");
    daemon.run("create d").ok();
    assert_eq!(store.run("list").json()["name"], "default/d");
}
