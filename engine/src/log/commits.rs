//! One page of a collection's commits, newest first, each summed up in a line.

use esker_index::{Read, Source, Work};
use esker_model::{
    Annotation, COMMIT_NOTE_KEY, Clock, CommitNote, KeyRange, LogEntry, LogQuery, Timestamp,
    VersionId,
};
use serde::{Deserialize, Serialize};

use super::Log;
use crate::read::with_matches;

/// What is left of a listing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Rest {
    pub from: Timestamp,
    pub to: Timestamp,
    /// So many of the oldest erasures.
    pub erasures: usize,
}

pub struct Lister<'a> {
    pub log: Log<'a>,
    pub clock: Clock,
}

impl Lister<'_> {
    pub fn page(&self, mut rest: Rest, query: &LogQuery) -> Read<(Vec<LogEntry>, Option<Rest>)> {
        let (state, mut entries) = (self.log.state, Vec::new());
        let first = rest.from.max(if query.erasures {
            Timestamp::ZERO
        } else {
            state.horizon.next(Timestamp::ZERO)
        });
        loop {
            self.log.access.allow(Work::RangeSeeks(entries.len()))?;
            let last = if query.erasures {
                None
            } else {
                self.last_commit(rest.to)?.filter(|&it| it >= first)
            };
            let erasure =
                state.erasures.all().iter().take(rest.erasures).enumerate().rfind(|(_, it)| {
                    it.keys.is_some()
                        && it.through <= rest.to
                        && it.through.next(Timestamp::ZERO) >= first
                });
            let before = rest;
            let entry = match (erasure.filter(|it| Some(it.1.through) >= last), last) {
                (Some((place, erasure)), _) => {
                    rest.erasures = place;
                    Some(LogEntry {
                        commit_ts: erasure.through.next(Timestamp::ZERO),
                        time: Some(erasure.when),
                        attribution: erasure.attribution.clone(),
                        erased: erasure.keys,
                        ..LogEntry::default()
                    })
                }
                (None, Some(commit_ts)) => {
                    rest.to = commit_ts.previous();
                    self.entry(commit_ts)?
                }
                (None, None) => return Ok((entries, None)),
            };
            if entry.is_some() && entries.len() == query.limit {
                return Ok((entries, Some(before)));
            }
            entries.extend(entry);
        }
    }

    /// `None` if it has written no key, as far as the log knows.
    pub fn entry(&self, commit_ts: Timestamp) -> Read<Option<LogEntry>> {
        let Log { state, access, .. } = self.log;
        let (mut counts, mut ranges) = ([0; 2], Vec::<KeyRange>::new());
        let sets = state.chain().up_to(commit_ts).0.iter().rev();
        for set in sets.take_while(|set| set.window().last >= commit_ts) {
            let [puts, deletes] = set.count_commit(commit_ts, access)?;
            counts = [counts[0] + puts, counts[1] + deletes];
        }
        let in_deltas =
            state.deltas.iter().flat_map(|delta| delta.log_from(VersionId::first_of(commit_ts)));
        for (seen, version) in in_deltas.take_while(|it| it.id.commit_ts == commit_ts).enumerate() {
            access.allow(Work::CacheMisses(seen))?;
            counts[usize::from(version.body.is_none())] +=
                u64::from(version.key != COMMIT_NOTE_KEY);
        }
        // On a source clock, a note at or soon after the commit says when the frontier passed it.
        let mut time = (self.clock == Clock::Server).then_some(commit_ts);
        let log =
            Log { through: if time.is_some() { commit_ts } else { self.log.through }, ..self.log };
        log.walk_key(COMMIT_NOTE_KEY, VersionId::first_of(commit_ts), |version| {
            let note = CommitNote::decode(version.note.as_deref())?;
            ranges.extend(
                note.deleted_ranges.into_iter().filter(|_| version.id.commit_ts == commit_ts),
            );
            time = time.or(note.server_time);
            Ok(note.server_time.is_none())
        })?;
        ranges.retain(|range| !range.is_empty());
        if counts == [0; 2] && ranges.is_empty() {
            return Ok(None);
        }
        let (attribution, [puts, deletes]) = (state.attribution(commit_ts, access)?, counts);
        let deletes = deletes + self.count_within(ranges, commit_ts.previous())?;
        Ok(Some(LogEntry { commit_ts, time, attribution, puts, deletes, erased: None }))
    }

    fn last_commit(&self, limit: Timestamp) -> Read<Option<Timestamp>> {
        let Log { state, access, .. } = self.log;
        match state.deltas.iter().rev().find_map(|delta| delta.last_commit(limit)) {
            None => state.chain().last_commit(limit, access),
            found => Ok(found),
        }
    }

    /// The documents that a snapshot shows in any of the ranges.
    fn count_within(&self, mut ranges: Vec<KeyRange>, snapshot: Timestamp) -> Read<u64> {
        ranges.sort_by(|a, b| a.start.cmp(&b.start));
        let (mut total, mut uncounted) = (0, Some(Vec::new()));
        for range in ranges {
            let Some(start) = uncounted.clone() else { break };
            let range = range.intersection(KeyRange { start, end: None });
            if !range.is_empty() {
                self.log.access.allow(Work::Unbounded)?;
                total += with_matches(
                    self.log.state,
                    snapshot,
                    (&range, None, false),
                    self.log.access,
                    |it| Ok(it.count()),
                )?;
                uncounted = range.end;
            }
        }
        Ok(total)
    }
}
