//! Every kind of change to rows.

use serde_json::json;

use super::Bed;
use crate::harness::{keys_of, text};

/// `body` and `embedding` are stored out of line, so an update that leaves them alone omits them.
const LARGE: &str = "
    CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE, n int, body text, \
        embedding vector(600));
    ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
    CREATE FUNCTION add(first int, last int) RETURNS void LANGUAGE sql AS $$
        INSERT INTO t SELECT i, 'c' || i, i, repeat('word' || i || ' ', 500), \
            array_fill(i + 0.5, ARRAY[600])
        FROM generate_series(first, last) i $$;
    SELECT add(1, 4);";
const ALL_LARGE: &str = "SELECT id, code, n, body, embedding::real[] AS vector FROM t";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_becomes_a_collection_whose_past_can_be_searched() {
    let bed = Bed::new(
        "CREATE TABLE t (id bigint PRIMARY KEY, name text, price numeric, tags text[], \
         at timestamptz, e vector(2));
         CREATE INDEX ON t USING hnsw (e vector_l2_ops);
         INSERT INTO t VALUES (1, 'red kettle', 20, '{a}', now(), '[1,0]'), (2, 'blue mug', 5, \
             '{}', NULL, '[0,1]')",
    );
    let first = bed.once("--field name:text:english");
    assert_eq!((&first["rows"], &first["table"]), (&json!(2), &json!("public.t")));
    assert_eq!(bed.fields(), "at:time id:int name:text:english price:float tags:keyword");
    assert_eq!(bed.daemon.status("c").vector.unwrap().to_string(), "2:l2");

    let xid = bed.postgres.value(
        "UPDATE t SET name = 'green kettle' WHERE id = 1; DELETE FROM t WHERE id = 2; \
         SELECT pg_current_xact_id()",
    );
    // The collection remembers its source.
    assert_eq!(bed.daemon.run("sync c --once").json()["transactions"], 1);
    let search = |flags: &str| keys_of(&bed.daemon.run(&format!("search c {flags}")).json());
    let then = format!("--as-of {}", text(&first["commit_ts"]));
    assert_eq!([search("--text red"), search("--text kettles")], ["", "1"]);
    assert_eq!(search(&format!("--text red {then}")), "1");
    assert_eq!(search(&format!("--vector [0,1] {then}")), "2 1");
    assert_eq!(bed.daemon.run("count c --where `name = 'green kettle'`").json()["count"], 1);

    let log = bed.log();
    assert_eq!((log.len(), &log[1]["puts"], &log[1]["deletes"]), (2, &json!(1), &json!(1)));
    let history = bed.daemon.revisions("1", "message");
    let (lsn, time) = history
        .rsplit_once("LSN ")
        .unwrap()
        .1
        .split_once(&format!(", transaction {xid} committed at "))
        .expect(&history);
    let is_true = format!(
        "SELECT '{lsn}' > '{}'::pg_lsn AND '{lsn}' <= pg_current_wal_lsn() AND '{}' BETWEEN at \
         AND now() FROM t",
        text(&first["lsn"]),
        time.split(' ').next().unwrap()
    );
    assert_eq!(bed.postgres.value(&is_true), "t", "{history}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn large_values_stay_under_every_replica_identity() {
    let bed = Bed::new(LARGE);
    for identity in ["DEFAULT", "FULL", "USING INDEX t_code_key"] {
        bed.postgres.run(&format!("ALTER TABLE t REPLICA IDENTITY {identity}"));
        bed.once("");
        let statements = [
            "UPDATE t SET n = n + 1",
            "UPDATE t SET id = 10 WHERE id = 1",
            "UPDATE t SET code = 'other' WHERE id = 10",
            "UPDATE t SET id = 0 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 3; \
             UPDATE t SET id = 3, code = 'x' WHERE id = 0",
            "SELECT add(5, 6); UPDATE t SET id = 7 WHERE id = 5; DELETE FROM t WHERE id IN (4, 6)",
            "UPDATE t SET body = NULL WHERE id = 7",
        ];
        bed.streams(&statements, ALL_LARGE);
        bed.streams(
            &["UPDATE t SET n = 0; TRUNCATE t; SELECT add(1, 4); UPDATE t SET n = 9"],
            ALL_LARGE,
        );
    }
    bed.streams(
        &["UPDATE t SET embedding = NULL", "UPDATE t SET n = 1"],
        "SELECT id, code, n, body FROM t",
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_too_large_for_a_batch_is_one_commit() {
    let bed = Bed::new(LARGE);
    bed.daemon.run("create c --field n:int").ok();
    bed.once("");
    let fill = "INSERT INTO t SELECT i, i, i, repeat('x', 100000) FROM generate_series(101, 440) i";
    let state = || {
        let (count, row) =
            (bed.daemon.run("count c").json(), bed.daemon.run("get c 9 --with-vector").json());
        (
            count["count"].clone(),
            text(&row["value"]["body"])[..6].to_owned(),
            row["vector"][599].clone(),
        )
    };
    bed.postgres.run(&format!(
        "UPDATE t SET id = 8 WHERE id = 1; {fill}; UPDATE t SET id = 9 WHERE id = 8"
    ));
    assert_eq!(bed.once("")["transactions"], 1);
    assert_eq!(state(), (json!(344), "word1 ".to_owned(), json!(1.5)));

    bed.postgres
        .run(&format!("TRUNCATE t; SELECT add(2, 2); {fill}; UPDATE t SET id = 9 WHERE id = 2"));
    assert_eq!(bed.once("")["rows"], 0);
    assert_eq!(state(), (json!(341), "word2 ".to_owned(), json!(2.5)));
    assert_eq!(bed.log().len(), 3);
    assert_ne!(bed.daemon.status("c").written.load_bytes, 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn partitions_and_composite_keys() {
    let bed = Bed::new(
        "CREATE TABLE t (n int, region text, v text, PRIMARY KEY (region, \
         n)) PARTITION BY LIST (region);
         CREATE TABLE t1 PARTITION OF t FOR VALUES IN ('a/b');
         CREATE TABLE t2 (v text, gone int, region text NOT NULL, n int NOT NULL);
         ALTER TABLE t2 DROP gone; ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN ('c');
         INSERT INTO t VALUES (1, 'a/b', 'x'), (2, 'c', 'y')",
    );
    let assert_equal = || {
        let all = "SELECT coalesce(jsonb_object_agg(replace(region, '/', '%2F') || '/' || n, \
            t), '{}') FROM t";
        assert_eq!(
            bed.documents("c"),
            bed.postgres.value(all).parse::<serde_json::Value>().unwrap()
        );
    };
    for (sql, takes_a_snapshot) in [
        ("SELECT", true),
        ("INSERT INTO t VALUES (3, 'c', 'z'); UPDATE t SET region = 'c' WHERE n = 1", false),
        ("TRUNCATE t; INSERT INTO t VALUES (4, 'a/b', 'v'), (5, 'c', 'w')", false),
        ("TRUNCATE t2", true),
        (
            "CREATE TABLE t3 (LIKE t); INSERT INTO t3 VALUES (6, 'd', 'u'); \
             ALTER TABLE t ATTACH PARTITION t3 DEFAULT",
            true,
        ),
        ("UPDATE t SET v = 'new'", false),
        ("ALTER TABLE t DETACH PARTITION t1", true),
    ] {
        bed.postgres.run(sql);
        assert_eq!(bed.once("")["rows"] != 0, takes_a_snapshot, "{sql}");
        assert_equal();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn keys_that_are_checked_late_may_be_swapped() {
    let bed = Bed::new(
        "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text); ALTER TABLE t REPLICA IDENTITY FULL;
         INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'b')",
    );
    bed.once("");
    bed.streams(&["UPDATE t SET id = id + 10"], "TABLE t");
    bed.postgres.run("UPDATE t SET id = id + 1");
    bed.once("");
    bed.assert_equal("TABLE t");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn part_of_a_table_is_chosen_without_harm_to_its_updates() {
    let bed = Bed::new(LARGE);
    bed.sync("c --table t --once --where `random() < 1`").fails("invalid-argument", "IMMUTABLE");
    bed.sync("c --table t --once --where `true; DROP TABLE t`")
        .fails("invalid-argument", "multiple commands");
    bed.sync("c --table t --once --columns nope").fails("invalid-argument", "no column \"nope\"");
    bed.once("--columns body,embedding --where `t.n % 2 = 0 AND code <> 'it''s'`");
    let chosen =
        "SELECT id, body, embedding::real[] AS vector FROM t WHERE n % 2 = 0 AND code <> 'it''s'";
    bed.assert_equal(chosen);

    // Rows come in with large values that neither the stream nor the collection has.
    bed.streams(&["UPDATE t SET n = n + 1"], chosen);
    let commits = bed.log().len();
    bed.streams(&["UPDATE t SET n = n + 2", "DELETE FROM t WHERE id = 2"], chosen);
    assert_eq!(bed.log().len(), commits, "nothing that was chosen has changed");
    bed.streams(&["UPDATE t SET code = 'it''s' WHERE id = 1"], chosen);

    // The table no longer has the value that the row came in with.
    bed.postgres.run("UPDATE t SET n = 0 WHERE id = 4");
    bed.postgres.run("UPDATE t SET body = 'later' WHERE id = 4");
    let run = bed.sync("c --once").ok();
    assert!(text(&run.remarks()[0]["note"]).contains("REPLICA IDENTITY FULL"), "{run:?}");
    bed.assert_equal(chosen);

    bed.once("--columns * --where true");
    bed.assert_equal(ALL_LARGE);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn several_tables_share_one_slot() {
    let bed = Bed::new(
        r#"CREATE TABLE t (id int PRIMARY KEY, v int); CREATE SCHEMA "S s"; CREATE TABLE "S s"."U'u" (LIKE t INCLUDING ALL);
           INSERT INTO t VALUES (1, 1), (2, 2)"#,
    );
    let other = r#""S s"."U'u""#;
    bed.once("");
    bed.sync("c d --table t --once").exits(2, "invalid-argument", "one --table for each");
    bed.sync(&format!("c d e --table t --table `{other}` --table t --where `e:v > 1` --once")).ok();
    bed.postgres.run(&format!("INSERT INTO {other} TABLE t; UPDATE t SET v = 3 - v"));
    // To move the slot for one alone would lose the others' changes.
    assert_eq!(bed.daemon.run("sync d --once").ok().lines().len(), 3);
    bed.assert_equal("TABLE t");
    assert_eq!(bed.documents("d"), bed.rows(&format!("TABLE {other}")));
    assert_eq!(bed.documents("e"), json!({"1": {"id": 1, "v": 2}}));

    let made = || {
        bed.postgres.value(
            "SELECT (SELECT count(*) FROM pg_replication_slots) || ',' || \
            count(*) FROM pg_publication_rel",
        )
    };
    assert_eq!(made(), "1,2");
    assert_eq!(bed.daemon.run("sync c d --drop").json()["still_used_by"], json!(["default/e"]));
    assert_eq!(made(), "1,1");
    bed.postgres.run("UPDATE t SET v = 5");
    // The slot is named after `c`, which now gets another.
    bed.once("--resync");
    bed.daemon.run("sync c --drop").ok();
    assert_eq!(bed.daemon.run("sync e --once").json()["transactions"], 1);
    bed.daemon.run("sync e --drop").ok();
    assert_eq!(made(), "0,0");
}
