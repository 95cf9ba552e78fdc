//! Short turns for long work at low priority.
//!
//! Once the kernel has given a processor to a helper thread, it may take a whole tick, some
//! milliseconds, to give it back to a busy core. So long loops offer it back themselves.

use std::{
    cell::Cell,
    thread,
    time::{Duration, Instant},
};

const TURN: Duration = Duration::from_micros(100);

thread_local! {
    static TURN_ENDS: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// On any other thread, [`give_way`] does nothing.
pub fn take_short_turns() {
    TURN_ENDS.set(Some(Instant::now() + TURN));
}

/// For calling every few microseconds.
#[inline]
pub fn give_way() {
    if TURN_ENDS.get().is_some_and(|end| Instant::now() >= end) {
        thread::yield_now();
        take_short_turns();
    }
}

/// The same, for a loop whose steps take some nanoseconds.
#[inline]
pub fn give_way_at(step: usize) {
    if step.is_multiple_of(64) {
        give_way();
    }
}
