//! What can be wrong with a file.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
};

use esker_client::{Error, Result};
use esker_json::invalid;
use parquet::errors::ParquetError;

pub fn cannot_read(column: &str, error: &Error) -> Error {
    let cause = error.message();
    error.code().with(format!("column {column:?}: {cause}; save it as text, or --omit it"))
}

pub fn unreadable(cause: ParquetError) -> Error {
    invalid(format!("not readable as Parquet: {cause}"))
}

pub fn damaged() -> Error {
    invalid("not readable as Parquet: the file is damaged")
}

thread_local! {
    static CATCHES_PANICS: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread will be reported as bad input. A panic hook must let it unwind.
pub fn catches_panics() -> bool {
    CATCHES_PANICS.get()
}

/// The decoders panic at some kinds of damage.
pub fn catch_damage(decode: impl FnOnce() -> Result<()>) -> Result<()> {
    CATCHES_PANICS.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    CATCHES_PANICS.set(false);
    outcome.unwrap_or_else(|_| Err(damaged()))
}
