//! What a collection shows to `status` and to monitoring.

use std::cell::RefCell;

use esker_index::Source;
use esker_io::Env;
use esker_model::{
    CollectionGauges, CollectionStatus, FillProgress, Replication, SetStatus, SyncStatus,
};

use super::{lag::Sightings, parts::Parts};
use crate::{catalog::FileEntry, storage::Storage, write::WritePath};

pub struct Reporter {
    core: usize,
    sightings: RefCell<Sightings>,
}

impl Reporter {
    pub fn new(core: usize) -> Self {
        Self { core, sightings: RefCell::default() }
    }

    pub fn tick<E: Env>(&self, Parts { storage, writes, .. }: &Parts<E>) {
        let (frontier, flushed) =
            (writes.committer.frontier(), storage.catalog.current().flushed_ts);
        self.sightings.borrow_mut().note(frontier, flushed, storage.context.env.uptime());
    }

    pub fn status<E: Env>(&self, parts: &Parts<E>) -> CollectionStatus {
        let Storage { context, catalog: stored, layers, segments } = &parts.storage;
        let WritePath { committer, modalities, .. } = &parts.writes;
        let (catalog, state) = (stored.current(), layers.state());
        let sets = catalog.sets.iter().zip(&state.sets).map(|(entry, set)| SetStatus {
            name: entry.file.name.clone(),
            bytes: entry.stored_bytes(),
            row_files: entry.rows.iter().map(FileEntry::listed).collect(),
            index_files: entry.indexes.iter().map(FileEntry::listed).collect(),
            versions: set.committed_count().into(),
            first_ts: set.window().first,
            last_ts: set.window().last,
        });
        let (ledger, alias) = (
            committer.durable_ledger(),
            context.host.names.alias(&context.info.name).unwrap_or_default(),
        );
        CollectionStatus {
            name: context.info.name.clone(),
            id: context.info.id,
            core: self.core,
            safe_ts: modalities.safe_ts(),
            applied_ts: modalities.applied().map(|(it, at)| (it.to_string(), at)).collect(),
            flushed_ts: catalog.flushed_ts,
            horizon: catalog.horizon,
            horizon_held_by: parts.retainer.holders(),
            retention: catalog.retention,
            history_mode: catalog.history.mode,
            history_window: catalog.history.window,
            hybrid_window: catalog.history.hybrid_window,
            merge_fan_out: catalog.merge.fan_out,
            merge_max_set_bytes: catalog.merge.max_set_bytes,
            view_pins: parts.retainer.view_pins(),
            view: None,
            fields: catalog.schema.fields.clone(),
            vector: catalog.schema.vector,
            vectors: catalog.schema.vectors.clone(),
            dynamic: catalog.schema.dynamic,
            synonyms: catalog.schema.synonyms.clone(),
            labels: catalog.schema.labels.clone(),
            embed: catalog.schema.embed.clone(),
            embed_fill: Some(catalog.schema.unfilled.clone())
                .filter(|it| !it.is_empty())
                .map(|vectors| FillProgress { vectors, ..FillProgress::default() }),
            schema_change: parts.alterer.progress(),
            schema_error: catalog.schema_error.clone(),
            branch_of: alias.ancestors.last().map(|origin| origin.name.clone()),
            erasing: catalog.erasures.is_pending() || alias.erasing_after.is_some(),
            clock: ledger.clock(),
            closed_ts: ledger.closed().to_vec(),
            waiting_for: ledger.laggards(),
            waiting_bytes: committer.waiting_bytes(),
            sources: ledger.positions().collect(),
            sync: sync(parts).map(Box::new),
            loads: if catalog.is_view { Vec::new() } else { parts.loads.list() },
            sets: sets.collect(),
            delta_bytes: state.deltas.iter().map(|delta| delta.memory_bytes()).sum(),
            spill_bytes: parts.spiller.bytes(),
            retained_bytes: parts.merger.retained_bytes(),
            backlog_bytes: segments.backlog_bytes(),
            durability: context.host.durability_of(&catalog),
            replication: replication(parts),
            written: context.written(),
            maintenance_error: context.any_trouble().map(|error| error.to_string()),
        }
    }

    pub fn gauges<E: Env>(&self, parts: &Parts<E>) -> CollectionGauges {
        let Storage { context, catalog: stored, layers, segments } = &parts.storage;
        let WritePath { modalities, .. } = &parts.writes;
        let (state, now) = (layers.state(), context.env.uptime());
        let lag_of = |reached| self.sightings.borrow().lag_of(reached, now);
        let rows = ("rows".to_owned(), state.deltas.iter().map(|it| it.memory_bytes()).sum());
        let indexes = modalities.applied().map(|(modality, _)| {
            (modality.to_string(), state.deltas.iter().map(|it| it.index_bytes(modality)).sum())
        });
        let safe_ts_lag_seconds = lag_of(modalities.safe_ts());
        let fastest = modalities.applied().map(|(_, applied)| applied).max();
        let replication = replication(parts);
        CollectionGauges {
            unflushed_bytes: indexes.chain([rows]).collect(),
            spill_bytes: parts.spiller.bytes(),
            backlog_bytes: segments.backlog_bytes(),
            stored_bytes: layers.shape().stored_bytes,
            retained_bytes: parts.merger.retained_bytes(),
            chain_length: state.sets.len() as u64,
            memory_pressure: context.memory.pressure() as u64,
            flush_lag_seconds: lag_of(stored.current().flushed_ts),
            safe_ts_lag_seconds,
            modality_skew_seconds: fastest.map_or(0.0, |at| safe_ts_lag_seconds - lag_of(at)),
            store_lag_seconds: replication.as_ref().map_or(0.0, |it| it.lag_seconds),
            unshipped_bytes: replication.map_or(0, |it| it.unshipped_bytes),
            view_lag_seconds: 0.0,
            sync_lag_seconds: sync(parts).and_then(|it| it.lag_seconds).unwrap_or_default(),
            is_failing: context.any_trouble().is_some(),
            user_bytes: context.written().user_bytes,
        }
    }
}

fn sync<E: Env>(Parts { storage, writes, .. }: &Parts<E>) -> Option<SyncStatus> {
    let catalog = storage.catalog.current();
    let source = catalog.synced_from()?;
    let positions = Vec::from_iter(writes.committer.durable_ledger().positions());
    Some(source.status(&positions, storage.context.env.wall_clock()))
}

fn replication<E: Env>(Parts { storage, follower, .. }: &Parts<E>) -> Option<Replication> {
    let mut replication = storage.catalog.attachment()?.replication(&storage.catalog.current());
    if let Some(follower) = follower {
        replication.next_chunk = follower.next_chunk();
        replication.lag_seconds = follower.lag().as_secs_f64();
    }
    Some(replication)
}
