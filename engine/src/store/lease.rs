//! The writer's lease: for how long it may answer from its own state without asking the store.
//!
//! A successor raises the epoch in the root, and then waits out the lease that the root records. So
//! a writer that has seen its own epoch there has no successor until a lease after it began to look.
//! A standby that writes needs the [lease of the standbys](super::heartbeat) as well.
//! The clocks of the two need not agree, but neither may run a tenth faster than the other.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use esker_io::{Env, Remote};
use esker_model::{Result, envelope::Enveloped};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::place::read_head;
use crate::{
    cas::{Epochal, superseded},
    catalog::Head,
};

const RELEASE: &str = "released";
/// How often a successor looks for its predecessor's release.
const RELEASE_CHECK: Duration = Duration::from_millis(100);

/// A writer's word that it answers nothing any more. It stays true, however late it arrives.
#[derive(Serialize, Deserialize)]
struct Release {
    epoch: u64,
}

impl Enveloped for Release {
    const MAGIC: [u8; 8] = *b"ESKRSTOP";
    const FORMAT: u32 = 1;
}

/// What a standby has won.
#[derive(Clone)]
pub struct Mandate {
    pub ballot: u64,
    /// In nanoseconds of [`Env::monotonic_clock`].
    pub held_until: Arc<AtomicU64>,
}

pub struct Lease {
    store: Remote,
    epoch: u64,
    term: Duration,
    pub mandate: Option<Mandate>,
    /// In nanoseconds of [`Env::monotonic_clock`].
    ends_at: AtomicU64,
    /// When the last look at the root began that found no successor.
    confirmed_at: AtomicU64,
    /// Requests that find the lease lapsed share one look at the root.
    confirming: Mutex<()>,
}

impl Lease {
    /// It covers nothing until it is renewed.
    pub fn new(store: &Remote, epoch: u64, term: Duration, mandate: Option<Mandate>) -> Self {
        let (store, ends_at, confirmed_at) = (store.clone(), 0.into(), 0.into());
        Self { store, epoch, term, mandate, ends_at, confirmed_at, confirming: Mutex::new(()) }
    }

    #[inline]
    pub fn covers(&self, moment: Duration) -> bool {
        is_before(moment, &self.ends_at)
            && self.mandate.as_ref().is_none_or(|it| is_before(moment, &it.held_until))
    }

    pub async fn renew(&self, env: &impl Env) -> Result<()> {
        let began = env.monotonic_clock();
        let root = read_head(env, &self.store).await?;
        if root.epoch > self.epoch {
            return Err(superseded(&self.store.locate(Head::NAME), root.epoch, self.epoch));
        }
        self.ends_at.fetch_max((began + self.term / 10 * 9).as_nanos() as u64, Relaxed);
        self.confirmed_at.fetch_max(began.as_nanos() as u64, Relaxed);
        Ok(())
    }

    /// Returns when no successor can have begun before the call, however slow the store is.
    pub async fn confirm(&self, env: &impl Env) -> Result<()> {
        let asked_at = env.monotonic_clock();
        if self.covers(asked_at) {
            return Ok(());
        }
        let _turn = self.confirming.lock().await;
        if self.covers(asked_at) || is_before(asked_at, &self.confirmed_at) {
            return Ok(());
        }
        self.renew(env).await
    }

    /// Spares a successor the wait. Only for a writer that has waited out its own predecessor.
    pub async fn release(&self, env: &impl Env) -> Result<()> {
        let store = self.store.on(env);
        let (found, tag) = store.get(RELEASE).await?.unzip();
        if found.as_deref().and_then(released_epoch) < Some(self.epoch) {
            store.put(RELEASE, tag.as_ref(), Release { epoch: self.epoch }.seal().into()).await?;
        }
        Ok(())
    }

    /// For a writer that has raised the epoch in the root, where its predecessor had `term`.
    pub async fn await_predecessor(&self, env: &impl Env, term: Duration) -> Result<()> {
        let ends_at = env.monotonic_clock() + term;
        while let Some(left) = ends_at.checked_sub(env.monotonic_clock()) {
            if has_stopped(env, &self.store, self.epoch - 1).await == Ok(true) {
                break;
            }
            env.sleep(left.clamp(Duration::from_millis(1), RELEASE_CHECK)).await;
        }
        self.renew(env).await
    }
}

/// Whether the writer of `epoch` has said so.
pub async fn has_stopped(env: &impl Env, store: &Remote, epoch: u64) -> Result<bool> {
    let found = store.on(env).get(RELEASE).await?;
    Ok(found.and_then(|(bytes, _)| released_epoch(&bytes)) == Some(epoch))
}

#[inline]
fn is_before(moment: Duration, nanos: &AtomicU64) -> bool {
    moment < Duration::from_nanos(nanos.load(Relaxed))
}

/// For `verify`.
pub async fn check_release(env: &impl Env, store: &Remote) -> Result<()> {
    let found = store.on(env).get(RELEASE).await?;
    found.map_or(Ok(()), |(bytes, _)| Release::unseal(&bytes, store.locate(RELEASE)).map(drop))
}

/// A release that is damaged only costs its reader the wait.
fn released_epoch(bytes: &[u8]) -> Option<u64> {
    Release::unseal(bytes, RELEASE).ok().map(|release| release.epoch)
}
