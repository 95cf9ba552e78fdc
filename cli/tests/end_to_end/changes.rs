//! The change feed, and the differences between snapshots.

use std::{collections::BTreeMap, thread};

use serde_json::{Value, json};

use crate::harness::{Conversation, Daemon, text};

fn ops(daemon: &Daemon, flags: &str) -> Value {
    daemon
        .run(&format!("changes c {flags}"))
        .ok()
        .lines()
        .iter()
        .map(|it| it["ops"].clone())
        .collect()
}

#[test]
fn each_commit_is_one_line_of_what_it_did() {
    let mut daemon = Daemon::with_schema("", "--field n:int --vector 2");
    let put = json!({"put": "a", "value": {"n": 1}, "vector": [1.0, 0.0], "expires_at": "4000000000000000000"});
    let first = daemon.commit([put.clone()]);
    daemon.commit([]);
    daemon.run(r#"patch c b {"n":2}"#).ok();
    daemon.run("delete c --where n=2").ok();
    daemon.commit([json!({"delete_prefix": "x"}), json!({"increment": "x"})]);
    let last = daemon.pipe("import c - --lane batch", r#"{"id":"z"}"#).commit_ts();
    let id = daemon.status("c").id.to_string();
    daemon.in_every_place(|daemon| {
        let expected = json!([
            [put],
            [{"put": "b", "value": {"n": 2}}],
            [{"delete": "b"}],
            [{"delete_range": ["x", "y"]}, {"join": "x", "delta": {"counter": {&id: [1, 0]}}}],
            [{"put": "z", "value": {"id": "z"}}],
        ]);
        assert_eq!(ops(daemon, ""), expected);
        assert_eq!(
            ops(daemon, &format!("--after {first} --prefix b")),
            json!([expected[1], expected[2]])
        );
        assert_eq!(ops(daemon, &format!("--after {last}")), json!([]));
        let line = &daemon.run("changes c").lines()[0];
        assert_eq!(
            [&line["commit_ts"], &line["author_clock"], &line["origin"]],
            [&first, &first, &id]
        );
    });
}

#[test]
fn below_the_horizon_it_fails_rather_than_leave_a_gap() {
    let mut daemon = Daemon::start("");
    let commits = ["put c k 1", "delete c k", "put c k 2"].map(|it| daemon.run(it).commit_ts());
    daemon.run(&format!("compact c --horizon {} --yes", commits[1])).ok();
    daemon.in_every_place(|daemon| {
        let refused = daemon.run(&format!("changes c --after {}", commits[0]));
        refused.fails("snapshot-too-old", &commits[1]);
        assert_eq!(refused.stdout(), "");
        assert_eq!(ops(daemon, ""), json!([[{"put": "k", "value": 2}]]));
        daemon.run(&format!("diff c {}", commits[0])).fails("snapshot-too-old", &commits[1]);
    });
}

#[test]
fn an_export_and_the_changes_after_it_have_no_gap_and_no_repeat() {
    let daemon = Daemon::start("");
    let mut collection = daemon.collection("c");
    let export = thread::scope(|scope| {
        let export = scope.spawn(|| daemon.run("export c").ok());
        let mut put = |n: u32| _ = collection.put(n.to_string(), "").unwrap();
        let written = (0..).take_while(|_| !export.is_finished()).map(&mut put).count() as u32;
        put(written);
        export.join().unwrap()
    });
    let after = format!("--after {}", text(&export.remarks()[0]["snapshot"]));
    let mut times = BTreeMap::<String, u32>::new();
    let later = ops(&daemon, &after)
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(&it[0]["put"]))
        .collect::<Vec<_>>();
    for key in export.lines().iter().map(|row| text(&row["key"])).chain(later) {
        *times.entry(key).or_default() += 1;
    }
    assert_eq!(daemon.run("count c").json()["count"], times.len());
    assert!(times.values().all(|&it| it == 1));
}

#[test]
fn a_follower_hears_each_commit_once_across_a_restart() {
    let mut daemon = Daemon::start("");
    let first = daemon.run("put c k 1").commit_ts();
    let mut feed = Conversation::start(&mut daemon.command("changes c --follow"));
    assert_eq!(feed.hear()["commit_ts"], first);
    for crashes in [false, true, false] {
        if crashes {
            daemon.crash_and_resume("");
        }
        let commit_ts = daemon.run("put c k 2").commit_ts();
        assert_eq!(feed.hear()["commit_ts"], commit_ts);
    }
    daemon.run("drop c --yes").ok();
    feed.end().fails("collection-not-found", "default/c");
}

#[test]
fn a_diff_lists_the_keys_that_differ_and_no_others() {
    let mut daemon = Daemon::start("");
    let put = |key: &str, n: u32| json!({"put": key, "value": {"n": n}});
    let from =
        daemon.commit(["changed", "rewritten", "range", "removed", "still"].map(|it| put(it, 1)));
    daemon.run("flush c").ok();
    daemon.commit([put("changed", 2), put("rewritten", 1), put("added", 1), put("fleeting", 1)]);
    let to = daemon.commit([
        json!({"delete": "removed"}),
        json!({"delete": "fleeting"}),
        json!({"delete_prefix": "ra"}),
    ]);
    daemon.commit((0..1500).map(|n| put(&format!("z{n}"), n)));
    daemon.in_every_place(|daemon| {
        let changes = |moments: &str| {
            let lines = daemon.run(&format!("diff c {moments}")).ok().lines();
            lines
                .iter()
                .map(|it| format!("{}:{}", text(&it["key"]), text(&it["change"])))
                .collect::<Vec<_>>()
        };
        let forward = ["added:added", "changed:changed", "range:removed", "removed:removed"];
        assert_eq!(changes(&format!("{from} {to}")), forward);
        assert_eq!(changes(&format!("{to} {from} --prefix r")), ["range:added", "removed:added"]);
        assert_eq!(changes(&to).len(), 1500);
    });
    let line = daemon.run(&format!("diff c {from} {to} --prefix c --bodies")).json();
    assert_eq!((&line["from"], &line["diff"]), (&json!(from), &json!(["- n: 1", "+ n: 2"])));
}

#[test]
fn a_feed_does_not_go_on_from_a_timestamp_of_another_collection() {
    let mut daemon = Daemon::start("");
    let backup = format!("file://{}", daemon.path("backup").display());
    daemon.run("view create v --source c").ok();
    let first = daemon.run("put c first 1").commit_ts();
    daemon.run(&format!("backup c --to {backup}")).ok();
    let mut last = daemon.run("put c unsaved 1").commit_ts();
    let original = daemon.status("c").id;
    for step in [
        format!("restore c --from {backup}"),
        "alias undo c".to_owned(),
        "alias undo c".to_owned(),
        format!("alias set c {original}"),
    ] {
        daemon.run(&step).ok();
        let seed = text(&daemon.run("count c").json()["snapshot"]);
        let written = daemon.run("put c k 1").commit_ts();
        daemon.crash_and_resume("");
        for name in ["c", "v"] {
            let resumed = daemon.run(&format!("changes {name} --after {last}"));
            resumed.fails("snapshot-lost", "pointed to another collection");
        }
        assert_eq!(daemon.run(&format!("changes c --after {seed}")).commit_ts(), written);
        daemon.run(&format!("changes c --after {first}")).ok();
        last = written;
    }
}

#[test]
fn a_timestamp_of_another_collection_is_refused_wherever_the_horizon_is() {
    let daemon = Daemon::start("");
    let backup = format!("file://{}", daemon.path("backup").display());
    daemon.run("put c first 1").ok();
    daemon.run(&format!("backup c --to {backup}")).ok();
    let [earlier, unsaved] = [(); 2].map(|()| daemon.run("put c unsaved 1").commit_ts());
    daemon.run(&format!("restore c --from {backup}")).ok();
    daemon.run("put c k 1").ok();
    let resume = format!("changes c --after {unsaved}");
    daemon.run(&resume).fails("snapshot-lost", "pointed to another collection");
    for horizon in [earlier, unsaved] {
        daemon.run(&format!("compact c --horizon {horizon} --yes")).ok();
        daemon.run(&resume).fails("snapshot-lost", "pointed to another collection");
    }
    daemon.run("compact c --horizon now --yes").ok();
    daemon.run(&resume).fails("snapshot-too-old", "horizon");
}
