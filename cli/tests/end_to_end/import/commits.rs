//! Which records of an import share a commit.

use serde_json::{Value, json};

use crate::harness::{Conversation, Daemon, eventually, text};

const STATES: [&str; 5] = ["new", "paid", "shipped", "refunded", "deleted"];
const UNAVAILABLE: &str = "__debezium_unavailable_value";

fn event(transaction: u32, op: &str, row: Value) -> String {
    let source = json!({"schema": "public", "table": "t", "txId": transaction});
    let part = if op == "d" { "before" } else { "after" };
    format!("{}\n", json!({"op": op, part: row, "source": source}))
}

fn bound(status: &str, transaction: u32, events: u32) -> String {
    let tallies = json!([{"data_collection": "public.t", "event_count": events}]);
    let id = format!("{transaction}:900");
    format!("{}\n", json!({"status": status, "id": id, "data_collections": tallies}))
}

/// The number of operations in each commit.
fn commit_sizes(daemon: &Daemon) -> Vec<usize> {
    let commits = daemon.run("changes c --after 0").ok().lines();
    commits.iter().map(|commit| commit["ops"].as_array().unwrap().len()).collect()
}

fn states(daemon: &Daemon, key: &str) -> Vec<String> {
    let page = daemon.run(&format!("history c {key}")).json();
    let mut revisions = page["revisions"].as_array().unwrap().clone();
    revisions.sort_by_key(|it| text(&it["commit_ts"]));
    revisions.iter().map(|it| it["value"]["state"].as_str().unwrap_or("deleted").into()).collect()
}

#[test]
fn a_bulk_lane_says_how_many_records_the_history_lacks() {
    let daemon = Daemon::start("");
    daemon.run("view create h --source c --history").ok();
    let rows = STATES.map(|state| json!({"id": "k", "state": state}));
    let lines = rows.clone().map(|row| format!("{row}\n")).concat();
    let events = rows.map(|row| event(1, "c", row)).concat();
    for lane in ["batch", "replace"] {
        for (format, input) in [("jsonl", &lines), ("debezium", &events)] {
            let import = format!("import c - --format {format} --lane {lane}");
            let tells = |input: &str| {
                let remarks = daemon.pipe(&import, input).ok().remarks();
                remarks.iter().any(|it| it.to_string().contains("the history lacks 4 records"))
            };
            assert!(tells(input), "{import}");
            assert!(!tells(input.lines().next().unwrap()), "{import}");
        }
    }
}

