//! Flushes, compacts, pins and changes the retention. There is one operator, so its requests never
//! race each other.

use esker_model::{CollectionOptions, ErrorCode, Moment, Result, Timestamp};
use fastrand::Rng;

use super::{
    stage::Stage,
    subject::{Opened, Subject},
};
use crate::documents::{pick, retention};

pub const PIN_NAMES: [&str; 2] = ["audit", "backup"];

pub async fn act(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let collection = stage.open(subject).await?;
    let present = subject.present(stage.now());
    let promised = subject.outcomes.borrow().promised;
    let moment = match (rng.u8(..3), &subject.outcomes.borrow().commits[..]) {
        (0, _) => None,
        (1, commits @ [_, ..]) => Some(pick(rng, &commits[commits.len() / 2..]).min(promised)),
        _ => Some(present),
    };
    match rng.u8(..10) {
        0..3 => flush(stage, subject, &collection).await,
        3..6 => compact(stage, subject, &collection, moment).await,
        6 | 7 => add_pin(stage, subject, &collection, pick(rng, &PIN_NAMES), moment).await,
        8 => drop_pin(stage, subject, &collection, pick(rng, &PIN_NAMES)).await,
        _ => {
            let retention = retention(rng);
            stage.log(subject, retention);
            subject.horizon.borrow_mut().propose_retention(retention);
            collection.alter(&CollectionOptions::default().retention(retention)).await?;
            subject.horizon.borrow_mut().confirm_retention(retention, stage.now());
            Ok(())
        }
    }
}

async fn flush(stage: &Stage, subject: &Subject, collection: &Opened) -> Result<()> {
    let frontier = subject.outcomes.borrow().promised;
    stage.log(subject, "flush");
    collection.flush().await?;
    assert!(collection.status().flushed_ts >= frontier, "a flush left commits behind");
    subject.outcomes.borrow_mut().shipment.reach(frontier);
    stage.note("flush");
    Ok(())
}

pub async fn compact(
    stage: &Stage,
    subject: &Subject,
    collection: &Opened,
    horizon: Option<Timestamp>,
) -> Result<()> {
    let wanted = horizon.unwrap_or_default();
    let due = wanted.min(collection.status().safe_ts);
    stage.log(subject, ("compact", horizon));
    subject.horizon.borrow_mut().allow(wanted);
    collection.compact(horizon.map(Moment::from).as_ref(), stage.node.deadline()).await?;
    let due = collection.pins().iter().fold(due, |due, pin| due.min(pin.at));
    let may_be_held = !subject.views.is_empty() || subject.is_lost(due);
    assert!(
        collection.status().horizon >= due || may_be_held,
        "a compaction left the horizon below {due}"
    );
    stage.note("compaction");
    Ok(())
}

async fn add_pin(
    stage: &Stage,
    subject: &Subject,
    collection: &Opened,
    name: &str,
    at: Option<Timestamp>,
) -> Result<()> {
    stage.log(subject, ("pin", name, at));
    let before = subject.horizon.borrow_mut().doubt_pin(name);
    let outcome = collection.add_pin(name, at.map(Moment::from), stage.node.deadline()).await;
    if before.is_some() {
        assert!(outcome.is_err(), "pin {name} was made twice");
        subject.horizon.borrow_mut().confirm_pin(name, before);
    }
    match outcome {
        Ok(pin) => {
            assert!(at.is_none_or(|at| at == pin.at), "{pin:?} is not at {at:?}");
            subject.horizon.borrow_mut().confirm_pin(name, Some(pin.at));
        }
        Err(error) if error.code() == ErrorCode::SnapshotTooOld => {
            assert!(at.is_some_and(|at| at < collection.status().horizon), "{at:?} got {error}");
        }
        Err(error) if error.code() == ErrorCode::SnapshotLost => {
            assert!(at.is_some_and(|at| subject.is_lost(at)), "{at:?} got {error}");
        }
        Err(error) if error.code() == ErrorCode::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

pub async fn drop_pin(
    stage: &Stage,
    subject: &Subject,
    collection: &Opened,
    name: &str,
) -> Result<()> {
    stage.log(subject, ("unpin", name));
    let before = subject.horizon.borrow_mut().doubt_pin(name);
    match collection.drop_pin(name).await {
        Ok(()) => subject.horizon.borrow_mut().confirm_pin(name, None),
        // A swap of unknown outcome may yet turn out to have made it.
        Err(error) if error.code() == ErrorCode::NotFound => assert_eq!(before, None),
        Err(error) => return Err(error),
    }
    Ok(())
}
