//! Copies to a repository the files that it lacks of one collection.

use std::sync::Arc;

use esker_index::{FORMAT, SealedFile, seal};
use esker_io::{Env, Lane, Listed};
use esker_model::{ErrorCode, Result, interrupt};
use xxhash_rust::xxh3::xxh3_64;

use super::repository::Repository;
use crate::{
    cas::CasHandle,
    catalog::{Catalog, ErasureState, FileEntry, StoreState},
    collection::Image,
    store::{Place, is_stored, upload},
};

/// A collection whose sets are all in the repository, under the names that its catalog has.
pub struct Uploaded {
    pub catalog: Catalog,
    /// Of the catalog that the repository has as the collection's latest.
    pub cas: CasHandle,
    pub copied_sets: u64,
    pub copied_bytes: u64,
}

pub struct Upload<'a, E> {
    pub repository: &'a Repository<'a, E>,
    /// Whether the files that are there are read, and not trusted.
    pub repair: bool,
}

/// The objects in the repository, and the files of the last backup.
type Present<'a> = (&'a [Listed], &'a [&'a FileEntry]);

enum Found {
    Sound,
    Absent,
    Damaged,
    /// A copy of the data directory has given the same name to another file.
    Another,
}

impl<E: Env> Upload<'_, E> {
    pub async fn run(&self, Image { mut catalog, sets, erasures }: Image) -> Result<Uploaded> {
        let place = self.repository.place(catalog.id);
        let (cas, latest) = CasHandle::read::<Catalog>(&place.store()).await?.unzip();
        let known: Vec<_> = latest.iter().flat_map(Catalog::files).collect();
        if let Some(latest) = latest.as_ref().filter(|it| it.flushed_ts > catalog.flushed_ts) {
            return Err(ErrorCode::NotReady.with(format!(
                "the backup has reached {}, and this daemon only {}",
                latest.flushed_ts, catalog.flushed_ts
            )));
        }
        let (listed, mut copied_sets, mut copied_bytes) = (place.sets.list().await?, 0, 0);
        for (entry, set) in catalog.sets.iter_mut().zip(sets) {
            let before = copied_bytes;
            for (entry, file) in entry.files_mut().zip(set.files()) {
                if self.copy(&place, (&listed, &known), entry, file).await? {
                    copied_bytes += entry.bytes;
                }
            }
            copied_sets += u64::from(copied_bytes > before);
        }
        if let Some(FileEntry { name, .. }) = catalog.erasures.file.clone() {
            // A branch has read them otherwise than its origin's file has them, so the content names it.
            let encode = move || {
                let (content, mut file) = (ErasureState::encode(erasures.all()), Vec::new());
                let salt = xxh3_64(&content);
                seal(&content, salt, &mut file).map(|bytes| (FileEntry { name, salt, bytes }, file))
            };
            let (mut entry, file) = self.repository.env.offload(Lane::Upload, encode).await?;
            entry.salt_name();
            if self.repair
                || !listed.iter().any(|it| (&it.name, it.bytes) == (&entry.name, entry.bytes))
            {
                let tag = place.sets.get(&entry.name).await?.map(|it| it.1);
                place
                    .sets
                    .put(&entry.name, tag.as_ref(), file.into())
                    .await?
                    .ok_or_else(|| self.repository.contended())?;
            }
            (catalog.erasures.file, catalog.erasures.branched_at) = (Some(entry), None);
        }

        let StoreState { durability, lost, .. } = catalog.store;
        catalog.store = StoreState { durability, lost, ..StoreState::default() };
        catalog.version = catalog.version.max(latest.map_or(0, |it| it.version)) + 1;
        Ok(Uploaded { catalog, cas: cas.unwrap_or_default(), copied_sets, copied_bytes })
    }

    /// False if the repository has the file already. It may give the entry another name.
    async fn copy(
        &self,
        place: &Place<E>,
        present: Present<'_>,
        entry: &mut FileEntry,
        file: &Arc<SealedFile>,
    ) -> Result<bool> {
        interrupt::check()?;
        let mut found = self.look(place, present, entry, file).await?;
        // An upload in parts could replace what another daemon gives the same name meanwhile.
        let is_long = entry.bytes > self.repository.remote.part_bytes() as u64;
        if matches!((&found, is_long), (Found::Another, _) | (Found::Absent, true)) {
            entry.salt_name();
            found = self.look(place, present, entry, file).await?;
        }
        match found {
            Found::Sound => return Ok(false),
            Found::Absent => {}
            // It may go only if there is something better. With its salt in its name, it is ours.
            Found::Damaged | Found::Another => {
                let (env, own) = (self.repository.env, Arc::clone(file));
                env.offload(Lane::Upload, move || own.verified_bytes().map(drop)).await?;
                place.sets.delete([&entry.name]).await?;
            }
        }
        upload(self.repository.env, &place.sets, &entry.name, file).await.map(|()| true)
    }

    async fn look(
        &self,
        place: &Place<E>,
        (listed, known): Present<'_>,
        entry: &FileEntry,
        file: &Arc<SealedFile>,
    ) -> Result<Found> {
        let Some(object) = listed.iter().find(|it| it.name == entry.name) else {
            return Ok(Found::Absent);
        };
        let (env, is_whole) = (self.repository.env, object.bytes == entry.bytes);
        let is_ours = known.contains(&entry)
            || is_whole && is_stored(env, &place.sets, &entry.name, file).await?;
        Ok(match (is_ours, is_whole) {
            (false, _) => Found::Another,
            (true, false) => Found::Damaged,
            (true, true) if !self.repair => Found::Sound,
            (true, true) => match self.repository.file(place.id, entry).check(env, FORMAT).await {
                Err(error) if error.code() == ErrorCode::Corruption => {
                    tracing::warn!(%error, "copying a damaged file of a backup again");
                    Found::Damaged
                }
                read => read.map(|_| Found::Sound)?,
            },
        })
    }
}
