//! What the daemon needs in order to compute a collection's vectors. The engine only keeps the schema.

use std::collections::BTreeSet;

use esker_io::Env;
use esker_model::{Result, Schema};

use super::Collection;
use crate::catalog::Catalog;

impl<E: Env> Collection<E> {
    #[inline]
    pub fn embeds(&self) -> bool {
        !self.catalog().schema.embed.is_empty()
    }

    /// Whether a change of the schema that is under way brings an embedder.
    pub fn embeds_later(&self) -> bool {
        let catalog = self.catalog();
        catalog.target_schema().embed != catalog.schema.embed
    }

    pub fn schema(&self) -> Schema {
        self.catalog().schema.clone()
    }

    pub fn check_writable(&self) -> Result<()> {
        self.catalog().check_writable().and(self.context().host.check_writer())
    }

    /// Returns when all that has been admitted is durable.
    pub async fn settled(&self) -> Result<()> {
        self.parts.writes.committer.settled().await.map(drop)
    }

    /// Whether the edit has changed anything.
    pub(crate) async fn mark_unfilled(&self, edit: impl Fn(&mut BTreeSet<String>)) -> Result<bool> {
        let mark = |catalog: &mut Catalog| {
            let target = catalog.schema_change.as_mut().map(|change| &mut change.target);
            for Schema { embed, unfilled, .. } in target.into_iter().chain([&mut catalog.schema]) {
                edit(unfilled);
                unfilled.retain(|name| embed.contains_key(name));
            }
            Ok(())
        };
        let mut unfilled = self.catalog().schema.unfilled.clone();
        edit(&mut unfilled);
        if unfilled == self.catalog().schema.unfilled {
            return Ok(false);
        }
        let _running = self.context().enter()?;
        self.parts.alterer.update(mark).await.map(|()| true)
    }
}
