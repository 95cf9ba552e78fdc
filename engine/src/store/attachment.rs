//! One instance of a collection in a shared store: its catalog swaps, its record and its deletions.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use esker_io::{Env, Lane};
use esker_model::{Durability, ErrorCode, Replication, Result};
use tokio::sync::Mutex;

use super::{
    Sharing, Shipper,
    claim::Claim,
    holdings::{Holdings, clear_copies, too_large},
    parse_set_name,
    place::Place,
    record::{Announcer, Versions},
    sharing::Standing,
    state::{Phase, Retired, retire},
    survey::Survey,
};
use crate::{
    collection::{Catalog, CatalogKeeper, Chore, Context, Layers},
    fenced::Fence,
    lock,
    names::not_found,
    upkeep::backoff,
};

/// How often the writer looks after its copies and its record.
const ROUND: Duration = Duration::from_millis(250);
/// While readers keep it from deleting, it reads their records less and less often, down to this.
const LONGEST_REST: Duration = Duration::from_secs(4);
/// A swap in doubt is given up after this many attempts, once its collection has ended.
const LAST_ATTEMPTS: u32 = 3;
/// How long the reads of a dropped collection may go on under its record.
const LAST_READS: Duration = Duration::from_mins(1);

pub struct Attachment<E> {
    context: Rc<Context<E>>,
    sharing: Arc<Sharing>,
    pub(super) standing: Arc<Standing>,
    pub(super) place: Place<E>,
    pub holdings: Holdings<E>,
    /// Also held by whoever deletes.
    pub(super) announcer: Mutex<Option<Announcer<E>>>,
    is_swap_in_doubt: Cell<bool>,
    is_sweep_due: Cell<bool>,
    /// The entries that the next version can do without.
    swept: RefCell<Vec<Retired>>,
}

impl<E: Env> Attachment<E> {
    /// Gives the catalog to start from, which is announced, and for a writer its own.
    pub async fn open(
        context: &Rc<Context<E>>,
        sharing: &Arc<Sharing>,
    ) -> Result<(Self, Fence, Catalog)> {
        let (env, id) = (&context.env, context.info.id);
        let place = sharing.place(env, id);
        let announcer = sharing.announcer(env, &place);
        let attachment = Self {
            context: Rc::clone(context),
            sharing: Arc::clone(sharing),
            standing: sharing.standing(id),
            holdings: Holdings::new(env, &place, &sharing.cache, announcer.is_some()),
            announcer: announcer.into(),
            is_swap_in_doubt: false.into(),
            is_sweep_due: true.into(),
            swept: RefCell::default(),
            place,
        };
        attachment.standing.has_instance.store(true, Relaxed);
        let attached =
            if sharing.follows { attachment.follow().await } else { attachment.claim().await };
        match attached {
            Ok((fence, catalog)) => {
                attachment.holdings.note(&catalog);
                clear_copies(env, &sharing.cache, id, Some(&catalog)).await;
                Ok((attachment, fence, catalog))
            }
            Err(error) => {
                sharing.heed(&error);
                attachment.withdraw(Phase::Open).await;
                Err(error)
            }
        }
    }

    /// Gives `catalog`, or a later one, once its sets are safe to read. See [`Announcer::secure`].
    pub(super) async fn secure(&self, oldest: Option<u64>, catalog: Catalog) -> Result<Catalog> {
        let catalog = match &mut *self.announcer.lock().await {
            Some(announcer) => announcer.secure(&self.place, oldest, catalog).await?,
            None => catalog,
        };
        match catalog.store.phase {
            Phase::Dropped => Err(not_found(&self.context.info.name)),
            _ => Ok(catalog),
        }
    }

    pub fn next_sequence(&self) -> u64 {
        self.standing.next_sequence(0)
    }

    pub fn retained_bytes(&self) -> u64 {
        self.standing.retained_bytes.load(Relaxed)
    }

    pub fn locate_set(&self, name: &str) -> String {
        self.place.sets.locate(name)
    }

    pub async fn upload(&self, name: &str, set: &Arc<esker_index::ExtentSet>) -> Result<()> {
        super::holdings::upload(&self.context.env, &self.place.sets, name, set).await
    }

    /// For a merge, before it starts.
    pub fn check_size(&self, bytes: u64) -> Result<()> {
        match bytes > self.sharing.remote.max_object_bytes() {
            true => Err(too_large(bytes, &self.sharing.remote).context("a merge is refused")),
            false => Ok(()),
        }
    }

    /// Spares a change the wait behind a swap that only the store's return can settle.
    pub fn check_changeable(&self) -> Result<()> {
        self.sharing.check_writer()?;
        let trouble =
            self.context.trouble_with(Chore::Store).filter(|_| self.is_swap_in_doubt.get());
        trouble.map_or(Ok(()), |cause| Err(ErrorCode::StoreUnavailable.with(cause.message())))
    }

