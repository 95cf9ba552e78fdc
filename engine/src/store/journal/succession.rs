//! How a writer makes the journal its own, before it claims any collection.
//!
//! The head comes first, which stops every earlier writer from deleting. The fence then stops them
//! from committing. A successor may have done both meanwhile, and deleted the object whose number
//! the fence took, so the fence counts only once the head has been swapped again.

use std::collections::{BTreeMap, BTreeSet};

use esker_io::Env;
use esker_model::{CollectionId, ErrorCode, Result};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};

use super::{
    draining::drain,
    objects::{Entry, JournalHead, Object, Objects},
    state::Journal,
};
use crate::{
    cas::{CasHandle, Epochal, superseded},
    lock::lock,
    store::{MAX_ROUNDS, place::Place},
};

/// Nothing else uses the store yet, and all writes wait for this.
const AT_ONCE: usize = 32;

type Entries = BTreeMap<CollectionId, Vec<Entry>>;

impl Journal {
    /// Once it returns, the logs of the `named` collections have all that was ever acknowledged.
    pub async fn take_over(&self, env: &impl Env, named: &BTreeSet<CollectionId>) -> Result<()> {
        let objects = Objects::new(env, &self.store);
        let (mut cas, mut head) = self.claim_head(&objects).await?;
        let drained = async {
            let (entries, next) = self.fence(&objects, head.first).await?;
            let entries =
                stream::iter(entries).filter(|it| std::future::ready(named.contains(&it.0)));
            let drains = entries.map(|(id, entries)| self.drain_left(env, id, entries));
            drains.buffer_unordered(AT_ONCE).try_collect::<()>().await.map(|()| next)
        };
        let next = match drained.await {
            Ok(next) => next,
            // An object may be missing because a successor has deleted it.
            Err(error) => return self.read_head(&objects).await.and(Err(error)),
        };
        let deleted = head.first.min(next - 1);
        (head.version, head.first) = (head.version + 1, next);
        cas.swap(&objects.store(), &head).await.map_err(|error| match error.code() {
            ErrorCode::OutcomeUnknown => ErrorCode::StoreUnavailable.with(error.message()),
            _ => error,
        })?;
        *self.head.lock().await = (cas, head);
        let state = &mut *lock(&self.state);
        (state.next, state.stored, state.deleted, state.failing) = (next, next, deleted, 0);
        Ok(())
    }

    /// Starts over if an earlier writer gets in between.
    async fn claim_head(&self, objects: &Objects<impl Env>) -> Result<(CasHandle, JournalHead)> {
        for _ in 0..MAX_ROUNDS {
            let (mut cas, found) = self.read_head(objects).await?;
            let head = JournalHead { epoch: self.epoch, version: found.version + 1, ..found };
            match cas.swap(&objects.store(), &head).await {
                Ok(()) => return Ok((cas, head)),
                Err(error) if error.code() == ErrorCode::WriterSuperseded => {}
                Err(error) if error.code() == ErrorCode::OutcomeUnknown => {}
                Err(error) => return Err(error),
            }
        }
        let place = objects.store().locate(JournalHead::NAME);
        Err(ErrorCode::StoreUnavailable.with(format!("{place} was not written")))
    }

    async fn read_head(&self, objects: &Objects<impl Env>) -> Result<(CasHandle, JournalHead)> {
        let (cas, head) = objects.read_head().await?;
        if head.epoch > self.epoch {
            let place = objects.store().locate(JournalHead::NAME);
            return Err(superseded(&place, head.epoch, self.epoch));
        }
        Ok((cas, head))
    }

    /// Puts a fence in the first gap from `next` on. Gives the entries before it, and the number after.
    async fn fence(&self, objects: &Objects<impl Env>, mut next: u64) -> Result<(Entries, u64)> {
        let (last_listed, mut entries) = (objects.last().await?, Entries::new());
        let mut fetched = BTreeMap::new();
        loop {
            if let Some(last) =
                last_listed.filter(|&last| next <= last && !fetched.contains_key(&next))
            {
                let numbers = (next..=last).take(AT_ONCE);
                let found =
                    try_join_all(numbers.clone().map(|number| objects.read(number))).await?;
                fetched = numbers.zip(found).collect();
            }
            let object = match fetched.remove(&next).flatten() {
                Some(object) => object,
                None => {
                    objects.check_end(next, last_listed)?;
                    let fence = Object { number: next, epoch: self.epoch, entries: Vec::new() };
                    match objects.create(next, &fence.seal()).await? {
                        Some(object) => object,
                        None => return Ok((entries, fence.next())),
                    }
                }
            };
            if object.epoch > self.epoch {
                return Err(superseded(&objects.locate(next), object.epoch, self.epoch));
            }
            next = object.next();
            object.entries.into_iter().for_each(|it| entries.entry(it.id).or_default().push(it));
        }
    }

    async fn drain_left(
        &self,
        env: &impl Env,
        id: CollectionId,
        mut entries: Vec<Entry>,
    ) -> Result<()> {
        let is_damage = |code| matches!(code, ErrorCode::Corruption | ErrorCode::UnsupportedFormat);
        let place = Place::new(env, &self.store, id);
        match place.read_catalog().await {
            Ok((_, catalog)) => entries.retain(|entry| entry.chunk >= catalog.store.first_chunk),
            // Its commits must be there if the catalog is ever put back.
            Err(error) if is_damage(error.code()) => {}
            Err(error) => return Err(error),
        }
        // Damage to one chunk must not keep the later ones, or other collections, from being saved.
        for groups in entries.chunk_by(|a, b| a.chunk == b.chunk) {
            match drain(&place.log, self.epoch, groups).await {
                Err(error) if is_damage(error.code()) => {
                    tracing::error!(%id, %error, "cannot drain")
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }
}
