//! Decides whether a standby writes or follows. It opens a new [`Host`] for each change of role.
//!
//! Winning the lease only says when to try. What keeps two writers apart is the same as in any
//! takeover: the epoch in the root, and the fences.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use esker_config::Config;
use esker_io::Env;
use esker_model::{ErrorCode, Result};

use super::silence::Silence;
use crate::{
    backoff::backoff,
    catalog::Head,
    host::{Host, Warmer},
    store::{
        Access, Heartbeat, Identity, Layout, Sharing, Sighting, Start, has_stopped, read_head,
    },
};

/// A standby reads the lease at least this many times in a term.
const POLLS_A_TERM: u32 = 10;
/// How often a writer looks whether it still is one. That takes no request.
const ROLE_CHECK: Duration = Duration::from_millis(50);

pub struct Election<E> {
    env: E,
    data: PathBuf,
    config: Config,
    cores: usize,
    access: Access,
    is_fit: Rc<dyn Fn() -> bool>,
    heartbeat: Option<Rc<Heartbeat<E>>>,
    silence: Silence,
    /// After it has failed to take over, the other standbys go first.
    abstains_until: Duration,
    /// Whether the data directory may have the WALs of a term of its own.
    has_wals: bool,
    has_warned: bool,
}

impl<E: Env> Election<E> {
    /// The directory must exist, and the caller must see to it that no other process uses it. The
    /// lease is renewed only while the daemon `is_fit`.
    pub async fn join(
        env: &E,
        data: &Path,
        (config, cores): (Config, usize),
        is_fit: impl Fn() -> bool + 'static,
    ) -> Result<Self> {
        let access = Access::open(env, data, &config).await?.expect("a standby has a store");
        access.remote.on(env).probe().await?;
        Ok(Self {
            env: env.clone(),
            data: data.to_owned(),
            config,
            cores,
            access,
            is_fit: Rc::new(is_fit),
            heartbeat: None,
            silence: Silence::default(),
            abstains_until: Duration::ZERO,
            has_wals: true,
            has_warned: false,
        })
    }

    /// The host to begin with. It waits only for a store whose first writer is still making it.
    pub async fn first(&mut self) -> Result<Host> {
        loop {
            let (began, mut opened) = (self.env.uptime(), None);
            let (seen, head) = (self.observe().await?, self.head().await?);
            if self.try_to_win(&seen, head.as_ref()).await? {
                opened = Some(self.lead().await);
                opened.take_if(|it| {
                    it.as_ref().is_err_and(|it| it.code() == ErrorCode::WriterSuperseded)
                });
            } else if head.is_some() {
                opened = Some(self.open(Start::Follower).await);
            }
            if let Some(host) = opened.transpose()? {
                return host.sharing().reclaim_records(&self.env).await.map(|()| host);
            }
            self.env.sleep_until(began + self.poll_interval(&seen)).await;
        }
    }

    /// Returns when the role changes. `present` must be the only host that still runs. It may serve
    /// until then, and must have stopped before the new one starts.
    pub async fn next(&mut self, present: &Arc<Host>) -> Host {
        match present.follows() {
            true => self.await_promotion(present).await,
            false => self.await_demotion(present.sharing()).await,
        }
    }

    /// Lets another standby take over at once. No host of this daemon may answer any more.
    pub async fn leave(&mut self) {
        if let Some(heartbeat) = self.heartbeat.take()
            && let Err(error) = heartbeat.release().await
        {
            tracing::warn!(%error, "the next writer will have to wait out the lease");
        }
    }

    async fn await_promotion(&mut self, present: &Arc<Host>) -> Host {
        let warmer = Warmer::start(&self.env, present);
        self.silence = Silence::default();
        loop {
            let began = self.env.uptime();
            self.config = present.config().clone();
            let (mut seen, mut rest) = (Sighting::default(), Duration::ZERO);
            let won = async {
                seen = self.observe().await?;
                seen.record.iter().for_each(|record| warmer.want(&record.in_use));
                self.delete_outdated_wals().await?;
                if !self.is_vacant(&seen, None) || self.env.uptime() < self.abstains_until {
                    return Ok(false);
                }
                // Beside a writer that is no standby, the lease stays vacant for good.
                rest = self.config.store.lease / POLLS_A_TERM * 2;
                let head = self.head().await?;
                self.try_to_win(&seen, head.as_ref()).await
            };
            match won.await {
                Ok(true) => {
                    warmer.pause(true).await;
                    match self.lead().await {
                        Ok(host) => return host,
                        Err(error) => tracing::error!(%error, "cannot take over"),
                    }
                    self.abstains_until = self.env.uptime() + self.config.store.lease;
                    warmer.pause(false).await;
                }
                Ok(false) => {}
                Err(error) => tracing::debug!(%error, "cannot watch the lease; will retry"),
            }
            // The look that finds the lease lapsed comes as soon as it can.
            let left = self
                .term_of(&seen, None)
                .checked_sub(self.silence.length())
                .filter(|it| !it.is_zero());
            let lapses_at = left.map_or(Duration::MAX, |left| self.env.uptime() + left);
            self.env.sleep_until(lapses_at.min(began + self.poll_interval(&seen).max(rest))).await;
        }
    }