#[test]
fn a_patch_replaces_each_of_its_columns_whole() {
    let daemon = Daemon::start("");
    daemon.pipe("put c k -", r#"{"own":1,"doc":{"gone":1,"deep":{"gone":1,"x":1}}}"#).ok();
    let update = event(1, "u", json!({"id": "k", "doc": {"deep": {"x": 2}}}));
    daemon.pipe("import c - --format debezium --patch", update).ok();
    let stored = &daemon.run("scan c").json()["rows"][0]["value"];
    assert_eq!(*stored, json!({"own": 1, "id": "k", "doc": {"deep": {"x": 2}}}));
}

#[test]
fn a_default_in_the_place_of_a_key_never_deletes_another_row() {
    let daemon = Daemon::start("");
    let import = |op, id: u32, sku: u32| {
        let row = json!({"id": id, "sku": sku});
        daemon.pipe("import c - --format debezium --key sku", event(id, op, row))
    };
    import("c", 1, 7).ok();
    import("c", 2, 5).ok();
    import("d", 2, 7).fails("invalid-argument", "does not say which document");
    assert_eq!(daemon.keys(""), ["5", "7"]);
    for _repeat in 0..2 {
        import("d", 2, 5).ok();
    }
    assert_eq!(daemon.keys(""), ["7"]);
}

#[test]
fn five_records_of_a_key_are_five_revisions_in_every_format() {
    let mut daemon = Daemon::start("");
    daemon.run("view create h --source c --history").ok();
    let mut keys = Vec::new();
    for format in ["jsonl", "jsonl --patch", "json", "csv", "rows", "debezium", "debezium --patch"]
    {
        for (input, flags) in [("file", ""), ("-", ""), ("file", "--stream")] {
            let key = keys.len().to_string();
            let line = |(state, number): (&str, u32)| {
                let row = json!({"id": key, "state": state});
                match format.split(' ').next().unwrap() {
                    "csv" => format!("{key},{state}\n"),
                    "rows" => format!("{}\n", json!({"key": key, "value": row})),
                    "debezium" => event(number, if number == 4 { "d" } else { "u" }, row),
                    _ => format!("{row}\n"),
                }
            };
            let header = if format == "csv" { "id,state\n" } else { "" };
            let lines =
                header.to_owned() + &String::from_iter(STATES.into_iter().zip(0..).map(line));
            daemon.save("file", &lines);
            let stream = format!("--stream s{key} --last-transaction store");
            let flags = flags.replace("--stream", &stream);
            let run = daemon.pipe(&format!("import c {input} --format {format} {flags}"), lines);
            assert_eq!(run.json()["imported"], 5);
            keys.push(key);
        }
    }
    assert_eq!(commit_sizes(&daemon), vec![1; 5 * keys.len()]);
    daemon.in_every_place(|daemon| {
        keys.iter().for_each(|key| assert_eq!(states(daemon, key), STATES))
    });
}

#[test]
fn records_share_a_commit_until_a_key_repeats() {
    let daemon = Daemon::start("");
    daemon.save("file", [1, 2, 3, 2, 4, 1, 4].map(|id| format!("{{\"id\":{id}}}\n")).concat());
    daemon.run("import c file").ok();
    assert_eq!(commit_sizes(&daemon), [3, 3, 1]);

    // The cut falls before the transaction that repeats a key, and not within it.
    let events = [(1, 5), (2, 6), (3, 7), (3, 5), (4, 8), (5, 5)];
    daemon.save("file", events.map(|(tx, id)| event(tx, "c", json!({"id": id}))).concat());
    daemon.run("import c file --format debezium").ok();
    assert_eq!(commit_sizes(&daemon)[3..], [2, 3, 1]);
}

#[test]
fn a_transaction_waits_for_its_end_however_slowly_it_comes() {
    let daemon = Daemon::start("");
    let mut collection = daemon.collection("c");
    let mut import = Conversation::start(&mut daemon.command("import c - --format debezium"));
    let put = |transaction, id: u32| event(transaction, "c", json!({"id": id}));
    // Once a transaction shows, the first line of the next has been dealt with.
    let mut say = |lines: &[String], shown: &str| {
        import.say(&lines.concat());
        eventually("a transaction was stored", || collection.get(shown).unwrap().is_some());
    };
    say(&[put(1, 1), put(2, 2), "{\"ts_ms\":1}\n".into()], "1");
    assert_eq!(daemon.keys(""), ["1"]);
    // This END has overtaken one of its events.
    say(&[put(2, 3), put(3, 4), bound("END", 3, 2)], "3");
    assert_eq!(daemon.keys(""), ["1", "2", "3"]);
    say(&[put(3, 5), bound("BEGIN", 4, 0), put(4, 6), bound("END", 4, 1)], "6");
    assert_eq!(import.end().json()["imported"], 6);
    assert!([&[1, 2, 3][..], &[1, 2, 2, 1]].contains(&&*commit_sizes(&daemon)));
}

#[test]
fn a_transaction_with_a_bad_event_or_no_end_is_not_stored_in_part() {
    let daemon = Daemon::with_schema("", "--field n:int");
    let put = |transaction, id: u32| event(transaction, "c", json!({"id": id}));
    let bad = |transaction| event(transaction, "c", json!({"id": 9, "n": true}));
    let import = |flags: &str, lines: &[String]| {
        daemon.save("file", lines.concat());
        daemon.run(&format!("import c file --format debezium {flags}"))
    };
    import("", &[put(1, 1), put(2, 2), bad(2)]).fails("invalid-argument", "begins at line 2");
    assert_eq!(daemon.keys(""), ["1"]);
    import("", &[put(2, 2), bad(3)]).fails("invalid-argument", "stored 1 record before it");
    assert_eq!(daemon.keys(""), ["1", "2"]);

    let lines = [put(3, 3), bound("BEGIN", 4, 0), put(4, 4), put(4, 5), bound("END", 4, 2)];
    import("", &lines[..3]).fails("invalid-argument", "ends before its last transaction");
    let run = import("--stream s", &lines[..3]).ok();
    assert!(text(&run.remarks()[0]["note"]).contains("line 3"));
    assert_eq!(daemon.keys(""), ["1", "2", "3"]);
    let summary = import("--stream s", &lines).json();
    assert_eq!((&summary["imported"], &summary["duplicates"]), (&json!(2), &json!(1)));
    assert_eq!(commit_sizes(&daemon).last(), Some(&2));
}

#[test]
fn the_end_of_a_file_that_may_grow_does_not_end_a_transaction() {
    let daemon = Daemon::start("");
    let put = |transaction, id: u32| event(transaction, "c", json!({"id": id}));
    let lines = [put(1, 1), put(2, 2), put(2, 3), put(3, 4), bound("END", 3, 2), put(3, 5)];
    let import = |flags: &str, count: usize| {
        daemon.save("file", lines[..count].concat());
        daemon.run(&format!("import c file --format debezium --stream s {flags}"))
    };
    for flags in ["--lane batch", "--lane batch --last-transaction wait", ""] {
        import(flags, 2).fails("invalid-argument", "--last-transaction store");
    }
    let run = import("--last-transaction wait", 2).ok();
    assert!(text(&run.remarks()[0]["note"]).contains("line 2"));
    assert_eq!(daemon.keys(""), ["1"]);
    import("--last-transaction store", 3).ok();
    // The END has come, and says that an event is still due.
    import("--last-transaction store", 5).ok();
    assert_eq!(daemon.keys(""), ["1", "2", "3"]);
    import("", 6).ok();
    assert_eq!(commit_sizes(&daemon), [1, 2, 2]);
}

/// The second transaction is too large for a batch. It takes values from a stored document and
/// from its own first write, after `first_op`.
fn around_a_large_transaction(first_op: &str) -> [String; 3] {
    let partial = |id: &str| json!({"id": id, "n": 2, "text": UNAVAILABLE, "v": null});
    let whole = |id: &str| json!({"id": id, "n": 1, "text": id, "v": [1, 0]});
    let mut large = event(2, first_op, whole("gone")) + &event(2, "c", whole("own"));
    let padding = "x".repeat(1 << 20);
    large.extend((0..34).map(|id| event(2, "c", json!({"id": id, "padding": padding}))));
    large += &event(2, "u", partial("own"));
    if first_op != "t" {
        large += &event(2, "u", partial("old"));
    }
    let first = event(1, "c", whole("old")) + &event(1, "c", whole("gone"));
    [first, large, event(3, "u", json!({"id": "own", "n": 3, "text": UNAVAILABLE, "v": null}))]
}

#[test]
fn a_transaction_too_large_for_a_batch_is_one_commit() {
    for (first_op, flags) in [("d", "--patch"), ("t", "--stream s --last-transaction store")] {
        let mut daemon = Daemon::with_schema("", "--vector 2");
        let import = format!("import c file --format debezium --vector-field v --omit v {flags}");
        let transactions = around_a_large_transaction(first_op);
        daemon.save("file", transactions.concat());
        let records = transactions.concat().lines().count();
        assert_eq!(daemon.run(&import).json()["imported"], records);

        daemon.crash_and_resume("");
        let get = |key: &str| daemon.run(&format!("get c {key} --with-vector")).json();
        assert_eq!(get("own")["value"], json!({"id": "own", "n": 3, "text": "own"}));
        assert_eq!(get("own")["vector"], json!([1.0, 0.0]));
        let at: u64 = text(&get("0")["commit_ts"]).parse().unwrap();
        let count = |at: u64| daemon.run(&format!("count c --as-of {at}")).json()["count"].clone();
        assert_eq!([count(at - 1), count(at)], [2, if first_op == "t" { 35 } else { 36 }]);
        assert_eq!(daemon.revisions("own", "commit_ts").split(' ').count(), 2);
        if first_op == "t" {
            let again = daemon.run(&import).json();
            assert_eq!((&again["imported"], &again["duplicates"]), (&json!(0), &json!(records)));
        } else {
            assert_eq!(get("old")["value"], json!({"id": "old", "n": 2, "text": "old"}));
        }
    }
}

#[test]
fn a_transaction_of_more_writes_than_a_batch_takes_is_one_commit() {
    let daemon = Daemon::start("");
    let line =
        |id| format!("{{\"op\":\"c\",\"after\":{{\"id\":{id}}},\"source\":{{\"txId\":1}}}}\n");
    daemon.save("file", String::from_iter((0..100_001).map(line)));
    let at: u64 = daemon.run("import c file --format debezium").commit_ts().parse().unwrap();
    let count = |at: u64| daemon.run(&format!("count c --as-of {at}")).json()["count"].clone();
    assert_eq!([count(at - 1), count(at)], [0, 100_001]);
}
