//! Daemons that read what a writer puts in the store.

use std::time::Duration;

use esker_io::{Env, Verb};
use esker_model::{
    CollectionOptions, Consistency,
    Durability::{Local, Remote},
    ErrorCode, Filter, KeyRange, Op, Provenance, ReadOptions, Source, Timestamp, Write,
};
use esker_sim::Call;

use crate::cluster::{BOOKS, Cluster, at_least, best_effort, code, rows};

#[test]
fn a_paused_follower_never_answers_without_the_commit_that_was_asked_for() {
    let (cluster, writer) = Cluster::new(Remote, &[]);
    let follower = cluster.follow("follower");
    assert_eq!(follower.rows(), rows([]));
    follower.node.env.pause_store(true);
    let commit_ts = writer.put("k", "1");
    let bounded = |seconds| ReadOptions {
        consistency: Consistency::Bounded(Duration::from_secs(seconds)),
        ..best_effort()
    };
    for options in
        [at_least(commit_ts), ReadOptions::as_of(commit_ts), ReadOptions::default(), bounded(5)]
    {
        assert_eq!(code(follower.read(&options)), ErrorCode::NotReady);
    }
    for options in [best_effort(), bounded(3600)] {
        assert_eq!(follower.read(&options), Ok(rows([])));
    }
    assert!(follower.status().replication.unwrap().lag_seconds >= 40.0);

    follower.node.env.pause_store(false);
    assert_eq!(follower.read(&at_least(commit_ts)), Ok(rows([("k", "1")])));
    cluster.sleep(300);
    assert!(follower.status().replication.unwrap().lag_seconds <= 0.3);
}

#[test]
fn a_strict_read_waits_for_no_poll() {
    let (cluster, writer) = Cluster::new(Remote, &["store.poll_interval=1h"]);
    let follower = cluster.follow("follower");
    for count in 1..5 {
        writer.put(&format!("k{count}"), "x");
        assert_eq!(follower.rows().len(), count);
    }
    writer.run(writer.node.create("newer", &CollectionOptions::default())).unwrap();
    follower.run(follower.node.open("newer")).unwrap();
}

#[test]
fn a_follower_changes_nothing() {
    let (cluster, writer) = Cluster::new(Local, &[]);
    writer.put("a", "1");
    let follower = cluster.follow("follower");
    let (collection, node) = (follower.open().unwrap(), &follower.node);
    let outcomes = [
        follower.try_put("b", "2").map(drop),
        follower.flush(),
        follower.compact(),
        collection.loads().begin().map(drop),
        follower.run(collection.alter(&CollectionOptions::default())),
        follower.run(collection.add_pin("pin", None, node.deadline())).map(drop),
        follower.run(node.create("other", &CollectionOptions::default())),
        follower.run(node.drop_collection(BOOKS)),
    ];
    assert_eq!(outcomes.map(code), [ErrorCode::ReadOnly; 8]);
    writer.stop();
    cluster.world.take_journal();
    cluster.sleep(1000);
    follower.stop();
    let is_change = |call| matches!(call, Call::Store(Verb::Put | Verb::Delete));
    let mut changes =
        cluster.world.take_journal().into_iter().filter(|it| is_change(it.call)).peekable();
    assert!(changes.peek().is_some() && changes.all(|it| it.path.starts_with("readers")));
}

