//! What Debezium's PostgreSQL connector really made of `data/debezium/changes.sql`.

use serde_json::{Value, json};

use crate::harness::{Daemon, Run, keys_of};

const CAPTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/debezium");

fn import(daemon: &Daemon, capture: &str, flags: &str) -> Run {
    daemon.run(&format!("import c `{CAPTURES}/{capture}.jsonl.gz` --format debezium {flags}"))
}

/// The keys, bodies and vectors of `c`, which is then emptied.
fn take_rows(daemon: &Daemon) -> Vec<Value> {
    let rows = daemon.run("export c").ok().lines();
    daemon.clear();
    rows.iter().map(|row| json!([row["key"], row["value"], row["vector"]])).collect()
}

#[test]
fn the_stream_ends_where_a_snapshot_of_the_table_does() {
    let daemon = Daemon::with_schema("", "--vector 8");
    for table in [
        "large --vector-field emb",
        "large --vector-field emb --omit emb",
        "large_full --vector-field emb",
        // The connector itself gives a snapshot other numbers for the infinite dates.
        "kinds --omit day",
        "orders",
        "accounts",
        "stock",
        "stock_full --key sku",
        "stock_full --key bin --key code",
        "paths --key folder --key name",
    ] {
        import(&daemon, "snapshot", &format!("--table {table}")).ok();
        let expected = take_rows(&daemon);
        assert!(!expected.is_empty());
        for lane in ["stream", "batch", "replace --yes"] {
            import(&daemon, "default", &format!("--table {table} --lane {lane}")).ok();
            assert_eq!(take_rows(&daemon), expected, "{table} in lane {lane}");
        }
    }
}

