//! With nothing going wrong and nobody else at work, every request must succeed.

use std::time::Duration;

use esker_io::Env;
use esker_model::{
    Annotation, CollectionStatus, Note, ReadOptions, Result, Scan, Timestamp, limits,
};
use fastrand::Rng;

use super::{
    follower, historian, importer,
    operator::{self, PIN_NAMES},
    plan::{self, HEALING_TIME, Weather},
    reader, reports,
    site::Site,
    stage::Stage,
    subject::{Opened, Subject},
    views, writer,
};
use crate::{
    Machine, checks::leftovers, documents::Sources, questions, world::LATEST_ARRIVAL_MILLIS,
};

/// Long enough for a writer to delete what it has dropped.
const SWEEPING_TIME: Duration = Duration::from_secs(3);
/// How many past commits an audit reads in full, beside the present and the horizon.
const SAMPLES: usize = 3;

/// The last process: it reads everything, lets go of everything, and must leave nothing.
pub async fn at_last(machine: &Machine, site: &mut Site, rng: &mut Rng) {
    let (env, subjects) = (machine.start_process(), site.subjects.clone());
    env.sleep(Duration::from_millis(LATEST_ARRIVAL_MILLIS)).await;
    site.weather(machine, rng);
    let mut config = plan::config(rng, site.settings());
    config.net.default_timeout = HEALING_TIME;
    tracing::debug!(?config, "the audit starts");
    let node = site.start(&env, &config, rng).await.expect("the last start works");
    let (stage, mut statuses) = (Stage::new(node, &subjects, Weather::CALM), Vec::new());
    for subject in subjects.iter() {
        exercise(&stage, subject, rng).await.expect("all works after a restart");
    }
    if let Some(reader) = &config.store.reader_id {
        let follower = follower::start(&stage, "fresh", rng).await.expect("a follower starts");
        follower::audit(&stage, &follower, rng).await.expect("all works on a new follower");
        follower.node.stop().await;
        machine.end(&follower.node.env);
        // A dropped collection is listed with its readers only once it has been buried.
        env.sleep(SWEEPING_TIME).await;
        leftovers::forget_readers(&stage.node, reader).await;
    }
    for subject in subjects.iter() {
        reports::check_none_left(subject);
        for view in &subject.views {
            view.remove(&stage).await.expect("a drop works");
        }
        importer::drop_former(&stage, subject).await.expect("a drop works");
        compact_fully(&stage, subject, rng).await.expect("a compaction works");
    }
    if site.has_store {
        env.sleep(SWEEPING_TIME).await;
    }
    for subject in subjects.iter() {
        let collection = stage.open(subject).await.expect("it opened before");
        collection.compact(None, stage.node.deadline()).await.expect("a compaction works");
        statuses.push(collection.status());
    }
    stage.node.stop().await;
    leftovers::check_stopped(&stage.node, &statuses);
    if site.has_store {
        leftovers::check_store(&stage.node).await;
    }
}

/// Puts a document, and reads everything.
pub async fn exercise(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let collection = stage.open(subject).await?;
    let put = [subject.documents.put(rng)];
    for attempt in 0.. {
        writer::close_partitions(stage, subject, &collection).await?;
        let streams = subject.outcomes.borrow().admitted_streams();
        let closing = |_| Sources::closing(&streams, 0, Timestamp(streams.lead().0 + 1));
        let provenance = streams.frontier().map(closing).unwrap_or_default();
        if let Some(ticket) = writer::admit(stage, subject, &collection, &put, &provenance).await? {
            ticket.wait().await?;
            break;
        }
        assert!(attempt < 20, "a source is still pushed back");
        stage.node.env.sleep(Duration::from_millis(100)).await;
    }
    writer::close_partitions(stage, subject, &collection).await?;
    read_everything(stage, subject, rng).await?;
    views::audit(stage, subject, rng).await?;
    for _ in 0..SAMPLES {
        historian::act(stage, subject, rng).await?;
    }
    Ok(())
}

/// Lets go of all history, and checks that nothing else is kept.
async fn compact_fully(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let collection = stage.open(subject).await?;
    for name in PIN_NAMES {
        operator::drop_pin(stage, subject, &collection, name).await?;
    }
    // Past every commit, expiry and grace period.
    let ahead = Duration::from_nanos(subject.clock_ceiling(stage.now()).0 - stage.now().0);
    stage.machine().set_clock_forward(ahead + Duration::from_hours(2));
    operator::compact(stage, subject, &collection, Some(subject.present(stage.now()))).await?;
    read_everything(stage, subject, rng).await?;
    let supports = count_supports(stage, &collection).await?;
    stage.machine().tally().add("version that a partial one rests on", supports as u64);
    let status = collection.status();
    let model = &subject.outcomes.borrow().model;
    leftovers::check_compacted(
        &status,
        model.visible(status.safe_ts).len() + model.outrun_loads(status.safe_ts) + supports,
    );
    Ok(())
}

/// The versions that the visible ones rest on. When a set is stored whole is the engine's choice.
async fn count_supports(stage: &Stage, collection: &Opened) -> Result<usize> {
    let snapshot =
        collection.snapshot(&ReadOptions::default(), None, stage.node.deadline()).await?;
    let count = move |access| {
        let (all, mut count) = (Scan { limit: limits::MAX_PAGE_ROWS, ..Scan::default() }, 0);
        snapshot.scan(&all, access, |version, _| {
            count += Note::decode(version.note.as_deref())?.partial.map_or(0, |it| it.depth);
            Ok(())
        })?;
        Ok(count as usize)
    };
    collection.read(count).await
}

async fn read_everything(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let collection = stage.open(subject).await?;
    collection.snapshot(&ReadOptions::default(), None, stage.node.deadline()).await?;
    let CollectionStatus { horizon, safe_ts, .. } = stage.check_status(subject, &collection);
    let retained = subject.outcomes.borrow().commits.clone().into_iter();
    let retained = retained.filter(|at| (horizon..=safe_ts).contains(at) && !subject.is_lost(*at));
    let moments = [rng.choose_multiple(retained, SAMPLES), vec![horizon, safe_ts]].concat();
    let take = |at| collection.try_snapshot(&ReadOptions::as_of(at), None);
    for snapshot in moments.into_iter().map(take).collect::<Result<Vec<_>>>()? {
        let snapshot = snapshot.expect("it is not above the frontier");
        for question in questions::everything(rng, &subject.documents) {
            reader::check(stage, subject, &collection, question, snapshot.clone()).await?;
        }
    }
    Ok(())
}
