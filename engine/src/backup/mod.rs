//! Backups in a repository, and restores from one.

mod choice;
mod copy;
mod erased;
mod prune;
mod repository;
mod restore;
mod run;
mod turns;
mod upload;

pub use self::repository::Repository;
