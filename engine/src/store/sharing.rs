//! A daemon's standing with its store, which all cores share.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use esker_config::Config;
use esker_io::{Cache, Env, Remote, Store};
use esker_model::{CollectionId, CollectionName, Error, ErrorCode, Result, Role, StoreStatus};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    MAX_ROUNDS, PARALLEL_REQUESTS,
    access::Access,
    heartbeat::InUse,
    holdings::clear_strays,
    identity::Identity,
    journal::{Journal, Tail},
    lease::{Lease, Mandate, has_stopped},
    place::{COLLECTIONS, Place, READERS, read_root},
    record::Announcer,
    root_keeper::RootKeeper,
};
use crate::{
    cas::Epochal,
    catalog::{Head, WriterTerm},
    lock::lock,
};

const FOLLOWER: &str = "-follower";
/// The lease names at most this many open collections.
const MAX_IN_USE: usize = 1024;

/// The role in which a host is opened.
pub enum Start {
    Follower,
    Writer,
    /// A standby that has won the lease.
    Elected(Mandate),
}

/// What the instances of one collection pass on to each other.
#[derive(Default)]
pub struct Handoff {
    /// A number is never drawn twice in one epoch: a delete of its first set could come late.
    sequence: AtomicU64,
    /// The version of the last catalog that an instance has swapped in.
    pub published: AtomicU64,
    /// A chunk may still be on its way to the end of the log.
    pub needs_fence: AtomicBool,
    /// An instance may still swap the catalog, and would take another's swap for a successor's.
    pub has_instance: AtomicBool,
    /// Held while the writer makes the collection its own.
    pub claiming: tokio::sync::Mutex<()>,
    pub retained_bytes: AtomicU64,
}

impl Handoff {
    pub fn next_sequence(&self, above: u64) -> u64 {
        self.sequence.fetch_max(above, Relaxed);
        self.sequence.fetch_add(1, Relaxed) + 1
    }

    pub fn last_sequence(&self) -> u64 {
        self.sequence.load(Relaxed)
    }
}

pub struct Sharing {
    pub remote: Remote,
    pub cache: Arc<Cache>,
    pub follows: bool,
    pub is_standby: bool,
    /// The address that the root gives for its writer.
    writer: Mutex<Option<String>>,
    pub(crate) data: PathBuf,
    pub(crate) identity: Identity,
    is_announced: bool,
    pub(crate) term: u64,
    /// A follower has none.
    pub(crate) lease: Option<Lease>,
    pub(crate) journal: Option<Arc<Journal>>,
    /// Only a follower uses it.
    pub(crate) tail: Tail,
    /// The lease of the writer before this one.
    pub(crate) earlier_lease: Duration,
    superseded: OnceLock<Error>,
    pub is_stopping: AtomicBool,
    /// Why the root could not be read, until it can again.
    pub trouble: Mutex<Option<Error>>,
    handoffs: Mutex<BTreeMap<CollectionId, Arc<Handoff>>>,
    /// Closed collections that have left something to delete.
    pub unswept: Mutex<BTreeSet<CollectionId>>,
    /// Closed collections whose WALs may hold commits that the store lacks.
    pub unrecovered: Mutex<BTreeMap<CollectionId, CollectionName>>,
}

impl Sharing {
    /// Gives the root too, which a writer has swapped to its new epoch.
    pub async fn open(
        env: &impl Env,
        data: &Path,
        config: &Config,
        (Access { remote, cache }, start): (Access, Start),
    ) -> Result<(Self, RootKeeper)> {
        let settings = &config.store;
        let mut sharing = Self {
            remote,
            cache,
            follows: matches!(start, Start::Follower),
            is_standby: settings.standby,
            writer: Mutex::default(),
            data: data.to_owned(),
            identity: Identity::read_or_make(env, data).await?,
            is_announced: !settings.unannounced,
            term: 0,
            lease: None,
            journal: None,
            tail: Tail::default(),
            earlier_lease: Duration::ZERO,
            superseded: OnceLock::new(),
            is_stopping: false.into(),
            trouble: Mutex::default(),
            handoffs: Mutex::default(),
            unswept: Mutex::default(),
            unrecovered: Mutex::default(),
        };
        let mut keeper = RootKeeper::default();
        let mandate = if let Start::Elected(mandate) = start { Some(mandate) } else { None };
        let ballot = mandate.as_ref().map(|it| it.ballot);
        match sharing.follows {
            true => keeper.root = read_root(env, &sharing.remote, &[]).await?,
            false => keeper = sharing.claim_root(env, config, ballot).await?,
        }
        let root = &keeper.root;
        sharing.note_writer(&root.head);
        if !sharing.follows {
            let epoch = root.head.epoch;
            sharing.journal = Some(Journal::new(&sharing.remote, epoch).into());
            sharing.lease = Some(Lease::new(&sharing.remote, epoch, settings.lease, mandate));
            lock(&sharing.unrecovered).extend(root.collections().map(|it| (it.id, it.name)));
        }
        clear_strays(env, &sharing.cache, root).await;
        // A standby's other host may still be using its records.
        if sharing.is_announced && !sharing.is_standby {
            sharing.reclaim_records(env).await?;
        }
        if let Some(reader) =
            settings.reader_id.as_ref().filter(|&it| *it != sharing.identity.reader)
        {
            sharing.identity.reader = reader.clone();
            sharing.identity.write(env, data).await?;
        }
        Ok((sharing, keeper))
    }

