//! While one modality is held back, reads that use it wait or show the older snapshot. Others go on.

use std::time::Duration;

use esker_io::Lane;
use esker_model::{Consistency, ErrorCode, Indexes, Op, ReadOptions, Scan, Timestamp};

use crate::{
    documents::{NOTES, Note, by_text, filtered, near, plain_notes},
    rig::{Case, Client, Rig, code},
};

/// A batch of this many is too large to be indexed on the core.
const LARGE: usize = 200;

struct Held {
    modality: &'static str,
    /// When "a" was written, which both modalities have.
    before: Timestamp,
}

fn with_each_held_back(test: impl Fn(Client<'_>, Held)) {
    for (lane, modality) in
        [(Lane::Semantic, "semantic_search"), (Lane::Metadata, "metadata_search")]
    {
        let (_case, rig) = (Case(lane), Rig::new(&["net.default_timeout=1s"]));
        let notes = rig.create_notes(NOTES);
        let before = notes.put_notes(&[Note::plain("a")]);
        rig.sleep(100);
        rig.world.stall(lane);
        test(notes, Held { modality, before });
    }
}

/// Gives its timestamp, and the keys that are there after it.
fn write_large_batch(notes: Client<'_>) -> (Timestamp, Vec<String>) {
    let (batch, keys) = plain_notes("k", LARGE);
    let written = notes.put_notes(&batch);
    notes.rig.sleep(10);
    (written, [vec!["a".into()], keys].concat())
}

fn present(consistency: Consistency) -> ReadOptions {
    ReadOptions { consistency, ..ReadOptions::default() }
}

#[test]
fn a_read_that_need_not_wait_shows_the_older_snapshot_in_both() {
    with_each_held_back(|notes, Held { modality, before }| {
        let (written, _) = write_large_batch(notes);
        let status = notes.status();
        assert_eq!((status.safe_ts, status.applied_ts.len()), (before, 2));
        for (name, applied) in status.applied_ts {
            assert_eq!(applied, if name == modality { before } else { written });
        }
        let lenient = [Consistency::BestEffort, Consistency::Bounded(Duration::from_secs(1))];
        for options in lenient.map(present).into_iter().chain([ReadOptions::as_of(before)]) {
            let snapshot = notes.open().unwrap().try_snapshot(&options, None).unwrap().unwrap();
            assert_eq!(snapshot.at(), before);
            notes.assert_finds_in(&snapshot, &["a"]);
        }
    });
}

#[test]
fn a_read_that_must_see_the_batch_is_never_served_from_before_it() {
    with_each_held_back(|notes, Held { modality, .. }| {
        let (written, _) = write_large_batch(notes);
        for options in [
            present(Consistency::Strict),
            present(Consistency::Bounded(Duration::from_millis(50))),
            ReadOptions::as_of(written),
            ReadOptions { at_least: Some(written.into()), ..present(Consistency::BestEffort) },
        ] {
            let error = notes.snapshot_for(&options, None).err().unwrap();
            assert_eq!(error.code(), ErrorCode::NotReady);
            assert!(error.message().contains(modality), "{error}");
        }
    });
}

#[test]
fn a_strict_read_waits_only_for_the_indexes_that_it_uses() {
    with_each_held_back(|notes, Held { modality, .. }| {
        let (written, keys) = write_large_batch(notes);
        let (collection, strict) = (notes.open().unwrap(), ReadOptions::default());
        let (metadata, semantic) = ("metadata_search", "semantic_search");
        for (scan, used) in [
            (Scan::default(), &[][..]),
            (filtered("n = 1"), &[metadata]),
            (by_text("word"), &[metadata]),
            (near([1.0, 0.0], true), &[semantic]),
            (filtered("vector IS NOT NULL"), &[metadata, semantic]),
            (
                Scan { filter: Some("n = 1".into()), ..near([1.0, 0.0], true) },
                &[metadata, semantic],
            ),
        ] {
            let (_case, scan) = (Case(scan.clone()), Scan { limit: 1000, ..scan });
            let snapshot = collection.try_snapshot(strict.using(scan.indexes()), None).unwrap();
            assert_eq!(snapshot.is_none(), used.contains(&modality));
            let Some(snapshot) = snapshot else { continue };
            assert_eq!(snapshot.at(), written);
            let count = move |access| {
                let mut count = 0;
                let counted = snapshot.scan(&scan, access, |_, _| {
                    count += 1;
                    Ok(())
                });
                counted.map(|_| count)
            };
            assert_eq!(notes.rig.run(collection.read(count)), Ok(keys.len()));
        }
    });
}

#[test]
fn puts_are_held_back_until_an_index_has_caught_up_and_deletes_are_not() {
    with_each_held_back(|notes, _| {
        let body = format!(r#"{{"text":"{}"}}"#, "word ".repeat(20_000));
        let put = |number: usize| notes.write(&[Op::put(&number.to_be_bytes(), body.as_bytes())]);
        let refusal = (0..20).find_map(|number| put(number).err()).expect("none was held back");
        assert_eq!(refusal.code(), ErrorCode::Backpressure);
        assert!(refusal.message().contains("indexes"), "{refusal}");

        let deleted = notes.write(&[Op::delete(b"a")]).unwrap();
        let strict = ReadOptions::default();
        let rows = notes.open().unwrap().try_snapshot(strict.using(Indexes::NONE), None);
        assert_eq!(rows.unwrap().unwrap().at(), deleted);
        notes.rig.world.release();
        put(20).unwrap();
    });
}

#[test]
fn a_strict_read_waits_and_then_shows_the_whole_batch() {
    with_each_held_back(|notes, _| {
        let (written, keys) = write_large_batch(notes);
        let (rig, collection, deadline) =
            (notes.rig, notes.open().unwrap(), notes.rig.node().deadline());
        let read =
            rig.begin(
                async move { collection.snapshot(&ReadOptions::default(), None, deadline).await },
            );
        rig.sleep(500);
        assert!(read.borrow().is_none());

        rig.world.release();
        rig.sleep(10);
        let snapshot = read.take().unwrap().unwrap();
        assert_eq!(snapshot.at(), written);
        notes.assert_finds_in(&snapshot, &keys);
    });
}

#[test]
fn a_write_until_visible_times_out_and_is_durable_all_the_same() {
    with_each_held_back(|notes, _| {
        let (rig, (batch, keys)) = (notes.rig, plain_notes("k", LARGE));
        let (ops, collection) = (Vec::from_iter(batch.iter().map(Note::op)), notes.open().unwrap());
        let ticket = rig.run(collection.write(&ops, rig.node().deadline())).unwrap();
        let error = rig.run(collection.visible(ticket.clone(), rig.node().deadline())).unwrap_err();
        let written = ticket.outcome().unwrap().unwrap();
        assert_eq!(error.code(), ErrorCode::NotYetVisible);
        assert!(
            error.message().contains(&format!("durable all the same, at {written}")),
            "{error}"
        );

        drop(collection);
        rig.lose_power_and_start();
        notes.assert_finds(None, &[vec!["a".into()], keys].concat());
    });
}

#[test]
fn a_write_until_visible_succeeds_when_its_collection_closes() {
    with_each_held_back(|notes, _| {
        let (rig, batch) = (notes.rig, plain_notes("k", LARGE).0);
        let (ops, collection) = (Vec::from_iter(batch.iter().map(Note::op)), notes.open().unwrap());
        let ticket = rig.run(collection.write(&ops, rig.node().deadline())).unwrap();
        let visible = rig.begin(collection.visible(ticket.clone(), rig.node().deadline()));
        rig.sleep(10);
        let node = rig.node();
        rig.begin(async move { node.stop().await });
        rig.sleep(10);
        rig.world.release();
        rig.sleep(10);
        assert_eq!(visible.take(), Some(Ok(ticket.tentative_ts().unwrap())));
    });
}

#[test]
fn a_flush_and_a_merge_show_nothing_early_and_lose_nothing() {
    with_each_held_back(|notes, Held { before, .. }| {
        let (written, keys) = write_large_batch(notes);
        notes.compact(None).unwrap();
        let snapshot = notes.snapshot_for(&present(Consistency::BestEffort), None).unwrap();
        assert!([before, written].contains(&snapshot.at()));
        notes.assert_finds_in(&snapshot, if snapshot.at() == before { &keys[..1] } else { &keys });

        notes.compact(Some(written)).unwrap();
        assert_eq!(code(notes.snapshot(Some(before))), ErrorCode::SnapshotTooOld);
        notes.assert_finds(None, &keys);
    });
}

#[test]
fn a_modality_that_a_write_does_not_touch_advances_all_the_same() {
    let rig = Rig::new(&[]);
    let notes = rig.create_notes(NOTES);
    let written = notes.put("a", "{}");
    assert_eq!(notes.snapshot(None).unwrap().at(), written);
    assert_eq!(Vec::from_iter(notes.status().applied_ts.into_values()), [written; 2]);
}
