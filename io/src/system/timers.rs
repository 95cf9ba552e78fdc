//! A core's clock and the tasks that wait on it.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    pin::Pin,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

/// A deadline, and a serial number that tells equal ones apart.
type Key = (Duration, u64);

/// Unlike [`Instant`], it counts the time for which the machine was suspended.
#[inline]
pub fn since_boot() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `now`.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    assert_eq!(status, 0, "every supported kernel has this clock");
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

pub struct Timers {
    start: Instant,
    now: Cell<Duration>,
    serial: Cell<u64>,
    waiting: RefCell<BTreeMap<Key, Waker>>,
}

impl Timers {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            now: Cell::default(),
            serial: Cell::default(),
            waiting: RefCell::default(),
        }
    }

    /// The time of the last `advance`.
    #[inline]
    pub fn now(&self) -> Duration {
        self.now.get()
    }

    pub fn read_clock(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.waiting.borrow().first_key_value().map(|((deadline, _), _)| *deadline)
    }

    /// Catches up with the clock, and wakes those whose time has come.
    pub fn advance(&self) -> Duration {
        let now = self.read_clock();
        self.now.set(now);
        while let Some(due) = self.waiting.borrow_mut().first_entry().filter(|e| e.key().0 <= now) {
            due.remove().wake();
        }
        now
    }

    pub fn sleep_until(&self, deadline: Duration) -> Sleep<'_> {
        Sleep { timers: self, deadline, key: None }
    }
}

pub struct Sleep<'a> {
    timers: &'a Timers,
    deadline: Duration,
    key: Option<Key>,
}

impl Future for Sleep<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let (timers, deadline) = (self.timers, self.deadline);
        if deadline <= timers.now() {
            return Poll::Ready(());
        }
        let next_serial = || timers.serial.replace(timers.serial.get() + 1);
        let key = *self.key.get_or_insert_with(|| (deadline, next_serial()));
        let mut waiting = timers.waiting.borrow_mut();
        waiting.entry(key).or_insert_with(|| Waker::noop().clone()).clone_from(cx.waker());
        Poll::Pending
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.timers.waiting.borrow_mut().remove(&key);
        }
    }
}
