//! What a request to write takes beside its operations, and a request to delete many documents.

use esker_client::{Batch, Result, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    batch::SourceJson,
    parse::invalid,
    past::CautionJson,
    selection::{ConditionJson, KeysJson},
    spelled::DurationJson,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WaitJson {
    /// Answers only once every read can see the write, best-effort ones too
    pub until_visible: bool,
    /// How long the write may wait for room, such as 500ms
    pub timeout: Option<DurationJson>,
}

/// What a batch says of itself, for a write that is no batch.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProvenanceJson {
    /// Its place in a stream, so that a repeat changes nothing
    pub source: Option<SourceJson>,
    /// Its timestamp, which a collection with a source clock needs
    pub commit_ts: Option<Timestamp>,
    /// Why, for history and the log
    pub message: Option<String>,
}

impl ProvenanceJson {
    pub fn apply(self, batch: &mut Batch) {
        self.source.into_iter().for_each(|source| _ = batch.source(source.into()));
        self.commit_ts.into_iter().for_each(|commit_ts| _ = batch.commit_ts(commit_ts));
        self.message.into_iter().for_each(|message| _ = batch.message(message));
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeleteRequest {
    #[serde(flatten)]
    pub keys: KeysJson,
    #[serde(flatten)]
    pub condition: ConditionJson,
    #[serde(flatten)]
    pub caution: CautionJson,
    #[serde(flatten)]
    pub provenance: ProvenanceJson,
    #[serde(flatten)]
    pub wait: WaitJson,
}

impl DeleteRequest {
    pub fn batch(&self) -> Result<Batch> {
        self.caution.check(&self.keys)?;
        let mut batch = Batch::new();
        match (self.keys.are_given(), self.condition.filter()) {
            (true, None) => batch.delete_range(self.keys.range()?),
            (false, Some(filter)) => batch.delete_where(filter),
            _ => return Err(invalid("give either `where`, or `prefix` or `range`")),
        }
        Ok(batch)
    }
}
