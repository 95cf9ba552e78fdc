//! A small object that changes only by compare-and-swap, and never under an outdated epoch.
//!
//! | A swap ends with    | On disk is           | What the new version alone names      |
//! |---------------------|----------------------|---------------------------------------|
//! | success             | the new version      | is in use                             |
//! | `outcome-unknown`   | either               | must stay until a later swap succeeds |
//! | `writer-superseded` | a successor's        | must stay, as must everything else    |
//! | any other error     | not the new version  | may be deleted                        |
//!
//! In a shared store a swap that has failed may still take effect, until another has.

use esker_io::{Env, Store, Tag};
use esker_model::{Error, ErrorCode, Result, envelope::Enveloped};

pub trait Epochal: Enveloped {
    const NAME: &str;

    fn epoch(&self) -> u64;
}

/// What one writer knows of the object. The default knows it to be absent.
#[derive(Default)]
pub struct CasHandle {
    tag: Option<Tag>,
    /// The hashes of the swaps whose outcome is unknown.
    in_doubt: Vec<Tag>,
    lost: Option<Error>,
}

impl CasHandle {
    pub async fn read<T: Epochal>(store: &Store<impl Env>) -> Result<Option<(Self, T)>> {
        let Some((bytes, tag)) = store.read(T::NAME).await? else { return Ok(None) };
        let value = T::unseal(&bytes, store.locate(T::NAME))?;
        Ok(Some((Self { tag: Some(tag), ..Self::default() }, value)))
    }

    pub fn is_absent(&self) -> bool {
        self.tag.is_none()
    }

    pub fn is_in_doubt(&self) -> bool {
        !self.in_doubt.is_empty()
    }

    pub async fn swap<T: Epochal>(&mut self, store: &Store<impl Env>, next: &T) -> Result<()> {
        if let Some(lost) = &self.lost {
            return Err(lost.clone());
        }
        let bytes = next.seal();
        let hash = Tag::of(&bytes);
        // Reading first also keeps a store that is down from leaving a swap in doubt.
        if (self.is_in_doubt() || store.may_act_late()) && self.settle(store, next, &hash).await? {
            return Ok(());
        }
        if !self.in_doubt.contains(&hash) {
            self.in_doubt.push(hash.clone());
        }
        let failure = match store.swap(T::NAME, self.tag.as_ref(), bytes).await {
            Ok(Some(tag)) => {
                (self.tag, self.in_doubt) = (Some(tag), Vec::new());
                return Ok(());
            }
            Ok(None) => ErrorCode::Io.with(format!("{} was not replaced", store.locate(T::NAME))),
            Err(error) => error,
        };
        match self.settle(store, next, &hash).await {
            Ok(true) => Ok(()),
            Ok(false) if !self.is_in_doubt() => Err(failure),
            Err(lost) if self.lost.is_some() => Err(lost),
            _ => Err(ErrorCode::OutcomeUnknown.with(failure.message())),
        }
    }

    /// Reads the object back, and says whether it is `ours`, which has that `hash`.
    async fn settle<T: Epochal>(
        &mut self,
        store: &Store<impl Env>,
        ours: &T,
        hash: &Tag,
    ) -> Result<bool> {
        let (bytes, tag) = store.read(T::NAME).await?.unzip();
        let found = bytes.as_deref().map(Tag::of);
        if tag == self.tag || found.as_ref().is_some_and(|found| self.in_doubt.contains(found)) {
            let happened = found.as_ref() == Some(hash);
            if happened || !store.may_act_late() {
                self.in_doubt.clear();
            }
            self.tag = tag;
            return Ok(happened);
        }
        let place = store.locate(T::NAME);
        let bytes = bytes.ok_or_else(|| ErrorCode::Io.with(format!("{place} is missing")))?;
        let lost = superseded(&place, T::unseal(&bytes, &place)?.epoch(), ours.epoch());
        Err(self.lost.insert(lost).clone())
    }
}

pub fn superseded(place: &str, theirs: u64, ours: u64) -> Error {
    ErrorCode::WriterSuperseded
        .with(format!("a writer of epoch {theirs} has changed {place}; this one has epoch {ours}"))
}
