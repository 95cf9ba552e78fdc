//! The journal, through which the commits of many collections share their uploads.

use std::{cell::RefCell, rc::Rc, time::Duration};

use esker_io::{Env, Verb};
use esker_model::{Durability::Remote, ErrorCode, Op};
use esker_sim::{Call, Failure, STORE};

use crate::cluster::{BOOKS, Cluster, Daemon, code, rows, write};

const ROUND_TRIP: Duration = Duration::from_millis(20);

/// Starts a put in the daemon's own process, and gives the place where its outcome will be.
fn begin_put(daemon: &Daemon, key: &'static str) -> Rc<RefCell<Option<Result<(), ErrorCode>>>> {
    let (node, outcome) = (daemon.node.clone(), Rc::new(RefCell::new(None)));
    let place = Rc::clone(&outcome);
    daemon.node.env.spawn(async move {
        let put = write(&node, &[Op::put(key.as_bytes(), b"1")]).await;
        place.replace(Some(put.map(drop).map_err(|error| error.code())));
    });
    outcome
}

/// Keeps the next object of the journal from being sent.
fn hold_next_upload(cluster: &Cluster) {
    let mut held = None;
    cluster.world.hold(move |request| {
        request.is(Call::Store(Verb::Put), "journal/0")
            && *held.get_or_insert_with(|| request.path.clone()) == request.path
    });
}

/// Each writer waits for one put at a time. Gives the median of their waits, and the requests.
fn commit_for_a_while(writers: usize, collections: usize) -> (Duration, u64) {
    let (cluster, daemon) = Cluster::new(Remote, &[]);
    for name in (0..collections).map(|number| format!("c{number}")) {
        daemon.run(daemon.node.create(&name, &Default::default())).unwrap();
        daemon.run(daemon.node.open(&name)).unwrap();
    }
    daemon.node.env.slow_store(ROUND_TRIP);
    cluster.sleep(1000);
    let (before, waits) = (daemon.node.store_status().requests, Rc::new(RefCell::new(Vec::new())));
    for writer in 0..writers {
        let (node, waits) = (daemon.node.clone(), Rc::clone(&waits));
        daemon.node.env.spawn(async move {
            let collection = node.open(&format!("c{}", writer % collections)).await.unwrap();
            loop {
                let (sent, ops) = (node.env.uptime(), [Op::put(b"k", b"v")]);
                collection.write(&ops[..], node.deadline()).await.unwrap().wait().await.unwrap();
                waits.borrow_mut().push(node.env.uptime() - sent);
            }
        });
    }
    cluster.sleep(3500);
    let mut waits = waits.take();
    waits.sort();
    (waits[waits.len() / 2], daemon.node.store_status().requests - before)
}

#[test]
fn a_commit_takes_little_more_than_a_round_trip_and_collections_share_requests() {
    let outcomes = [(1, 1), (40, 1), (40, 40)].map(|it| commit_for_a_while(it.0, it.1));
    println!("{outcomes:?}");
    assert!(outcomes.iter().all(|it| it.0 <= ROUND_TRIP * 3 / 2));
    assert!(outcomes[2].1 <= 2 * outcomes[1].1);
}

#[test]
fn followers_and_successors_have_what_only_the_journal_has() {
    let (cluster, first) = Cluster::new(Remote, &[]);
    let follower = cluster.follow("follower");
    for key in ["a", "b"] {
        first.put(key, "1");
        assert!(follower.rows().contains_key(key));
    }
    assert_eq!(cluster.storage().log_objects, 0);
    first.kill();
    let second = cluster.take_over("second");
    second.put("c", "1");
    for daemon in [&second, &follower, &cluster.follow("fresh")] {
        assert_eq!(daemon.rows(), rows([("a", "1"), ("b", "1"), ("c", "1")]));
    }
}

#[test]
fn a_standby_serves_before_all_is_drained_and_passes_the_rest_on() {
    let cluster = Cluster::empty(0, &["store.lease=1s"]);
    let take_turn = |name| {
        let standby = cluster.standby(name);
        cluster.sleep(2000);
        assert!(standby.holds_lease());
        (cluster.client_of(&standby), standby)
    };
    let (first, standby) = take_turn("first");
    for name in [BOOKS, "other"] {
        first.run(first.node.create(name, &Default::default())).unwrap();
    }
    first.put("a", "1");
    let id = first.status().id.to_string();
    assert_eq!(cluster.storage().log_objects, 0);
    standby.kill();

    cluster.world.hold(move |request| request.is(Call::Store(Verb::Put), &id));
    let (second, standby) = take_turn("second");
    let put = async {
        let (other, ops) = (second.node.open("other").await?, [Op::put(b"k", b"v")]);
        other.write(&ops[..], second.node.deadline()).await?.wait().await
    };
    second.run(put).unwrap();
    // Long enough for it to delete what it does not need of the journal.
    cluster.sleep(40_000);
    assert_eq!(cluster.storage().log_objects, 0);
    standby.kill();
    cluster.world.release();

    assert_eq!(take_turn("third").0.rows(), rows([("a", "1")]));
}

#[test]
fn a_follower_applies_each_group_once_however_it_comes() {
    let (cluster, writer) = Cluster::new(Remote, &[]);
    let (follower, large) = (cluster.follow("follower"), "x".repeat(300 << 10));
    for step in 0..24 {
        writer.put(&step.to_string(), if step % 5 == 3 { &large } else { "small" });
        cluster.sleep([0, 0, 3100, 0, 40_000, 0, 0][step % 7]);
        assert!(follower.rows() == writer.rows());
    }
    cluster.sleep(40_000);
    assert_eq!(cluster.world.object_urls("/journal/").len(), 2, "the head and a fence");
}

