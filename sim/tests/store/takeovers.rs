//! One writer in the place of another.

use std::{cell::RefCell, rc::Rc};

use esker_io::{Env, Verb};
use esker_model::{
    CollectionOptions,
    Durability::{Local, Remote},
    ErrorCode, Op, Provenance, ReadOptions, Result, Role, Timestamp, Write,
};
use esker_sim::{Access, Call, Failure, Node};

use crate::cluster::{BOOKS, Cluster, Daemon, STORE, at_least, code, rows, write};

/// Starts a request in the node's own process, and gives the place where its answer will be.
fn begin<T: 'static>(
    env: &impl Env,
    request: impl Future<Output = T> + 'static,
) -> Rc<RefCell<Option<T>>> {
    let answer = Rc::new(RefCell::new(None));
    let place = answer.clone();
    env.spawn(async move { drop(place.replace(Some(request.await))) });
    answer
}

#[test]
fn a_writer_that_stalled_before_publishing_acknowledges_nothing_more() {
    let (cluster, first) = Cluster::new(Remote, &["merge.fan_out=2"]);
    first.put("a", "1");
    first.node.env.pause_store(true);
    let node = first.node.clone();
    let stalled = begin(&first.node.env, async move { write(&node, &[Op::put(b"b", b"2")]).await });
    cluster.sleep(100);

    let second = cluster.take_over("second");
    cluster.forget(&cluster.reader("first").unwrap()).unwrap();
    for key in ["c", "d"] {
        second.put(key, "3");
        second.compact().unwrap();
    }
    assert_eq!(cluster.storage().log_objects, 1, "only the fence is left");

    first.node.env.pause_store(false);
    cluster.sleep(100);
    // It cannot tell this from a chunk that came in time for its successor.
    assert_eq!(code(stalled.take().unwrap()), ErrorCode::OutcomeUnknown);
    assert_eq!(code(first.try_put("e", "4")), ErrorCode::WriterSuperseded);
    assert_eq!(first.node.store_status().role, Role::Superseded);
    second.put("f", "5");
    assert_eq!(second.rows(), rows([("a", "1"), ("c", "3"), ("d", "3"), ("f", "5")]));
}

#[test]
fn a_superseded_writer_never_claims_again_by_itself() {
    let (cluster, first) = Cluster::new(Remote, &[]);
    assert_eq!(code(cluster.start("second", &[])), ErrorCode::WriterSuperseded);
    first.put("a", "1");
    let second = cluster.take_over("second");
    cluster.sleep(1500);
    assert_eq!(code(first.open()), ErrorCode::WriterSuperseded);
    first.stop();
    assert!(cluster.start("first", &[]).err().unwrap().message().contains("--take-over"));

    second.put("b", "2");
    assert_eq!(cluster.take_over("first").rows(), rows([("a", "1"), ("b", "2")]));
}

#[test]
fn every_collection_is_fenced_before_the_new_writer_serves() {
    let (cluster, first) = Cluster::new(Remote, &[]);
    first.put("a", "1");
    let second = cluster.take_over("second");
    assert_eq!(second.node.host.open_collections(), 0);
    assert_eq!(code(first.try_put("b", "2")), ErrorCode::WriterSuperseded);
}

#[test]
fn a_local_tail_is_recorded_as_lost_and_no_timestamp_of_it_is_issued_again() {
    let (cluster, first) = Cluster::new(Local, &[]);
    first.put("a", "1");
    let shipped = first.put("b", "2");
    cluster.sleep(200);
    let early_token = first.token();
    first.node.env.cut_off_from_store(true);
    let lost = first.put("c", "3");
    let late_token = first.token();
    let mut last = lost;
    while let Ok(commit_ts) = first.try_put("e", "5") {
        last = commit_ts;
        cluster.sleep(700);
    }

    let (second, follower) = (cluster.take_over("second"), cluster.follow("follower"));
    let next = second.put("d", "4");
    assert!(lost < last && last < next);
    for daemon in [&second, &follower] {
        assert_eq!(daemon.rows(), rows([("a", "1"), ("b", "2"), ("d", "4")]));
        assert_eq!(daemon.resume(&early_token), Ok(shipped));
        assert_eq!(code(daemon.resume(&late_token)), ErrorCode::SnapshotLost);
        for options in [ReadOptions::as_of(lost), ReadOptions::as_of(last), at_least(lost)] {
            assert_eq!(code(daemon.read(&options)), ErrorCode::SnapshotLost);
        }
    }
}