#[test]
fn large_values_outlive_updates_and_a_new_primary_key_under_every_setting() {
    let daemon = Daemon::with_schema("", "--vector 8");
    // The columns whose nulls the events leave ambiguous, as the import meets them.
    for (capture, flags, ambiguous) in [
        ("default", "", ""),
        ("strings", "", ""),
        ("doubles", "", "huge"),
        ("base64", "", "blob blobs"),
        ("bare", "", "bits moods tags"),
        ("url_safe", "", "blob bits blobs moods tags"),
        ("placeholder", "--placeholder (same)", ""),
        ("hex_placeholder", "--placeholder hex:5f00ff", "bits moods tags"),
    ] {
        let mut flags = format!("--table large --vector-field emb --omit emb {flags}");
        for name in ambiguous.split_whitespace() {
            let settled = if name == "tags" { "--null-removes" } else { "--null-keeps" };
            let settled = format!(" {settled} {name}");
            import(&daemon, capture, &flags).fails("invalid-argument", &format!("{settled} "));
            assert!(!take_rows(&daemon)[0][1][name].is_null(), "{capture}: {name}");
            flags += &settled;
        }
        let run = import(&daemon, capture, &flags).ok();
        let notes = Value::from(run.remarks()).to_string();
        assert_eq!(notes.matches(r#"\"emb\" came as null"#).count(), 1, "{notes}");
        let [row] = &take_rows(&daemon)[..] else { panic!("{capture}: not one row") };
        assert_eq!((&row[0], &row[2]), (&json!("2"), &json!([1., 0.5, 0., 0., 0., 0., 0., 0.])));
        let inserted = daemon.run("history c 1 --limit 10000").json()["revisions"].clone();
        let mut revisions = inserted.as_array().unwrap().iter().map(|it| &it["value"]);
        let mut expected = revisions.rfind(|it| it["n"] == 1).unwrap().clone();
        for (name, value) in [("id", Some(2)), ("n", Some(2)), ("body", None), ("tags", None)] {
            expected[name] = value.into();
        }
        assert_eq!(row[1], expected, "{capture}");
        assert_eq!(row[1].as_object().unwrap().values().filter(|it| it.is_null()).count(), 2);
        assert_eq!(row[1]["uuids"], json!(["00000000-0000-0000-0000-000000000001"]));
        assert_eq!((&row[1]["reals"], &row[1]["ints"]), (&json!([1.5, 2.0]), &json!([1, 2])));
    }
}

#[test]
fn every_setting_gives_the_same_values_in_fields() {
    let fields = "price:float rate:float amounts:float prices:float cash:float ratio:float day:time \
                  days:time local:time local_ms:time moment:time doc.color:keyword docs.a:int \
                  pairs.color:keyword";
    let daemon = Daemon::with_schema("", &format!("--field {}", fields.replace(' ', " --field ")));
    for capture in ["default", "strings", "doubles", "snapshot"] {
        let nulls = "--null NaN --null NAN --null Infinity --null POSITIVE_INFINITY";
        import(&daemon, capture, "--table kinds --timezone +01:00")
            .fails("invalid-argument", "is not a finite number");
        import(&daemon, capture, &format!("--table kinds --timezone +01:00 {nulls}")).ok();
        let matches = |filter: &str| daemon.run(&format!("scan c --where `{filter}`")).json();
        for (key, filter) in [
            ("1", "price = -12.5 and rate = 0.001 and cash = 12.34"),
            ("1", "amounts = 1.25 and amounts = 300 and prices = 3"),
            ("1", "day = '2026-01-31' and days = '2026-01-31'"),
            ("1", "local_ms = '2026-01-31T08:30:00Z' and moment = '2026-01-31T08:30:00Z'"),
            ("1", "doc.color = 'red' and docs.a = 1 and pairs.color = 'red'"),
            ("2", "day = 'infinity' and local = 'infinity' and local_ms = 'infinity'"),
            ("3", "day = '-infinity' and local = '-infinity' and moment = '-infinity'"),
            ("4", "day = '9999-12-31' and local = '9999-12-31T22:59:59Z'"),
            ("5", "day = '0001-01-01' and moment = '0001-01-01'"),
        ] {
            assert_eq!(keys_of(&matches(filter)), key, "{capture}: {filter}");
        }
        daemon.clear();
    }
}

#[test]
fn a_key_outside_the_replica_identity_deletes_nothing() {
    let daemon = Daemon::start("");
    for capture in ["default", "bare"] {
        for key in ["sku", "code", "lot", "serial", "bin --key sku"] {
            import(&daemon, capture, &format!("--table stock --key {key}"))
                .fails("invalid-argument", "REPLICA IDENTITY FULL");
            assert_eq!(take_rows(&daemon).len(), 3, "{capture}: {key}");
        }
    }
    let run = import(&daemon, "bare", "--table stock --key sku --skip-bad").ok();
    assert!(run.remarks()[1]["message"].to_string().contains("may have had another key"));
    assert_eq!(daemon.keys(""), ["0", "100", "200"]);

    // This table has no column `id`.
    daemon.clear();
    import(&daemon, "bare", "--table paths --key ts_ms")
        .fails("invalid-argument", "may have had another key");
    assert_eq!(daemon.keys(""), ["1", "2", "3"]);
}

#[test]
fn a_name_that_fits_two_tables_or_none_is_refused() {
    let daemon = Daemon::start("");
    // The second run of the stream passes over the events of the first table.
    for flags in ["", "--skip-bad", "--stream s", "--stream s"] {
        import(&daemon, "default", &format!("--table t {flags}"))
            .fails("invalid-argument", "postgres.a.t and of postgres.b.t");
        assert_eq!(daemon.keys(""), ["1"]);
    }
    import(&daemon, "default", "--table a.t").ok();
    assert_eq!(daemon.keys(""), ["1"]);
    import(&daemon, "default", "--table order").fails("invalid-argument", "public.orders");
}

#[test]
fn flattened_rows_are_refused() {
    let daemon = Daemon::start("");
    let error = import(&daemon, "flat", "--skip-bad").ok();
    assert!(error.remarks()[0]["message"].to_string().contains("ExtractNewRecordState"));
    // The application's message is all that is passed over.
    let summary = error.json();
    assert_eq!((&summary["imported"], &summary["ignored"]), (&json!(0), &json!(1)));
}

#[test]
fn history_has_what_each_transaction_left() {
    for capture in ["default", "bare", "bounds"] {
        let daemon = Daemon::start("");
        import(&daemon, capture, "--table accounts").ok();
        let commits = daemon.run("changes c --after 0").ok().lines();
        let balances = |commit: &Value| -> Vec<Value> {
            let puts = commit["ops"].as_array().unwrap().iter().filter(|op| op["put"].is_string());
            puts.map(|op| op["value"]["balance"].clone()).collect()
        };
        let balances: Value = commits.iter().map(balances).collect();
        assert_eq!(balances, json!([[100, 0], [65, 35], [100]]), "{capture}");
        assert_eq!(daemon.keys(""), ["3"]);
    }
}
