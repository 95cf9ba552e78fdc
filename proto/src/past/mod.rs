//! Questions about the past on the wire: a key's history, the change feed, differences and undoing.

pub mod pages;
pub mod queries;
pub mod undo;
