//! Imports, exports and the feed.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::gzip;
use crate::harness::{API, Daemon, eventually, text};

const EVENTS: &str = "Accept: text/event-stream";

fn records(count: usize) -> String {
    (0..count).map(|n| format!("{{\"id\":\"{n:05}\",\"n\":{n}}}\n")).collect()
}

#[test]
fn an_export_of_many_pages_replaces_a_collection() {
    let daemon = Daemon::with_schema(API, "--field n:int");
    let api = daemon.api();
    assert_eq!(
        api.send("POST c/import?message=load", gzip(records(4001))).json()["imported"],
        4001
    );
    let export = api.ask("GET c/export");
    assert_eq!(export.text(), daemon.run("export c").stdout());
    let replace =
        |rows: &str| api.send("POST d/import?format=rows&lane=replace&field=n:float", rows);
    replace(export.text().trim_end().rsplit_once('\n').unwrap().0).fails(
        400,
        "invalid-argument",
        "cut short",
    );
    assert_eq!(replace(export.text()).json()["imported"], 4001);
    assert_eq!(api.ask("GET d/count?where=n%3E3999.5").json()["count"], 1);
    api.ask("GET c/export?where=m=1").fails(400, "invalid-argument", "no field");
}

#[test]
fn an_import_takes_each_format_and_says_how_far_it_got() {
    let daemon = Daemon::with_schema(API, "--field n:float");
    let api = daemon.api();
    let table = api.with_header("Content-Type: text/csv");
    let skipped =
        table.send("POST c/import?key=k&decimal=comma&skip_bad", "k;n\na;1,5\nb;x\n").json();
    assert_eq!(
        (&skipped["imported"], &skipped["skipped_records"][0]["line"]),
        (&json!(1), &json!(3))
    );
    let stopped =
        api.send("POST c/import", "{\"id\":\"p\"}\n{\"id\":\"q\",\"n\":[]]}\n{\"id\":\"r\"}");
    assert_eq!(stopped.fails(400, "invalid-argument", "line 2")["imported"], 1);
    assert_eq!(daemon.keys(""), ["a", "p"]);
    api.send("POST c/import?patch&lane=batch", records(1)).fails(400, "invalid-argument", "patch");
    api.send("POST c/import?vectors=socket", records(1)).fails(
        400,
        "invalid-argument",
        "unknown query",
    );
    api.send("POST none/import", records(1)).fails(404, "collection-not-found", "none");

    daemon.run("create d").ok();
    daemon.run("create e").ok();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/polars.parquet");
    api.send("POST d/import?format=parquet", fs::read(path).unwrap()).json();
    daemon.run(&format!("import e {path}")).ok();
    let values =
        |name| Vec::from_iter(api.ask(name).lines().iter().map(|row| row["value"].clone()));
    assert_eq!(values("GET d/export"), values("GET e/export"));
    api.send("POST e/import?format=changes", api.ask("GET c/changes").body).json();
    assert_eq!(api.ask("GET e/documents/a").json()["value"]["n"], 1.5);
}

#[test]
fn an_import_stores_records_as_they_come_and_half_a_body_is_never_a_file() {
    let daemon = Daemon::start(API);
    let (api, some) = (daemon.api(), records(3));
    let begin = |query: &str| {
        let mut request =
            api.begin(&format!("POST /v1/collections/c/import?{query}"), &["Content-Length: 9999"]);
        request.send(&some);
        request
    };
    let bulk = begin("lane=batch");
    eventually("the load began", || daemon.status("c").loads.len() == 1);
    drop(bulk);
    eventually("the load was aborted", || daemon.status("c").loads.is_empty());
    assert_eq!(daemon.documents(), "");

    let mut streams = vec![begin("lane=stream")];
    eventually("the records were stored", || daemon.documents().lines().count() == 3);
    streams.extend([(); 3].map(|()| begin("lane=batch")));
    eventually("the loads began", || daemon.status("c").loads.len() == 3);
    api.send("POST c/import", &some).fails(429, "backpressure", "too many imports");
    drop(streams);
    eventually("there was room again", || api.send("POST c/import", &some).status == 200);
}

