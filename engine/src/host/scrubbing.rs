//! Deletes what is left of collections that have no name, for an erasure: a dropped branch or an old
//! generation of a view may hold its rows.
//!
//! Other deletions may fail or wait for a reader, since the files only take room. These may not.

use std::collections::BTreeSet;

use esker_io::Env;
use esker_model::{ErrorCode, Result};

use super::{registrar::Registrar, state::Host, watch::purge_for};
use crate::{lock::lock, store::Readers};

impl Host {
    pub(crate) async fn scrub_unnamed(&self, env: &impl Env) -> Result<()> {
        let mut registrar = Registrar::lock(self, env).await;
        registrar.confirm().await?;
        let stored = self.layout.stored_ids(env).await?;
        let kept = registrar.kept();
        let closing = || ErrorCode::NotReady.with("a dropped collection is still being closed");
        if !lock(&self.open_collections).is_subset(&kept) {
            return Err(closing());
        }
        for id in BTreeSet::from_iter(stored).difference(&kept) {
            self.layout.try_delete(env, *id).await?;
        }
        for id in registrar.dropped().await {
            if !purge_for(env, self, id, Readers::Ignored).await? {
                return Err(closing());
            }
        }
        if let Some(sharing) = &self.sharing {
            sharing.purge_journal(env).await?;
        }
        self.scrub_copies(env, |_, _| false).await
    }
}
