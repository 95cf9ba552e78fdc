//! Reader records, and the deletions that they hold back.

use esker_io::{Env, Lane, Verb};
use esker_model::{Durability::Remote, ErrorCode, ReadOptions, ReaderInterval};
use esker_sim::{Call, Failure};

use crate::cluster::{BOOKS, Cluster, Daemon, Rows, STORE, code};

/// Two sets, longer than a cold reader fetches at once, that the next `compact` merges.
fn two_sets() -> (Cluster, Daemon, Rows) {
    let (cluster, writer) = Cluster::new(Remote, &["merge.enabled=false", "merge.fan_out=2"]);
    let written = ["a", "b"].into_iter().flat_map(|prefix| writer.add_set(prefix, 600)).collect();
    (cluster, writer, written)
}

#[test]
fn a_slow_scan_with_a_cold_cache_outlasts_a_merge_and_a_refresh() {
    let (cluster, writer, written) = two_sets();
    let follower = cluster.follow("slow");
    let snapshot = follower.snapshot(&ReadOptions::default()).unwrap();
    writer.compact().unwrap();
    cluster.sleep(60_000);
    assert_eq!(follower.status().sets.len(), 1);
    let storage = cluster.storage();
    let holders: Vec<_> =
        storage.readers.iter().map(|it| (&*it.interval.reader, it.retained_bytes)).collect();
    assert_eq!(holders, [("first", 0), ("slow-follower", writer.status().retained_bytes)]);
    assert!(storage.retained_bytes > 1200 << 10);
    assert!(follower.scan(&snapshot).unwrap() == written);

    drop(snapshot);
    cluster.sleep(5000);
    assert_eq!((cluster.storage().unnamed_sets, writer.status().retained_bytes), (vec![], 0));
}

#[test]
fn a_dead_reader_holds_only_what_its_versions_named_until_it_is_forgotten() {
    let (cluster, writer, _) = two_sets();
    let follower = cluster.follow("dead");
    let held = follower.status().sets;
    follower.kill();
    for prefix in ["c", "d", "e", "f"] {
        writer.add_set(prefix, 600);
        writer.compact().unwrap();
    }
    cluster.world.set_clock_forward(std::time::Duration::from_hours(10_000));
    writer.compact().unwrap();
    let unnamed = cluster.storage().unnamed_sets;
    assert!(unnamed.iter().map(|set| &set.name).eq(held.iter().map(|set| &set.name)));

    let seen = cluster.reader("dead-follower").unwrap();
    assert_eq!(
        code(cluster.forget(&ReaderInterval { newest: seen.newest + 1, ..seen.clone() })),
        ErrorCode::VersionConflict
    );
    cluster.forget(&seen).unwrap();
    assert_eq!(code(cluster.forget(&seen)), ErrorCode::NotFound);
    cluster.sleep(5000);
    assert_eq!(cluster.storage().unnamed_sets, []);
}

#[test]
fn a_reader_without_a_record_fails_the_read_and_attaches_again() {
    let cases =
        [("false", ErrorCode::ReaderForgotten), ("true", ErrorCode::ReadUnannouncedExtentGone)];
    for (unannounced, expected) in cases {
        let (cluster, writer, written) = two_sets();
        let follower = cluster
            .start("f", &["store.follow=true", &format!("store.unannounced={unannounced}")])
            .unwrap();
        let snapshot = follower.snapshot(&ReadOptions::default()).unwrap();
        follower.node.env.pause_store(true);
        cluster.reader("f-follower").inspect(|seen| cluster.forget(seen).unwrap());
        writer.compact().unwrap();
        assert_eq!(code(follower.scan(&snapshot)), expected);

        follower.node.env.pause_store(false);
        assert!(follower.rows() == written);
        assert_eq!(cluster.reader("f-follower").is_some(), unannounced == "false");
    }
}

#[test]
fn a_reader_confirms_its_catalog_after_it_has_announced_it() {
    let (cluster, writer, written) = two_sets();
    let node = cluster.follow("late").node;
    cluster.world.hold(|request| request.is(Call::Store(Verb::Put), "late-follower"));
    let env = node.env.clone();
    let read = async {
        crate::cluster::scan(
            &*node.open("books").await?,
            &node
                .open("books")
                .await?
                .snapshot(&ReadOptions::default(), None, node.deadline())
                .await?,
        )
        .await
    };
    let merge = async {
        esker_io::Env::sleep(&env, std::time::Duration::from_millis(100)).await;
        writer.node.open("books").await?.compact(None, node.deadline()).await?;
        assert_eq!(cluster.world.object_urls(".set").len(), 1);
        cluster.world.release();
        Ok(())
    };
    assert!(writer.run(futures_lite::future::try_zip(read, merge)).unwrap().0 == written);
}

