//! A load in the batch lane appears whole at one timestamp, or never.

use std::time::Duration;

use esker_io::Lane;
use esker_model::{Action, ErrorCode, Expiry, Op, Provenance, Timestamp, chunk_checksum};
use esker_sim::{Call, Failure};

use crate::{
    documents::{NOTES, plain_notes},
    rig::{Rig, Row, code, numbered, rows},
    streams::{from, puts, stamped},
    unknown_swaps::blind_next_swap,
};

const SMALL: &[&str] = &["memory.budget=1MiB", "flush.bytes=64KiB", "merge.max_set_bytes=512KiB"];

fn chunks(rows: &[Row]) -> Vec<&[Row]> {
    rows.chunks(40).collect()
}

#[test]
fn a_load_larger_than_memory_appears_at_one_timestamp_and_bypasses_the_log() {
    let (rig, loaded) = (Rig::new(SMALL), numbered(0..2000, 1000));
    let books = rig.books();
    let load = books.stage(&chunks(&loaded)).unwrap();
    books.put("k00007", "written meanwhile");
    books.flush().unwrap();
    books.put("k00008", "written meanwhile");
    let before = rows(&[("k00007", "written meanwhile"), ("k00008", "written meanwhile")]);
    books.assert_shows(None, &before);

    let published = books.publish(load, Provenance::default()).unwrap();
    assert!(books.status().written.wal_bytes < 64 << 10);
    assert!(books.publish(load, Provenance::default()).unwrap().duplicate);
    rig.lose_power_and_start();
    books.assert_shows(Some(published.commit_ts.previous()), &before);
    books.assert_shows(Some(published.commit_ts), &loaded);
}

/// Runs fill sets of this size long before they fill the memory.
const FULL_RUNS: &[&str] = &["merge.max_set_bytes=512KiB"];

/// Each run gets keys from all over their range.
fn scattered(rows: &[Row]) -> Vec<Row> {
    (0..rows.len()).map(|at| rows[at * 7 % rows.len()].clone()).collect()
}

#[test]
fn runs_that_share_no_key_are_published_as_they_are() {
    let (rig, loaded) = (Rig::new(FULL_RUNS), numbered(0..1000, 1000));
    let books = rig.books();
    let load = books.stage(&chunks(&scattered(&loaded))).unwrap();
    let runs = rig.set_files();
    assert!(runs.len() >= 3);
    books.put("k00007", "written meanwhile");
    books.publish(load, Provenance::default()).unwrap();
    assert!(books.status().written.load_bytes < 1200 * 1000);
    rig.lose_power_and_start();
    books.assert_shows(None, &loaded);
    assert!(runs.iter().all(|run| rig.set_files().contains(run)));
}

#[test]
fn runs_that_repeat_or_supersede_a_key_are_written_again() {
    let loaded = numbered(0..1000, 1000);
    let first_then_all = [rows(&[("k00999", "first")]), loaded.clone()].concat();
    for is_in_the_load in [true, false] {
        let rig = Rig::new(FULL_RUNS);
        let books = rig.books();
        if !is_in_the_load {
            books.put("k00000", "first");
            books.flush().unwrap();
        }
        let sent = if is_in_the_load { &first_then_all } else { &loaded };
        books.publish(books.stage(&chunks(sent)).unwrap(), Provenance::default()).unwrap();
        assert!(books.status().written.load_bytes > 1800 * 1000);
        books.assert_shows(None, &loaded);
    }
}

#[test]
fn runs_outlive_a_swap_that_fails_and_one_that_is_in_doubt() {
    let (rig, loaded) = (Rig::new(FULL_RUNS), numbered(0..1000, 1000));
    let books = rig.books();
    let load = books.stage(&chunks(&loaded)).unwrap();
    rig.world.fail_next(Failure::Before, |access| access.is(Call::Rename, "catalog"));
    assert!(books.publish(load, Provenance::default()).is_err());
    books.assert_shows(None, &[]);

    rig.sleep(10_000);
    blind_next_swap(&rig, "catalog", Failure::After);
    assert_eq!(code(books.publish(load, Provenance::default())), ErrorCode::OutcomeUnknown);
    rig.sleep(1000);
    books.assert_shows(None, &loaded);
}