    pub fn note_writer(&self, head: &Head) {
        *lock(&self.writer) = head.term.as_ref().and_then(|term| term.address.clone());
    }

    /// A writer that has been replaced does not know by whom.
    pub fn writer(&self) -> Option<String> {
        lock(&self.writer).clone().filter(|_| self.superseded.get().is_none())
    }

    pub fn role(&self) -> Role {
        match self.superseded.get() {
            _ if self.follows => Role::Follower,
            Some(_) => Role::Superseded,
            None => Role::Writer,
        }
    }

    /// Whether it has heard of a successor, as opposed to having stopped.
    pub fn is_superseded(&self) -> bool {
        self.superseded.get().is_some_and(|it| it.code() == ErrorCode::WriterSuperseded)
    }

    pub fn in_use(&self) -> InUse {
        let handoffs = lock(&self.handoffs);
        let open = handoffs.iter().filter(|(_, handoff)| handoff.has_instance.load(Relaxed));
        open.map(|(&id, it)| (id, it.published.load(Relaxed))).take(MAX_IN_USE).collect()
    }

    /// Of a writer.
    pub fn journal(&self) -> &Arc<Journal> {
        self.journal.as_ref().expect("a writer has one")
    }

    /// For an erasure.
    pub async fn purge_journal(&self, env: &impl Env) -> Result<()> {
        self.check_writer()?;
        self.journal().purge(env).await.inspect_err(|error| self.heed(error))
    }

    pub fn term(&self) -> u64 {
        self.term
    }

    pub fn place<E: Env>(&self, env: &E, id: CollectionId) -> Place<E> {
        Place::new(env, &self.remote, id)
    }

    pub fn handoff(&self, id: CollectionId) -> Arc<Handoff> {
        Arc::clone(lock(&self.handoffs).entry(id).or_default())
    }

    /// For a collection that is gone for good.
    pub fn forget(&self, id: CollectionId) {
        lock(&self.handoffs).remove(&id);
    }

    /// `None` for a reader that keeps no record.
    pub fn announcer<E: Env>(&self, env: &E, place: &Place<E>) -> Option<Announcer<E>> {
        Some(Announcer::new(env, &place.readers, self.record_name()?, self.identity.nonce))
    }

    #[inline]
    pub fn check_writer(&self) -> Result<()> {
        if self.follows {
            let at = self.writer().map(|address| format!(", at {address}")).unwrap_or_default();
            return Err(ErrorCode::ReadOnly
                .with(format!("this daemon is a follower; write to the store's writer{at}")));
        }
        self.superseded.get().map_or(Ok(()), |reason| Err(reason.clone()))
    }

    #[inline]
    pub fn holds_lease_at(&self, moment: Duration) -> bool {
        self.superseded.get().is_none() && self.lease.as_ref().is_some_and(|it| it.covers(moment))
    }

    pub async fn confirm_lease(&self, env: &impl Env) -> Result<()> {
        self.own_lease()?.confirm(env).await.inspect_err(|error| self.heed(error))
    }

    pub async fn renew_lease(&self, env: &impl Env) -> Result<()> {
        self.own_lease()?.renew(env).await.inspect_err(|error| self.heed(error))
    }

    /// For a writer that opens no collection again.
    pub async fn give_up_lease(&self, env: &impl Env) {
        let Some(lease) = &self.lease else { return };
        self.superseded.get_or_init(|| ErrorCode::Unavailable.with("the daemon is stopping"));
        if let Err(error) = lease.release(env).await {
            tracing::warn!(%error, "the next writer will have to wait out the lease");
        }
    }

    pub fn has_instances(&self) -> bool {
        lock(&self.handoffs).values().any(|handoff| handoff.has_instance.load(Relaxed))
    }

    /// If `error` tells of a successor, this daemon publishes nothing from now on.
    pub fn heed(&self, error: &Error) {
        if error.code() == ErrorCode::WriterSuperseded && self.superseded.set(error.clone()).is_ok()
        {
            tracing::error!(%error, "another writer has taken over");
        }
    }

    /// `now` is by [`Env::monotonic_clock`].
    pub fn status(&self, now: Duration) -> StoreStatus {
        let retained = |handoff: &Arc<Handoff>| handoff.retained_bytes.load(Relaxed);
        StoreStatus {
            url: self.remote.url().clone(),
            role: self.role(),
            writer: self.writer(),
            standby: self.is_standby,
            holds_lease: self.holds_lease_at(now),
            reader: self.record_name(),
            requests: self.remote.requests(),
            cache_bytes: self.cache.used_bytes(),
            cache_budget: self.cache.limit_bytes(),
            retained_bytes: lock(&self.handoffs).values().map(retained).sum(),
            unrecovered_collections: lock(&self.unrecovered).len(),
            error: lock(&self.trouble).as_ref().map(ToString::to_string),
        }
    }

