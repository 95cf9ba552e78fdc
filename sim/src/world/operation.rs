//! How work on the disk and off the core takes time, fails, and is cut short.
//!
//! Each piece of work is a task of its own. So it goes on when its caller loses interest, and it
//! stops between any two steps when its process ends.

use std::{cell::Cell, io, ops::Range, path::Path, rc::Rc, time::Duration};

use esker_io::{Env, Lane, Signal};

use super::{Access, Call, Failure, Faults, Machine, Process};

impl Process {
    /// Runs `work` in a task of its own, and reports a little after it ends.
    pub(super) async fn detach<T: 'static>(
        &self,
        work: impl AsyncFnOnce(&Machine) -> T + 'static,
    ) -> T {
        let report = Rc::new((Cell::new(None), Signal::default()));
        let (process, sender) = (self.clone(), report.clone());
        self.spawn(async move {
            let output = work(process.machine()).await;
            process.machine().delay().await;
            sender.0.set(Some(output));
            sender.1.notify();
        });
        report.1.wait_for(|| report.0.take()).await
    }

    /// Runs an operation on the disk. `work` is given the failure to stop at, if it is to stop
    /// short of its effect.
    pub(super) async fn operate<T: 'static>(
        &self,
        call: Call,
        path: &Path,
        range: Range<usize>,
        work: impl AsyncFnOnce(&Machine, &Path, io::Result<()>) -> io::Result<T> + 'static,
    ) -> io::Result<T> {
        let access = Access { call, path: path.into(), range };
        let outcome = self.detach(async move |machine| {
            machine.record(&access);
            machine.journal.borrow_mut().push(access.clone());
            let held = || machine.holds.borrow_mut().iter_mut().any(|holds| holds(&access));
            machine.released.wait_until(|| !held()).await;
            machine.step().await;
            let failure = machine.failure_of(&access);
            tracing::debug!("{} {access:?}, failure {failure:?}", machine.now());
            let fail = |when| match failure == Some(when) {
                true => Err(io::Error::other("injected fault")),
                false => Ok(()),
            };
            let output = work(machine, &access.path, fail(Failure::Before)).await?;
            fail(Failure::After).map(|()| output)
        });
        let named = |error: io::Error| format!("{}: {error}", path.display());
        outcome.await.map_err(|error| io::Error::new(error.kind(), named(error)))
    }

    /// An operation that takes effect whole or not at all.
    pub(super) async fn atomically<T: 'static>(
        &self,
        call: Call,
        path: &Path,
        work: impl FnOnce(&Machine, &Path) -> io::Result<T> + 'static,
    ) -> io::Result<T> {
        self.operate(call, path, 0..0, async |machine, path, fault| {
            fault.and_then(|()| work(machine, path))
        })
        .await
    }
}

impl Machine {
    /// The wait before each change to the disk, and the place where a planned crash strikes.
    pub(super) async fn step(&self) {
        self.delay().await;
        match self.steps_to_crash.get() {
            Some(0) => {
                self.halt();
                std::future::pending().await
            }
            steps => self.steps_to_crash.set(steps.map(|steps| steps - 1)),
        }
    }

    /// Runs `job` when its lane gets to it.
    pub(super) async fn run_job<T>(&self, lane: Lane, job: impl FnOnce() -> T) -> T {
        self.delay().await;
        self.released.wait_until(|| !self.stalled_lanes.borrow().contains(&lane)).await;
        self.pages.lock().unwrap().off_core = true;
        let output = job();
        self.pages.lock().unwrap().off_core = false;
        output
    }

    async fn delay(&self) {
        let micros = {
            let mut rng = self.rng.borrow_mut();
            let stalls = rng.f64() < self.faults.get().stalls;
            self.tally.add("stall", stalls.into());
            let scale = if stalls { rng.u32(13..22) } else { rng.u32(3..10) };
            rng.u64(1..1 << scale)
        };
        self.scheduler.sleep_until(self.scheduler.now() + Duration::from_micros(micros)).await;
    }

    fn failure_of(&self, access: &Access) -> Option<Failure> {
        let mut traps = self.traps.borrow_mut();
        if let Some(sprung) = traps.iter_mut().position(|(matches, _)| matches(access)) {
            return Some(traps.remove(sprung).1);
        }
        let mut rng = self.rng.borrow_mut();
        let Faults { errors, store_errors, .. } = self.faults.get();
        let chance = if matches!(access.call, Call::Store(_)) { store_errors } else { errors };
        (rng.f64() < chance).then(|| {
            self.tally.note(match access.call {
                Call::WriteLog => "failed log write",
                Call::SyncFile | Call::SyncDir => "failed sync",
                Call::Store(_) => "failed request",
                _ => "other failed operation",
            });
            if rng.bool() { Failure::Before } else { Failure::After }
        })
    }
}
