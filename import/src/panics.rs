//! Panics that are reported as errors, so that no file can end the process that reads it.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
};

thread_local! {
    static CATCHES_PANICS: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread will be reported as an error. A panic hook must let it unwind.
pub fn catches_panics() -> bool {
    CATCHES_PANICS.get()
}

/// `None` if `work` has panicked.
pub fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outer = CATCHES_PANICS.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHES_PANICS.set(outer);
    outcome.ok()
}
