//! An erasure leaves its rows in no file, whatever has kept other deletions from happening.

use std::{cell::Cell, rc::Rc};

use esker_config::Config;
use esker_io::{Env, Lane, Verb};
use esker_model::{CollectionOptions, Durability, Erase, ErrorCode, Result};
use esker_sim::{Access, Call, Failure, Node};

use crate::cluster::{BOOKS, Cluster, Daemon, books, code};

const SECRET: &str = "q7Xw2mZ9kLp4";

fn without_store() -> (Cluster, Daemon) {
    let cluster = Cluster::empty(0, &[]);
    let daemon = cluster.start_with(&Config::default()).unwrap();
    daemon.run(daemon.node.create(BOOKS, &CollectionOptions::default())).unwrap();
    (cluster, daemon)
}

fn fill(daemon: &Daemon) {
    daemon.put("ann", &format!(r#"{{"name":"{SECRET}"}}"#));
    daemon.put("bob", "{}");
    daemon.flush().unwrap();
}

fn branch(daemon: &Daemon, name: &str) {
    let (node, origin, name) = (&daemon.node, daemon.open().unwrap(), name.parse().unwrap());
    daemon.run(node.shard_of(&books()).branch(&origin, &name, None, node.deadline())).unwrap();
}

async fn erase(node: &Node) -> Result<()> {
    let (collection, request) = (node.open(BOOKS).await?, Erase::keys(["ann"]));
    node.shard_of(&books())
        .erase(&collection, &request, ("", None), node.deadline())
        .await
        .map(drop)
}

/// The objects, and the files under `directory`, that hold the secret.
fn traces(cluster: &Cluster, directory: &str) -> Vec<String> {
    let holds = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(SECRET);
    let mut files = cluster.world.files(directory);
    files.retain(|file| holds(&cluster.world.read(file)));
    let objects = cluster.world.objects();
    let urls = objects.by_url.iter().filter(|it| holds(it.1)).map(|it| it.0.clone());
    urls.chain(files.iter().map(|file| file.display().to_string())).collect()
}

#[test]
fn it_reaches_a_dropped_branch_whose_files_could_not_be_deleted() {
    let (cluster, daemon) = without_store();
    fill(&daemon);
    branch(&daemon, "trial");
    let id = daemon.run(daemon.node.open("trial")).unwrap().info().id.to_string();
    let of_branch = format!("collections/{id}");
    let folder = of_branch.clone();
    cluster.world.fail_next(Failure::Before, move |it| it.is(Call::RemoveDir, &folder));
    daemon.run(daemon.node.drop_collection("trial")).unwrap();
    assert!(!traces(&cluster, &of_branch).is_empty());
    daemon.run(erase(&daemon.node)).unwrap();
    assert_eq!(traces(&cluster, "/data/"), [""; 0]);
}

#[test]
fn it_reaches_a_dropped_branch_that_a_dead_follower_holds() {
    let (cluster, writer) = Cluster::new(Durability::Remote, &[]);
    fill(&writer);
    branch(&writer, "trial");
    // The branch gets files of its own, with the origin's rows in them.
    let (node, trial) = (&writer.node, writer.run(writer.node.open("trial")).unwrap());
    let request = Erase::keys(["bob"]);
    let shard = node.shard_of(&books());
    writer.run(shard.erase(&trial, &request, ("", None), node.deadline())).unwrap();
    let id = trial.info().id.to_string();
    drop(trial);
    let follower = cluster.follow("east");
    follower.run(follower.node.open("trial")).unwrap();
    follower.kill();
    writer.run(node.drop_collection("trial")).unwrap();
    cluster.sleep(10_000);
    assert!(traces(&cluster, "/first/").iter().any(|url| url.contains(&id)));
    writer.run(erase(node)).unwrap();
    assert_eq!(traces(&cluster, "/first/"), [""; 0]);
}

#[test]
fn it_waits_for_a_cached_copy_that_resists_removal() {
    let (cluster, writer) = Cluster::new(Durability::Remote, &[]);
    fill(&writer);
    let follower = cluster.follow("east");
    assert_eq!(follower.rows().len(), 2);
    // The simulated disk keeps no content of a follower's copies, so their names must go.
    let copies = cluster.world.files("/east/cache");
    assert!(
        !copies.is_empty() && traces(&cluster, "/first/").iter().any(|it| it.ends_with(".copy"))
    );
    for cache in ["/first/cache", "/east/cache"] {
        (0..3).for_each(|_| {
            cluster.world.fail_next(Failure::Before, move |it| it.is(Call::RemoveFile, cache))
        });
    }
    writer.run(erase(&writer.node)).unwrap();
    assert_eq!(traces(&cluster, "/first/"), [""; 0]);
    cluster.sleep(5000);
    assert!(cluster.world.files("/east/cache").iter().all(|copy| !copies.contains(copy)));
}

#[test]
fn it_removes_a_spill_file_that_was_left_behind() {
    let cluster = Cluster::empty(0, &[]);
    let daemon =
        cluster.start_with(&Config::load("", &["memory.budget=1MiB".into()]).unwrap()).unwrap();
    daemon.run(daemon.node.create(BOOKS, &CollectionOptions::default())).unwrap();
    cluster.world.stall(Lane::Flush);
    daemon.put("ann", SECRET);
    (0..128).for_each(|n| _ = daemon.put(&n.to_string(), &"x".repeat(8 << 10)));
    cluster.world.fail_next(Failure::Before, |it| it.is(Call::RemoveFile, ".spill"));
    cluster.world.release();
    daemon.flush().unwrap();
    cluster.sleep(1000);
    assert_eq!(cluster.world.files(".spill").len(), 1);
    daemon.run(erase(&daemon.node)).unwrap();
    assert!(cluster.world.files(".spill").is_empty());
}

#[test]
fn it_waits_for_an_index_that_was_begun_before_it() {
    let (cluster, daemon) = without_store();
    fill(&daemon);
    cluster.world.hold(|it| it.is(Call::SyncFile, ".index"));
    let mut options = CollectionOptions::default();
    options.add_fields.push("name:keyword".parse().unwrap());
    daemon.run(daemon.open().unwrap().alter(&options)).unwrap();
    cluster.sleep(1000);
    assert!(traces(&cluster, "/data/").iter().any(|file| file.ends_with(".index")));

    let (node, is_done) = (daemon.node.clone(), Rc::new(Cell::new(false)));
    let done = Rc::clone(&is_done);
    daemon.node.env.spawn(async move { done.set(erase(&node).await.is_ok()) });
    cluster.sleep(3000);
    assert!(!is_done.get());
    cluster.world.release();
    cluster.sleep(3000);
    assert!(is_done.get());
    assert_eq!(traces(&cluster, "/data/"), [""; 0]);
    assert_eq!(daemon.status().fields, options.add_fields);
}

#[test]
fn it_outlasts_its_timeout_unless_the_work_fails() {
    let (cluster, daemon) = without_store();
    fill(&daemon);
    let (timeout, machine) = (daemon.node.host.config().net.default_timeout, cluster.env.clone());
    cluster.world.stall(Lane::Merge);
    cluster.env.spawn(async move {
        machine.sleep(3 * timeout).await;
        machine.machine().release();
    });
    daemon.run(erase(&daemon.node)).unwrap();
    assert_eq!(traces(&cluster, "/data/"), [""; 0]);

    fill(&daemon);
    for _ in 0..1000 {
        cluster.world.fail_next(Failure::Before, |it| it.is(Call::CreateFile, ".set"));
    }
    assert_eq!(code(daemon.run(erase(&daemon.node))), ErrorCode::NotReady);
    assert!(daemon.status().erasing && !daemon.rows().contains_key("ann"));
}

#[test]
fn it_spares_a_collection_that_is_about_to_be_named() {
    let (cluster, writer) = Cluster::new(Durability::Remote, &[]);
    fill(&writer);
    let (node, books) = (writer.node.clone(), writer.status().id.to_string());
    let is_of_another = move |it: &Access| !it.path.to_string_lossy().contains(&books);
    cluster.world.hold(move |it| it.is(Call::Store(Verb::Put), "/catalog") && is_of_another(it));
    cluster.env.spawn(async move { node.create("new", &Default::default()).await.unwrap() });
    cluster.sleep(100);
    let manifests = cluster.world.files("manifest");
    assert_eq!(manifests.len(), 2);
    writer.run(erase(&writer.node)).unwrap();
    assert_eq!(cluster.world.files("manifest"), manifests);
    cluster.world.release();
    cluster.sleep(100);
    writer.run(writer.node.open("new")).unwrap();
}

#[test]
fn it_waits_for_a_dropped_branch_that_is_still_being_closed() {
    let (cluster, daemon) = without_store();
    fill(&daemon);
    branch(&daemon, "trial");
    let (node, trial) = (daemon.node.clone(), daemon.run(daemon.node.open("trial")).unwrap());
    let (of_branch, deadline) = (trial.info().id.to_string(), node.deadline());
    let pinned = Rc::new(Cell::new(None));
    let outcome = Rc::clone(&pinned);
    cluster.world.hold(move |it| it.is(Call::SyncFile, &of_branch));
    cluster.env.spawn(async move {
        outcome.set(Some(trial.add_pin("kept", None, deadline).await.map(drop)));
    });
    cluster.sleep(100);
    cluster.env.spawn(async move { node.drop_collection("trial").await.unwrap() });
    cluster.sleep(100);
    assert_eq!(code(daemon.run(erase(&daemon.node))), ErrorCode::NotReady);
    cluster.world.release();
    cluster.sleep(5000);
    assert_eq!(pinned.take(), Some(Ok(())));
    assert_eq!(traces(&cluster, "/data/"), [""; 0]);
}

#[test]
fn it_reaches_a_branch_before_its_origin_can_be_dropped() {
    let (cluster, daemon) = without_store();
    fill(&daemon);
    branch(&daemon, "trial");
    let of_branch = daemon.run(daemon.node.open("trial")).unwrap().info().id.to_string();
    let is_failing = Rc::new(Cell::new(true));
    for _ in 0..1000 {
        let (is_failing, folder) = (Rc::clone(&is_failing), of_branch.clone());
        let matches = move |it: &Access| is_failing.get() && it.is(Call::CreateFile, &folder);
        cluster.world.fail_next(Failure::Before, matches);
    }
    assert!(daemon.run(erase(&daemon.node)).is_err());
    assert_eq!(code(daemon.run(daemon.node.drop_collection(BOOKS))), ErrorCode::Io);
    is_failing.set(false);
    daemon.run(daemon.node.drop_collection(BOOKS)).unwrap();
    cluster.sleep(5000);
    assert_eq!(traces(&cluster, "/data/"), [""; 0]);
}

#[test]
fn an_origin_that_cannot_finish_it_can_be_dropped() {
    let (cluster, daemon) = without_store();
    fill(&daemon);
    branch(&daemon, "trial");
    let of_origin = daemon.status().id.to_string();
    for _ in 0..1000 {
        let folder = of_origin.clone();
        let matches = move |it: &Access| it.is(Call::CreateFile, &folder) && it.is(it.call, ".set");
        cluster.world.fail_next(Failure::Before, matches);
    }
    assert_eq!(code(daemon.run(erase(&daemon.node))), ErrorCode::NotReady);
    daemon.run(daemon.node.drop_collection(BOOKS)).unwrap();
    cluster.sleep(5000);
    assert!(!daemon.run(daemon.node.open("trial")).unwrap().status().erasing);
    assert_eq!(traces(&cluster, "/data/"), [""; 0]);
}

#[test]
fn it_is_not_recorded_where_the_feed_would_lack_it() {
    let (cluster, daemon) = without_store();
    daemon.open().unwrap();
    cluster.world.fail_next(Failure::Before, |it| it.is(Call::CreateFile, ".seg"));
    assert_eq!(code(daemon.run(erase(&daemon.node))), ErrorCode::Io);
}

#[test]
fn a_dead_follower_of_a_dropped_branch_is_reported_with_the_borrowed_files_that_it_keeps() {
    let (cluster, writer) = Cluster::new(Durability::Remote, &[]);
    fill(&writer);
    branch(&writer, "trial");
    let follower = cluster.follow("east");
    follower.run(follower.node.open("trial")).unwrap();
    follower.kill();
    for name in ["trial", BOOKS] {
        writer.run(writer.node.drop_collection(name)).unwrap();
    }
    cluster.sleep(10_000);
    assert!(!cluster.world.object_urls("/sets/").is_empty());
    writer.run(esker_sim::forget_readers(&writer.node, "first"));
    cluster.sleep(10_000);
    assert_eq!(cluster.world.object_urls("/sets/"), [""; 0]);
}

#[test]
fn a_branch_gets_the_record_that_its_origin_replaces_meanwhile() {
    for (cluster, daemon) in [without_store(), Cluster::new(Durability::Remote, &[])] {
        fill(&daemon);
        daemon.run(erase(&daemon.node)).unwrap();
        daemon.put("eve", "{}");
        daemon.flush().unwrap();
        let (node, origin) = (daemon.node.clone(), daemon.open().unwrap());
        let of_origin = origin.info().id.to_string();
        cluster.world.hold(move |it| {
            it.is(Call::CreateDir, "/wal/") && !it.path.to_string_lossy().contains(&of_origin)
        });
        daemon.node.env.spawn(async move {
            let name = "trial".parse().unwrap();
            node.shard_of(&books()).branch(&origin, &name, None, node.deadline()).await.unwrap();
        });
        cluster.sleep(100);
        // Once the horizon has passed an erasure, its record is written anew with hashes.
        let (node, origin) = (daemon.node.clone(), daemon.open().unwrap());
        daemon.node.env.spawn(async move {
            origin.compact(Some(&node.env.wall_clock().into()), node.deadline()).await.unwrap();
        });
        cluster.sleep(5000);
        cluster.world.release();
        cluster.sleep(1000);
        daemon.run(daemon.node.open("trial")).unwrap();
    }
}

#[test]
fn the_last_catalog_of_a_dropped_collection_quotes_no_document() {
    let (cluster, writer) = Cluster::new(Durability::Remote, &[]);
    fill(&writer);
    let mut options = CollectionOptions::default();
    options.add_fields.push("name:int".parse().unwrap());
    writer.run(writer.open().unwrap().alter(&options)).unwrap();
    cluster.sleep(1000);
    let is_quoted = || traces(&cluster, "/first/").iter().any(|url| url.ends_with("/catalog"));
    assert!(is_quoted());
    writer.run(writer.node.drop_collection(BOOKS)).unwrap();
    assert!(!is_quoted());
}

#[test]
fn an_upload_that_arrives_after_its_collection_was_dropped_is_deleted() {
    let (cluster, writer) = Cluster::new(Durability::Remote, &[]);
    fill(&writer);
    let url = cluster.world.object_urls(".set").remove(0);
    let bytes = cluster.world.objects().by_url[&url].clone();
    writer.run(writer.node.drop_collection(BOOKS)).unwrap();
    cluster.sleep(5000);
    assert!(cluster.world.objects().by_url.insert(url, bytes).is_none());
    cluster.sleep(10_000);
    assert_eq!(cluster.world.object_urls("/sets/"), [""; 0]);
}

#[test]
fn a_replaced_writer_takes_back_what_it_stores_after_it() {
    for is_flushing in [false, true] {
        let (cluster, first) = Cluster::new(Durability::Remote, &[]);
        first.put("ann", &format!(r#"{{"name":"{SECRET}"}}"#));
        first.node.env.pause_store(true);
        if is_flushing {
            let collection = first.open().unwrap();
            first.node.env.spawn(async move { assert!(collection.flush().await.is_err()) });
        }
        let second = cluster.take_over("second");
        second.run(erase(&second.node)).unwrap();
        cluster.sleep(5000);

        cluster.world.hold(|it| it.call == Call::Store(Verb::Delete));
        first.node.env.pause_store(false);
        cluster.sleep(1000);
        let stray = if is_flushing { "/sets/" } else { "/log/" };
        assert!(traces(&cluster, "/second/").iter().any(|it| it.contains(stray)));
        cluster.world.release();
        cluster.sleep(5000);
        assert_eq!(traces(&cluster, "/second/"), [""; 0]);
    }
}
