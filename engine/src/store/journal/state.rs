//! The writer's journal, as all cores see it.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Mutex,
    time::Duration,
};

use esker_io::{Env, Remote};
use esker_model::{CollectionId, ErrorCode, Result};
use tokio::sync::Notify;

use super::{
    draining::drain,
    objects::{Entry, JournalHead, Objects},
};
use crate::{cas::CasHandle, lock::lock, store::place::Place};

/// A larger group is worth a request of its own, and would hold up the others.
const MAX_ENTRY_BYTES: usize = 256 << 10;
const MAX_OBJECT_BYTES: usize = 2 << 20;
/// Beyond either, groups go straight to their own logs. It bounds what a successor has to read.
const MAX_OWED_BYTES: usize = 32 << 20;
const MAX_OBJECTS: u64 = 4096;
/// Objects are deleted when this many can be, or else when they have waited this long.
const WORTH_DELETING: u64 = 64;
const DELETE_AFTER: Duration = Duration::from_secs(30);
const PURGE_PATIENCE: Duration = Duration::from_secs(10);
const PURGE_CHECK: Duration = Duration::from_millis(20);

/// Those of each collection, with the number of the first object that has any.
pub(super) type Entries = BTreeMap<CollectionId, (u64, Vec<Entry>)>;

pub struct Journal {
    pub(super) store: Remote,
    pub(super) epoch: u64,
    pub(super) state: Mutex<State>,
    /// Tells the uploader of a new entry, and of an upload that has ended.
    pub(super) work: Notify,
    /// Tells commits that more is stored, or that an upload fails.
    pub(super) moved: Notify,
    pub(super) head: tokio::sync::Mutex<(CasHandle, JournalHead)>,
}

#[derive(Default)]
pub(super) struct State {
    /// The entries of the object that is sent next, their length, and its number.
    pub waiting: Vec<Entry>,
    pub waiting_bytes: usize,
    pub next: u64,
    /// Every object before this one is stored.
    pub stored: u64,
    /// How many uploads have failed, or are overdue, and are not through yet.
    pub failing: usize,
    /// The entries whose chunks are not known to be stored, each with the number of its object.
    owed: BTreeMap<CollectionId, VecDeque<(u64, Entry)>>,
    owed_bytes: usize,
    /// The same, of earlier writers.
    pub inherited: Entries,
    /// Every object before this one has been deleted, as far as is known.
    pub deleted: u64,
    /// Since when more could be.
    deletable_since: Option<Duration>,
    /// An erasure waits for the objects before this one to go.
    urgent: u64,
    /// When an upload last failed. It may yet arrive, and bring back an object that was deleted.
    pub failed_at: Option<Duration>,
}

impl State {
    fn first_needed(&self) -> u64 {
        let (owed, inherited) =
            (self.owed.values().map(|it| it[0].0), self.inherited.values().map(|it| it.0));
        owed.chain(inherited).fold(self.stored, u64::min)
    }
}

impl Journal {
    /// It takes entries once it has [taken over](Self::take_over).
    pub fn new(store: &Remote, epoch: u64) -> Self {
        let state = State { failing: 1, ..State::default() }.into();
        let (work, moved, head) = Default::default();
        Self { store: store.clone(), epoch, state, work, moved, head }
    }

    /// Gives the number of the object that will have the entry. `None` if it has to go another way.
    pub fn append(&self, payload_bytes: usize, entry: impl FnOnce() -> Entry) -> Option<u64> {
        let entry = (payload_bytes <= MAX_ENTRY_BYTES).then(entry)?;
        let mut state = lock(&self.state);
        if state.failing > 0
            || state.waiting_bytes >= MAX_OBJECT_BYTES
            || state.owed_bytes >= MAX_OWED_BYTES
            || state.next - state.deleted >= MAX_OBJECTS
        {
            return None;
        }
        let number = state.next;
        state.waiting_bytes += entry.bytes();
        state.owed_bytes += entry.bytes();
        state.owed.entry(entry.id).or_default().push_back((number, entry.clone()));
        state.waiting.push(entry);
        if state.waiting.len() == 1 {
            self.work.notify_one();
        }
        Some(number)
    }

