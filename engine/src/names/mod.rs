//! Names, and the collections that they stand for.
//!
//! The [`Root`] is the stored form. A [`Registrar`] changes it, and then the [`Directory`], which
//! answers lookups and so never waits for the disk.

mod directory;
mod registrar;
mod root;

use esker_model::{CollectionName, Error, ErrorCode};

pub use self::{
    directory::{Directory, Placement},
    registrar::{Registrar, new_id},
    root::{Alias, PendingImport, Root},
};

pub fn not_found(name: &CollectionName) -> Error {
    ErrorCode::CollectionNotFound.with(format!("there is no collection {name}"))
}
