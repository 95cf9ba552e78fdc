//! Documents that do not fit the schema, and searches that cannot be run.

use serde_json::json;

use crate::harness::{Daemon, text};

const SCHEMA: &str = "--field n:int --field t:text --field u:text --field k:keyword --vector 2";

#[test]
fn a_document_that_does_not_fit_refuses_its_whole_batch() {
    let daemon = Daemon::with_schema("", SCHEMA);
    let long = format!(r#""value":{{"k":"{}"}}"#, "k".repeat(8193));
    for (members, code, cause) in [
        (r#""value":{},"vector":[1,2,3]"#, "invalid-argument", "3 dimensions"),
        (r#""value":{},"vector":[]"#, "invalid-argument", "0 dimensions"),
        (r#""value":{},"vector":[0,0]"#, "invalid-argument", "the vector is zero"),
        (r#""value":{},"vector":[1,NaN]"#, "invalid-argument", "NaN"),
        (r#""value":{},"vector":[1,1e39]"#, "invalid-argument", "the vector"),
        (r#""value":{},"vector":[1,null]"#, "invalid-argument", "the vector"),
        (r#""value":{"n":"1"}"#, "invalid-argument", r#"key "bad": field "n""#),
        (r#""value":{"n":[1,1.5]}"#, "invalid-argument", r#"field "n""#),
        (r#""value":{"t":{}}"#, "invalid-argument", r#"field "t""#),
        (r#""text":"plain""#, "invalid-argument", "JSON object"),
        (&long, "limit-exceeded", r#"field "k""#),
    ] {
        let line =
            format!(r#"{{"ops":[{{"put":"good","value":{{}}}},{{"put":"bad",{members}}}]}}"#);
        daemon.pipe("write c", line).fails(code, cause);
    }
    daemon.run("put c k {} --vector [NaN,1]").fails("invalid-argument", "NaN");
    daemon.run("put c k {} --vector @nowhere").fails("io-error", "nowhere");
    assert_eq!(daemon.run("count c").json()["count"], 0);

    daemon.run("create plain").ok();
    daemon.run("put plain k v --vector [1]").fails("invalid-argument", "declares no vector");
}

#[test]
fn a_search_that_cannot_be_run_names_the_field_or_the_position() {
    let daemon = Daemon::with_schema("", SCHEMA);
    // An empty collection must refuse what a full one does.
    for _ in 0..2 {
        for (flags, cause) in [
            ("--where size>1", r#"position 1: there is no field "size""#),
            ("--where `n = 1 AND`", "position 10"),
            ("--where n='1'", r#"position 3: field "n""#),
            ("--where t='x'", r#"field "t" is text"#),
            ("--text x --text-field n", r#"field "n" is not text"#),
            ("--vector [1]", "1 dimension"),
            ("--vector [0,0]", "is zero"),
            ("--vector [1,0] --effort 0", "at least 1"),
            ("--sort size", r#"no field "size""#),
            ("--facet t", r#"field "t" is text"#),
            ("--limit 0", "at least 1"),
        ] {
            daemon.run(&format!("search c {flags}")).fails("invalid-argument", cause);
        }
        daemon.run("search c --vector [1,0] --effort 1001").fails("limit-exceeded", "1000");
        daemon.run("search c --vector [1,0] --limit 10001").fails("limit-exceeded", "10000");
        daemon.commit(["a", "b"].map(|key| json!({"put": key, "value": {}, "vector": [1, 1]})));
    }
    let token = text(&daemon.run("search c --vector [1,0] --limit 1").json()["continuation"]);
    let other = format!("search c --vector [0,1] --continue {token}");
    daemon.run(&other).fails("invalid-token", "another query");
}

#[test]
fn a_bad_schema_creates_nothing() {
    let daemon = Daemon::start("");
    daemon.run("create d --field n:integer").exits(2, "invalid-argument", "keyword, int");
    daemon.run("create d --vector 5000").exits(2, "invalid-argument", "4096");
    daemon.run("create d --field n:int --field n:text").fails("invalid-argument", "twice");
    assert_eq!(daemon.run("list").lines().len(), 1);
}
