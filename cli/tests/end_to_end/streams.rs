//! Batches that name their source, so that they can be sent again.

use esker_client::Batch;
use serde_json::{Value, json};

use crate::harness::{Conversation, Daemon, eventually};

fn put(epoch: u64, seq: u64, value: &str) -> Value {
    json!({"source": {"epoch": epoch, "seq": seq}, "ops": [{"put": "k", "text": value}]})
}

fn conflicting(seq: u64) -> Value {
    json!({"source": {"epoch": 1, "seq": seq}, "ops": [{"delete": "k", "if_version": "1"}]})
}

#[test]
fn a_repeat_changes_nothing_wherever_its_original_is() {
    let mut daemon = Daemon::start("");
    assert_eq!(daemon.answers([put(1, 5, "a"), put(1, 5, "b"), put(1, 9, "c")]), "ok duplicate ok");
    daemon.run("delete c k").ok();
    daemon.run("compact c --horizon now --yes").ok();
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.answers([put(1, 9, "d"), put(1, 5, "e")]), "duplicate duplicate");
        assert_eq!(daemon.answers([put(1, 7, "f"), put(1, 2, "g")]), "out-of-order out-of-order");
        assert_eq!(daemon.documents(), "");
        let source = &daemon.run("status c").json()["sources"][0];
        let position = ["stream", "partition", "epoch", "seq"].map(|name| source[name].clone());
        assert_eq!(position, [json!("default"), json!(0), json!(1), json!(9)]);
    });
}

#[test]
fn each_partition_of_each_stream_has_a_position_of_its_own() {
    let mut daemon = Daemon::start("");
    let send = |daemon: &Daemon, stream: &str, partition: u32| {
        let source = json!({"stream": stream, "partition": partition, "seq": 7});
        daemon.run(&format!("increment c n --source {source}")).json()["duplicate"] == true
    };
    let places = [("a", 0), ("a", 1), ("b", 0)];
    assert_eq!(places.map(|(stream, partition)| send(&daemon, stream, partition)), [false; 3]);
    daemon.crash_and_resume("");
    assert_eq!(places.map(|(stream, partition)| send(&daemon, stream, partition)), [true; 3]);
    assert_eq!(daemon.documents(), r#"n {"counter":3}"#);
}

#[test]
fn a_producer_that_has_been_replaced_is_refused() {
    let mut daemon = Daemon::start("");
    assert_eq!(daemon.answers([put(1, 5000, "old"), put(2, 200, "new")]), "ok ok");
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.answers([put(1, 5001, "late")]), "stale-source-epoch");
        assert_eq!(daemon.documents(), "k new");
    });
}

#[test]
fn no_batch_overtakes_one_that_was_refused() {
    let daemon = Daemon::start("");
    let misspelt = json!({"source": {"epoch": 1, "seq": 20}, "ops": [{"putt": "k"}]});
    let elsewhere = json!({"source": {"partition": 1, "seq": 30}, "ops": []});
    for (refused, code) in [(conflicting(20), "version-conflict"), (misspelt, "invalid-argument")] {
        daemon.answers([put(1, 10, "first")]);
        let answers = daemon.answers([refused, put(1, 30, "third"), put(1, 40, "fourth")]);
        assert_eq!(answers, format!("{code} predecessor-failed predecessor-failed"));
        assert_eq!(daemon.documents(), "k first");
    }
    assert_eq!(daemon.answers([conflicting(20), elsewhere]), "version-conflict ok");
    assert_eq!(daemon.answers([put(1, 20, "second"), put(1, 30, "third")]), "ok ok");
}

#[test]
fn a_running_writer_takes_the_retry_of_a_refused_batch_and_learns_of_other_writers() {
    let daemon = Daemon::start("");
    let mut write = Conversation::start(&mut daemon.command("write c"));
    let mut answer = |batch: Value| {
        write.say(&batch.to_string());
        write.hear()["error"].as_str().unwrap_or("ok").to_owned()
    };
    assert_eq!(answer(conflicting(1)), "version-conflict");
    assert_eq!(answer(put(1, 2, "b")), "predecessor-failed");
    assert_eq!([answer(put(1, 1, "a")), answer(put(1, 2, "b"))], ["ok", "ok"]);

    assert_eq!(daemon.answers([put(1, 3, "c")]), "ok");
    assert_eq!([answer(put(1, 4, "d")), answer(put(1, 4, "d"))], ["predecessor-failed", "ok"]);
}

