//! Copies to a repository the sets that it lacks of one collection.

use std::sync::Arc;

use esker_index::ExtentSet;
use esker_io::{Env, Lane, Listed};
use esker_model::{ErrorCode, Result, interrupt};

use super::repository::Repository;
use crate::{
    cas::CasHandle,
    catalog::{Catalog, SetEntry, StoreState},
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
    /// Whether the sets that are there are read, and not trusted.
    pub repair: bool,
}

enum Found {
    Sound,
    Absent,
    Damaged,
    /// A copy of the data directory has given the same name to another set.
    Another,
}

impl<E: Env> Upload<'_, E> {
    pub async fn run(&self, Image { mut catalog, sets }: Image) -> Result<Uploaded> {
        let place = self.repository.place(catalog.id);
        let (cas, latest) = CasHandle::read::<Catalog>(&place.store()).await?.unzip();
        let known = latest.as_ref().map_or(&[][..], |latest| &latest.sets);
        if let Some(latest) = latest.as_ref().filter(|it| it.flushed_ts > catalog.flushed_ts) {
            return Err(ErrorCode::NotReady.with(format!(
                "the backup has reached {}, and this daemon only {}",
                latest.flushed_ts, catalog.flushed_ts
            )));
        }
        let (listed, mut copied_sets, mut copied_bytes) = (place.sets.list().await?, 0, 0);
        for (entry, set) in catalog.sets.iter_mut().zip(sets) {
            interrupt::check()?;
            let mut found = self.look(&place, &listed, known, entry, &set).await?;
            // An upload in parts could replace what another daemon gives the same name meanwhile.
            let is_long = entry.bytes > self.repository.remote.part_bytes() as u64;
            if matches!((&found, is_long), (Found::Another, _) | (Found::Absent, true)) {
                entry.name = entry.name.replace(".set", &format!("-{:016x}.set", entry.salt));
                found = self.look(&place, &listed, known, entry, &set).await?;
            }
            match found {
                Found::Sound => continue,
                Found::Absent => {}
                // It may go only if there is something better. With its salt in its name, it is ours.
                Found::Damaged | Found::Another => {
                    let (env, own) = (self.repository.env, Arc::clone(&set));
                    env.offload(Lane::Upload, move || own.verified_bytes().map(drop)).await?;
                    place.sets.delete([&entry.name]).await?;
                }
            }
            upload(self.repository.env, &place.sets, &entry.name, &set).await?;
            (copied_sets, copied_bytes) = (copied_sets + 1, copied_bytes + entry.bytes);
        }
        let StoreState { durability, lost, .. } = catalog.store;
        catalog.store = StoreState { durability, lost, ..StoreState::default() };
        catalog.version = catalog.version.max(latest.map_or(0, |it| it.version)) + 1;
        Ok(Uploaded { catalog, cas: cas.unwrap_or_default(), copied_sets, copied_bytes })
    }

    /// `known` are the sets of the last backup.
    async fn look(
        &self,
        place: &Place<E>,
        listed: &[Listed],
        known: &[SetEntry],
        entry: &SetEntry,
        set: &Arc<ExtentSet>,
    ) -> Result<Found> {
        let Some(object) = listed.iter().find(|it| it.name == entry.name) else {
            return Ok(Found::Absent);
        };
        let (env, is_whole) = (self.repository.env, object.bytes == entry.bytes);
        let is_ours = known.contains(entry)
            || is_whole && is_stored(env, &place.sets, &entry.name, set).await?;
        Ok(match (is_ours, is_whole) {
            (false, _) => Found::Another,
            (true, false) => Found::Damaged,
            (true, true) if !self.repair => Found::Sound,
            (true, true) => match self.repository.download(place.id, entry).await {
                Err(error) if error.code() == ErrorCode::Corruption => {
                    tracing::warn!(%error, "copying a damaged set of a backup again");
                    Found::Damaged
                }
                read => read.map(|_| Found::Sound)?,
            },
        })
    }
}
