//! A process's requests to a shared store, and what can befall them on their way.
//!
//! A request is an operation like any on the disk, so it can be held, trapped and failed. One that
//! fails before it acts may still arrive later, when its process may be long gone.

use std::{
    cell::Cell,
    path::Path,
    rc::Rc,
    sync::{Arc, MutexGuard, atomic::Ordering::Relaxed},
    time::Duration,
};

use esker_io::{Lane, Service, Verb};
use esker_model::{ErrorCode, Result, StoreUrl};

use super::{
    Call, Machine, Process,
    objects::{Client, Objects},
};

/// A request that was given up on arrives within this long, if it does.
pub const LATEST_ARRIVAL_MILLIS: u64 = 3000;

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

    pub fn allow_store_writes(&self) {
        self.link.is_read_only.store(false, Relaxed);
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
        let send = async move |machine: &Machine, path: &Path, fault: std::io::Result<()>| {
            if let Err(error) = fault {
                machine.deliver_late(verb, path, request);
                return Err(error);
            }
            // Half of it is spent on each way.
            let travel = async || {
                let span = Duration::from_micros(link.delay_micros.load(Relaxed) / 2);
                if !span.is_zero() {
                    machine.scheduler.sleep_until(machine.scheduler.now() + span).await;
                }
            };
            travel().await;
            let waits =
                || link.is_paused.load(Relaxed) || reads_root && link.is_root_hidden.load(Relaxed);
            machine.released.wait_until(|| !waits()).await;
            let outcome = machine.run_job(lane, request).await;
            travel().await;
            Ok(outcome)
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

    fn deliver_late<T>(&self, verb: Verb, path: &Path, request: impl FnOnce() -> T + 'static) {
        let mut rng = self.rng.borrow_mut();
        if matches!(verb, Verb::Put | Verb::Delete) && rng.bool() {
            self.tally.note("late request");
            let is_data =
                path.iter().any(|step| step == "sets" || step == "log" || step == "journal");
            self.objects()
                .late
                .extend((verb == Verb::Put && is_data).then(|| path.display().to_string()));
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
