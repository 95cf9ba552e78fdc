//! Fills a collection by a snapshot import, over as many attempts and processes as that takes.
//!
//! Its name points to an older collection at first. After the cutover it is used like any other.

use esker_engine::IMPORT_LOAD;
use esker_io::Env;
use esker_model::{CollectionId, CollectionName, ErrorCode, Result, Timestamp, chunk_checksum};

use super::{
    stage::Stage,
    subject::{Import, Progress, Subject},
};
use crate::model::Change;

impl Import {
    /// Returns once the subject's name points to the imported collection for good.
    pub async fn finish(&self, stage: &Stage, subject: &Subject) -> Result<()> {
        self.released.wait_until(|| !self.is_claimed.replace(true)).await;
        let outcome = self.go_on(stage, subject).await;
        self.is_claimed.set(false);
        self.released.notify();
        outcome
    }

    async fn go_on(&self, stage: &Stage, subject: &Subject) -> Result<()> {
        let (node, name) = (&stage.node, subject.name.parse::<CollectionName>()?);
        let pointee = || node.host.locate(&name).map(|placement| placement.info.id);
        loop {
            self.progress.set(match self.progress.get() {
                Progress::None => Progress::Begun(self.begin(stage, subject).await?),
                Progress::Begun(id) => {
                    assert_eq!(self.begin(stage, subject).await?, id, "the import was forgotten");
                    let sealed_at = self.fill(stage, subject, &name.with_id(id)).await?;
                    assert_ne!(pointee()?, id, "an import showed before its cutover");
                    let changes = self.chunks.concat();
                    subject.outcomes.borrow_mut().import(sealed_at, &changes, &self.provenance);
                    Progress::Sealed(id)
                }
                Progress::Sealed(id) => {
                    let history = subject.views.iter().find(|view| view.definition.history);
                    if let Some(view) = history.filter(|view| view.witness.get().is_none()) {
                        let made = Some((view.create(stage, subject).await?, Timestamp::ZERO));
                        [&view.base, &view.witness].into_iter().for_each(|it| it.set(made));
                    }
                    for to in [Some(id), None, Some(id)] {
                        let repointed = node.repoint(&name, to).await;
                        assert!(pointee().is_ok(), "{repointed:?} left the name on nothing");
                        repointed?;
                        assert_eq!(pointee()? == id, to.is_some(), "the name did not follow");
                    }
                    if let Some(view) = history {
                        let at = node.open(subject.name).await?.status().safe_ts;
                        view.witness.update(|witness| Some((witness?.0, at)));
                    }
                    stage.note("cutover");
                    Progress::CutOver(id)
                }
                Progress::CutOver(id) => {
                    assert_eq!(pointee()?, id, "the cutover was lost");
                    return Ok(());
                }
            });
        }
    }

    async fn begin(&self, stage: &Stage, subject: &Subject) -> Result<CollectionId> {
        Ok(stage.node.begin_import(subject.name, &subject.options, Some("nightly")).await?.id)
    }

    /// Sends the chunks that are missing, and one that is not. Gives the timestamp of the seal.
    async fn fill(
        &self,
        stage: &Stage,
        subject: &Subject,
        name: &CollectionName,
    ) -> Result<Timestamp> {
        let collection = stage.node.open(&name.to_string()).await?;
        let (loads, env) = (collection.loads(), &stage.node.env);
        subject.attach(&collection.status(), stage.machine().tally());
        let status = loads.status(IMPORT_LOAD)?;
        stage.log(subject, ("import", status));
        if let Some(sealed_at) = status.commit_ts {
            stage.note("seal in doubt survived");
            subject.horizon.borrow_mut().allow(sealed_at.previous());
            return Ok(sealed_at);
        }
        let refusal = collection.try_write(&[]).err().map(|error| error.code());
        assert_eq!(refusal, Some(ErrorCode::ReadOnly), "an unsealed import took a write");
        stage.machine().tally().add("import resumed", (status.chunks > 0).into());
        for (number, chunk) in
            (0..).zip(&self.chunks).skip(status.chunks.saturating_sub(1) as usize)
        {
            let ops: Vec<_> = chunk.iter().map(Change::to_op).collect();
            loads.add(IMPORT_LOAD, number, Some(chunk_checksum(&ops)), &ops).await?;
        }
        if let Some(at) = self.provenance.commit_ts {
            subject.horizon.borrow_mut().note_advance(env.wall_clock(), at);
        }
        let sealed =
            loads.publish(IMPORT_LOAD, (self.provenance.clone(), ""), stage.node.deadline());
        let sealed_at = sealed.await?.commit_ts;
        subject.horizon.borrow_mut().allow(sealed_at.previous());
        Ok(sealed_at)
    }
}

/// Drops the collections that the subject's name has left.
pub async fn drop_former(stage: &Stage, subject: &Subject) -> Result<()> {
    let name = subject.name.parse::<CollectionName>()?;
    let former = stage.node.host.alias(&name)?.former;
    assert_eq!(former.len(), usize::from(subject.import.is_some()), "wrong former collections");
    for id in former {
        stage.node.drop_collection(&name.with_id(id).to_string()).await?;
    }
    Ok(())
}
