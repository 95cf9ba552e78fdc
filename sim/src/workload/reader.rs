//! Asks questions at the present and in the past, and checks both the snapshot and the answer.

use std::{sync::Arc, time::Duration};

use esker_engine::{Snapshot, Visit};
use esker_io::Env;
use esker_model::{Consistency, ErrorCode, Moment, ReadOptions, Result, Timestamp};
use fastrand::Rng;

use super::{
    reports::judge_answer,
    stage::{Stage, ask},
    subject::{Opened, Subject},
};
use crate::{
    documents::{pick, span},
    questions::{self, Question},
};

/// A strict read may share an empty commit this old, and so see a document this long expired.
const EXPIRY_SLACK: Duration = Duration::from_millis(5);

pub async fn act(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let collection = stage.open(subject).await?;
    let next_page = subject.next_pages.borrow_mut().pop_if(|_| rng.u8(..4) == 0);
    let (question, (options, exactly), epoch) = match next_page {
        Some(page) => {
            let is_same_process = page.epoch == Some(stage.node.host.epoch());
            stage.note(if is_same_process { "next page" } else { "next page from elsewhere" });
            (page.question.clone(), (page.options(), Some(page.at)), page.epoch)
        }
        None => {
            (questions::random(rng, &subject.documents), choose_moment(stage, subject, rng), None)
        }
    };
    let at_least = least_timestamp(&options);
    if exactly.or(at_least).is_some_and(|at| subject.outcomes.borrow().shipment.is_lost(at, epoch))
    {
        assert!(
            visit(stage, &collection, &options, &*question).is_none(),
            "a lost snapshot was read"
        );
        let taken = collection.snapshot(&options, question.token(), stage.node.deadline()).await;
        return expect_loss(stage, taken);
    }
    let taken =
        take_snapshot(stage, subject, &collection, (&options, rng.bool()), &*question, exactly);
    let Some(snapshot) = taken.await? else { return Ok(()) };
    if rng.u8(..10) == 0 {
        // It holds memory back meanwhile, so it must not outlast a writer's patience.
        stage.node.env.sleep(span(rng).min(Duration::from_millis(100))).await;
        if snapshot.at() < collection.status().horizon {
            stage.note("read overtaken by the horizon");
        }
    }
    check(stage, subject, &collection, question, snapshot).await
}

pub async fn check(
    stage: &Stage,
    subject: &Subject,
    collection: &Opened,
    question: Arc<dyn Question>,
    snapshot: Snapshot,
) -> Result<()> {
    let at = snapshot.at();
    stage.log(subject, (at, &question));
    let answer = ask(collection, question.clone(), snapshot).await?;
    stage.machine().record((&answer.rows, answer.count, &answer.token));
    judge_answer(
        subject,
        &*question,
        answer,
        at,
        Some(stage.node.host.epoch()),
        stage.machine().tally(),
    );
    Ok(())
}

/// For a request that names a snapshot which a takeover may have lost.
pub fn expect_loss<T>(stage: &Stage, outcome: Result<T>) -> Result<()> {
    match outcome.err().expect("a lost snapshot was read") {
        error if error.code() == ErrorCode::SnapshotLost => stage.note(error.code().name()),
        error => return Err(error),
    }
    Ok(())
}

/// Options, and the very snapshot that they name if they name one.
pub fn choose_moment(
    stage: &Stage,
    subject: &Subject,
    rng: &mut Rng,
) -> (ReadOptions, Option<Timestamp>) {
    let (outcomes, pins) = (subject.outcomes.borrow(), subject.horizon.borrow().known_pins());
    let as_of = |at| (ReadOptions::as_of(at), Some(at));
    let present = |consistency, at_least| {
        (ReadOptions { consistency, at_least, ..ReadOptions::default() }, None)
    };
    let now = subject.present(stage.now());
    let wait = if subject.has_source_clock() { Duration::ZERO } else { Duration::from_millis(20) };
    let soon = now.saturating_add(span(rng).min(wait));
    match rng.u8(..16) {
        0..5 if !outcomes.commits.is_empty() => {
            let recent = outcomes.commits.len().saturating_sub(pick(rng, &[4, 30, usize::MAX]));
            let beside_commit = pick(rng, &outcomes.commits[recent..]).0 + rng.u64(..3) - 1;
            as_of(Timestamp(beside_commit).min(outcomes.promised))
        }
        5 => as_of(now.saturating_sub(span(rng))),
        6 if !subject.has_source_clock() => {
            (ReadOptions::as_of(Moment::ServerTime(soon.0)), Some(soon))
        }
        7 | 8 if !pins.is_empty() => {
            stage.note("read at a pin");
            let pin = pick(rng, &pins);
            (ReadOptions::as_of(Moment::Pin(pin.name)), Some(pin.at))
        }
        9 => present(Consistency::BestEffort, None),
        10 => present(Consistency::Bounded(span(rng)), None),
        11 => present(Consistency::Strict, Some(soon.into())),
        _ => present(Consistency::Strict, None),
    }
}

