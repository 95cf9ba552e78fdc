//! Carries out a change of the schema that needs new indexes.
//!
//! From the swap that begins it, new documents must fit the target, and new sets get its indexes.
//! This task waits for the work that began before, checks the live documents, and gives each older
//! set an index file. A last swap lets queries use them. Each step can be done again after a crash.

use std::{
    cell::RefCell,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use esker_index::{Columns, ExtentSet, Source, on_helper};
use esker_io::{Env, Lane};
use esker_model::{
    Annotation, Clock, ErrorCode, Field, FieldIndex, FieldReader, KeyRange, Note, Result,
    SchemaProgress, SchemaStage, Timestamp, Version, pace::give_way,
};

use super::flush::Flusher;
use crate::{
    backoff::backoff,
    catalog::{Catalog, FileKind, SchemaChange, SetEntry},
    instance::Chore,
    read::ReadState,
    snapshot::Snapshot,
    storage::Storage,
    write::Committer,
};

const BUILD_CHECK: Duration = Duration::from_millis(20);
/// A refusal names so many keys.
const NAMED_KEYS: usize = 10;

pub struct Alterer<E: Env> {
    storage: Storage<E>,
    committer: Rc<Committer<E>>,
    flusher: Rc<Flusher<E>>,
    /// Of the stage that is under way.
    job: RefCell<Arc<Job>>,
}

#[derive(Default)]
struct Job {
    stage: SchemaStage,
    done: AtomicU64,
    total: u64,
    /// The schema has been changed again, or the collection has ended.
    is_abandoned: AtomicBool,
    cancelled: Arc<AtomicBool>,
}

impl Job {
    fn go_on(&self, rows: usize) -> Result<()> {
        self.done.fetch_add(rows as u64, Relaxed);
        match self.is_abandoned.load(Relaxed) || self.cancelled.load(Relaxed) {
            true => Err(ErrorCode::Unavailable.with("the index is no longer wanted")),
            false => Ok(()),
        }
    }
}

impl<E: Env> Alterer<E> {
    pub fn start(
        storage: &Storage<E>,
        committer: &Rc<Committer<E>>,
        flusher: &Rc<Flusher<E>>,
    ) -> Rc<Self> {
        let (committer, flusher) = (Rc::clone(committer), Rc::clone(flusher));
        let alterer =
            Rc::new(Self { storage: storage.clone(), committer, flusher, job: RefCell::default() });
        if !storage.context.host.follows() {
            storage.context.spawn(Rc::clone(&alterer).run());
        }
        alterer
    }

    /// For any edit of the catalog that may touch the schema.
    pub async fn update(&self, edit: impl FnOnce(&mut Catalog) -> Result<()>) -> Result<()> {
        let Storage { catalog, layers, .. } = &self.storage;
        let edit = |next: &mut Catalog| edit(next).map(|()| !next.reads_as(&catalog.current()));
        if catalog.update(edit).await? {
            layers.set_reader(catalog.current().reader(), self.committer.frontier());
            self.job.take().is_abandoned.store(true, Relaxed);
        }
        Ok(())
    }

    pub fn progress(&self) -> Option<SchemaProgress> {
        let SchemaChange { target, .. } = self.storage.catalog.current().schema_change.clone()?;
        let Job { stage, ref done, total, .. } = **self.job.borrow();
        let (fields, dynamic) = (target.fields, target.dynamic);
        Some(SchemaProgress { fields, dynamic, stage, done: done.load(Relaxed).min(total), total })
    }

    async fn run(self: Rc<Self>) {
        let (Storage { context, catalog, layers, .. }, mut failures) = (&self.storage, 0);
        while context.wait_until(|| catalog.current().schema_change.is_some()).await {
            let reader = layers.reader();
            let outcome = self.carry_out(&reader).await;
            let outcome = if self.check_wanted(&reader).is_ok() { outcome } else { Ok(()) };
            context.report(Chore::Schema, &outcome);
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            if failures > 0 {
                context.pause(backoff(failures), || self.check_wanted(&reader).is_err()).await;
            }
        }
    }

    async fn carry_out(&self, reader: &Arc<FieldReader>) -> Result<()> {
        let Storage { context, catalog, layers, .. } = &self.storage;
        while layers.has_outdated_builds() {
            context.pause(BUILD_CHECK, || false).await;
            self.check_wanted(reader)?;
        }
        self.committer.settled().await?;
        self.flusher.flush_through(&self.committer).await?;
        self.check_wanted(reader)?;

        if catalog.current().schema_change.as_ref().is_some_and(|it| !it.is_checked) {
            let erasures = catalog.current().erasures.count;
            let refusal = self.find_misfits(reader).await?;
            return self
                .conclude(reader, |catalog| match refusal {
                    None => catalog.schema_change.iter_mut().for_each(|it| it.is_checked = true),
                    // It may quote what has been erased meanwhile, so the documents are checked again.
                    Some(_) if catalog.erasures.count != erasures => {}
                    why => (catalog.schema_change, catalog.schema_error) = (None, why),
                })
                .await;
        }

        let unindexed = || {
            let (entries, state) = (catalog.current().sets.clone(), layers.state());
            let sets = entries.into_iter().zip(state.published_sets().iter().cloned());
            Vec::from_iter(sets.filter(|it| !it.1.is_indexed_for(reader)))
        };
        let job = self.begin(
            SchemaStage::Indexing,
            unindexed().iter().map(|it| u64::from(it.1.version_count())).sum(),
        );
        loop {
            // No new file may get the terms of erased rows.
            let is_purged = || !catalog.current().erasures.is_pending();
            context.wait_until(|| is_purged() || self.check_wanted(reader).is_err()).await;
            self.check_wanted(reader)?;
            let Some((entry, set)) = unindexed().into_iter().next() else { break };
            self.index(entry, set, &job).await?;
        }
        let frontier = self.committer.frontier();
        self.conclude(reader, |catalog| {
            catalog.schema =
                catalog.schema_change.take().expect("its reader is the present one").target;
            let revived = catalog.schema.revived_vectors();
            catalog.schema.dropped_vectors.extend(revived.into_iter().map(|name| (name, frontier)));
        })
        .await
    }

    async fn conclude(
        &self,
        reader: &Arc<FieldReader>,
        edit: impl FnOnce(&mut Catalog),
    ) -> Result<()> {
        self.update(|catalog| self.check_wanted(reader).map(|()| edit(catalog))).await
    }

    fn check_wanted(&self, reader: &Arc<FieldReader>) -> Result<()> {
        self.storage.context.check_open()?;
        let is_current = Arc::ptr_eq(reader, &self.storage.layers.reader());
        if is_current {
            Ok(())
        } else {
            Err(ErrorCode::Unavailable.with("the schema has changed again"))
        }
    }

    fn begin(&self, stage: SchemaStage, total: u64) -> Arc<Job> {
        let cancelled = Arc::clone(&self.storage.context.cancelled);
        self.job.replace(Arc::new(Job { stage, total, cancelled, ..Job::default() }));
        Arc::clone(&self.job.borrow())
    }

    /// Gives the reason to refuse the change, if there is one. Later documents have been checked
    /// as they came.
    async fn find_misfits(&self, reader: &FieldReader) -> Result<Option<String>> {
        let Storage { context, catalog, layers, .. } = &self.storage;
        // Another language changes nothing about what fits.
        let is_known = |new: &FieldIndex| {
            let is_alike = |old: &Field| {
                new.field.as_ref().is_some_and(|new| (&new.name, new.kind) == (&old.name, old.kind))
            };
            reader.schema().fields.iter().any(is_alike)
                || new.field.is_none() && reader.schema().dynamic
        };
        let new = reader.only(|id| reader.fields().iter().any(|it| it.id == id && !is_known(it)));
        if new.is_empty() {
            return Ok(None);
        }
        let now = if layers.clock() == Clock::Server {
            context.env.wall_clock()
        } else {
            Timestamp::ZERO
        };
        let (state, waiting) = (layers.state(), self.committer.waiting_drafts());
        let rows =
            state.sets.iter().map(|set| u64::from(esker_index::Run::key_count(&**set))).sum();
        // On a source clock, what had been waiting may have closed since the flush.
        let at = now.max(self.committer.clock()).max(catalog.current().horizon);
        let state = Arc::new(ReadState::clone(&state));
        let (live, job) = (
            Snapshot::new(state, at)?.reading(Columns::Body),
            self.begin(SchemaStage::Checking, rows),
        );
        let check = move |access| {
            let (mut count, mut named, mut first) = (0, Vec::new(), None);
            let mut check = |version: Version<'_>| {
                give_way();
                if let Err(why) = fits(&new, &version) {
                    count += 1;
                    first.get_or_insert(why);
                    named.extend(
                        (count <= NAMED_KEYS)
                            .then(|| format!("{:?}", String::from_utf8_lossy(&version.key))),
                    );
                }
                job.go_on(1)
            };
            live.walk(&KeyRange::all(), false, access, |version| {
                Ok(check(version).map(|()| true)?)
            })?;
            waiting.iter().flat_map(|draft| draft.versions(at)).try_for_each(check)?;
            let (noun, more) = (
                if count == 1 { "document does" } else { "documents do" },
                if count > NAMED_KEYS { ", ..." } else { "" },
            );
            Ok(first.map(|why| {
                format!("{count} live {noun} not fit, so nothing has changed: {}{more}; in the first, {}", named.join(", "), why.message())
            }))
        };
        context.env.offload(Lane::Bulk, move || on_helper(check)).await
    }

    /// If the set has been merged meanwhile, its successor has the index.
    async fn index(&self, old: SetEntry, set: Arc<ExtentSet>, job: &Arc<Job>) -> Result<()> {
        let Storage { context, catalog, layers, .. } = &self.storage;
        let _build = layers.begin_build();
        context.disk.request(set.merged_bytes() / 2).await?;
        let (recipe, job, source) =
            (context.recipe(layers.reader()), Arc::clone(job), Arc::clone(&set));
        let fill = move |salt, out: &mut dyn std::io::Write| {
            recipe.write_index_file(&source, salt, out, &|rows| job.go_on(rows))
        };
        let (file, mut entry) =
            ([catalog.files.write_file(FileKind::Index, fill).await?], old.clone());
        entry.indexes.extend(file.clone());
        let published = async {
            let new = catalog.files.open(&entry, Lane::Bulk).await?;
            let edit = |catalog: &mut Catalog| {
                Ok(catalog
                    .sets
                    .iter()
                    .position(|it| *it == old)
                    .inspect(|&place| catalog.sets[place] = entry))
            };
            let place = catalog.update(edit).await?;
            Ok(place.map(|place| layers.merged(place..place + 1, Some(new))))
        };
        match published.await {
            Ok(Some(_)) => {}
            Ok(None) => catalog.files.delete(&file).await,
            Err(error) => {
                catalog.dispose(&file, &error).await;
                return Err(error);
            }
        }
        Ok(())
    }
}

fn fits(reader: &FieldReader, version: &Version<'_>) -> Result<()> {
    let Some(body) = &version.body else { return Ok(()) };
    if reader.reads_member("set") && Note::decode(version.note.as_deref())?.partial.is_some() {
        return Err(ErrorCode::WrongKind
            .with("a large set is stored as its changes, which no index can read"));
    }
    reader.check(body, None).and_then(|()| reader.check_terms(body))
}
