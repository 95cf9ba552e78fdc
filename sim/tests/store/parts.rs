//! Sets that are uploaded in parts.

use std::{cell::Cell, rc::Rc};

use esker_io::{Env, Verb};
use esker_model::Durability::Local;
use esker_sim::{Access, Call, Failure};

use crate::{
    backups::{BACKUP, back_up, restore},
    cluster::{Cluster, STORE},
};

const KIBIBYTES: usize = 600;
const BY_HAND: &[&str] = &["merge.enabled=false", "merge.fan_out=2"];

fn is_upload(access: &Access) -> bool {
    access.is(Call::Store(Verb::Put), "/sets/")
}

/// Fails `count` requests of uploads in a row, after `spared` of them. Gives how many it has seen.
fn fail_uploads(
    cluster: &Cluster,
    failure: Failure,
    spared: usize,
    count: usize,
) -> Rc<Cell<usize>> {
    let seen = Rc::new(Cell::new(0));
    let counter = seen.clone();
    cluster.world.fail_next(failure, move |access| {
        is_upload(access) && counter.replace(counter.get() + 1) >= spared
    });
    for _ in 1..count {
        let seen = seen.clone();
        cluster.world.fail_next(failure, move |access| is_upload(access) && seen.get() > spared);
    }
    seen
}

#[test]
fn a_merge_whose_upload_fails_at_any_request_loses_nothing_and_leaves_no_part() {
    let (mut mended, mut aborted) = (0, 0);
    for (failure, count) in [(Failure::Before, 1), (Failure::After, 1), (Failure::Before, 12)] {
        for spared in 0.. {
            let (cluster, writer) = Cluster::new(Local, BY_HAND);
            let written = ["a", "b"].into_iter().flat_map(|it| writer.add_set(it, KIBIBYTES / 2));
            let written = written.collect();
            let seen = fail_uploads(&cluster, failure, spared, count);
            let failures = (0..=count).take_while(|_| writer.compact().is_err()).count();
            if seen.get() <= spared {
                assert!(spared > 10, "the set was sent in {spared} requests");
                break;
            }
            *(if failures == 0 { &mut mended } else { &mut aborted }) += 1;
            cluster.sleep(5000);
            writer.compact().unwrap();
            assert_eq!(writer.status().sets.len(), 1);
            assert!(cluster.follow("follower").rows() == written);
            assert_eq!(cluster.verify(STORE).problems, [""; 0]);
            // An upload whose beginning was never answered cannot be aborted, and has no parts.
            assert!(cluster.world.objects().uploads.values().all(|parts| parts.is_empty()));
        }
    }
    assert!(mended > 20 && aborted > 10, "{mended} were mended, and {aborted} aborted");
}

#[test]
fn a_writer_that_dies_between_parts_shows_no_half_of_a_set() {
    let (cluster, writer) = Cluster::new(Local, BY_HAND);
    let written = ["a", "b"].into_iter().flat_map(|it| writer.add_set(it, KIBIBYTES / 2)).collect();
    let (collection, deadline, mut seen) = (writer.open().unwrap(), writer.node.deadline(), 0);
    cluster.world.hold(move |access| {
        seen += usize::from(is_upload(access));
        is_upload(access) && seen > 5
    });
    writer.node.env.spawn(async move { _ = collection.compact(None, deadline).await });
    cluster.sleep(2000);
    writer.kill();
    cluster.world.release();
    assert_eq!(cluster.world.objects().uploads.values().flatten().count(), 4);
    assert_eq!(cluster.world.object_urls("/sets/").len(), 2);

    let successor = cluster.take_over("second");
    successor.compact().unwrap();
    assert!(successor.rows() == written);
}

#[test]
fn an_upload_that_ends_late_replaces_no_set_of_a_backup() {
    let (cluster, writer) = Cluster::new(Local, BY_HAND);
    let written = writer.add_set("a", KIBIBYTES);
    assert_eq!([back_up(&writer).copied_sets, back_up(&writer).copied_sets], [1, 0]);

    // A copy of the data directory could give this name to another set.
    let status = writer.status();
    let shared_name = format!("collections/{}/sets/{}", status.id, status.sets[0].name);
    let url = format!("{BACKUP}/{shared_name}");
    cluster.world.objects().by_url.insert(url, "another set".into());
    writer.put("later", "1");
    restore(&writer, None).unwrap();
    assert!(writer.rows() == written);
}
