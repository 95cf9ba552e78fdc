//! Files as people save them.

mod commits;

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::harness::{Conversation, Daemon, eventually};

const FIRST: &str = r#"{"id": "é", "price": 1.10, "note": "a  b"}"#;
const SECOND: &str = r#"{"z": [], "id": 12345678901234567890123}"#;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_way_to_save_two_records_stores_the_same_bytes() {
    let daemon = Daemon::start("");
    let (lines, array) = (format!("{FIRST}\n{SECOND}\n"), format!("[\n {FIRST},\n {SECOND}\n]"));
    let marked = format!("\u{feff}{FIRST}\r\n{SECOND}\r\n");
    let files: [(&str, Vec<u8>); 14] = [
        ("plain.jsonl", lines.clone().into()),
        ("loose.ndjson", format!("\n  {FIRST} \n \t\n{SECOND}").into()),
        ("windows.jsonl", marked.clone().into()),
        ("mac.jsonl", lines.replace('\n', "\r").into()),
        ("joined.jsonl", format!("\u{feff}{FIRST}\n\u{feff}{SECOND}\n").into()),
        ("little.jsonl", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("big.json", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("one.jsonl.gz", gzip(&lines)),
        ("two.jsonl.gz", [gzip(&lines[..20]), gzip(&lines[20..])].concat()),
        ("frame.jsonl.zst", zstd::encode_all(lines.as_bytes(), 1).unwrap()),
        ("array.json", array.clone().into()),
        ("ARRAY.JSON.GZ", gzip(&array)),
        ("lines.json", lines.clone().into()),
        ("indented.json", lines.replace(", ", ",\n    ").into()),
    ];
    for (name, bytes) in files {
        fs::write(daemon.path(name), bytes).unwrap();
        daemon.run(&format!("create {name}")).ok();
        let summary = daemon.run(&format!("import {name} {name}")).json();
        let at = &summary["commit_ts"];
        assert_eq!(summary, json!({"imported": 2, "commit_ts": at}), "{name}");
        let expected = [
            ("12345678901234567890123", r#"{"z":[],"id":12345678901234567890123}   "#),
            ("é", r#"{"id":"é","price":1.10,"note":"a  b"}    "#),
        ]
        .map(|(key, value)| {
            format!("{{\"key\":\"{key}\",\"commit_ts\":{at},\"value\":{value}}}\n")
        });
        assert_eq!(daemon.run(&format!("export {name}")).stdout(), expected.concat(), "{name}");
    }
    assert_eq!(daemon.pipe("import c -", gzip(&lines)).json()["imported"], 2);
    assert_eq!(daemon.pipe("import c -", "").json()["imported"], 0);
}

#[test]
fn several_key_fields_are_joined_and_the_later_record_wins() {
    let daemon = Daemon::start("");
    let records = r#"{"a":"x","b":1,"n":1} {"a":"\u0078","b":1,"n":2} {"a":"y","b":-2.50}"#;
    daemon.pipe("import c - --format json --key b --key a", records).ok();
    let rows = daemon.run("export c").lines();
    assert_eq!(rows.iter().map(|row| &row["key"]).collect::<Vec<_>>(), ["-2.50/y", "1/x"]);
    assert_eq!(rows[1]["value"]["n"], 2);
}

#[test]
fn records_from_a_pipe_are_committed_as_they_arrive() {
    let daemon = Daemon::start("");
    let mut collection = daemon.collection("c");
    for format in ["jsonl", "json"] {
        let command = &mut daemon.command(&format!("import c - --format {format}"));
        let mut import = Conversation::start(command);
        for key in [format!("{format}-1"), format!("{format}-2")] {
            import.say(&json!({"id": key}).to_string());
            eventually("the record was stored", || collection.get(&key).unwrap().is_some());
        }
        assert_eq!(import.end().json()["imported"], 2);
    }
}

#[test]
fn a_file_many_times_the_memory_budget_is_stored_whole() {
    let daemon = Daemon::start("--set memory.budget=2MiB");
    let record =
        |n: u32| format!("{{\"id\":\"{n:05}\",\"text\":\"{}\"}}\n", n.to_string().repeat(200));
    fs::write(daemon.path("large"), (0..20_000).map(record).collect::<String>()).unwrap();
    assert_eq!(daemon.run("import c large").json()["imported"], 20_000);

    let export = daemon.run("export c").ok();
    assert_eq!(export.remarks()[0]["count"], 20_000);
    let bodies = export.lines().into_iter().map(|row| format!("{}\n", row["value"]));
    assert!(bodies.eq((0..20_000).map(record)));
}

#[test]
fn joined_keys_never_collide() {
    let daemon = Daemon::start("");
    let parts = [["a/b", "c"], ["a", "b/c"], ["a%2Fb", "c"], ["", "/"], ["/", ""]];
    let lines = parts.map(|[x, y]| format!("{}\n", json!({"x": x, "y": y}))).concat();
    daemon.pipe("import c - --key x --key y", lines).ok();
    assert_eq!(daemon.keys(""), ["%2F/", "//", "a%252Fb/c", "a%2Fb/c", "a/b/c"]);
    daemon.clear();
    let table: String = parts[..3].iter().map(|it| it.join(",") + "\n").collect();
    daemon.pipe("import c - --key x --key y --format csv --columns x,y", table).ok();
    assert_eq!(daemon.keys(""), ["a%252Fb/c", "a%2Fb/c", "a/b/c"]);
}