#[test]
fn a_batch_may_name_its_predecessor_itself() {
    let daemon = Daemon::start("");
    let following =
        |seq: u64, follows: Value| json!({"source": {"seq": seq, "follows": follows}, "ops": []});
    assert_eq!(daemon.answers([following(5, json!(4))]), "predecessor-failed");
    assert_eq!(daemon.answers([following(5, Value::Null), following(8, json!(5))]), "ok ok");
    assert_eq!(daemon.answers([following(9, Value::Null)]), "predecessor-failed");
}

#[test]
fn the_library_stores_each_batch_once_across_crashes() {
    const BATCHES: u64 = 3000;
    let mut daemon = Daemon::start("");
    let mut collection = daemon.collection("c");
    let mut stream = collection.stream("s", 0, 1).unwrap();
    for seq in 1..=BATCHES {
        let mut batch = Batch::new();
        batch.crdt("n", &esker_client::CrdtOp::Increment(1));
        assert!(stream.send(seq, batch).unwrap());
        if seq % 1000 == 500 {
            daemon.crash_and_resume("");
        }
    }
    stream.sync().unwrap();
    assert_eq!(daemon.documents(), format!(r#"n {{"counter":{BATCHES}}}"#));

    let mut stream = collection.stream("s", 0, 1).unwrap();
    assert_eq!(stream.position().unwrap().seq, BATCHES);
    assert!(!stream.send(BATCHES, Batch::new()).unwrap());
}

fn records(ids: std::ops::Range<u32>) -> String {
    ids.map(|id| format!("{{\"id\":\"{id:05}\"}}\n")).collect()
}

fn counts(summary: &Value) -> (u64, u64) {
    (summary["imported"].as_u64().unwrap(), summary["duplicates"].as_u64().unwrap_or(0))
}

#[test]
fn an_import_with_a_stream_goes_on_where_it_stopped() {
    for lane in ["stream", "batch"] {
        let daemon = Daemon::start("");
        let import =
            |input: String| daemon.pipe(&format!("import c - --stream s --lane {lane}"), input);
        assert_eq!(counts(&import(records(0..300)).json()), (300, 0));
        assert_eq!(counts(&import(records(0..500)).json()), (200, 300));
        assert_eq!(counts(&import(records(0..500)).json()), (0, 500));
        import(records(1..600)).fails("invalid-argument", "has others at its start");
        import(records(0..499)).fails("invalid-argument", "has fewer at its start");
        assert_eq!(daemon.versions("c"), 500, "{lane}");
        assert_eq!(daemon.keys("").len(), 500);
    }
}

#[test]
fn an_import_with_a_stream_goes_on_after_a_bad_record_is_mended() {
    let daemon = Daemon::start("");
    let import = |input: String| daemon.pipe("import c - --stream s", input);
    let error = import(records(0..5) + "{\n" + &records(6..9)).fails("invalid-argument", "line 6");
    assert_eq!(error["imported"], 5);
    assert_eq!(counts(&import(records(0..9)).json()), (4, 5));

    daemon.answers([put(0, 1, "v")]);
    daemon.pipe("import c - --stream default", "").fails("invalid-argument", "not written by");
}

#[test]
fn an_import_with_a_stream_outlives_the_daemon_and_its_own_death() {
    let mut daemon = Daemon::start("");
    let mut import = Conversation::start(&mut daemon.command("import c - --stream s"));
    let count = |daemon: &Daemon| daemon.run("count c").json()["count"].as_u64().unwrap();
    import.say(&records(0..1));
    eventually("it had begun", || count(&daemon) == 1);
    for ids in [1..4000, 4000..8000] {
        import.say(&records(ids));
        daemon.crash_and_resume("");
    }
    eventually("all was stored", || count(&daemon) == 8000);
    import.say(records(8000..12_000).trim_end());
    import.kill();

    daemon.save("all", records(0..15_000));
    let (imported, duplicates) = counts(&daemon.run("import c all --stream s").json());
    assert!(duplicates >= 8000 && imported + duplicates == 15_000);
    assert_eq!((count(&daemon), daemon.versions("c")), (15_000, 15_000));
}
