//! Looks at a store or a data directory without a daemon.

mod inspector;
mod verify;

pub use self::{inspector::Inspector, verify::verify_data};
