//! How a writer makes the journal its own, before it claims any collection.
//!
//! The head comes first, which stops every earlier writer from deleting. The fence then stops them
//! from committing. A successor may have done both meanwhile, and deleted the object whose number
//! the fence took, so the fence counts only once the head has been swapped again.
//!
//! The entries before the fence are *inherited*. Each collection's are drained when it is claimed, so
//! the first write after a failover does not wait for all the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use esker_io::Env;
use esker_model::{CollectionId, ErrorCode, Result};
use futures_util::future::try_join_all;

use super::{
    draining::drain,
    objects::{JournalHead, Object, Objects},
    state::{Entries, Journal},
};
use crate::{
    cas::{CasHandle, Epochal, superseded},
    lock::lock,
    store::{MAX_ROUNDS, place::Place},
};

/// Nothing else uses the store yet, and all writes wait for this.
const AT_ONCE: usize = 32;

impl Journal {
    /// Once it returns, no earlier writer adds to the journal. It inherits the entries of the `named`.
    pub async fn take_over(&self, env: &impl Env, named: &BTreeSet<CollectionId>) -> Result<()> {
        let objects = Objects::new(env, &self.store);
        let (mut cas, mut head) = self.claim_head(&objects).await?;
        let (mut inherited, next) = match self.fence(&objects, head.first).await {
            Ok(found) => found,
            // An object may be missing because a successor has deleted it.
            Err(error) => return self.read_head(&objects).await.and(Err(error)),
        };
        inherited.retain(|id, _| named.contains(id));
        let deleted = head.first.min(next - 1);
        head.version += 1;
        head.first = inherited.values().map(|it| it.0).fold(next, u64::min);
        cas.swap(&objects.store(), &head).await.map_err(|error| match error.code() {
            ErrorCode::OutcomeUnknown => ErrorCode::StoreUnavailable.with(error.message()),
            _ => error,
        })?;
        *self.head.lock().await = (cas, head);
        let state = &mut *lock(&self.state);
        (state.next, state.stored, state.deleted, state.failing) = (next, next, deleted, 0);
        state.inherited = inherited;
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
            let number = mem::replace(&mut next, object.next());
            for entry in object.entries {
                entries.entry(entry.id).or_insert((number, Vec::new())).1.push(entry);
            }
        }
    }

    /// The collections that have inherited entries left.
    pub fn heirs(&self) -> BTreeSet<CollectionId> {
        lock(&self.state).inherited.keys().copied().collect()
    }

    /// For whoever is claiming the collection.
    pub async fn drain_inherited<E: Env>(&self, place: &Place<E>) -> Result<()> {
        let id = place.id;
        let Some((_, mut entries)) = lock(&self.state).inherited.get(&id).cloned() else {
            return Ok(());
        };
        let is_damage = |code| matches!(code, ErrorCode::Corruption | ErrorCode::UnsupportedFormat);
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
        lock(&self.state).inherited.remove(&id);
        Ok(())
    }
}
