//! Lets the kernel finish a synced write on a core that is never idle.
//!
//! A worker thread on the core's own cpu does that. It does not preempt the core, and so would wait
//! for the next tick, some milliseconds, and every commit with it.

use std::{
    cell::Cell,
    thread,
    time::{Duration, Instant},
};

const TURN: Duration = Duration::from_micros(100);

pub struct Courtesy {
    writes: Cell<usize>,
    last_yield: Cell<Instant>,
}

struct InFlight<'a>(&'a Cell<usize>);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.update(|writes| writes - 1);
    }
}

impl Courtesy {
    pub fn new() -> Self {
        Self { writes: 0.into(), last_yield: Instant::now().into() }
    }

    pub async fn during<T>(&self, write: impl Future<Output = T>) -> T {
        if self.writes.replace(self.writes.get() + 1) == 0 {
            self.last_yield.set(Instant::now());
        }
        let _in_flight = InFlight(&self.writes);
        write.await
    }

    /// For calling between tasks.
    #[inline]
    pub fn now_and_then(&self) {
        if self.writes.get() > 0 && self.last_yield.get().elapsed() >= TURN {
            self.at_once();
        }
    }

    #[inline]
    pub fn at_once(&self) {
        if self.writes.get() > 0 {
            thread::yield_now();
            self.last_yield.set(Instant::now());
        }
    }
}
