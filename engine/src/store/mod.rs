//! A store that machines share. Its conditional writes are the only coordination.
//!
//! ```text
//! root                                    its head
//! names/EPOCH-SALT                        its runs
//! released                                the last writer that is known to have stopped
//! lease                                   which standby may write
//! journal/head                            where the journal starts
//! journal/NUMBER                          the latest commits of all collections, and fences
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

mod access;
mod chunk;
mod heartbeat;
mod holdings;
mod identity;
mod journal;
mod layout;
mod lease;
mod lending;
mod numbered;
mod place;
pub mod record;
mod retire;
mod root_keeper;
mod sharing;
mod stored_file;
mod strays;
mod survey;

pub use self::{
    access::Access,
    chunk::{Chunk, Draft, Tip},
    heartbeat::{Heartbeat, InUse, Sighting, check_lease},
    holdings::{Holdings, clear_copies, copy_owner, fill_copy},
    identity::Identity,
    journal::{Entry, Journal, check_journal},
    layout::Layout,
    lease::{check_release, has_stopped},
    lending::{Readers, borrow, sweep},
    place::{Place, read_head, read_root},
    record::{Announcer, Versions},
    retire::retire,
    root_keeper::RootKeeper,
    sharing::{Handoff, Sharing, Start},
    stored_file::{StoredFile, download_erasures, is_stored, upload},
    strays::Stray,
    survey::Survey,
};

/// How many requests one step has in flight.
pub const PARALLEL_REQUESTS: usize = 16;
/// How often a step starts over because others have changed what it had read.
pub const MAX_ROUNDS: usize = 32;
