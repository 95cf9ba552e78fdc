//! The runs of the root, as a writer, its successor and a follower meet them.

use std::{cell::Cell, ops::Range, rc::Rc};

use esker_io::{Env, Verb};
use esker_model::{CollectionOptions, ErrorCode};
use esker_sim::{Call, runs_of_root};

use crate::cluster::{Cluster, Daemon, STORE, code};

/// Each of its changes writes a run.
fn writer(cluster: &Cluster, name: &str, settings: &[&str]) -> Daemon {
    let mut config = cluster.config(name, settings);
    config.collections.head_bytes = 0;
    cluster.start_with(&config).unwrap()
}

fn create(daemon: &Daemon, numbers: Range<u32>) {
    for number in numbers {
        daemon.run(daemon.node.create(&format!("c{number}"), &Default::default())).unwrap();
    }
}

fn assert_follows(follower: &Daemon, writer: &Daemon) {
    follower.run(follower.node.host.refresh(&follower.node.env)).unwrap();
    assert_eq!(follower.node.host.list(), writer.node.host.list());
}

fn assert_no_stray_run(cluster: &Cluster) {
    let mut listed = runs_of_root(&cluster.world.objects().by_url[&format!("{STORE}/root")]);
    listed.sort();
    let urls: Vec<_> = listed.iter().map(|run| format!("{STORE}/names/{run}")).collect();
    assert_eq!(cluster.world.object_urls("/names/"), urls);
}

#[test]
fn a_follower_has_every_change_and_reads_each_run_once() {
    let (cluster, mut rng) = (Cluster::empty(0, &[]), fastrand::Rng::with_seed(0));
    let first = writer(&cluster, "first", &[]);
    let follower = cluster.start("f", &["store.follow=true", "store.poll_interval=1h"]).unwrap();
    for _ in 0..200 {
        let number = rng.u32(..60);
        if first.run(first.node.drop_collection(&format!("c{number}"))).is_err() {
            create(&first, number..number + 1);
        }
        if rng.bool() {
            assert_follows(&follower, &first);
        }
    }
    let mut reads = cluster.world.take_journal();
    reads.retain(|access| access.is(Call::Store(Verb::Get), "names/"));
    let distinct: std::collections::BTreeSet<_> = reads.iter().map(|it| &it.path).collect();
    assert!(reads.len() > 50 && distinct.len() == reads.len());
    assert_no_stray_run(&cluster);
    assert_eq!(cluster.verify(STORE).problems, [""; 0]);
}

#[test]
fn a_reader_whose_runs_are_replaced_under_it_starts_over() {
    let cluster = Cluster::empty(0, &[]);
    let first = writer(&cluster, "first", &[]);
    let follower = cluster.start("f", &["store.follow=true", "store.poll_interval=1h"]).unwrap();
    create(&first, 0..1);
    cluster.world.hold(|access| access.is(Call::Store(Verb::Get), "names/"));
    let (node, outcome) = (follower.node.clone(), Rc::new(Cell::new(None)));
    let place = outcome.clone();
    follower.node.env.spawn(async move { place.set(Some(node.host.refresh(&node.env).await)) });
    cluster.sleep(500);
    create(&first, 1..8);
    cluster.world.release();
    cluster.sleep(500);
    assert_eq!((outcome.take(), follower.node.host.list().len()), (Some(Ok(())), 8));
}

#[test]
fn a_writer_that_sweeps_after_a_takeover_spares_its_successors_runs() {
    let cluster = Cluster::empty(0, &[]);
    let first = writer(&cluster, "first", &[]);
    create(&first, 0..4);
    let is_first = Cell::new(true);
    let (node, is_done) = (first.node.clone(), Rc::new(Cell::new(false)));
    let flag = is_done.clone();
    // Its next swap succeeds, and its list of the runs is then held up.
    let paused = first.node.env.clone();
    cluster.world.hold(move |access| {
        if access.is(Call::Store(Verb::List), "names/") && is_first.replace(false) {
            paused.pause_store(true);
        }
        false
    });
    first.node.env.spawn(async move {
        flag.set(node.create("last", &CollectionOptions::default()).await.is_ok());
    });
    cluster.sleep(500);
    let second = writer(&cluster, "second", &["take-over"]);
    create(&second, 4..20);
    assert!(!is_done.get());
    first.node.env.pause_store(false);
    cluster.sleep(2000);

    assert!(is_done.get());
    let late = first.run(first.node.create("late", &CollectionOptions::default()));
    assert_eq!(code(late), ErrorCode::WriterSuperseded);
    assert_eq!(second.node.host.list().len(), 21);
    assert_follows(&cluster.follow("follower"), &second);
    assert_no_stray_run(&cluster);
}
