//! What the engine has promised, and whether it keeps to that. A broken promise is a panic.

mod doubt;
mod horizon;
pub mod leftovers;
mod outcomes;
mod shipment;

pub use self::{
    horizon::HorizonRules,
    outcomes::{Outcomes, Readings, is_sent_ahead},
};
