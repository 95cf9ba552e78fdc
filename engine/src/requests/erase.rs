//! Begins an erasure: the root marks the name, and the collection that it points to then records it.
//! All else follows from those two.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_index::{Access, Read, Work, on_helper};
use esker_io::{Env, Lane};
use esker_model::{
    AttributionRef, Author, COMMIT_NOTE_KEY, Change, Clock, CollectionName, Erase, EraseReport,
    ErrorCode, KeyRange, Op, Provenance, ReadOptions, Result, Timestamp, Write, WriteId, interrupt,
    limits,
};

use super::erase_selection::{Found, Selector};
use crate::{
    catalog::not_found, collection::Collection, read::Erasure, shard::Shard, upkeep::Reach,
    view::Archive, write::Ticket,
};

/// A part of an erasure fits in a batch, which is how it reaches a replica.
const PART_RANGES: usize = limits::MAX_BATCH_OPS / 4;
const PART_BYTES: usize = 4 << 20;

/// Looks through one collection, on a helper.
type Search = Box<dyn FnOnce(&mut Found) -> Read<()> + Send>;

impl<E: Env> Shard<E> {
    /// Returns when no file holds the rows. `id` lets a second try wait for the first.
    pub async fn erase(
        self: &Rc<Self>,
        collection: &Collection<E>,
        request: &Erase,
        (who, id): (&str, Option<WriteId>),
        deadline: Duration,
    ) -> Result<EraseReport> {
        let name = &self.check_erasable(collection)?;
        Provenance { message: request.message.clone(), ..Provenance::default() }.check()?;
        let (id, selector) =
            (self.erasure_id(id), Arc::new(Selector::new(request, collection.fields())?));
        let mut report = EraseReport::default();
        match collection.erasures().all().iter().find(|it| it.id == id).map(|it| it.keys) {
            Some(keys) => report.keys = keys.unwrap_or_default(),
            None => {
                let found = self.select(name, &selector, deadline).await?;
                let (ranges, by) =
                    (selector.ranges(&found), AttributionRef::new(who, request.message.as_deref()));
                report = found.report;
                if !request.dry_run {
                    report.first_keys.clear();
                    self.record_erasure(name, parts(id, by, report.keys, ranges, None), deadline)
                        .await?;
                }
            }
        }
        report.branches = self.host.names.branches_of(name);
        report.spared_origin =
            self.host.names.alias(name).and_then(|mut it| it.ancestors.pop()).map(|it| it.name);
        if !request.dry_run {
            self.complete_erasure(name, deadline).await?;
        }
        Ok(report)
    }

