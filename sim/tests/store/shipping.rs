//! A writer and its store: durability, outages, the cache and cold starts.

use esker_io::Verb;
use esker_model::{
    CollectionOptions,
    Durability::{Local, Remote},
    ErrorCode,
};
use esker_sim::{Call, Failure};

use crate::cluster::{BOOKS, Cluster, STORE, best_effort, code, rows};

#[test]
fn a_remote_write_is_neither_acknowledged_nor_seen_before_the_store_has_it() {
    let (cluster, writer) = Cluster::new(Remote, &[]);
    writer.put("a", "1");
    writer.node.env.cut_off_from_store(true);
    let doubt = writer.try_put("b", "2").unwrap_err();
    assert_eq!((doubt.code(), doubt.message().contains(STORE)), (ErrorCode::OutcomeUnknown, true));
    let refusal = writer.try_put("c", "3").unwrap_err();
    assert_eq!(
        (refusal.code(), refusal.message().contains(STORE)),
        (ErrorCode::Backpressure, true)
    );
    assert_eq!(writer.read(&best_effort()), Ok(rows([("a", "1")])));

    writer.node.env.cut_off_from_store(false);
    writer.put("d", "4");
    cluster.sleep(5000);
    assert_eq!(writer.status().maintenance_error, None);
    assert_eq!(cluster.take_over("second").rows(), rows([("a", "1"), ("b", "2"), ("d", "4")]));
}

#[test]
fn local_writes_go_on_without_the_store_until_the_lag_is_spent() {
    let (cluster, writer) = Cluster::new(Local, &["store.max_lag=3s"]);
    writer.put("a", "1");
    cluster.sleep(200);
    writer.node.env.cut_off_from_store(true);
    let mut acknowledged = 0;
    while writer.try_put(&format!("k{acknowledged}"), "x").is_ok() {
        acknowledged += 1;
        cluster.sleep(500);
    }
    assert_eq!(acknowledged, 6);
    assert_eq!(code(writer.try_put("late", "x")), ErrorCode::Backpressure);
    let behind = writer.status().replication.unwrap();
    assert!(behind.lag_seconds > 3.0 && behind.unshipped_bytes > 0, "{behind:?}");

    writer.node.env.cut_off_from_store(false);
    writer.put("z", "1");
    cluster.sleep(200);
    assert_eq!(cluster.follow("follower").rows().len(), 9);
}

#[test]
fn a_restart_ships_what_only_the_wal_had() {
    let (cluster, writer) = Cluster::new(Local, &[]);
    writer.put("a", "1");
    cluster.sleep(200);
    writer.node.env.cut_off_from_store(true);
    writer.put("b", "2");
    writer.kill();
    let writer = cluster.start("first", &[]).unwrap();
    assert_eq!(writer.status().replication.unwrap().lost, []);
    assert_eq!(cluster.follow("follower").rows(), rows([("a", "1"), ("b", "2")]));
}

#[test]
fn a_lost_reply_to_any_write_costs_no_commit() {
    for name in ["journal/0", "/log/", "/catalog", "readers/"] {
        let (cluster, writer) = Cluster::new(Remote, &[]);
        cluster.world.fail_next(Failure::After, move |it| it.is(Call::Store(Verb::Put), name));
        writer.put("a", "1");
        writer.flush().unwrap();
        assert_eq!(cluster.take_over("second").rows(), rows([("a", "1")]), "{name}");
    }
}

#[test]
fn a_cold_start_asks_no_more_of_the_store_after_many_commits_than_after_few() {
    let requests_after = |commits: usize| {
        let (cluster, writer) = Cluster::new(Remote, &["merge.enabled=false", "flush.interval=1h"]);
        writer.put("head", "x");
        writer.flush().unwrap();
        // Its record keeps the chunks that are flushed from now on in the store.
        let stuck = cluster.follow("stuck");
        stuck.rows();
        stuck.kill();
        for number in 0..commits {
            writer.put(&format!("k{number}"), "x");
            // Long enough for it to get a chunk of its own.
            cluster.sleep(4000);
        }
        writer.flush().unwrap();
        // And for the journal to be cut.
        cluster.sleep(35_000);
        writer.put("tail", "x");
        writer.kill();
        let chunks = cluster.world.object_urls("/log/");
        assert!(chunks.len() >= commits, "{chunks:?}");
        [&["store.follow=true"], &["take-over"]].map(|role| {
            cluster.world.take_journal();
            let daemon = cluster.start(&role[0][..4], role).unwrap();
            cluster.sleep(100);
            assert_eq!(daemon.rows().len(), commits + 2);
            // How often a successor polls depends on how long each request happens to take.
            let journal = cluster.world.take_journal();
            let polls = journal.iter().filter(|it| it.is(Call::Store(Verb::Get), "released"));
            let requests = daemon.node.store_status().requests - polls.count() as u64;
            daemon.kill();
            requests
        })
    };
    assert_eq!(requests_after(3), requests_after(40));
}

