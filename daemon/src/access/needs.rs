//! What each request needs to be granted.
//!
//! The patterns here name every command, action and field. So one that is added does not compile
//! until it says what it needs.

use esker_config::Level::{Admin, Erase, Monitor, Read, Write};
use esker_model::{Action, KeyRange, Op, Result};
use esker_proto::{Command, Request};

use super::rights::{On, Rights};

pub enum Verdict {
    AsItIs,
    /// The request was changed, so that it reaches only what is granted.
    Narrowed,
    /// The gate answers, with the collections on which the caller has any grant.
    Listing,
    /// The same for views.
    ViewListing,
    /// The gate answers that it has no history to show.
    NoHistory,
}

/// `on` gives the rights on the request's collection.
pub fn judge<'r>(
    request: &mut Request<'_>,
    rights: &Rights,
    on: impl Fn() -> Result<On<'r>>,
) -> Result<Verdict> {
    let narrowed = |is_narrowed| if is_narrowed { Verdict::Narrowed } else { Verdict::AsItIs };
    if !keeps_to_a_filter(&request.command) {
        rights.need_no_filter()?;
    }
    match &mut request.command {
        Command::Hello { .. } | Command::Ping => {}
        Command::List => return Ok(Verdict::Listing),
        Command::ListViews => return Ok(Verdict::ViewListing),
        Command::Report => rights.need_everywhere(Monitor)?,
        Command::Status if request.collection.is_none() => rights.need_everywhere(Monitor)?,
        // See `Caller::redact`.
        Command::Status | Command::ShowAlias | Command::ListPins => on()?.need_any_part(Monitor)?,

        Command::Get { keys, read: _ } => {
            let on = on()?;
            on.need_any_part(Read)?;
            keys.iter().try_for_each(|key| on.need_key(Read, key))?;
        }
        Command::Scan { scan, read: _ } => {
            let is_narrowed = on()?.narrow(Read, &mut scan.range)?;
            // Otherwise a score would tell how many of the other documents have a term.
            scan.range_statistics |= is_narrowed && scan.has_statistics();
            scan.options.like.iter().try_for_each(|like| on()?.need_key(Read, &like.key))?;
            return Ok(narrowed(is_narrowed));
        }
        Command::Count { range, filter: _, read: _ } => {
            return on()?.narrow(Read, range).map(narrowed);
        }
        Command::History { query, read: _ } => {
            let Some(granted) = on()?.widest_around(Read, &query.key) else {
                return Ok(Verdict::NoHistory);
            };
            // The bounds of a range tombstone may tell of other keys.
            query.within = granted.intersection(query.within.clone());
            return Ok(Verdict::Narrowed);
        }
        Command::Hold { read: _ } | Command::Release => on()?.need_any_part(Read)?,
        Command::Changes(query) => return on()?.narrow(Read, &mut query.range).map(narrowed),
        Command::Diff(query) => return on()?.narrow(Read, &mut query.range).map(narrowed),

        // Counts and messages tell of all keys.
        Command::Log(_) => on()?.need_whole(Read)?,
        Command::Revert { request, id: _ } => on()?.need_range(Write, &request.range)?,
        Command::Erase { request, id: _ } => {
            on()?.need_whole(Erase)?;
            // What a filter matches tells of the documents.
            request.filter.iter().try_for_each(|_| on()?.need_whole(Read))?;
        }
        Command::Branch { name, at: _ } => {
            on()?.need_whole(Read)?;
            rights.on(name.parse()?).need_whole(Admin)?;
        }

        Command::Write { ops, provenance, after: _, until_visible: _ } => {
            let on = on()?;
            on.need_any_part(Write)?;
            // Positions, closed timestamps and authors' clocks are shared by all keys.
            if provenance.as_ref().is_some_and(|it| it.is_shared()) {
                on.need_whole(Write)?;
            }
            for Op { key, action, if_version: _ } in ops {
                match action {
                    Action::Put { .. }
                    | Action::Delete
                    | Action::Patch { .. }
                    | Action::Crdt { .. } => on.need_key(Write, key)?,
                    Action::DeleteRange { end } => on.need_range(
                        Write,
                        &KeyRange { start: key.to_vec(), end: end.map(Into::into) },
                    )?,
                    Action::Erase { .. } => on.need_whole(Erase)?,
                    Action::DeleteWhere { .. } => on.need_whole(Write)?,
                }
            }
        }
        Command::BeginLoad
        | Command::LoadStatus { .. }
        | Command::AddChunk { .. }
        | Command::PublishLoad { .. }
        | Command::AbortLoad { .. }
        | Command::Flush
        | Command::AddPin { name: _, at: _ } => on()?.need_whole(Write)?,

        // They reach any path and any bucket that the daemon can.
        Command::BackUp { options, url: _ } => {
            rights.need_everywhere(Admin)?;
            if options.erase {
                on()?.need_whole(Erase)?;
            }
        }
        Command::ListBackups { .. } | Command::Restore { .. } => rights.need_everywhere(Admin)?,

        // A view shows all of its source, holds its horizon and keeps it from being dropped.
        Command::CreateView(view) => {
            on()?.need_whole(Admin)?;
            view.iter().try_for_each(|view| rights.on(view.source.clone()).need_whole(Admin))?;
        }
        Command::Create(_)
        | Command::RebuildView
        | Command::ReconcileView { repair: _ }
        | Command::Alter(_)
        | Command::Drop
        | Command::BeginImport { .. }
        | Command::SetAlias { .. }
        | Command::Compact { horizon: _ }
        | Command::DropPin { name: _ } => on()?.need_whole(Admin)?,
    }
    Ok(Verdict::AsItIs)
}

/// Whether it reads no documents, or reads them through its connection's [`Binding`](super::Binding).
/// A new command is refused to a token with a filter until it is named here.
fn keeps_to_a_filter(command: &Command<'_>) -> bool {
    use Command::*;
    let reads_none = matches!(
        command,
        Hello { .. }
            | Ping
            | List
            | ListViews
            | Status
            | ShowAlias
            | ListPins
            | Hold { .. }
            | Release
    );
    reads_none
        || matches!(
            command,
            Get { .. } | Scan { .. } | Count { .. } | History { .. } | Changes(_) | Diff(_)
        )
}
