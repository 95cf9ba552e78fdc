//! The task that turns a core: it submits, waits if nothing can run, and wakes what is due.

use std::{cell::Cell, io, rc::Rc, thread, time::Duration};

use rustix::thread::CpuSet;

use super::{
    backend::Reactor,
    spin::Spinner,
    tasks::{Exit, Tasks},
    timers::Timers,
};
use crate::helpers::Helpers;

pub struct Core {
    pub reactor: Reactor,
    pub tasks: Rc<Tasks>,
    pub timers: Timers,
    pub helpers: Helpers,
    pub makes_way: Cell<bool>,
}

impl Core {
    pub fn new(reactor: Reactor, helper_cpus: CpuSet) -> io::Result<Self> {
        Ok(Self {
            tasks: Rc::new(Tasks::new(&reactor)?),
            reactor,
            timers: Timers::new(),
            helpers: Helpers::new(helper_cpus),
            makes_way: Cell::new(false),
        })
    }

    /// Runs the core until `main` ends, a task panics or the reactor fails.
    pub async fn drive(
        self: Rc<Self>,
        spin: Duration,
        main: impl Future<Output = ()> + 'static,
    ) -> thread::Result<io::Result<()>> {
        self.tasks.enter();
        self.helpers.enter();
        let core = self.clone();
        self.tasks.spawn(async move {
            let Err(error) = core.tasks.answer_doorbell(&core.reactor).await;
            core.tasks.stop(Exit::Failed(error));
        });
        let tasks = self.tasks.clone();
        self.tasks.spawn(async move {
            main.await;
            tasks.stop(Exit::Finished);
        });

        let mut spinner = Spinner::new(spin);
        let exit = loop {
            self.tasks.run_round().await;
            if let Some(exit) = self.tasks.take_exit() {
                break exit;
            }
            if let Err(error) = self.turn(&mut spinner) {
                break Exit::Failed(error);
            }
        };

        self.tasks.drop_all();
        self.reactor.drain();
        self.tasks.leave();
        self.helpers.stop();
        match exit {
            Exit::Finished => Ok(Ok(())),
            Exit::Failed(error) => Ok(Err(error)),
            Exit::Panicked(why) => Err(why),
        }
    }

    /// Submits and reaps even when tasks can run, so that they cannot starve I/O.
    fn turn(&self, spinner: &mut Spinner) -> io::Result<()> {
        if self.tasks.any_runnable() {
            self.reactor.submit()?;
            self.wake_due();
            return Ok(());
        }

        let idle_since = self.timers.read_clock();
        // A helper may need this cpu: spinning would take it from a job that we may be waiting for.
        let is_wanted = self.makes_way.take() || self.helpers.any_busy();
        let budget = if is_wanted { Duration::ZERO } else { spinner.budget() };
        let spin_until = idle_since + budget;
        let mut now = idle_since;
        while !self.tasks.any_runnable() {
            if now < spin_until {
                self.reactor.submit()?;
                self.tasks.courtesy.at_once();
                std::hint::spin_loop();
            } else {
                let timeout = self.timers.next_deadline().map(|due| due.saturating_sub(now));
                self.tasks.sleep_in(|| self.reactor.submit_and_wait(timeout))?;
            }
            now = self.wake_due();
        }
        spinner.record(budget, now - idle_since);
        Ok(())
    }

    fn wake_due(&self) -> Duration {
        self.reactor.reap();
        self.tasks.collect_mail();
        self.timers.advance()
    }
}
