//! Locks without poisoning.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What the engine's locks guard is whole between any two statements.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