#[test]
fn a_record_belongs_to_its_data_directory() {
    let (cluster, writer, _) = two_sets();
    let follower =
        cluster.start("follower", &["store.follow=true", "store.reader_id=first"]).unwrap();
    follower.rows();
    let names = || cluster.readers().into_iter().map(|it| it.reader).collect::<Vec<_>>();
    assert_eq!(names(), ["first", "first-follower"]);

    let before = cluster.readers();
    let twin = cluster.start("twin", &["store.follow=true", "store.reader_id=first"]).unwrap();
    assert_eq!(code(twin.open()), ErrorCode::InUse);
    twin.stop();
    assert_eq!(cluster.readers()[1], before[1]);

    follower.kill();
    assert_eq!(names().len(), 2);
    let follower = cluster.follow("follower");
    assert_eq!(names(), ["first"], "a restart reclaims its records");
    follower.rows();
    follower.stop();
    writer.stop();
    assert!(cluster.readers().is_empty());
    assert!(
        cluster.world.object_urls("readers/").iter().all(|url| url.ends_with("/first-follower"))
    );
}

#[test]
fn a_record_of_unknown_format_holds_everything() {
    let (cluster, writer, _) = two_sets();
    let url = cluster.world.object_urls("/first").pop().unwrap().replace("/first", "/newer");
    cluster.world.objects().by_url.insert(url, "ESKRREAD of another year".into());
    writer.compact().unwrap();
    writer.add_set("c", 1200);
    writer.compact().unwrap();
    assert_eq!(cluster.storage().unnamed_sets.len(), 4);
    cluster.forget(&cluster.reader("newer").unwrap()).unwrap();
    writer.compact().unwrap();
    assert_eq!(cluster.storage().unnamed_sets, []);
}

#[test]
fn a_reader_that_may_not_announce_is_told_the_permission() {
    let (cluster, _writer, written) = two_sets();
    let announced = cluster.follow("announced");
    let unannounced =
        cluster.start("unannounced", &["store.follow=true", "store.unannounced=true"]).unwrap();
    announced.node.env.deny_store_writes();
    unannounced.node.env.deny_store_writes();
    let refusal = announced.open().err().unwrap();
    assert_eq!(
        (refusal.code(), refusal.message().contains("s3:PutObject")),
        (ErrorCode::PermissionDenied, true)
    );
    assert!(unannounced.rows() == written);
}

#[test]
fn an_announcement_that_fails_is_made_in_the_next_round() {
    let (cluster, writer, written) = two_sets();
    let follower = cluster.follow("f");
    follower.rows();
    cluster
        .world
        .fail_next(Failure::Before, |request| request.is(Call::Store(Verb::Put), "f-follower"));
    writer.compact().unwrap();
    assert!(follower.rows() == written);
    cluster.sleep(5000);
    assert_eq!(cluster.storage().unnamed_sets, []);
}

#[test]
fn a_damaged_record_is_told_as_damage_until_it_is_forgotten() {
    let (cluster, _writer) = Cluster::new(Remote, &[]);
    let follower = cluster.follow("follower");
    follower.rows();
    follower.kill();
    let url = cluster.damage("/follower-follower", 20);
    let refusal = cluster.follow("follower").open().err().unwrap();
    assert_eq!((refusal.code(), refusal.message().contains(&url)), (ErrorCode::Corruption, true));
    assert!(cluster.verify(STORE).problems[0].contains(&url));

    cluster.forget(&cluster.reader("follower-follower").unwrap()).unwrap();
    assert_eq!(cluster.verify(STORE).problems, [""; 0]);
}

#[test]
fn a_collection_that_is_dropped_as_it_closes_does_not_depose_its_writer() {
    let (cluster, writer) = Cluster::new(Remote, &["collections.idle_timeout=100ms"]);
    writer.put("a", "1");
    cluster.world.stall(Lane::Flush);
    cluster.sleep(500);
    let node = writer.node.clone();
    cluster.env.spawn(async move { node.drop_collection(BOOKS).await.unwrap() });
    cluster.sleep(5000);
    cluster.world.release();
    cluster.sleep(5000);
    writer.node.host.check_writer().unwrap();
    assert_eq!(cluster.world.object_urls("/sets/"), [""; 0]);
}
