//! The settings and reports of collections. They travel as JSON.

use std::{collections::BTreeMap, fmt, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CollectionId, CollectionName, Durability, Embedding, Embeddings, Error, ErrorCode, Field,
    FillProgress, HistoryMode, HistoryWindow, Override, Replication, Result, Schema,
    SourcePosition, Span, StoreStatus, StoredSet, SyncSource, SyncStatus, Timestamp, VECTOR_NAME,
    VectorKind, VectorSpace, ViewStatus, check_merge_settings, limits,
    schema::invalid,
    spelling::{named, spelled},
};

/// How long past snapshots stay readable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Retention {
    For(Duration),
    Forever,
}

impl Default for Retention {
    fn default() -> Self {
        Self::For(Duration::from_hours(24))
    }
}

impl FromStr for Retention {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "forever" {
            return Ok(Self::Forever);
        }
        humantime::parse_duration(text).map(Self::For).map_err(|cause| {
            ErrorCode::InvalidArgument
                .with(format!("retention {text:?} is neither a duration nor `forever`: {cause}"))
        })
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(span) => Span(*span).fmt(f),
            Self::Forever => f.write_str("forever"),
        }
    }
}

spelled!(Retention);

/// Who gives commits their timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    #[default]
    Server,
    Source,
}

/// The settings given to `create` or `alter`. One left out keeps its default or present value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CollectionOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<Retention>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_mode: Option<HistoryMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_window: Option<HistoryWindow>,
    /// How young a revision must be for [`HistoryMode::Hybrid`] to keep its body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hybrid_window: Option<Span>,
    /// In place of the daemon's `merge.fan_out`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge_fan_out: Option<Override>,
    /// In place of the daemon's `merge.max_set_bytes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge_max_set_bytes: Option<Override>,
    /// For `alter`, declared fields with the type that each is to have.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
    /// Only for `create`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector: Option<VectorSpace>,
    /// The named vectors. Only for `create`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vectors: BTreeMap<String, VectorKind>,
    /// Whether members that no field declares can be filtered, sorted and counted by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dynamic: Option<bool>,
    /// Rules for queries, such as `tv, television` and `ny => new york`. They replace all earlier ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synonyms: Option<Vec<String>>,
    /// Notes for programs, which Esker only keeps. `None` removes one, and those not named stay.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Option<String>>,
    /// The vectors that the daemon is to compute, by their names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub embed: Embeddings,
    /// This and the next three are only for `alter`. There, `vector` names the unnamed vector.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add_fields: Vec<Field>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drop_fields: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub add_vectors: BTreeMap<String, VectorKind>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drop_vectors: Vec<String>,
    /// Only for `create`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<Clock>,
    /// Of a source clock; by default one. Only for `create`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<u32>,
    /// By default `remote`, if the daemon has a shared store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub durability: Option<Durability>,
    /// Only for a snapshot import: it inherits no fields.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_fields: bool,
    /// Only for a snapshot import: it inherits no vectors.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_vector: bool,
    /// This and the next are only for `alter`, and `esker sync` sets them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<Box<SyncSource>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_sync: bool,
}

impl CollectionOptions {
    pub fn source_clock(mut self, partitions: u32) -> Self {
        (self.clock, self.partitions) = (Some(Clock::Source), Some(partitions));
        self
    }

    /// For `create`.
    pub fn check(&self) -> Result<()> {
        if self.adds_or_drops() {
            return Err(invalid("only `alter` adds and drops fields and vectors"));
        }
        if self.sync.is_some() {
            return Err(invalid("only `alter` records the source of a sync"));
        }
        Schema::from(self).check()?;
        self.check_settings()?;
        match (self.clock.unwrap_or_default(), self.partitions) {
            (Clock::Server, Some(_)) => Err(invalid("only a source clock has partitions")),
            (_, Some(0)) => Err(invalid("a source clock needs at least one partition")),
            (_, count) => {
                limits::check("partitions", count.unwrap_or(1) as usize, limits::MAX_PARTITIONS)
            }
        }
    }

