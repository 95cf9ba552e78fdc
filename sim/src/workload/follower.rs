//! Reads on daemons that follow the store.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_engine::Snapshot;
use esker_io::Env;
use esker_model::{Consistency, ErrorCode, Moment, ReadOptions, Result, Timestamp};
use fastrand::Rng;

use super::{
    plan::{self, HEALING_TIME},
    reader, reports, saboteur,
    stage::{Stage, ask},
    subject::{Claim, Opened, Report, Subject, View},
    views,
};
use crate::{
    Node,
    documents::pick,
    questions::{self, Page, Question},
    store_member,
};

pub async fn start(writer: &Stage, name: &str, rng: &mut Rng) -> Result<Rc<Stage>> {
    let mut config = plan::config(rng, store_member(name, &[]));
    config.store.follow = true;
    tracing::debug!(?config, "a follower starts");
    let node = Node::start(&writer.machine().start_process(), &config, rng.usize(1..3)).await?;
    Ok(Stage::new(node, &writer.subjects, writer.weather))
}

pub fn spawn_actors(stage: &Rc<Stage>) {
    stage.spawn_actor(25, read);
    stage.spawn_actor(5, hold);
    stage.spawn_actor(6, async |stage, subject, rng| {
        let Some(view) = views::choose_readable(subject, rng) else { return Ok(()) };
        let consistency = pick(rng, &[Consistency::Strict, Consistency::BestEffort]);
        match read_view(stage, subject, view, consistency).await {
            // It may not have heard yet that a view was made, or be reading one that is gone.
            Err(error) if error.code() == ErrorCode::CollectionNotFound => Ok(()),
            outcome => outcome,
        }
    });
    if stage.weather.loses_store {
        stage.spawn_actor(2, async |stage, _, rng| {
            saboteur::lose_store(&stage.node.env, rng).await;
            Ok(())
        });
    }
}

/// With nothing going wrong, a follower shows all that the writer has flushed.
pub async fn audit(writer: &Stage, follower: &Stage, rng: &mut Rng) -> Result<()> {
    let node = &follower.node;
    node.host.refresh(&node.env).await?;
    for subject in writer.subjects.iter() {
        let promised = subject.outcomes.borrow().promised;
        writer.open(subject).await?.flush().await?;
        let (placement, deadline) =
            (node.host.locate(&subject.name.parse()?)?, node.env.uptime() + HEALING_TIME);
        assert_eq!(Some(placement.info.id), subject.id.get(), "a follower has an old name");
        let (shard, strict) = (node.shard_of(&placement.info.name), ReadOptions::default());
        let (collection, snapshot) = shard.snapshot(&placement, &strict, None, deadline).await?;
        assert!(snapshot.at() >= promised, "a follower is stuck at {}", snapshot.at());
        let refusal = collection.try_write(&[]).err().map(|error| error.code());
        assert_eq!(refusal, Some(ErrorCode::ReadOnly), "a follower took a write");
        for question in questions::everything(rng, &subject.documents) {
            report(follower, subject, &collection, question, snapshot.clone(), None).await?;
        }
        drop((collection, snapshot));
        if let Some(view) = views::choose_readable(subject, rng) {
            let (placement, shard) = (node.host.locate(&view.name)?, node.shard_of(&view.name));
            let (_, snapshot) = shard.snapshot(&placement, &strict, None, deadline).await?;
            assert!(snapshot.at() >= promised, "a view is stuck at {}", snapshot.at());
        }
        // The writer's own empty commits are not known to its clients until they look.
        writer.open(subject).await?;
    }
    Ok(())
}

/// Puts a question whose snapshot is in the store.
pub async fn report(
    stage: &Stage,
    subject: &Subject,
    collection: &Opened,
    question: Arc<dyn Question>,
    snapshot: Snapshot,
    epoch: Option<u64>,
) -> Result<()> {
    let at = snapshot.at();
    stage.log(subject, (at, &question));
    let answer = ask(collection, question.clone(), snapshot).await?;
    stage.machine().record((&answer.rows, answer.count, &answer.token));
    subject.reports.borrow_mut().push(Report { at, epoch, claim: Claim::Answer(question, answer) });
    reports::judge(subject, stage.machine().tally());
    Ok(())
}

/// `None` while the name points to what an import is to replace, or after a cutover in doubt to nothing.
async fn open(stage: &Stage, subject: &Subject) -> Result<Option<Opened>> {
    let placement = match stage.node.host.locate(&subject.name.parse()?) {
        Err(_) if subject.import.is_some() => return Ok(None),
        placement => placement?,
    };
    if Some(placement.info.id) != subject.id.get() {
        return Ok(None);
    }
    let shard = stage.node.shard_of(&placement.info.name);
    shard.open(&placement, stage.node.deadline()).await.map(Some)
}

