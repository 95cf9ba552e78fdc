//! Exactly once, and a transaction at a time, whatever is killed.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    thread,
    time::Duration,
};

use esker_client::{CollectionStatus, Read, Scan, Timestamp};
use rustix::process::Signal;
use serde_json::Value;

use super::{Bed, server::connect};
use crate::harness::{eventually, text};

/// Each transaction keeps the sum of the balances, and raises that of `turns` by one.
const BANK: &str = "
    CREATE TABLE t (id int PRIMARY KEY, balance int, turns int, note text);
    ALTER TABLE t ALTER note SET STORAGE EXTERNAL;
    INSERT INTO t SELECT i, 100, 0, repeat(i || ' ', 1200 * (i % 4 = 0)::int) \
        FROM generate_series(1, 12) i;
    CREATE SEQUENCE ids START 100;
    CREATE FUNCTION transfer(kind int, amount int, salt text) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE two int[] := ARRAY(SELECT id FROM t ORDER BY md5(id || salt) LIMIT 2);
    BEGIN
        IF (SELECT count(*) FROM (SELECT FROM t WHERE id = ANY (two) \
            ORDER BY id FOR UPDATE) it) < 2 THEN RETURN; END IF;
        UPDATE t SET balance = balance - amount, turns = turns + 1 WHERE id = two[1];
        UPDATE t SET balance = balance + amount WHERE id = two[2];
        CASE kind
        WHEN 0 THEN UPDATE t SET id = nextval('ids') WHERE id = two[1];
        WHEN 1 THEN WITH old AS (DELETE FROM t WHERE id = two[2] RETURNING *)
            INSERT INTO t SELECT nextval('ids'), balance, turns, note FROM old;
        WHEN 2 THEN BEGIN UPDATE t SET balance = 0 WHERE id = two[1]; RAISE 'undone'; \
            EXCEPTION WHEN raise_exception THEN END;
        WHEN 3 THEN RAISE 'undone';
        ELSE END CASE;
    END $$;";

/// Runs `trouble` while two clients transfer. It is given a way to wait for some more transfers.
fn under_load(url: &str, trouble: impl FnOnce(&dyn Fn())) {
    struct Ending<'a>(&'a AtomicBool);
    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (is_over, done) = (&AtomicBool::new(false), &AtomicU32::new(0));
    thread::scope(|scope| {
        for seed in 0..2 {
            scope.spawn(move || {
                let (mut random, mut connection) = (fastrand::Rng::with_seed(seed), connect(url));
                while !is_over.load(SeqCst) {
                    let sql = format!(
                        "SELECT transfer({}, {}, '{}')",
                        random.u8(..8),
                        random.u8(..50),
                        random.u32(..)
                    );
                    match connection.as_mut().is_ok_and(|it| it.execute(&sql).is_ok()) {
                        true => _ = done.fetch_add(1, SeqCst),
                        false => connection = connect(url),
                    }
                    thread::sleep(Duration::from_millis(15));
                }
            });
        }
        let _ending = Ending(is_over);
        trouble(&|| {
            let before = done.load(SeqCst);
            eventually("transfers were made", || done.load(SeqCst) >= before + 20);
        });
    });
}

