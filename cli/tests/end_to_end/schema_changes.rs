//! Fields that are added, retyped and dropped while a collection is in use.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use esker_client::{Batch, ErrorCode, KeyRange, Read};
use serde_json::{Value, json};

use crate::harness::{Daemon, Store, eventually, keys_of};

fn put(key: &str, value: Value) -> Value {
    json!({"put": key, "value": value})
}

fn matching(daemon: &Daemon, filter: &str, flags: &str) -> String {
    keys_of(&daemon.run(&format!("scan c --where `{filter}` {flags}")).json())
}

/// In sets of 5,000, with the last ones unflushed.
fn fill(daemon: &Daemon, documents: usize) {
    let mut collection = daemon.collection("c");
    for start in (0..documents).step_by(5000) {
        collection.flush().unwrap();
        let mut batch = Batch::new();
        for n in start..documents.min(start + 5000) {
            batch.put(
                format!("k{n:06}"),
                json!({"id": n, "n": n % 10, "note": format!("word{} common", n % 100)})
                    .to_string(),
            );
        }
        collection.write(&batch).unwrap();
    }
}

#[test]
fn a_new_field_is_indexed_for_the_present_and_the_past() {
    let mut daemon = Daemon::with_schema("", "--field id:int");
    let first = daemon.commit([
        put("a", json!({"year": 1965, "title": "running dogs"})),
        put("b", json!({"year": "unknown"})),
    ]);
    daemon.run("flush c").ok();
    daemon.commit([
        put("a", json!({"year": 1984, "title": "sleeping cats"})),
        put("b", json!({"year": 2001})),
    ]);
    daemon.run("scan c --where `year > 0`").fails("invalid-argument", "year");

    let status = daemon.run("alter c --add-field year:int --add-field title:text:english").json();
    assert_eq!(status["fields"].as_array().unwrap().len(), 3);
    daemon.commit([put("c", json!({"year": 1990, "title": "a cat"}))]);
    daemon.run("put c d `{\"year\":\"soon\"}`").fails("invalid-argument", "year");
    daemon.in_every_place(|daemon| {
        assert_eq!(matching(daemon, "year > 1980", "--sort year:desc"), "b c a");
        assert_eq!(keys_of(&daemon.run("search c --text cat").json()).len(), "a c".len());
        let then = format!("--as-of {first}");
        assert_eq!(matching(daemon, "year = 1965", &then), "a");
        assert_eq!(matching(daemon, "year IS NULL", &then), "b");
        assert_eq!(keys_of(&daemon.run(&format!("search c --text dog {then}")).json()), "a");
    });
}

#[test]
fn live_documents_that_do_not_fit_stop_the_change() {
    let mut daemon = Daemon::with_schema("", "--field id:int");
    daemon.commit([put("a", json!({"year": 1})), put("bad-1", json!({"year": "x"}))]);
    daemon.run("flush c").ok();
    daemon.commit([put("bad-2", json!({"year": 1.5}))]);
    let refused = daemon.run("alter c --add-field year:int");
    for part in ["2 ", "bad-1", "bad-2"] {
        refused.fails("invalid-argument", part);
    }
    daemon.crash_and_resume("");
    assert_eq!(daemon.status("c").fields.len(), 1);
    daemon.commit([put("bad-3", json!({"year": false}))]);
    daemon.run("delete c --prefix bad").ok();
    daemon.run("alter c --add-field year:int").ok();
    assert_eq!(matching(&daemon, "year = 1", ""), "a");
}

#[test]
fn a_field_is_retyped_and_dropped() {
    let mut daemon = Daemon::with_schema("", "--field title:text --field n:int");
    daemon.commit([put("a", json!({"title": "running", "n": 1}))]);
    daemon.run("flush c").ok();
    daemon.commit([put("b", json!({"title": "runs", "n": 2}))]);
    assert_eq!(keys_of(&daemon.run("search c --text run").json()), "");
    daemon.run("alter c --field title:text:english --field n:float").ok();
    daemon.commit([put("c", json!({"n": 1.5}))]);
    daemon.in_every_place(|daemon| {
        assert_eq!(keys_of(&daemon.run("search c --text run").json()), "a b");
        assert_eq!(matching(daemon, "n > 1.2", "--sort n"), "c b");
    });

    daemon.run("alter c --drop-field n").ok();
    daemon.commit([put("d", json!({"n": "anything"}))]);
    daemon.run("scan c --where `n > 1`").fails("invalid-argument", "n");
    assert_eq!(daemon.run("get c a").json()["value"]["n"], 1);
    daemon.run("alter c --field n:int").fails("invalid-argument", "n");
    daemon.run("alter c --add-field title:int").fails("already-exists", "title");
}

