//! What can be wrong with a file.

use esker_client::{Error, Result};
use esker_json::invalid;
use parquet::errors::ParquetError;

use crate::panics::catch;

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

/// The decoders panic at some kinds of damage.
pub fn catch_damage(decode: impl FnOnce() -> Result<()>) -> Result<()> {
    catch(decode).unwrap_or_else(|| Err(damaged()))
}
