//! Vectors that the daemon computes, and a service that fails it.

use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::harness::{API, Conversation, Daemon, Embedder, Fault, Run, eventually, keys_of};

const SCHEMA: &str = "--field title:text --vector 4:l2 --embed e:title,body";
const DOWN: Fault = Fault::Answer("503 Service Unavailable", r#"{"error":"warming up"}"#);

fn start(flags: &str, schema: &str) -> (Daemon, Embedder) {
    let service = Embedder::start();
    (Daemon::with_schema(&format!("{} {flags}", service.flags()), schema), service)
}

fn vector(daemon: &Daemon, key: &str) -> Value {
    daemon.run(&format!("get c {key} --with-vector")).json()["vector"].take()
}

/// Checks that every document has the vector of its own text, and counts them.
fn embedded(daemon: &Daemon, place: &str) -> usize {
    let rows = daemon.run("export c").ok().lines();
    for row in &rows {
        let text =
            ["title", "body"].map(|it| row["value"][it].as_str().unwrap_or_default()).concat();
        let expected = (!text.is_empty()).then(|| Embedder::vector(&text));
        assert_eq!(row.pointer(place), expected.as_ref(), "{row}");
    }
    rows.len()
}

fn records(count: usize) -> String {
    let record =
        |n| json!({"id": format!("{n:04}"), "title": format!("{n} {}", "a".repeat(n % 7))});
    (0..count).map(|n| format!("{}\n", record(n))).collect()
}

#[test]
fn only_new_text_is_embedded_and_a_given_vector_wins() {
    let (daemon, service) = start("", SCHEMA);
    for (operation, sent, expected) in [
        (json!({"put": "k", "value": {"body": "b", "title": "aa"}}), Some("aa\nb"), Some("aab")),
        (json!({"put": "k", "value": {"title": "aa", "body": "b", "n": 1}}), None, Some("aab")),
        (json!({"patch": "k", "value": {"n": 2}}), None, Some("aab")),
        (json!({"patch": "k", "value": {"body": "b"}}), None, Some("aab")),
        (json!({"patch": "k", "value": {"body": "cc"}}), Some("aa\ncc"), Some("aacc")),
        (json!({"patch": "k", "value": {"title": "x"}, "vector": [0, 3, 0, 1]}), None, Some("bbb")),
        (json!({"patch": "k", "value": {"n": 3}}), None, Some("bbb")),
        (json!({"patch": "k", "value": {"title": null}}), Some("cc"), Some("cc")),
        (json!({"patch": "k", "value": {"body": " "}}), None, None),
    ] {
        daemon.commit([operation.clone()]);
        assert_eq!(service.take_texts(), Vec::from_iter(sent), "{operation}");
        assert_eq!(
            vector(&daemon, "k"),
            expected.map_or(Value::Null, Embedder::vector),
            "{operation}"
        );
    }
}

#[test]
fn a_patch_sees_the_operations_before_it() {
    let (daemon, _service) = start("", SCHEMA);
    let put = |key, title| json!({"put": key, "value": {"title": title}});
    let patch = |key| json!({"patch": key, "value": {"body": "c"}});
    daemon.commit(["1", "2", "3", "4"].map(|key| put(key, "a")));
    let deletes = [json!({"delete": "2"}), json!({"delete_prefix": "3"})];
    daemon.commit(
        [put("1", "bb")].into_iter().chain(deletes).chain(["1", "2", "3", "4", "5"].map(patch)),
    );
    assert_eq!(embedded(&daemon, "/vector"), 5);

    let doubtful = json!({"ops": [{"delete_where": "title IS NULL"}, patch("4")]});
    daemon.pipe("write c", doubtful.to_string()).fails("invalid-argument", "delete by filter");
    daemon.run(r#"patch c 4 {"body":"b"} --if-version 1"#).fails("version-conflict", "version 1");
}

#[test]
fn a_write_that_comes_between_does_not_leave_a_stale_vector() {
    let (daemon, service) = start("--set net.default_timeout=1m", SCHEMA);
    daemon.run(r#"put c k {"title":"a","body":"b"}"#).ok();
    service.take_texts();
    service.state().lasting = Some(Fault::Stall);
    thread::scope(|scope| {
        let slow = scope.spawn(|| daemon.run(r#"patch c k {"body":"bbb"}"#));
        eventually("the service is asked", || !service.take_texts().is_empty());
        service.state().script.push_back(None);
        daemon.run(r#"patch c k {"title":"cc"}"#).ok();
        daemon.run("create other").ok();
        daemon.run("put other k v").ok();
        service.state().lasting = None;
        slow.join().unwrap().ok();
    });
    assert_eq!(vector(&daemon, "k"), Embedder::vector("ccbbb"));
}

#[test]
fn every_lane_of_an_import_is_embedded_in_batches() {
    let (daemon, service) = start("--set embedders.e.batch_size=50", SCHEMA);
    daemon.save("in.jsonl", records(600));
    for lane in ["stream", "batch"] {
        daemon.clear();
        let run = daemon.run(&format!("import c in.jsonl --key id --lane {lane}")).ok();
        assert!(run.remarks().is_empty(), "{run:?}");
        let sizes = Vec::from_iter(
            service.state().heard.iter().map(|it| it.body["input"].as_array().unwrap().len()),
        );
        assert_eq!(sizes.iter().max(), Some(&50));
        assert_eq!((service.take_texts().len(), embedded(&daemon, "/vector")), (600, 600));
    }
    daemon.save("in.jsonl", records(610));
    daemon.run("import c in.jsonl --key id --lane replace").ok();
    assert_eq!((service.take_texts().len(), embedded(&daemon, "/vector")), (10, 610));
}

#[test]
fn a_query_is_embedded_once_for_all_its_pages() {
    let (daemon, service) = start("--set embedders.e.query_prefix=q:", SCHEMA);
    daemon
        .commit(["aaa", "bbb", "abb x"].map(|it| json!({"put": &it[..3], "value": {"title": it}})));
    service.take_texts();
    let first = daemon.run("search c --similar bbb --limit 2").json();
    let token = first["continuation"].as_str().unwrap();
    let rest = daemon.run(&format!("search c --similar bbb --continue {token}")).json();
    assert_eq!([keys_of(&first), keys_of(&rest)], ["bbb abb", "aaa"]);
    assert_eq!(keys_of(&daemon.run("search c --similar bbb --text x").json()), "abb bbb aaa");
    assert_eq!(service.take_texts(), ["q:bbb"]);
    assert_eq!(
        keys_of(&daemon.pipe("search c --queries - --limit 1", r#"{"similar":"aa"}"#).json()),
        "aaa"
    );

    daemon.run("search c --similar ` `").fails("invalid-argument", "no text");
    daemon.run("create plain --vector 4").ok();
    daemon.run("search plain --similar a").fails("invalid-argument", "--embed");
}

#[test]
fn a_failing_service_is_tried_again_and_then_fails_the_whole_write() {
    let (daemon, service) = start("--set net.default_timeout=700ms", SCHEMA);
    let batch = |title: &str| {
        let puts = [1, 2]
            .map(|n| json!({"put": n.to_string(), "value": {"title": format!("{title}{n}")}}));
        json!({"ops": puts}).to_string()
    };
    for (fault, cause) in [
        (DOWN, "503 Service Unavailable: warming up"),
        (Fault::Answer("429 Too Many Requests", ""), "429"),
        (Fault::HangUp, "connection"),
        (Fault::Stall, "had not answered"),
        (Fault::Answer("200 OK", "<html>"), "not a list of embeddings"),
        (Fault::Garble(|data| data.truncate(1)), "1 vectors for 2 texts"),
        (Fault::Garble(|data| data[0]["index"] = json!(0)), "indexes"),
        (Fault::Garble(|data| data[0]["embedding"] = json!([1, 2])), "does not fit"),
        (Fault::Garble(|data| data[0]["embedding"][0] = json!(1e39)), "out of range"),
    ] {
        service.state().lasting = Some(fault.clone());
        daemon.pipe("write c", batch("a")).fails("embedder-failed", cause);
        assert_eq!(embedded(&daemon, "/vector"), 0);

        service.state().lasting = None;
        service.state().script.push_back(Some(fault));
        daemon.pipe("write c --timeout 1m", batch("b")).ok();
        assert_eq!(embedded(&daemon, "/vector"), 2);
        daemon.clear();
    }
}

#[test]
fn the_services_limits_are_kept_to() {
    let (daemon, service) = start("--set embedders.e.max_text_bytes=64", SCHEMA);
    service
        .state()
        .script
        .push_back(Some(Fault::Answer("429 Too Many Requests\r\nretry-after: 1", "")));
    daemon.commit([json!({"put": "k", "value": {"title": format!("x{}", "é".repeat(40))}})]);
    let waited = service.state().heard.windows(2).map(|two| two[1].at - two[0].at).min();
    assert!(waited >= Some(Duration::from_secs(1)), "{waited:?}");
    assert_eq!(service.take_texts()[1], format!("x{}", "é".repeat(31)));

    let title = format!("{}forbidden", " x".repeat(20));
    daemon.commit([json!({"put": "k", "value": {"title": title}})]);
    assert_eq!(service.take_texts()[1], title[1..33]);
    daemon.clear();

    service.state().max_inputs = Some(3);
    let put = |n: usize| json!({"put": n.to_string(), "value": {"title": "a".repeat(n)}});
    daemon.commit((1..=16).map(put));
    let bad = json!({"ops": [put(0), {"put": "bad", "value": {"title": "forbidden"}}]});
    daemon
        .pipe("write c", bad.to_string())
        .fails("invalid-argument", r#"key "bad": embedder "e" does not take"#);
    assert_eq!(embedded(&daemon, "/vector"), 16);

    service.take_texts();
    let many = (0..5000).map(|n| json!({"put": n.to_string(), "value": {"t": n}}));
    daemon.run("create wide --vector 4096 --embed e:t").ok();
    daemon
        .pipe("write wide", json!({"ops": Vec::from_iter(many)}).to_string())
        .fails("limit-exceeded", "vectors");
    assert!(service.take_texts().is_empty());
}

#[test]
fn only_the_operator_names_a_service_and_its_key_stays_secret() {
    let (mut daemon, service) = (Daemon::stopped(), Embedder::start());
    let flags = format!("{} --set embedders.e.key_file=key", service.flags());
    Run::of(&mut daemon.serve(&flags), "").fails("io-error", "embedders.e: key");
    daemon.save("key", "made-up\r\n");
    daemon.resume(&flags);
    daemon
        .run("create c --vector 4 --embed other:title")
        .fails("invalid-argument", "[embedders.other]");
    daemon.run("create c --embed e:title").fails("invalid-argument", "vector");
    daemon.run(&format!("create c {SCHEMA}")).ok();

    for (answer, cause) in [
        (Fault::Answer("403 Forbidden", r#"{"error":{"message":"not made-up"}}"#), "not [key]"),
        (Fault::Answer("307 Temporary Redirect\r\nlocation: /elsewhere", ""), "307"),
    ] {
        service.state().script.push_back(Some(answer));
        daemon.run(r#"put c k {"title":"a"}"#).fails("embedder-failed", cause);
    }
    daemon.save("key", "another");
    daemon.reload();
    daemon.run(r#"put c k {"title":"a"}"#).ok();
    let heard = std::mem::take(&mut service.state().heard);
    assert_eq!(heard.len(), 3);
    assert!(
        heard[0].head.starts_with("POST /v1/embeddings ")
            && heard[0].head.contains("Bearer made-up")
    );
    assert!(heard[2].head.contains("Bearer another"));
    assert_eq!(
        heard[2].body,
        json!({"model": "letters", "input": ["a"], "encoding_format": "float"})
    );

    daemon.crash_and_resume(&format!("{flags} --set embedders.e.model=words"));
    daemon.run(r#"put c k {"title":"b"}"#).fails("embedder-failed", r#"those of "letters""#);
}

#[test]
fn a_fill_goes_on_after_a_crash_and_spares_what_is_written_meanwhile() {
    let (mut daemon, service) = start("", "");
    daemon.pipe("import c - --key id", records(400)).ok();
    daemon.run("put c bytes `not JSON`").ok();
    daemon.run(r#"put c spaced `{ "title" : "b" }` --ttl 1h"#).ok();
    let before = daemon.run("get c spaced").json();

    service.state().script.push_back(None);
    service.state().lasting = Some(Fault::Stall);
    let alter = "alter c --add-vector new=4:l2 --embed e:title,body";
    daemon.run(&format!("{alter} --no-wait")).ok();
    eventually("a page is stored", || daemon.run("status c").json()["embed_fill"]["done"] == 16);
    daemon.run("search c --similar a --timeout 0s").fails("not-ready", "filled");

    daemon.crash_and_resume(&service.flags());
    service.take_texts();
    let waiting = Conversation::start(&mut daemon.command(alter));
    eventually("the fill goes on", || !service.state().heard.is_empty());
    service.state().script.push_back(None);
    daemon.run(r#"put c 0020 {"title":"ccc"}"#).ok();
    service.state().lasting = None;
    waiting.end().ok();

    assert!(!service.take_texts().iter().any(|it| it.starts_with("15 ")));
    assert_eq!(keys_of(&daemon.run("search c --similar ccc --limit 1").json()), "0020");
    let after = daemon.run("get c spaced --with-vector").json();
    assert_eq!(after["vectors"]["new"], Embedder::vector("b"));
    assert!(after["expires_at"] == before["expires_at"] && after["text"] == before["text"]);
    daemon.run("delete c spaced").ok();
    assert_eq!(embedded(&daemon, "/vectors/new"), 401);
    assert!(daemon.run("status c").json().get("embed_fill").is_none());
}

#[test]
fn a_fill_tells_why_it_is_stuck_and_is_done_again_after_a_revert() {
    let (daemon, service) = start("", "--vector 4:l2");
    daemon.run(r#"put c bad {"title":"forbidden"}"#).ok();
    daemon.run("alter c --embed e:title,body").fails("embedder-failed", r#"key "bad""#);
    let then = daemon.run(r#"put c bad {"title":"b"} --vector [0,1,0,1]"#).commit_ts();
    daemon.run("alter c --embed e:title,body").ok();
    daemon.run("alter c --embed e:title").fails("already-exists", "e:title,body");

    daemon.run("alter c --add-vector new=4:l2 --embed e:title").ok();
    service.take_texts();
    daemon.run(&format!("revert c --to {then} --yes")).ok();
    assert_eq!(keys_of(&daemon.run("search c --using new --similar c").json()), "bad");
    assert_eq!(embedded(&daemon, "/vectors/new"), 1);

    daemon.run("alter c --drop-vector new").ok();
    service.take_texts();
    daemon.run(r#"put c k {"title":"a","body":"b"}"#).ok();
    assert_eq!(service.take_texts(), ["a\nb"]);
}

#[test]
fn http_declares_embedders_and_searches_by_them() {
    let (daemon, service) = start(&format!("{API} --set net.default_timeout=2s"), "");
    let api = daemon.api();
    api.post("PUT d", json!({"vector": "4:l2", "embed": "e:title"})).json();
    for key in ["aa", "bb"] {
        api.post(&format!("PUT d/documents/{key}"), json!({"value": {"title": key, "body": "c"}}))
            .json();
    }
    api.post("PATCH d", json!({"vectors": {"new": 4}, "embed": "e:body"})).json();
    assert_eq!(keys_of(&api.post("POST d/search", json!({"similar": "b"})).json()), "bb aa");
    assert_eq!(daemon.run("count d --where `vectors.new IS NOT NULL`").json()["count"], 2);

    service.state().lasting = Some(DOWN);
    api.post("PUT d/documents/k", json!({"value": {"title": "new"}})).fails(
        503,
        "embedder-failed",
        "warming up",
    );
}
