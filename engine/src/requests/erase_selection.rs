//! Finds the keys that an erasure is about, in all that a name still keeps.

use std::{collections::BTreeSet, sync::Arc};

use esker_index::{Access, Read};
use esker_model::{
    Condition, Erase, EraseReport, ErrorCode, FieldReader, KeyRange, Result, RevisionKind,
    Timestamp, Version, VersionId, interrupt, limits,
};

use crate::{
    log::{Place, Subject},
    snapshot::Snapshot,
    view::{Archive, parse_key},
};

/// A dry run names so many.
const NAMED_KEYS: usize = 10;

/// What has been found so far.
#[derive(Default)]
pub struct Found {
    /// Empty for a whole range, whose keys need no list.
    pub keys: BTreeSet<Vec<u8>>,
    pub report: EraseReport,
}

pub struct Selector {
    request: Erase,
    /// With the reader of the collection that the name points to.
    filter: Option<(Condition, Arc<FieldReader>)>,
}

impl Selector {
    pub fn new(request: &Erase, reader: Arc<FieldReader>) -> Result<Self> {
        if request.keys.is_empty() == (request.range.is_none() && request.filter.is_none()) {
            return Err(ErrorCode::InvalidArgument
                .with("an erasure takes either keys, or a prefix or a filter"));
        }
        limits::check("keys in an erasure", request.keys.len(), limits::MAX_ERASED_KEYS)?;
        request.keys.iter().try_for_each(|key| limits::check_key(key))?;
        request.range.iter().try_for_each(KeyRange::check_limits)?;
        let condition =
            request.filter.as_ref().map(|it| Condition::new(it, &reader)).transpose()?;
        Ok(Self { request: request.clone(), filter: condition.map(|it| (it, reader)) })
    }

    /// In order. Keys that were asked for count whether or not they were found: a backup may have them.
    pub fn ranges(&self, found: &Found) -> Vec<KeyRange> {
        match &self.request.range {
            Some(range) if self.filter.is_none() => vec![range.clone()],
            _ => {
                let keys = BTreeSet::from_iter(found.keys.iter().chain(&self.request.keys));
                keys.into_iter().map(|key| KeyRange::only(key)).collect()
            }
        }
    }

    /// Looks at every version that some snapshot of a collection shows. A filter is put only to those up
    /// to `last`, so that nothing written in a branch chooses keys of its origin. For helper threads.
    pub fn search(&self, present: &Snapshot, last: Timestamp, found: &mut Found) -> Read<()> {
        let (log, range) = (present.log(Access::Helper), self.range());
        if let Some((condition, _)) = &self.filter {
            // A branch may have dropped a vector.
            if last < Timestamp::MAX && condition.tests_vectors() {
                return Ok(());
            }
            let mut judge = |version: Version<'_>| {
                let is_wanted = |body: &&[u8]| {
                    version.id.commit_ts <= last
                        && range.contains(&version.key)
                        && self.passes(&version.key, body, version.vector.as_deref())
                };
                version
                    .body
                    .as_deref()
                    .filter(is_wanted)
                    .map_or(Ok(()), |_| found.add(&version.key))?;
                Ok(interrupt::check().map(|()| true)?)
            };
            present
                .clone()
                .at_most(present.horizon())?
                .walk(&range, false, log.access, &mut judge)?;
            return log.walk(VersionId::after(present.horizon()), judge);
        }
        for key in &self.request.keys {
            log.for_each_key(&KeyRange::only(key), |key| Ok(found.add(key)?))?;
        }
        if self.request.range.is_some() {
            let (mut count, mut first) = (0, Vec::new());
            log.for_each_key(&range, |key| {
                count += 1;
                first.extend((count <= NAMED_KEYS as u64).then(|| text(key)));
                Ok(())
            })?;
            if count > found.report.keys {
                (found.report.keys, found.report.first_keys) = (count, first);
            }
        }
        Ok(())
    }

    /// The same for the revisions in a history view. For helper threads.
    pub fn search_history(&self, archive: &Archive, found: &mut Found) -> Read<()> {
        let (access, range) = (Access::Helper, self.range());
        for key in &self.request.keys {
            if archive.latest(key, Place { chapter: u32::MAX, ..Place::FIRST }, access)?.is_some() {
                found.add(key)?;
            }
        }
        // A revision has no vectors, and so cannot answer a question about them.
        if self.filter.as_ref().is_none_or(|it| it.0.tests_vectors()) {
            return Ok(());
        }
        archive.rows.walk(&KeyRange::all(), false, access, |row| {
            let body = archive
                .revision(&row)?
                .filter(|it| it.kind == RevisionKind::Set)
                .and_then(|it| it.content);
            if let (Subject::Key(key), _) = parse_key(&row.key)?
                && range.contains(key)
                && body.is_some_and(|body| self.passes(key, &body, None))
            {
                found.add(key)?;
            }
            Ok(interrupt::check().map(|()| true)?)
        })
    }

    /// Sums up, given the present of the collection that the name points to. For helper threads.
    pub fn conclude(&self, present: &Snapshot, Found { keys, report }: &mut Found) -> Read<()> {
        if !keys.is_empty() {
            (report.keys, report.first_keys) =
                (keys.len() as u64, keys.iter().take(NAMED_KEYS).map(|key| text(key)).collect());
        }
        for key in keys.iter().filter(|_| self.filter.is_some()) {
            let live = present.get(key, Access::Helper)?;
            let passes = live.is_some_and(|it| {
                self.passes(&it.key, it.body.as_deref().unwrap_or_default(), it.vector.as_deref())
            });
            report.past_only += u64::from(!passes);
        }
        Ok(())
    }

    fn range(&self) -> KeyRange {
        self.request.range.clone().unwrap_or_default()
    }

    fn passes(&self, key: &[u8], body: &[u8], vectors: Option<&[u8]>) -> bool {
        self.filter
            .as_ref()
            .is_some_and(|(condition, reader)| condition.holds_for(reader, key, body, vectors))
    }
}

impl Found {
    fn add(&mut self, key: &[u8]) -> Result<()> {
        self.keys.insert(key.to_vec());
        limits::check("or more keys in an erasure", self.keys.len(), limits::MAX_ERASED_KEYS)
    }
}

fn text(key: &[u8]) -> String {
    String::from_utf8_lossy(key).into_owned()
}
