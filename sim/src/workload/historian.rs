//! Reads the history of keys, the change feed and the differences between snapshots.
//!
//! Each answer is judged after the collection has been opened again, which settles any doubt that
//! has arisen meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use esker_engine::{Past, Placement};
use esker_model::{
    Change, ChangeQuery, Commit, DiffQuery, Difference, ErrorCode, HistoryMode, HistoryPage,
    HistoryQuery, HistorySource, Indexes, ReadOptions, Result, RevisionKind, Timestamp,
};
use fastrand::Rng;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    reader::expect_loss,
    stage::Stage,
    subject::{Bookmark, Subject},
};
use crate::{
    Process,
    documents::pick,
    model::{Blob, Body, Document, Revision, Row, bounds},
};

pub async fn act(stage: &Stage, subject: &Subject, rng: &mut Rng) -> Result<()> {
    stage.open(subject).await?;
    let placement = stage.node.host.locate(&subject.name.parse()?)?;
    let historian = Historian { stage, subject, placement };
    match rng.u8(..6) {
        0 => historian.diff(rng).await,
        1 | 2 => historian.changes(rng).await,
        _ => historian.history(rng).await,
    }
}

struct Historian<'a> {
    stage: &'a Stage,
    subject: &'a Subject,
    placement: Placement,
}

