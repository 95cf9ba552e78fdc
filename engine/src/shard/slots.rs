//! Opens a core's collections on demand, and closes the idle ones.
//!
//! A collection has one slot from the start of its opening to the end of its closing, so two
//! instances of it never touch its files at once. One that a request holds is not evicted.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use esker_io::{Env, Signal};
use esker_model::{CollectionId, CollectionInfo, CollectionName, Error, ErrorCode, Result};

use super::agenda::Agenda;
use crate::{
    collection::Collection,
    host::{Disk, Host},
    instance::Context,
    lock::lock,
};

const DEFAULT_MAX_OPEN: usize = 4096;

pub type Opened<E> = Result<Rc<Collection<E>>>;

enum Slot<E: Env> {
    Opening(Rc<OnceCell<Opened<E>>>),
    Open(Rc<Collection<E>>),
    Closing,
}

pub struct Slots<E: Env> {
    env: E,
    host: Arc<Host>,
    disk: Rc<Disk<E>>,
    core: usize,
    on_open: Box<dyn Fn(&CollectionName)>,
    slots: RefCell<BTreeMap<CollectionId, Slot<E>>>,
    max_slots: usize,
    /// How many requests wait for a free slot.
    queued: Cell<usize>,
    is_stopping: Cell<bool>,
    changed: Signal,
    pub agenda: Agenda,
}

impl<E: Env> Slots<E> {
    pub fn new(
        env: E,
        host: Arc<Host>,
        disk: Rc<Disk<E>>,
        core: usize,
        on_open: impl Fn(&CollectionName) + 'static,
    ) -> Rc<Self> {
        let max_open = host.config.collections.max_open.unwrap_or(DEFAULT_MAX_OPEN);
        Rc::new(Self {
            max_slots: (max_open / host.cores()).max(1),
            on_open: Box::new(on_open),
            slots: RefCell::default(),
            queued: 0.into(),
            is_stopping: false.into(),
            changed: Signal::default(),
            agenda: Agenda::default(),
            env,
            host,
            disk,
            core,
        })
    }

    /// How many collections are being read from disk.
    pub fn opening(&self) -> usize {
        self.slots.borrow().values().filter(|slot| matches!(slot, Slot::Opening(_))).count()
    }

    pub async fn open(self: &Rc<Self>, info: &CollectionInfo, deadline: Duration) -> Opened<E> {
        let mut opening = None;
        let mut is_queued = false;
        let opened = self.changed.wait_for(|| {
            if opening.is_none() {
                match self.claim(info, &mut is_queued) {
                    Ok(Some(Slot::Open(collection))) => return Some(Ok(collection)),
                    Ok(Some(Slot::Opening(outcome))) => opening = Some(outcome),
                    Ok(_) => {}
                    Err(error) => return Some(Err(error)),
                }
            }
            opening.as_ref()?.get().cloned()
        });
        let opened = self.env.until(deadline, opened).await;
        self.queued.update(|queued| queued - usize::from(is_queued));
        opened.unwrap_or_else(|| {
            let state = match lock(&self.host.upgrades).get(&info.id) {
                Some(progress) => format!("upgraded, and {}% is done", progress.percent()),
                None => "opened".to_owned(),
            };
            Err(ErrorCode::NotReady
                .with(format!("collection {} is still being {state}", info.name)))
        })
    }

    pub fn check_running(&self) -> Result<()> {
        if self.is_stopping.get() { Err(stopping()) } else { Ok(()) }
    }

    pub fn has(&self, id: CollectionId) -> bool {
        self.slots.borrow().contains_key(&id)
    }

    /// `None` unless it is open.
    pub fn find(&self, id: CollectionId) -> Option<Rc<Collection<E>>> {
        match self.slots.borrow().get(&id)? {
            Slot::Open(collection) if collection.is_open() => Some(Rc::clone(collection)),
            _ => None,
        }
    }

    pub fn open_collections(&self) -> Vec<Rc<Collection<E>>> {
        let open =
            |slot: &Slot<E>| if let Slot::Open(it) = slot { Some(Rc::clone(it)) } else { None };
        self.slots.borrow().values().filter_map(open).collect()
    }

