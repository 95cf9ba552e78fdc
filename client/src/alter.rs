//! Waits for a change of the schema. It goes on in the daemon whatever becomes of the connection.

use std::time::Duration;

use esker_model::{
    CollectionOptions, CollectionStatus, FillProgress, Result, SchemaProgress, SchemaStage,
};
use esker_proto::Command;

use crate::{answer, link::Link, runtime::Runtime};

const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub async fn run<R: Runtime>(
    link: &mut Link<R>,
    options: CollectionOptions,
    mut watch: impl FnMut(&SchemaProgress),
) -> Result<CollectionStatus> {
    let mut status: CollectionStatus =
        link.call(Command::Alter(options.clone()), answer::report).await?;
    let mut pause = Duration::from_millis(1);
    while options.changes_schema() && !options.is_met_by(&status)? {
        let embedding = |&FillProgress { done, total, .. }| {
            let (fields, dynamic) = (status.fields.clone(), status.dynamic);
            SchemaProgress { fields, dynamic, stage: SchemaStage::Embedding, done, total }
        };
        let progress = status.schema_change.clone().or(status.embed_fill.as_ref().map(embedding));
        progress.iter().for_each(&mut watch);
        R::sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
        status = link.call(Command::Status, answer::report).await?;
    }
    Ok(status)
}