#[test]
fn every_search_finds_what_was_loaded() {
    let rig = Rig::new(SMALL);
    let (client, (notes, keys)) = (rig.create_notes(NOTES), plain_notes("n", 300));
    client.put_notes(&notes[..100]);
    let (load, ops) =
        (client.stage(&[]).unwrap(), Vec::from_iter(notes[50..].iter().map(|it| it.op())));
    rig.run(client.open().unwrap().loads().add(load, 0, None, &ops)).unwrap();
    client.publish(load, Provenance::default()).unwrap();
    client.assert_finds(None, &keys);
}

#[test]
fn an_abort_a_crash_and_neglect_each_leave_nothing() {
    let endings: [fn(&Rig, u64); 3] = [
        |rig, load| rig.books().abort(load).unwrap(),
        |rig, _| rig.lose_power_and_start(),
        |rig, _| rig.sleep(61_000),
    ];
    for end in endings {
        let rig = Rig::new(&[SMALL, &["loads.idle_timeout=1m"]].concat());
        let load = rig.books().stage(&chunks(&numbered(0..400, 1000))).unwrap();
        assert!(!rig.set_files().is_empty());
        end(&rig, load);
        assert_eq!(code(rig.books().publish(load, Provenance::default())), ErrorCode::NotFound);
        rig.books().assert_shows(None, &[]);
        assert!(rig.set_files().is_empty());
    }
}

#[test]
fn chunks_come_in_order_may_be_repeated_and_have_a_limit() {
    let rig = Rig::new(&["loads.max_staged_bytes=1MiB"]);
    let (books, first, other) = (rig.books(), numbered(0..3, 10), numbered(3..6, 10));
    let load = books.stage(&[&first]).unwrap();
    assert_eq!(books.add(load, 0, &first).unwrap().chunks, 1);
    assert_eq!(code(books.add(load, 0, &other)), ErrorCode::InvalidArgument);
    assert_eq!(code(books.add(load, 2, &other)), ErrorCode::PredecessorFailed);
    let (collection, claimed) = (books.open().unwrap(), Some(chunk_checksum(&puts(&first))));
    let garbled = rig.run(collection.loads().add(load, 1, claimed, &puts(&other)));
    assert_eq!(code(garbled), ErrorCode::InvalidArgument);
    assert_eq!(code(books.add(load, 1, &numbered(0..1100, 1000))), ErrorCode::LimitExceeded);
    books.publish(load, Provenance::default()).unwrap();
    books.assert_shows(None, &first);
}

#[test]
fn writes_and_flushes_do_not_wait_for_a_load() {
    let rig = Rig::new(SMALL);
    let (books, loaded) = (rig.books(), numbered(0..10, 10));
    let (load, collection) = (books.stage(&[&loaded]).unwrap(), books.open().unwrap());
    rig.world.stall(Lane::Bulk);
    collection.loads().attempt(load, (Provenance::default(), "")).unwrap();
    books.put("k00001", "streamed");
    books.flush().unwrap();
    books.assert_shows(None, &rows(&[("k00001", "streamed")]));
    rig.world.release();
    books.publish(load, Provenance::default()).unwrap();
    books.assert_shows(None, &loaded);
}

#[test]
fn a_load_that_is_sent_again_while_it_waits_at_its_barrier_appears_once() {
    let rig = Rig::new(&[]);
    let (books, loaded) = (rig.books(), numbered(0..10, 10));
    let [first, again] = [(); 2].map(|()| books.stage(&[&loaded]).unwrap());
    let collection = books.open().unwrap();
    let attempts =
        [first, again].map(|load| collection.loads().attempt(load, (from(0, 1, 1), "")).unwrap());
    rig.sleep(1000);
    let barriers = attempts.iter().filter_map(|attempt| attempt.barrier());
    assert_eq!((barriers.count(), books.sets().len()), (1, 1));
    assert_eq!(books.positions(), [(1, 1)]);
}

#[test]
fn on_a_source_clock_a_load_appears_once_its_timestamp_is_closed() {
    let rig = Rig::new(&[]);
    let (feed, loaded) = (rig.create_on_source_clock("feed", 2), numbered(0..10, 10));
    let load = feed.stage(&[&loaded]).unwrap();
    assert_eq!(code(feed.publish(load, stamped(0, 20))), ErrorCode::NotReady);
    feed.send(&stamped(0, 30), &[Op::delete(b"k00009")]).unwrap();
    feed.send(&stamped(1, 19), &[Op::put(b"k00001", b"earlier")]).unwrap();
    feed.flush().unwrap();
    feed.assert_shows(None, &rows(&[("k00001", "earlier")]));

    feed.send(&stamped(1, 30), &[]).unwrap();
    feed.assert_shows(Some(Timestamp(20)), &loaded);
    feed.assert_shows(None, &loaded[..9]);
    assert_eq!(feed.publish(load, stamped(0, 20)).unwrap().commit_ts, Timestamp(20));
}

