//! The requests that create, list, reconcile and drop one view.

use esker_model::{CollectionId, RebuildReason, Result, ViewInfo};

use super::{
    stage::Stage,
    subject::{Subject, View},
};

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
            // A load into the view has failed as it was published.
            Some(RebuildReason::Interrupted)
                if stage.machine().tally().count("outage of the store") > 0 => {}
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

    pub async fn reconcile(&self, stage: &Stage) -> Result<()> {
        tracing::debug!("{} {}: reconcile", stage.now(), self.name);
        let views = stage.node.shard_of(&self.name).views();
        let report = views.reconcile(&self.name, false, stage.node.deadline()).await?;
        assert!(report.is_clean(), "view {} has {report:?}", self.name);
        stage.note("view reconciled");
        Ok(())
    }
}
