//! What the engine has promised, and whether it keeps to that. A broken promise is a panic.

mod doubt;
mod horizon;
mod ledger;
pub mod leftovers;
mod shipment;

pub use self::{
    horizon::HorizonRules,
    ledger::{Ledger, Readings},
};
