//! Whether a copied commit has come before, when a later one of its origin has.
//!
//! Routes differ in their delay and may each carry a part of the keys, so the origin's latest clock
//! does not settle that. The log does, as far as it is retained.

use std::collections::HashSet;

use esker_index::{Access, Read};
use esker_model::{
    Annotation, Author, COMMIT_NOTE_KEY, CommitNote, Note, Result, Timestamp, Version, VersionId,
};

use crate::{log::Log, read::ReadState};

/// How many versions a search looks at, beside a few for each key.
const MAX_STEPS: usize = 10_000;
const STEPS_A_KEY: usize = 16;

#[derive(Clone)]
pub struct Traces {
    author: Author,
    /// If the commit has come before, it was stored no earlier than this.
    earliest: Timestamp,
    /// The search has covered the commits up to here.
    through: Timestamp,
    /// Whether what is not found has certainly not come before.
    is_complete: bool,
    keys: HashSet<Vec<u8>>,
}

impl Traces {
    pub fn new(author: Author, earliest: Timestamp, through: Timestamp) -> Self {
        Self { author, earliest, through, is_complete: false, keys: HashSet::new() }
    }

    /// For helper threads.
    pub fn search<'k>(
        &mut self,
        state: &ReadState,
        keys: impl Iterator<Item = &'k [u8]>,
    ) -> Read<()> {
        let log = Log { state, through: self.through, access: Access::Helper };
        let (first, mut steps) = (VersionId::first_of(self.earliest), MAX_STEPS);
        // Compaction may have dropped what lies at or below the horizon.
        self.is_complete = self.earliest > state.horizon || state.horizon == Timestamp::ZERO;
        for key in [COMMIT_NOTE_KEY].into_iter().chain(keys) {
            steps += STEPS_A_KEY;
            log.walk_key(key, first, |version| {
                self.note(&version)?;
                steps -= 1;
                self.is_complete &= steps > 0;
                Ok(steps > 0 && !self.keys.contains(key))
            })?;
        }
        Ok(())
    }

    /// With what has been admitted since the search, which must all be in the deltas.
    pub fn brought_up_to(&self, state: &ReadState) -> Result<Self> {
        let mut traces = self.clone();
        let mut later =
            state.deltas.iter().flat_map(|it| it.log_from(VersionId::after(self.through)));
        later.try_for_each(|version| traces.note(&version)).map(|()| traces)
    }

    pub fn lacks_key(&self, key: &[u8]) -> bool {
        self.is_complete && !self.keys.contains(key)
    }

    fn note(&mut self, version: &Version<'_>) -> Result<()> {
        let (note, ours) = (version.note.as_deref(), Some(&self.author));
        if version.key == COMMIT_NOTE_KEY {
            let CommitNote { author, losers, .. } = CommitNote::decode(note)?;
            if author.as_ref() == ours {
                self.keys.extend(losers.into_iter().map(|loser| loser.key));
            }
        } else if Note::decode(note)?.author.as_ref() == ours {
            self.keys.insert(version.key.to_vec());
        }
        Ok(())
    }
}
