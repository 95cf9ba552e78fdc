//! Filters, sorts, facets and selections.

use serde_json::{Value, json};

use crate::harness::{Daemon, keys_of, text};

fn library() -> Daemon {
    let schema = "--field n:int --field x:float --field tags:keyword --field ok:bool \
                  --field at:time --field by.name:keyword --field t:text --vector 2";
    let daemon = Daemon::with_schema("", schema);
    daemon.commit([
        json!({"put": "a", "vector": [1, 0], "value":
            {"n": 1, "x": -0.5, "tags": ["a"], "ok": true, "at": "2026-01-31", "by": {"name": "o'k"}}}),
        json!({"put": "b", "value":
            {"n": 9007199254740993_u64, "tags": ["a", "b"], "ok": false, "at": "2026-01-31T00:30:00+01:00"}}),
        json!({"put": "c", "value":
            {"n": [-3, 7], "x": 2, "tags": "b", "by": [{"name": "oak"}, {"name": "elm"}], "t": "x"}}),
        json!({"put": "d", "value": {"n": null, "tags": []}}),
    ]);
    daemon
}

#[test]
fn every_kind_of_read_agrees_on_what_a_filter_passes() {
    library().in_every_place(|daemon| {
        for (filter, keys) in [
            ("n = 9007199254740993", "b"),
            ("n = 9007199254740992", ""),
            ("n BETWEEN -3 AND 1", "a c"),
            ("NOT n = 1", "b c"),
            ("x < 0 OR ok = FALSE", "a b"),
            ("tags = 'a'", "a b"),
            ("tags != 'a'", "b c"),
            ("tags NOT IN ('a')", "c"),
            ("tags IS NULL", "d"),
            ("at < '2026-01-31'", "b"),
            ("by.name LIKE 'o%' AND NOT by.name STARTS WITH 'o'''", "c"),
            ("t IS NOT NULL", "c"),
            ("vector IS NULL", "b c d"),
        ] {
            let flags = format!("--where `{filter}`");
            assert_eq!(keys_of(&daemon.run(&format!("scan c {flags}")).json()), keys, "{filter}");
            assert_eq!(keys_of(&daemon.run(&format!("search c {flags}")).json()), keys);
            let count = keys.split_whitespace().count();
            assert_eq!(daemon.run(&format!("count c {flags}")).json()["count"], count);
            assert_eq!(daemon.run(&format!("export c {flags}")).ok().lines().len(), count);
        }
    });
}

