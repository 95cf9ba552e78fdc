//! Imports into collections with fields and vectors, and the schema proposed for a file.

use serde_json::{Value, json};

use crate::harness::{Daemon, keys_of, npy, text};

fn floats(shape: &str, numbers: &[f32]) -> Vec<u8> {
    npy("<f4", shape, numbers.iter().flat_map(|number| number.to_le_bytes()))
}

fn vectors(daemon: &Daemon) -> Value {
    daemon.run("export c").lines().iter().map(|row| json!([row["key"], row["vector"]])).collect()
}

#[test]
fn a_record_that_does_not_fit_is_skipped_with_its_vector() {
    let daemon = Daemon::with_schema("", "--field n:int --vector 2");
    daemon.save(
        "a.jsonl",
        "{\"id\":1}\n\n{\"id\":2,\"n\":\"2\"}\nbroken\n{\"id\":4}\n{\"id\":5}\n{\"id\":6.0}\n",
    );
    daemon.save("a.npy", floats("(6, 2)", &[1., 1., 2., 2., 3., 3., 0., 0., 5., f32::NAN, 6., 6.]));
    daemon.run("import c a.jsonl --vectors a.npy").fails("invalid-argument", "line 3: field \"n\"");
    let run = daemon.run("import c a.jsonl --vectors a.npy --skip-bad").ok();
    assert_eq!(
        Value::from_iter(run.remarks().iter().map(|it| it["line"].clone())),
        json!([3, 4, 5, 6])
    );
    assert_eq!(vectors(&daemon), json!([["1", [1.0, 1.0]], ["6", [6.0, 6.0]]]));
}

#[test]
fn an_array_that_does_not_match_the_file_stores_nothing() {
    let daemon = Daemon::with_schema("", "--vector 2");
    daemon.save("a.jsonl", "{\"id\":1}\n{\"id\":2}\n");
    for (array, cause) in [
        (floats("(1, 2)", &[1.0; 2]), "1 vectors for 2 records"),
        (floats("(3, 2)", &[1.0; 6]), "3 vectors for 2 records"),
        (floats("(2, 3)", &[1.0; 6]), "3 dimensions, and the collection has 2"),
        (floats("(2, 1, 2)", &[1.0; 4]), "the shape is [2, 1, 2]"),
        (floats("(2, 2)", &[1.0]), "a.npy, vector 1"),
        (npy("<i4", "(2, 2)", [1; 16]), "not floats"),
        (b"[[1,2],[3,4]]".to_vec(), "numpy.save"),
    ] {
        daemon.save("a.npy", array);
        daemon.run("import c a.jsonl --vectors a.npy --skip-bad").fails("invalid-argument", cause);
    }
    assert_eq!(daemon.documents(), "");
}

