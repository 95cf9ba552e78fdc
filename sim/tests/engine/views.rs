//! Views while they are being filled or rebuilt, and when power is lost at each step of that.

use std::pin::pin;

use esker_engine::Past;
use esker_io::Lane;
use esker_model::{
    CollectionName, CollectionOptions, Consistency, ErrorCode, HistoryQuery, HistorySource,
    ReadOptions, Result, ViewDefinition,
};
use futures_lite::future::{poll_once, zip};

use crate::rig::{BOOKS, Case, Rig, Row, code, numbered};

const COPY: &str = "copy";
const HISTORY: &str = "history";

fn name(text: &str) -> CollectionName {
    text.parse().unwrap()
}

fn rows_of_copy(rig: &Rig) -> Result<Vec<Row>> {
    read_copy(rig, Consistency::Strict)
}

fn read_copy(rig: &Rig, consistency: Consistency) -> Result<Vec<Row>> {
    let (node, read) = (rig.node(), ReadOptions { consistency, ..ReadOptions::default() });
    let (shard, placement) = (node.shard_of(&name(COPY)), node.host.locate(&name(COPY))?);
    let (_, snapshot) = rig.request(shard.snapshot(&placement, &read, None, node.deadline()))?;
    rig.client(COPY).scan(&snapshot, false)
}

/// The length of each revision of the first key, if the view has answered.
fn history(rig: &Rig) -> Option<Vec<u64>> {
    let (node, strict) = (rig.node(), ReadOptions::default());
    let placement = &node.host.locate(&name(BOOKS)).unwrap();
    let past = Past { shard: node.shard_of(&name(BOOKS)), placement, deadline: node.deadline() };
    let page = rig.run(past.history(HistoryQuery::new("k00000"), &strict)).unwrap();
    let lengths = page.revisions.iter().map(|revision| revision.length.unwrap());
    (page.source == HistorySource::View).then(|| lengths.collect())
}

/// Each version of the documents is a byte longer than the last. Counts the views that it made.
fn script(rig: &Rig, created: &mut usize) -> Result<()> {
    let (node, books) = (rig.node(), rig.books());
    let views = node.shard_of(&name(BOOKS)).views();
    let definitions = [ViewDefinition::history_of(name(BOOKS)), ViewDefinition::of(name(BOOKS))];
    for (view, definition) in [HISTORY, COPY].into_iter().zip(definitions) {
        rig.request(views.create(&name(view), &definition, node.deadline()))?;
        *created += 1;
    }
    books.put_all(&numbered(0..20, 11))?;
    books.compact(Some(rig.world.now()))?;
    rig.request(views.rebuild(&name(COPY), node.deadline()))?;
    books.put_all(&numbered(0..10, 12))?;
    rows_of_copy(rig)?;
    books.compact(Some(rig.world.now()))
}

#[test]
fn no_row_and_no_revision_is_lost_or_repeated() {
    let mut interrupted_rebuilds = 0;
    for steps in 0.. {
        let (_case, mut created) = (Case(steps), 0);
        let rig = Rig::with_seed(steps, &["retention.tombstone_grace=0s"]);
        let books = rig.books();
        books.put_all(&numbered(0..30, 10)).unwrap();
        rig.world.crash_after(steps);
        if script(&rig, &mut created).is_ok() {
            break;
        }
        assert!(!rig.world.is_running());
        rig.lose_power_and_start();
        let views = rig.node().host.list_views();
        assert!(views.len() >= created);
        interrupted_rebuilds += views.iter().filter(|view| view.rebuilding).count();

        // Only their pins now keep what the views have yet to take.
        books.compact(Some(rig.world.now())).unwrap();
        let rows = books.scan(&books.snapshot(None).unwrap(), false).unwrap();
        let revisions = Vec::from_iter(10..=rows[0].1.len() as u64);
        assert_eq!(history(&rig), (!views.is_empty()).then_some(revisions));
        if views.len() == 2 {
            assert_eq!(rows_of_copy(&rig).unwrap(), rows);
        }
    }
    assert!(interrupted_rebuilds > 10);
}

