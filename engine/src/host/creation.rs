//! Creates collections. In a data directory one is only an entry in the root until it is first
//! opened, since its files take six syncs that no other creation can share. In a shared store it has
//! its catalog at once, for followers to read.

use esker_io::Env;
use esker_model::{CollectionInfo, CollectionName, CollectionOptions, ErrorCode, Result};

use super::{disk::Disk, edits::Edit, registrar::new_id, state::Host};
use crate::{
    cas::CasHandle,
    catalog::{Catalog, Unopened},
    lock::lock,
};

impl Host {
    pub(crate) async fn create(
        &self,
        env: &impl Env,
        name: CollectionName,
        options: &CollectionOptions,
    ) -> Result<CollectionInfo> {
        self.check_free(&name)?;
        let (id, created_at) = (new_id(env), env.wall_clock());
        let unopened = Box::new(Unopened { id, created_at, options: options.clone() });
        let (catalog, info) = (self.first_catalog(&unopened)?, CollectionInfo { name, id });
        let name = async |unopened| {
            self.edit_names(env, Edit::Create(info.clone(), unopened)).await.outcome
        };
        match self.sharing {
            Some(_) => {
                // Its files come before its name, and nothing holds the root meanwhile.
                lock(&self.names.unfinished).insert(id);
                let named = self.create_named(env, &info.name, &catalog, name(None)).await;
                lock(&self.names.unfinished).remove(&id);
                named?
            }
            None => {
                self.check_nameable(&info.name)?;
                name(Some(unopened)).await?;
            }
        }
        Ok(info)
    }

    /// The catalog that a collection is to begin with, if it has never been opened.
    pub(crate) fn unopened_catalog(&self, info: &CollectionInfo) -> Result<Option<Catalog>> {
        self.names.unopened(info).map(|it| self.first_catalog(&it)).transpose()
    }

    /// Gives a collection its files, if it has never been opened. Only for whoever opens it.
    pub(crate) async fn ensure_files<E: Env>(
        &self,
        env: &E,
        disk: &Disk<E>,
        info: &CollectionInfo,
    ) -> Result<()> {
        let Some(catalog) = self.unopened_catalog(info)? else { return Ok(()) };
        let made = async {
            // The catalog is the last file. Once it is there, the root on disk may say so.
            if CasHandle::read::<Catalog>(&self.layout.collection(env, info.id)).await?.is_none() {
                disk.check_reserve().await?;
                self.create_files(env, &catalog).await?;
            }
            self.edit_names(env, Edit::Open(info.clone())).await.outcome
        };
        // The request that opens it has done nothing yet.
        made.await.map_err(|error| match error.code() {
            ErrorCode::OutcomeUnknown => ErrorCode::Io.with(error.message()),
            _ => error,
        })
    }

    fn first_catalog(&self, Unopened { id, created_at, options }: &Unopened) -> Result<Catalog> {
        Ok(Catalog { created_at: *created_at, ..self.new_catalog(*id, options)? })
    }
}