    async fn await_demotion(&mut self, sharing: &Sharing) -> Host {
        let heartbeat = Rc::clone(self.heartbeat.as_ref().expect("a writer has one"));
        while !sharing.is_superseded() {
            heartbeat.in_use.replace(sharing.in_use());
            if heartbeat.is_over() {
                sharing.heed(&ErrorCode::WriterSuperseded.with("another standby has the lease"));
            }
            self.env.sleep(ROLE_CHECK).await;
        }
        heartbeat.stop();
        self.heartbeat = None;
        let mut failures = 0;
        loop {
            match self.open(Start::Follower).await {
                Ok(host) => return host,
                Err(error) if failures == 0 => tracing::warn!(%error, "cannot follow; will retry"),
                Err(_) => {}
            }
            failures += 1;
            self.env.sleep(backoff(failures)).await;
        }
    }

    /// Reads the lease, and counts for how long it has stood still while the store has worked.
    async fn observe(&mut self) -> Result<Sighting> {
        let store = self.access.remote.on(&self.env);
        let observed = async {
            let seen = Sighting::take(&store).await?;
            let term = self.term_of(&seen, None);
            self.silence.note(&seen, self.env.monotonic_clock(), term);
            // The holder is not to blame if the store takes no writes.
            if self.silence.is_probe_due(term) {
                store.try_writing().await?;
            }
            Ok(seen)
        };
        observed.await.inspect_err(|_| self.silence = Silence::default())
    }

    /// Bids for the lease if its holder can answer no more, and the store's writer is a standby or
    /// has stopped.
    async fn try_to_win(&mut self, seen: &Sighting, head: Option<&Head>) -> Result<bool> {
        let (env, data, access) = (&self.env, &self.data, &self.access);
        let claims = Identity::read_or_make(env, data).await?.claims;
        let term = head.and_then(|head| head.term.as_ref());
        let ballot = term.and_then(|term| term.ballot);
        let is_own = term.is_some_and(|term| claims.contains(&term.claim));
        // This process has the data directory, so the one that held the lease from there has ended.
        let was_own =
            is_own && ballot.is_some() && seen.record.as_ref().map(|it| it.ballot) == ballot;
        let is_unused = seen.tag.is_none() && ballot.is_none();
        if !(was_own || is_unused || self.is_vacant(seen, head)) || !(self.is_fit)() {
            return Ok(false);
        }
        if let Some(head) = head.filter(|_| ballot.is_none() && !is_own)
            && !has_stopped(env, &access.remote, head.epoch).await?
        {
            if !std::mem::replace(&mut self.has_warned, true) {
                tracing::warn!(
                    "the writer is no standby, and is replaced only if it stops cleanly"
                );
            }
            return Ok(false);
        }
        let ballot = seen.record.as_ref().map(|it| it.ballot).max(ballot).unwrap_or(0) + 1;
        let (store, terms) = (access.remote.on(env), (ballot, self.config.store.lease));
        self.silence = Silence::default();
        self.heartbeat = Heartbeat::bid(env, &store, seen, terms).await?;
        if let Some(heartbeat) = &self.heartbeat {
            self.env.spawn(Rc::clone(heartbeat).run(Rc::clone(&self.is_fit)));
        }
        Ok(self.heartbeat.is_some())
    }

    /// For the holder of the lease. It gives that up if it fails.
    async fn lead(&mut self) -> Result<Host> {
        let mandate = self.heartbeat.as_ref().expect("it has won").mandate();
        self.has_wals = true;
        let opened = self.open(Start::Elected(mandate)).await;
        if opened.is_err() {
            self.leave().await;
        }
        opened
    }

    async fn open(&self, start: Start) -> Result<Host> {
        let store = Some((self.access.clone(), start));
        Host::open_with(&self.env, &self.data, (self.config.clone(), self.cores), store).await
    }

    /// They would keep what is erased later. Nobody reads them once the root has another's claim.
    async fn delete_outdated_wals(&mut self) -> Result<()> {
        if !self.has_wals {
            return Ok(());
        }
        let claim = self.head().await?.and_then(|head| head.term).map(|term| term.claim);
        let claims = Identity::read_or_make(&self.env, &self.data).await?.claims;
        if claim.is_some_and(|claim| !claims.contains(&claim)) {
            let layout = Layout::new(&self.data, Some(self.access.remote.clone()));
            for id in layout.stored_ids(&self.env).await? {
                self.env.remove_dir(&layout.wal(id)).await?;
            }
            self.has_wals = false;
        }
        Ok(())
    }

    async fn head(&self) -> Result<Option<Head>> {
        match read_head(&self.env, &self.access.remote).await {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            head => head.map(Some),
        }
    }

    fn is_vacant(&self, seen: &Sighting, head: Option<&Head>) -> bool {
        seen.record.as_ref().is_some_and(|record| record.is_released)
            || self.silence.length() >= self.term_of(seen, head)
    }

    /// The holder's setting counts. The root has it too, in case the object is lost or damaged.
    fn term_of(&self, seen: &Sighting, head: Option<&Head>) -> Duration {
        let recorded = || head?.term.as_ref()?.lease;
        seen.record.as_ref().map(|it| it.term).or_else(recorded).unwrap_or(self.config.store.lease)
    }

    fn poll_interval(&self, seen: &Sighting) -> Duration {
        self.config.store.poll_interval.min(self.term_of(seen, None) / POLLS_A_TERM)
    }
}
