//! Backups, restores and verification.

use std::{cell::Cell, rc::Rc};

use esker_io::{Env, Lane, Verb};
use esker_model::{
    BackupOptions, BackupReport, CollectionOptions,
    Durability::{Local, Remote},
    ErrorCode, Op, Provenance, ReadOptions, Restore, RestoreReport, Result, Source, Timestamp,
    Write,
};
use esker_sim::{Call, Failure};

use crate::cluster::{Cluster, Daemon, STORE, books, code, rows, write};

pub const BACKUP: &str = "file:///backup";

fn back_up_to(daemon: &Daemon, url: &str) -> Result<BackupReport> {
    back_up_keeping(daemon, url, 0)
}

/// Zero keeps all.
pub fn back_up_keeping(daemon: &Daemon, url: &str, keep: usize) -> Result<BackupReport> {
    let options = BackupOptions { keep: keep.try_into().ok(), ..BackupOptions::default() };
    let (node, placement) = (&daemon.node, daemon.node.host.locate(&books())?);
    daemon.run(node.shard_of(&books()).back_up(&placement, &url.parse()?, options, node.deadline()))
}

pub fn back_up(daemon: &Daemon) -> BackupReport {
    back_up_to(daemon, BACKUP).unwrap()
}

pub fn restore(daemon: &Daemon, at: Option<Timestamp>) -> Result<RestoreReport> {
    let restore = Restore {
        from: BACKUP.parse()?,
        original: None,
        backup: None,
        at: at.map(Into::into),
        unannounced: false,
    };
    daemon.run(daemon.node.shard_of(&books()).restore(&books(), &restore))
}

#[test]
fn a_restore_is_another_collection_and_can_be_undone() {
    let (cluster, writer) = Cluster::new(Remote, &[]);
    let follower = cluster.follow("follower");
    writer.put("a", "1");
    back_up(&writer);
    writer.put("b", "2");
    let token = writer.token();

    restore(&writer, None).unwrap();
    assert_eq!(code(writer.resume(&token)), ErrorCode::InvalidToken);
    writer.put("c", "3");
    cluster.sleep(5000);
    assert_eq!([writer.rows(), follower.rows()], [0; 2].map(|_| rows([("a", "1"), ("c", "3")])));

    writer.run(writer.node.shard_of(&books()).repoint(&books(), None)).unwrap();
    assert_eq!(writer.rows(), rows([("a", "1"), ("b", "2")]));
    writer.resume(&token).unwrap();
}

#[test]
fn a_later_run_copies_only_new_sets_and_deletes_only_what_it_is_told_to() {
    let (cluster, writer) = Cluster::new(Local, &["merge.enabled=false", "merge.fan_out=2"]);
    let copied = || {
        [
            back_up(&writer).copied_sets,
            cluster.world.object_urls("backup/collections").len() as u64 - 1,
        ]
    };
    writer.add_set("a", 8);
    assert_eq!([copied(), copied()], [[1, 1], [0, 1]]);
    writer.add_set("b", 8);
    cluster
        .world
        .fail_next(Failure::Before, |request| request.is(Call::Store(Verb::Get), "/catalog"));
    assert!(back_up_to(&writer, BACKUP).is_err());
    assert_eq!(copied(), [1, 2]);
    writer.compact().unwrap();
    assert_eq!(copied(), [1, 3]);
    back_up_keeping(&writer, BACKUP, 2).unwrap();
    assert_eq!(copied(), [0, 1]);
    assert_eq!(code(back_up_to(&writer, STORE)), ErrorCode::InvalidArgument);
    assert!(
        cluster
            .start("w", &[&format!("store.url={BACKUP}"), "take-over"])
            .err()
            .unwrap()
            .message()
            .contains("is a backup")
    );
}

#[test]
fn a_run_that_fails_at_any_request_leaves_every_listed_backup_whole() {
    for (failure, number) in [Failure::Before, Failure::After]
        .into_iter()
        .flat_map(|it| (0..).map(move |n| (it, n)).take(60))
    {
        let (cluster, writer) = Cluster::new(Remote, &[]);
        let mut expected = Vec::new();
        for body in ["1", "2", "3"] {
            writer.put("k", body);
            writer
                .run(
                    writer
                        .open()
                        .unwrap()
                        .compact(Some(&cluster.world.now().into()), writer.node.deadline()),
                )
                .unwrap();
            expected.push((writer.status().flushed_ts, rows([("k", body)])));
            if body != "3" {
                back_up(&writer);
            }
        }
        let (mut left, is_running) = (number, Rc::new(Cell::new(true)));
        let is_armed = is_running.clone();
        cluster.world.fail_next(failure, move |request| {
            left -= i32::from(matches!(request.call, Call::Store(_)));
            left < 0 && is_armed.get()
        });
        let _ = back_up_keeping(&writer, BACKUP, 2);
        is_running.set(false);
        cluster.sleep(4000);

        let (host, url) = (&writer.node.host, BACKUP.parse().unwrap());
        let listed = writer.run(host.list_backups(&writer.node.env, &url, &books())).unwrap();
        assert!(listed.len() >= 2, "{failure:?} {number}");
        assert_eq!(cluster.verify(BACKUP).problems, [""; 0]);
        back_up_keeping(&writer, BACKUP, 1).unwrap();
        assert_eq!(
            cluster.world.object_urls("backup/collections").len(),
            2,
            "{failure:?} {number}"
        );
        restore(&writer, None).unwrap();
        assert_eq!(writer.rows(), expected[2].1);
    }
}

