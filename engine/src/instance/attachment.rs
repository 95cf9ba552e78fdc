//! One instance of a collection in a shared store: its claim, its catalog swaps and its record.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use esker_io::Env;
use esker_model::{Durability, ErrorCode, Replication, Result};
use tokio::sync::Mutex;

use super::{
    context::{Chore, Context},
    shipper::Shipper,
};
use crate::{
    backoff::backoff,
    cas::CasHandle,
    catalog::{Catalog, Phase, Retired, not_found},
    host::Claim,
    lock::lock,
    store::{Announcer, Handoff, Holdings, Place, Sharing, Versions, clear_copies, retire},
};

/// A swap in doubt is given up after this many attempts, once its collection has ended.
const LAST_ATTEMPTS: u32 = 3;

pub struct Attachment<E> {
    pub(crate) context: Rc<Context<E>>,
    pub(crate) sharing: Arc<Sharing>,
    pub(crate) handoff: Arc<Handoff>,
    pub(crate) place: Place<E>,
    pub holdings: Holdings<E>,
    /// Also held by whoever deletes.
    pub(crate) announcer: Mutex<Option<Announcer<E>>>,
    pub(crate) is_swap_in_doubt: Cell<bool>,
    pub(crate) is_sweep_due: Cell<bool>,
    /// The entries that the next version can do without.
    pub(crate) swept: RefCell<Vec<Retired>>,
}

impl<E: Env> Attachment<E> {
    /// Gives the catalog to start from, which is announced, and for a writer its own.
    pub async fn open(
        context: &Rc<Context<E>>,
        sharing: &Arc<Sharing>,
    ) -> Result<(Self, CasHandle, Catalog)> {
        let (env, id) = (&context.env, context.info.id);
        let place = sharing.place(env, id);
        let announcer = sharing.announcer(env, &place);
        let attachment = Self {
            context: Rc::clone(context),
            sharing: Arc::clone(sharing),
            handoff: sharing.handoff(id),
            holdings: Holdings::new(env, &place, &sharing.cache, announcer.is_some()),
            announcer: announcer.into(),
            is_swap_in_doubt: false.into(),
            is_sweep_due: true.into(),
            swept: RefCell::default(),
            place,
        };
        attachment.handoff.has_instance.store(true, Relaxed);
        let attached =
            if sharing.follows { attachment.follow().await } else { attachment.claim().await };
        match attached {
            Ok((cas, catalog)) => {
                attachment.holdings.note(&catalog);
                clear_copies(env, &sharing.cache, id, Some(&catalog)).await;
                Ok((attachment, cas, catalog))
            }
            Err(error) => {
                sharing.heed(&error);
                attachment.withdraw(Phase::Open).await;
                Err(error)
            }
        }
    }

    /// Gives `catalog`, or a later one, once its sets are safe to read. See [`Announcer::secure`].
    pub(crate) async fn secure(&self, oldest: Option<u64>, catalog: Catalog) -> Result<Catalog> {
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
        self.handoff.next_sequence(0)
    }

    pub fn retained_bytes(&self) -> u64 {
        self.handoff.retained_bytes.load(Relaxed)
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
        cas: &mut CasHandle,
        previous: &Catalog,
        next: &mut Catalog,
    ) -> Result<()> {
        let set_durability = |durability| {
            self.context.shipper.get().inspect(|shipper| shipper.set_durability(durability));
        };
        if next.store.durability == Durability::Remote {
            set_durability(Durability::Remote);
        }
        let swapped = self.send(cas, previous, next).await;
        if !cas.is_in_doubt() {
            set_durability(if swapped.is_ok() { &*next } else { previous }.store.durability);
            self.context.changed.notify();
        }
        swapped
    }

    /// Followers act on any version that they see, so one that may be in the store is never
    /// replaced by a rival: it is sent again until it is there, or the instance ends.
    async fn send(
        &self,
        cas: &mut CasHandle,
        previous: &Catalog,
        next: &mut Catalog,
    ) -> Result<()> {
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
        while let Err(error) = cas.swap(&self.place.store(), next).await {
            if error.code() == ErrorCode::WriterSuperseded || !cas.is_in_doubt() {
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
        self.handoff.published.store(next.version, Relaxed);
        self.is_sweep_due.set(true);
        Ok(())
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

    /// `phase` is what the catalog in the store may say.
    pub async fn withdraw(&self, phase: Phase) {
        if phase == Phase::Open && !self.sharing.follows && !self.is_dropped() {
            let info = &self.context.info;
            lock(&self.sharing.unrecovered).insert(info.id, info.name.clone());
        }
        if let Some(announcer) = &mut *self.announcer.lock().await {
            // A standby may come back to this role in a moment.
            let is_last_use = self.is_dropped() || self.is_stopping() && !self.sharing.is_standby;
            announcer.withdraw(is_last_use).await;
        }
        self.handoff.has_instance.store(false, Relaxed);
    }

    pub(crate) fn is_dropped(&self) -> bool {
        self.context
            .check_open()
            .is_err_and(|reason| reason.code() == ErrorCode::CollectionNotFound)
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.sharing.is_stopping.load(Relaxed)
    }

    async fn follow(&self) -> Result<(CasHandle, Catalog)> {
        let (cas, catalog) = self.place.read_catalog().await?;
        Ok((cas, self.secure(None, catalog).await?))
    }

    async fn claim(&self) -> Result<(CasHandle, Catalog)> {
        self.sharing.check_writer()?;
        let Context { env, host, shipper, .. } = &*self.context;
        let claim = Claim { env, host, sharing: &self.sharing, place: &self.place };
        let (cas, catalog, tip) = claim.open().await?;
        if let Some(announcer) = &mut *self.announcer.lock().await {
            announcer
                .announce(Versions { oldest: catalog.version, newest: catalog.version })
                .await?;
        }
        claim.confirm().await?;
        shipper.get_or_init(|| Shipper::new(&self.sharing, &self.place, &catalog, tip));
        Ok((cas, catalog))
    }
}
