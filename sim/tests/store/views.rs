//! Views with a shared store: shipping, takeovers, followers and backups.

use esker_engine::Past;
use esker_io::{Env, Verb};
use esker_model::{
    ChangeQuery, Clock, CollectionName, CollectionOptions, Durability::Local, ErrorCode,
    HistoryMode, HistoryQuery, HistorySource, Op, Provenance, ReadOptions, Result, Source,
    Timestamp, ViewDefinition, Write,
};
use esker_sim::Call;

use crate::{
    backups::{BACKUP, back_up, back_up_keeping, restore},
    cluster::{Cluster, Daemon, STORE, books, code, scan},
};

const ODD: &str = "odd";
const PAST: &str = "past";

fn name(text: &str) -> CollectionName {
    text.parse().unwrap()
}

/// With a history view, and a view of the rows whose `odd` is set.
fn with_views(settings: &[&str]) -> (Cluster, Daemon) {
    let mut options =
        CollectionOptions::default().durability(Local).field("odd:bool".parse().unwrap());
    options.history_mode = Some(HistoryMode::Full);
    let (cluster, writer) = Cluster::with(&options, settings);
    add_view(&writer, PAST, r#"{"source":"books","history":true}"#);
    add_view(&writer, ODD, r#"{"source":"books","where":"odd = true"}"#);
    (cluster, writer)
}

pub fn add_view(writer: &Daemon, view: &str, json: &str) {
    let (definition, node): (ViewDefinition, _) =
        (serde_json::from_str(json).unwrap(), &writer.node);
    writer
        .run(node.shard_of(&books()).views().create(&name(view), &definition, node.deadline()))
        .unwrap();
}

/// Writes `k`, and a key of its own.
fn step(writer: &Daemon, number: u64) -> Timestamp {
    let body = format!(r#"{{"n":{number},"odd":{}}}"#, number % 2 == 1);
    writer.put(&number.to_string(), &body);
    writer.put("k", &body)
}

fn past<T>(
    daemon: &Daemon,
    ask: impl AsyncFnOnce(Past<'_, esker_sim::Process>) -> Result<T>,
) -> Result<T> {
    let node = &daemon.node;
    let placement = &daemon.run(node.host.find(&node.env, &books()))?;
    daemon.run(ask(Past { shard: node.shard_of(&books()), placement, deadline: node.deadline() }))
}

/// The steps that the history view has of `k`.
#[track_caller]
fn history(daemon: &Daemon) -> Vec<u64> {
    let page = past(daemon, async |past| {
        past.history(HistoryQuery::new(*b"k"), &ReadOptions::default()).await
    })
    .unwrap();
    assert_eq!(page.source, HistorySource::View);
    let number =
        |body: Vec<u8>| serde_json::from_slice::<serde_json::Value>(&body).unwrap()["n"].as_u64();
    page.revisions.into_iter().map(|revision| number(revision.content.unwrap()).unwrap()).collect()
}

/// The keys of the filtered view, joined.
#[track_caller]
fn odd(daemon: &Daemon) -> String {
    let (node, read) = (&daemon.node, ReadOptions::default());
    let keys = async {
        let placement = node.host.find(&node.env, &name(ODD)).await?;
        let (view, snapshot) =
            node.shard_of(&books()).snapshot(&placement, &read, None, node.deadline()).await?;
        scan(&view, &snapshot).await
    };
    daemon.run(keys).unwrap().into_keys().collect()
}

fn compact_to_the_present(cluster: &Cluster, writer: &Daemon) {
    writer
        .run(
            writer
                .open()
                .unwrap()
                .compact(Some(&cluster.world.now().into()), writer.node.deadline()),
        )
        .unwrap();
}

/// The commits of a view go there, and before that to the journal. Those of its source do not.
fn hold_uploads(cluster: &Cluster, log: String) {
    let put = Call::Store(Verb::Put);
    cluster.world.hold(move |request| request.is(put, &log) || request.is(put, "journal/0"));
}

#[test]
fn a_follower_serves_views_and_history_across_a_rebuild() {
    let (cluster, writer) = with_views(&[]);
    let follower = cluster.follow("follower");
    assert_eq!((history(&follower), odd(&follower)), (vec![], String::new()));
    assert_eq!(code(follower.run(follower.node.drop_collection("books"))), ErrorCode::ReadOnly);
    for number in 1..=3 {
        step(&writer, number);
    }
    cluster.sleep(150);
    assert_eq!((history(&follower), odd(&follower)), (vec![1, 2, 3], "13k".into()));

    writer
        .run(writer.node.shard_of(&books()).views().rebuild(&name(ODD), writer.node.deadline()))
        .unwrap();
    step(&writer, 4);
    compact_to_the_present(&cluster, &writer);
    assert_eq!((history(&follower), odd(&follower)), (vec![1, 2, 3, 4], "13".into()));
    cluster.sleep(5000);
    assert_eq!(cluster.verify(STORE).collections, 3);
}

#[test]
fn a_view_never_has_in_the_store_what_its_source_may_lose() {
    let (cluster, first) = with_views(&[]);
    step(&first, 1);
    assert_eq!(history(&first), [1]);
    let source_log = format!("{}/log/", first.status().id);
    cluster.world.hold(move |request| request.is(Call::Store(Verb::Put), &source_log));
    let lost = step(&first, 3);
    cluster.sleep(2000);
    first.kill();
    cluster.world.release();

    let second = cluster.take_over("second");
    step(&second, 5);
    assert_eq!((history(&second), odd(&second)), (vec![1, 5], "15k".into()));
    assert!(second.node.host.list_views().iter().all(|view| view.last_rebuild.is_none()));
    let mut query = ChangeQuery::default();
    query.after = Some(lost.into());
    assert_eq!(
        code(past(&second, async |past| past.changes(query).await)),
        ErrorCode::SnapshotLost
    );
}

#[test]
fn an_era_never_starts_from_what_its_source_may_lose() {
    let mut options = CollectionOptions::default().durability(Local);
    (options.clock, options.history_mode) = (Some(Clock::Source), Some(HistoryMode::Full));
    let (cluster, first) = Cluster::with(&options, &[]);
    add_view(&first, PAST, r#"{"source":"books","history":true}"#);
    let send = |writer: &Daemon, at: u64| {
        let (commit_ts, source) = (Some(Timestamp(at)), Some(Source::new("source", 0, 1, at)));
        let provenance = Provenance { commit_ts, source, ..Provenance::default() };
        let (body, books) = (format!(r#"{{"n":{at}}}"#), writer.open().unwrap());
        let ops = [Op::put(b"k", body.as_bytes())];
        let write = books.write(Write::new(&ops, Some(&provenance)), writer.node.deadline());
        writer.run(async { write.await?.wait().await }).unwrap();
    };
    send(&first, 1);
    assert_eq!(history(&first), [1]);
    let source_log = format!("{}/log/", first.status().id);
    cluster.world.hold(move |request| request.is(Call::Store(Verb::Put), &source_log));
    (2..=3).for_each(|at| send(&first, at));
    let node = first.node.clone();
    first.node.env.spawn(async move {
        let _ = node.shard_of(&books()).views().rebuild(&name(PAST), node.deadline()).await;
    });
    cluster.sleep(500);
    first.kill();
    cluster.world.release();

    // The source sends the lost commits again before the view can go on to another era.
    let second = cluster.take_over("second");
    cluster.world.hold(|request| request.is(Call::Store(Verb::Put), "root"));
    cluster.sleep(500);
    (2..=3).for_each(|at| send(&second, at));
    cluster.world.release();
    assert_eq!(history(&second), [1, 2, 3]);
}

#[test]
fn a_pin_passes_only_what_the_view_has_in_the_store() {
    let (cluster, first) = with_views(&[]);
    step(&first, 1);
    assert_eq!(history(&first), [1]);
    let view_log = format!("{}/log/", first.node.host.locate(&name(PAST)).unwrap().info.id);
    hold_uploads(&cluster, view_log);
    for number in 2..=4 {
        step(&first, number);
    }
    cluster.sleep(2000);
    compact_to_the_present(&cluster, &first);
    first.kill();
    cluster.world.release();
    assert_eq!(history(&cluster.take_over("second")), [1, 2, 3, 4]);
}

#[test]
fn a_restore_and_its_undoing_switch_ordinary_views_and_continue_a_history() {
    for is_from_follower in [false, true] {
        let (cluster, writer) = with_views(&[]);
        (1..=2).for_each(|number| _ = step(&writer, number));
        assert_eq!(history(&writer), [1, 2]);
        assert_eq!(odd(&writer), "1");
        cluster.sleep(200);
        compact_to_the_present(&cluster, &writer);
        let third = step(&writer, 3);
        (4..=5).for_each(|number| _ = step(&writer, number));
        cluster.sleep(200);
        let follower = cluster.follow("follower");
        let report = back_up(if is_from_follower { &follower } else { &writer });
        assert!(report.horizon > Timestamp::ZERO, "only the view has the first step");
        assert_eq!(
            (report.views, cluster.verify(BACKUP).problems),
            (vec![name(ODD), name(PAST)], vec![])
        );
        step(&writer, 6);

        let former = restore(&writer, Some(third)).unwrap().former.unwrap();
        assert_eq!((history(&writer), odd(&writer)), (vec![1, 2, 3, 4, 5, 6, 3], "13k".into()));
        step(&writer, 8);
        cluster.sleep(500);
        assert_eq!(
            (history(&follower), odd(&follower)),
            (vec![1, 2, 3, 4, 5, 6, 3, 8], "13".into())
        );

        let shard = writer.node.shard_of(&books());
        writer.run(shard.repoint(&books(), None)).unwrap();
        assert_eq!(
            (history(&writer), odd(&writer)),
            (vec![1, 2, 3, 4, 5, 6, 3, 8, 6], "135".into())
        );
        writer.run(shard.repoint(&books(), None)).unwrap();
        assert_eq!(history(&writer), [1, 2, 3, 4, 5, 6, 3, 8, 6, 8]);

        assert_eq!(cluster.verify(STORE).collections, 5);
        writer.run(writer.node.drop_collection(books().with_id(former).as_str())).unwrap();
        assert_eq!(cluster.verify(STORE).collections, 3);
    }
}

#[test]
fn a_successor_records_the_eras_that_the_store_lacks_and_a_follower_waits_for_them() {
    let (cluster, first) = with_views(&[]);
    step(&first, 1);
    back_up(&first);
    let follower = cluster.follow("follower");
    assert_eq!(history(&follower), [1]);
    let view_log = format!("{}/log/", first.node.host.locate(&name(PAST)).unwrap().info.id);
    hold_uploads(&cluster, view_log);
    step(&first, 2);
    restore(&first, None).unwrap();
    step(&first, 3);
    first.run(first.node.repoint(&books(), None)).unwrap();
    cluster.sleep(2000);
    let read =
        async |past: Past<'_, _>| past.history(HistoryQuery::new("k"), &Default::default()).await;
    assert_eq!(code(past(&follower, read)), ErrorCode::NotReady);
    first.kill();
    cluster.world.release();

    let second = cluster.take_over("second");
    assert_eq!([history(&second), history(&follower)], [[1, 2, 1, 3, 2]; 2]);
}

#[test]
fn a_view_that_is_younger_than_the_restored_moment_is_filled_anew() {
    let (cluster, writer) = with_views(&[]);
    step(&writer, 1);
    let second = step(&writer, 3);
    step(&writer, 5);
    back_up(&writer);
    for view in [ODD, PAST] {
        writer
            .run(
                writer.node.shard_of(&books()).views().rebuild(&name(view), writer.node.deadline()),
            )
            .unwrap();
    }
    assert_eq!((history(&writer), odd(&writer)), (vec![1, 3, 5], "135k".into()));
    back_up_keeping(&writer, BACKUP, 1).unwrap();
    assert_eq!(
        cluster
            .world
            .object_urls("backup/collections")
            .iter()
            .filter(|it| it.ends_with("catalog"))
            .count(),
        3
    );

    let mut config = cluster.config("alone", &[]);
    config.store = Default::default();
    let alone = cluster.start_with(&config).unwrap();
    restore(&alone, Some(second)).unwrap();
    assert_eq!((history(&alone), odd(&alone)), (vec![1, 3], "13k".into()));
}

#[test]
fn the_horizon_never_rests_in_a_lost_interval() {
    let (cluster, first) = Cluster::new(Local, &[]);
    let last = first.put("k", "1");
    cluster.sleep(200);
    first.kill();
    let second = cluster.take_over("second");
    compact_to_the_present(&cluster, &second);
    assert_eq!(second.status().horizon, last);
    assert_eq!(second.read(&ReadOptions::as_of(last)).unwrap().len(), 1);
}

#[test]
fn a_view_leaves_room_for_its_source() {
    let (cluster, writer) = with_views(&[]);
    step(&writer, 1);
    cluster.sleep(500);
    let follower = cluster.start("follower", &["store.follow=true", "collections.max_open=1"]);
    assert_eq!(odd(&follower.unwrap()), "1k");
}
