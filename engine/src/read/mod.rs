//! Reads. Each runs at one snapshot, over one immutable state.

mod aggregates;
mod details;
mod erasures;
mod given;
mod key_hashes;
pub mod page;
mod pager;
mod partial;
mod ranking;
mod refusals;
mod run;
pub mod search;
mod selection;
mod state;
mod table;
mod timeline;
mod token;
mod walk;

pub use self::{
    erasures::{Erasure, Erasures, KeyForm},
    page::{PageEnd, PageWriter},
    refusals::{no_such_pin, too_old},
    run::{run, run_on_helper},
    search::{Search, with_matches},
    state::{Origin, ReadState},
    timeline::frontier_at,
    token::{Token, range_hash},
    walk::Walk,
};