/// What a strict read that begins now must see.
fn stored(subject: &Subject) -> Timestamp {
    let outcomes = subject.outcomes.borrow();
    if subject.is_remote() { outcomes.promised } else { outcomes.shipment.through }
}

async fn read(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let Some(collection) = open(stage, subject).await? else { return Ok(()) };
    let next_page = subject.next_pages.borrow_mut().pop_if(|_| rng.u8(..4) == 0);
    let next_page =
        next_page.filter(|it| it.question.token().is_some() || it.at <= stored(subject));
    let (question, (options, exactly), epoch) = match next_page {
        Some(page) => (page.question.clone(), (page.options(), Some(page.at)), page.epoch),
        None => {
            let moment = reader::choose_moment(stage, subject, rng);
            (questions::random(rng, &subject.documents), moment, None)
        }
    };
    let is_strict = options.consistency == Consistency::Strict && exactly.is_none();
    let (least, is_at_pin) = (stored(subject), matches!(options.as_of, Some(Moment::Pin(_))));
    let at_least = reader::least_timestamp(&options);
    // Only the writer can move time.
    if exactly.or(at_least).is_some_and(|at| at > subject.outcomes.borrow().promised) {
        return Ok(());
    }
    let request = options.using(question.indexes());
    let snapshot = match collection.snapshot(request, question.token(), stage.node.deadline()).await
    {
        Ok(snapshot) => snapshot,
        // The operator may have dropped it meanwhile.
        Err(error) if error.code() == ErrorCode::NotFound && is_at_pin => return Ok(()),
        Err(error) if error.code() == ErrorCode::SnapshotTooOld => {
            assert!(exactly.is_some_and(|at| at < collection.status().horizon), "{error}");
            return Ok(());
        }
        Err(error) if error.code() == ErrorCode::SnapshotLost => {
            let at = exactly.or(at_least).expect("the present is never lost");
            subject.reports.borrow_mut().push(Report { at, epoch, claim: Claim::Lost });
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    let at = snapshot.at();
    assert!(exactly.is_none_or(|wanted| wanted == at) || is_at_pin, "{at} is not {exactly:?}");
    assert!(Some(at) >= at_least, "a follower's read at {at} does not see {at_least:?}");
    assert!(at >= least || !is_strict, "a strict read on a follower went from {least} to {at}");
    stage.machine().tally().add("strict read on a follower", is_strict.into());
    report(stage, subject, &collection, question, snapshot, epoch).await
}

/// Keeps a snapshot while the writer merges. These sets are so small that a reader soon has all of
/// one in its cache, and would not notice a deletion itself.
async fn hold(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let Some(collection) = open(stage, subject).await? else { return Ok(()) };
    let options = ReadOptions { consistency: Consistency::BestEffort, ..ReadOptions::default() };
    let snapshot = collection.snapshot(&options, None, stage.node.deadline()).await?;
    let status = collection.status();
    stage.node.env.sleep(Duration::from_millis(pick(rng, &[0, 30, 300, 1000]))).await;
    for set in status.sets.iter().filter(|_| collection.is_open()) {
        let url = format!("{}/sets/{}", status.id, set.name);
        assert!(!stage.machine().object_urls(&url).is_empty(), "{url} was deleted under a reader");
        if collection.status().sets.iter().all(|it| it.name != set.name) {
            stage.note("set held for a reader");
        }
    }
    let question = questions::random(rng, &subject.documents);
    report(stage, subject, &collection, question, snapshot, None).await
}

async fn read_view(
    stage: &Stage,
    subject: &Subject,
    view: &View,
    consistency: Consistency,
) -> Result<()> {
    let (node, least) = (&stage.node, stored(subject));
    if open(stage, subject).await?.is_none() {
        return Ok(());
    }
    let placement = node.host.find(&node.env, &view.name).await?;
    let (shard, options) =
        (node.shard_of(&view.name), ReadOptions { consistency, ..ReadOptions::default() });
    let (rows, snapshot) = shard.snapshot(&placement, &options, None, node.deadline()).await?;
    let at = snapshot.at();
    assert!(at >= least || consistency != Consistency::Strict, "a view at {at} trails {least}");
    let rows = ask(&rows, Arc::new(Page::whole()), snapshot).await?.rows;
    let claim = Claim::RowsOfView(view.name.clone(), rows);
    subject.reports.borrow_mut().push(Report { at, epoch: None, claim });
    Ok(())
}