    /// Commits wait for the store from before a catalog says `remote`, until after one says `local`.
    pub async fn swap(
        &self,
        fence: &mut Fence,
        previous: &Catalog,
        next: &mut Catalog,
    ) -> Result<()> {
        let set_durability = |durability| {
            self.context.shipper.get().inspect(|shipper| shipper.set_durability(durability));
        };
        if next.store.durability == Durability::Remote {
            set_durability(Durability::Remote);
        }
        let swapped = self.send(fence, previous, next).await;
        if !fence.is_in_doubt() {
            set_durability(if swapped.is_ok() { &*next } else { previous }.store.durability);
            self.context.changed.notify();
        }
        swapped
    }

    /// Followers act on any version that they see, so one that may be in the store is never
    /// replaced by a rival: it is sent again until it is there, or the instance ends.
    async fn send(&self, fence: &mut Fence, previous: &Catalog, next: &mut Catalog) -> Result<()> {
        let context = &*self.context;
        if !context.is_sound() {
            return context.check_open();
        }
        if let Some(shipper) = context.shipper.get() {
            shipper.ship(context).await?;
            shipper.record_in(next);
        }
        next.store.retired.retain(|entry| !self.swept.borrow().contains(entry));
        next.version = self.next_sequence();
        retire(previous, next);
        let mut failures = 0;
        while let Err(error) = fence.swap(&self.place.store(), next).await {
            if error.code() == ErrorCode::WriterSuperseded || !fence.is_in_doubt() {
                return Err(error);
            }
            failures += 1;
            if context.has_ended() && failures >= LAST_ATTEMPTS {
                context.fail(&error);
                return Err(ErrorCode::OutcomeUnknown.with(error.message()));
            }
            self.is_swap_in_doubt.set(true);
            context.report(Chore::Store, &Err::<(), _>(error));
            context.pause(backoff(failures), || false).await;
        }
        self.is_swap_in_doubt.set(false);
        self.holdings.note(next);
        self.is_sweep_due.set(true);
        Ok(())
    }

    /// For a writer that has shipped all of its WAL.
    pub async fn note_recovered(&self, keeper: &CatalogKeeper<E>) -> Result<()> {
        let edit = |catalog: &mut Catalog| {
            catalog.store.has_local_tail = false;
            Ok(())
        };
        keeper.update(edit).await?;
        lock(&self.sharing.unrecovered).remove(&self.place.id);
        Ok(())
    }

    /// The writer's upkeep.
    pub async fn run(self: Rc<Self>, catalog: Rc<CatalogKeeper<E>>, layers: Rc<Layers<E>>) {
        let (context, env) = (&*self.context, &self.context.env);
        let (mut rest, mut retry_at) = (ROUND, Duration::MAX);
        loop {
            context.pause(ROUND, || false).await;
            if context.has_ended() {
                return;
            }
            self.renew_copies(&catalog, &layers).await;
            let has_released = self.holdings.release(&catalog.current()).await;
            let has_news = self.is_sweep_due.get() || has_released;
            if has_news || env.uptime() >= retry_at {
                let outcome = self.sweep(&catalog).await;
                rest = if has_news { ROUND } else { LONGEST_REST.min(2 * rest) };
                retry_at = if outcome == Ok(true) { Duration::MAX } else { env.uptime() + rest };
            }
        }
    }

    /// Deletes what is neither named nor held. False if something has to wait for a reader.
    pub async fn sweep(&self, keeper: &CatalogKeeper<E>) -> Result<bool> {
        let mut announcer = self.announcer.lock().await;
        self.is_sweep_due.set(false);
        let (catalog, epoch) = (keeper.current(), self.context.host.epoch());
        let (in_use, drawn) = (self.holdings.in_use(), self.standing.last_sequence());
        let holds = Versions { oldest: self.holdings.oldest(&catalog), newest: catalog.version };
        let outcome = async {
            self.sharing.check_writer()?;
            if let Some(announcer) = &mut *announcer {
                announcer.announce(holds).await?;
            }
            let survey = Survey::take(&self.place, &catalog).await?;
            let is_spared = |name: &str| {
                in_use.iter().any(|it| it == name) || parse_set_name(name) > Some((epoch, drawn))
            };
            self.sharing.check_writer()?;
            survey.sweep(&self.place, epoch, is_spared).await
        };
        let outcome = outcome.await.inspect_err(|error| self.sharing.heed(error));
        if !self.is_swap_in_doubt.get() {
            self.context.report(Chore::Store, &outcome);
        }
        let swept = outcome?;
        self.standing.retained_bytes.store(swept.retained_bytes, Relaxed);
        self.swept.replace(swept.gone);
        Ok(swept.is_complete)
    }