    /// For `alter`.
    pub fn check_alterable(&self) -> Result<()> {
        if self.clock.is_some() || self.partitions.is_some() {
            return Err(invalid("the clock is fixed when a collection is created"));
        }
        if self.vector.is_some() || !self.vectors.is_empty() || self.no_fields || self.no_vector {
            return Err(invalid(
                "a vector is not changed in place: add another, and drop this one",
            ));
        }
        self.check_settings()
    }

    pub(crate) fn adds_or_drops(&self) -> bool {
        !(self.add_fields.is_empty()
            && self.drop_fields.is_empty()
            && self.add_vectors.is_empty()
            && self.drop_vectors.is_empty())
    }

    fn check_settings(&self) -> Result<()> {
        self.sync.iter().try_for_each(|source| source.check())?;
        if self.history_window == Some(HistoryWindow::For(Duration::ZERO)) {
            return Err(invalid("a history window must be above zero; `none` clears it"));
        }
        if self.hybrid_window == Some(Span::default()) {
            return Err(invalid("a hybrid window must be above zero"));
        }
        let [fan_out, max_set_bytes] =
            [self.merge_fan_out, self.merge_max_set_bytes].map(|it| it?.value());
        check_merge_settings("merge_", fan_out, max_set_bytes)
    }

    pub fn history_mode(mut self, mode: HistoryMode) -> Self {
        self.history_mode = Some(mode);
        self
    }

    pub fn history_window(mut self, window: HistoryWindow) -> Self {
        self.history_window = Some(window);
        self
    }

    pub fn hybrid_window(mut self, window: Duration) -> Self {
        self.hybrid_window = Some(Span(window));
        self
    }

    pub fn merge_fan_out(mut self, sets: Override) -> Self {
        self.merge_fan_out = Some(sets);
        self
    }

    pub fn merge_max_set_bytes(mut self, bytes: Override) -> Self {
        self.merge_max_set_bytes = Some(bytes);
        self
    }

    pub fn retention(mut self, retention: Retention) -> Self {
        self.retention = Some(retention);
        self
    }

    /// `None` forgets the source.
    #[doc(hidden)]
    pub fn sync(mut self, source: Option<SyncSource>) -> Self {
        (self.no_sync, self.sync) = (source.is_none(), source.map(Box::new));
        self
    }

    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = Some(durability);
        self
    }

    pub fn field(mut self, field: Field) -> Self {
        self.fields.push(field);
        self
    }

    pub fn vector(mut self, space: VectorSpace) -> Self {
        self.vector = Some(space);
        self
    }

    pub fn named_vector(mut self, name: impl Into<String>, kind: impl Into<VectorKind>) -> Self {
        match (name.into(), kind.into()) {
            (name, VectorKind::Dense(space)) if name == VECTOR_NAME => self.vector = Some(space),
            (name, kind) => _ = self.vectors.insert(name, kind),
        }
        self
    }

    /// Has the daemon compute the unnamed vector.
    pub fn embed(self, embedding: Embedding) -> Self {
        self.embed_named(VECTOR_NAME, embedding)
    }

    pub fn embed_named(mut self, vector: impl Into<String>, embedding: Embedding) -> Self {
        self.embed.insert(vector.into(), embedding);
        self
    }

    pub fn dynamic(mut self, is_dynamic: bool) -> Self {
        self.dynamic = Some(is_dynamic);
        self
    }

    pub fn synonyms(mut self, rules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.synonyms = Some(rules.into_iter().map(Into::into).collect());
        self
    }

    pub fn add_field(mut self, field: Field) -> Self {
        self.add_fields.push(field);
        self
    }

    pub fn drop_field(mut self, name: impl Into<String>) -> Self {
        self.drop_fields.push(name.into());
        self
    }

    pub fn add_vector(mut self, name: impl Into<String>, kind: impl Into<VectorKind>) -> Self {
        self.add_vectors.insert(name.into(), kind.into());
        self
    }

    pub fn drop_vector(mut self, name: impl Into<String>) -> Self {
        self.drop_vectors.push(name.into());
        self
    }
}

