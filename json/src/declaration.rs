//! Requests to create and to alter a collection.

use esker_client::{
    Clock, CollectionOptions, CollectionStatus, Durability, Field, HistoryMode, HistoryWindow,
    Override, Result, Retention, Span,
};
use esker_model::{Embeddings, NamedEmbedding, NamedVector, VECTOR_NAME, VectorKind};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    parse::{invalid, present},
    selection::Names,
    spelled::SizeJson,
};

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"expected fields such as {"title":"text:english","year":"int"}"#)]
enum FieldsJson {
    /// By name: keyword, int, float, bool, time, geo, text or text:LANGUAGE
    Types(IndexMap<String, String>),
    /// As a status lists them
    Listed(Vec<Field>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"expected a vector such as "384:cosine", 384 or "sparse""#)]
enum VectorJson {
    /// DIMENSIONS[:cosine|dot|l2][:f32|f16|int8], or sparse
    Spelled(String),
    Dimensions(u32),
    /// As a status shows it
    Shown(VectorKind),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"expected a size such as "64MiB", or "default""#)]
enum SizeOverride {
    Plain(Override),
    Spelled(SizeJson),
}

#[derive(Deserialize, JsonSchema)]
struct SettingsJson {
    /// How long past snapshots stay readable, or forever; at first 24h
    retention: Option<Retention>,
    /// Which bodies history keeps; at first full
    history_mode: Option<HistoryMode>,
    /// How long a history view keeps each revision, or none
    history_window: Option<HistoryWindow>,
    /// How young a revision must be for the hybrid mode to keep its body; at first 5m
    hybrid_window: Option<Span>,
    /// In place of the daemon's merge.fan_out
    merge_fan_out: Option<Override>,
    /// In place of the daemon's merge.max_set_bytes
    merge_max_set_bytes: Option<SizeOverride>,
    /// Whether a write is acknowledged once it is on this machine's disk, or in the shared store
    durability: Option<Durability>,
    /// Whether members that no field declares can be filtered, sorted and counted by
    dynamic: Option<bool>,
    /// Rules for queries, such as `tv, television` and `ny => new york`. They replace all earlier ones
    synonyms: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateRequest {
    fields: Option<FieldsJson>,
    /// The unnamed vector
    vector: Option<VectorJson>,
    /// The named vectors
    #[serde(default)]
    vectors: IndexMap<String, VectorJson>,
    /// Has the daemon compute vectors, each as [VECTOR=]EMBEDDER:MEMBER,...
    #[serde(default)]
    embed: Names,
    /// Who gives commits their timestamps
    clock: Option<Clock>,
    /// How many partitions a source clock waits for
    partitions: Option<u32>,
    #[serde(flatten)]
    settings: SettingsJson,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AlterRequest {
    /// The type that each of these fields is to have, whether or not it exists; null drops one
    #[serde(default)]
    fields: IndexMap<String, Option<String>>,
    /// Adds the unnamed vector; null drops it
    #[serde(default, deserialize_with = "present")]
    vector: Option<Option<VectorJson>>,
    /// Adds these named vectors; null drops one
    #[serde(default)]
    vectors: IndexMap<String, Option<VectorJson>>,
    /// Fields that must not exist with another type
    add_fields: Option<FieldsJson>,
    /// Fields that must exist
    #[serde(default)]
    drop_fields: Names,
    #[serde(default)]
    add_vectors: IndexMap<String, VectorJson>,
    /// Vectors that must exist; `vector` is the unnamed one
    #[serde(default)]
    drop_vectors: Names,
    /// Has the daemon compute vectors, each as [VECTOR=]EMBEDDER:MEMBER,...
    #[serde(default)]
    embed: Names,
    /// Answers at once, and not when the new indexes are ready
    #[serde(default)]
    pub no_wait: bool,
    #[serde(flatten)]
    settings: SettingsJson,
}

impl CreateRequest {
    pub fn options(self) -> Result<CollectionOptions> {
        let mut options = self.settings.options();
        options.fields = self.fields.map_or(Ok(Vec::new()), FieldsJson::fields)?;
        (options.clock, options.partitions) = (self.clock, self.partitions);
        for (name, vector) in self.vector.map(unnamed).into_iter().chain(self.vectors) {
            let kind = vector.kind(&name)?;
            options = options.named_vector(name, kind);
        }
        let declared = esker_model::Schema::from(&options);
        options.embed = embeddings(&self.embed, declared.all_vectors().map(|it| it.0))?;
        Ok(options)
    }
}

impl AlterRequest {
    /// `fields` and `vectors` are a merge patch, so what they ask for depends on what there is.
    pub fn options(self, status: &CollectionStatus) -> Result<CollectionOptions> {
        let (mut options, schema) = (self.settings.options(), esker_model::Schema::from(status));
        options.add_fields = self.add_fields.map_or(Ok(Vec::new()), FieldsJson::fields)?;
        options.drop_fields = self.drop_fields.as_slice().to_vec();
        options.drop_vectors = self.drop_vectors.as_slice().to_vec();
        for (name, kind) in self.fields {
            match (kind, schema.find(&name).is_ok()) {
                (Some(kind), true) => options.fields.push(field(&name, &kind)?),
                (Some(kind), false) => options.add_fields.push(field(&name, &kind)?),
                (None, exists) => options.drop_fields.extend(exists.then_some(name)),
            }
        }
        let added = self.add_vectors.into_iter().map(|(name, vector)| (name, Some(vector)));
        for (name, vector) in self.vector.map(unnamed).into_iter().chain(self.vectors).chain(added)
        {
            match vector {
                Some(vector) => _ = options.add_vectors.insert(name.clone(), vector.kind(&name)?),
                None => {
                    options.drop_vectors.extend(schema.find_vector(&name).is_ok().then_some(name))
                }
            }
        }
        options.embed = embeddings(&self.embed, options.add_vectors.keys().map(String::as_str))?;
        Ok(options)
    }
}

impl SettingsJson {
    fn options(self) -> CollectionOptions {
        let mut options = CollectionOptions::default();
        (options.retention, options.durability) = (self.retention, self.durability);
        (options.history_mode, options.history_window) = (self.history_mode, self.history_window);
        (options.hybrid_window, options.dynamic) = (self.hybrid_window, self.dynamic);
        (options.merge_fan_out, options.synonyms) = (self.merge_fan_out, self.synonyms);
        options.merge_max_set_bytes = self.merge_max_set_bytes.map(|it| match it {
            SizeOverride::Plain(value) => value,
            SizeOverride::Spelled(size) => Override::To(size.0),
        });
        options
    }
}

impl FieldsJson {
    fn fields(self) -> Result<Vec<Field>> {
        match self {
            Self::Types(types) => types.iter().map(|(name, kind)| field(name, kind)).collect(),
            Self::Listed(fields) => Ok(fields),
        }
    }
}

fn field(name: &str, kind: &str) -> Result<Field> {
    // A name may hold colons, so a type with too many would pass for part of one.
    match format!("{name}:{kind}").parse::<Field>()? {
        field if field.name == name => Ok(field),
        _ => Err(invalid(format!("field {name:?}: {kind:?} is not a type"))),
    }
}

/// Of the flag `--embed`, beside the vectors that its request declares.
pub fn embeddings<'a>(
    spelled: &Names,
    declared: impl Iterator<Item = &'a str>,
) -> Result<Embeddings> {
    let parsed = spelled.as_slice().iter().map(|it| it.parse()).collect::<Result<Vec<_>>>()?;
    NamedEmbedding::by_vector(&parsed, declared)
}

fn unnamed<T>(vector: T) -> (String, T) {
    (VECTOR_NAME.to_owned(), vector)
}

impl VectorJson {
    fn kind(self, name: &str) -> Result<VectorKind> {
        let spelled = match self {
            Self::Spelled(text) => text,
            Self::Dimensions(count) => count.to_string(),
            Self::Shown(kind) => kind.to_string(),
        };
        Ok(format!("{name}={spelled}").parse::<NamedVector>()?.kind)
    }
}