#[test]
fn a_writer_that_hears_nothing_of_its_successor_has_stopped_answering_when_that_begins() {
    for durability in [Local, Remote] {
        let (cluster, first) = Cluster::new(durability, &[]);
        let at = first.put("a", "1");
        first.node.env.cut_off_from_store(true);
        // Its own lease is shorter, and it is the other's that counts.
        let second = cluster.start("second", &["take-over", "store.lease=100ms"]).unwrap();
        second.put("a", "2");
        assert_eq!(code(first.read(&ReadOptions::default())), ErrorCode::StoreUnavailable);
        assert_eq!(code(first.try_put("a", "3")), ErrorCode::StoreUnavailable);
        assert_eq!(first.read(&ReadOptions::as_of(at)), Ok(rows([("a", "1")])));
    }
}

#[test]
fn a_successor_that_is_replaced_while_it_waits_passes_the_wait_on() {
    let (cluster, first) = Cluster::new(Remote, &["store.lease=30s"]);
    first.put("a", "1");
    first.node.env.cut_off_from_store(true);
    let hasty = ["take-over", "store.lease=100ms"];
    let (env, config) = (cluster.world.start_process(), cluster.config("second", &hasty));
    let second = begin(&env.clone(), async move { Node::start(&env, &config, 1).await.map(drop) });
    cluster.sleep(1000);

    cluster.start("third", &hasty).unwrap().put("a", "2");
    assert_eq!(code(first.read(&ReadOptions::default())), ErrorCode::StoreUnavailable);
    assert_eq!(code(second.take().unwrap()), ErrorCode::WriterSuperseded);
}

#[test]
fn a_store_that_is_slower_than_the_lease_still_serves_strict_reads() {
    let (cluster, writer) = Cluster::new(Remote, &["store.lease=100ms"]);
    writer.put("a", "1");
    writer.node.env.pause_store(true);
    cluster.sleep(1000);
    let env = writer.node.env.clone();
    cluster.env.spawn(async move {
        env.sleep(std::time::Duration::from_secs(1)).await;
        env.pause_store(false);
    });
    assert_eq!(writer.rows(), rows([("a", "1")]));
}

#[test]
fn nothing_is_lost_after_a_clean_stop() {
    let (cluster, first) = Cluster::new(Local, &[]);
    first.put("a", "1");
    first.stop();
    let second = cluster.take_over("second");
    assert_eq!(
        (second.rows(), second.status().replication.unwrap().lost),
        (rows([("a", "1")]), vec![])
    );
}

#[test]
fn on_a_source_clock_the_tail_is_sent_again_and_only_old_tokens_are_refused() {
    let options = CollectionOptions::default().durability(Local).source_clock(1);
    let (cluster, first) = Cluster::with(&options, &[]);
    let send = |daemon: &Daemon, at: u64, key: &str| -> Result<_> {
        let provenance = Provenance { commit_ts: Some(Timestamp(at)), ..Provenance::default() };
        let write =
            Write { who: "", ops: &[Op::put(key.as_bytes(), b"x")], provenance: Some(&provenance) };
        daemon.run(daemon.run(daemon.open()?.write(write, daemon.node.deadline()))?.wait())
    };
    send(&first, 10, "a").unwrap();
    cluster.sleep(200);
    first.node.env.cut_off_from_store(true);
    send(&first, 20, "b").unwrap();
    let token = first.token();

    let second = cluster.take_over("second");
    assert_eq!(second.status().closed_ts, [Timestamp(10)]);
    send(&second, 20, "other").unwrap();
    assert_eq!(code(second.resume(&token)), ErrorCode::SnapshotLost);
    assert_eq!(second.resume(&second.token()), Ok(Timestamp(20)));
}