#[test]
fn a_query_never_sees_part_of_an_index_while_writes_go_on() {
    let daemon = Daemon::with_schema("", "--field id:int");
    fill(&daemon, 30_000);
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut collection = daemon.collection("c");
            for n in (0..).take_while(|_| !is_done.load(Relaxed)) {
                let n = n * 7 % 30_000;
                collection
                    .put(format!("k{n:06}"), json!({"id": n, "n": n % 10}).to_string())
                    .unwrap();
                if n % 500 == 0 {
                    collection.flush().unwrap();
                }
            }
        });
        daemon.run("alter c --add-field n:int --no-wait").ok();
        let mut collection = daemon.collection("c");
        eventually("the field could be queried", || {
            match collection.count_where(KeyRange::all(), "n = 3", Read::latest()) {
                Ok(counted) => {
                    is_done.store(true, Relaxed);
                    assert_eq!(counted.count, 3000);
                    true
                }
                Err(error) => {
                    is_done.fetch_or(error.code() != ErrorCode::NotReady, Relaxed);
                    assert_eq!(error.code(), ErrorCode::NotReady, "{error}");
                    false
                }
            }
        });
    });
}

#[test]
fn a_change_goes_on_after_a_crash() {
    let mut daemon = Daemon::with_schema("", "--field id:int");
    fill(&daemon, 30_000);
    daemon.run("alter c --add-field n:int --add-field note:text --no-wait").ok();
    for _ in 0..3 {
        daemon.crash_and_resume("");
        daemon.status("c");
    }
    eventually("the change was done", || daemon.status("c").schema_change.is_none());
    assert_eq!(daemon.run("count c --where `n = 3`").json()["count"], 3000);
    assert_eq!(
        daemon.run("search c --text word7 --limit 1000").json()["rows"].as_array().unwrap().len(),
        300
    );
}

#[test]
fn followers_and_views_learn_of_a_new_field() {
    let store = Store::directory();
    let (writer, filter) = (store.serve(""), "--where `n = 3 AND id < 100`");
    writer.run("create c --field id:int").ok();
    fill(&writer, 7000);
    writer.run("view create v --source c --where `id < 50`").ok();
    let follower = store.serve("--follow");
    assert_eq!(follower.run("count c").json()["count"], 7000);
    writer.run("alter c --add-field n:int").ok();
    assert_eq!(follower.run(&format!("count c {filter}")).json()["count"], 10);
    assert_eq!(writer.run(&format!("count v {filter}")).json()["count"], 5);
    writer.run("alter c --drop-field id").fails("invalid-argument", "v");
    store.run("verify").ok();
}

#[test]
fn a_dynamic_collection_takes_each_value_by_its_type() {
    let mut daemon = Daemon::with_schema("", "--dynamic --field title:text");
    daemon.commit([
        put("a", json!({"size": 3, "tags": ["x", "y"], "maker": {"city": "Oslo"}, "sold": true})),
        put("b", json!({"size": "large", "tags": "y", "maker": {"city": "Lima"}})),
        put("c", json!({"size": 2.5, "title": "lamp"})),
    ]);
    daemon.in_every_place(|daemon| {
        assert_eq!(matching(daemon, "size > 1", "--sort size"), "c a");
        assert_eq!(matching(daemon, "size = 3.0", ""), "a");
        assert_eq!(matching(daemon, "size = 'large'", ""), "b");
        assert_eq!(matching(daemon, "maker.city < 'M' OR sold = true", ""), "a b");
        assert_eq!(matching(daemon, "tags IS NULL", ""), "c");
        assert_eq!(matching(daemon, "never = 1", ""), "");
        let facets = &daemon.run("scan c --facet tags").json()["facets"];
        assert_eq!(facets["tags"], json!([{"value": "y", "count": 2}, {"value": "x", "count": 1}]));
    });
    let wide: Value = (0..1001).map(|n| (format!("m{n}"), n)).collect();
    daemon.run(&format!("put c wide {wide}")).fails("limit-exceeded", "paths");
}

#[test]
fn a_collection_becomes_dynamic_later() {
    let daemon = Daemon::with_schema("", "--field id:int");
    fill(&daemon, 7000);
    daemon.run("alter c --dynamic").ok();
    assert_eq!(daemon.run("count c --where `n = 3 AND id < 100`").json()["count"], 10);
    daemon.run("alter c --dynamic=false").ok();
    daemon.run("count c --where `n = 3`").fails("invalid-argument", "n");
}
