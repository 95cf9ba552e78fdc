//! What a version of the source means for a view. Nothing here waits or changes anything.
//!
//! A change that gives an ordinary view other rows must raise `PROJECTION_VERSION`.

use std::sync::Arc;

use esker_index::{FIRST_BULK_POSITION, RangeTombstone, Read};
use esker_model::{
    COMMIT_NOTE_KEY, Change, Column, Condition, ErrorCode, FieldReader, Result, Revision, Schema,
    Timestamp, Version, VersionId, ViewDefinition,
};

use super::{archive, rekey::rekey};
use crate::log::{Log, Place, Shape};

#[derive(Clone)]
pub enum Projection {
    Ordinary(Arc<Selection>),
    History(Recording),
}

/// How a history takes revisions at one moment.
#[derive(Clone, Copy)]
pub struct Recording {
    pub era: u32,
    pub shape: Shape,
    /// When their rows leave the view.
    pub expires_at: Option<Timestamp>,
}

/// Which documents an ordinary view has, and under which keys.
pub struct Selection {
    reader: Arc<FieldReader>,
    condition: Option<Condition>,
    key: Option<Column>,
}

impl Projection {
    /// For a version that is live in the snapshot that the view is filled from.
    pub fn fill(
        &self,
        log: Log<'_>,
        version: &Version<'_>,
        emit: &mut impl FnMut(Change),
    ) -> Read<()> {
        match *self {
            Self::Ordinary(ref selection) => {
                selection.keys(version).into_iter().for_each(|key| emit(Change::of(key, version)));
                Ok(())
            }
            Self::History(Recording { era, shape, expires_at }) => {
                let attribution = log.state.attribution(version.id.commit_ts, log.access)?;
                Ok(shape.for_each_revision(version, |subject, id, revision| {
                    let revision = Revision { attribution: attribution.clone(), ..revision };
                    emit(archive::row(subject, Place::in_log(era, id), revision, expires_at));
                })?)
            }
        }
    }

    /// For the next version of the log. False if only a rebuild can follow it.
    pub fn apply(
        &self,
        log: Log<'_>,
        version: &Version<'_>,
        emit: &mut impl FnMut(Change),
    ) -> Read<bool> {
        let Self::Ordinary(selection) = self else {
            self.fill(log, version, emit)?;
            return Ok(true);
        };
        if version.key == COMMIT_NOTE_KEY {
            let range_tombstones = RangeTombstone::of(version)?;
            if selection.key.is_some() {
                return Ok(range_tombstones.is_empty());
            }
            let ranges =
                range_tombstones.into_iter().map(|it| it.range).filter(|it| !it.is_empty());
            ranges.map(Change::DeleteRange).for_each(emit);
            return Ok(true);
        }
        let (keys, mut former) = (selection.keys(version), selection.former_keys(log, version)?);
        former.retain(|key| keys.binary_search(key).is_err());
        former.into_iter().for_each(|key| emit(Change::Delete { key }));
        if !keys.is_empty() {
            let version = &log.state.with_body(version.clone(), log.access)?;
            keys.into_iter().for_each(|key| emit(Change::of(key, version)));
        }
        Ok(true)
    }
}

impl Selection {
    pub fn new(definition: &ViewDefinition, reader: Arc<FieldReader>) -> Result<Self> {
        let condition =
            definition.bound_filter().map(|it| Condition::new(&it, &reader)).transpose()?;
        let key = definition.key.as_ref().map(|name| reader.schema().find(name)).transpose()?;
        let key = key.map(|place| Column::from(&reader.schema().fields[place]));
        if key.as_ref().is_some_and(Column::is_text) {
            return Err(ErrorCode::InvalidArgument
                .with("a view cannot be keyed by a text field; declare it as a keyword"));
        }
        Ok(Self { reader, condition, key })
    }

    /// Refuses a view that would have other rows under one schema than under the other.
    pub fn check_unchanged(definition: &ViewDefinition, schemas: [&Schema; 2]) -> Result<()> {
        let [old, new] =
            schemas.map(|it| Self::new(definition, Arc::new(FieldReader::new(it.clone()))));
        let (old, new) = (old?, new?);
        match (old.condition, old.key) == (new.condition, new.key) {
            true => Ok(()),
            false => {
                Err(ErrorCode::InvalidArgument.with("a field that it uses would get another type"))
            }
        }
    }

    /// Sorted. A list gives one for each of its values, and null gives none.
    fn keys(&self, version: &Version<'_>) -> Vec<Vec<u8>> {
        let passes = |body: &&[u8]| {
            self.condition.as_ref().is_none_or(|it| {
                it.holds_for(&self.reader, &version.key, body, version.vector.as_deref())
            })
        };
        let (Some(body), mut keys) = (version.body.as_deref().filter(passes), Vec::new()) else {
            return Vec::new();
        };
        let Some(Column { index, kind: Some(kind), .. }) = self.key else {
            return vec![version.key.to_vec()];
        };
        self.reader.read(body, &mut |place, value| {
            keys.extend(
                (self.reader.fields()[place].id == index).then(|| rekey(kind, value, &version.key)),
            );
        });
        keys.sort();
        keys.dedup();
        keys
    }

    /// Where the view may have the document that `version` replaces. The pin keeps that readable.
    fn former_keys(&self, log: Log<'_>, version: &Version<'_>) -> Read<Vec<Vec<u8>>> {
        let VersionId { commit_ts, position } = version.id;
        let mut former = log.visible(&version.key, commit_ts.previous())?;
        // On a source clock, a batch may share the timestamp of a bulk commit.
        if position >= FIRST_BULK_POSITION {
            log.walk_key(&version.key, VersionId::first_of(commit_ts), |earlier| {
                if earlier.id < version.id {
                    former = Some(earlier);
                }
                Ok(false)
            })?;
        }
        Ok(former.map(|former| self.keys(&former)).unwrap_or_default())
    }
}
