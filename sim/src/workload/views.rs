//! Creates, rebuilds, reconciles and drops views, and compares their rows with the model's.

use std::sync::Arc;

use esker_model::{Consistency, ErrorCode, Indexes, ReadOptions, Result};
use fastrand::Rng;

use super::{
    stage::{Stage, ask},
    subject::{Subject, View},
};
use crate::questions::{self, Page};

/// One actor does this, so its requests never race each other.
pub async fn administer(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let Some(view) = rng.choice(&subject.views) else { return Ok(()) };
    stage.open(subject).await?;
    match rng.u8(..8) {
        _ if !view.is_registered.get() => {
            let id = view.create(stage, subject).await?;
            view.base.set(Some((id, stage.open(subject).await?.status().horizon)));
            Ok(())
        }
        0 => view.remove(stage).await,
        1..4 => {
            stage.log(subject, ("rebuild", &view.name));
            let views = stage.node.shard_of(&view.name).views();
            views.rebuild(&view.name, stage.node.deadline()).await?;
            stage.note("view rebuilt");
            Ok(())
        }
        _ => view.reconcile(stage).await,
    }
}

pub async fn read(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    let Some(view) = choose_readable(subject, rng) else { return Ok(()) };
    let drops = view.drops.get();
    stage.open(subject).await?;
    let options = match (rng.u8(..4), rng.choice(&subject.outcomes.borrow().commits)) {
        (0, Some(&at)) if !subject.is_lost(at) => {
            ReadOptions::as_of(at.min(subject.outcomes.borrow().promised))
        }
        (1, _) => ReadOptions { consistency: Consistency::BestEffort, ..ReadOptions::default() },
        _ => ReadOptions::default(),
    };
    match view.check(stage, subject, &options, rng).await {
        Err(error) if error.code() == ErrorCode::SnapshotTooOld && options.as_of.is_some() => {
            Ok(())
        }
        Err(_) if view.drops.get() > drops => Ok(()),
        outcome => outcome,
    }
}

pub fn choose_readable<'a>(subject: &'a Subject, rng: &mut Rng) -> Option<&'a View> {
    let is_readable = |view: &&View| view.is_registered.get() && !view.definition.history;
    rng.choice(Vec::from_iter(subject.views.iter().filter(is_readable)))
}

/// In calm weather, each view catches up and agrees with its source.
pub async fn audit(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    for view in subject.views.iter().filter(|view| view.info(stage).is_some()) {
        if !view.definition.history {
            view.check(stage, subject, &ReadOptions::default(), rng).await?;
        }
        view.reconcile(stage).await?;
    }
    Ok(())
}

impl View {
    async fn check(
        &self,
        stage: &Stage,
        subject: &Subject,
        options: &ReadOptions,
        rng: &mut Rng,
    ) -> Result<()> {
        stage.open(subject).await?;
        let (node, promised) = (&stage.node, subject.outcomes.borrow().promised);
        stage.log(subject, ("read", &self.name, options));
        let (placement, shard) = (node.host.locate(&self.name)?, node.shard_of(&self.name));
        let (view, snapshot) = shard.snapshot(&placement, options, None, node.deadline()).await?;
        let at = snapshot.at();
        assert!(at >= promised || *options != ReadOptions::default(), "{at} trails {promised}");
        assert!(options.as_of.as_ref().is_none_or(|wanted| *wanted == at.into()));
        let found = ask(&view, Arc::new(Page::whole()), snapshot.clone()).await?.rows;
        let question = questions::random(rng, &subject.documents);
        let answer = ask(&view, question.clone(), snapshot).await?;
        question.check(&answer, &found, stage.machine().tally());
        drop(view);

        stage.open(subject).await?;
        let mut outcomes = subject.outcomes.borrow_mut();
        // A view follows the log of its source, and has indexes of its own.
        outcomes.reveal(at, Indexes::NONE);
        // A view takes only what the store has of its source.
        outcomes.shipment.reach(at);
        if !outcomes.is_blurred(at) {
            self.compare(found, &outcomes.model.visible(at), at);
            stage.note(if self.key.is_some() {
                "read of a re-keyed view"
            } else {
                "read of a view"
            });
            stage.machine().tally().add("read of a view that trails", (at < promised).into());
        }
        self.info(stage);
        Ok(())
    }
}
