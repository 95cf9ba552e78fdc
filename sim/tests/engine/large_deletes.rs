//! A batch whose filters match too many keys for memory is written as sets, and is a commit like any other.

use std::{cell::Cell, rc::Rc};

use esker_engine::Past;
use esker_io::Lane;
use esker_model::{
    Ack, Author, Change, ChangeQuery, CollectionOptions, Commit, ErrorCode, KeyRange, Op,
    Provenance, Result, Timestamp, Write,
};
use esker_sim::{Call, Failure};

use crate::{
    rig::{Case, Client, Rig, Row, code, write},
    streams::{from, puts, stamped},
};

const ITEMS: &str = "items";
const ROWS: usize = 3000;
/// Under this, the batch makes several sets. Under the default, it stays in memory.
const SMALL_DELTAS: &[&str] = &["flush.bytes=128KiB", "merge.enabled=false"];
/// The 2,400 with `n < 8`, less 80 and 20 that a range takes first, less one and plus two by name.
const DELETED: u64 = 2301;

fn options() -> CollectionOptions {
    CollectionOptions::default().field("n:int".parse().unwrap())
}

fn stored() -> Vec<Row> {
    (0..ROWS)
        .map(|number| (format!("k{number:04}"), format!(r#"{{"n":{}}}"#, number % 10)))
        .collect()
}

/// Some rows are in a set, and the others in the delta.
fn filled(settings: &[&str]) -> Rig {
    let (rig, rows) = (Rig::new(settings), stored());
    let items = rig.create_with(ITEMS, &options());
    items.put_all(&rows[100..]).unwrap();
    items.flush().unwrap();
    items.put_all(&rows[..100]).unwrap();
    rig
}

fn send_batch(items: Client<'_>, provenance: &Provenance) -> Result<Ack> {
    let ranges = ["k01", "k03"].map(KeyRange::prefix);
    let ops = [
        Op::put(b"k0001", br#"{"n":9}"#),
        Op::put(b"new", br#"{"n":1}"#),
        Op::patch(b"k0008", br#"{"n":0}"#),
        Op::delete_range(&ranges[0]),
        Op::delete_where("n < 6"),
        Op::delete_range(&ranges[1]),
        Op::delete_where("n < 8"),
        Op::put(b"k2002", br#"{"n":2}"#),
        Op::patch(b"k2003", br#"{"m":1}"#),
        Op::put(b"k0300", br#"{"n":0}"#),
        Op::crdt(b"z", br#"{"increment":1}"#),
    ];
    items.send(provenance, &ops)
}

fn left() -> Vec<Row> {
    let is_spared = |(key, body): &Row| {
        body.contains(['8', '9']) && !["k01", "k03", "k0008"].iter().any(|it| key.starts_with(it))
    };
    let mut rows = Vec::from_iter(stored().into_iter().filter(is_spared));
    rows.extend(crate::rig::rows(&[
        ("k0001", r#"{"n":9}"#),
        ("k0300", r#"{"n":0}"#),
        ("k2002", r#"{"n":2}"#),
        ("k2003", r#"{"m":1}"#),
        ("z", r#"{"counter":1}"#),
    ]));
    rows.sort();
    rows
}

fn count(items: Client<'_>) -> usize {
    items.count_in(&items.snapshot(None).unwrap(), None).unwrap() as usize
}

/// The one commit at `at`, as the feed gives it. A counter's change names its collection.
fn commit_at(items: Client<'_>, at: Timestamp) -> (Author, Vec<Change>) {
    let (node, name) = (items.rig.node(), ITEMS.parse().unwrap());
    let placement = &node.host.locate(&name).unwrap();
    let past = Past { shard: node.shard_of(&name), placement, deadline: node.deadline() };
    let mut query = ChangeQuery::default();
    query.after = Some(at.previous().into());
    let commits = items.rig.run(past.changes(query)).unwrap().commits;
    let [Commit { author, mut changes, more: false, .. }] = <[_; 1]>::try_from(commits).unwrap()
    else {
        panic!("the commit was split");
    };
    assert!(matches!(changes.pop(), Some(Change::Crdt { .. })));
    (author, changes)
}

#[test]
fn it_means_what_it_means_in_memory() {
    let feeds = [&[][..], SMALL_DELTAS].map(|settings| {
        let (_case, rig) = (Case(settings), filled(settings));
        let items = rig.client(ITEMS);
        // An author from the future makes the collection sign its own commits.
        let ahead = Author {
            clock: Timestamp(rig.world.now().0 + 1_000_000_000_000),
            origin: "far".into(),
        };
        let copy = Provenance { author: Some(ahead.clone()), ..Provenance::default() };
        items.send(&copy, &[Op::delete(b"absent")]).unwrap();

        let first = Provenance { id: items.first_try(7, 1).id, ..from(0, 1, 5) };
        let ack = send_batch(items, &first).unwrap();
        assert_eq!(ack.deleted, Some(DELETED));
        assert_eq!(items.status().written.load_bytes > 0, settings == SMALL_DELTAS);
        let (author, changes) = commit_at(items, ack.commit_ts);
        assert!(author > ahead);
        for _ in 0..2 {
            assert_eq!(send_batch(items, &items.second_try(&first)), Ok(ack));
            assert!(send_batch(items, &from(0, 1, 5)).unwrap().duplicate);
            assert_eq!(code(items.send(&from(0, 1, 4), &[])), ErrorCode::OutOfOrder);
            items.assert_shows(None, &left());
            assert_eq!(items.count_in(&items.snapshot(None).unwrap(), Some("n < 8")), Ok(2));
            rig.lose_power_and_start();
        }
        items.assert_shows(Some(ack.commit_ts.previous()), &stored());
        items.compact(Some(ack.commit_ts)).unwrap();
        items.assert_shows(None, &left());
        changes
    });
    assert!(feeds[0] == feeds[1] && feeds[0].len() > 2000);
}

#[test]
fn a_condition_that_fails_leaves_everything() {
    let rig = filled(SMALL_DELTAS);
    let create = Op { if_version: Some(Timestamp::ZERO), ..Op::put(b"k2000", b"{}") };
    let items = rig.client(ITEMS);
    assert_eq!(code(items.write(&[Op::delete_where("n < 8"), create])), ErrorCode::VersionConflict);
    assert_eq!((count(items), items.status().written.load_bytes), (ROWS, 0));
}

#[test]
fn later_writes_wait_for_it_and_reads_do_not() {
    let rig = filled(&[SMALL_DELTAS, &["net.default_timeout=1s"]].concat());
    let (items, node) = (rig.client(ITEMS), rig.node());
    let (first, delete) = (items.first_try(7, 1), [Op::delete_where("n < 8")]);
    let second = items.second_try(&first);
    rig.world.stall(Lane::Bulk);
    let collection = items.open().unwrap();
    let deleted = rig.begin(async move {
        let batch = Write::new(&delete, Some(&first));
        let ticket = collection.write(batch, node.deadline()).await.unwrap();
        ticket.ack(ticket.wait().await.unwrap())
    });
    rig.sleep(500);
    assert_eq!(count(items), ROWS);
    rig.books().put("other", "collection");
    assert_eq!(code(items.write(&[Op::delete(b"k0009")])), ErrorCode::Backpressure);
    assert_eq!(code(items.send(&second, &delete)), ErrorCode::OutcomeUnknown);

    let node = rig.node();
    let put =
        rig.begin(async move { write(&node, ITEMS, &[Op::put(b"late", br#"{"n":1}"#)]).await });
    rig.sleep(10);
    rig.world.release();
    rig.sleep(900);
    let ack = deleted.take().unwrap();
    assert!(ack.deleted == Some(2400) && put.take().unwrap().unwrap() > ack.commit_ts);
    assert_eq!((count(items), items.send(&second, &delete)), (601, Ok(ack)));
}

/// `disturb` plans the fault of a round, and gives what tells whether it has struck. Counts the rounds
/// that left nothing, and those that left all.
fn survives_each(
    disturb: impl Fn(&Rig, u64) -> Box<dyn Fn(&Rig) -> bool>,
    recover: fn(&Rig),
) -> [usize; 2] {
    let mut outcomes = [0; 2];
    for round in 0.. {
        let (_case, rig) = (Case(round), filled(SMALL_DELTAS));
        let items = rig.client(ITEMS);
        let first = Provenance { id: items.first_try(7, 1).id, ..from(0, 1, 5) };
        let second = items.second_try(&first);
        let has_struck = disturb(&rig, round);
        let outcome = send_batch(items, &first);
        if !has_struck(&rig) {
            break;
        }
        recover(&rig);
        let is_stored = count(items) != ROWS;
        assert_eq!(items.positions().len(), usize::from(is_stored));
        match outcome {
            Ok(_) => assert!(is_stored),
            Err(error) => assert!(!is_stored || error.code() == ErrorCode::OutcomeUnknown),
        }
        outcomes[usize::from(is_stored)] += 1;
        assert_eq!(send_batch(items, &second).unwrap().deleted, Some(DELETED));
        assert_eq!(items.scan(&items.snapshot(None).unwrap(), false), Ok(left()));
        rig.restart();
        assert_eq!(items.sets().len(), rig.set_files().len());
    }
    outcomes
}

#[test]
fn a_crash_at_any_step_leaves_all_or_nothing_and_a_retry_takes_effect_once() {
    let crash = |rig: &Rig, steps| -> Box<dyn Fn(&Rig) -> bool> {
        rig.world.crash_after(steps);
        Box::new(|rig| !rig.world.is_running())
    };
    // Only the last step leaves all, and a power loss may undo that one.
    let killed = survives_each(crash, Rig::kill_and_start);
    let powerless = survives_each(crash, Rig::lose_power_and_start);
    assert!(killed[0] > 5 && killed[1] > 0 && powerless[0] > 5, "{killed:?}, {powerless:?}");
}

#[test]
fn so_does_any_write_that_fails_after_taking_effect() {
    let fail = |rig: &Rig, number| -> Box<dyn Fn(&Rig) -> bool> {
        use Call::*;
        let seen = Rc::new(Cell::new(0));
        let counter = seen.clone();
        rig.world.fail_next(Failure::After, move |access| {
            !matches!(access.call, ReadFile | MapFile | Touch | ReadLog | ListDir | FreeBytes)
                && counter.replace(counter.get() + 1) == number
        });
        Box::new(move |_| seen.get() > number)
    };
    let outcomes = survives_each(fail, |rig| rig.sleep(3000));
    assert!(outcomes[0] > 5 && outcomes[1] > 0, "{outcomes:?}");
}

#[test]
fn on_a_source_clock_the_matches_must_fit_the_budget() {
    let rig = Rig::new(&["memory.collection_budget=1200KiB"]);
    let items = rig.create_with(ITEMS, &options().source_clock(1));
    for (at, rows) in (1..).zip(stored().chunks(500)) {
        items.send(&stamped(0, at), &puts(rows)).unwrap();
        items.flush().unwrap();
    }
    let refusal = items.send(&stamped(0, 10), &[Op::delete_where("n < 9")]).unwrap_err();
    assert!(refusal.code() == ErrorCode::LimitExceeded && refusal.message().contains("2400 keys"));
    let ack = items.send(&stamped(0, 10), &[Op::delete_where("n < 8")]).unwrap();
    assert_eq!((ack.deleted, count(items)), (Some(2400), 600));
}
