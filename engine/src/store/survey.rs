//! What a collection has in the store beside what its catalog names, and deleting that.
//!
//! The records are read after the catalog was written. A reader that they miss confirms its catalog
//! after that, and so never relies on what this one has unnamed.

use std::collections::BTreeSet;

use esker_io::{Env, Listed};
use esker_model::{ReaderInterval, Result};
use futures_util::future::try_join3;

use super::{
    chunk::FENCE_BYTES,
    place::Place,
    record::{self, ALL_VERSIONS},
};
use crate::{
    cas::superseded,
    catalog::{Catalog, Objects, Retired, parse_file_name},
};

pub struct Survey<'a> {
    pub(super) catalog: &'a Catalog,
    pub unnamed: Vec<Listed>,
    /// The number and the length of each object.
    pub log: Vec<(u64, u64)>,
    pub readers: Vec<ReaderInterval>,
}

pub struct Swept {
    /// Of the sets that stay for the sake of readers.
    pub retained_bytes: u64,
    /// The catalog's entries of which nothing is left.
    pub gone: Vec<Retired>,
    /// Whether nothing waits for a reader.
    pub is_complete: bool,
}

impl<'a> Survey<'a> {
    /// `catalog` must be in the store, or have been.
    pub async fn take(place: &Place<impl Env>, catalog: &'a Catalog) -> Result<Self> {
        let (mut unnamed, log, readers) =
            try_join3(place.sets.list(), place.log.list(), record::read_all(&place.readers))
                .await?;
        let named = catalog.file_names();
        unnamed.retain(|file| !named.contains(&*file.name));
        Ok(Self { catalog, unnamed, log, readers })
    }

    /// Only enough to tell which files its readers hold.
    pub(super) async fn of_readers(place: &Place<impl Env>, catalog: &'a Catalog) -> Result<Self> {
        let readers = record::read_all(&place.readers).await?;
        Ok(Self { catalog, unnamed: Vec::new(), log: Vec::new(), readers })
    }

    pub fn holds_set(&self, reader: &ReaderInterval, name: &str) -> bool {
        self.holds(reader, |objects| matches!(objects, Objects::Set(it) if it == name))
    }

    pub fn is_held(&self, set: &str) -> bool {
        self.readers.iter().any(|reader| self.holds_set(reader, set))
    }

    /// For the writer of `epoch`. `is_spared` says which unnamed files may yet be named, or are in use.
    /// Those that are `lent` stay for a branch, which deletes them in its turn.
    pub(super) async fn sweep(
        &self,
        place: &Place<impl Env>,
        epoch: u64,
        is_spared: impl Fn(&str) -> bool,
        lent: &BTreeSet<String>,
    ) -> Result<Swept> {
        let (mut dead_sets, mut kept_sets, mut retained_bytes) = (Vec::new(), Vec::new(), 0);
        for Listed { name, bytes } in &self.unnamed {
            match parse_file_name(name) {
                None => {}
                Some((theirs, _)) if theirs > epoch => {
                    return Err(superseded(&place.sets.locate(name), theirs, epoch));
                }
                Some(_) if self.is_held(name) => {
                    retained_bytes += bytes;
                    kept_sets.push(name);
                }
                Some(_) if is_spared(name) => kept_sets.push(name),
                Some(_) if lent.contains(name) => {}
                Some(_) => dead_sets.push(name),
            }
        }
        let is_flushed =
            |it: &&(u64, u64)| it.0 < self.catalog.store.first_chunk && it.1 > FENCE_BYTES;
        let is_held = |number: &u64| {
            let has_it = |it: &Objects| matches!(it, Objects::Chunks(run) if run.contains(number));
            self.readers.iter().any(|reader| self.holds(reader, has_it))
        };
        let (kept_chunks, dead_chunks): (Vec<_>, Vec<_>) =
            self.log.iter().filter(is_flushed).map(|it| it.0).partition(is_held);
        place.sets.delete(dead_sets).await?;
        place.log.delete(dead_chunks.into_iter()).await?;

        let is_gone = |it: &&Retired| match &it.objects {
            Objects::Set(name) if self.catalog.store.borrowed.contains_key(name) => {
                !self.is_held(name) && !is_spared(name)
            }
            Objects::Set(name) => !kept_sets.contains(&name),
            Objects::Chunks(run) => !kept_chunks.iter().any(|number| run.contains(number)),
        };
        let gone: Vec<_> = self.catalog.store.retired.iter().filter(is_gone).cloned().collect();
        let is_complete = gone.len() == self.catalog.store.retired.len() && retained_bytes == 0;
        Ok(Swept { retained_bytes, gone, is_complete })
    }

    /// What no version has ever named is held only by a record that holds everything.
    fn holds(&self, reader: &ReaderInterval, is_it: impl Fn(&Objects) -> bool) -> bool {
        let mut retired = self.catalog.store.retired.iter();
        reader.newest == ALL_VERSIONS
            || retired.any(|it| is_it(&it.objects) && reader.holds(it.born, it.retired))
    }
}
