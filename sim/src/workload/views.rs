//! Creates, rebuilds, reconciles and drops views, and compares their rows with the model's.

use std::{cell::Cell, sync::Arc};

use esker_model::{
    CollectionId, CollectionName, Consistency, ErrorCode, Field, FieldKind, ReadOptions,
    RebuildReason, Result, Timestamp, ViewDefinition, ViewInfo,
};
use fastrand::Rng;

use super::{
    stage::{Stage, ask},
    subject::Subject,
};
use crate::{
    documents::{Documents, pick},
    model::{Blob, Row, Scalar, Where},
    questions::{self, Page},
};

pub struct View {
    pub name: CollectionName,
    pub definition: ViewDefinition,
    filter: Option<Where>,
    key: Option<Field>,
    /// Since an acknowledged creation, nobody has tried to drop it.
    pub is_registered: Cell<bool>,
    pub drops: Cell<u64>,
    /// A generation, and a horizon that its source had once it was made. No rebuild may take a
    /// history's revisions above that.
    pub base: Cell<Option<(CollectionId, Timestamp)>>,
    /// A history that was made before the subject's cutover, and the snapshot at which that ended.
    pub witness: Cell<Option<(CollectionId, Timestamp)>>,
}

/// The views that a collection may get.
pub fn plan(rng: &mut Rng, source: &str, documents: &Documents) -> Vec<View> {
    let name = |suffix| format!("{source}{suffix}").parse::<CollectionName>().expect("it is valid");
    let view = |suffix,
                mut definition: ViewDefinition,
                filter: Option<Where>,
                key: Option<Field>| {
        if let Some(Where { filter, .. }) = &filter {
            definition = definition.matching(filter.clone());
        }
        definition.key = key.as_ref().map(|field| field.name.clone());
        let (is_registered, drops, base, witness) = Default::default();
        View { name: name(suffix), definition, filter, key, is_registered, drops, base, witness }
    };
    let filter =
        |rng: &mut Rng| (!documents.schema.is_empty() && rng.bool()).then(|| documents.filter(rng));
    let keys = documents.schema.fields.iter().filter(|field| field.kind != FieldKind::Text);
    let key = rng.choice(Vec::from_iter(keys.cloned()));
    let mut views = vec![
        view("-history", ViewDefinition::history_of(name("")), None, None),
        view("-some", ViewDefinition::of(name("")), filter(rng), None),
        view("-keyed", ViewDefinition::of(name("")), filter(rng), key),
    ];
    let chance = pick(rng, &[0.0, 0.3, 0.7]);
    views.retain(|_| rng.f64() < chance);
    views
}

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
    let options = match (rng.u8(..4), rng.choice(&subject.ledger.borrow().commits)) {
        (0, Some(&at)) if !subject.is_lost(at) => {
            ReadOptions::as_of(at.min(subject.ledger.borrow().promised))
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
    /// `None` if it is not registered.
    pub fn info(&self, stage: &Stage) -> Option<ViewInfo> {
        let info = stage.node.host.list_views().into_iter().find(|it| it.name == self.name);
        assert!(info.is_some() || !self.is_registered.get(), "view {} was lost", self.name);
        match info.as_ref()?.last_rebuild.map(|rebuild| rebuild.reason) {
            None | Some(RebuildReason::Operator) => {}
            Some(RebuildReason::RangeDelete) if self.key.is_some() => {
                stage.note("view rebuilt after a range delete");
            }
            Some(RebuildReason::SourceRepointed) if self.witness.get().is_some() => {}
            // A drop of unknown outcome has released its hold, and a restart has brought it back.
            Some(RebuildReason::BelowHorizon) if !self.is_registered.get() => {}
            Some(reason) => panic!("view {} was rebuilt: {reason}", self.name),
        }
        info
    }

    pub async fn remove(&self, stage: &Stage) -> Result<()> {
        self.is_registered.set(false);
        self.drops.update(|drops| drops + 1);
        if self.info(stage).is_some() {
            stage.node.drop_collection(self.name.as_str()).await?;
            stage.note("view dropped");
        }
        Ok(())
    }

    pub async fn create(&self, stage: &Stage, subject: &Subject) -> Result<CollectionId> {
        stage.log(subject, ("view", &self.name, &self.definition));
        // One that an earlier attempt left may yet be dropped by a swap of unknown outcome.
        self.remove(stage).await?;
        let views = stage.node.shard_of(&self.definition.source).views();
        let info = views.create(&self.name, &self.definition, stage.node.deadline()).await?;
        self.is_registered.set(true);
        Ok(info.id)
    }

    async fn reconcile(&self, stage: &Stage) -> Result<()> {
        tracing::debug!("{} {}: reconcile", stage.now(), self.name);
        let views = stage.node.shard_of(&self.name).views();
        let report = views.reconcile(&self.name, false, stage.node.deadline()).await?;
        assert!(report.is_clean(), "view {} has {report:?}", self.name);
        stage.note("view reconciled");
        Ok(())
    }

    async fn check(
        &self,
        stage: &Stage,
        subject: &Subject,
        options: &ReadOptions,
        rng: &mut Rng,
    ) -> Result<()> {
        stage.open(subject).await?;
        let (node, promised) = (&stage.node, subject.ledger.borrow().promised);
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
        let mut ledger = subject.ledger.borrow_mut();
        ledger.reveal(at);
        // A view takes only what the store has of its source.
        ledger.shipment.reach(at);
        if !ledger.is_blurred(at) {
            self.compare(found, &ledger.model.visible(at), at);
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

    /// A row that a view was filled with has the timestamp of that snapshot.
    pub fn compare(&self, mut found: Vec<Row>, visible: &[Row], at: Timestamp) {
        let mut expected = Vec::new();
        for row in visible.iter().filter(|row| self.filter.iter().all(|it| it.matches(row))) {
            let mut values = self.key.as_ref().map_or(vec![Scalar::Int(0)], |key| row.values(key));
            values.sort_by(Scalar::order);
            values.dedup();
            expected.extend(values.into_iter().map(|value| (value, row.clone())));
        }
        expected.sort_by(|a, b| a.0.order(&b.0));
        let expected: Vec<_> = expected.into_iter().map(|(_, row)| row).collect();
        for (row, expected) in found.iter_mut().zip(&expected) {
            if self.key.is_some() {
                let value_bytes = row.key.0.iter().position(|&byte| byte == b'\t');
                row.key = Blob(row.key.0[value_bytes.expect("a tab ends the value") + 1..].into());
            }
            if (expected.commit_ts..=at).contains(&row.commit_ts) {
                row.commit_ts = expected.commit_ts;
            }
        }
        assert_eq!(found, expected, "wrong rows in view {} at {at}", self.name);
    }
}