pub fn least_timestamp(options: &ReadOptions) -> Option<Timestamp> {
    if let Some(Moment::Timestamp(least)) = options.at_least { Some(least) } else { None }
}

/// As another core than the owner would take it.
fn visit(
    stage: &Stage,
    collection: &Opened,
    options: &ReadOptions,
    question: &dyn Question,
) -> Option<Snapshot> {
    let (info, request) = (collection.info(), options.using(question.indexes()));
    let snapshot = Visit::new(info.id).try_snapshot(
        stage.node.shard_of(&info.name),
        request,
        question.token(),
    );
    snapshot.filter(|_| collection.is_open()).inspect(|_| stage.note("read by a visitor"))
}

/// `None` if the snapshot is refused as too old, and rightly.
async fn take_snapshot(
    stage: &Stage,
    subject: &Subject,
    collection: &Opened,
    (options, visits): (&ReadOptions, bool),
    question: &dyn Question,
    exactly: Option<Timestamp>,
) -> Result<Option<Snapshot>> {
    let (token, indexes) = (question.token(), question.indexes());
    let (arrived, least) = {
        let outcomes = subject.outcomes.borrow();
        let owed = match options.consistency {
            Consistency::Strict => outcomes.promised,
            Consistency::Bounded(lag) if !subject.has_source_clock() => {
                outcomes.promised.saturating_sub(lag)
            }
            _ => Timestamp::ZERO,
        };
        (stage.now(), owed.max(outcomes.shown(indexes)))
    };
    let visited = visits.then(|| visit(stage, collection, options, question)).flatten().map(Ok);
    let taken = match visited
        .or_else(|| collection.try_snapshot(options.using(indexes), token).transpose())
    {
        Some(taken) => taken,
        None => collection.snapshot(options.using(indexes), token, stage.node.deadline()).await,
    };
    let is_pin_changed = matches!(&options.as_of, Some(Moment::Pin(name)) if {
        let pins = subject.horizon.borrow().known_pins();
        !pins.iter().any(|pin| pin.name == *name && Some(pin.at) == exactly)
    });
    let snapshot = match taken {
        // An operator has come between, while the read waited for the lease.
        Err(error) if error.code() == ErrorCode::NotFound && is_pin_changed => return Ok(None),
        Ok(snapshot) if Some(snapshot.at()) != exactly && is_pin_changed => return Ok(None),
        Err(error) if error.code() == ErrorCode::SnapshotTooOld => {
            let horizon = stage.check_status(subject, collection).horizon;
            assert!(exactly.is_some_and(|at| at < horizon), "{exactly:?} got {error}");
            stage.note(error.code().name());
            return Ok(None);
        }
        taken => taken?,
    };
    let (at, status) = (snapshot.at(), stage.check_status(subject, collection));
    subject.outcomes.borrow_mut().reveal(at, indexes);
    let fields = esker_model::FieldReader::new(subject.documents.schema.clone());
    let used = fields.modalities().filter(|&it| indexes.contains(it));
    let applied = used.map(|it| status.applied_ts[&it.to_string()]);
    let readable = applied.fold(subject.outcomes.borrow().open_through(), Timestamp::min);
    assert!((status.horizon..=readable).contains(&at), "read at {at} of {status:?}");
    assert!(!subject.is_lost(at), "{at} was read, and is lost");
    match exactly {
        Some(wanted) => assert_eq!(at, wanted, "the wrong snapshot was chosen"),
        None => assert!(at >= least, "the present went back from {least} to {at}"),
    }
    if let Some(least) = least_timestamp(options) {
        assert!(at >= least, "a read at {at} does not see {least}");
    }

    let visible = subject.outcomes.borrow().model.visible(at);
    let lets_time_move =
        stage.weather.lets_time_move() && !stage.has_rival.get() && !subject.has_source_clock();
    if *options == ReadOptions::default() && token.is_none() && lets_time_move {
        let overdue =
            visible.iter().find(|row| row.expires_at < arrived.saturating_sub(EXPIRY_SLACK));
        assert!(overdue.is_none(), "a strict read at {arrived} still shows {overdue:?}");
    }
    let in_past = at < status.safe_ts;
    let events = [
        ("read on a source clock", subject.has_source_clock() && !visible.is_empty()),
        ("read of the past", in_past),
        ("read of the past in a set", in_past && at < status.flushed_ts),
        ("read while a modality trails", status.safe_ts < subject.outcomes.borrow().promised),
        ("read ahead of an index", at > status.safe_ts),
        ("read with data spilled", status.spill_bytes > 0),
        ("read after a merge", status.written.merge_bytes > 0),
        (
            "read of a row that has since expired",
            visible.iter().any(|row| row.expires_at < arrived),
        ),
    ];
    events.iter().filter(|(_, happened)| *happened).for_each(|(event, _)| stage.note(event));
    Ok(Some(snapshot))
}