#[test]
fn an_upload_that_overtakes_another_counts_for_nothing() {
    let (cluster, first) = Cluster::new(Remote, &[]);
    first.put("a", "1");
    let follower = cluster.follow("follower");
    hold_next_upload(&cluster);
    let earlier = begin_put(&first, "b");
    cluster.sleep(50);
    let later = begin_put(&first, "c");
    cluster.sleep(50);
    assert_eq!(cluster.world.object_urls("/journal/0").len(), 3, "a fence, `a` and `c`");
    assert_eq!((earlier.take(), later.take(), follower.rows().len()), (None, None, 1));
    first.kill();
    cluster.world.release();
    cluster.take_over("second").put("d", "1");
    assert_eq!(follower.rows(), rows([("a", "1"), ("d", "1")]));
    assert_eq!(cluster.verify(STORE).problems, [""; 0]);
}

#[test]
fn commits_go_around_an_upload_that_hangs() {
    let (cluster, first) = Cluster::new(Remote, &[]);
    first.put("a", "1");
    hold_next_upload(&cluster);
    first.put("b", "1");
    first.put("c", "1");
    assert_eq!(cluster.follow("follower").rows().len(), 3);
    cluster.world.release();
    cluster.sleep(100);
    first.put("d", "1");
    first.kill();
    assert_eq!(cluster.take_over("second").rows().len(), 4);
}

#[test]
fn a_chunk_in_the_place_of_one_that_a_successor_made_and_deleted_is_not_acknowledged() {
    let (cluster, first) = Cluster::new(Remote, &["store.lease=1s"]);
    first.put("a", "1");
    // It is too large for the journal, and joins the chunk that `a` is waiting in.
    first.node.env.pause_store(true);
    let (node, large) = (first.node.clone(), vec![7; 300 << 10]);
    let outcome = Rc::new(RefCell::new(None));
    let place = Rc::clone(&outcome);
    first.node.env.spawn(async move {
        _ = place.replace(Some(write(&node, &[Op::put(b"b", &large)]).await))
    });
    first.node.env.hide_root(true);
    cluster.sleep(100);

    let second = cluster.take_over("second");
    cluster.forget(&cluster.reader("first").unwrap()).unwrap();
    second.compact().unwrap();
    assert_eq!(cluster.storage().log_objects, 1, "only the fence is left");
    first.node.env.pause_store(false);
    cluster.sleep(100);
    // It cannot tell this from a chunk that came in time for its successor.
    assert_eq!(code(outcome.take().unwrap()), ErrorCode::OutcomeUnknown);
    assert_eq!(second.rows(), rows([("a", "1")]));
}

#[test]
fn a_collection_that_fails_is_drained_before_it_is_fenced() {
    let (cluster, first) = Cluster::new(Remote, &[]);
    let follower = cluster.follow("follower");
    first.put("a", "1");
    assert_eq!(follower.rows().len(), 1);
    cluster.world.fail_next(Failure::Before, |it| it.call == Call::WriteLog);
    first.try_put("b", "1").unwrap_err();
    first.put("c", "1");
    first.kill();
    let second = cluster.take_over("second");
    assert!(second.rows().contains_key("a") && follower.rows() == second.rows());
}

#[test]
fn a_hole_in_the_journal_is_not_taken_for_its_end() {
    let (cluster, first) = Cluster::new(Remote, &[]);
    ["a", "b", "c"].iter().for_each(|key| _ = first.put(key, "1"));
    first.kill();
    let url = cluster.world.object_urls("/journal/0").remove(1);
    cluster.world.objects().by_url.remove(&url);
    let refusals =
        [cluster.follow("follower").open().err(), cluster.start("second", &["take-over"]).err()];
    assert!(refusals.iter().all(|it| it.as_ref().is_some_and(|it| it.message().contains(&url))));
    assert!(cluster.verify(STORE).problems[0].contains(&url));
}

#[test]
fn an_object_that_comes_back_after_a_failed_upload_is_deleted_again() {
    let (cluster, daemon) = Cluster::new(Remote, &[]);
    daemon.put("a", "1");
    cluster.sleep(20_000);
    cluster.world.fail_next(Failure::After, |it| it.is(Call::Store(Verb::Put), "journal/0"));
    cluster.world.fail_next(Failure::Before, |it| it.is(Call::Store(Verb::Get), "journal/0"));
    daemon.put("b", "2");
    cluster.sleep(1000);
    let url = cluster.world.object_urls("journal/0").pop().unwrap();
    let bytes = cluster.world.objects().by_url[&url].clone();
    cluster.sleep(20_000);
    assert!(cluster.world.objects().by_url.insert(url.clone(), bytes).is_none());
    cluster.sleep(20_000);
    assert!(!cluster.world.objects().by_url.contains_key(&url));
}

#[test]
fn a_write_that_a_successor_has_kept_is_not_reported_as_refused() {
    let (cluster, first) = Cluster::new(Remote, &["store.lease=1s"]);
    first.put("a", "1");
    cluster.world.fail_next(Failure::After, |it| it.is(Call::Store(Verb::Put), "journal/0"));
    cluster.world.hold(|it| it.is(Call::Store(Verb::Get), "journal/0"));
    let outcome = begin_put(&first, "b");
    cluster.sleep(100);
    first.node.env.pause_store(true);
    first.node.env.hide_root(true);
    cluster.world.release();
    cluster.sleep(1000);

    let second = cluster.take_over("second");
    assert_eq!(second.rows(), rows([("a", "1"), ("b", "1")]));
    first.node.env.pause_store(false);
    cluster.sleep(100);
    assert_eq!(outcome.take().unwrap(), Err(ErrorCode::OutcomeUnknown));
}