#[test]
fn an_import_that_fails_leaves_no_thread() {
    let daemon = Daemon::start(API);
    let (api, input) = (daemon.api(), format!("nonsense\n{}", records(50_000)));
    // Its reader has far more to give than it may hold.
    let threads = || {
        daemon
            .proc_file("status")
            .split_once("Threads:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    let before = threads();
    for _ in 0..12 {
        api.send("POST c/import", &input).fails(400, "invalid-argument", "line 1");
    }
    eventually("the threads ended", || threads() < before + 6);
}

#[test]
fn events_resume_after_the_last_id() {
    let mut daemon = Daemon::start(API);
    let api = daemon.api();
    let put = |key: &str| daemon.commit([json!({"put": key, "text": "one\n\nid: 1\r\ndata: two"})]);
    let open = |query: &str, last: &str| {
        let headers = [EVENTS, &format!("Last-Event-ID: {last}")];
        let mut request = api.begin(&format!("GET /v1/collections/c/changes?{query}"), &headers);
        assert_eq!(request.response().header("content-type"), Some("text/event-stream"));
        request
    };
    let events = |text: String| {
        let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
        Vec::from_iter(
            data.map(|json| serde_json::from_str::<Value>(json).unwrap()["ops"][0]["put"].clone()),
        )
    };
    let first = put("a");
    let mut feed = open("snapshot", "");
    assert_eq!(events(feed.read_through("\n\n")), ["a"]);
    let second = put("b");
    assert_eq!(events(feed.read_through(&format!("\nid: {second}\n\n"))), ["b"]);

    // One that has had no event still knows where it is.
    let idle = open("after=now", "").read_through("\n\n");
    let third = put("c");
    let through_third = format!("\nid: {third}\n\n");
    assert_eq!(
        events(
            open("after=now", idle.trim().strip_prefix("id: ").unwrap())
                .read_through(&through_third)
        ),
        ["c"]
    );
    assert_eq!(events(open("snapshot", &first).read_through(&through_third)), ["b", "c"]);
    api.with_header("Last-Event-ID: x").ask("GET c/changes").fails(
        400,
        "invalid-argument",
        "Last-Event-ID",
    );

    let lines = api.ask(&format!("GET c/changes?after={second}"));
    assert_eq!(text(&lines.lines()[0]["commit_ts"]), third);
    assert_eq!(
        api.ask(&format!("GET c/changes?after={}", lines.header("esker-through").unwrap())).text(),
        ""
    );

    assert!(daemon.stop(Signal::TERM).success());
    assert!(feed.read_through("event: error").contains("unavailable"));
}

#[test]
fn a_stream_that_fails_says_why_and_does_not_end_as_a_whole_one() {
    let daemon = Daemon::start(API);
    daemon.commit([json!({"put": "a", "text": ""})]);
    let mut feed = daemon.api().begin("GET /v1/collections/c/changes?follow", &[]);
    assert_eq!(feed.response().status, 200);
    feed.read_through("\n");
    daemon.run("drop c --yes").ok();
    assert!(feed.read_through("\n").starts_with(r#"{"error":"collection-not-found""#));
    assert_eq!(feed.rest(), b"");
}

#[test]
fn a_table_is_the_one_that_the_command_writes() {
    let daemon = Daemon::with_schema(API, "--field n:int");
    daemon.pipe("import c - --key id", records(300) + r#"{"id":"=late","more":[1]}"#).ok();
    for format in ["csv", "parquet"] {
        let served = daemon.api().ask(&format!("GET c/export?format={format}"));
        daemon.run(&format!("export c --output c.{format}")).ok();
        assert!(served.body == fs::read(daemon.path(&format!("c.{format}"))).unwrap(), "{format}");
        let copy = format!("import copy-{format} c.{format} --lane replace --field n:int");
        assert_eq!(daemon.run(&copy).json()["imported"], 301);
    }
    let verbatim = daemon.api().ask("GET c/export?format=csv&verbatim=true&where=n+IS+NULL");
    assert!(
        verbatim.text().starts_with("key,commit_ts,n,id,more\r\n=late,"),
        "{}",
        verbatim.text()
    );
}
