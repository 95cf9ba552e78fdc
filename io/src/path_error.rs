//! Errors that say which file they are about.

use std::{io, path::Path};

/// Puts the operation and the path into an error, and keeps its kind.
pub fn naming(verb: &str, path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display()))
}