#[test]
fn a_load_that_a_later_batch_overtakes_keeps_its_seqs() {
    let rig = Rig::new(&[]);
    let feed = rig.create_on_source_clock("feed", 2);
    feed.send(&stamped(0, 10), &[]).unwrap();
    let load = feed.stage(&[&numbered(0..10, 10)]).unwrap();
    assert_eq!(code(feed.publish(load, stamped(0, 20))), ErrorCode::NotReady);
    feed.send(&stamped(0, 30), &[]).unwrap();
    feed.send(&stamped(1, 30), &[]).unwrap();
    feed.publish(load, stamped(0, 20)).unwrap();
    for _ in 0..3 {
        for seq in 9..=30 {
            let answer = feed.send(&stamped(0, seq), &[]).map(|it| it.duplicate);
            let is_stored = (10..=20).contains(&seq) || seq == 30;
            let expected = if is_stored { Ok(true) } else { Err(ErrorCode::OutOfOrder) };
            assert_eq!(answer.map_err(|it| it.code()), expected, "{seq}");
        }
        rig.lose_power_and_start();
        feed.flush().unwrap();
    }
}

#[test]
fn a_loaded_document_expires_with_no_further_write() {
    let rig = Rig::new(&[]);
    let (books, expiry) = (rig.books(), Expiry::After(Duration::from_secs(5)));
    let put = [Op::new(b"k", Action::Put { body: b"v", vector: None, expiry })];
    let load = books.stage(&[]).unwrap();
    rig.run(books.open().unwrap().loads().add(load, 0, None, &put)).unwrap();
    books.publish(load, Provenance::default()).unwrap();
    books.assert_shows(None, &rows(&[("k", "v")]));
    rig.sleep(5100);
    books.assert_shows(None, &[]);
}

#[test]
fn a_load_supersedes_a_batch_that_shares_its_timestamp() {
    let rig = Rig::new(&[]);
    let (feed, loaded) = (rig.create_on_source_clock("feed", 2), numbered(0..3, 10));
    feed.send(&stamped(1, 20), &[Op::put(b"k00001", b"streamed")]).unwrap();
    feed.publish(feed.stage(&[&loaded]).unwrap(), stamped(0, 20)).unwrap();
    feed.assert_shows(None, &loaded);
}

#[test]
fn an_abort_does_not_deny_a_load_whose_swap_is_in_doubt() {
    let rig = Rig::new(&[]);
    let (books, loaded) = (rig.books(), numbered(0..3, 10));
    let (load, collection) = (books.stage(&[&loaded]).unwrap(), books.open().unwrap());
    rig.world.hold(|access| access.is(Call::Rename, "catalog"));
    collection.loads().attempt(load, (Provenance::default(), "")).unwrap();
    rig.sleep(100);
    let aborted = rig.begin(async move { collection.loads().abort(load).await });
    rig.sleep(1);
    rig.world.fail_next(Failure::After, |access| access.is(Call::Rename, "catalog"));
    rig.world.fail_next(Failure::Before, |access| access.is(Call::ReadFile, "catalog"));
    rig.world.release();
    rig.sleep(1000);
    assert_eq!(code(aborted.take().unwrap()), ErrorCode::OutcomeUnknown);
    books.assert_shows(None, &loaded);
}

#[test]
fn a_read_that_waits_for_a_load_sees_nothing_that_expired_before_it_came() {
    let rig = Rig::new(&[]);
    let (books, expiry) = (rig.books(), Expiry::After(Duration::from_millis(500)));
    let put = [Op::new(b"k", Action::Put { body: b"v", vector: None, expiry })];
    let (load, collection) = (books.stage(&[]).unwrap(), books.open().unwrap());
    rig.run(collection.loads().add(load, 0, None, &put)).unwrap();
    rig.world.hold(|access| access.is(Call::Rename, "catalog"));
    collection.loads().attempt(load, (Provenance::default(), "")).unwrap();
    rig.sleep(1000);
    let deadline = rig.node().deadline();
    let read = rig.begin(async move {
        collection.snapshot(&esker_model::ReadOptions::default(), None, deadline).await
    });
    rig.sleep(1);
    rig.world.release();
    rig.sleep(100);
    assert_eq!(books.scan(&read.take().unwrap().unwrap(), false).unwrap(), []);
}
