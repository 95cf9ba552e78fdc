//! `--drop`: ends the sync of some collections. Their documents and their history stay.

use esker_client::{CollectionName, ErrorCode, Result};
use esker_model::SyncSource;
use serde::Serialize;

use crate::{
    group::Group,
    request::{Reporter, Request},
    source::{Publication, Slot},
    wire::Mode,
};

#[derive(Serialize)]
pub struct Removal {
    pub collections: Vec<CollectionName>,
    pub slot: String,
    /// The slot and the publication stay as long as there are any.
    pub still_used_by: Vec<CollectionName>,
}

/// It may be repeated after a failure, since the collections forget their source last.
pub fn remove(request: &Request, reporter: &dyn Reporter) -> Result<Removal> {
    let mut group = Group::load(request)?;
    let connect = |group: &Group| group.settings(request)?.connect(Mode::Sql, &request.stop);
    let Some(slot) = group.slot.clone() else {
        let idle = match request.from {
            Some(_) => Slot::idle(&mut connect(&group)?, &group.stem())?,
            None => Vec::new(),
        };
        let advice = idle.iter().map(|it| {
            format!(
                "\n  if the collection of the idle slot {} is gone, run:\n    {}",
                it.name,
                it.removal()
            )
        });
        return Err(ErrorCode::NotFound.with(format!(
            "{} is not synced{}",
            group.first(),
            String::from_iter(advice)
        )));
    };
    let mut control = connect(&group)?;
    let state = slot.lock(&mut control).map_err(|error| error.context("stop the sync first"))?;
    let publication = Publication::find(&mut control, Some(&slot), group.first())?;
    let (leaving, staying) = group.members.split_at_mut(request.parts.len());
    if staying.is_empty() {
        state.iter().try_for_each(|_| slot.remove(&mut control))?;
        control.execute(&format!("DROP PUBLICATION IF EXISTS {}", slot.name))?;
        if !publication.is_own {
            reporter.note(format!(
                "the publication {0} is not the sync's own; its owner can run: \
                 DROP PUBLICATION {0};",
                publication.name
            ));
        }
    }
    for member in &mut *leaving {
        let Some(table) = member.source().map(|it| it.table.clone()) else { continue };
        if staying.iter().filter_map(|it| it.source()).all(|it| it.table != table) {
            publication.withdraw(&mut control, &table)?;
        }
        member.record(None)?;
    }
    let [collections, still_used_by] =
        [leaving, staying].map(|members| members.iter().map(|it| it.name().clone()).collect());
    Ok(Removal { collections, slot: slot.name, still_used_by })
}

/// What to tell the user who has dropped a collection without ending its sync.
pub fn left_behind(source: &SyncSource) -> Option<String> {
    let (slot, from) = (Slot::named(&source.slot).ok()?, &source.from);
    Some(format!(
        "the slot {} at {from} keeps WAL; unless another collection uses it, run: {}",
        slot.name,
        slot.removal()
    ))
}
