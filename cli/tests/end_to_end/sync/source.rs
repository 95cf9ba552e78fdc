//! What the sync asks of PostgreSQL, what it leaves there, and what it tells of itself.

use rustix::process::Signal;
use serde_json::json;

use super::Bed;
use crate::harness::{eventually, text};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3);";
const MADE: &str =
    "SELECT slot_name FROM pg_replication_slots UNION ALL SELECT pubname FROM pg_publication";

#[test]
#[ignore = "needs PostgreSQL"]
fn the_statements_that_the_checks_print_mend_their_faults() {
    let mut bed = Bed::with_settings(
        "wal_level=replica",
        "CREATE ROLE reader LOGIN; CREATE SCHEMA s; CREATE UNLOGGED TABLE s.t (id int NOT NULL UNIQUE);
         ALTER TABLE s.t ENABLE ROW LEVEL SECURITY; INSERT INTO s.t VALUES (1)",
    );
    let line = format!("sync c --table s.t --once --from {}", bed.postgres.url("reader"));
    let message =
        text(&bed.daemon.run(&line).fails("invalid-argument", "wal_level is replica")["message"]);
    assert_eq!(
        (bed.postgres.value(MADE), bed.daemon.client().list().unwrap().len()),
        (String::new(), 0)
    );

    let statements = Vec::from_iter(message.lines().filter_map(|line| line.strip_prefix("    ")));
    assert_eq!(statements.len(), 8, "{message}");
    statements.iter().for_each(|sql| bed.postgres.run(sql));
    bed.postgres.stop(Signal::INT);
    bed.postgres.resume("");
    bed.daemon.run(&line).ok();
    bed.postgres.run("UPDATE s.t SET id = 2");
    bed.daemon.run(&line).ok();
    assert_eq!(bed.daemon.keys(""), ["2"]);

    bed.daemon.run("sync c --drop").ok();
    assert_eq!(bed.postgres.value(MADE), "esker_c", "the owner's publication stays");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_update_of_the_application_is_made_to_fail() {
    let bed = Bed::new(&format!("{TABLE} CREATE TABLE keyless (v int); CREATE VIEW w AS TABLE t"));
    bed.sync("c --table keyless --once")
        .fails("invalid-argument", "ALTER TABLE public.keyless ADD PRIMARY KEY");
    bed.sync("c --table w --once").fails("invalid-argument", "not a table");
    bed.sync("c --table absent --once").fails("invalid-argument", "no table absent");
    for identity in ["NOTHING", "FULL, ADD g int GENERATED ALWAYS AS (v) VIRTUAL"] {
        bed.postgres.run(&format!("ALTER TABLE t REPLICA IDENTITY {identity}"));
        bed.sync("c --table t --once")
            .fails("invalid-argument", "ALTER TABLE public.t REPLICA IDENTITY DEFAULT;");
        assert_eq!(bed.postgres.value(MADE), "");
    }

    // A table that loses its identity later is taken out of the publication.
    bed.postgres.run("ALTER TABLE t REPLICA IDENTITY DEFAULT, DROP g");
    let mut sync = bed.follow("c --table t");
    bed.await_equal("TABLE t");
    bed.postgres.run("ALTER TABLE t DROP CONSTRAINT t_pkey");
    assert_eq!(sync.ended().code(), Some(1));
    bed.postgres.run("UPDATE t SET v = 7");
    bed.postgres.run("ALTER TABLE t ADD PRIMARY KEY (id)");
    bed.once("");
    bed.assert_equal("TABLE t");

    bed.postgres.run("ALTER SYSTEM SET synchronous_standby_names = '*'");
    bed.postgres.run("SELECT pg_reload_conf()");
    eventually("it was reloaded", || bed.postgres.value("SHOW synchronous_standby_names") == "*");
    bed.sync("c --once").fails("invalid-argument", "commits would wait for the sync");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_idle_table_keeps_no_wal_and_lag_shows_a_sync_that_has_stopped() {
    let mut bed = Bed::new(TABLE);
    bed.daemon.crash_and_resume("--http 127.0.0.1:0 --set collections.idle_timeout=1s");
    let sync = bed.follow("c --table t");
    bed.await_equal("TABLE t");
    let end = bed.postgres.value(
        "CREATE TABLE busy AS SELECT generate_series(1, 50000); SELECT pg_current_wal_insert_lsn()",
    );
    eventually("the slot let go of the WAL", || {
        bed.postgres.run("CHECKPOINT");
        bed.postgres.value(&format!("SELECT restart_lsn > '{end}' FROM pg_replication_slots"))
            == "t"
    });
    assert_eq!(bed.log().len(), 1, "its progress is no commit");

    let status = || bed.daemon.run("status c").json()["sync"].take();
    let lag = || status()["lag_seconds"].as_f64().unwrap();
    assert_eq!(status()["table"], "public.t");
    drop(sync);
    let stopped = std::time::Instant::now();
    // Nothing asks for the collection meanwhile, and it stays open all the same.
    let metric = r#"esker_sync_lag_seconds{collection="default/c"}"#;
    eventually("the metric rose", || bed.daemon.metrics().get(metric) > 5.0);
    assert!(lag() > 5.0);
    let _sync = bed.follow("c");
    eventually("the lag fell", || lag() < stopped.elapsed().as_secs_f64());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_lost_slot_is_noticed_and_resync_commits_the_difference() {
    let bed = Bed::with_settings("max_slot_wal_keep_size=1MB", TABLE);
    bed.once("");
    let outrun = "SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()";
    for (turn, (loss, cause)) in [
        (
            &["SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"][..],
            "does \
            not have it",
        ),
        (
            &["SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) \
            FROM pg_replication_slots"],
            "only at",
        ),
        (&[outrun, outrun, outrun, "CHECKPOINT"], "removed WAL"),
    ]
    .into_iter()
    .enumerate()
    {
        bed.postgres.run(&format!(
            "UPDATE t SET v = v + 1 WHERE id = 1; \
            UPDATE t SET id = {turn} + 10 WHERE v = 3 AND id > 1"
        ));
        loss.iter().for_each(|sql| bed.postgres.run(sql));
        bed.sync("c --once").fails("snapshot-lost", cause);
        assert_eq!(bed.once("--resync")["changed"], 3);
        bed.assert_equal("TABLE t");
    }
    assert_eq!(bed.daemon.revisions("1", "kind").split(' ').count(), 4);
    assert_eq!(bed.daemon.revisions("2", "kind").split(' ').count(), 1);

    // Without its publication, the stream would be silent about this.
    bed.postgres.run(&format!(
        "DROP PUBLICATION {}",
        bed.postgres.value("SELECT pubname FROM pg_publication")
    ));
    bed.postgres.run("DELETE FROM t WHERE id = 1");
    bed.once("");
    bed.streams(&["UPDATE t SET v = 0"], "TABLE t");

    // A branch does not take the slot for its own.
    bed.daemon.run("branch c copy").ok();
    bed.daemon.run("sync copy --drop").fails("not-found", "not synced");
    bed.daemon.run("sync c --drop").ok();
    assert_eq!(bed.postgres.value(MADE), "");
    assert_eq!(bed.daemon.status("c").sync, None);
    bed.assert_equal("TABLE t");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn check_lists_the_keys_that_differ() {
    let bed = Bed::new(
        "CREATE TABLE t (id int PRIMARY KEY, e vector(1)); INSERT INTO t SELECT i, '[1]' \
         FROM generate_series(1, 4) i",
    );
    bed.once("");
    assert_eq!(bed.daemon.run("sync c --check").json()["rows"], 4);
    bed.daemon.commit([
        json!({"delete": "1"}),
        json!({"put": "2", "value": {"id": 7}, "vector": [1]}),
        json!({"put": "3", "value": {"id": 3}, "vector": [2]}),
        json!({"put": "x", "value": {}}),
    ]);
    let run = bed.daemon.run("sync c --check");
    run.fails("version-conflict", "4 differences");
    let found = Vec::from_iter(
        run.lines()[..4]
            .iter()
            .map(|it| format!("{} {}", text(&it["key"]), text(&it["difference"]))),
    );
    assert_eq!(found, ["1 missing", "2 changed", "3 changed", "x extra"]);
    assert_eq!(bed.once("--resync")["changed"], 4);
    bed.daemon.run("sync c --check").ok();

    // The slot of a collection that is dropped would keep WAL for nobody.
    let note = text(&bed.daemon.run("drop c --yes").ok().remarks()[0]["note"]);
    let removal = note.split_once("run: ").unwrap().1;
    bed.sync("c --drop").fails("not-found", removal);
    bed.postgres.run(removal);
    assert_eq!(bed.postgres.value(MADE), "");
}
