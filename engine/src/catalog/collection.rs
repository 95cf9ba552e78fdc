//! A collection's catalog, as it is stored.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use esker_io::{Env, Store, wal::Position};
use esker_model::{
    CollectionId, CollectionOptions, Error, ErrorCode, FieldIndex, FieldReader, LoadStatus, Result,
    Retention, Schema, SyncSource, Timestamp,
    envelope::{Enveloped, check_clocks, check_counters},
};
use serde::{Deserialize, Serialize};

use super::{
    checkpoint::ViewPin,
    erasures::ErasureState,
    history::HistoryPolicy,
    ledger::Ledger,
    merging::MergeSettings,
    revisit::Revisit,
    set_entry::{FileEntry, SetEntry},
    store_state::StoreState,
};
use crate::cas::{CasHandle, Epochal};

/// The load that fills a collection which a snapshot import has made.
pub const IMPORT_LOAD: u64 = 0;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    pub id: CollectionId,
    pub epoch: u64,
    /// Drawn from the same counter as the names of sets, so it is above all of them.
    pub version: u64,
    /// By the wall clock. No commit on the server's clock is earlier. Zero if it is not known.
    #[serde(default)]
    pub created_at: Timestamp,
    /// Every set has its indexes.
    pub schema: Schema,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_change: Option<SchemaChange>,
    /// Why the last one was given up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_error: Option<String>,
    #[serde(default, skip_serializing_if = "ErasureState::is_blank")]
    pub erasures: ErasureState,
    pub retention: Retention,
    /// Oldest first.
    pub sets: Vec<SetEntry>,
    /// Where replay starts.
    pub anchor: Position,
    /// How many frames the WAL is known to have held.
    pub known_frames: u64,
    /// Every commit up to here is in the sets. The clock starts from it when the WAL is empty.
    pub flushed_ts: Timestamp,
    pub horizon: Timestamp,
    pub pins: BTreeMap<String, Timestamp>,
    /// By generation.
    pub view_pins: BTreeMap<CollectionId, ViewPin>,
    pub history: HistoryPolicy,
    #[serde(default, skip_serializing_if = "MergeSettings::is_blank")]
    pub merge: MergeSettings,
    /// A copy of the catalog has it too, so it counts only as [`synced_from`](Self::synced_from) gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sync: Option<Box<SyncSource>>,
    pub is_view: bool,
    /// In an ordinary view, the snapshot that it is filled from. It knows nothing of earlier ones,
    /// so it is not read until its horizon has come this far.
    pub base: Timestamp,
    /// As it stood at `flushed_ts`.
    pub ledger: Ledger,
    /// The latest author's clock among the deletes that compaction has forgotten.
    pub reaped: Timestamp,
    /// When it next has something to drop, if it stays closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revisit: Option<Revisit>,
    /// In a collection that a snapshot import has made.
    pub import: Option<Import>,
    #[serde(default, skip_serializing_if = "StoreState::is_blank")]
    pub store: StoreState,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SchemaChange {
    pub target: Schema,
    /// Whether the documents that were live when it began are known to fit.
    pub is_checked: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Import {
    /// Oldest first, and the checksums of the chunks that they hold.
    pub runs: Vec<SetEntry>,
    pub checksums: Vec<u64>,
    pub sealed_at: Option<Timestamp>,
}

impl Import {
    pub fn status(&self) -> LoadStatus {
        LoadStatus {
            load: IMPORT_LOAD,
            chunks: self.checksums.len() as u64,
            staged_bytes: self.runs.iter().map(SetEntry::stored_bytes).sum(),
            commit_ts: self.sealed_at,
        }
    }
}

impl Enveloped for Catalog {
    const MAGIC: [u8; 8] = *b"ESKRCTLG";
    const FORMAT: u32 = 2;

    fn upgrade(&mut self) {
        self.store.upgrade();
    }

    fn check(&self) -> Result<()> {
        check_counters([self.epoch, self.version, self.anchor.sequence])?;
        check_clocks([self.created_at, self.flushed_ts, self.ledger.author_clock()])?;
        check_clocks(self.store.lost.iter().map(|lost| lost.through))?;
        self.merge.check()?;
        self.schema_change.iter().try_for_each(|change| change.target.check())?;
        self.schema.check()
    }
}

impl Epochal for Catalog {
    const NAME: &str = "catalog";

    fn epoch(&self) -> u64 {
        self.epoch
    }
}

impl Catalog {
    pub fn synced_from(&self) -> Option<&SyncSource> {
        self.sync.as_deref().filter(|source| source.collection == self.id)
    }

    pub fn new(id: CollectionId, epoch: u64, options: &CollectionOptions) -> Self {
        Self {
            id,
            epoch,
            version: 0,
            created_at: Timestamp::ZERO,
            schema: Schema::from(options),
            schema_change: None,
            schema_error: None,
            erasures: ErasureState::default(),
            retention: options.retention.unwrap_or_default(),
            sets: Vec::new(),
            anchor: Position::default(),
            known_frames: 0,
            flushed_ts: Timestamp::ZERO,
            horizon: Timestamp::ZERO,
            pins: BTreeMap::new(),
            view_pins: BTreeMap::new(),
            history: HistoryPolicy::default().altered(options),
            merge: MergeSettings::default().altered(options),
            sync: None,
            is_view: false,
            base: Timestamp::ZERO,
            ledger: Ledger::new(options),
            reaped: Timestamp::ZERO,
            revisit: None,
            import: None,
            store: StoreState::default(),
        }
    }

    pub async fn read(store: &Store<impl Env>, id: CollectionId) -> Result<(CasHandle, Self)> {
        let damaged = |what| Err(Error::corruption(store.locate(Self::NAME), 0, what));
        match CasHandle::read::<Self>(store).await? {
            Some((_, found)) if found.id != id => damaged("it belongs to another collection"),
            Some(found) => Ok(found),
            None => damaged("the file is missing"),
        }
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        match self.import {
            Some(Import { sealed_at: None, .. }) => {
                Err(ErrorCode::ReadOnly.with("a snapshot import is still filling this collection"))
            }
            _ if self.is_view => {
                Err(ErrorCode::ReadOnly.with("a view takes no writes; write to its source"))
            }
            _ => Ok(()),
        }
    }

    pub fn reader(&self) -> Arc<FieldReader> {
        let target = self.schema_change.as_ref().map(|change| &change.target);
        Arc::new(FieldReader::changing(self.schema.clone(), target))
    }

    /// The schema that it has, or is coming to.
    pub fn target_schema(&self) -> &Schema {
        self.schema_change.as_ref().map_or(&self.schema, |change| &change.target)
    }

    /// Whether both have the same [`reader`](Self::reader).
    pub fn reads_as(&self, other: &Self) -> bool {
        (&self.schema, self.target_schema()) == (&other.schema, other.target_schema())
    }

    /// Takes `target` at once if that needs no new index, and otherwise begins the change.
    pub fn change_schema(&mut self, target: Schema) {
        let is_ready = |new: FieldIndex| self.schema.field_indexes().any(|old| old.id == new.id);
        if target.field_indexes().all(is_ready) && target.revived_vectors().is_empty() {
            (self.schema, self.schema_change) = (target, None);
        } else if *self.target_schema() != target {
            self.schema_change = Some(SchemaChange { target, is_checked: self.is_view });
        }
    }

    /// The reason for a refused change quotes keys and a value, which an erasure must not leave.
    pub fn forget_misfits(&mut self) {
        if let Some(why) = &mut self.schema_error {
            *why = "live documents did not fit, so nothing has changed".to_owned();
        }
    }

    /// What `options` make of the schema. A change that is under way can only be repeated or undone.
    pub fn altered_schema(&self, options: &CollectionOptions) -> Result<Schema> {
        let altered = self.schema.altered(options);
        let Some(SchemaChange { target, .. }) = &self.schema_change else { return altered };
        match [altered, target.altered(options)] {
            [Ok(repeated), _] if repeated == *target => Ok(repeated),
            [_, Ok(next)] if next == *target || next == self.schema => Ok(next),
            [Err(_), Err(refusal)] => Err(refusal),
            _ => Err(ErrorCode::NotReady.with("another change of the schema is under way")),
        }
    }

    /// Every set that it names.
    pub fn entries(&self) -> impl Iterator<Item = &SetEntry> {
        self.sets.iter().chain(self.import.iter().flat_map(|import| &import.runs))
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut SetEntry> {
        self.sets.iter_mut().chain(self.import.iter_mut().flat_map(|import| &mut import.runs))
    }

    /// Those of all its sets, and that of its erasures.
    pub fn files(&self) -> impl Iterator<Item = &FileEntry> {
        self.entries().flat_map(SetEntry::files).chain(&self.erasures.file)
    }

    pub fn file_names(&self) -> BTreeSet<&str> {
        self.files().map(|file| &*file.name).collect()
    }
}
