//! What a catalog says of its collection's erasures. Their records are in a file.

use esker_model::{Clock, ErrorCode, Result, Timestamp};
use serde::{Deserialize, Serialize};

use super::set_entry::FileEntry;
use crate::read::{Erasure, Erasures, KeyForm};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ErasureState {
    pub file: Option<FileEntry>,
    pub count: usize,
    /// Of the first so many, nothing is left in a set or in the log.
    pub purged: usize,
    /// When the last was made. A view has taken those of its source up to here, or never had their rows.
    pub latest: Timestamp,
    pub key_form: KeyForm,
    /// In a branch that still has its origin's file: where it begins.
    pub branched_at: Option<Timestamp>,
}

impl ErasureState {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_pending(&self) -> bool {
        self.purged < self.count
    }

    /// For a `file` that has `all` of them.
    pub fn with(&self, file: FileEntry, all: &[Erasure]) -> Self {
        let latest = all.iter().map(|it| it.when).fold(self.latest, Timestamp::max);
        Self { file: Some(file), count: all.len(), latest, branched_at: None, ..*self }
    }

    pub fn encode(all: &[Erasure]) -> Vec<u8> {
        postcard::to_stdvec(all).expect("a vector grows")
    }

    /// `content` is that of its file.
    pub fn decode(&self, content: &[u8], clock: Clock) -> Result<Erasures> {
        let all = postcard::from_bytes::<Vec<Erasure>>(content)
            .ok()
            .filter(|all| all.len() == self.count);
        let mut all = all.ok_or_else(|| {
            ErrorCode::Corruption.with("the file of erasures is not the catalog's")
        })?;
        if let Some(end) = self.branched_at {
            all.iter_mut().for_each(|erasure| erasure.rewind(end, clock));
        }
        Ok(Erasures::new(all, self.purged, self.key_form))
    }
}
