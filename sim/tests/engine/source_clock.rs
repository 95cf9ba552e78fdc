//! A collection that keeps its source's timestamps shows only what every partition has closed.

use std::time::Duration;

use esker_model::{
    Action, CollectionOptions, ErrorCode, Expiry, KeyRange, Moment, Op, Provenance, ReadOptions,
    Retention, Timestamp, Write,
};
use fastrand::Rng;

use crate::{
    rig::{Case, Rig, code, numbered, rows},
    streams::{from, puts, stamped},
};

const FEED: &str = "feed";

#[test]
fn every_interleaving_of_the_partitions_gives_the_same_snapshots() {
    let (all, more) = (KeyRange::all(), |seq, commit_ts| Provenance {
        commit_ts: Some(Timestamp(commit_ts)),
        more: true,
        ..from(0, 1, seq)
    });
    let script = [
        vec![
            (more(1, 10), vec![Op::put(b"a", b"0, first"), Op::put(b"b", b"0, first")]),
            (stamped(0, 10), vec![Op::put(b"b", b"0, second")]),
            (stamped(0, 20), vec![Op::put(b"c", b"0")]),
            (stamped(0, 30), vec![]),
        ],
        vec![
            (stamped(1, 10), vec![Op::put(b"a", b"1")]),
            (stamped(1, 20), vec![Op::delete_range(&all), Op::put(b"d", b"1")]),
            (stamped(1, 31), vec![Op::put(b"open", b"1")]),
        ],
        vec![(stamped(2, 20), vec![Op::put(b"e", b"2")]), (stamped(2, 30), vec![Op::delete(b"d")])],
    ];
    for seed in 0..40 {
        let (_case, rig, mut rng) = (Case(seed), Rig::new(&[]), Rng::with_seed(seed));
        let (feed, mut left) = (rig.create_on_source_clock(FEED, 3), script.clone());
        while let Some(batches) =
            rng.choice(Vec::from_iter(left.iter_mut().filter(|it| !it.is_empty())))
        {
            let (provenance, ops) = batches.remove(0);
            assert!(!feed.send(&provenance, &ops).unwrap().duplicate);
            match rng.u8(..6) {
                0 => feed.flush().unwrap(),
                1 => rig.lose_power_and_start(),
                2 => rig.restart(),
                _ => {}
            }
        }
        feed.assert_shows(Some(Timestamp(9)), &[]);
        feed.assert_shows(Some(Timestamp(19)), &rows(&[("a", "1"), ("b", "0, second")]));
        feed.assert_shows(Some(Timestamp(20)), &rows(&[("d", "1"), ("e", "2")]));
        feed.assert_shows(None, &rows(&[("e", "2")]));
        assert_eq!(feed.status().waiting_for, Some(vec![0, 2]));
    }
}

#[test]
fn a_new_batch_at_a_closed_timestamp_is_refused_and_a_repeat_is_not() {
    let rig = Rig::new(&[]);
    let feed = rig.create_on_source_clock(FEED, 2);
    feed.send(&stamped(0, 10), &[Op::put(b"a", b"1")]).unwrap();
    rig.restart();
    let new = Provenance { commit_ts: Some(Timestamp(10)), ..from(0, 1, 11) };
    assert_eq!(code(feed.send(&new, &[])), ErrorCode::CommitTsTooOld);
    assert!(feed.send(&stamped(0, 10), &[Op::put(b"a", b"2")]).unwrap().duplicate);
    assert_eq!(code(feed.snapshot(Some(Timestamp(10)))), ErrorCode::NotReady);
    feed.send(&stamped(1, 10), &[]).unwrap();
    feed.assert_shows(None, &rows(&[("a", "1")]));
}