impl From<&CollectionOptions> for Schema {
    fn from(options: &CollectionOptions) -> Self {
        let (fields, vectors) = (options.fields.clone(), options.vectors.clone());
        Self {
            fields,
            vector: options.vector,
            vectors,
            dynamic: options.dynamic == Some(true),
            synonyms: options.synonyms.clone().unwrap_or_default(),
            labels: options
                .labels
                .iter()
                .filter_map(|(name, it)| Some((name.clone(), it.clone()?)))
                .collect(),
            embed: options.embed.clone(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CollectionInfo {
    pub name: CollectionName,
    pub id: CollectionId,
}

/// The physical collections that a name has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AliasStatus {
    pub name: CollectionName,
    /// The one that it points to. `None` until the first cutover of a name that an import made.
    pub id: Option<CollectionId>,
    /// Those that it has pointed to, the latest last. They are kept until they are dropped.
    pub former: Vec<CollectionId>,
    /// The one that a snapshot import is filling, or has filled and not yet cut over to.
    pub importing: Option<CollectionId>,
}

/// How far a change of the schema has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SchemaProgress {
    /// The fields as they are to be.
    pub fields: Vec<Field>,
    pub dynamic: bool,
    pub stage: SchemaStage,
    /// Of the rows that the stage has to read.
    pub done: u64,
    pub total: u64,
}

named! {
    #[derive(Default)]
    SchemaStage, "a stage" {
        /// Whether the live documents fit.
        #[default]
        Checking = "checking",
        Indexing = "indexing",
        /// Of stored documents, once the schema has changed.
        Embedding = "embedding",
    }
}

/// A bulk load that has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LoadStatus {
    /// Below 2^53, so JSON keeps it.
    pub load: u64,
    /// How many chunks it holds, and so the number of the next.
    pub chunks: u64,
    pub staged_bytes: u64,
    /// Once it is published.
    pub commit_ts: Option<Timestamp>,
}

/// A named snapshot, which holds the horizon back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pin {
    pub name: String,
    pub at: Timestamp,
}

/// A snapshot that a connection keeps readable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldSnapshot {
    pub snapshot: Timestamp,
}

/// Something that keeps the horizon from moving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HorizonHolder {
    Pin(String),
    /// One that has not yet taken the commits after the horizon.
    View(CollectionName),
    /// A running export or the like, with its snapshot.
    Read(Timestamp),
}

