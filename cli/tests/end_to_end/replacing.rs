//! Snapshot imports, and the names that they repoint.

use serde_json::json;

use crate::{
    bulk_loads::records,
    harness::{Conversation, Daemon, eventually, keys_of, text},
};

const SMALL: &str = "--set flush.bytes=256KiB";

fn collections_on_disk(daemon: &Daemon) -> usize {
    daemon.path("data/store/collections").read_dir().unwrap().count()
}

#[test]
fn a_cutover_can_be_undone_and_the_old_collection_stays_until_it_is_dropped() {
    let mut daemon = Daemon::with_schema("", "--field n:int --retention 3d");
    daemon.run(r#"put c old {"n":1}"#).ok();
    let (old, mut connected) = (daemon.status("c").id, daemon.collection("c"));
    assert!(connected.get("old").unwrap().is_some());
    let summary = daemon.pipe("import c - --lane replace", r#"{"id":"new","n":2}"#).json();
    let new = text(&summary["id"]);
    assert_eq!(summary["replaced"], old.to_string());
    assert!(
        connected.put("streamed", "{}").unwrap().commit_ts.to_string()
            > text(&summary["commit_ts"])
    );

    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.keys(""), ["new", "streamed"]);
        assert_eq!(keys_of(&daemon.run(&format!("scan c@{old} --where n=1")).json()), "old");
        let alias = daemon.run("alias show c").json();
        assert_eq!((&alias["id"], &alias["former"]), (&json!(new), &json!([old])));
    });
    assert_eq!(daemon.run("status c").json()["retention"], "3d");

    daemon.run("alias undo c").ok();
    assert_eq!(daemon.keys(""), ["old"]);
    daemon.run(&format!("alias set c {new}")).ok();
    daemon.run(&format!("drop c@{old} --yes")).ok();
    daemon.run("alias undo c").fails("not-found", "no other collection");
    daemon.run(&format!("alias set c {old}")).fails("collection-not-found", &old.to_string());
    assert_eq!((daemon.keys("").len(), collections_on_disk(&daemon)), (2, 1));
}

#[test]
fn an_export_piped_into_it_changes_the_fields_and_the_vector() {
    let daemon = Daemon::with_schema("", "--field n:int --vector 2");
    daemon.commit(
        ["a", "b"].map(|key| json!({"put": key, "value": {"n": 1, "t": key}, "vector": [1, 0]})),
    );
    let token = text(&daemon.run("scan c --limit 1").json()["continuation"]);
    let replace = |flags: &str| {
        let line = format!("import c - --format rows --lane replace {flags}");
        daemon.pipe(&line, daemon.run("export c").ok().stdout())
    };
    replace("--field t:keyword").ok();
    assert_eq!(keys_of(&daemon.run("search c --vector [1,0] --where t='b'").json()), "b");
    daemon.run(&format!("scan c --continue {token}")).fails("invalid-token", "collection");

    replace("--vector 3").fails("invalid-argument", "stored nothing");
    daemon.save(
        "v.npy",
        crate::harness::npy(
            "<f4",
            "(2, 3)",
            [0f32, 1., 0., 0., 0., 1.].into_iter().flat_map(f32::to_le_bytes),
        ),
    );
    replace("--vector 3 --vectors v.npy").ok();
    assert_eq!(keys_of(&daemon.run("search c --vector [0,0,1]").json()), "b a");
    replace("--no-vector --no-fields").ok();
    let status = daemon.status("c");
    assert!(status.fields.is_empty() && status.vector.is_none());
    assert_eq!(daemon.keys(""), ["a", "b"]);
}

#[test]
fn an_empty_input_replaces_nothing_unless_that_is_meant() {
    let daemon = Daemon::start("");
    daemon.run("put c k v").ok();
    daemon.pipe("import c - --lane replace", "").fails("invalid-argument", "--allow-empty");
    assert_eq!((daemon.documents(), collections_on_disk(&daemon)), ("k v".into(), 1));
    daemon.pipe("import c - --lane replace --allow-empty", "").ok();
    assert_eq!(daemon.documents(), "");
}

