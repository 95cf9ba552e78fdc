//! Whoever is at the other end of a connection.

use std::{collections::BTreeMap, sync::Arc};

use esker_config::Level::Monitor;
use esker_model::{CollectionName, CollectionStatus, Result, SchemaProgress, WriteTotals};

use super::{Credentials, Guard, rights::Rights};

pub struct Caller {
    pub(super) guard: Arc<Guard>,
    credentials: Credentials,
    /// What its commits record.
    pub name: Arc<str>,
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

    pub fn may_know_of(&self, name: &CollectionName) -> bool {
        self.rights().is_ok_and(|rights| rights.on(name.clone()).need_any_part(Monitor).is_ok())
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
            merge_fan_out: status.merge_fan_out,
            merge_max_set_bytes: status.merge_max_set_bytes,
            fields: status.fields,
            vector: status.vector,
            vectors: status.vectors,
            dynamic: status.dynamic,
            synonyms: status.synonyms,
            schema_change: status.schema_change.map(|it| SchemaProgress {
                done: 0,
                total: 0,
                ..it
            }),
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