#[test]
fn a_fence_in_the_place_of_a_deleted_chunk_gives_its_writer_nothing() {
    let (cluster, first) = Cluster::new(Remote, &["store.lease=1s"]);
    // Too large for the journal.
    let large = "x".repeat(300 << 10);
    first.put("a", &large);
    first.node.env.hide_root(true);
    let (slow, config) = (cluster.world.start_process(), cluster.config("slow", &["take-over"]));
    let (pause, mut puts) = (slow.clone(), 0);
    cluster.world.hold(move |request| {
        puts += u32::from(request.is(Call::Store(Verb::Put), "/log/"));
        if request.is(Call::Store(Verb::Put), "/log/") && puts == 2 {
            pause.pause_store(true);
        }
        false
    });
    // This is on its way meanwhile, and takes the number that the slow one is about to fence.
    first.node.env.pause_store(true);
    let node = first.node.clone();
    let put = async move { write(&node, &[Op::put(b"b", large.as_bytes())]).await };
    let late = begin(&first.node.env, put);
    let env = slow.clone();
    let started = begin(&slow, async move { Node::start(&env, &config, 1).await.map(drop) });
    cluster.sleep(1500);
    first.node.env.pause_store(false);
    cluster.sleep(100);
    late.take().unwrap().unwrap();
    first.kill();

    let third = cluster.take_over("third");
    cluster.forget(&cluster.reader("first").unwrap()).unwrap();
    third.put("c", "3");
    third.compact().unwrap();
    assert_eq!(cluster.storage().log_objects, 1);
    slow.pause_store(false);
    cluster.sleep(100);
    assert_eq!(cluster.storage().log_objects, 2, "its fence was created");
    assert_eq!(code(started.take().unwrap()), ErrorCode::WriterSuperseded);
    third.put("d", "4");
    assert_eq!(cluster.follow("follower").rows().len(), 4);
}

#[test]
fn the_sets_of_a_superseded_writer_are_never_named_and_are_deleted() {
    let (cluster, first) = Cluster::new(Remote, &[]);
    first.put("a", "1");
    let collection = first.open().unwrap();
    first.node.env.pause_store(true);
    let flush = begin(&first.node.env, async move { collection.flush().await });
    let second = cluster.take_over("second");
    second.put("b", "2");
    second.compact().unwrap();

    // Or else it would take its set back.
    let reads_catalog = |it: &Access| it.is(Call::Store(Verb::Get), "catalog");
    cluster.world.fail_next(Failure::Before, reads_catalog);
    first.node.env.pause_store(false);
    cluster.sleep(100);
    assert_eq!(code(flush.take().unwrap()), ErrorCode::WriterSuperseded);
    assert_eq!(cluster.storage().unnamed_sets.len(), 1);
    second.compact().unwrap();
    assert_eq!((cluster.storage().unnamed_sets, second.rows().len()), (vec![], 2));
}

#[test]
fn a_drop_keeps_only_a_last_catalog_and_the_fences() {
    let (cluster, first) = Cluster::new(Remote, &[]);
    let written = first.add_set("a", 600);
    let (second, follower) = (cluster.take_over("second"), cluster.follow("follower"));
    first.stop();
    second.put("b", "2");
    let (collection, snapshot) =
        (follower.open().unwrap(), follower.snapshot(&Default::default()).unwrap());

    second.run(second.node.drop_collection(BOOKS)).unwrap();
    cluster.sleep(5000);
    assert_eq!(code(follower.open()), ErrorCode::CollectionNotFound);
    let held = cluster.inspect(STORE, async |store| store.storage(None).await).unwrap();
    assert!(held[0].name.as_str().contains("dropped@") && held[0].retained_bytes > 0);
    assert_eq!(
        follower.run(crate::cluster::scan(&collection, &snapshot)).unwrap().len(),
        written.len() + 1
    );

    drop(snapshot);
    cluster.sleep(5000);
    let left = cluster.world.object_urls("collections/");
    assert!(
        matches!(&left[..], [catalog, fence] if catalog.ends_with("catalog") && fence.contains("/log/")),
        "{left:?}"
    );
}

#[test]
fn a_store_that_has_lost_its_root_is_not_taken_for_an_empty_one() {
    let (cluster, writer) = Cluster::with(&Default::default(), &[]);
    writer.stop();
    cluster.world.objects().by_url.retain(|url, _| !url.ends_with("/root"));
    assert_eq!(code(cluster.start("second", &["take-over"])), ErrorCode::Corruption);
}
