//! What the daemon tells those who watch it: health, metrics, and systemd's notifications.

mod exposition;
pub mod http;
mod report;
pub mod systemd;
mod traffic;

pub use self::{
    report::report,
    traffic::{Metered, Traffic},
};