#[test]
fn a_drop_finds_a_view_that_a_rebuild_has_just_replaced() {
    let rig = Rig::new(&[]);
    let node = rig.node();
    let (shard, definition) = (node.shard_of(&name(BOOKS)), ViewDefinition::of(name(BOOKS)));
    rig.run(shard.views().create(&name(COPY), &definition, node.deadline())).unwrap();
    let before = node.host.locate(&name(COPY)).unwrap();
    rig.run(shard.views().rebuild(&name(COPY), node.deadline())).unwrap();
    rows_of_copy(&rig).unwrap();
    rig.run(shard.drop_collection(&before)).unwrap();
    assert!(node.host.list_views().is_empty());
}

#[test]
fn a_view_is_not_read_at_a_snapshot_before_the_one_that_it_is_filled_from() {
    let (rig, options) = (Rig::new(&[]), CollectionOptions::default());
    let notes = rig.create_with("notes", &options.field("text:text".parse().unwrap()));
    // Too long to be indexed on the core.
    notes.put("a", &format!(r#"{{"text":"{}"}}"#, "word ".repeat(10_000)));
    notes.compact(Some(rig.world.now())).unwrap();
    [Lane::Metadata, Lane::Flush].into_iter().for_each(|lane| rig.world.stall(lane));
    let (node, definition) = (rig.node(), ViewDefinition::of(name("notes")));
    let views = node.shard_of(&name("notes")).views();
    rig.run(views.create(&name(COPY), &definition, node.deadline())).unwrap();
    rig.sleep(100);
    assert_eq!(code(read_copy(&rig, Consistency::BestEffort)), ErrorCode::NotReady);
    assert_eq!(code(rig.client(COPY).add_pin("early")), ErrorCode::NotReady);

    rig.world.release();
    assert_eq!(read_copy(&rig, Consistency::BestEffort).unwrap().len(), 1);
}

#[test]
fn a_history_that_a_rebuild_overtakes_has_every_revision() {
    let rig = Rig::new(&[]);
    let (node, definition) = (rig.node(), ViewDefinition::history_of(name(BOOKS)));
    let views = node.shard_of(&name(BOOKS)).views();
    rig.run(views.create(&name(HISTORY), &definition, node.deadline())).unwrap();
    rig.books().put("k00000", "old");
    let placement = &node.host.locate(&name(BOOKS)).unwrap();
    let past = Past { shard: node.shard_of(&name(BOOKS)), placement, deadline: node.deadline() };
    let strict = ReadOptions::default();
    let mut page = pin!(past.history(HistoryQuery::new("k00000"), &strict));
    assert!(rig.run(poll_once(&mut page)).is_none());

    rig.books().put("k00000", "newer");
    rig.run(views.rebuild(&name(HISTORY), node.deadline())).unwrap();
    let revisions = rig.run(page).unwrap().revisions;
    assert_eq!(Vec::from_iter(revisions.iter().map(|it| it.length)), [Some(3), Some(5)]);
}

#[test]
fn a_request_that_waits_for_a_view_keeps_none_of_the_memory_that_the_view_may_need() {
    let rig = Rig::new(&[]);
    let (node, definition) = (rig.node(), ViewDefinition::history_of(name(BOOKS)));
    let (shard, history) = (node.shard_of(&name(BOOKS)), name(HISTORY));
    let views = shard.views();
    rig.run(views.create(&history, &definition, node.deadline())).unwrap();
    rig.books().put("k00000", "old");
    let placement = &node.host.locate(&name(BOOKS)).unwrap();
    let (past, strict) = (Past { shard, placement, deadline: node.deadline() }, Default::default());
    let mut page = pin!(past.history(HistoryQuery::new("k00000"), &strict));
    let mut report = pin!(views.reconcile(&history, false, node.deadline()));
    assert!(rig.run(poll_once(zip(&mut page, &mut report))).is_none());

    rig.sleep(100);
    [BOOKS, HISTORY].into_iter().for_each(|it| rig.client(it).flush().unwrap());
    rig.sleep(100);
    assert_eq!(node.host.delta_bytes(), 0);
    assert_eq!(rig.run(page).unwrap().revisions.len(), 1);
    assert!(rig.run(report).unwrap().is_clean());
}
