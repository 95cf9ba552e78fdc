//! DDL, which changes rows and sends no event.

use serde_json::json;

use super::Bed;
use crate::harness::{eventually, keys_of};

#[test]
#[ignore = "needs PostgreSQL"]
fn the_collection_follows_each_alteration_while_it_runs() {
    let bed = Bed::new(
        "CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE TABLE t (id int PRIMARY KEY, n int, s text, m mood); INSERT INTO t VALUES (1, \
             1, '7', 'sad'), (2, 2, '8', 'glad')",
    );
    bed.once("--field s:keyword");
    let sync = bed.follow("c");
    for (sql, fields) in [
        ("ALTER TABLE t ADD a bool DEFAULT true", "a:bool id:int m:keyword n:int s:keyword"),
        (
            "ALTER TABLE t ALTER n TYPE int USING n * 2; UPDATE t SET a = false WHERE id = 1",
            "a:bool id:int m:keyword n:int s:keyword",
        ),
        (
            "ALTER TABLE t ALTER n TYPE float8 USING n + 0.5; INSERT INTO t VALUES (3)",
            "a:bool id:int m:keyword n:float s:keyword",
        ),
        (
            "ALTER TABLE t ALTER n TYPE text USING 'n ' || n; DELETE FROM t WHERE id = 3",
            "a:bool id:int m:keyword n:text s:keyword",
        ),
        (
            "UPDATE t SET s = '9'; ALTER TABLE t DROP a; ALTER TABLE t RENAME n TO o; \
             UPDATE t SET s = 'x' WHERE id = 1",
            "id:int m:keyword o:text s:keyword",
        ),
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "id:int m:keyword o:text s:keyword"),
    ] {
        bed.postgres.run(sql);
        bed.await_equal("TABLE t");
        eventually(fields, || bed.fields() == fields);
    }
    assert_eq!(keys_of(&bed.daemon.run("search c --text 2.5 --where `m = 'blue'`").json()), "1");
    assert!(!sync.log().contains("error"), "{}", sync.log());

    // No snapshot has rows of two shapes.
    for commit in bed.log() {
        let documents =
            bed.documents(&format!("c --as-of {}", commit["commit_ts"].as_str().unwrap()));
        let shape = |key: &str| {
            Vec::from_iter(
                documents[key].as_object().unwrap().iter().map(|it| (it.0, it.1.is_string())),
            )
        };
        assert_eq!(shape("1"), shape("2"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn vector_columns_come_change_and_go_while_it_is_stopped() {
    let bed = Bed::new("CREATE TABLE t (id int PRIMARY KEY, a vector); INSERT INTO t VALUES (1)");
    let vectors = || {
        let status = bed.daemon.status("c");
        let named = status.vectors.iter().map(|(name, kind)| format!("{name}={kind}"));
        Vec::from_iter(status.vector.iter().map(ToString::to_string).chain(named)).join(" ")
    };
    for (sql, declared, document) in [
        ("SELECT", "", json!({"id": 1, "a": null})),
        ("UPDATE t SET a = '[1,2]'", "2:cosine", json!({"id": 1, "vector": [1.0, 2.0]})),
        (
            "ALTER TABLE t ADD b halfvec(1) DEFAULT '[0.5]', ADD s sparsevec(9) DEFAULT '{1:2,9:3}/9'",
            "2:cosine b=1:cosine:f16 s=sparse",
            json!({"id": 1, "vector": [1.0, 2.0], "b": [0.5], "s": {"indices": [0, 8], "values": [2.0, 3.0]}}),
        ),
        (
            "ALTER TABLE t DROP s, ALTER a TYPE vector(3) USING a || '[3]'",
            "3:cosine b=1:cosine:f16",
            json!({"id": 1, "vector": [1.0, 2.0, 3.0], "b": [0.5]}),
        ),
        ("ALTER TABLE t DROP a", "b=1:cosine:f16", json!({"id": 1, "b": [0.5]})),
    ] {
        bed.postgres.run(sql);
        bed.once("");
        assert_eq!((&*vectors(), &bed.documents("c")["1"]), (declared, &document), "{sql}");
        assert_eq!(bed.once("")["rows"], 0, "{sql}");
        bed.sync("c --check").ok();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_collection_keeps_the_schema_that_its_user_gave_it() {
    let bed = Bed::new(
        r#"CREATE TABLE t (id int PRIMARY KEY, zip int, doc jsonb, e real[]); INSERT INTO t VALUES (1, 75, '{"color":"red"}', '{1,2}')"#,
    );
    bed.daemon.run("create c --field doc.color:keyword").ok();
    bed.daemon.run(r#"put c old {}"#).ok();
    bed.sync("c --table t --once").fails("invalid-argument", "--resync");
    bed.once("--resync --vector-field e --vector 2:dot");
    assert_eq!(bed.fields(), "doc.color:keyword");
    assert_eq!(bed.daemon.revisions("old", "kind").split(' ').count(), 2);

    bed.once("--field zip:keyword");
    bed.streams(
        &["UPDATE t SET zip = 76"],
        "SELECT id, zip::text, doc, ARRAY[1.0, 2.0] AS vector FROM t",
    );
    assert_eq!(
        bed.daemon.run("count c --where `zip = '76' AND doc.color = 'red'`").json()["count"],
        1
    );
}