    fn own_lease(&self) -> Result<&Lease> {
        self.check_writer().map(|()| self.lease.as_ref().expect("a writer has one"))
    }

    pub(crate) fn has_fenced(&self, term: u64) -> bool {
        self.identity.fenced_term == term
    }

    fn record_name(&self) -> Option<String> {
        let suffix = if self.follows { FOLLOWER } else { "" };
        self.is_announced.then(|| format!("{}{suffix}", self.identity.reader))
    }

    /// Raises the epoch. A data directory that is not the last writer's begins a new term.
    async fn claim_root(
        &mut self,
        env: &impl Env,
        config: &Config,
        ballot: Option<u64>,
    ) -> Result<RootKeeper> {
        let settings = &config.store;
        let (store, url) = (Store::Shared(self.remote.on(env)), self.remote.url().clone());
        let invalid = |why: String| Err(ErrorCode::InvalidArgument.with(why));
        let mut first_seen = None;
        // A standby has done that when it joined.
        if ballot.is_none() {
            self.remote.on(env).probe().await?;
        }
        for _ in 0..MAX_ROUNDS {
            let found = RootKeeper::read(&store, &[]).await?;
            let is_new = found.is_none();
            let mut keeper = found.unwrap_or_default();
            let root = &mut keeper.root.head;
            let mut term = root.term.take().unwrap_or_default();
            let may_replace = match (ballot, term.ballot) {
                (None, _) => settings.take_over,
                (Some(ours), Some(theirs)) => ours > theirs,
                (Some(_), None) => !is_new && has_stopped(env, &self.remote, root.epoch).await?,
            };
            let claims = &mut self.identity.claims;
            let own = claims.iter().position(|&claim| claim == term.claim);
            let other_store = self.identity.store.as_ref().filter(|&it| is_new || *it != url);
            // A writer that started meanwhile has as good a right, and must not be thrown out again.
            let is_outrun = *first_seen.get_or_insert(root.epoch) != root.epoch;
            match (own, other_store) {
                (Some(index), _) => drop(claims.drain(..index)),
                (None, Some(other)) => {
                    return invalid(format!(
                        "{} has been the writer of {other}, and {url} does not know it: check the \
                         URL, or give a new data directory",
                        self.data.display()
                    ));
                }
                _ if !is_new && term.since == 0 => {
                    return invalid(format!(
                        "{url} is a backup: `esker restore` it to a store of its own"
                    ));
                }
                _ if !is_new && (!may_replace || is_outrun) => {
                    return Err(ErrorCode::WriterSuperseded.with(format!(
                        "{url} has another writer, of epoch {}: add --follow or --standby to read it, or \
                         --take-over to replace that writer",
                        root.epoch
                    )));
                }
                _ => term.since = root.epoch + 1,
            }
            if is_new && !self.remote.child(COLLECTIONS).on(env).list().await?.is_empty() {
                return Err(Error::corruption(
                    store.locate(Head::NAME),
                    0,
                    "the object is missing",
                ));
            }
            let claim = env.random().max(1);
            claims.push(claim);
            self.identity.write(env, &self.data).await?;
            (self.term, root.epoch) = (term.since, root.epoch + 1);
            let is_waited_out = term.since == 1
                || self.has_fenced(term.since)
                || term.is_leased && (ballot.is_some() || own.is_some());
            self.earlier_lease = match is_waited_out {
                true => Duration::ZERO,
                false => term.lease.unwrap_or(settings.lease),
            };
            let lease = Some(settings.lease.max(self.earlier_lease));
            let (is_leased, address) =
                (is_waited_out && ballot.is_some(), settings.advertise.clone());
            root.term = Some(WriterTerm { claim, lease, ballot, is_leased, address, ..term });
            match keeper.swap(env, &store, config.collections.head_bytes).await {
                Ok(()) => {
                    (self.identity.store, self.identity.claims) = (Some(url), vec![claim]);
                    return self.identity.write(env, &self.data).await.map(|()| keeper);
                }
                Err(error) if error.code() == ErrorCode::WriterSuperseded => {}
                Err(error) => return Err(error),
            }
        }
        Err(ErrorCode::Unavailable.with(format!("the root of {url} keeps changing")))
    }

    /// Withdraws the records that a crash has left, in either role.
    pub(crate) async fn reclaim_records(&self, env: &impl Env) -> Result<()> {
        let Identity { reader, nonce, .. } = &self.identity;
        let readers = self.remote.child(READERS).on(env);
        let is_ours = |path: &String| {
            let name = path.split_once('/').map_or("", |it| it.1);
            name == reader || name.strip_suffix(FOLLOWER) == Some(reader)
        };
        let paths = readers.list().await?.into_iter().map(|listed| listed.name).filter(is_ours);
        let reclaim = |path| Announcer::new(env, &readers, path, *nonce).reclaim();
        stream::iter(paths).map(reclaim).buffered(PARALLEL_REQUESTS).try_collect().await
    }
}
