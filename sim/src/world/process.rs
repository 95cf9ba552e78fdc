//! A process of the simulated machine: how it starts, runs and ends.

use std::{cell::Cell, rc::Rc, sync::Arc};

use super::{Machine, objects::Link, scheduler::Alive};

/// One run of a program. All its cores share this handle, and their tasks interleave freely.
#[derive(Clone)]
pub struct Process {
    pub(super) machine: Rc<Machine>,
    pub(super) alive: Alive,
    pub(super) link: Arc<Link>,
}

impl Process {
    fn new(machine: Rc<Machine>, alive: Alive) -> Self {
        Self { machine, alive, link: Arc::default() }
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