impl Historian<'_> {
    fn past(&self) -> Past<'_, Process> {
        let (node, placement) = (&self.stage.node, &self.placement);
        Past { shard: node.shard_of(&placement.info.name), placement, deadline: node.deadline() }
    }

    fn moment(&self, rng: &mut Rng) -> Timestamp {
        let outcomes = self.subject.outcomes.borrow();
        let recent =
            &outcomes.commits[outcomes.commits.len().saturating_sub(pick(rng, &[5, 1000]))..];
        rng.choice(recent).map_or(Timestamp::ZERO, |&at| at.min(outcomes.promised))
    }

    /// `None` if it is refused because `oldest` is below the horizon.
    async fn settled<T>(&self, outcome: Result<T>, oldest: Timestamp) -> Result<Option<T>> {
        let horizon = self.stage.open(self.subject).await?.status().horizon;
        match outcome {
            Err(error) if error.code() == ErrorCode::SnapshotTooOld && oldest < horizon => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    async fn diff(&self, rng: &mut Rng) -> Result<()> {
        let (from, to) = (self.moment(rng), self.moment(rng));
        let mut query = DiffQuery::new(from, to);
        query.limit = 10_000;
        if self.subject.is_lost(from) {
            return expect_loss(self.stage, self.past().diff(query).await);
        } else if self.subject.is_lost(to) {
            return Ok(());
        }
        let page = self.settled(self.past().diff(query).await, from.min(to)).await?;
        let Some(page) = page else { return Ok(()) };
        let model = &self.subject.outcomes.borrow().model;
        let rows = [from, to].map(|at| model.visible(at));
        let difference = |key: &Blob| {
            let [before, after] = [from, to].map(|at| model.get(key, at).map(|it| &it.row));
            let content = |row: &Row| (row.body.clone(), row.vector.clone());
            let [from, to] = [before, after].map(|row| Some(row?.commit_ts));
            (before.map(content) != after.map(content)).then(|| Difference {
                key: key.0.to_vec(),
                from,
                to,
            })
        };
        let keys = BTreeSet::from_iter(rows.iter().flatten().map(|row| &row.key));
        assert_eq!(page.differences, Vec::from_iter(keys.into_iter().filter_map(difference)));
        self.stage.note("diff");
        Ok(())
    }

    /// Goes on from where the last page ended, in whichever process that was.
    async fn changes(&self, rng: &mut Rng) -> Result<()> {
        let mut query = ChangeQuery::default();
        query.limit = pick(rng, &[1, 10, 1000]);
        let bookmark = self.subject.feed.take();
        let after = bookmark.as_ref().map_or_else(|| self.moment(rng), |it| it.through);
        let epoch = bookmark.as_ref().map(|it| it.epoch);
        (query.after, query.continuation) = (Some(after.into()), bookmark.map(|it| it.token));
        self.stage.log(self.subject, ("changes", after));
        if self.subject.outcomes.borrow().shipment.is_lost(after, epoch) {
            return expect_loss(self.stage, self.past().changes(query).await);
        }
        let page = self.settled(self.past().changes(query).await, after).await?;
        let Some(mut page) = page else { return Ok(()) };

        let mut outcomes = self.subject.outcomes.borrow_mut();
        outcomes.reveal(page.snapshot, Indexes::NONE);
        assert!(page.through > after || page.through >= page.snapshot, "the feed is stuck");
        let mut expected = outcomes.model.commits(Timestamp(after.0 + 1)..=page.through);
        expected.retain(|at, _| !outcomes.unsure.contains(at));
        page.commits.retain(|commit| !outcomes.unsure.contains(&commit.commit_ts));
        let timestamps = Vec::from_iter(page.commits.iter().map(|commit| &commit.commit_ts));
        assert_eq!(timestamps, Vec::from_iter(expected.keys()), "wrong commits after {after}");
        for (Commit { changes, commit_ts, .. }, (ranges, writes)) in
            page.commits.iter().zip(expected.values())
        {
            let (mut deleted_ranges, mut written) = (BTreeSet::new(), BTreeMap::new());
            for change in changes {
                match change {
                    Change::DeleteRange(range) if written.is_empty() => {
                        _ = deleted_ranges.insert(bounds(range))
                    }
                    _ => _ = written.insert(change.as_op().key, change),
                }
            }
            let is_same =
                |((key, change), (theirs, document)): ((&&[u8], &&Change), (&&Blob, _))| {
                    **key == *theirs.0 && is_change_to(change, Option::as_deref(document))
                };
            let agrees = written.len() == writes.len() && written.iter().zip(writes).all(is_same);
            assert!(
                agrees && deleted_ranges == *ranges,
                "{commit_ts} is {writes:?}, not {changes:?}"
            );
            self.stage.note("commit in the change feed");
        }
        let (through, epoch) = (page.through, self.stage.node.host.epoch());
        self.subject.feed.set(Some(Bookmark { through, token: page.continuation, epoch }));
        Ok(())
    }

    async fn history(&self, rng: &mut Rng) -> Result<()> {
        let Self { stage, subject, .. } = *self;
        let (key, promised) =
            (subject.documents.key_to_read(rng), subject.outcomes.borrow().promised);
        let view = subject.views.iter().find(|view| view.definition.history);
        let generation = || view.map(|view| (view.drops.get(), view.info(stage).map(|it| it.id)));
        let (before, has_view) = (generation(), view.is_some_and(|it| it.is_registered.get()));
        stage.log(subject, ("history", &key));
        let outcome = self.all_pages(&key, pick(rng, &[2, 100])).await;
        let is_undisturbed = before == generation();
        if outcome.is_err() && before.map(|it| it.0) != generation().map(|it| it.0) {
            return Ok(());
        }
        stage.open(subject).await?;
        let Some(mut page) = outcome?.filter(|_| is_undisturbed) else { return Ok(()) };
        assert!(page.snapshot >= promised, "a strict history trails {promised}");
        assert!(page.source == HistorySource::View || !has_view, "the view did not answer");

        let mut whole_after = page.earliest_available.min(page.snapshot);
        if let Some((id, base)) = view.filter(|_| has_view).and_then(|view| view.base.get())
            && before.is_some_and(|it| it.1 == Some(id))
        {
            assert!(whole_after <= base, "a history from {base} has only {page:?}");
        }
        let witness = view.and_then(|view| view.witness.get());
        let cutover = witness.filter(|&(id, _)| before.is_some_and(|it| it.1 == Some(id)));
        whole_after = whole_after.max(cutover.unzip().1.unwrap_or_default());
        assert_eq!(page.truncated, page.earliest_available > Timestamp::ZERO);
        let mut outcomes = subject.outcomes.borrow_mut();
        outcomes.reveal(page.snapshot, Indexes::NONE);
        let mut all = outcomes.model.revisions(&key);
        all.retain(|(at, _)| *at <= page.snapshot && !outcomes.unsure.contains(at));
        let losers = page.revisions.extract_if(.., |revision| revision.is_loser).count();
        stage.machine().tally().add("revision that lost", losers as u64);
        page.revisions.retain(|revision| !outcomes.unsure.contains(&revision.commit_ts));

        // It has all the revisions after its base, and before them the one that was live there.
        let (found, is_sure) = (&page.revisions, outcomes.unsure.is_empty());
        let (earlier, later) = all.split_at(all.partition_point(|it| it.0 <= whole_after));
        let (their_earlier, their_later) = found.split_at(found.len().saturating_sub(later.len()));
        let live = outcomes.model.get(&key, whole_after).filter(|_| is_sure);
        let is_same = |(found, expected)| is_revision(found, expected, page.mode);
        let starts_well = match (their_earlier.last(), live) {
            (None, live) => live.is_none(),
            // Only a cutover, or a drop of unknown outcome, lets it have others than the model's.
            _ if cutover.is_none() && (has_view || page.source != HistorySource::View) => {
                their_earlier.len() <= earlier.len()
                    && their_earlier.iter().rev().zip(earlier.iter().rev()).all(is_same)
            }
            (Some(last), Some(live)) => {
                is_revision(last, &(last.commit_ts, Revision::Set(live)), page.mode)
            }
            (Some(last), None) => last.hash.is_none() || last.expires_at.is_some() || !is_sure,
        };
        let agrees = starts_well
            && their_later.len() == later.len()
            && their_later.iter().zip(later).all(is_same);
        assert!(agrees, "after {whole_after}, {key:?} has {all:?}, and not {page:?}");
        stage.machine().tally().add("history across a cutover", cutover.is_some().into());
        let is_view = page.source == HistorySource::View;
        let event = if is_view { "revision from a view" } else { "revision from the log" };
        stage.machine().tally().add(event, found.len() as u64);
        Ok(())
    }

    /// As one page. `None` if what they come from changed between them.
    async fn all_pages(&self, key: &Blob, limit: usize) -> Result<Option<HistoryPage>> {
        let mut query = HistoryQuery::new(&*key.0);
        (query.limit, query.preview_bytes) = (limit, 1 << 20);
        let mut all = self.past().history(query.clone(), &ReadOptions::default()).await?;
        while let Some(token) = all.continuation.take() {
            query.continuation = Some(token);
            let next = self.past().history(query.clone(), &ReadOptions::default()).await;
            let Some(next) = self.settled(next, all.snapshot).await? else { return Ok(None) };
            if (next.source, next.earliest_available) != (all.source, all.earliest_available) {
                return Ok(None);
            }
            all.revisions.extend(next.revisions);
            all.continuation = next.continuation;
        }
        Ok(Some(all))
    }
}

fn is_change_to(change: &Change, document: Option<&Document>) -> bool {
    let Some(Document { row, crdt, .. }) = document else {
        return matches!(change, Change::Delete { .. });
    };
    let expiry = Some(row.expires_at).filter(|&at| at != Timestamp::MAX);
    match change {
        Change::Put { body, vector, expires_at, .. } => {
            (Body::new(body), vector.as_deref(), *expires_at)
                == (row.body.clone(), row.vector.as_ref().map(|it| &*it.0), expiry)
                && crdt.is_none()
        }
        Change::Crdt { expires_at, .. } => crdt.is_some() && *expires_at == expiry,
        _ => false,
    }
}

fn is_revision(
    found: &esker_model::Revision,
    &(commit_ts, expected): &(Timestamp, Revision<'_>),
    mode: HistoryMode,
) -> bool {
    let agrees = match (found.kind, expected) {
        (RevisionKind::RangeTombstone, Revision::Marker) => true,
        (RevisionKind::Delete, Revision::Delete) => true,
        (RevisionKind::CrdtDelta, Revision::Set(document)) => document.crdt.is_some(),
        (RevisionKind::Set, Revision::Set(Document { row: Row { body, .. }, .. })) => {
            let bytes = found.content.as_deref().or(body.exact_bytes());
            found.content.as_deref().map(Body::new)
                == (mode == HistoryMode::Full).then(|| body.clone())
                && found.length == Some(body.bytes().len() as u64)
                && bytes.is_none_or(|bytes| found.hash == Some(xxh3_64(bytes)))
        }
        _ => false,
    };
    agrees && found.commit_ts == commit_ts
}
