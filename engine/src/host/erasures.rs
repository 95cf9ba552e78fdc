//! Reads the erasures of a collection without opening it, which damage may rule out.

use esker_index::SealedFile;
use esker_io::{Env, Lane, MappedFile};
use esker_model::{CollectionId, CollectionInfo, CollectionName, ErrorCode, Result};

use super::Host;
use crate::{catalog::Catalog, read::Erasure, store::download_erasures};

impl Host {
    /// If they cannot be read for damage, there are none, and the log says so.
    pub(crate) async fn read_erasures(
        &self,
        env: &impl Env,
        name: &CollectionName,
        id: CollectionId,
    ) -> Result<Vec<Erasure>> {
        if self.names.unopened(&CollectionInfo { name: name.clone(), id }).is_some() {
            return Ok(Vec::new());
        }
        let read = async {
            let (_, catalog) = Catalog::read(&self.layout.collection(env, id), id).await?;
            let Some(entry) = &catalog.erasures.file else { return Ok(Vec::new()) };
            let Some(sharing) = &self.sharing else {
                let store = self.layout.local_collection(env, id);
                let MappedFile { bytes, pages } = store.map(&entry.name).await?;
                let file = SealedFile::of_rows(store.locate(&entry.name), bytes, pages, entry.salt);
                let decode =
                    move || catalog.erasures.decode(file.content()?, catalog.ledger.clock());
                return Ok(env.offload(Lane::Query, decode).await?.all().to_vec());
            };
            download_erasures(env, &sharing.place(env, id), &catalog).await
        };
        read.await.or_else(|error| match error.code() {
            ErrorCode::Corruption => {
                tracing::warn!(collection = %name, %error, "cannot read which keys have been erased");
                Ok(Vec::new())
            }
            _ => Err(error),
        })
    }
}
