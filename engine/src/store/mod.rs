//! A store that machines share. Its conditional writes are the only coordination.
//!
//! ```text
//! root                                    its head
//! names/EPOCH-SALT                        its runs
//! released                                the last writer that is known to have stopped
//! collections/ID/catalog
//! collections/ID/sets/EPOCH-SEQUENCE.set  a set's own file
//! collections/ID/sets/EPOCH-SEQUENCE.rows a row file
//! collections/ID/sets/...                 likewise index files, and the file of erasures
//! collections/ID/borrowers/BRANCH         empty: that branch may need some of those files
//! collections/ID/log/NUMBER               chunks and fences, without gaps
//! readers/ID/READER                       the catalog versions that a reader holds
//! ```
//!
//! Any request that fails may have taken effect, or may do so at any later time.
//! docs/internals/storage.md gives the protocols.

mod chunk;
mod holdings;
mod identity;
mod layout;
mod lease;
mod lending;
mod place;
pub mod record;
mod retire;
mod root_keeper;
mod sharing;
mod stored_file;
mod survey;

pub use self::{
    chunk::{Chunk, Draft, Log, Tip},
    holdings::{Holdings, clear_copies, copy_owner},
    identity::Identity,
    layout::Layout,
    lease::check_release,
    lending::{Readers, borrow, sweep},
    place::{Place, read_head, read_root},
    record::{Announcer, Versions},
    retire::retire,
    root_keeper::RootKeeper,
    sharing::{Handoff, Sharing},
    stored_file::{StoredFile, download_erasures, is_stored, upload},
    survey::Survey,
};

/// How many requests one step has in flight.
pub const PARALLEL_REQUESTS: usize = 16;
/// How often a step starts over because others have changed what it had read.
pub const MAX_ROUNDS: usize = 32;
