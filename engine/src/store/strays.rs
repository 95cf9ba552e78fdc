//! What a replaced writer stores after its successor has begun.
//!
//! The successor's sweeps may be over by then, and so may an erasure of the rows in it. So the old
//! writer takes it back. If that fails, it stays until the collection's next sweep.

use esker_io::Env;

use super::place::Place;
use crate::catalog::{Catalog, Phase};

pub enum Stray<'a> {
    /// No catalog has been offered its name, and none will take it now.
    File(&'a str),
    Chunk(u64),
}

impl Stray<'_> {
    /// `theirs` is the catalog of a later writer.
    pub async fn take_back(self, place: &Place<impl Env>, theirs: &Catalog) {
        let deleted = match self {
            Self::File(name) => place.sets.delete([name]).await,
            // A reader may still hold a flushed chunk, and only an erasure may disregard that.
            Self::Chunk(number)
                if number < theirs.store.first_chunk
                    && (theirs.erasures.file.is_some() || theirs.store.phase == Phase::Dropped) =>
            {
                place.log.delete(number..number + 1).await
            }
            Self::Chunk(_) => Ok(()),
        };
        if let Err(error) = deleted {
            tracing::warn!(%error, "an unused object stays until its collection's next sweep");
        }
    }
}