    /// For a batch of erasures, as the feed gives them.
    pub async fn erase_batch(
        self: &Rc<Self>,
        collection: &Collection<E>,
        write: Write<'_>,
        deadline: Duration,
    ) -> Result<Ticket> {
        let (name, provenance) =
            (&self.check_erasable(collection)?, write.provenance.cloned().unwrap_or_default());
        provenance.check()?;
        limits::check("operations in a batch", write.ops.len(), limits::MAX_BATCH_OPS)?;
        let range = |op: &Op<'_>| match op.check_limits().map(|()| Change::from_op(op))? {
            Some(Change::Erase(range)) => Ok(range),
            _ => Err(ErrorCode::InvalidArgument.with("an erasure must be a batch of its own")),
        };
        let ranges = write.ops.iter().map(range).collect::<Result<Vec<_>>>()?;
        let commit = async |provenance: &Provenance| {
            let ticket = collection.write(Write::new(&[], Some(provenance)), deadline).await?;
            ticket.wait().await.map(|_| ticket)
        };
        let is_echo = provenance
            .author
            .as_ref()
            .is_some_and(|it| it.origin == collection.info().id.to_string());
        if !is_echo && !collection.has_stored(&provenance)? {
            if provenance.author.is_some() {
                // What is written here from now on is then later than the erasure.
                commit(&Provenance { author: provenance.author.clone(), ..Provenance::default() })
                    .await?;
            }
            let (present, counted) =
                (collection.rows(&ReadOptions::default(), deadline).await?, ranges.clone());
            let count = move |access: Access| {
                let mut keys = 0;
                access.allow(Work::Unbounded)?;
                for range in &counted {
                    present.log(access).for_each_key(range, |_| {
                        keys += 1;
                        Ok(())
                    })?;
                }
                Ok(keys)
            };
            let (id, keys) = (self.erasure_id(provenance.id), collection.read(count).await?);
            let parts = parts(id, write.attribution(), keys, ranges, provenance.author.clone());
            self.record_erasure(name, parts, deadline).await?;
        }
        self.complete_erasure(name, deadline).await?;
        match collection.clock() == Clock::Source && !provenance.is_shared() {
            true => Ok(Ticket::settled(collection.watch().frontier())),
            false => commit(&provenance).await,
        }
    }

    /// Gives its name.
    fn check_erasable(&self, collection: &Collection<E>) -> Result<CollectionName> {
        self.host.check_writer()?;
        collection.catalog().check_writable()?;
        let name = collection.info().name.alias();
        if self.host.locate(&name)?.info.id != collection.info().id {
            let why =
                format!("an erasure reaches every collection of a name: give {name} without an id");
            return Err(ErrorCode::InvalidArgument.with(why));
        }
        Ok(name)
    }

    fn erasure_id(&self, id: Option<WriteId>) -> u64 {
        id.map_or_else(|| self.env.random(), |id| id.client.wrapping_add(id.number))
    }

    async fn select(
        self: &Rc<Self>,
        name: &CollectionName,
        selector: &Arc<Selector>,
        deadline: Duration,
    ) -> Result<Found> {
        let mut found = Found::default();
        let histories =
            self.host.names.views_of(name).into_iter().filter(|it| it.1.definition.history);
        let own = histories.map(|it| it.0).chain(self.collections_of(name).into_iter().rev());
        let own = own.map(|member| (member, Timestamp::MAX));
        for (member, last) in self.inheritances(name).into_iter().chain(own) {
            let search = async {
                let collection = self.open_named(&member, deadline).await?;
                let selector = Arc::clone(selector);
                let is_current = self.host.locate(name)?.info.id == collection.info().id;
                Result::<Search>::Ok(if collection.is_view() {
                    let archive = Archive::of(&collection, usize::MAX).await?;
                    Box::new(move |found| selector.search_history(&archive, found))
                } else {
                    let present = collection.rows(&ReadOptions::default(), deadline).await?;
                    Box::new(move |found| {
                        selector.search(&present, last, found)?;
                        if is_current { selector.conclude(&present, found) } else { Ok(()) }
                    })
                })
            };
            let search = match search.await {
                // A branch or a former collection has just been dropped.
                Err(error) if error.code() == ErrorCode::CollectionNotFound => {
                    self.host.locate(name)?;
                    continue;
                }
                search => search?,
            };
            let job = interrupt::inherit(move || on_helper(|_| search(&mut found)).map(|()| found));
            found = self.env.offload(Lane::Query, job).await?;
        }
        Ok(found)
    }

    /// The branches of a name, each with the last commit that it has from there. They may keep
    /// versions which the name has given up.
    fn inheritances(&self, name: &CollectionName) -> Vec<(CollectionName, Timestamp)> {
        let names = &self.host.names;
        let generation = names.alias(name).map_or(0, |it| it.ancestors.len());
        let inheritance = |branch: CollectionName| {
            let last =
                names.alias(&branch)?.ancestors.iter().skip(generation).map(|it| it.at).min()?;
            Some((branch, last))
        };
        names.branches_of(name).into_iter().filter_map(inheritance).collect()
    }

    async fn record_erasure(
        self: &Rc<Self>,
        name: &CollectionName,
        parts: Vec<Erasure>,
        deadline: Duration,
    ) -> Result<()> {
        let Some(first) = parts.first() else { return Ok(()) };
        let reach =
            if first.author == Author::default() { Reach::Everything } else { Reach::Copied };
        let _kinship = self.host.kinship.lock().await;
        let collection = self.open_named(name, deadline).await?;
        let mut registrar = self.registrar().await;
        let mut alias = self.host.names.alias(name).ok_or_else(|| not_found(name))?;
        let latest = collection.catalog().erasures.latest;
        alias.erasing_after = Some(alias.erasing_after.map_or(latest, |it| it.min(latest)));
        registrar.change(name, alias).await?;
        drop(registrar);
        collection.eraser().record(parts, reach, deadline).await
    }
}

/// `author` is that of a copy.
fn parts(
    id: u64,
    by: AttributionRef<'_>,
    keys: u64,
    ranges: Vec<KeyRange>,
    author: Option<Author>,
) -> Vec<Erasure> {
    let (mut parts, mut bytes) = (Vec::<Erasure>::new(), 0);
    let ranges =
        ranges.into_iter().map(|it| it.intersection(KeyRange::beyond(COMMIT_NOTE_KEY, false)));
    for range in ranges.filter(|it| !it.is_empty()) {
        if parts.last().is_none_or(|last| last.ranges.len() == PART_RANGES || bytes >= PART_BYTES) {
            let (keys, author) =
                (parts.is_empty().then_some(keys), author.clone().unwrap_or_default());
            parts.push(Erasure { id, attribution: by.into(), keys, author, ..Erasure::default() });
            bytes = 0;
        }
        bytes += 2 * range.start.len();
        parts.last_mut().expect("there is one by now").ranges.push(range);
    }
    parts
}