#[test]
fn half_single_and_double_floats_give_the_same_vector() {
    let daemon = Daemon::with_schema("", "--vector 2");
    let doubles = [1.0_f64, -0.5].into_iter().flat_map(f64::to_be_bytes);
    for array in [
        npy("<f2", "(1, 2)", [0, 0x3C, 0, 0xB8]),
        floats("(1, 2)", &[1.0, -0.5]),
        npy(">f8", "(1, 2)", doubles),
    ] {
        daemon.clear();
        daemon.save("a.npy", array);
        daemon.pipe("import c - --vectors a.npy", r#"{"id":"k"}"#).ok();
        assert_eq!(vectors(&daemon), json!([["k", [1.0, -0.5]]]));
    }
}

#[test]
fn a_vector_may_come_from_a_field() {
    let daemon = Daemon::with_schema("", "--field title:text --vector 2");
    let records = r#"{"id":"a","e":{"v":[1,2]}} {"id":"b","e":{"v":"[3,4]"}} {"id":"c","e":null}"#;
    daemon.pipe("import c - --format json --vector-field e.v", records).ok();
    assert_eq!(vectors(&daemon), json!([["a", [1.0, 2.0]], ["b", [3.0, 4.0]], ["c", null]]));
    assert!(daemon.documents().starts_with(r#"a {"id":"a","e":{"v":[1,2]}}"#));

    let notes =
        daemon.pipe("import c - --vector-field w", r#"{"id":"d","Title":"x"}"#).ok().remarks();
    assert!(text(&notes[0]["note"]).contains(r#""Title", which is not the field "title""#));
    assert!(text(&notes[1]["note"]).contains(r#"no record has a vector in "w""#));
}

#[test]
fn times_in_json_are_respelled_and_nothing_else_is() {
    let daemon = Daemon::with_schema("", "--field log.at:time");
    let record = r#"{"id":1,"x":1.10,"at":"31 Jan 2026","log":[{"at":["31 Jan 2026",null]},{"at":"2026-02-01"}]}"#;
    daemon.pipe("import c -", record).ok();
    assert_eq!(
        daemon.documents(),
        format!("1 {}", record.replace("[\"31 Jan 2026", "[\"2026-01-31"))
    );
    daemon
        .pipe("import c -", r#"{"id":2,"log":{"at":1500}}"#)
        .fails("invalid-argument", "--date-format");
    daemon.pipe("import c - --date-format unix-ms", r#"{"id":2,"log":{"at":1500}}"#).ok();
    assert_eq!(keys_of(&daemon.run("scan c --where log.at='1970-01-01T00:00:01.5Z'").json()), "2");
}

#[test]
fn the_proposed_collection_takes_the_file() {
    let daemon = Daemon::start("");
    let lines = r#"{"id":1,"title":"a tale of sand","by":{"name":"x"},"n":1,"mixed":1,"embedding":[1,0.5]}
        {"id":2,"n":2.5,"at":"2026-01-31T00:00:00Z","tags":["a"],"mixed":"x","vector":true,"embedding":[0,1]}"#;
    let table = "Prices\n\nID;zip;n;price;on;ok;it's $(x)\n1;02134;1;1,5;31.01.2026;TRUE;a\n2;10001;2;2;;false;3\n";
    for (name, bytes, schema, flags) in [
        (
            "a.jsonl",
            lines.as_bytes(),
            "--field id:int --field title:text --field by.name:keyword --field n:float \
             --field at:time --field tags:keyword --vector 2",
            "--vector-field embedding --omit embedding",
        ),
        (
            "a.csv",
            table.as_bytes(),
            "--field id:keyword --field zip:keyword --field n:int --field price:float \
             --field on:time --field ok:bool --field 'it'\\''s $(x):keyword'",
            "",
        ),
        (
            "a.parquet",
            include_bytes!("../data/int96.parquet"),
            "--field id:float --field at:time",
            "",
        ),
    ] {
        daemon.save(name, bytes);
        let import = format!("import {name} {name}");
        let error = daemon.run(&import).fails("collection-not-found", schema);
        assert_eq!(error["create"], format!("esker create {name} {schema}"));
        assert_eq!(error["import_flags"].as_str().unwrap_or_default(), flags);

        let mut shell = std::process::Command::new("sh");
        let line = text(&error["create"]).replacen("esker", "\"$0\"", 1);
        shell
            .args(["-c", &line, env!("CARGO_BIN_EXE_esker")])
            .env("ESKER_SERVER", daemon.path("socket"));
        crate::harness::Run::of(&mut shell, "").ok();
        assert_eq!(daemon.run(&format!("{import} {flags}")).json()["imported"], 2);
    }
    assert!(daemon.pipe("import d -", lines).fails("collection-not-found", "")["create"].is_null());
}

#[test]
fn quoted_numbers_and_serial_dates_are_read_only_when_that_is_asked_for() {
    let daemon = Daemon::with_schema("", "--field n:int --field on:bool --field at:time");
    let quoted = r#"{"id":"01","n":"9007199254740993","on":"true","other":"7"}"#;
    daemon.pipe("import c -", quoted).fails("invalid-argument", "--unquote");
    daemon.pipe("import c - --unquote", quoted).ok();
    let table = "id,at\n2,46053\n3,46053.75\n";
    daemon.pipe("import c - --format csv", table).fails("invalid-argument", "excel");
    daemon.pipe("import c - --format csv --date-format excel --timezone UTC", table).ok();
    let stored = [
        r#"01 {"id":"01","n":9007199254740993,"on":true,"other":"7"}"#,
        r#"2 {"id":"2","at":"2026-01-31"}"#,
        r#"3 {"id":"3","at":"2026-01-31T18:00:00Z"}"#,
    ];
    assert_eq!(daemon.documents(), stored.join("\n"));
}

#[test]
fn an_array_in_fortran_order_gives_each_record_its_row() {
    let daemon = Daemon::with_schema("", "--vector 2");
    daemon.save("a.npy", include_bytes!("../data/fortran.npy"));
    daemon.pipe("import c - --vectors a.npy", "{\"id\":1}\n{\"id\":2}\n{\"id\":3}").ok();
    let expected = json!([["1", [1.0, 0.5]], ["2", [2.0, 1.5]], ["3", [3.0, 2.5]]]);
    assert_eq!(vectors(&daemon), expected);
}