    /// A collection that has a hold cannot be evicted, so some slots must be left for the others.
    pub fn check_room_to_hold(&self) -> Result<()> {
        if self.open_ids(|it| it.holds().oldest().is_some()).len() >= self.max_slots.div_ceil(2) {
            return Err(ErrorCode::Backpressure
                .with("half of collections.max_open have snapshots that long reads hold"));
        }
        Ok(())
    }

    pub fn fail(&self, id: CollectionId, cause: &Error) {
        if let Some(Slot::Open(collection)) = self.slots.borrow().get(&id) {
            collection.context().fail(cause);
        }
    }

    /// Returns when the collection is closed. Requests that hold it get `reason`.
    pub async fn vacate(self: &Rc<Self>, id: CollectionId, reason: Error) {
        let is_gone = || {
            self.close(id, reason.clone());
            !self.has(id)
        };
        self.changed.wait_until(is_gone).await;
    }

    /// Closes a collection that nobody is using.
    pub async fn evict(self: &Rc<Self>, id: CollectionId) {
        let is_unused = |it: &Rc<Collection<E>>| Rc::strong_count(it) == 1 && !it.is_busy();
        if self.open_ids(is_unused).contains(&id) {
            self.close(id, evicted());
            let is_closing = || matches!(self.slots.borrow().get(&id), Some(Slot::Closing));
            self.changed.wait_until(|| !is_closing()).await;
        }
    }

    /// Closes every collection, and opens no more.
    pub async fn stop(self: &Rc<Self>) {
        self.is_stopping.set(true);
        self.host.is_stopping.store(true, Relaxed);
        self.changed.notify();
        let is_empty = || {
            for id in self.open_ids(|_| true) {
                self.close(id, stopping());
            }
            self.slots.borrow().is_empty()
        };
        self.changed.wait_until(is_empty).await;
    }

    /// Lets each collection act on the time that has passed, and closes the idle and the failed.
    pub fn tick(self: &Rc<Self>, were_pages_evicted: bool) {
        let idle_timeout = self.host.config.collections.idle_timeout;
        let done = self.open_ids(|collection| {
            collection.tick(were_pages_evicted);
            let is_unused = Rc::strong_count(collection) == 1 && !collection.is_busy();
            let idle = self.env.uptime().saturating_sub(collection.last_used());
            // A synced collection is idle when its sync has stopped, which its metrics must show.
            let may_close = || collection.catalog().synced_from().is_none();
            !collection.is_open() || is_unused && idle >= idle_timeout && may_close()
        });
        done.into_iter().for_each(|id| self.close(id, evicted()));
        if self.queued.get() > 0 {
            self.changed.notify();
        }
    }

    /// Gives the collection's slot if that is open or opening, and otherwise works towards one.
    fn claim(
        self: &Rc<Self>,
        info: &CollectionInfo,
        is_queued: &mut bool,
    ) -> Result<Option<Slot<E>>> {
        self.check_running()?;
        if !self.host.follows() {
            self.host.check_writer()?;
        }
        self.host.names.check_exists(info)?;
        let has_slot = match self.slots.borrow().get(&info.id) {
            Some(Slot::Open(it)) if it.is_open() => return Ok(Some(Slot::Open(Rc::clone(it)))),
            Some(Slot::Opening(outcome)) => return Ok(Some(Slot::Opening(Rc::clone(outcome)))),
            slot => slot.is_some(),
        };
        if has_slot {
            self.close(info.id, evicted());
            return Ok(None);
        }
        let is_full = self.slots.borrow().len() >= self.max_slots && !self.comes_in_a_pair(info);
        self.queued.update(|queued| queued + usize::from(is_full) - usize::from(*is_queued));
        *is_queued = is_full;
        if is_full {
            self.make_way();
            return Ok(None);
        }
        Ok(Some(Slot::Opening(
            self.hydrate(CollectionInfo { name: info.name.alias(), id: info.id }),
        )))
    }