    /// Maps anew the sets whose copies have been evicted, which is what gives their room back.
    pub(super) async fn renew_copies(&self, catalog: &CatalogKeeper<E>, layers: &Layers<E>) {
        let (current, sets) = (catalog.current(), layers.state().published_sets().to_vec());
        for (entry, old) in current.sets.iter().zip(sets) {
            if self.holdings.is_evicted(&entry.name)
                && let Ok(new) = catalog.files.open(entry, Lane::Query).await
            {
                layers.remapped(&old, new);
            }
        }
    }

    /// Ends an instance that has lost its right to serve.
    pub fn tick(&self) {
        let Context { host, info, .. } = &*self.context;
        if self.sharing.follows {
            host.names.check_exists(info).unwrap_or_else(|gone| self.context.end(gone));
        } else if let Err(reason) = self.sharing.check_writer()
            && self.context.is_sound()
        {
            self.context.fail(&reason);
        }
    }

    pub fn replication(&self, catalog: &Catalog) -> Replication {
        let (shipper, now) = (self.context.shipper.get(), self.context.env.uptime());
        Replication {
            catalog_version: catalog.version,
            next_chunk: shipper.map_or(0, |it| it.tip().next),
            unshipped_bytes: shipper.map_or(0, Shipper::unshipped_bytes),
            lag_seconds: shipper.map_or(0.0, |it| it.lag(now).as_secs_f64()),
            lost: catalog.store.lost.clone(),
        }
    }

    /// For an instance that has let go of its layers.
    pub async fn close(&self, keeper: &CatalogKeeper<E>) {
        let (context, id) = (&*self.context, self.place.id);
        if self.is_dropped() {
            let give_up = context.env.uptime() + LAST_READS;
            while self.sharing.follows
                && !self.holdings.in_use().is_empty()
                && context.env.uptime() < give_up
                && !self.is_stopping()
            {
                context.env.sleep(ROUND).await;
            }
            clear_copies(&context.env, &self.sharing.cache, id, None).await;
        } else if !self.sharing.follows && context.is_sound() {
            let mark = |catalog: &mut Catalog| {
                catalog.store.phase = Phase::Closed;
                Ok(())
            };
            if let Err(error) = keeper.update(mark).await {
                tracing::warn!(collection = %context.info.name, %error, "closed without telling the store");
            } else if self.sweep(keeper).await != Ok(true) {
                lock(&self.sharing.unswept).insert(id);
            }
        } else if let Some(shipper) = context.shipper.get()
            && self.sharing.check_writer().is_err()
        {
            // A successor that is still waiting out the lease has not fenced the log yet.
            let _ = shipper.ship(context).await;
        }
        self.holdings.release(&keeper.current()).await;
        self.withdraw(keeper.current().store.phase).await;
    }

    /// `phase` is what the catalog in the store may say.
    pub async fn withdraw(&self, phase: Phase) {
        if phase == Phase::Open && !self.sharing.follows && !self.is_dropped() {
            let info = &self.context.info;
            lock(&self.sharing.unrecovered).insert(info.id, info.name.clone());
        }
        if let Some(announcer) = &mut *self.announcer.lock().await {
            announcer.withdraw(self.is_dropped() || self.is_stopping()).await;
        }
        self.standing.has_instance.store(false, Relaxed);
    }

    fn is_dropped(&self) -> bool {
        self.context
            .check_open()
            .is_err_and(|reason| reason.code() == ErrorCode::CollectionNotFound)
    }

    fn is_stopping(&self) -> bool {
        self.sharing.is_stopping.load(Relaxed)
    }

    async fn follow(&self) -> Result<(Fence, Catalog)> {
        let (fence, catalog) = self.place.read_catalog().await?;
        Ok((fence, self.secure(None, catalog).await?))
    }

    async fn claim(&self) -> Result<(Fence, Catalog)> {
        self.sharing.check_writer()?;
        let Context { env, host, shipper, .. } = &*self.context;
        let claim = Claim { env, host, sharing: &self.sharing, place: &self.place };
        let (fence, catalog, tip) = claim.open().await?;
        if let Some(announcer) = &mut *self.announcer.lock().await {
            announcer
                .announce(Versions { oldest: catalog.version, newest: catalog.version })
                .await?;
        }
        claim.confirm().await?;
        shipper.get_or_init(|| {
            Shipper::new(self.place.log.clone(), Arc::clone(&self.standing), &catalog, tip)
        });
        Ok((fence, catalog))
    }
}
