//! The shared stores of a world, and each process's link to them.
//!
//! A request is an operation like any on the disk, so it can be held, trapped and failed. One that
//! fails before it acts may still arrive later, when its process may be long gone.

use std::{
    cell::Cell,
    collections::BTreeMap,
    ops::Range,
    path::Path,
    rc::Rc,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use esker_io::{Lane, Listed, Service, Tag, Verb};
use esker_model::{ErrorCode, Result, StoreUrl};

use super::{Call, Machine, Process};

/// A request that was given up on arrives within this long, if it does.
pub const LATEST_ARRIVAL_MILLIS: u64 = 3000;

/// Every object of every store, by its URL.
pub struct Objects {
    pub by_url: BTreeMap<String, Bytes>,
    pub max_object_bytes: u64,
    pub ignores_conditions: bool,
}

impl Default for Objects {
    fn default() -> Self {
        Self { by_url: BTreeMap::new(), max_object_bytes: u64::MAX, ignores_conditions: false }
    }
}

#[derive(Default)]
pub struct Link {
    is_cut: AtomicBool,
    is_paused: AtomicBool,
    is_root_hidden: AtomicBool,
    is_read_only: AtomicBool,
}

impl Process {
    /// While it is cut off, each of its requests fails.
    pub fn cut_off_from_store(&self, is_cut: bool) {
        self.link.is_cut.store(is_cut, Relaxed);
    }

    /// While it is paused, its requests wait on their way.
    pub fn pause_store(&self, is_paused: bool) {
        self.link.is_paused.store(is_paused, Relaxed);
        self.machine().released.notify();
    }

    /// While it is hidden, only reads of the root wait. So a writer goes on past its lease, and
    /// hears nothing of a successor.
    pub fn hide_root(&self, is_hidden: bool) {
        self.link.is_root_hidden.store(is_hidden, Relaxed);
        self.machine().released.notify();
    }

    pub fn deny_store_writes(&self) {
        self.link.is_read_only.store(true, Relaxed);
    }

    pub(super) fn client(&self, url: &StoreUrl) -> Arc<dyn Service> {
        let (objects, link) = (Arc::clone(&self.machine().objects), Arc::clone(&self.link));
        Arc::new(Client { objects, link, root: format!("{url}/") })
    }

    pub(super) async fn request<T: 'static>(
        &self,
        (lane, verb, name): (Lane, Verb, &str),
        request: impl FnOnce() -> Result<T> + 'static,
    ) -> Result<T> {
        let (link, reads_root) = (Arc::clone(&self.link), verb == Verb::Get && name == "root");
        let send = async move |machine: &Machine, _: &Path, fault: std::io::Result<()>| {
            if let Err(error) = fault {
                machine.deliver_late(verb, request);
                return Err(error);
            }
            let waits =
                || link.is_paused.load(Relaxed) || reads_root && link.is_root_hidden.load(Relaxed);
            machine.released.wait_until(|| !waits()).await;
            Ok(machine.run_job(lane, request).await)
        };
        let outcome = self.operate(Call::Store(verb), Path::new(name), 0..0, send).await;
        outcome.map_err(|error| ErrorCode::StoreUnavailable.with(error.to_string()))?
    }
}

impl Machine {
    pub fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap()
    }

    /// The URLs that contain `part`, sorted.
    pub fn object_urls(&self, part: &str) -> Vec<String> {
        self.objects().by_url.keys().filter(|url| url.contains(part)).cloned().collect()
    }

    fn deliver_late<T>(&self, verb: Verb, request: impl FnOnce() -> T + 'static) {
        let mut rng = self.rng.borrow_mut();
        if matches!(verb, Verb::Put | Verb::Delete) && rng.bool() {
            self.tally.note("late request");
            let delay = Duration::from_millis(rng.u64(..LATEST_ARRIVAL_MILLIS) >> rng.u32(..10));
            let (machine, due) =
                (self.this.upgrade().expect("it runs"), self.scheduler.now() + delay);
            let network = Rc::new(Cell::new(true));
            self.scheduler.spawn(&network, async move {
                machine.scheduler.sleep_until(due).await;
                request();
            });
        }
    }
}

struct Client {
    objects: Arc<Mutex<Objects>>,
    link: Arc<Link>,
    root: String,
}

impl Client {
    fn reach(&self, verb: Verb) -> Result<MutexGuard<'_, Objects>> {
        if self.link.is_cut.load(Relaxed) {
            return Err(ErrorCode::StoreUnavailable.with(format!("cannot reach {}", self.root)));
        }
        if self.link.is_read_only.load(Relaxed) && matches!(verb, Verb::Put | Verb::Delete) {
            return Err(ErrorCode::PermissionDenied.with(format!("cannot write to {}", self.root)));
        }
        Ok(self.objects.lock().unwrap())
    }

    fn url(&self, name: &str) -> String {
        format!("{}{name}", self.root)
    }
}

impl Service for Client {
    fn get(&self, name: &str) -> Result<Option<(Bytes, Tag)>> {
        Ok(self.reach(Verb::Get)?.by_url.get(&self.url(name)).map(|it| (it.clone(), Tag::of(it))))
    }

    fn get_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let part = |it: &Bytes| {
            it.slice(it.len().min(range.start as usize)..it.len().min(range.end as usize))
        };
        Ok(self.reach(Verb::Get)?.by_url.get(&self.url(name)).map(part))
    }

    fn put(&self, name: &str, expected: Option<&Tag>, bytes: Bytes) -> Result<Option<Tag>> {
        let mut objects = self.reach(Verb::Put)?;
        assert!(
            bytes.len() as u64 <= objects.max_object_bytes,
            "{name} is too long for one upload"
        );
        let present = objects.by_url.get(&self.url(name)).map(|it| Tag::of(it));
        if present.as_ref() != expected && !objects.ignores_conditions {
            return Ok(None);
        }
        objects.by_url.insert(self.url(name), Bytes::copy_from_slice(&bytes));
        Ok(Some(Tag::of(&bytes)))
    }

    fn list(&self, prefix: &str) -> Result<Vec<Listed>> {
        let (objects, prefix) = (self.reach(Verb::List)?, self.url(prefix));
        let listed = |(url, bytes): (&String, &Bytes)| {
            Some(Listed { name: url.strip_prefix(&prefix)?.to_owned(), bytes: bytes.len() as u64 })
        };
        Ok(objects.by_url.range(prefix.clone()..).map_while(listed).collect())
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        let mut objects = self.reach(Verb::Delete)?;
        names.iter().for_each(|name| _ = objects.by_url.remove(&self.url(name)));
        Ok(())
    }

    fn max_object_bytes(&self) -> u64 {
        self.objects.lock().unwrap().max_object_bytes
    }
}
