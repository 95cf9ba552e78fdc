//! Deletes that match very many documents, sets with very many members, and documents with very many words.

use esker_client::{Batch, ErrorCode, limits::MAX_DOCUMENT_TERMS};
use serde_json::{Value, json};

use crate::{
    harness::{Daemon, Store},
    replication::{copy, hear, now},
};

const NUMBERED: &str = "--field n:int";

#[test]
fn a_delete_too_large_for_memory_is_one_commit_for_every_reader() {
    let store = Store::directory();
    let writer = store.serve("--reader-id writer --set flush.bytes=256KiB");
    writer.run(&format!("create c {NUMBERED}")).ok();
    writer.run("view create past --source c --history").ok();
    writer.run("view create v --source c").ok();
    let put = |n: u32| json!({"put": format!("k{n:04}"), "value": {"n": n}});
    let before = writer.commit((0..4000).map(put));
    let (follower, replica) =
        (store.serve("--follow --reader-id f"), Daemon::with_schema("", NUMBERED));
    copy(&writer, "--after 0", &replica);
    assert_eq!(follower.run("count c").json()["count"], 4000);

    let batch = json!({"ops": [{"delete_where": "n >= 2"}, put(7)]});
    assert_eq!(writer.pipe("write c", batch.to_string()).json()["deleted"], 3998);
    assert!(writer.status("c").written.load_bytes > 0);
    assert_eq!(copy(&writer, &format!("--after {before}"), &replica)["imported"], 1);
    for daemon in [&writer, &follower, &replica] {
        assert_eq!(daemon.keys(""), ["k0000", "k0001", "k0007"]);
    }
    assert_eq!(writer.run("count v").json()["count"], 3);
    assert_eq!(writer.revisions("k0002", "kind"), "set delete");
    assert_eq!(follower.run(&format!("count c --as-of {before}")).json()["count"], 4000);
}

#[test]
fn small_changes_to_a_large_set_cost_little_and_show_everywhere() {
    let (mut daemon, replica) =
        (Daemon::with_schema("", NUMBERED), Daemon::with_schema("", NUMBERED));
    daemon.run("view create v --source c").ok();
    let mut members = Vec::from_iter((0..3000).map(|n| format!("m{n:04}")));
    let first = daemon.commit([json!({"add": "s", "members": members})]);
    copy(&daemon, "--after 0", &replica);
    let logged = || [&daemon, &replica].map(|it| it.status("c").written.wal_bytes);
    let before = logged();
    let added = daemon.run("set add c s new").commit_ts();
    let removed = daemon.run("set remove c s new").commit_ts();
    let last = daemon.run("set remove c s m0000").commit_ts();
    copy(&daemon, &format!("--after {first}"), &replica);
    assert!(logged().into_iter().zip(before).all(|(now, before)| now < before + 30_000));

    members.remove(0);
    let get = |on: &Daemon, name| on.run(&format!("get {name} s --with-state")).json();
    let state = get(&replica, "c")["state"].clone();
    assert_eq!(state["set"]["members"].as_object().unwrap().len(), 2999);
    daemon.in_every_place(|daemon| {
        assert_eq!(get(daemon, "c")["state"], state);
        let unset = daemon.pipe("search c --queries -", r#"{"where":"n IS NULL"}"#).json();
        for row in
            [get(daemon, "c"), get(daemon, "v"), get(&replica, "c"), unset["rows"][0].clone()]
        {
            assert!(row["value"] == json!({"set": members}));
        }
        let differences = |from, to| daemon.run(&format!("diff c {from} {to}")).ok().lines().len();
        assert_eq!(
            [(&first, &removed), (&added, &removed), (&removed, &last)]
                .map(|it| differences(it.0, it.1)),
            [0, 1, 1]
        );
        assert_eq!(
            daemon.revisions("s", "commit_ts"),
            [&*first, &added, &removed, &last].join(" ")
        );
    });
}

fn words(count: usize) -> Value {
    json!({"t": (0..count).map(|n| format!("w{n} ")).collect::<String>()})
}

#[test]
fn a_document_with_too_many_words_is_refused_however_it_comes() {
    let daemon = Daemon::with_schema("", "--field t:text --field set:keyword");
    let wordy = words(MAX_DOCUMENT_TERMS + 1).to_string();
    let cause = "100000 distinct words and values";
    daemon.pipe("put c k -", &wordy).fails("limit-exceeded", cause);
    daemon.pipe("patch c k -", &wordy).fails("limit-exceeded", cause);
    let members = Vec::from_iter((0..=MAX_DOCUMENT_TERMS).map(|n| n.to_string()));
    assert_eq!(
        daemon.answers([json!({"ops": [{"add": "k", "members": members}]})]),
        "limit-exceeded"
    );

    let (mut load, mut chunk) = (daemon.collection("c").begin_load().unwrap(), Batch::new());
    chunk.put("k", wordy.clone());
    load.add(chunk).unwrap();
    assert_eq!(load.publish().unwrap_err().code(), ErrorCode::LimitExceeded);

    let records = format!("{{\"id\":\"k\",{}\n{{\"id\":\"short\"}}\n", &wordy[1..]);
    daemon.pipe("import c - --format jsonl --key id --skip-bad", records);
    daemon
        .commit([json!({"put": "long", "value": {"t": "again and ".repeat(MAX_DOCUMENT_TERMS)}})]);
    assert_eq!(daemon.keys(""), ["long", "short"]);
}

#[test]
fn one_that_its_source_holds_is_copied_viewed_patched_and_indexed_whole() {
    let mut daemon = Daemon::with_schema("", "--field t:text --field n:int");
    daemon.run("view create v --source c").ok();
    hear(&daemon, "old", now(), json!({"put": "k", "value": words(MAX_DOCUMENT_TERMS + 1)})).ok();
    daemon.pipe("patch c k -", r#"{"n":1}"#).ok();
    daemon.crash_and_resume("");
    for name in ["c", "v"] {
        let search = format!("search {name} --text w{MAX_DOCUMENT_TERMS} --where n=1 --select n");
        assert_eq!(daemon.run(&search).json()["rows"][0]["key"], "k");
    }
}
