//! Who made each commit, and taking commits back.

use std::process::Command;

use esker_client::Batch;
use serde_json::{Value, json};

use crate::harness::{Daemon, Run, Socket, Store, text};

fn column(lines: &[Value], member: &str) -> Value {
    lines.iter().map(|line| line[member].clone()).collect()
}

#[test]
fn each_commit_tells_who_made_it_and_why() {
    let mut daemon = Daemon::start("");
    let user = Run::of(Command::new("id").arg("-un"), "").stdout().trim().to_owned();
    daemon.run("view create h --source c --history").ok();
    daemon.run("put c a 1 --message `first \"one\"`").ok();
    daemon.pipe("write c -m usual", "{\"ops\":[{\"put\":\"a\",\"text\":\"2\"},{\"put\":\"b\",\"text\":\"2\"}]}\n{\"ops\":[{\"delete\":\"a\"}],\"message\":\"own\"}").ok();
    daemon
        .pipe("import c - --format rows --lane batch --message loaded", r#"{"key":"a","text":"3"}"#)
        .ok();
    daemon.run("put c a 4").ok();
    let messages = json!(["first \"one\"", "usual", "own", "loaded", null]);
    daemon.in_every_place(|daemon| {
        let mut log = daemon.run("log c").ok().lines();
        log.reverse();
        assert_eq!(column(&log, "message"), messages);
        assert_eq!(
            (column(&log, "puts"), column(&log, "deletes")),
            (json!([1, 2, 0, 1, 1]), json!([0, 0, 1, 0, 0]))
        );
        let (feed, history) =
            (daemon.run("changes c").ok().lines(), daemon.run("history c a").json());
        for lines in [&log, &feed, history["revisions"].as_array().unwrap()] {
            assert_eq!(
                (column(lines, "message"), column(lines, "who")),
                (messages.clone(), json!(vec![&user; 5]))
            );
        }
        assert_eq!(daemon.run("log c -n 2").ok().lines().len(), 2);
    });

    daemon.run("create copy").ok();
    daemon.pipe("import copy - --format changes", daemon.run("changes c").ok().stdout()).ok();
    assert_eq!(column(&daemon.run("changes copy").ok().lines(), "message"), messages);
    daemon.run(&format!("put c a 1 -m {}", "x".repeat(1025))).fails("limit-exceeded", "message");
}

#[test]
fn a_token_gives_its_name() {
    let mut daemon = Daemon::stopped();
    let secret = daemon.add_token("pricing", "admin:*");
    daemon.resume("--listen 127.0.0.1:0 --set access.tokens=tokens.toml");
    daemon.run("create c").ok();
    daemon.socket = Socket::Tcp;
    let mut collection = esker_client::blocking::Client::new(daemon.options().token(secret))
        .collection("c")
        .unwrap();
    collection.put("a", "1").unwrap();
    let log = collection.log(&Default::default()).unwrap();
    assert_eq!(log.commits[0].attribution.who.as_deref(), Some("pricing"));
}

#[test]
fn a_revert_is_an_ordinary_commit() {
    let mut daemon = Daemon::with_schema("", "--field n:int --vector 2");
    daemon.run("view create big --source c --where `n >= 2`").ok();
    let good = daemon.commit(
        ["a1", "a2", "b1"].map(|key| json!({"put": key, "value": {"n": 1}, "vector": [1, 0]})),
    );
    daemon.run("flush c").ok();
    let documents = daemon.documents();
    daemon.commit([
        json!({"delete_prefix": "a"}),
        json!({"put": "a2", "value": {"n": 2}}),
        json!({"put": "b1", "value": {"n": 3}}),
        json!({"put": "b2", "value": {"n": 4}}),
    ]);
    assert_eq!(
        column(&daemon.run(&format!("diff c {good} --where n>=3")).ok().lines(), "key"),
        json!(["b1", "b2"])
    );

    let counts = |daemon: &Daemon, flags: &str| {
        let report = daemon.run(&format!("revert c --to {good} {flags}")).json();
        (
            report["puts"].as_u64().unwrap(),
            report["deletes"].as_u64().unwrap(),
            !report["commit_ts"].is_null(),
        )
    };
    assert_eq!(counts(&daemon, "--dry-run"), (3, 1, false));
    daemon.run(&format!("revert c --to {good}")).exits(
        2,
        "invalid-argument",
        "put 3 documents back",
    );
    assert_eq!(counts(&daemon, "--prefix a --yes"), (2, 0, true));
    assert_eq!(counts(&daemon, "--where n=4 --yes"), (0, 1, true));
    assert_eq!(counts(&daemon, "--yes -m undo"), (1, 0, true));
    assert_eq!(counts(&daemon, "--yes"), (0, 0, false));
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.documents(), documents);
        assert_eq!(daemon.run("get c a1 --with-vector").json()["vector"], json!([1.0, 0.0]));
        assert_eq!(daemon.run("count big").json()["count"], 0);
        assert_eq!(daemon.revisions("b1", "message"), "- - undo");
        assert_eq!(daemon.run("changes c").ok().lines().len(), 5);
    });
}

#[test]
fn one_commit_is_undone_unless_its_keys_have_changed_since() {
    let daemon = Daemon::start("");
    daemon.commit([json!({"put": "a", "text": "1"}), json!({"put": "b", "text": "1"})]);
    let wrong = daemon.commit([
        json!({"put": "a", "text": "2"}),
        json!({"delete": "b"}),
        json!({"put": "c", "text": "2"}),
    ]);
    daemon.run("put c d 3").ok();
    let later = daemon.run("put c c 3").commit_ts();
    daemon.run(&format!("revert c --commit {wrong} --yes")).fails("version-conflict", "\"c\"");
    daemon.run(&format!("revert c --commit {wrong} --range a c --yes")).ok();
    assert_eq!(daemon.documents(), "a 1\nb 1\nc 3\nd 3");
    daemon.run(&format!("revert c --commit {later} --yes")).ok();
    assert_eq!(daemon.documents(), "a 1\nb 1\nc 2\nd 3");
    daemon
        .run(&format!("revert c --commit {} --yes", later.parse::<u64>().unwrap() + 1))
        .fails("not-found", "commit");
}

#[test]
fn a_revert_may_be_larger_than_a_batch() {
    let store = Store::directory();
    let (writer, mut last) = (store.serve(""), None);
    writer.run("create c").ok();
    for thousands in [0..60, 60..120] {
        let mut batch = Batch::new();
        (thousands.start * 1000..thousands.end * 1000)
            .for_each(|n| _ = batch.put(format!("k{n}"), "v"));
        last = Some(writer.collection("c").write(&batch).unwrap().commit_ts);
    }
    writer.run("delete c --prefix k").ok();
    let reverted = writer.run(&format!("revert c --to {} --yes", last.unwrap())).json();
    let follower = store.serve("--follow");
    assert_eq!(follower.run("count c").json()["count"], 120_000);
    let newest = follower.run("log c -n 1").json();
    assert_eq!(
        (text(&newest["commit_ts"]), &newest["puts"]),
        (text(&reverted["commit_ts"]), &json!(120_000))
    );
}
