//! The one place where requests are allowed, narrowed or refused, before anything is looked up.
//!
//! The patterns here name every command, action and field. So one that is added does not compile
//! until it says what it needs.

use std::{collections::BTreeMap, sync::Arc};

use esker_config::Level::{Admin, Monitor, Read, Write};
use esker_engine::Host;
use esker_model::{
    Action, CollectionName, CollectionStatus, HistoryPage, KeyRange, Op, Result, WriteTotals,
};
use esker_proto::{Command, Frame, Reply, Request};

use super::{
    Credentials, Guard,
    rights::{On, Rights},
};
use crate::connection::collection_named;

enum Verdict {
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
fn judge<'r>(
    request: &mut Request<'_>,
    rights: &Rights,
    on: impl Fn() -> Result<On<'r>>,
) -> Result<Verdict> {
    let narrowed = |is_narrowed| if is_narrowed { Verdict::Narrowed } else { Verdict::AsItIs };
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
            scan.range_statistics |= is_narrowed && scan.text.is_some();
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
        Command::Changes(query) => return on()?.narrow(Read, &mut query.range).map(narrowed),
        Command::Diff(query) => return on()?.narrow(Read, &mut query.range).map(narrowed),

        Command::Write { ops, provenance, after: _, until_visible: _ } => {
            let on = on()?;
            on.need_any_part(Write)?;
            // Positions, closed timestamps and authors' clocks are shared by all keys.
            if provenance.is_some() {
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
        Command::BackUp { url: _, repair: _ } | Command::Restore { .. } => {
            rights.need_everywhere(Admin)?
        }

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

/// Whoever is at the other end of a connection.
pub struct Caller {
    guard: Arc<Guard>,
    credentials: Credentials,
}

impl Caller {
    pub fn authenticate(guard: &Arc<Guard>, credentials: Credentials) -> Result<Self> {
        let caller = Self { guard: Arc::clone(guard), credentials };
        caller.rights().map(|_| caller)
    }

    fn rights(&self) -> Result<Rights> {
        self.guard.policy().rights(&self.credentials)
    }

    /// The holder of a key prefix needs the schema, but must not learn how much others store.
    pub fn redact(&self, status: CollectionStatus) -> CollectionStatus {
        let sees_all = |rights: Rights| rights.on(status.name.clone()).need_whole(Monitor);
        if self.rights().and_then(sees_all).is_ok() {
            return status;
        }
        CollectionStatus {
            name: status.name,
            id: status.id,
            core: status.core,
            safe_ts: status.safe_ts,
            applied_ts: status.applied_ts,
            flushed_ts: status.flushed_ts,
            horizon: status.horizon,
            retention: status.retention,
            history_mode: status.history_mode,
            history_window: status.history_window,
            hybrid_window: status.hybrid_window,
            fields: status.fields,
            vector: status.vector,
            clock: status.clock,
            closed_ts: status.closed_ts,
            waiting_for: status.waiting_for,
            durability: status.durability,

            view: None,
            view_pins: BTreeMap::new(),
            sources: Vec::new(),
            loads: Vec::new(),
            waiting_bytes: 0,
            sets: Vec::new(),
            delta_bytes: 0,
            spill_bytes: 0,
            retained_bytes: 0,
            backlog_bytes: 0,
            written: WriteTotals::default(),
            maintenance_error: None,
            replication: None,
        }
    }
}

pub struct Gate {
    caller: Arc<Caller>,
    default_collection: Option<CollectionName>,
    edition: u64,
    rights: Result<Rights>,
    narrowed: Vec<u8>,
}

impl Gate {
    pub fn new(caller: Arc<Caller>, default_collection: Option<CollectionName>) -> Self {
        let (edition, rights) = (caller.guard.edition(), caller.rights());
        Self { caller, default_collection, edition, rights, narrowed: Vec::new() }
    }

    #[inline]
    pub fn admits_all(&self) -> bool {
        self.rights.as_ref().is_ok_and(Rights::is_unlimited)
    }

    /// The frame to carry out. If there is none, its reply has been appended to `out`.
    #[inline]
    pub fn admit<'a>(
        &'a mut self,
        frame: Frame<'a>,
        host: &Host,
        out: &mut Vec<u8>,
    ) -> Option<Frame<'a>> {
        let edition = self.caller.guard.edition();
        if edition != self.edition {
            (self.edition, self.rights) = (edition, self.caller.rights());
        }
        if self.admits_all() {
            return Some(frame);
        }
        self.examine(frame, host, out).unwrap_or_else(|refusal| {
            Reply::Error(refusal).encode(frame.id(), out);
            None
        })
    }

    fn examine<'a>(
        &'a mut self,
        frame: Frame<'a>,
        host: &Host,
        out: &mut Vec<u8>,
    ) -> Result<Option<Frame<'a>>> {
        let rights = self.rights.as_ref().map_err(Clone::clone)?;
        let mut request = Request::decode(frame)?;
        let (named, default) = (request.collection, &self.default_collection);
        match judge(&mut request, rights, || Ok(rights.on(collection_named(named, default)?)))? {
            Verdict::AsItIs => Ok(Some(frame)),
            Verdict::Narrowed => {
                self.narrowed = Vec::new();
                request.encode(frame.id(), &mut self.narrowed)?;
                Frame::first(&self.narrowed)
            }
            Verdict::NoHistory => {
                Reply::History(HistoryPage::default()).encode(frame.id(), out);
                Ok(None)
            }
            Verdict::ViewListing => {
                let mut listing = host.list_views();
                listing.retain(|it| rights.on(it.name.clone()).need_whole(Monitor).is_ok());
                Reply::encode_json(&listing, frame.id(), out);
                Ok(None)
            }
            Verdict::Listing => {
                let mut listing = host.list();
                listing.retain(|it| rights.on(it.name.clone()).need_any_part(Monitor).is_ok());
                Reply::encode_json(&listing, frame.id(), out);
                Ok(None)
            }
        }
    }
}
