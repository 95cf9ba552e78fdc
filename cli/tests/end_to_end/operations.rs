//! Patches, deletes of many keys, and counters and sets.

use serde_json::{Value, json};

use crate::harness::{Daemon, eventually, keys_of};

#[test]
fn a_patch_merges_and_keeps_what_it_does_not_name() {
    let mut daemon = Daemon::with_schema("", "--field n:int --vector 2");
    let body = r#"{"n":1,"price":1.10,"gone":1,"inner":{"a":1,"b":2}}"#;
    daemon.run(&format!("put c k {body} --vector [1,0] --expires-at 2100-01-01T00:00:00Z")).ok();
    daemon.run("flush c").ok();
    let patched = daemon.run(r#"patch c k {"n":2,"gone":null,"inner":{"b":[3]}}"#).commit_ts();
    daemon.run(r#"patch c new {"n":3,"no":null}"#).ok();
    daemon.in_every_place(|daemon| {
        let expected = "k {\"n\":2,\"price\":1.10,\"inner\":{\"a\":1,\"b\":[3]}}\nnew {\"n\":3}";
        assert_eq!(daemon.documents(), expected);
        let row = daemon.run("get c k --with-vector").json();
        assert_eq!(row["vector"], json!([1.0, 0.0]));
        assert_eq!(row["expires_at"], "4102444800000000000");
        assert_eq!(keys_of(&daemon.run("search c --vector [1,0] --where n=2").json()), "k");
    });

    daemon.run("patch c k {} --vector [0,1] --if-version 1").fails("version-conflict", &patched);
    daemon.run(r#"patch c k {"n":"two"}"#).fails("invalid-argument", "\"n\"");
    daemon.run("patch c absent {} --must-exist").fails("not-found", "absent");
    daemon.run(&format!("patch c k {{}} --vector [0,1] --if-version {patched}")).ok();
    assert_eq!(daemon.run("get c k --with-vector").json()["vector"], json!([0.0, 1.0]));
}

#[test]
fn an_import_of_patches_changes_only_its_columns() {
    let daemon = Daemon::with_schema("", "--field price:float --vector 2");
    daemon.run(r#"put c a {"id":"a","price":1,"name":"x"} --vector [1,0]"#).ok();
    daemon.pipe("import c - --format csv --patch", "id,price\na,2.50\n").ok();
    assert_eq!(daemon.documents(), r#"a {"id":"a","price":2.50,"name":"x"}"#);
    assert_eq!(daemon.run("export c").json()["vector"], json!([1.0, 0.0]));
}

#[test]
fn a_range_or_a_prefix_is_deleted_by_one_version() {
    let mut daemon = Daemon::with_schema("", "--field t:text --vector 2");
    let put = |key: &str| json!({"put": key, "value": {"t": "word"}, "vector": [1, 0]});
    daemon.commit((0..500).map(|n| put(&format!("a/{n}"))).chain(["a", "b", "c", "d"].map(put)));
    let (versions, before) = (daemon.versions("c"), daemon.run("delete c none").commit_ts());
    daemon.run("delete c --prefix a/").ok();
    daemon.run("delete c --range b d").ok();
    daemon.commit([put("a/7")]);
    assert_eq!(daemon.versions("c"), versions + 4);
    daemon.run("delete c --prefix d").ok();
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.keys(""), ["a", "a/7"]);
        for query in ["--text word", "--vector [1,0]"] {
            assert_eq!(keys_of(&daemon.run(&format!("search c {query}")).json()), "a a/7");
        }
        assert_eq!(daemon.run(&format!("count c --as-of {before}")).json()["count"], 504);
    });
    daemon.run("delete c --range z a").fails("invalid-argument", "ends before it starts");
}

#[test]
fn a_range_delete_takes_back_the_earlier_writes_of_its_batch_and_spares_the_later() {
    let mut daemon = Daemon::start("");
    let put = |key: &str| json!({"put": key, "text": ""});
    daemon.commit([put("a"), put("b"), json!({"delete_range": ["b", null]}), put("c")]);
    daemon.in_every_place(|daemon| assert_eq!(daemon.keys(""), ["a", "c"]));
}

#[test]
fn a_filter_deletes_what_matches_at_its_commit_and_nothing_later() {
    let mut daemon = Daemon::with_schema("", "--field n:int");
    let put = |key: &str, n: u32| json!({"put": key, "value": {"n": n}});
    daemon.commit([put("flushed", 1), put("raised", 1), put("kept", 9)]);
    daemon.run("flush c").ok();
    let answers = daemon.answers([
        json!({"ops": [put("raised", 8), put("recent", 2)]}),
        json!({"ops": [put("own", 3), {"delete_where": "n < :n", "params": {"n": 5}}, put("later", 1)]}),
    ]);
    assert_eq!(answers, "ok ok");
    daemon.in_every_place(|daemon| assert_eq!(daemon.keys(""), ["kept", "later", "raised"]));

    daemon.run("delete c --where m=1").fails("invalid-argument", "\"m\"");
    daemon.run("delete c --where n>:n --param n=8").ok();
    assert_eq!(daemon.keys(""), ["later", "raised"]);
}

#[test]
fn every_kind_of_read_hides_what_has_expired_and_compaction_reaps_it() {
    let flags = "--set retention.tombstone_grace=0s";
    let mut daemon = Daemon::with_schema(flags, "--field t:text --vector 2");
    let put = |key: &str| format!(r#"put c {key} {{"t":"word"}} --vector [1,0]"#);
    daemon.run(&put("b")).ok();
    let noted = daemon.run(&format!("{} --ttl 200ms", put("a"))).commit_ts();
    eventually("it expired", || daemon.run("count c").json()["count"] == 1);
    daemon.in_every_place(|daemon| {
        for (snapshot, keys) in [(String::new(), "b"), (format!("--as-of {noted}"), "a b")] {
            assert_eq!(daemon.keys(&snapshot).join(" "), keys);
            for query in ["--text word", "--vector [1,0]", "--where `vector IS NOT NULL`"] {
                let page = daemon.run(&format!("search c {query} {snapshot}")).json();
                assert_eq!(keys_of(&page), keys, "{query}");
            }
        }
    });
    daemon.crash_and_resume(flags);
    daemon.run("compact c --horizon now --yes").ok();
    assert_eq!(daemon.versions("c"), 1);
}

#[test]
fn counters_and_sets_read_as_their_value_at_any_snapshot() {
    let mut daemon = Daemon::start("");
    daemon.run("increment c n 5").ok();
    let noted = daemon.run("set add c s b a").commit_ts();
    daemon.run("flush c").ok();
    daemon.run("increment c n -7").ok();
    daemon.commit([
        json!({"remove": "s", "members": ["a", "never"]}),
        json!({"add": "s", "members": ["c"]}),
        json!({"increment": "n"}),
    ]);
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.documents(), "n {\"counter\":-1}\ns {\"set\":[\"b\",\"c\"]}");
        let past = daemon.run(&format!("get c n s --as-of {noted}")).ok().lines();
        assert_eq!(past[0]["value"], json!({"counter": 5}));
        assert_eq!(past[1]["value"], json!({"set": ["a", "b"]}));
    });
}

