//! Requests about the past: the snapshots that they need, and the tokens of their pages.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_index::Access;
use esker_io::Env;
use esker_model::{
    ChangePage, ChangeQuery, Condition, Consistency, DiffPage, DiffQuery, ErrorCode, HistoryPage,
    HistoryQuery, HistorySource, Indexes, KeyRange, LogPage, LogQuery, Moment, ReadOptions, Result,
    Timestamp, VersionId, limits,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    collection::Collection,
    host::Placement,
    log::{
        Cursor, LogWindow, Place, ScopedTimeline, Shape, Timeline, changes,
        changes::Next,
        commits::{Lister, Rest},
        diff,
    },
    read::{Token, range_hash, too_old},
    scope::Scope,
    shard::Shard,
    snapshot::Snapshot,
};

/// A request for changes waits no longer than this, so that it never holds up a stop.
const LONGEST_POLL: Duration = Duration::from_secs(1);

pub struct Past<'a, E: Env> {
    pub shard: &'a Rc<Shard<E>>,
    pub placement: &'a Placement,
    pub deadline: Duration,
}

impl<E: Env> Past<'_, E> {
    /// Of a history view, it is the history of its source.
    pub async fn history(&self, query: HistoryQuery, read: &ReadOptions) -> Result<HistoryPage> {
        query.check()?;
        let views = self.shard.view_reader();
        let placement = views.subject_of(self.placement)?;
        let (source, deadline) = (self.shard.open(&placement, self.deadline).await?, self.deadline);
        let token = query.continuation.as_deref();
        let token = token.map(|token| decode(&source, token)).transpose()?;
        let exactly = match (&token, &read.as_of) {
            (Some(token), _) => Some(token.snapshot),
            (None, Some(moment)) => Some(source.resolve(moment).await?),
            (None, None) => None,
        };
        // A view has snapshots that its source has given up.
        let read = exactly.map_or_else(|| read.clone(), reaching);
        let (source, present) =
            self.shard.snapshot(&placement, read.using(Indexes::NONE), None, deadline).await?;
        let (origin, mut at) = (present.origin(), exactly.unwrap_or(present.at()));
        let reader = Arc::clone(&present.log(Access::Core).state.reader);
        // It keeps flushed rows in memory, where a view may need the room to catch up.
        drop(present);

        let hash = xxh3_64_with_seed(&query.key, range_hash("history", &query.within));
        let resumed = token.map(|token| token.position_as(hash, Cursor::decode)).transpose()?;
        let (from, to) = match &resumed {
            Some(cursor) => cursor.times.clone().into_inner(),
            None => (
                resolve(&source, &query.from).await?.unwrap_or_default(),
                resolve(&source, &query.to).await?.unwrap_or(Timestamp::MAX),
            ),
        };
        let mut page =
            HistoryPage { mode: source.catalog().history.mode, ..HistoryPage::default() };
        // A scope is judged on whole bodies.
        let read_bytes = if query.scope.is_some() { usize::MAX } else { query.preview_bytes };
        let asked = &self.placement.info.name;
        let find = async || views.history(&source, asked, at, &read, read_bytes, deadline).await;
        let history = views.across_renames(find).await?;
        let (cursor, next);
        (page.revisions, next) = if let Some(history) = history {
            // Earlier eras are not bound by the snapshot, which is of the present collection.
            let to = exactly.filter(|_| history.era > 0).map_or(to, |as_of| as_of.min(to));
            cursor = resumed.unwrap_or(Cursor::new(history.era, from..=to));
            // A rebuild may have overtaken the present, and has nothing of it.
            let wanted = exactly.unwrap_or(at.max(history.base));
            (page.source, at) = (HistorySource::View, wanted.min(history.through));
            let (archive, cursor) = (history.archive, cursor.clone());
            page.earliest_available = history.coverage.complete_after(&source, archive.now).await?;
            let list = move |access| match Scope::new(query.scope.as_deref(), &reader)? {
                None => archive.list(&query, &cursor, at, access),
                Some(scope) => {
                    let shown = (Timestamp::ZERO, query.preview_bytes);
                    ScopedTimeline { whole: &archive, scope, era: cursor.era, snapshot: at, shown }
                        .list(&query, &cursor, at, access)
                }
            };
            source.read(list).await?
        } else {
            let present = source.rows(&reaching(at), deadline).await?;
            let horizon = present.horizon();
            at = exactly.unwrap_or(at.max(horizon));
            if at < horizon {
                return Err(too_old(at, horizon));
            }
            (page.source, page.earliest_available) = (HistorySource::LogWindow, horizon);
            let first = resumed.map_or(VersionId::first_of(from), |it| it.next.id);
            cursor = Cursor { next: Place::in_log(0, first), era: 0, times: from..=to };
            let cursor = cursor.clone();
            let (shape, clock) = (source.history_shape(query.preview_bytes).await?, source.clock());
            let list = move |access| {
                let window = LogWindow { log: present.log(access), shape, clock };
                let Some(scope) = Scope::new(query.scope.as_deref(), &reader)? else {
                    return window.list(&query, &cursor, at, access);
                };
                let shown = (shape.keeps_bodies_after, shape.preview_bytes);
                let shape = Shape {
                    keeps_bodies_after: Timestamp::ZERO,
                    preview_bytes: read_bytes,
                    ..shape
                };
                let whole = &LogWindow { shape, ..window };
                ScopedTimeline { whole, scope, era: 0, snapshot: at, shown }
                    .list(&query, &cursor, at, access)
            };
            source.read(list).await?
        };
        page.truncated = page.earliest_available > Timestamp::ZERO;
        let token = |next| {
            let position = &Cursor { next, ..cursor }.encode();
            Token { snapshot: at, query: hash, position }.encode(origin)
        };
        Ok(HistoryPage { snapshot: at, continuation: next.map(token), ..page })
    }

    /// Waits a moment for a commit that the query has not had, if it asks for that.
    pub async fn await_changes(&self, query: &ChangeQuery) -> Result<()> {
        if query.waits {
            let (collection, snapshot) = self.snapshot(&ReadOptions::default()).await?;
            let seen =
                self.first_change(&collection, &snapshot, query).await?.version.whole_before();
            let env = self.shard.env();
            let limit = self.deadline.min(env.uptime() + LONGEST_POLL);
            env.until(limit, collection.watch().passes(seen)).await;
        }
        Ok(())
    }

    pub async fn changes(&self, query: ChangeQuery) -> Result<ChangePage> {
        limits::check_page(query.limit)?;
        query.range.check_limits()?;
        let (present, indexes) =
            (ReadOptions::default(), Indexes::of_filter(query.scope.as_deref()));
        let (collection, snapshot) = self
            .shard
            .snapshot(self.placement, present.using(indexes), None, self.deadline)
            .await?;
        let start = self.first_change(&collection, &snapshot, &query).await?;
        let first = start.version;
        // What a hold has kept never grows, so there is nothing to wait for at its end.
        let held = collection.held_log(first.whole_before());
        let held = held.filter(|it| first.whole_before() < it.at() || !query.waits);
        let snapshot =
            held.filter(|_| first.whole_before() < snapshot.horizon()).unwrap_or(snapshot);
        collection.read(move |access| changes::page(snapshot.log(access), &query, start)).await
    }

    pub async fn log(&self, query: LogQuery) -> Result<LogPage> {
        limits::check_page(query.limit)?;
        let (collection, snapshot) = self.snapshot(&ReadOptions::default()).await?;
        let hash = range_hash(if query.erasures { "erasures" } else { "log" }, &KeyRange::all());
        let (at, rest) = match &query.continuation {
            Some(token) => {
                let token = decode(&collection, token)?;
                (token.snapshot, token.position_as(hash, |it| postcard::from_bytes(it).ok())?)
            }
            None => {
                let from = resolve(&collection, &query.from).await?.unwrap_or_default();
                let to = resolve(&collection, &query.to)
                    .await?
                    .map_or(snapshot.at(), |to| to.min(snapshot.at()));
                (snapshot.at(), Rest { from, to, erasures: usize::MAX })
            }
        };
        let (origin, horizon, clock) = (snapshot.origin(), snapshot.horizon(), collection.clock());
        let list = move |access| Lister { log: snapshot.log(access), clock }.page(rest, &query);
        let (commits, rest) = collection.read(list).await?;
        let token = |rest| {
            let position = &postcard::to_stdvec(&rest).expect("a vector grows");
            Token { snapshot: at, query: hash, position }.encode(origin)
        };
        Ok(LogPage { snapshot: at, horizon, commits, continuation: rest.map(token) })
    }

    pub async fn diff(&self, query: DiffQuery) -> Result<DiffPage> {
        limits::check_page(query.limit)?;
        query.range.check_limits()?;
        let filter =
            query.filter.as_ref().map(|it| format!("{:?}", (&it.text, it.parameters_json())));
        let kind = format!("diff{}", filter.unwrap_or_default());
        let (hash, mut range) = (range_hash(&kind, &query.range), query.range.clone());
        let moments = match &query.continuation {
            None => [query.from, query.to],
            Some(token) => {
                let token = decode(&*self.shard.open(self.placement, self.deadline).await?, token)?;
                let to = token.snapshot;
                let (from, last_key) = token.position_as(hash, <[u8]>::split_first_chunk)?;
                range = range.intersection(KeyRange::beyond(last_key, false));
                [Timestamp(u64::from_be_bytes(*from)), to].map(Moment::Timestamp)
            }
        };
        let [from, to] = moments.map(ReadOptions::as_of);
        let (from, to) = (self.snapshot(&from).await?.1.at(), self.snapshot(&to).await?.1.at());
        // Only one state is read, and it must have both.
        let (collection, snapshot) = self.snapshot(&ReadOptions::as_of(from.max(to))).await?;
        let snapshot = match snapshot.horizon() {
            horizon if from.min(to) < horizon => {
                let held = collection.held_log(from.min(to)).filter(|it| from.max(to) <= it.at());
                held.ok_or_else(|| too_old(from.min(to), horizon))?
            }
            _ => snapshot,
        };
        let origin = snapshot.origin();
        let condition =
            query.filter.map(|it| Condition::new(&it, &collection.fields())).transpose()?;
        let find = move |access| {
            let (log, condition) = (snapshot.log(access), condition.as_ref());
            let scope = Scope::new(query.scope.as_deref(), &log.state.reader)?;
            diff::Comparison { log, snapshots: [from, to], condition, scope: scope.as_ref() }
                .differences(&range, query.limit)
        };
        let (differences, has_more) = collection.read(find).await?;
        let continuation = differences.last().filter(|_| has_more).map(|last| {
            let position = &[&from.0.to_be_bytes()[..], &last.key].concat();
            Token { snapshot: to, query: hash, position }.encode(origin)
        });
        Ok(DiffPage { from, to, differences, continuation })
    }

    async fn first_change(
        &self,
        collection: &Collection<E>,
        snapshot: &Snapshot,
        query: &ChangeQuery,
    ) -> Result<Next> {
        let after = match (&query.continuation, &query.after) {
            (Some(token), _) => {
                let token = decode(collection, token)?;
                let next = token.position_as(changes::query_hash(query), Next::decode)?;
                return collection
                    .catalog()
                    .store
                    .check_not_lost(next.version.commit_ts, None)
                    .map(|()| next);
            }
            (None, Some(Moment::Timestamp(at))) => {
                self.check_own(collection, snapshot, *at).await.map(|()| *at)?
            }
            (None, Some(moment)) => {
                self.shard.view_reader().resolve(collection, moment, self.deadline).await?
            }
            (None, None) => return Ok(VersionId::after(snapshot.horizon()).into()),
        };
        collection
            .catalog()
            .store
            .check_not_lost(after, None)
            .map(|()| VersionId::after(after).into())
    }

    /// Refuses a timestamp from while the name pointed elsewhere. An ordinary view has its source's.
    async fn check_own(
        &self,
        collection: &Collection<E>,
        snapshot: &Snapshot,
        at: Timestamp,
    ) -> Result<()> {
        // The log can no longer tell whose it is, and the feed refuses it as too old.
        if at < snapshot.horizon() {
            return Ok(());
        }
        let (names, info) = (&self.shard.host().names, collection.info());
        let (name, id) = match names.view(&info.name).filter(|view| !view.definition.history) {
            Some(view) => (view.definition.source, view.generation.source),
            None => (info.name.clone(), info.id),
        };
        let absences = names.alias(&name).unwrap_or_default().absences;
        let Some(absence) = absences.into_iter().rfind(|it| it.id == id && it.covers(at)) else {
            return Ok(());
        };
        // If the wall clock has gone back since, the collection has such timestamps itself.
        let (snapshot, after) = (snapshot.clone(), absence.after);
        let has_own = move |access| {
            let mut has_own = absence.covers(snapshot.at());
            snapshot.log(access).walk(VersionId::after(after), |first| {
                has_own |= absence.covers(first.id.commit_ts);
                Ok(false)
            })?;
            Ok(has_own)
        };
        if collection.read(has_own).await? {
            return Ok(());
        }
        let why =
            format!("at {at}, {name} pointed to another collection; this one stood at {after}");
        Err(ErrorCode::SnapshotLost.with(why))
    }

    async fn snapshot(&self, read: &ReadOptions) -> Result<(Rc<Collection<E>>, Snapshot)> {
        self.shard.snapshot(self.placement, read.using(Indexes::NONE), None, self.deadline).await
    }
}

/// Refuses a token whose snapshot a takeover may have lost.
fn decode<'a, E: Env>(collection: &Collection<E>, token: &'a [u8]) -> Result<Token<'a>> {
    let (token, epoch) = Token::decode(token, collection.info().id)?;
    collection.catalog().store.check_not_lost(token.snapshot, Some(epoch)).map(|()| token)
}

fn reaching(at: Timestamp) -> ReadOptions {
    let consistency = Consistency::BestEffort;
    ReadOptions { consistency, at_least: Some(at.into()), ..ReadOptions::default() }
}

async fn resolve<E: Env>(on: &Collection<E>, moment: &Option<Moment>) -> Result<Option<Timestamp>> {
    match moment {
        Some(moment) => on.resolve(moment).await.map(Some),
        None => Ok(None),
    }
}