impl fmt::Display for HorizonHolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pin(name) => write!(f, "pin {name}"),
            Self::View(name) => write!(f, "view {name}"),
            Self::Read(at) => write!(f, "a running read of snapshot {at}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CollectionStatus {
    pub name: CollectionName,
    pub id: CollectionId,
    /// The core that owns the collection until the daemon stops.
    pub core: usize,
    pub safe_ts: Timestamp,
    /// How far each enabled modality has got.
    pub applied_ts: BTreeMap<String, Timestamp>,
    pub flushed_ts: Timestamp,
    pub horizon: Timestamp,
    #[serde(default)]
    pub horizon_held_by: Vec<HorizonHolder>,
    pub retention: Retention,
    pub history_mode: HistoryMode,
    /// Zero if revisions are kept for good.
    pub history_window: Span,
    pub hybrid_window: Span,
    /// `None` if the daemon's setting applies.
    pub merge_fan_out: Option<u64>,
    /// `None` if the daemon's setting applies.
    pub merge_max_set_bytes: Option<u64>,
    /// By view, where it holds the horizon.
    pub view_pins: BTreeMap<CollectionName, Timestamp>,
    /// If the collection is a view.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<ViewStatus>,
    pub fields: Vec<Field>,
    pub vector: Option<VectorSpace>,
    #[serde(default)]
    pub vectors: BTreeMap<String, VectorKind>,
    #[serde(default)]
    pub dynamic: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub synonyms: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub embed: Embeddings,
    /// While stored documents are being embedded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub embed_fill: Option<FillProgress>,
    /// Until a change of the schema is done. The members above are as they were before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_change: Option<SchemaProgress>,
    /// Why the last change of the schema was given up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_error: Option<String>,
    /// If it is a branch, the name that it was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch_of: Option<CollectionName>,
    /// Whether erased rows may still be in some file.
    #[serde(default)]
    pub erasing: bool,
    pub clock: Clock,
    /// On a source clock, what each partition has closed.
    pub closed_ts: Vec<Timestamp>,
    /// On a source clock, the partitions that hold the frontier back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<Vec<u32>>,
    /// Memory held by batches whose timestamp is not closed yet.
    pub waiting_bytes: u64,
    /// Only what is durable counts.
    pub sources: Vec<SourcePosition>,
    /// If `esker sync` keeps it equal to a table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sync: Option<Box<SyncStatus>>,
    pub loads: Vec<LoadStatus>,
    /// Oldest first.
    pub sets: Vec<SetStatus>,
    /// Memory held by unflushed versions.
    pub delta_bytes: u64,
    pub spill_bytes: u64,
    /// Replaced sets that are not deleted yet, because a read still holds them.
    pub retained_bytes: u64,
    /// The WAL that a restart would replay.
    pub backlog_bytes: u64,
    pub durability: Durability,
    /// With a shared store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replication: Option<Replication>,
    pub written: WriteTotals,
    /// Why the latest flush, spill or merge failed, until one of its kind succeeds.
    pub maintenance_error: Option<String>,
}

impl From<&CollectionStatus> for Schema {
    fn from(status: &CollectionStatus) -> Self {
        let (fields, vectors) = (status.fields.clone(), status.vectors.clone());
        Self {
            fields,
            vector: status.vector,
            vectors,
            dynamic: status.dynamic,
            synonyms: status.synonyms.clone(),
            labels: status.labels.clone(),
            embed: status.embed.clone(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SetStatus {
    pub name: String,
    /// Of all its files.
    pub bytes: u64,
    #[serde(default)]
    pub row_files: Vec<StoredSet>,
    /// Of the fields that were added after it was written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub index_files: Vec<StoredSet>,
    pub versions: u64,
    pub first_ts: Timestamp,
    pub last_ts: Timestamp,
}

/// Bytes written since the collection was last opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WriteTotals {
    /// Keys and bodies, as clients sent them.
    pub user_bytes: u64,
    pub wal_bytes: u64,
    pub flush_bytes: u64,
    pub spill_bytes: u64,
    pub merge_bytes: u64,
    /// Runs and sets of bulk loads.
    pub load_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct DaemonStatus {
    pub version: String,
    pub pid: u32,
    pub cores: usize,
    /// `uring` or `portable`.
    pub backend: String,
    pub epoch: u64,
    pub uptime_seconds: u64,
    pub collections: usize,
    pub open_collections: usize,
    pub connections: usize,
    pub delta_bytes: u64,
    /// All that counts against the budget: deltas, bulk loads, and the work of flushes and merges.
    #[serde(default)]
    pub memory_used: u64,
    pub memory_budget: u64,
    pub spill_bytes: u64,
    pub spill_budget: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<StoreStatus>,
    /// The collections whose sets are being rewritten from an earlier format.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upgrading: Vec<UpgradeProgress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UpgradeProgress {
    pub collection: CollectionName,
    pub done_bytes: u64,
    pub total_bytes: u64,
}

impl UpgradeProgress {
    pub fn percent(&self) -> u64 {
        100 * self.done_bytes / self.total_bytes.max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retention_reads_back_as_it_was_given() {
        for text in ["forever", "90d", "36h", "500ms", "0s", "1s 5ns"] {
            assert_eq!(text.parse::<Retention>().unwrap().to_string(), text);
        }
        assert!("soon".parse::<Retention>().is_err());
    }
}