#[test]
fn its_memory_stays_bounded_and_its_indexes_whole_as_the_writer_flushes() {
    let options = CollectionOptions::default().durability(Remote).field("n:int".parse().unwrap());
    let (cluster, writer) = Cluster::with(&options, &["flush.bytes=64KiB"]);
    let follower = cluster.follow("follower");
    for count in 1..=150 {
        writer.put(&format!("k{count}"), &format!(r#"{{"n":1,"pad":"{}"}}"#, "x".repeat(4000)));
        let snapshot = follower.snapshot(&ReadOptions::default()).unwrap();
        let matches =
            move |access| snapshot.count(&KeyRange::all(), Some(&Filter::new("n = 1")), access);
        assert_eq!(follower.run(follower.open().unwrap().read(matches)), Ok(count));
        assert!(follower.node.host.delta_bytes() < 200 << 10);
    }
}

#[test]
fn one_that_is_short_of_memory_waits_for_the_next_catalog() {
    let (cluster, writer) = Cluster::new(Remote, &["flush.interval=1h"]);
    (0..100).for_each(|number| _ = writer.put(&format!("k{number}"), &"x".repeat(30_000)));
    let follower = cluster.start("small", &["store.follow=true", "memory.budget=1MiB"]).unwrap();
    assert!(
        follower.read(&ReadOptions::default()).unwrap_err().message().contains("memory budget")
    );
    assert!(follower.node.host.delta_bytes() < 1200 << 10);
    writer.flush().unwrap();
    assert_eq!(follower.rows().len(), 100);
}

#[test]
fn an_absent_chunk_is_not_taken_for_the_end_of_the_log() {
    let (cluster, writer) = Cluster::new(Remote, &["store.poll_interval=1h"]);
    let follower =
        cluster.start("follower", &["store.follow=true", "store.unannounced=true"]).unwrap();
    follower.rows();
    writer.put("a", "1");
    writer.compact().unwrap();
    writer.put("b", "2");
    cluster.sleep(3200);
    assert_eq!(cluster.storage().log_objects, 1);
    assert_eq!(follower.rows(), rows([("a", "1"), ("b", "2")]));
}

#[test]
fn a_gap_in_the_log_is_damage() {
    let (cluster, writer) = Cluster::new(Remote, &[]);
    for key in ["a", "b", "c"] {
        writer.put(key, "x");
        cluster.sleep(3200);
    }
    let url = cluster.world.object_urls("/log/").remove(1);
    cluster.world.objects().by_url.remove(&url);
    let damage = cluster.follow("follower").open().err().unwrap();
    assert_eq!((damage.code(), damage.message().contains(&url)), (ErrorCode::Corruption, true));
}

#[test]
fn no_read_passes_a_bulk_commit_until_the_catalog_or_a_fence_tells_its_fate() {
    for is_published in [true, false] {
        let (cluster, writer) = Cluster::new(Remote, &[]);
        let follower = cluster.follow("follower");
        let loads = writer.open().unwrap().loads().clone();
        let id = loads.begin().unwrap().load;
        writer.run(loads.add(id, 0, None, &[Op::put(b"bulk", b"1")])).unwrap();
        cluster.world.hold(|request| request.is(Call::Store(Verb::Put), "/catalog"));
        let deadline = writer.node.deadline();
        writer.node.env.spawn(async move {
            drop(loads.publish(id, (Provenance::default(), ""), deadline).await)
        });
        cluster.sleep(100);
        let later = writer.put("later", "2");
        assert_eq!(code(follower.read(&at_least(later))), ErrorCode::NotReady);
        assert_eq!(follower.read(&best_effort()), Ok(rows([])));

        if is_published {
            cluster.world.release();
            assert_eq!(follower.read(&at_least(later)), Ok(rows([("bulk", "1"), ("later", "2")])));
        } else {
            writer.kill();
            cluster.world.release();
            let _second = cluster.take_over("second");
            assert_eq!(follower.read(&at_least(later)), Ok(rows([("later", "2")])));
        }
    }
}

#[test]
fn a_follower_meets_a_barrier_that_was_logged_before_the_last_flush() {
    let mut options = CollectionOptions::default().source_clock(2);
    options.durability = Some(Remote);
    let (cluster, writer) = Cluster::with(&options, &[]);
    let stamped = |partition, at| Provenance {
        source: Some(Source::new("s", partition, 1, at)),
        commit_ts: Some(Timestamp(at)),
        ..Provenance::default()
    };
    let collection = writer.open().unwrap();
    let close = |partition, at| {
        let provenance = stamped(partition, at);
        let heartbeat = Write::new(&[], Some(&provenance));
        let ticket = writer.run(collection.write(heartbeat, writer.node.deadline())).unwrap();
        writer.run(ticket.wait()).unwrap();
    };
    let id = collection.loads().begin().unwrap().load;
    writer.run(collection.loads().add(id, 0, None, &[Op::put(b"bulk", b"1")])).unwrap();
    collection.loads().attempt(id, (stamped(0, 20), "")).unwrap();
    cluster.sleep(100);
    close(1, 10);
    writer.flush().unwrap();

    let follower = cluster.follow("follower");
    assert_eq!(follower.read(&at_least(Timestamp(10))), Ok(rows([])));
    cluster.world.hold(|request| request.is(Call::Store(Verb::Put), "/catalog"));
    close(1, 20);
    assert_eq!(code(follower.read(&at_least(Timestamp(20)))), ErrorCode::NotReady);
    cluster.world.release();
    assert_eq!(follower.read(&at_least(Timestamp(20))), Ok(rows([("bulk", "1")])));
}

#[test]
fn a_start_clears_the_copies_of_a_collection_that_was_dropped_meanwhile() {
    let (cluster, writer) = Cluster::new(Remote, &[]);
    writer.put("a", "1");
    writer.flush().unwrap();
    let follower = cluster.follow("follower");
    follower.rows();
    follower.kill();
    assert_eq!(cluster.world.files("/follower/cache/").len(), 1);
    writer.run(writer.node.drop_collection(BOOKS)).unwrap();
    cluster.follow("follower");
    assert!(cluster.world.files("/follower/cache/").is_empty());
}