    /// A view is opened by one who holds its source, and a source by one who holds its view. Neither
    /// could ever make way for the other.
    fn comes_in_a_pair(&self, info: &CollectionInfo) -> bool {
        let (names, slots) = (&self.host.names, self.slots.borrow());
        let is_held =
            |id| matches!(slots.get(&id), Some(Slot::Open(it)) if Rc::strong_count(it) > 1);
        let views = names.views_of(&info.name.alias()).into_iter();
        let mut aliases = views.filter_map(|(view, _)| names.alias(&view));
        names.view(&info.name).is_some() || aliases.any(|alias| alias.ids().any(is_held))
    }

    fn hydrate(self: &Rc<Self>, info: CollectionInfo) -> Rc<OnceCell<Opened<E>>> {
        let outcome = Rc::new(OnceCell::new());
        self.slots.borrow_mut().insert(info.id, Slot::Opening(Rc::clone(&outcome)));
        lock(&self.host.open_collections).insert(info.id);
        let (this, promise) = (Rc::clone(self), Rc::clone(&outcome));
        self.env.spawn(async move {
            let Self { env, host, disk, core, slots, changed, on_open, .. } = &*this;
            let context =
                Context::new(env.clone(), Arc::clone(host), Rc::clone(disk), info.clone());
            let opened = Collection::open(context, *core).await.map(Rc::new);
            match &opened {
                Ok(collection) => {
                    disk.activity.borrow_mut().hydrations += 1;
                    slots.borrow_mut().insert(info.id, Slot::Open(Rc::clone(collection)));
                    on_open(&info.name);
                }
                Err(error) => {
                    tracing::error!(collection = %info.name, %error, "cannot open");
                    this.free(info.id);
                }
            }
            promise.get_or_init(|| opened);
            changed.notify();
        });
        outcome
    }

    /// Evicts the least recently used collection, unless enough are closing already.
    fn make_way(self: &Rc<Self>) {
        let slots = self.slots.borrow();
        if slots.values().filter(|slot| matches!(slot, Slot::Closing)).count() >= self.queued.get()
        {
            return;
        }
        let unused = slots.iter().filter_map(|(&id, slot)| match slot {
            Slot::Open(it) if Rc::strong_count(it) == 1 => Some((it.is_busy(), it.last_used(), id)),
            _ => None,
        });
        let victim = unused.min();
        drop(slots);
        if let Some((.., id)) = victim {
            self.close(id, evicted());
        }
    }

    /// Starts to close the collection, if its slot is open.
    fn close(self: &Rc<Self>, id: CollectionId, reason: Error) {
        let mut slots = self.slots.borrow_mut();
        let Some(Slot::Open(collection)) = slots.get(&id) else { return };
        let (this, collection) = (Rc::clone(self), Rc::clone(collection));
        slots.insert(id, Slot::Closing);
        let is_eviction = collection.is_open() && reason == evicted();
        self.disk.activity.borrow_mut().evictions += u64::from(is_eviction);
        collection.end(reason);
        self.env.spawn(async move {
            collection.close().await;
            this.agenda.note_closed(&collection);
            this.free(id);
            this.changed.notify();
        });
    }

    fn free(&self, id: CollectionId) {
        self.slots.borrow_mut().remove(&id);
        lock(&self.host.open_collections).remove(&id);
    }

    /// The open slots for which `select` holds.
    fn open_ids(&self, select: impl Fn(&Rc<Collection<E>>) -> bool) -> Vec<CollectionId> {
        let is_selected = |slot: &Slot<E>| matches!(slot, Slot::Open(it) if select(it));
        self.slots
            .borrow()
            .iter()
            .filter(|(_, slot)| is_selected(slot))
            .map(|(&id, _)| id)
            .collect()
    }
}

fn stopping() -> Error {
    ErrorCode::Unavailable.with("the daemon is stopping")
}

fn evicted() -> Error {
    ErrorCode::Unavailable.with("the collection was closed; it opens again on request")
}
