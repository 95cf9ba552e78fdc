//! A process of the simulated machine: how it starts, runs and ends.

use std::{
    cell::Cell,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use super::{Machine, objects::Link, scheduler::Alive};

/// One run of a program. All its cores share this handle, and their tasks interleave freely.
#[derive(Clone)]
pub struct Process {
    pub(super) machine: Rc<Machine>,
    pub(super) alive: Alive,
    pub(super) link: Arc<Link>,
    /// How fast its monotonic clock runs.
    pub(super) clock_rate: f64,
}

impl Process {
    fn new(machine: Rc<Machine>, alive: Alive) -> Self {
        Self { machine, alive, link: Arc::default(), clock_rate: 1.0 }
    }

    /// For a process that has not read its clock yet.
    pub fn with_clock_rate(self, clock_rate: f64) -> Self {
        Self { clock_rate, ..self }
    }

    /// Threads of this process that can be ended apart from it. They have its clock and its network.
    pub fn threads(&self) -> Self {
        Self { alive: self.machine.start_process().alive, ..self.clone() }
    }

    pub fn is_alive(&self) -> bool {
        self.alive.get()
    }

    /// As SIGSTOP and SIGCONT. Its clock goes on.
    pub fn pause(&self, is_paused: bool) {
        self.machine.scheduler.pause(&self.alive, is_paused);
    }

    /// From now on each of its requests to a store takes this much longer.
    pub fn slow_store(&self, by: Duration) {
        self.link.delay_micros.store(by.as_micros() as u64, Relaxed);
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Runs the world until `main` ends, or gives `None` if a planned crash comes first.
    pub fn try_run<T>(&self, main: impl Future<Output = T>) -> Option<T> {
        let output = self.machine.scheduler.run(&self.alive, main);
        self.machine.scheduler.reap(|alive| !alive.get());
        output
    }

    /// Runs the world until `main` ends.
    pub fn run<T>(&self, main: impl Future<Output = T>) -> T {
        self.try_run(main).expect("the process is alive")
    }
}

impl Machine {
    pub fn start_process(&self) -> Process {
        let alive = Rc::new(Cell::new(true));
        self.processes.borrow_mut().push(alive.clone());
        Process::new(self.this.upgrade().expect("its world is there"), alive)
    }

    /// Ends one process, and leaves a planned crash to the next.
    pub fn end(&self, process: &Process) {
        process.alive.set(false);
        self.scheduler.reap(|alive| !alive.get());
    }
}
