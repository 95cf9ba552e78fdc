//! The versions of a batch whose filters match more keys than memory should hold.
//!
//! The keys that its other operations name have been resolved as in any batch. No operation changes
//! any other key but to delete it, so those are judged against the stored state alone, and streamed.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use esker_index::{Access, Columns, Matches, Placed, Read};
use esker_io::{Env, Lane};
use esker_model::{
    Action, Condition, Filter, KeyRange, Op, Result, Timestamp, Version, VersionId,
    pace::give_way_at,
};
use esker_nrt::Delta;

use super::{
    owned::OwnedOps,
    sets::{Rows, SetWriter},
};
use crate::{
    catalog::SetEntry,
    instance::{CatalogKeeper, Context},
    read::{ReadState, with_matches},
};

/// How many matches are put in order at a time.
const PAGE_KEYS: usize = 1 << 16;

pub struct BulkDelete {
    pub ops: Arc<OwnedOps>,
    /// The commit note and the versions of the keys that `ops` name, in the order of their keys.
    pub named: Arc<Delta>,
    /// Its sets have every earlier commit. No read may share it, since it is read above the frontier.
    pub stored: ReadState,
    pub commit_ts: Timestamp,
}

/// The deletes by range and by filter of a batch.
struct Deletes {
    conditions: Vec<Condition>,
    /// In order, each with the number of filters before it.
    ranges: Vec<(KeyRange, usize)>,
}

impl BulkDelete {
    /// Adds its sets to `written`, and gives how many keys that no operation names its filters
    /// have deleted. `go_on` may stop it.
    pub async fn write<E: Env>(
        self,
        (context, catalog): (&Context<E>, &CatalogKeeper<E>),
        has_puts: bool,
        written: &mut Vec<SetEntry>,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<u64> {
        let (reader, older) = (Arc::clone(&self.stored.reader), self.stored.sets.clone().into());
        let writer = SetWriter {
            context,
            catalog,
            lane: Lane::Bulk,
            reader,
            older,
            keys_before: 0,
            has_puts,
        };
        let total = Arc::new(AtomicU64::new(0));
        let deleted = Arc::clone(&total);
        writer.write(move |start, rows| self.fill(start, rows, &deleted), written, go_on).await?;
        Ok(total.load(Relaxed))
    }

    fn fill(&self, start: &[u8], rows: &mut Rows, deleted: &AtomicU64) -> Read<Option<Vec<u8>>> {
        let ops = self.ops.ops();
        let deletes = self.deletes(&ops)?;
        let named_keys: HashSet<_> =
            ops.iter().filter(|op| op.has_key()).map(|op| op.key).collect();
        let named = self.named.log_from(VersionId::first_of(self.commit_ts));
        let mut named = named.skip_while(|version| *version.key < *start).peekable();
        // Gives the first that has no room.
        let mut push_named_before = |end: Option<&[u8]>, rows: &mut Rows| {
            while let Some(version) = named.next_if(|it| end.is_none_or(|end| *it.key < *end)) {
                if rows.is_full() {
                    return Some(version.key.to_vec());
                }
                rows.push_version(version);
            }
            None
        };

        let rest = KeyRange { start: start.to_vec(), end: None };
        with_matches(&self.stored, self.commit_ts, (&rest, None, false), Access::Helper, |all| {
            let mut matches = deletes.matches_among(&all)?;
            loop {
                let page = matches.first_by_key(false, PAGE_KEYS)?;
                let Some(last) = page.last() else { return Ok(push_named_before(None, rows)) };
                for (step, row) in page.iter().enumerate() {
                    give_way_at(step);
                    if named_keys.contains(&*row.key) {
                        continue;
                    }
                    let unwritten = push_named_before(Some(&row.key), rows);
                    if unwritten.is_some() || rows.is_full() {
                        return Ok(unwritten.or(Some(row.key.to_vec())));
                    }
                    let counts = self.delete(&deletes, &matches, row, rows)?;
                    deleted.fetch_add(counts.into(), Relaxed);
                }
                matches.retain_keys(&KeyRange::beyond(&last.key, false))?;
            }
        })
    }

    /// Whether a filter deletes the row. Under a range it needs no tombstone, and counts only if
    /// a filter comes first.
    fn delete(
        &self,
        deletes: &Deletes,
        matches: &Matches<'_>,
        row: &Placed<'_>,
        rows: &mut Rows,
    ) -> Read<bool> {
        let Some((_, before)) = deletes.ranges.iter().find(|it| it.0.contains(&row.key)) else {
            rows.push_version(Version::tombstone(rows.next_id(), &row.key));
            return Ok(true);
        };
        let Version { body, vector, .. } =
            self.stored.with_declared_vectors(matches.version(row.document, Columns::All)?);
        let body = body.expect("a match is a document");
        Ok(deletes.conditions[..*before]
            .iter()
            .any(|it| it.holds_for(&self.stored.reader, &row.key, &body, vector.as_deref())))
    }

    fn deletes(&self, ops: &[Op<'_>]) -> Result<Deletes> {
        let (mut conditions, mut ranges) = (Vec::new(), Vec::new());
        for op in ops {
            match op.action {
                Action::DeleteWhere { filter, parameters } => {
                    let filter = Filter::new(filter).bind_all(parameters)?;
                    conditions.push(Condition::new(&filter, &self.stored.reader)?);
                }
                Action::DeleteRange { end } => {
                    let range = KeyRange { start: op.key.to_vec(), end: end.map(Into::into) };
                    ranges.push((range, conditions.len()));
                }
                _ => {}
            }
        }
        Ok(Deletes { conditions, ranges })
    }
}

impl Deletes {
    fn matches_among<'a>(&self, all: &Matches<'a>) -> Read<Matches<'a>> {
        let matching = |condition| {
            let mut matches = all.clone();
            matches.retain(condition).map(|()| matches)
        };
        let (first, others) = self.conditions.split_first().expect("the batch has a filter");
        let mut union = matching(first)?;
        for condition in others {
            union.include(&matching(condition)?);
        }
        Ok(union)
    }
}
