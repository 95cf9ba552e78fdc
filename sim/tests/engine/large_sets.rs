//! A change to a large set is stored by itself, and every snapshot shows the whole set all the same.

use std::{collections::BTreeSet, time::Duration};

use esker_model::{
    Action, Author, CollectionOptions, Expiry, Field, FieldKind, KeyRange, Op, Provenance, Result,
    Timestamp,
};
use fastrand::Rng;
use serde_json::json;

use crate::{
    places::{MERGE_ON_REQUEST, in_every_place},
    rig::{Case, Client, Rig, Row},
    streams::{from, stamped},
};

type Members = BTreeSet<String>;

fn members(count: usize) -> Members {
    (0..count).map(|number| format!("m\"{number}")).collect()
}

fn shown(set: &Members) -> [Row; 1] {
    [("s".into(), json!({"set": set}).to_string())]
}

fn change(books: Client<'_>, verb: &str, members: &Members, expiry: Expiry) -> Result<Timestamp> {
    let json = json!({verb: members}).to_string();
    books.write(&[Op::new(b"s", Action::Crdt { op: json.as_bytes(), expiry })])
}

fn add(books: Client<'_>, set: &mut Members, member: &str) -> Timestamp {
    set.insert(member.into());
    change(books, "add", &[member.into()].into(), Expiry::Never).unwrap()
}

fn versions(books: Client<'_>) -> u64 {
    books.status().sets.iter().map(|set| set.versions).sum()
}

#[test]
fn an_add_takes_little_room_wherever_the_set_is() {
    in_every_place(|books, place| {
        let mut set = members(1000);
        change(books, "add", &set, Expiry::Never).unwrap();
        let (first, then) = (add(books, &mut set, "first"), set.clone());
        books.move_to(place);
        let before = books.status().delta_bytes;
        (0..10).for_each(|number| _ = add(books, &mut set, &format!("more{number}")));
        assert!(books.status().delta_bytes < before + 20_000);
        books.assert_shows(None, &shown(&set));
        books.assert_shows(Some(first), &shown(&then));
    });
}

#[test]
fn every_snapshot_is_right_through_flushes_compactions_and_crashes() {
    for seed in 0..4 {
        let (_case, rig) = (Case(seed), Rig::with_seed(seed, MERGE_ON_REQUEST));
        let (books, mut rng, mut set) = (rig.books(), Rng::with_seed(seed), members(200));
        let mut snapshots = vec![(change(books, "add", &set, Expiry::Never).unwrap(), set.clone())];
        for _ in 0..100 {
            let some = Members::from_iter((0..2).map(|_| format!("m\"{}", rng.usize(190..210))));
            let verb = if rng.bool() { "add" } else { "remove" };
            set = if verb == "add" { &set | &some } else { &set - &some };
            snapshots.push((change(books, verb, &some, Expiry::Never).unwrap(), set.clone()));
            match rng.u8(..12) {
                0 | 1 => books.flush().unwrap(),
                2 => rig.lose_power_and_start(),
                3 | 4 => {
                    snapshots.drain(..rng.usize(..snapshots.len()));
                    books.compact(Some(snapshots[0].0)).unwrap();
                }
                _ => {}
            }
            for (at, then) in [&snapshots[0], rng.choice(&snapshots).unwrap()] {
                books.assert_shows(Some(*at), &shown(then));
            }
        }
        books.compact(Some(rig.world.now())).unwrap();
        books.assert_shows(None, &shown(&set));
        assert!(versions(books) < 15, "no whole version has been written again");
    }
}

/// A base in one set of the collection, and partial versions in two more.
fn spread(settings: &[&str], expiry: Expiry) -> (Rig, Members) {
    let rig = Rig::new(&[&["merge.enabled=false"], settings].concat());
    let (books, mut set) = (rig.books(), members(1000));
    change(books, "add", &set, expiry).unwrap();
    for member in ["a", "b"] {
        books.flush().unwrap();
        add(books, &mut set, member);
    }
    books.compact(Some(rig.world.now())).unwrap();
    assert_eq!(versions(books), 3);
    (rig, set)
}

#[test]
fn what_a_change_rests_on_goes_when_the_set_is_deleted() {
    let all = KeyRange::all();
    for delete in [Op::delete(b"s"), Op::delete_range(&all)] {
        let (rig, _) = spread(&["retention.tombstone_grace=0s"], Expiry::Never);
        let (books, mut fresh) = (rig.books(), Members::new());
        books.write(&[delete]).unwrap();
        add(books, &mut fresh, "new");
        books.compact(Some(rig.world.now())).unwrap();
        books.assert_shows(None, &shown(&fresh));
        assert_eq!(versions(books), 1);
    }
}

#[test]
fn an_expired_set_can_be_revived_by_a_replica_until_its_grace_is_over() {
    let (grace, expiry) = (["retention.tombstone_grace=1m"], Expiry::After(Duration::from_secs(5)));
    for is_revived in [true, false] {
        let (rig, mut set) = spread(&grace, expiry);
        let (books, in_time) = (rig.books(), rig.world.now());
        rig.sleep(if is_revived { 10_000 } else { 100_000 });
        books.compact(Some(rig.world.now())).unwrap();
        books.assert_shows(None, &[]);
        if !is_revived {
            assert_eq!(versions(books), 0);
            continue;
        }
        // It is a life of its own, which began in time to be read as one with the first.
        let author = Some(Author { clock: in_time.next(in_time), origin: "far".into() });
        let expiry = Expiry::After(Duration::from_hours(1));
        let op = Op::new(b"s", Action::Crdt { op: br#"{"add":["late"]}"#, expiry });
        books.send(&Provenance { author, ..Provenance::default() }, &[op]).unwrap();
        set.insert("late".into());
        books.assert_shows(None, &shown(&set));
    }
}

#[test]
fn on_a_source_clock_several_batches_of_a_commit_may_change_one_set() {
    let rig = Rig::new(&[]);
    let (feed, mut set) = (rig.create_on_source_clock("feed", 1), members(1000));
    let open = Provenance { commit_ts: Some(Timestamp(30)), more: true, ..from(0, 1, 29) };
    let whole = json!({"add": set}).to_string();
    feed.send(&stamped(0, 10), &[Op::crdt(b"s", whole.as_bytes())]).unwrap();
    for (provenance, member) in
        [(stamped(0, 20), "a"), (open, "b"), (stamped(0, 30), "c"), (stamped(0, 40), "d")]
    {
        let json = json!({"add": [member]}).to_string();
        feed.send(&provenance, &[Op::crdt(b"s", json.as_bytes())]).unwrap();
        set.insert(member.into());
        rig.lose_power_and_start();
    }
    feed.assert_shows(None, &shown(&set));
}

#[test]
fn a_batch_may_delete_by_filter_and_change_a_large_set() {
    let rig = Rig::new(&[]);
    let options = CollectionOptions::default().field(Field::new("n", FieldKind::Int));
    let (items, mut set) = (rig.create_with("items", &options), members(500));
    change(items, "add", &set, Expiry::Never).unwrap();
    items.put("doomed", r#"{"n":20}"#);
    let adding = Op::new(b"s", Action::Crdt { op: br#"{"add":["new"]}"#, expiry: Expiry::Never });
    items.write(&[Op::delete_where("n > 13"), adding]).unwrap();
    set.insert("new".into());
    items.assert_shows(None, &shown(&set));
}