/// Every commit is one whole transaction, and none is missing or repeated.
fn assert_each_snapshot_balances(bed: &Bed) {
    let (mut collection, mut turns) = (bed.daemon.collection("c"), Vec::new());
    for commit in bed.log() {
        let at: Timestamp = text(&commit["commit_ts"]).parse().unwrap();
        let page =
            collection.scan(Scan::all(), Read::as_of(at).select(["balance", "turns"])).unwrap();
        let rows = Vec::from_iter(
            page.rows.iter().map(|row| serde_json::from_slice::<Value>(&row.body).unwrap()),
        );
        let sum = |name: &str| rows.iter().map(|row| row[name].as_i64().unwrap()).sum::<i64>();
        assert_eq!((rows.len(), sum("balance")), (12, 1200), "at {commit}");
        turns.push(sum("turns"));
    }
    assert!(turns.len() > 40 && turns.is_sorted_by(|a, b| a + 1 == *b), "{turns:?}");
    bed.assert_equal("TABLE t");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_snapshot_balances_whatever_is_killed() {
    let mut bed = Bed::new(BANK);
    under_load(&bed.postgres.url("postgres"), |go_on| {
        bed.once("");
        let mut sync = bed.follow("c");
        for victim in [0, 1, 0, 2, 1, 0, 3, 2] {
            let before = bed.log().len();
            eventually("the sync went on", || bed.log().len() > before + 10);
            match victim {
                0 => {
                    drop(sync);
                    go_on();
                    sync = bed.follow("c");
                }
                1 => bed.daemon.crash_and_resume(""),
                _ => {
                    bed.postgres.stop(if victim == 2 { Signal::QUIT } else { Signal::INT });
                    bed.postgres.resume("");
                }
            }
        }
        eventually("the sync followed again", || {
            bed.postgres.value("SELECT count(*) FROM pg_replication_slots WHERE active") == "1"
        });
        // It compares the two at one LSN, so the load makes no difference.
        assert_eq!(bed.sync("c --check").json()["differences"], 0);
        sync.signal(Signal::TERM);
        assert!(sync.ended().success());
    });
    bed.once("");
    assert_each_snapshot_balances(&bed);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_runs_cannot_both_write() {
    let bed = Bed::new(BANK);
    bed.once("");
    under_load(&bed.postgres.url("postgres"), |go_on| {
        let first = bed.follow("c");
        eventually("the sync went on", || bed.log().len() > 10);
        bed.sync("c --once").fails("in-use", "another esker sync");
        // It loses its sessions unawares, with changes still in its socket, and another takes over.
        first.signal(Signal::STOP);
        go_on();
        bed.postgres.run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
            WHERE pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' \
                UNION SELECT active_pid FROM pg_replication_slots)",
        );
        bed.once("");
        first.signal(Signal::CONT);
        eventually("the first run began anew", || first.log().contains("following again"));
        go_on();
    });
    bed.once("");
    assert_each_snapshot_balances(&bed);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_snapshot_that_is_cut_short_leaves_nothing() {
    // The reading stops at a gate before the last row, by when part of the table is staged.
    let mut bed = Bed::new(
        "CREATE TABLE t (id int PRIMARY KEY, b bytea);
         INSERT INTO t SELECT i, repeat(md5(i::text), 25)::bytea FROM generate_series(1, 1100) i;
         CREATE FUNCTION gate(id int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$
         BEGIN PERFORM pg_advisory_xact_lock_shared(1) WHERE id = 1100; RETURN true; END $$",
    );
    for victim in 1..=3 {
        let (name, mut gate) = (format!("c{victim}"), bed.postgres.connect());
        gate.execute("SELECT pg_advisory_lock(1)").unwrap();
        let line = format!("{name} --table t --where gate(id)");
        let mut sync = bed.follow(&line);
        let status = |bed: &Bed| bed.daemon.collection(&name).status();
        eventually("a load began", || status(&bed).is_ok_and(|it| !it.loads.is_empty()));
        assert_eq!(bed.daemon.run(&format!("count {name}")).json()["count"], 0);
        let lasting = "SELECT count(*) FROM pg_replication_slots WHERE NOT temporary";
        assert_eq!(bed.postgres.value(lasting), (victim - 1).to_string());

        bed.postgres.run(&format!("DELETE FROM t WHERE id = {victim}"));
        match victim {
            1 => {
                drop(sync);
                sync = bed.follow(&line);
            }
            2 => bed.daemon.crash_and_resume(""),
            _ => {
                bed.postgres.stop(Signal::QUIT);
                bed.postgres.resume("");
            }
        }
        drop(gate);
        let is_loaded = |it: CollectionStatus| it.sync.is_some_and(|sync| sync.lsn.is_some());
        eventually("it was loaded", || status(&bed).is_ok_and(is_loaded));
        let log = bed.daemon.collection(&name).log(&Default::default()).unwrap().commits;
        assert_eq!(Vec::from_iter(log.iter().map(|it| it.puts)), [1100 - victim]);
        assert_eq!(status(&bed).unwrap().loads, [], "{}", sync.log());
    }
}
