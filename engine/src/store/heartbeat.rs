//! The lease that standbys contend for: one object, which its holder keeps replacing.
//!
//! A holder may answer from its own state for nine tenths of the term after it began a write that
//! took effect. A standby replaces the object only after it has seen one version stand for the whole
//! term. So when that swap succeeds, the holder's time is over, and it can never extend it.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use esker_io::{Bucket, Env, Remote, Tag};
use esker_model::{
    CollectionId, ErrorCode, Result,
    envelope::{Enveloped, check_counters},
};
use serde::{Deserialize, Serialize};

use super::lease::Mandate;
use crate::catalog::check_term;

const LEASE: &str = "lease";
/// How many times in a term the holder writes.
const BEATS_A_TERM: u32 = 4;
/// A write that hangs does not hold up the next, up to this many.
const MAX_BEATS_IN_FLIGHT: usize = 4;
const RELEASE_ATTEMPTS: usize = 4;

/// The collections that a writer has open, each with a number that changes when its files do.
pub type InUse = BTreeMap<CollectionId, u64>;

#[derive(Clone, Serialize, Deserialize)]
pub struct LeaseRecord {
    /// Raised by each new holder.
    pub ballot: u64,
    /// Drawn by each new holder.
    holder: u64,
    /// When the holder began this write, in nanoseconds of its own clock. Only it can use that.
    written_at: u64,
    pub term: Duration,
    /// The holder answers nothing any more.
    pub is_released: bool,
    pub in_use: InUse,
}

impl Enveloped for LeaseRecord {
    const MAGIC: [u8; 8] = *b"ESKRLEAS";
    const FORMAT: u32 = 1;

    fn check(&self) -> Result<()> {
        check_counters([self.ballot]).and(check_term(self.term))
    }
}

/// One version of the object.
#[derive(Clone, Default)]
pub struct Sighting {
    /// `None` if there is no object.
    pub tag: Option<Tag>,
    /// `None` also if it is damaged.
    pub record: Option<LeaseRecord>,
}

impl Sighting {
    pub async fn take(store: &Bucket<impl Env>) -> Result<Self> {
        let (bytes, tag) = store.get(LEASE).await?.unzip();
        Ok(Self { tag, record: bytes.and_then(|it| LeaseRecord::unseal(&it, LEASE).ok()) })
    }
}

/// For `verify`.
pub async fn check_lease(env: &impl Env, store: &Remote) -> Result<()> {
    let found = store.on(env).get(LEASE).await?;
    found.map_or(Ok(()), |(bytes, _)| LeaseRecord::unseal(&bytes, store.locate(LEASE)).map(drop))
}

/// The holder's side.
pub struct Heartbeat<E> {
    env: E,
    store: Bucket<E>,
    /// The latest version of ours that is known.
    last: RefCell<(LeaseRecord, Tag)>,
    held_until: Arc<AtomicU64>,
    pub in_use: RefCell<InUse>,
    in_flight: Cell<usize>,
    is_over: Cell<bool>,
}

impl<E: Env> Heartbeat<E> {
    /// Replaces the version that was `seen`. `None` if another was quicker.
    pub async fn bid(
        env: &E,
        store: &Bucket<E>,
        seen: &Sighting,
        (ballot, term): (u64, Duration),
    ) -> Result<Option<Rc<Self>>> {
        let (holder, written_at) = (env.random(), env.monotonic_clock().as_nanos() as u64);
        let in_use = InUse::new();
        let record = LeaseRecord { ballot, holder, written_at, term, is_released: false, in_use };
        let Some(last) = write(store, seen.tag.as_ref(), record).await? else { return Ok(None) };
        let heartbeat = Self {
            env: env.clone(),
            store: store.clone(),
            last: last.clone().into(),
            held_until: Arc::default(),
            in_use: RefCell::default(),
            in_flight: 0.into(),
            is_over: false.into(),
        };
        heartbeat.note(last);
        Ok(Some(Rc::new(heartbeat)))
    }

    pub fn mandate(&self) -> Mandate {
        Mandate { ballot: self.last.borrow().0.ballot, held_until: Arc::clone(&self.held_until) }
    }

    /// Whether another has the lease now, or this holder has stopped.
    pub fn is_over(&self) -> bool {
        self.is_over.get()
    }

    /// Keeps the lease for as long as the daemon `is_fit` to write.
    pub async fn run(self: Rc<Self>, is_fit: Rc<dyn Fn() -> bool>) {
        let (period, mut has_waited) = (self.last.borrow().0.term / BEATS_A_TERM, false);
        loop {
            self.env.sleep(period).await;
            if self.is_over() {
                return;
            }
            // A write that is merely slow gets a second period, since only one of two can succeed.
            has_waited = self.in_flight.get() > 0 && !has_waited;
            if is_fit() && !has_waited && self.in_flight.get() < MAX_BEATS_IN_FLIGHT {
                self.in_flight.update(|count| count + 1);
                self.env.spawn(Rc::clone(&self).beat());
            }
        }
    }

    /// The lease lapses by itself.
    pub fn stop(&self) {
        self.is_over.set(true);
    }

    /// Spares the standbys their wait. Only for a holder that answers nothing any more.
    pub async fn release(&self) -> Result<()> {
        self.stop();
        for _ in 0..RELEASE_ATTEMPTS {
            let (record, tag) = self.last.borrow().clone();
            let record = LeaseRecord { is_released: true, ..record };
            match write(&self.store, Some(&tag), record).await? {
                Some(found) if !found.0.is_released => self.note(found),
                _ => return Ok(()),
            }
        }
        Err(ErrorCode::StoreUnavailable
            .with(format!("{} was not written", self.store.locate(LEASE))))
    }

    async fn beat(self: Rc<Self>) {
        let (record, tag) = self.last.borrow().clone();
        let written_at = (self.env.monotonic_clock().as_nanos() as u64).max(record.written_at + 1);
        let record = LeaseRecord { written_at, in_use: self.in_use.borrow().clone(), ..record };
        // The lease may have been released since this task was spawned.
        if !self.is_over() {
            match write(&self.store, Some(&tag), record).await {
                Ok(Some(found)) => self.note(found),
                Ok(None) => self.stop(),
                Err(error) => tracing::debug!(%error, "cannot renew the lease; will retry"),
            }
        }
        self.in_flight.update(|count| count - 1);
    }

    /// Answers may come in any order.
    fn note(&self, (record, tag): (LeaseRecord, Tag)) {
        let ends_at = record.written_at + (record.term / 10 * 9).as_nanos() as u64;
        self.held_until.fetch_max(ends_at, Relaxed);
        if record.written_at > self.last.borrow().0.written_at {
            self.last.replace((record, tag));
        }
    }
}

/// Gives the version that the store has afterwards, if that is of the same holder.
async fn write(
    store: &Bucket<impl Env>,
    expected: Option<&Tag>,
    record: LeaseRecord,
) -> Result<Option<(LeaseRecord, Tag)>> {
    if let Ok(Some(tag)) = store.put(LEASE, expected, record.seal().into()).await {
        return Ok(Some((record, tag)));
    }
    let Sighting { tag, record: found } = Sighting::take(store).await?;
    Ok(found.filter(|found| found.holder == record.holder).zip(tag))
}