#[test]
fn what_would_depend_on_arrival_or_on_the_server_clock_is_refused() {
    let rig = Rig::new(&[]);
    let feed = rig.create_on_source_clock(FEED, 2);
    let expiry = Expiry::After(Duration::from_secs(1));
    for op in [
        Op::patch(b"k", b"{}"),
        Op::delete_where("vector IS NULL"),
        Op::crdt(b"k", br#"{"increment":1}"#),
        Op { if_version: Some(Timestamp::ZERO), ..Op::delete(b"k") },
        Op::new(b"k", Action::Put { body: b"", vector: None, expiry }),
    ] {
        assert_eq!(code(feed.send(&stamped(0, 1), &[op])), ErrorCode::InvalidArgument, "{op:?}");
    }
    for provenance in [from(0, 1, 1), stamped(2, 1), Provenance { source: None, ..stamped(0, 1) }] {
        assert_eq!(code(feed.send(&provenance, &[])), ErrorCode::InvalidArgument);
    }
    assert_eq!(code(rig.books().send(&stamped(0, 1), &[])), ErrorCode::InvalidArgument);
}

#[test]
fn a_partition_that_runs_ahead_is_refused_at_once_and_the_one_behind_is_not() {
    let rig = Rig::new(&["memory.budget=1MiB"]);
    let feed = rig.create_on_source_clock(FEED, 2);
    let all = numbered(0..1000, 8000);
    let is_taken = |&place: &usize| {
        let began = rig.world.now();
        let outcome = feed.send(&stamped(0, 10 + place as u64), &puts(&all[place..=place]));
        assert!(rig.world.now() < began.saturating_add(Duration::from_millis(100)));
        outcome.inspect_err(|error| assert_eq!(error.code(), ErrorCode::Backpressure)).is_ok()
    };
    let taken = (0..all.len()).take_while(is_taken).count();
    assert!((2..128).contains(&taken), "{taken} were taken");

    feed.send(&stamped(0, 5000), &[]).unwrap();
    feed.send(&stamped(1, 1), &puts(&all[taken..=taken])).unwrap();
    rig.lose_power_and_start();
    feed.send(&stamped(1, 5000), &[]).unwrap();
    feed.assert_shows(None, &all[..=taken]);
    assert_eq!(feed.status().waiting_bytes, 0);
}

#[test]
fn a_batch_is_not_called_visible_because_its_collection_closed() {
    let rig = Rig::new(&[]);
    let (feed, provenance) = (rig.create_on_source_clock(FEED, 2).open().unwrap(), stamped(0, 10));
    let write = Write { who: "", ops: &[Op::put(b"k", b"v")], provenance: Some(&provenance) };
    let ticket = rig.run(feed.write(write, rig.node().deadline())).unwrap();
    let visible = rig.begin(feed.visible(ticket, rig.node().deadline()));
    rig.run(rig.node().stop());
    rig.sleep(1);
    assert_eq!(code(visible.take().unwrap()), ErrorCode::NotYetVisible);
}

#[test]
fn server_time_finds_snapshots_and_moves_the_horizon() {
    let rig = Rig::new(&["retention.tombstone_grace=0s"]);
    let options = CollectionOptions::default().retention(Retention::For(Duration::from_secs(150)));
    let feed = rig.create_with(FEED, &options.source_clock(1));
    let mut moments = Vec::new();
    for commit_ts in [10, 20, 30] {
        let provenance = Provenance { source: None, ..stamped(0, commit_ts) };
        feed.send(&provenance, &[Op::put(b"k", commit_ts.to_string().as_bytes())]).unwrap();
        moments.push(ReadOptions::as_of(Moment::ServerTime(rig.world.now().0)));
        rig.world.set_clock_forward(Duration::from_mins(1));
    }
    let snapshots = || {
        let at = |moment| feed.snapshot_for(moment, None).map(|snapshot| snapshot.at().0);
        Vec::from_iter(moments.iter().map(|moment| at(moment).map_err(|error| error.code())))
    };
    assert_eq!(snapshots(), [Ok(10), Ok(20), Ok(30)]);
    rig.lose_power_and_start();
    feed.compact(None).unwrap();
    assert_eq!(snapshots(), [Ok(10), Ok(20), Ok(30)]);

    rig.world.set_clock_forward(Duration::from_mins(1));
    feed.compact(None).unwrap();
    assert_eq!(snapshots(), [Err(ErrorCode::SnapshotTooOld), Ok(20), Ok(30)]);
}

#[test]
fn a_silent_partition_holds_back_no_other_collection() {
    let rig = Rig::new(&["memory.budget=1MiB"]);
    let (feed, large) = (rig.create_on_source_clock("feed", 2), "x".repeat(2 << 20));
    feed.send(&stamped(0, 10), &[Op::put(b"k", large.as_bytes())]).unwrap();
    rig.books().put("a", "1");

    let (other, put) = (rig.create_on_source_clock("other", 2), [Op::put(b"k", b"v")]);
    other.send(&stamped(0, 10), &put).unwrap();
    assert_eq!(code(other.send(&stamped(0, 11), &put)), ErrorCode::Backpressure);
    other.send(&stamped(1, 10), &put).unwrap();
    other.assert_shows(None, &rows(&[("k", "v")]));
}
