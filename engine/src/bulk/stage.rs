//! What a load has been given so far: a buffer in memory, and the sorted runs cut from it.

use esker_model::pace::give_way;
use std::{mem, sync::Arc};

use esker_index::{
    Chain, ExtentSet, HashedKey, Input, Read, Run, Stretch, Supersessions, on_helper,
};
use esker_io::{Env, Lane};
use esker_model::{
    Clock, Error, ErrorCode, FieldReader, KeyRange, LoadStatus, Op, Result, Schema, Timestamp,
    Version, VersionId, limits,
};
use esker_nrt::{Delta, DeltaWriter};

use crate::{
    catalog::{Catalog, IMPORT_LOAD, Import, SetEntry},
    instance::{CatalogKeeper, Context},
    resolve::{Batch, Edits, RoundedVectors, Staged, draft_with_states, in_key},
    storage::Storage,
    turns::Turns,
};

/// A run that may be published is cut at this percentage of a set's cap.
const RUN_PERCENT: u64 = 55;
/// Or else when its rows take the memory of this many flushes.
const RUN_FLUSHES: u64 = 4;
/// About what a row takes in a set, beyond the most that it takes elsewhere.
const INDEX_BYTES: usize = 24;

pub struct Stage {
    /// A chunk is a commit here, with its number, from one, for a timestamp.
    buffer: DeltaWriter,
    /// About the length of the run that the buffer would make.
    buffered_bytes: u64,
    /// Oldest first.
    runs: Vec<(SetEntry, Arc<ExtentSet>)>,
    /// Whether the runs are known to share no key, and to be of a size that sets should have.
    are_runs_final: bool,
    checksums: Vec<u64>,
    /// The range deletes of a copied commit, each with the number of runs that came before it.
    ranges: Vec<(KeyRange, usize)>,
    /// Why only a copied commit may hold what it does.
    needs_author: Option<Error>,
    /// The reader that all its rows have been checked with, if there is just one.
    checked_by: Option<Arc<FieldReader>>,
}

impl Stage {
    pub fn new<E: Env>(context: &Context<E>) -> Self {
        let buffer = DeltaWriter::new(&context.host.budgets.loads);
        Self {
            buffer,
            buffered_bytes: 0,
            runs: Vec::new(),
            are_runs_final: true,
            checksums: Vec::new(),
            ranges: Vec::new(),
            needs_author: None,
            checked_by: None,
        }
    }

    pub async fn resume<E: Env>(context: &Context<E>, catalog: &CatalogKeeper<E>) -> Result<Self> {
        let Import { runs, checksums, .. } = catalog.current().import.clone().unwrap_or_default();
        let mut stage = Self { checksums, are_runs_final: runs.is_empty(), ..Self::new(context) };
        for entry in runs {
            let set = catalog.files.open(&entry, Lane::Bulk).await?;
            stage.runs.push((entry, set));
        }
        Ok(stage)
    }

    pub fn status(&self, load: u64) -> LoadStatus {
        let in_runs: u64 = self.runs.iter().map(|(entry, _)| entry.stored_bytes()).sum();
        let staged_bytes = in_runs + self.buffer.delta().memory_bytes();
        LoadStatus { load, chunks: self.checksums.len() as u64, staged_bytes, commit_ts: None }
    }

    pub fn parts(&self) -> (Vec<Arc<ExtentSet>>, Arc<Delta>) {
        (self.runs.iter().map(|run| Arc::clone(&run.1)).collect(), Arc::clone(self.buffer.delta()))
    }

    pub fn needs_author(&self) -> Option<Error> {
        self.needs_author.clone()
    }

    pub fn as_copy(&self) -> Staged {
        let (runs, buffer) = self.parts();
        Staged { runs, buffer, ranges: self.ranges.clone() }
    }

