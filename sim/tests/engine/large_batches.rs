//! A batch that is too much work for one turn of its core takes several, and is still one commit.

use std::pin::pin;

use esker_model::{ErrorCode, Op, Provenance, Timestamp};
use futures_lite::future::poll_once;

use crate::{
    rig::{BOOKS, Case, Client, Rig, Row, code, numbered, write},
    streams::{from, puts, stamped},
};

/// Enough for three turns.
fn large() -> Vec<Row> {
    numbered(0..50, 100 << 10)
}

fn count(books: Client<'_>) -> u64 {
    books.count_in(&books.snapshot(None).unwrap(), None).unwrap()
}

/// Runs `meanwhile` when a part of a large batch is in the delta. Gives whether it was stored.
fn between_turns(meanwhile: impl Fn(&Rig)) -> bool {
    let (rig, rows) = (Rig::new(&[]), large());
    let (books, node, ops) = (rig.books(), rig.node(), puts(&rows));
    books.put("a", "before");
    let collection = books.open().unwrap();
    let before = collection.status().delta_bytes;
    let mut written = pin!(write(&node, BOOKS, &ops));
    while collection.status().delta_bytes == before {
        assert!(rig.run(poll_once(&mut written)).is_none());
        rig.sleep(1);
    }
    assert!(collection.status().delta_bytes < 3 << 20);
    drop(collection);
    meanwhile(&rig);
    let is_stored = rig.world.is_running() && rig.run(written).is_ok();
    rig.lose_power_and_start();
    let before = [("a".into(), "before".into())];
    books.assert_shows(None, &[&before[..], if is_stored { &rows[..] } else { &[] }].concat());
    is_stored
}

#[test]
fn reads_and_other_collections_go_on_between_its_turns() {
    assert!(between_turns(|rig| {
        assert_eq!((count(rig.books()), rig.books().get("k00000")), (1, Ok(None)));
        rig.create("other").put("k", "v");
        assert!(rig.books().open().unwrap().try_write(&[Op::delete(b"a")]).unwrap().is_none());
    }));
}

#[test]
fn neither_a_flush_nor_a_stop_nor_a_crash_cuts_it_in_two() {
    assert!(between_turns(|rig| {
        let collection = rig.books().open().unwrap();
        rig.begin(async move { collection.flush().await });
        rig.sleep(100);
    }));
    assert!(between_turns(|rig| {
        let node = rig.node();
        rig.begin(async move { node.stop().await });
        rig.sleep(100);
    }));
    assert!(!between_turns(|rig| {
        rig.sleep(100);
        rig.world.kill();
    }));
}

#[test]
fn many_patches_see_what_was_admitted_before_them_and_each_other() {
    let rig = Rig::new(&[]);
    let (books, keys) = (rig.books(), numbered(0..3000, 6));
    let with_body = |body: &str| Vec::from_iter(keys.iter().map(|it| (it.0.clone(), body.into())));
    books.put_all(&with_body(r#"{"a":1}"#)[..2000]).unwrap();
    books.flush().unwrap();
    books.put_all(&with_body(r#"{"a":1}"#)[2000..]).unwrap();
    let patches = |patch| keys.iter().map(move |it| Op::patch(it.0.as_bytes(), patch));
    let mut ops = Vec::from_iter(patches(br#"{"b":2}"#).chain(patches(br#"{"c":3}"#)));

    ops.push(Op { if_version: Some(Timestamp(1)), ..Op::delete(b"k00000") });
    assert_eq!(code(books.write(&ops)), ErrorCode::VersionConflict);
    ops.pop();
    let first = books.first_try(7, 1);
    let ack = books.send(&first, &ops).unwrap();
    rig.lose_power_and_start();
    assert_eq!(books.send(&books.second_try(&first), &ops), Ok(ack));
    books.assert_shows(None, &with_body(r#"{"a":1,"b":2,"c":3}"#));
}

#[test]
fn on_a_source_clock_a_large_commit_is_the_same_after_a_crash_at_any_step() {
    let rows = large();
    let more = |seq| Provenance { commit_ts: Some(Timestamp(10)), more: true, ..from(0, 1, seq) };
    let script =
        [(more(1), puts(&rows)), (more(2), vec![Op::delete(b"k00000")]), (stamped(0, 10), vec![])];
    for steps in (0..).step_by(3) {
        let (_case, rig) = (Case(steps), Rig::new(&[]));
        let feed = rig.create_on_source_clock("feed", 1);
        let send_all = || script.iter().try_for_each(|(from, ops)| feed.send(from, ops).map(drop));
        rig.world.crash_after(steps);
        if send_all().is_ok() && rig.world.is_running() {
            rig.world.crash_after(u64::MAX);
            return feed.assert_shows(None, &rows[1..]);
        }
        rig.lose_power_and_start();
        assert!([0, 49].contains(&count(feed)));
        send_all().unwrap();
        assert_eq!(count(feed), 49);
    }
}
