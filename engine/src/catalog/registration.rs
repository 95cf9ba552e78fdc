//! A view as the root registers it.

use esker_model::{
    CollectionId, CollectionName, Rebuild, RebuildReason, Result, Timestamp, ViewDefinition,
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::lineage::{Cutover, Lineage, Start};

/// Raise it when an ordinary view would get other rows from the same source. Each is then rebuilt.
const PROJECTION_VERSION: u32 = 2;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub definition: ViewDefinition,
    /// The newest. The name points to it once it has caught up.
    pub generation: Generation,
    pub last_rebuild: Option<Rebuild>,
    /// Of an ordinary view, those that a restore has replaced. Each serves again if the source's name goes back to its
    /// collection, and is dropped with that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<Generation>,
    /// Of a history, unless it is as format 1 left it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lineage: Option<Lineage>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub id: CollectionId,
    /// The physical collection that it follows.
    pub source: CollectionId,
    /// Of the projection that fills it.
    pub stamp: u64,
    /// Otherwise it starts from the present.
    pub starts_at_horizon: bool,
}

impl Registration {
    pub fn new(definition: ViewDefinition, generation: Generation) -> Self {
        let lineage = definition.history.then(|| Lineage::new(generation.source));
        Self { definition, generation, last_rebuild: None, kept: Vec::new(), lineage }
    }

    /// The collections that hold its rows.
    pub fn ids(&self) -> impl Iterator<Item = CollectionId> {
        self.generations().map(|it| it.id).chain(self.lineage.iter().flat_map(Lineage::inherited))
    }

    /// The generation that holds the horizon of `source`.
    pub fn follower_of(&self, source: CollectionId) -> Option<CollectionId> {
        let recorder = self.has_yet_to_record(source).then_some(self.generation.id);
        recorder.or_else(|| Some(self.generations().find(|it| it.source == source)?.id))
    }

    pub fn has_yet_to_record(&self, source: CollectionId) -> bool {
        self.lineage.as_ref().is_some_and(|lineage| lineage.needs(source))
    }

    /// Whether it is a history with rows that format 1 set aside, at a restore, for `source`.
    pub fn has_set_aside(&self, source: CollectionId) -> bool {
        self.definition.history && self.kept.iter().any(|kept| kept.source == source)
    }

    /// Without the other collections of its name, which a backup does not take.
    pub fn for_backup(&self) -> Self {
        let mut view = Self { kept: Vec::new(), ..self.clone() };
        view.lineage.iter_mut().for_each(|it| it.eras.retain(|era| !era.is_inheritance()));
        view
    }

    /// `None` while a history has earlier eras to record. Any other view has only the first.
    pub fn present_era(&self) -> Option<u32> {
        self.lineage.as_ref().map_or(Some(0), Lineage::present)
    }

    /// For a history.
    pub fn lineage_mut(&mut self) -> &mut Lineage {
        self.lineage.get_or_insert_with(|| Lineage::new(self.generation.source))
    }

    /// Adds an era to a history. The rows that format 1 set aside at a restore come before it.
    pub fn turn_to(&mut self, source: CollectionId, cutover: Cutover) -> Result<()> {
        for kept in std::mem::take(&mut self.kept) {
            self.lineage_mut().push(kept.id, Start::Inheritance { eras: 1 })?;
        }
        self.lineage_mut().push(source, Start::Cutover(cutover))?;
        self.generation.source = source;
        Ok(())
    }

    pub fn note_rebuild(&mut self, name: &CollectionName, reason: RebuildReason, at: Timestamp) {
        tracing::warn!(view = %name, %reason, "rebuilding");
        self.last_rebuild = Some(Rebuild { at, reason });
    }

    /// The newest, and then those that are kept.
    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        std::iter::once(&self.generation).chain(&self.kept)
    }

    /// Why its generation no longer fits its definition, or the collection that its source names.
    pub fn misfit(&self, source: CollectionId) -> Option<RebuildReason> {
        if self.generation.stamp != stamp(&self.definition) {
            return Some(RebuildReason::ProjectionChanged);
        }
        (self.generation.source != source).then_some(RebuildReason::SourceRepointed)
    }
}

/// A history view keeps its rows whatever its version.
pub fn stamp(definition: &ViewDefinition) -> u64 {
    let ViewDefinition { history, filter, parameters, key, version, .. } = definition;
    let parts = (!history).then_some((PROJECTION_VERSION, version, filter, parameters, key));
    xxh3_64(&serde_json::to_vec(&parts).expect("its maps have string keys"))
}