    /// After an error the chunk is not taken, and may be sent again.
    pub async fn add<E: Env>(
        &mut self,
        storage: &Storage<E>,
        id: u64,
        number: u64,
        (claimed, checksum): (Option<u64>, u64),
        ops: &[Op<'_>],
    ) -> Result<()> {
        let invalid =
            |why: String| Err(ErrorCode::InvalidArgument.with(format!("chunk {number} {why}")));
        let next = self.checksums.len();
        match self.checksums.get(number as usize) {
            _ if claimed.is_some_and(|it| it != checksum) => {
                return invalid("does not match its checksum".into());
            }
            Some(&first) if first == checksum => return Ok(()),
            Some(_) => {
                return invalid("differs from the one that came first with that number".into());
            }
            None if number > next as u64 => {
                let why = format!("chunk {number} came, and the load is waiting for chunk {next}");
                return Err(ErrorCode::PredecessorFailed.with(why));
            }
            None => limits::check("chunks in a load", next + 1, limits::MAX_CHUNKS)?,
        }
        let Context { env, host, .. } = &*storage.context;
        let reader = storage.layers.reader();
        self.checked_by =
            Some(Arc::clone(&reader)).filter(|_| next == 0 || self.is_checked_by(&reader));
        let rounded = RoundedVectors::of(ops, &reader).await;
        let ops = &*rounded.put_into(ops);
        let batch = match storage.catalog.current().is_view {
            true => Batch::projected(ops.into()),
            false => Batch::new(ops.into())?,
        };
        // Whether the load is a copy is known only when it is published.
        let mut excess = None;
        let on_excess = |refusal| match id {
            IMPORT_LOAD => Err(refusal),
            _ => Ok(_ = excess.get_or_insert(refusal)),
        };
        if !batch.is_projected {
            batch.check(env, &reader, on_excess).await?;
        }
        // The commit has no time yet, so a TTL counts from now.
        let edits =
            (!batch.is_plain && id != IMPORT_LOAD).then(|| Edits::of(ops, None, env.wall_clock()));
        let edits = edits.transpose().map_err(|it| it.context(format_args!("chunk {number}")))?;
        let ranges = edits.as_ref().map_or(0, |edits| edits.ranges.len());
        limits::check(
            "range deletes in a load",
            self.ranges.len() + ranges,
            limits::MAX_BATCH_OPS,
        )?;
        if storage.layers.clock() == Clock::Source {
            batch.refuse_ttl()?;
        }
        let staged = self.status(id).staged_bytes as usize + batch.row_bytes;
        limits::check(
            "bytes staged in a load",
            staged,
            host.config.loads.max_staged_bytes as usize,
        )?;
        let (held, cap) =
            (self.buffer.delta().memory_bytes(), storage.layers.merge_policy().max_set_bytes);
        self.are_runs_final &= reader.is_empty() && edits.is_none();
        let is_full = match self.are_runs_final {
            true => {
                self.buffered_bytes > cap / 100 * RUN_PERCENT
                    || held / RUN_FLUSHES >= host.config.flush.bytes
            }
            false => held >= host.config.flush.bytes,
        };
        // A range delete takes back what came before it, which is then all in earlier runs.
        if is_full || (held > 0 && (ranges > 0 || host.budgets.loads.is_exhausted())) {
            self.are_runs_final &= is_full || held >= host.config.flush.bytes;
            self.cut_run(storage, id).await?;
        }

        let (buffer, at, now) = (&mut self.buffer, Timestamp(number + 1), env.wall_clock());
        batch.prefetch_in(buffer.delta());
        if let Some(mut edits) = edits {
            let ranges = mem::take(&mut edits.ranges);
            let rows = edits.into_staged(|key| buffer.delta().winner(HashedKey::new(key), at))?;
            for (position, (key, row)) in (0..).zip(&rows) {
                buffer.append(&row.version(VersionId { commit_ts: at, position }, key));
            }
            self.ranges.extend(ranges.into_iter().map(|range| (range, self.runs.len())));
            let why = "only a copied commit may load range deletes, deltas and whole states";
            self.needs_author = Some(ErrorCode::InvalidArgument.with(why));
        } else if batch.is_plain {
            let mut turns = Turns::of_copying();
            for version in batch.versions(at, now) {
                turns.before_row(version.key.len() + version.content_bytes()).await;
                buffer.append(&version);
            }
        } else {
            let draft = draft_with_states(ops, &reader, now)?;
            draft.versions(at).for_each(|it| _ = buffer.append(&it));
        }
        self.needs_author = self.needs_author.take().or(excess);
        self.buffered_bytes += (batch.row_bytes + INDEX_BYTES * ops.len()) as u64;
        self.checksums.push(checksum);
        storage.context.tally(|written| written.user_bytes += batch.user_bytes as u64);
        Ok(())
    }

    fn is_checked_by(&self, reader: &Arc<FieldReader>) -> bool {
        self.checked_by.as_ref().is_some_and(|it| Arc::ptr_eq(it, reader))
    }

    /// Refuses the load if the schema has changed under it, and a row no longer fits.
    pub async fn check_again<E: Env>(
        &mut self,
        Storage { context, catalog, layers, .. }: &Storage<E>,
    ) -> Result<()> {
        let (reader, (runs, buffer)) = (layers.reader(), self.parts());
        self.are_runs_final &= reader.is_empty();
        // The schema of an import is fixed until it ends.
        let is_fixed = catalog.current().check_writable().is_err();
        if is_fixed || reader.fields().is_empty() || self.is_checked_by(&reader) {
            return Ok(());
        }
        let check = move |access| {
            let fits = |row: Version<'_>| {
                give_way();
                let fits = row.body.as_deref().map_or(Ok(()), |body| reader.check(body, None));
                fits.map_err(|error| {
                    in_key(&row.key, error).context("the schema has changed since the load began")
                })
            };
            let first = VersionId::first_of(Timestamp::ZERO);
            for run in &runs {
                run.log_from(first, access)?.try_for_each(|row| Read::Ok(fits(row?)?))?;
            }
            Ok(buffer.log_from(first).try_for_each(fits)?)
        };
        context.env.offload(Lane::Bulk, move || on_helper(check)).await
    }

