//! Whoever is at the other end of a connection.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use esker_config::{
    Grant,
    Level::{self, Monitor},
};
use esker_model::{
    CollectionName, CollectionStatus, FillProgress, Filter, Result, SchemaProgress, WriteTotals,
};

use super::{Credentials, Guard, rights::Rights};

pub struct Caller {
    pub(super) guard: Arc<Guard>,
    credentials: Credentials,
    /// What its commits record.
    pub name: Arc<str>,
}

/// What a caller may know of its own rights.
pub struct Identity {
    pub name: Option<String>,
    pub grants: Vec<Grant>,
    pub is_filtered: bool,
}

impl Caller {
    pub fn authenticate(guard: &Arc<Guard>, credentials: Credentials) -> Result<Self> {
        let policy = guard.policy();
        policy.rights(&credentials)?;
        let name = match &credentials {
            Credentials::Token(hash) => {
                policy.token(hash).map(|(name, _)| name).unwrap_or_default().into()
            }
            &Credentials::Local { uid, .. } => guard.user_name(uid),
            Credentials::None => Arc::default(),
        };
        Ok(Self { guard: Arc::clone(guard), credentials, name })
    }

    pub(super) fn rights(&self) -> Result<Rights> {
        self.guard.policy().rights(&self.credentials)
    }

    pub fn identity(&self) -> Result<Identity> {
        let Rights { grants, filter, .. } = self.rights()?;
        let name = Some(self.name.to_string()).filter(|it| !it.is_empty());
        Ok(Identity { name, grants, is_filtered: filter.is_some() })
    }

    pub fn need_any_part(&self, level: Level, name: &CollectionName) -> Result<()> {
        self.rights()?.on(name.clone()).need_any_part(level)
    }

    pub fn may_know_of(&self, name: &CollectionName) -> bool {
        self.need_any_part(Monitor, name).is_ok()
    }

    /// The holder of a key prefix or a filter needs the schema, but must not learn how much others store.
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
            merge_fan_out: status.merge_fan_out,
            merge_max_set_bytes: status.merge_max_set_bytes,
            fields: status.fields,
            vector: status.vector,
            vectors: status.vectors,
            dynamic: status.dynamic,
            synonyms: status.synonyms,
            labels: status.labels,
            schema_change: status.schema_change.map(|it| SchemaProgress {
                done: 0,
                total: 0,
                ..it
            }),
            embed: status.embed,
            embed_fill: status
                .embed_fill
                .map(|it| FillProgress { vectors: it.vectors, ..FillProgress::default() }),
            schema_error: None,
            branch_of: None,
            erasing: false,
            clock: status.clock,
            closed_ts: status.closed_ts,
            waiting_for: status.waiting_for,
            durability: status.durability,

            view: None,
            horizon_held_by: Vec::new(),
            view_pins: BTreeMap::new(),
            sources: Vec::new(),
            sync: None,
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

/// The filter that a caller's token is bound to. It does not travel with a request, so each core that
/// serves the caller asks for it.
pub struct Binding {
    caller: Arc<Caller>,
    /// With the edition of the policy that it is from.
    known: RefCell<(u64, Result<Option<Arc<Filter>>>)>,
}

impl Binding {
    pub fn new(caller: Arc<Caller>) -> Self {
        Self { known: Self::look_up(&caller).into(), caller }
    }

    /// It fails if the token has been dropped since the gate saw it.
    #[inline]
    pub fn filter(&self) -> Result<Option<Arc<Filter>>> {
        let mut known = self.known.borrow_mut();
        if known.0 != self.caller.guard.edition() {
            *known = Self::look_up(&self.caller);
        }
        known.1.clone()
    }

    fn look_up(caller: &Caller) -> (u64, Result<Option<Arc<Filter>>>) {
        (caller.guard.edition(), caller.rights().map(|rights| rights.filter))
    }
}
