//! Values, and rows that cannot be stored.

use std::fs;

use serde_json::{Value, json};

use super::Bed;
use crate::harness::text;

/// A type, a value in SQL, and its JSON.
const VALUES: &[(&str, &str, &str)] = &[
    ("bool", "true", "true"),
    ("bigint", "-9223372036854775808", "-9223372036854775808"),
    ("numeric", "123456789012345678901234567890.1230", "123456789012345678901234567890.1230"),
    ("float8", "0.1::float8 + 0.2::float8", "0.30000000000000004"),
    ("real", "1e20", "1e+20"),
    ("text", r#"E'a"\\\n\té'"#, r#""a\"\\\n\té""#),
    ("char(3)", "'a'", r#""a  ""#),
    ("text", "NULL", "null"),
    ("uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#),
    ("bytea", r"'\x00ff10'", r#""AP8Q""#),
    ("json", r#"' {"b": 1.10, "a": [null, "x y"]} '"#, r#"{"b":1.10,"a":[null,"x y"]}"#),
    ("jsonb", r#"'{"b": {"c": null}, "a": 1}'"#, r#"{"a":1,"b":{"c":null}}"#),
    ("mood", "'glad'", r#""glad""#),
    ("positive", "7", "7"),
    ("positive[]", "'{1,2}'", "[1,2]"),
    ("mood[]", "'{sad,NULL}'", r#"["sad",null]"#),
    ("int[]", "'[0:1][1:2]={{1,2},{3,NULL}}'", "[[1,2],[3,null]]"),
    ("text[]", r#"ARRAY['NULL', '', 'a,b', '{"\}', 'é']"#, r#"["NULL","","a,b","{\"\\}","é"]"#),
    ("text[]", "'{}'", "[]"),
    ("jsonb[]", r#"ARRAY['{"a": "b"}'::jsonb, '2']"#, r#"[{"a":"b"},2]"#),
    ("bytea[]", r"ARRAY['\x01'::bytea]", r#"["AQ=="]"#),
    ("box[]", "ARRAY['(1,1),(0,0)'::box, '(2,2),(0,0)']", r#"["(1,1),(0,0)","(2,2),(0,0)"]"#),
    ("date", "'2026-03-04'", r#""2026-03-04""#),
    (
        "date[]",
        "'{infinity,0044-03-15 BC,12026-01-01}'",
        r#"["infinity","-000043-03-15","+012026-01-01"]"#,
    ),
    ("timestamp", "'2026-03-04 05:06:07.089'", r#""2026-03-04T05:06:07.089Z""#),
    ("timestamptz", "'2026-03-04 05:06:07+05:30'", r#""2026-03-03T23:36:07Z""#),
    (
        "timestamptz[]",
        "'{-infinity,0001-01-01 00:00+00 BC}'",
        r#"["-infinity","0000-01-01T00:00:00Z"]"#,
    ),
    ("time", "'24:00'", r#""24:00:00""#),
    ("timetz", "'01:02:03+04'", r#""01:02:03+04""#),
    ("interval", "'1 year 2 days 3.5 seconds'", r#""P1Y2DT3.5S""#),
    ("inet", "'10.0.0.1/8'", r#""10.0.0.1/8""#),
    ("daterange", "'[2026-01-02,2026-03-04)'", r#""[2026-01-02,2026-03-04)""#),
];

#[test]
#[ignore = "needs PostgreSQL"]
fn values_read_the_same_from_the_snapshot_and_the_stream() {
    let columns =
        VALUES.iter().enumerate().map(|(n, it)| format!(", c{n} {} DEFAULT {}", it.0, it.1));
    let bed = Bed::with_settings(
        "TimeZone=Asia/Kathmandu DateStyle=SQL,DMY IntervalStyle=sql_standard \
         bytea_output=escape extra_float_digits=-5",
        &format!(
            "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
             CREATE TABLE t (id int PRIMARY KEY{}, twice int GENERATED ALWAYS \
                 AS (id * 2) STORED, half int GENERATED ALWAYS AS (id / 2));
             INSERT INTO t VALUES (1); ALTER ROLE postgres SET client_encoding = 'LATIN1'",
            String::from_iter(columns)
        ),
    );
    let first = bed.sync("c --table t --once").ok();
    assert!(
        text(&first.remarks()[0]["note"]).contains("generated columns [\"half\"]"),
        "{first:?}"
    );
    bed.postgres.run("INSERT INTO t VALUES (2)");
    assert_eq!(bed.once("")["transactions"], 1);

    let members =
        String::from_iter(VALUES.iter().enumerate().map(|(n, it)| format!(r#","c{n}":{}"#, it.2)));
    let expected = [1, 2].map(|id| format!(r#"{id} {{"id":{id}{members},"twice":{}}}"#, 2 * id));
    assert_eq!(bed.daemon.documents(), expected.join("\n"));
    let filter = "c25 = '2026-03-03T23:36:07Z' AND c23 > '9999-01-01' AND c15 = 'sad' AND c14 = 2";
    assert_eq!(bed.daemon.run(&format!("count c --where `{filter}`")).json()["count"], 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_row_that_cannot_be_stored_stops_the_sync_or_goes_to_a_file() {
    let bed = Bed::new(
        "CREATE TABLE t (id text PRIMARY KEY, x float8); INSERT INTO t VALUES ('a', 1), ('b', 'NaN')",
    );
    bed.sync("c --table t --once")
        .fails("invalid-argument", r#"row "b" of public.t cannot be stored: field "x""#);
    assert_eq!(
        bed.postgres.value("SELECT slot_name FROM pg_replication_slots WHERE NOT temporary"),
        ""
    );
    assert_eq!(bed.once("--skip-bad bad.jsonl")["skipped"], 1);
    assert_eq!(bed.daemon.keys(""), ["a"]);

    // What is mended within its transaction is no fault.
    bed.streams(&["UPDATE t SET x = 'Infinity'; UPDATE t SET x = 2.5"], "TABLE t");
    bed.postgres.run("INSERT INTO t VALUES ('c', 3)");
    bed.postgres.run(
        "INSERT INTO t VALUES ('d', 4), (repeat('k', 1025), 5); \
        UPDATE t SET x = 'NaN' WHERE id = 'a'",
    );
    bed.sync("c --once").fails("limit-exceeded", "1025 bytes in a key");
    assert_eq!(bed.daemon.keys(""), ["a", "b", "c"]);
    assert_eq!(bed.once("--skip-bad bad.jsonl")["skipped"], 2);
    assert_eq!(bed.daemon.keys(""), ["b", "c", "d"], "no outdated row stays");

    let file = fs::read_to_string(bed.daemon.path("bad.jsonl")).unwrap();
    let lines = Vec::from_iter(file.lines().map(|line| line.parse::<Value>().unwrap()));
    assert_eq!(
        (lines.len(), &lines[2]["key"], &lines[2]["row"]),
        (3, &json!("a"), &json!({"id": "a", "x": "NaN"}))
    );
    assert_eq!(bed.sync("c --check").lines()[0]["difference"], "unstorable");
    bed.streams(&["DELETE FROM t WHERE x = 5", "UPDATE t SET x = 0.5"], "TABLE t");
}