#[test]
fn it_makes_a_missing_collection_if_it_is_told_the_schema() {
    let daemon = Daemon::start("");
    daemon.pipe("import new - --lane replace --field n:int", r#"{"id":1,"n":2}"#).ok();
    assert_eq!(daemon.run("count new --where n=2").json()["count"], 1);
    daemon.pipe("import misspelt - --lane replace", "").fails("collection-not-found", "misspelt");
}

#[test]
fn an_interrupted_import_goes_on_from_what_it_had_staged() {
    let mut daemon = Daemon::start(&format!("{SMALL} --set loads.max_staged_bytes=1GiB"));
    daemon.run("put c k v").ok();
    daemon.save("file", records(0..20_000, "word"));
    let line = "import c file --lane replace";
    let import = Conversation::start(&mut daemon.command(line));
    let mut importing = String::new();
    eventually("some was staged", || {
        importing = daemon.run("alias show c").json()["importing"].as_str().unwrap_or("").into();
        let loads = || daemon.status(&format!("c@{importing}")).loads;
        !importing.is_empty() && loads().first().is_some_and(|load| load.chunks >= 3)
    });
    import.kill();
    daemon.crash_and_resume(SMALL);
    assert_eq!(daemon.documents(), "k v");
    daemon.run(&format!("put c@{importing} k v")).fails("read-only", "import");

    let summary = daemon.run(line).json();
    assert_eq!((&summary["id"], &summary["imported"]), (&json!(importing), &json!(20_000)));
    assert!(daemon.status("c").written.user_bytes < 19_000_000);
    assert_eq!(daemon.run("count c").json()["count"], 20_000);
}

#[test]
fn an_abandoned_import_is_dropped() {
    let mut daemon = Daemon::start("");
    let (id, _load) = daemon.collection("c").begin_import(Default::default(), None).unwrap();
    daemon.run(&format!("alias set c {id}")).fails("invalid-argument", "import");
    daemon.crash_and_resume("--set loads.import_timeout=1ms");
    eventually("it was dropped", || collections_on_disk(&daemon) == 1);
    assert!(daemon.run("alias show c").json()["importing"].is_null());
}

#[test]
fn on_a_source_clock_streaming_resumes_above_the_snapshot() {
    let mut daemon = Daemon::with_schema("", "--clock source --partitions 2");
    daemon.pipe("import c - --lane replace --commit-ts 100", r#"{"id":"a"}"#).ok();
    let batch = |partition: u32, at: u64| json!({"source": {"partition": partition, "seq": at}, "commit_ts": at, "ops": [{"put": "b", "text": ""}]});
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.run("get c a").json()["commit_ts"], "100");
        assert_eq!(daemon.answers([batch(1, 100)]), "commit-ts-too-old");
    });
    assert_eq!(daemon.answers([batch(0, 101), batch(1, 101)]), "ok ok");
    assert_eq!(daemon.keys(""), ["a", "b"]);
}

#[test]
fn the_time_before_an_import_is_too_old_rather_than_empty() {
    let mut daemon = Daemon::start("");
    let before = daemon.run("put c old 1").commit_ts();
    daemon.pipe("import c - --lane replace", r#"{"id":"new"}"#).ok();
    daemon.in_every_place(|daemon| {
        for line in ["get c old --as-of", "count c --as-of", "changes c --after"] {
            daemon.run(&format!("{line} {before}")).fails("snapshot-too-old", "horizon");
        }
    });
    daemon.run("alias undo c").ok();
    daemon.run(&format!("get c old --as-of {before}")).ok();
}

#[test]
fn counters_and_sets_go_on_counting_in_the_new_collection() {
    let mut daemon = Daemon::start("");
    for line in ["increment c n 5", "set add c s a b", "put c plain 1"] {
        daemon.run(line).ok();
    }
    let export = daemon.run("export c").ok();
    let import =
        |lane| daemon.pipe(&format!("import c - --format rows --lane {lane}"), export.stdout());
    import("batch").fails("invalid-argument", "--lane stream or replace");
    assert_eq!(import("replace").json()["imported"], 3);
    for line in ["increment c n 2", "set remove c s a"] {
        daemon.run(line).ok();
    }
    // The old state is joined, and adds nothing.
    import("stream").ok();
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.documents(), "n {\"counter\":7}\nplain 1\ns {\"set\":[\"b\"]}");
    });
}

#[test]
fn what_is_not_named_is_inherited_whichever_client_asks() {
    let daemon =
        Daemon::with_schema("", "--field n:int --field t:text --vector 2 --retention forever");
    let fields = || Vec::from_iter(daemon.status("c").fields.iter().map(ToString::to_string));
    let replace = |flags| daemon.pipe(&format!("import c - --lane replace {flags}"), r#"{"id":1}"#);
    replace("--field extra:keyword --field t:keyword").ok();
    assert_eq!(fields(), ["n:int", "t:keyword", "extra:keyword"]);

    let (before, mut collection) = (daemon.status("c"), daemon.collection("c"));
    let (id, mut load) = collection.begin_import(Default::default(), None).unwrap();
    load.publish().unwrap();
    let refusal = collection.set_alias(id).unwrap_err();
    assert!(refusal.message().contains("no documents"), "{refusal}");
    assert_eq!(daemon.keys(""), ["1"]);
    collection.set_alias_even_if_empty(id).unwrap();
    let after = daemon.status("c");
    assert_eq!((after.id, after.retention), (id, esker_client::Retention::Forever));
    assert_eq!((after.fields, after.vector), (before.fields, before.vector));

    replace("--no-fields --field only:int").ok();
    assert_eq!(fields(), ["only:int"]);
}

#[test]
fn pins_go_on_showing_what_they_pinned() {
    let mut daemon = Daemon::start("");
    daemon.commit(["a", "b"].map(|key| json!({"put": key, "text": ""})));
    let at = text(&daemon.run("pin add c release").json()["at"]);
    for _ in 0..2 {
        daemon.pipe("import c - --lane replace", r#"{"id":"new"}"#).ok();
    }
    daemon.in_every_place(|daemon| {
        assert_eq!(daemon.run("pin list c").json(), json!({"name": "release", "at": at}));
        for moment in ["pin:release", &at] {
            assert_eq!(daemon.keys(&format!("--as-of {moment}")), ["a", "b"]);
        }
        let token = &daemon.run("scan c --limit 1 --as-of pin:release").json()["continuation"];
        assert_eq!(keys_of(&daemon.run(&format!("scan c --continue {}", text(token))).json()), "b");
    });
    daemon.run("pin add c release").fails("already-exists", "release");
    daemon.run("pin drop c release").ok();
    daemon.run("count c --as-of pin:release").fails("not-found", "release");
}
