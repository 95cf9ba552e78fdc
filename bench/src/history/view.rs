//! The history view of a benchmark's collection.

use anyhow::Result;
use esker_client::{
    CollectionOptions, HistoryMode::Metadata, ViewDefinition, blocking::Collection,
};

use crate::{fill, rig::Server};

/// In the mode that keeps no bodies.
pub fn create_view(server: &Server, source: &str) -> Result<Collection> {
    server.collection(source)?.alter(CollectionOptions::default().history_mode(Metadata))?;
    let mut view = view_of(server, source)?;
    view.create_view(ViewDefinition::history_of(source.parse()?))?;
    Ok(view)
}

pub fn view_of(server: &Server, source: &str) -> Result<Collection> {
    server.collection(&format!("{source}-history"))
}

/// Returns once the view has all of its source's `revisions`, flushed and merged.
pub fn catch_up(view: &mut Collection, revisions: u64) -> Result<()> {
    fill::check_count(view, revisions)?;
    Ok(view.compact(None).map(drop)?)
}