#[test]
fn flushed_chunks_and_merged_sets_are_deleted() {
    let (cluster, writer) = Cluster::new(Remote, &["merge.fan_out=2"]);
    for prefix in ["a", "b"] {
        writer.add_set(prefix, 4);
    }
    cluster.sleep(1000);
    let storage = cluster.storage();
    assert_eq!((storage.sets.len(), storage.unnamed_sets.len(), storage.log_objects), (1, 0, 0));
    assert_eq!(cluster.world.files("/cache/").len(), 1);
}

#[test]
fn the_cache_keeps_to_its_limit_and_refills_on_demand() {
    let (cluster, writer) = Cluster::new(Local, &["store.cache_bytes=1MiB", "merge.enabled=false"]);
    let written =
        ["a", "b", "c"].into_iter().flat_map(|prefix| writer.add_set(prefix, 700)).collect();
    for _ in 0..2 {
        cluster.sleep(1000);
        let before = writer.node.store_status();
        assert!(before.cache_bytes <= 1 << 20, "{before:?}");
        assert!(writer.rows() == written);
        assert!(writer.node.store_status().requests > before.requests);
    }
}

#[test]
fn copies_give_way_before_the_disk_is_full() {
    let (cluster, writer) = Cluster::new(Local, &["disk.reserve=256KiB", "merge.enabled=false"]);
    cluster.world.set_capacity(8 << 20);
    for number in 0..20 {
        writer.add_set(&format!("{number}-"), 600);
        cluster.sleep(500);
    }
    assert_eq!(writer.rows().len(), 20 * 600);
}

#[test]
fn a_damaged_copy_is_mended_and_a_damaged_object_is_named() {
    let (cluster, writer) = Cluster::new(Local, &[]);
    let written = writer.add_set("a", 700);
    writer.stop();
    cluster.world.edit(&cluster.world.files("/cache/")[0], |bytes| bytes[5000] ^= 1);
    assert!(cluster.start("first", &[]).unwrap().rows() == written);

    let url = cluster.damage(".set", 5000);
    let damage = cluster.follow("follower").read(&Default::default()).unwrap_err();
    assert_eq!((damage.code(), damage.message().contains(&url)), (ErrorCode::Corruption, true));
}

#[test]
fn a_store_that_ignores_conditions_is_refused() {
    let cluster = Cluster::empty(0, &[]);
    cluster.world.objects().ignores_conditions = true;
    assert!(cluster.start("first", &[]).err().unwrap().message().contains("conditional writes"));
    assert_eq!(cluster.world.object_urls(""), [""; 0]);
}

#[test]
fn a_data_directory_keeps_to_the_store_that_it_began_with() {
    let (cluster, writer) = Cluster::new(Local, &[]);
    writer.put("a", "1");
    writer.kill();
    let mut unshared = cluster.config("first", &[]);
    unshared.store = Default::default();
    assert!(cluster.start_with(&unshared).err().unwrap().message().contains(STORE));
    let elsewhere = cluster.start("first", &["store.url=file:///typo", "take-over"]);
    assert!(elsewhere.err().unwrap().message().contains(STORE));
    assert_eq!(cluster.start("first", &[]).unwrap().rows(), rows([("a", "1")]));

    unshared.data = Some("/own".into());
    let alone = cluster.start_with(&unshared).unwrap();
    let remote = CollectionOptions::default().durability(Remote);
    assert_eq!(code(alone.run(alone.node.create(BOOKS, &remote))), ErrorCode::InvalidArgument);
    alone.run(alone.node.create(BOOKS, &CollectionOptions::default())).unwrap();
    alone.stop();
    assert!(cluster.start("own", &["take-over"]).err().unwrap().message().contains("of its own"));
}
