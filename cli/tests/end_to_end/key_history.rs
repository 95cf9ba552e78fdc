//! The history of a key, which reads alike from a view and from the retained log.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::harness::{Daemon, eventually, text};

fn from_both_sources(flags: &str, check: impl Fn(&mut Daemon)) {
    for source in ["log_window", "view"] {
        let mut daemon = Daemon::with_schema("", flags);
        if source == "view" {
            daemon.run("view create h --source c --history").ok();
        }
        check(&mut daemon);
        let page = daemon.run("history c k").json();
        assert_eq!((&page["source"], &page["truncated"]), (&json!(source), &json!(false)));
    }
}

#[test]
fn each_kind_of_change_is_one_revision() {
    from_both_sources("--field n:int", |daemon| {
        let put = |n: u32| json!({"put": "k", "value": {"n": n}});
        let commits = [
            daemon.commit([put(0), put(1)]),
            daemon.commit([json!({"patch": "k", "value": {"m": 2}})]),
            daemon.run("delete c --where n=1").commit_ts(),
            daemon.run("increment c k 3").commit_ts(),
            daemon.run("delete c --range j l").commit_ts(),
            daemon.commit([json!({"join": "k", "state": {"counter": {"x": [4, 0]}}})]),
            daemon.pipe("import c - --lane batch", r#"{"id":"k"}"#).commit_ts(),
            daemon.run("put c k {} --ttl 1ms").commit_ts(),
        ];
        daemon.run("delete c --prefix kk").ok();
        daemon.run("put c k {} --if-version 1").fails("version-conflict", "k");
        daemon.pipe("import c - --lane batch", "{\"id\":\"k\"}\n{").fails("invalid-argument", "");
        let origin = daemon.status("c").id.to_string();
        daemon.in_every_place(|daemon| {
            assert_eq!(daemon.revisions("k", "commit_ts"), commits.join(" "));
            let kinds = "set set delete crdt_delta range_tombstone set set set";
            assert_eq!(daemon.revisions("k", "kind"), kinds);
            let values = r#"{"n":1} {"m":2,"n":1} - - - {"counter":4} {"id":"k"} {}"#;
            assert_eq!(daemon.revisions("k", "value"), values);

            let revisions = daemon.run("history c k").json()["revisions"].take();
            let hash = format!("{:016x}", xxh3_64(br#"{"n":1}"#));
            let first = json!({"commit_ts": commits[0], "kind": "set", "origin": null, "who": revisions[1]["who"].as_str().unwrap(), "hash": hash, "length": 7, "value": {"n": 1}});
            assert_eq!(revisions[0], first);
            assert_eq!(revisions[3]["delta"], json!({"counter": {&origin: [3, 0]}}));
            assert_eq!(revisions[4]["range"], json!(["j", "l"]));
        });
    });
}

#[test]
fn keys_that_look_alike_never_see_each_others_revisions() {
    from_both_sources("", |daemon| {
        let keys: [&[u8]; 8] = [b"a", b"a/", b"a/b", b"a\0", b"a\0\0", b"a\xff", b"\xff", b"\0"];
        let mut collection = daemon.collection("c");
        let commits = keys.map(|key| collection.put(key, "").unwrap().commit_ts);
        let marker = daemon.run("delete c --prefix a/").commit_ts();
        for (key, commit_ts) in keys.into_iter().zip(commits) {
            let query = esker_client::HistoryQuery::new(key);
            let revisions = collection.history(&query, Default::default()).unwrap().revisions;
            let found: Vec<_> = revisions.iter().map(|it| it.commit_ts.to_string()).collect();
            let covering = key.starts_with(b"a/").then(|| marker.clone());
            assert_eq!(found, Vec::from_iter([commit_ts.to_string()].into_iter().chain(covering)));
        }
    });
}

#[test]
fn pages_list_each_revision_once_whatever_happens_between_them() {
    from_both_sources("", |daemon| {
        let change = |n: u32| match n % 3 {
            0 => json!({"delete_range": ["a", "z"]}),
            _ => json!({"put": "k", "value": n}),
        };
        let commits: Vec<_> = (1..=8).map(|n| daemon.commit([change(n)])).collect();
        let (mut listed, mut flags) = (Vec::new(), String::new());
        for step in ["flush c", "put c k later", "compact c", "status c"] {
            let page = daemon.run(&format!("history c k --limit 2 {flags}")).json();
            listed.extend(
                page["revisions"].as_array().unwrap().iter().map(|it| text(&it["commit_ts"])),
            );
            flags =
                page["continuation"].as_str().map_or("".into(), |it| format!("--continue {it}"));
            daemon.run(step).ok();
            if step == "flush c" {
                daemon.run(&format!("history c j {flags}")).fails("invalid-token", "");
                daemon.crash_and_resume("");
            }
        }
        assert_eq!((&listed, &*flags), (&commits, ""));
        let bounds = format!("k --from {} --to {}", commits[2], commits[5]);
        assert_eq!(daemon.revisions(&bounds, "commit_ts"), commits[2..=5].join(" "));
    });
}

#[test]
fn a_long_body_is_cut_and_never_passes_for_a_value() {
    from_both_sources("", |daemon| {
        daemon.pipe("put c k -", "1".repeat(5000)).ok();
        daemon.run("put c k aé").ok();
        daemon.run("set add c s member").ok();
        assert_eq!(daemon.revisions("k", "text"), format!("{} aé", "1".repeat(4096)));
        assert_eq!(daemon.revisions("k", "cut"), "true -");
        assert_eq!(daemon.revisions("k", "length"), "5000 3");
        assert_eq!(daemon.revisions("k --preview 2", "text"), "11 a");
        assert_eq!(daemon.revisions("s --preview 6", "text"), r#"{"set""#);
        assert!(!daemon.run("history c k --preview 5000").ok().stdout().contains("\"cut\""));
    });
}

#[test]
fn the_metadata_mode_strips_bodies_and_keeps_deltas() {
    from_both_sources("--history-mode metadata", |daemon| {
        daemon.run("put c k secret").ok();
        daemon.run("increment c n").ok();
        let page = daemon.run("history c k").ok();
        assert!(page.stdout().contains("\"length\":6") && !page.stdout().contains("secret"));
        assert!(daemon.revisions("n", "delta").contains("[1,0]"));
    });
}

#[test]
fn a_source_clock_keeps_its_own_timestamps() {
    from_both_sources("--clock source", |daemon| {
        for line in ["put c k v --commit-ts 10", "delete c --prefix k --commit-ts 20"] {
            daemon.run(line).ok();
        }
        daemon.answers([json!({"commit_ts": 30, "more": true, "ops": [{"delete": "k"}]})]);
        assert_eq!(daemon.revisions("k", "commit_ts"), "10 20");
    });
}

#[test]
fn without_a_view_it_says_from_when_it_is_complete() {
    let mut daemon = Daemon::start("");
    let commits = ["1", "2", "3"].map(|it| daemon.run(&format!("put c k {it}")).commit_ts());
    daemon.run(&format!("compact c --horizon {} --yes", commits[1])).ok();
    daemon.in_every_place(|daemon| {
        let page = daemon.run("history c k").json();
        assert_eq!(
            (&page["truncated"], &page["earliest_available"]),
            (&json!(true), &json!(commits[1]))
        );
        assert_eq!(daemon.revisions("k", "value"), "2 3");
    });
}

#[test]
fn without_a_view_hybrid_goes_by_age_at_the_time_of_reading() {
    let daemon = Daemon::with_schema("", "--history-mode hybrid");
    daemon.run("put c k 1").ok();
    assert_eq!(daemon.revisions("k", "value"), "1");
    daemon.run("alter c --hybrid-window 50ms").ok();
    eventually("it was too old", || daemon.revisions("k", "value") == "-");
}

#[test]
fn a_difference_is_against_the_last_revision_that_is_shown_whole() {
    let daemon = Daemon::start("");
    for line in [r#"put c k {"a":1,"b":1}"#, r#"put c k {"a":2,"b":1}"#, "delete c k", "put c k x"]
    {
        daemon.run(line).ok();
    }
    let page = daemon.run("history c k --diff").json();
    let diffs: Value =
        page["revisions"].as_array().unwrap().iter().map(|it| it["diff"].clone()).collect();
    assert_eq!(diffs, json!([null, ["- a: 1", "+ a: 2"], null, ["+ x"]]));
}