    /// The runs, if with the buffer as the last of them they are all that must be published.
    pub async fn finish_runs<E: Env>(
        &mut self,
        storage: &Storage<E>,
        id: u64,
    ) -> Result<Option<Vec<SetEntry>>> {
        if self.runs.is_empty() {
            return Ok(None);
        }
        if self.are_runs_final && self.buffer.delta().window().is_some() {
            self.cut_run(storage, id).await?;
        }
        Ok(self.are_runs_final.then(|| self.runs.iter().map(|run| run.0.clone()).collect()))
    }

    pub async fn delete<E: Env>(self, catalog: &CatalogKeeper<E>) {
        catalog.files.delete(self.runs.iter().flat_map(|run| run.0.files())).await;
    }

    /// A run has no search indexes: those are built once, for the sets that are published.
    async fn cut_run<E: Env>(&mut self, storage: &Storage<E>, id: u64) -> Result<()> {
        let (Storage { context, catalog, layers, .. }, delta) =
            (storage, Arc::clone(self.buffer.delta()));
        context.disk.request(delta.memory_bytes()).await?;
        if self.are_runs_final {
            let (runs, buffer) = self.parts();
            let repeats = move || buffer.shares_a_key_with(Chain(&runs));
            self.are_runs_final = !context.env.offload(Lane::Bulk, repeats).await?;
        }
        let keys_before = match self.are_runs_final {
            true => self.runs.iter().map(|run| run.1.key_count() as usize).sum(),
            false => 0,
        };
        let reader = Arc::new(FieldReader::new(Schema::default()));
        let recipe = if self.are_runs_final {
            context.recipe(reader)
        } else {
            context.temporary_recipe(reader)
        };
        let plan = move || {
            let stretch = Stretch::whole(delta.into_source(), keys_before, &recipe.workspace)?;
            let supersessions = Supersessions::new(&recipe.workspace);
            recipe.plan(vec![Input::whole(Arc::new(stretch))], supersessions)
        };
        let run = catalog.files.write(Lane::Bulk, plan).await?;
        if id == IMPORT_LOAD {
            let runs = self.runs.iter().map(|run| &run.0).chain([&run.entry]).cloned().collect();
            let import = Import { runs, checksums: self.checksums.clone(), sealed_at: None };
            let edit = |catalog: &mut Catalog| {
                catalog.import = Some(import);
                Ok(())
            };
            catalog.publish(&run.created, edit).await?;
        }
        context.tally(|written| written.load_bytes += run.written_bytes());
        self.are_runs_final &= run.entry.file.bytes <= layers.merge_policy().max_set_bytes;
        self.buffered_bytes = 0;
        self.runs.push((run.entry, run.set));
        let full = mem::replace(&mut self.buffer, DeltaWriter::new(&context.host.budgets.loads));
        let delta = Arc::clone(full.delta());
        drop(full);
        layers.free(delta, Lane::Bulk).await;
        Ok(())
    }
}