#[test]
fn the_wrong_kind_is_an_error_and_a_put_or_a_delete_starts_anew() {
    let daemon = Daemon::start("");
    for setup in ["increment c n", "set add c s a", "put c d {}"] {
        daemon.run(setup).ok();
    }
    daemon.run("set add c n a").fails("wrong-kind", "holds a counter");
    daemon.run("increment c s").fails("wrong-kind", "holds a set");
    daemon.run("increment c d").fails("wrong-kind", "holds a document");
    daemon.run("patch c n {}").fails("wrong-kind", "cannot be patched");
    for change in ["put c s plain", "delete c n", "increment c n 4"] {
        daemon.run(change).ok();
    }
    assert_eq!(daemon.documents(), "d {}\nn {\"counter\":4}\ns plain");
}

#[test]
fn deltas_and_whole_states_join_in_any_order_and_any_number_of_times() {
    let daemon = Daemon::start("");
    let delta =
        |author: &str, added: u64| json!({"join": "n", "delta": {"counter": {author: [added, 0]}}});
    for op in [delta("x", 5), delta("y", 1), delta("x", 2), delta("x", 5)] {
        daemon.commit([op]);
    }
    assert_eq!(daemon.documents(), r#"n {"counter":6}"#);

    daemon.run("create d").ok();
    daemon.run("increment d n 10").ok();
    let export = daemon.run("export c").ok();
    for _ in 0..2 {
        daemon.pipe("import d - --format rows", export.stdout()).ok();
    }
    let state: Value = daemon.run("get d n --with-state").json()["state"].take();
    daemon.commit([json!({"join": "n", "state": state})]);
    assert_eq!(daemon.documents(), r#"n {"counter":16}"#);
}

#[test]
fn a_delete_with_an_empty_bound_needs_a_yes() {
    let daemon = Daemon::start("");
    daemon.commit(["a", "b"].map(|key| json!({"put": key, "text": ""})));
    for flags in ["--prefix ``", "--range `` ``", "--range `` z", "--range a ``"] {
        daemon.run(&format!("delete c {flags}")).exits(2, "invalid-argument", "--yes");
        assert_eq!(daemon.run(&format!("delete c {flags} --dry-run")).json()["count"], 2);
    }
    assert_eq!(daemon.answers([json!({"ops": [{"delete_prefix": ""}]})]), "invalid-argument");
    daemon.run("delete c --where ``").fails("invalid-argument", "filter");
    assert_eq!(daemon.keys(""), ["a", "b"]);
    daemon.run("delete c --prefix `` --yes").ok();
    assert_eq!(daemon.documents(), "");
}

#[test]
fn a_delete_by_filter_tells_how_many_it_deletes() {
    let daemon = Daemon::with_schema("", "--field n:int");
    daemon.commit((0..5).map(|n| json!({"put": n.to_string(), "value": {"n": n}})));
    daemon.run("flush c").ok();
    daemon.run(r#"put c 4 {"n":0}"#).ok();
    assert_eq!(daemon.run("delete c --where n<2 --dry-run").json()["count"], 3);
    for deleted in [3, 0] {
        assert_eq!(daemon.run("delete c --where n<2").json()["deleted"], deleted);
    }
    assert_eq!(daemon.keys(""), ["2", "3"]);
}

#[test]
fn a_moment_before_the_collection_was_made_is_refused() {
    let mut daemon = Daemon::with_schema("", "--retention forever");
    daemon.run("create stamped --clock source --retention forever").ok();
    let empty = jiff::Timestamp::now();
    daemon.run("put c k v").ok();
    daemon.in_every_place(|daemon| {
        let seconds = format!("count c --as-of {}", empty.as_second());
        let others =
            ["get c k --as-of `1h ago`", "pin add c p --at 5", "scan stamped --as-of `1h ago`"];
        let feed = format!("changes c --after {}", empty.as_second());
        for line in others.into_iter().chain([&*seconds, &*feed]) {
            daemon.run(line).fails("snapshot-too-old", "did not exist");
        }
        assert_eq!(daemon.keys(&format!("--as-of {empty}")), [""; 0]);
    });
}