#[test]
fn a_parameter_stays_a_value() {
    let daemon = library();
    let keys = |flags: &str| keys_of(&daemon.run(&format!("scan c {flags}")).json());
    assert_eq!(keys(r#"--where by.name=:who --param who="o'k""#), "a");
    assert_eq!(keys(r#"--where by.name=:who --param `who="' OR n > 0 OR tags = '"`"#), "");
    assert_eq!(keys("--where `n IN :some` --param some=[1,7] --range b ``"), "c");
    daemon.run("scan c --where tags=:t --param t=a").exits(2, "invalid-argument", "double quotes");
    daemon.run("scan c --where tags=:t").fails("invalid-argument", ":t is not bound");
}

#[test]
fn a_sort_puts_null_last_and_pages_in_order() {
    library().in_every_place(|daemon| {
        for (sort, expected) in [("n", "c a b d"), ("n:desc", "b c a d"), ("tags:desc", "b c a d")]
        {
            let (mut keys, mut more) = (Vec::new(), String::new());
            for _ in 0..4 {
                let page = daemon.run(&format!("scan c --sort {sort} --limit 1 {more}")).json();
                keys.push(keys_of(&page));
                more = page["continuation"]
                    .as_str()
                    .map(|it| format!("--continue {it}"))
                    .unwrap_or_default();
            }
            assert_eq!((keys.join(" ").as_str(), more.as_str()), (expected, ""), "{sort}");
        }
    });
}

#[test]
fn facets_count_rows_beyond_the_page() {
    library().in_every_place(|daemon| {
        let page = daemon.run("scan c --limit 1 --facet tags --facet ok --range b ``").json();
        let tags = json!([{"value": "b", "count": 2}, {"value": "a", "count": 1}]);
        assert_eq!(page["facets"], json!({"tags": tags, "ok": [{"value": false, "count": 1}]}));
    });
}

#[test]
fn a_collection_with_fields_always_prints_values() {
    let daemon = Daemon::with_schema("", "--field n:int --vector 2");
    let body = r#" { "n": 1, "z": {"a": 1.10, "b": 2} }"#;
    daemon.run(&format!("put c k `{body}` --vector [0.1,2]")).ok();
    for read in ["get c k", "scan c", "search c", "export c"] {
        let run = daemon.run(read).ok();
        assert!(run.stdout().contains(r#""value":{"n":1,"z":{"a":1.10,"b":2}}"#), "{run:?}");
        assert_eq!(run.stdout().contains(r#""vector":[0.1,2.0]"#), read == "export c");
        assert_eq!(run.stdout().contains(r#""score":0.0"#), read == "search c");
    }
    assert_eq!(daemon.run("get c k --raw").stdout(), body);
    let row = &daemon.run("scan c --select z.b,n --with-vector").json()["rows"][0];
    assert_eq!(row["value"], json!({"n": 1, "z": {"b": 2}}));
    assert_eq!(row["vector"], json!([0.1, 2.0]));
}

#[test]
fn status_shows_the_schema_and_how_far_each_modality_is() {
    let daemon = Daemon::with_schema("", "--field t:text:english --vector 3:l2");
    let at = daemon.run("put c k {} --until-visible").commit_ts();
    let status = daemon.run("status c").json();
    assert_eq!(status["fields"], json!([{"name": "t", "type": "text", "stemming": "english"}]));
    assert_eq!(status["vector"], json!({"dimensions": 3, "metric": "l2"}));
    assert_eq!(status["applied_ts"], json!({"metadata_search": at, "semantic_search": at}));
    let page: Value = daemon.run("scan c --consistency best-effort").json();
    assert_eq!(text(&page["snapshot"]), at);
}

#[test]
fn the_ends_of_time_are_compared_sorted_and_counted() {
    let mut daemon = Daemon::with_schema("", "--field at:time");
    let ascending = [
        ("g", "-infinity", "-infinity"),
        ("f", "0001-01-01", "0001-01-01T00:00:00Z"),
        ("e", "2026-01-31", "2026-01-31T00:00:00Z"),
        ("d", "9999-12-31", "9999-12-31T00:00:00Z"),
        ("c", "9999-12-31T23:59:59Z", "9999-12-31T23:59:59Z"),
        ("b", "9999-12-31T23:59:59-05:00", "+010000-01-01T04:59:59Z"),
        ("a", "infinity", "infinity"),
    ];
    daemon.commit(ascending.map(|(key, at, _)| json!({"put": key, "value": {"at": at}})));
    daemon.run("view create v --source c --key at").ok();
    daemon.in_every_place(|daemon| {
        let keys = |flags: &str| keys_of(&daemon.run(&format!("scan c {flags}")).json());
        assert_eq!(keys("--sort at"), "g f e d c b a");
        assert_eq!(keys("--sort at:desc"), "a b c d e f g");
        assert_eq!(keys("--where at>='9999-12-31'"), "a b c d");
        assert_eq!(keys("--where `at > '-infinity' AND at < 'infinity'`"), "b c d e f");
        let facets = daemon.run("scan c --facet at").json()["facets"]["at"].clone();
        for (key, _, shown) in ascending {
            assert!(facets.as_array().unwrap().contains(&json!({"value": shown, "count": 1})));
            assert_eq!(keys(&format!("--where at='{shown}'")), key);
        }
        let rekeyed = daemon.run("export v").ok().lines();
        let sources = rekeyed.iter().map(|row| text(&row["key"]).pop().unwrap());
        assert_eq!(String::from_iter(sources), "gfedcba");
    });
}

#[test]
fn a_refusal_says_nothing_false_about_a_number() {
    let daemon = Daemon::with_schema("", "--field n:int --vector 2");
    let inexact = "a number of about 9.01e15 (one so large must have no point and no exponent)";
    for (line, cause) in [
        (r#"put c k {"n":9007199254740993.0}"#, inexact),
        ("scan c --where n=9007199254740993.0", inexact),
        (r#"put c k {"n":18446744073709551617}"#, "a number of about 1.84e19"),
        (r#"put c k {"n":1.5}"#, "the number 1.5"),
        ("scan c --where n=1e999", "1e999 is too large"),
        ("put c k {} --vector [1e-30,1e-31]", "length is 1.0e-30"),
        ("put c k {} --vector [1e-60,0]", "zero as 32-bit floats"),
    ] {
        daemon.run(line).fails("invalid-argument", cause);
    }
}
