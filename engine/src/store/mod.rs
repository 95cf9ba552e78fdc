//! A store that machines share. Its conditional writes are the only coordination.
//!
//! ```text
//! root
//! released                                the last writer that is known to have stopped
//! collections/ID/catalog
//! collections/ID/sets/EPOCH-SEQUENCE.set
//! collections/ID/log/NUMBER               chunks and fences, without gaps
//! readers/ID/READER                       the catalog versions that a reader holds
//! ```
//!
//! Any request that fails may have taken effect, or may do so at any later time. docs/storage.md
//! gives the protocols and the formats.

mod attachment;
mod backup;
mod chunk;
mod claim;
mod copy;
mod follower;
mod holdings;
mod identity;
mod inspect;
mod lease;
mod place;
mod record;
mod restore;
mod sharing;
mod shipper;
mod state;
mod survey;
mod verify;
mod watch;

pub use self::{
    attachment::Attachment,
    backup::{Repository, back_up},
    follower::{Follower, carry_over},
    identity::Identity,
    inspect::Inspector,
    place::{Place, read_root},
    restore::Restoration,
    sharing::Sharing,
    shipper::Shipper,
    state::{StoreState, Tenure, parse_set_name, set_name},
    verify::verify_data,
    watch::{bury, needs_recovery, watch},
};

/// How many requests one step has in flight.
pub const PARALLEL_REQUESTS: usize = 16;
/// How often a step starts over because others have changed what it had read.
const MAX_ROUNDS: usize = 32;
