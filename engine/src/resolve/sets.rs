//! Writes a commit that is too large for memory as sets without a timestamp, one at a time.

use std::sync::Arc;

use esker_index::{Chain, ExtentSet, Input, Read, Stretch, on_helper};
use esker_io::{Env, Lane};
use esker_model::{COMMIT_NOTE_KEY, FieldReader, Result, Timestamp, Version, VersionId};
use esker_nrt::DeltaWriter;

use super::draft::Change;
use crate::{
    catalog::SetEntry,
    instance::{CatalogKeeper, Context},
};

/// The rows of a set take at most one part in this many of the memory budget, and of a set's cap.
const MEMORY_PARTS: u64 = 8;
const CAP_PARTS: u64 = 2;

/// The versions of one set, in the order of their keys.
pub struct Rows {
    buffer: DeltaWriter,
    count: u32,
    max_bytes: u64,
}

impl Rows {
    pub fn next_id(&self) -> VersionId {
        VersionId { commit_ts: Timestamp(1), position: self.count + 1 }
    }

    /// It gets the next id.
    pub fn push_version(&mut self, version: Version<'_>) {
        self.buffer.append(&Version { id: self.next_id(), ..version });
        self.count += 1;
    }

    pub fn push(&mut self, key: &[u8], change: &Change) {
        self.push_version(change.version(self.next_id(), key));
    }

    pub fn is_full(&self) -> bool {
        self.count > 0 && self.buffer.delta().memory_bytes() >= self.max_bytes
    }
}

pub struct SetWriter<'a, E: Env> {
    pub context: &'a Context<E>,
    pub catalog: &'a CatalogKeeper<E>,
    pub lane: Lane,
    pub reader: Arc<FieldReader>,
    /// The sets whose versions the commit may supersede.
    pub older: Arc<[Arc<ExtentSet>]>,
    /// In the sets that the commit has already.
    pub keys_before: usize,
    /// Without puts, it may use the part of the disk that is kept for deletes.
    pub has_puts: bool,
}

impl<E: Env> SetWriter<'_, E> {
    /// Adds each set to `written`. `go_on` may stop it.
    ///
    /// `fill` runs on a helper. It pushes the keys from the given one on, and gives the first that
    /// the rows have no room for.
    pub async fn write(
        self,
        fill: impl Fn(&[u8], &mut Rows) -> Read<Option<Vec<u8>>> + Send + Sync + 'static,
        written: &mut Vec<SetEntry>,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let Self { context, catalog, lane, mut keys_before, .. } = self;
        let (fill, config) = (Arc::new(fill), context.config());
        let max_bytes = (config.flush.bytes.min(config.memory.budget / MEMORY_PARTS))
            .min(catalog.current().merge.policy(config).max_set_bytes / CAP_PARTS);
        let mut next = Some(COMMIT_NOTE_KEY.to_vec());
        while let Some(start) = next {
            go_on()?;
            let (fill, buffer) = (Arc::clone(&fill), DeltaWriter::new(&context.host.budgets.loads));
            let fill = move || -> Result<_> {
                let mut rows = Rows { buffer, count: 0, max_bytes };
                let next = on_helper(|_| fill(&start, &mut rows))?;
                Ok((next, rows.count, Arc::clone(rows.buffer.delta())))
            };
            let (count, rows);
            (next, count, rows) = context.env.offload(lane, fill).await?;
            if count == 0 {
                break;
            }
            if self.has_puts {
                context.disk.request(rows.memory_bytes()).await?;
            }
            let (older, recipe) =
                (Arc::clone(&self.older), context.recipe(Arc::clone(&self.reader)));
            let plan = move || {
                let stretch = Stretch::whole(rows.into_source(), keys_before, &recipe.workspace)?;
                let supersessions =
                    Chain(&older).superseded_by_bulk(&stretch, &recipe.workspace)?;
                recipe.plan(vec![Input::whole(Arc::new(stretch))], supersessions)
            };
            let entry = written.push_mut(catalog.files.write(lane, plan).await?.entry);
            context.tally(|written| written.load_bytes += entry.stored_bytes());
            keys_before += count as usize;
        }
        Ok(())
    }
}