    pub fn has_stored(&self, number: u64) -> bool {
        number < lock(&self.state).stored
    }

    /// Whether the object is stored, or is not worth waiting for.
    pub fn is_settled(&self, number: u64) -> bool {
        let state = lock(&self.state);
        number < state.stored || state.failing > 0
    }

    pub async fn settled(&self, number: u64) {
        loop {
            let moved = self.moved.notified();
            if self.is_settled(number) {
                return;
            }
            moved.await;
        }
    }

    /// Whether the chunk of an entry of that object is wanted at once.
    pub fn is_urgent(&self, number: u64) -> bool {
        let state = lock(&self.state);
        number < state.urgent || state.owed_bytes >= MAX_OWED_BYTES / 2
    }

    /// The collection's chunks before `next_chunk` are stored.
    pub fn note_shipped(&self, id: CollectionId, next_chunk: u64) {
        let State { owed, owed_bytes, .. } = &mut *lock(&self.state);
        let Some(entries) = owed.get_mut(&id) else { return };
        while let Some((_, entry)) = entries.pop_front_if(|it| it.1.chunk < next_chunk) {
            *owed_bytes -= entry.bytes();
        }
        if entries.is_empty() {
            owed.remove(&id);
        }
    }

    /// The collection's log will never be read again.
    pub fn forget(&self, id: CollectionId) {
        lock(&self.state).inherited.remove(&id);
        self.note_shipped(id, u64::MAX);
    }

    /// Stores the chunks that earlier writers or instances have left unshipped. They must have ended.
    pub async fn drain<E: Env>(&self, place: &Place<E>) -> Result<()> {
        self.drain_inherited(place).await?;
        let owed = lock(&self.state).owed.get(&place.id).cloned().unwrap_or_default();
        drain(&place.log, self.epoch, &Vec::from_iter(owed.into_iter().map(|it| it.1))).await?;
        self.note_shipped(place.id, u64::MAX);
        Ok(())
    }

    /// Deletes the objects that are no longer needed, if that is worth its requests by now.
    pub async fn tidy(&self, env: &impl Env) -> Result<()> {
        let is_due = {
            let (state, now) = (&mut *lock(&self.state), env.monotonic_clock());
            let count = state.first_needed() - state.deleted;
            count >= WORTH_DELETING
                || state.failed_at.is_some_and(|at| now >= at + DELETE_AFTER)
                || count > 0 && now - *state.deletable_since.get_or_insert(now) >= DELETE_AFTER
        };
        if is_due { self.delete_passed(env).await } else { Ok(()) }
    }

    /// Returns when nothing is left in the store of what was appended before the call.
    pub async fn purge(&self, env: &impl Env) -> Result<()> {
        let deadline = env.uptime() + PURGE_PATIENCE;
        let end = {
            let state = &mut *lock(&self.state);
            state.urgent = state.next + u64::from(!state.waiting.is_empty());
            state.urgent
        };
        while lock(&self.state).first_needed() < end {
            if env.uptime() >= deadline {
                return Err(
                    ErrorCode::NotReady.with("the journal has commits that no chunk has yet")
                );
            }
            env.sleep(PURGE_CHECK).await;
        }
        self.delete_passed(env).await
    }

    /// Leaves a successor nothing to drain.
    pub async fn close(&self, env: &impl Env) -> Result<()> {
        let has_passed_any = {
            let state = lock(&self.state);
            state.first_needed() > state.deleted
        };
        if has_passed_any { self.delete_passed(env).await } else { Ok(()) }
    }

    async fn delete_passed(&self, env: &impl Env) -> Result<()> {
        let (objects, (cas, head)) = (Objects::new(env, &self.store), &mut *self.head.lock().await);
        let (first, began) = (lock(&self.state).first_needed(), env.monotonic_clock());
        if first > head.first || cas.is_in_doubt() {
            head.version += 1;
            cas.swap(&objects.store(), &JournalHead { first, ..*head }).await?;
            head.first = first;
        }
        objects.delete_before(first).await?;
        let state = &mut *lock(&self.state);
        (state.deleted, state.deletable_since) = (first, None);
        state.failed_at.take_if(|at| began >= *at + DELETE_AFTER);
        Ok(())
    }
}
