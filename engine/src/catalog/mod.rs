//! What is recorded about collections and names, as it is stored. Nothing here waits for a
//! request or starts a task.
//!
//! The [`Root`] maps names to collections and registers views. Each collection has a [`Catalog`].

mod alias;
mod answers;
mod checkpoint;
mod collection;
mod coverage;
mod erasures;
mod gaps;
mod history;
mod ledger;
mod lineage;
mod merging;
mod registration;
mod revisit;
mod root;
mod set_entry;
mod store_state;

pub use self::{
    alias::{Alias, Ancestor, PendingImport, Unopened, not_found},
    answers::{ANSWER_BYTES, Answer, Recall, Tries},
    checkpoint::{Checkpoint, ViewPin},
    collection::{Catalog, IMPORT_LOAD, Import, SchemaChange},
    coverage::{Coverage, Window},
    erasures::ErasureState,
    ledger::{Closes, Ledger, Receipt},
    lineage::{Cutover, Era, Lineage, Start},
    registration::{Generation, Registration, stamp},
    revisit::{Basis, Revisit},
    root::{Head, NameRun, Root},
    set_entry::{FileEntry, FileKind, SetEntry, parse_file_name},
    store_state::{Objects, Phase, Retired, StoreState, WriterTerm, check_term},
};