#[test]
fn a_backup_that_is_being_restored_keeps_its_sets_until_a_later_run() {
    let (cluster, writer) = Cluster::new(Remote, &[]);
    writer.put("k", "old");
    back_up(&writer);
    let mut config = cluster.config("alone", &[]);
    config.store = Default::default();
    let alone = cluster.start_with(&config).unwrap();
    let node = alone.node.clone();
    cluster.world.stall(Lane::Bulk);
    alone.node.env.spawn(async move {
        let from = BACKUP.parse().unwrap();
        let restore = Restore { from, original: None, backup: None, at: None, unannounced: false };
        node.shard_of(&books()).restore(&books(), &restore).await.unwrap();
    });
    cluster.sleep(500);

    writer.put("k", "new");
    let horizon = cluster.world.now().into();
    writer.run(writer.open().unwrap().compact(Some(&horizon), writer.node.deadline())).unwrap();
    let objects = || {
        back_up_keeping(&writer, BACKUP, 1).unwrap();
        cluster.world.object_urls("backup/collections").len()
    };
    assert_eq!(objects(), 3);
    cluster.world.release();
    cluster.sleep(500);
    assert_eq!((alone.rows(), objects()), (rows([("k", "old")]), 2));
}

#[test]
fn every_retained_timestamp_is_restored_with_its_history_from_a_writer_or_a_follower() {
    for is_from_follower in [false, true] {
        let (cluster, writer) = Cluster::new(Remote, &["merge.fan_out=2"]);
        let (mut rng, mut history) = (fastrand::Rng::with_seed(1), Vec::new());
        for step in 0..14 {
            let (key, body) = (format!("k{}", rng.u8(..4)), step.to_string());
            let op = if rng.u8(..4) == 0 {
                Op::delete(key.as_bytes())
            } else {
                Op::put(key.as_bytes(), body.as_bytes())
            };
            history.push((writer.run(write(&writer.node, &[op])).unwrap(), writer.rows()));
            if step % 4 == 3 {
                writer.compact().unwrap();
            }
        }
        let source = if is_from_follower { cluster.follow("follower") } else { writer };
        let end_ts = back_up(&source).end_ts;
        assert_eq!((end_ts, cluster.verify(BACKUP).problems), (history[13].0, vec![]));

        // Into a daemon that has no store.
        let mut config = cluster.config("alone", &[]);
        config.store = Default::default();
        let alone = cluster.start_with(&config).unwrap();
        assert_eq!(
            code(restore(&alone, Some(Timestamp(end_ts.0 + 1)))),
            ErrorCode::InvalidArgument
        );
        for (index, (at, expected)) in history.iter().enumerate() {
            restore(&alone, Some(*at)).unwrap();
            alone.put("new", "x");
            alone.compact().unwrap();
            assert_eq!(alone.rows().len(), expected.len() + 1);
            for (earlier, expected) in &history[..=index] {
                assert_eq!(alone.read(&ReadOptions::as_of(*earlier)).as_ref(), Ok(expected));
            }
            alone.run(alone.node.drop_collection("books")).unwrap();
        }
    }
}

#[test]
fn a_source_goes_on_from_the_restored_timestamp() {
    let (_cluster, writer) = Cluster::with(&CollectionOptions::default().source_clock(1), &[]);
    let send = |seq: u64, body: &str| {
        let source = Some(Source::new("orders", 0, 1, seq));
        let provenance =
            Provenance { commit_ts: Some(Timestamp(10 * seq)), source, ..Provenance::default() };
        let write = Write {
            who: "",
            ops: &[Op::put(b"k", body.as_bytes())],
            provenance: Some(&provenance),
        };
        let ticket =
            writer.run(writer.open().unwrap().write(write, writer.node.deadline())).unwrap();
        writer.run(ticket.wait()).unwrap()
    };
    let first = send(1, "one");
    send(2, "wrong");
    back_up(&writer);
    restore(&writer, Some(first)).unwrap();
    send(2, "right");
    writer.compact().unwrap();
    assert_eq!(writer.rows(), rows([("k", "right")]));
}

#[test]
fn a_restore_that_meets_damage_changes_nothing_and_leaves_no_set() {
    let (cluster, writer) = Cluster::new(Remote, &["merge.enabled=false"]);
    let written = ["a", "b"].into_iter().flat_map(|prefix| writer.add_set(prefix, 8)).collect();
    back_up(&writer);
    let url = cluster.damage("backup/collections", 100);
    let damage = restore(&writer, None).unwrap_err();
    assert_eq!((damage.code(), damage.message().contains(&url)), (ErrorCode::Corruption, true));
    cluster.sleep(5000);
    assert!(writer.rows() == written);
    assert_eq!(cluster.world.object_urls(".set").len(), 4);
}

#[test]
fn verify_names_each_object_that_is_damaged_or_missing() {
    let (cluster, first) = Cluster::new(Remote, &["merge.enabled=false"]);
    first.add_set("a", 20);
    first.stop();
    let second = cluster.take_over("second");
    for key in ["b", "c"] {
        second.put(key, "x");
        // Until its chunk has followed the journal.
        cluster.sleep(3200);
    }
    second.kill();
    let sound = cluster.verify(STORE);
    assert_eq!((sound.sets, sound.log_entries, sound.problems.len()), (1, 3, 0));

    let urls = cluster.world.object_urls("collections/");
    for url in &urls {
        let bytes = cluster.world.objects().by_url[url].clone();
        for offset in [0, bytes.len() / 2, bytes.len() - 1] {
            cluster.damage(url, offset);
            assert!(
                matches!(&cluster.verify(STORE).problems[..], [problem] if problem.contains(url)),
                "{url} {offset}"
            );
            cluster.damage(url, offset);
        }
        // Nothing refers to the last chunk.
        if *url != urls[3] {
            cluster.world.objects().by_url.remove(url);
            assert!(cluster.verify(STORE).problems[0].contains(url), "{url}");
            cluster.world.objects().by_url.insert(url.clone(), bytes);
        }
    }
}
