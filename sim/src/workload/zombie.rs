//! A writer that has been superseded, and whose clients go on as if it had not.
//!
//! Nothing that they send enters the model, so any trace of it fails a later read.

use std::{rc::Rc, time::Duration};

use esker_engine::Visit;
use esker_io::Env;
use esker_model::{ErrorCode, Indexes, Provenance, ReadOptions, Result, Timestamp, Write};
use fastrand::Rng;

use super::{
    follower,
    stage::Stage,
    subject::{Opened, Subject},
};
use crate::{
    documents::{Sources, pick},
    model::{Change, Streams},
    questions,
};

/// What was known of a collection when its successor had fenced it.
struct Past {
    collection: Option<Opened>,
    stored: Timestamp,
    streams: Streams,
}

/// Call once the successor has started, and before it has clients.
pub fn haunt(old: &Stage, rng: &mut Rng) {
    let stage = Stage::new(old.node.clone(), &old.subjects, old.weather);
    stage.has_rival.set(true);
    // Its saboteur may have been stopped in the act.
    stage.machine().release();
    stage.node.env.cut_off_from_store(false);
    let past = |subject: &Subject| {
        let collection = subject.open_instance();
        subject.end_process();
        let outcomes = subject.outcomes.borrow();
        let (stored, streams) = (outcomes.shipment.through, outcomes.streams.clone());
        (subject.name, Past { collection, stored, streams })
    };
    let pasts: Rc<[_]> = stage.subjects.iter().map(past).collect();
    for _ in 0..3 {
        let pasts = pasts.clone();
        stage.spawn_actor(8, async move |stage, subject, rng| {
            let (_, past) = pasts.iter().find(|it| it.0 == subject.name).expect("each has one");
            act(stage, subject, past, rng).await
        });
    }
    let (env, delay) = (stage.node.env.clone(), pick(rng, &[0, 50, 400, 3000]));
    stage.clients.spawn(async move {
        env.sleep(Duration::from_millis(delay)).await;
        env.pause_store(false);
        env.hide_root(false);
    });
}

async fn act(stage: &Stage, subject: &Subject, past: &Past, rng: &mut Rng) -> Result<()> {
    let node = &stage.node;
    let Some(collection) = past.collection.as_ref().filter(|it| it.is_open()) else {
        return node.open(subject.name).await.map(drop);
    };
    let status = collection.status();
    let batch = [subject.documents.put(rng)];
    let ops = batch.each_ref().map(Change::to_op);
    let provenance = status.closed_ts.iter().max().map_or(Provenance::default(), |lead| {
        let partition = rng.u32(..subject.documents.sources.partitions);
        Sources::closing(&past.streams, partition, Timestamp(lead.0 + 1))
    });
    stage.note("request to a superseded writer");
    let published = match rng.u8(..10) {
        0..3 => {
            let write = Write::new(&ops, Some(&provenance));
            let written = async { collection.write(write, node.deadline()).await?.wait().await };
            assert!(written.await.is_err(), "a superseded writer acknowledged a write");
            let (info, strict) = (collection.info(), ReadOptions::default());
            let visited = Visit::new(info.id).try_snapshot(
                node.shard_of(&info.name),
                strict.using(Indexes::NONE),
                None,
            );
            assert!(
                visited.is_none(),
                "another core of a superseded writer answered a strict read"
            );
            let strict = collection.snapshot(&ReadOptions::default(), None, node.deadline()).await;
            assert!(strict.is_err(), "a superseded writer answered a strict read");
            return Ok(());
        }
        3..6 => {
            let options = ReadOptions::as_of(past.stored);
            let snapshot = match collection.snapshot(&options, None, node.deadline()).await {
                Err(error) if error.code() == ErrorCode::SnapshotTooOld => return Ok(()),
                snapshot => snapshot?,
            };
            let question = questions::random(rng, &subject.documents);
            return follower::report(stage, subject, collection, question, snapshot, None).await;
        }
        6 | 7 => {
            // It succeeds if there is nothing to do.
            return collection.compact(Some(&status.safe_ts.into()), node.deadline()).await;
        }
        8 => collection.add_pin("late", None, node.deadline()).await.is_ok(),
        _ => {
            let (loads, load) = (collection.loads(), collection.loads().begin()?.load);
            loads.add(load, 0, None, &ops).await?;
            loads
                .publish(load, (provenance, ""), node.deadline())
                .await
                .is_ok_and(|ack| !ack.duplicate)
        }
    };
    assert!(!published, "a superseded writer changed the catalog");
    Ok(())
}
