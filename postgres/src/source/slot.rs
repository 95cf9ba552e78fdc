//! The replication slot, for which PostgreSQL keeps its WAL, and the lock that admits one sync to it.

use std::{
    hash::{BuildHasher, RandomState},
    thread,
    time::{Duration, Instant},
};

use esker_client::{CollectionName, ErrorCode, Result};
use esker_json::invalid;
use esker_model::Lsn;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::wire::Connection;

/// How long the sessions of a sync that was killed may take to end.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const SENDER_PATIENCE: Duration = Duration::from_secs(30);

/// Its name is a stem from its first collection's name, and random digits. So collections of one
/// name on several daemons each have their own. The name needs no quoting.
#[derive(Clone, PartialEq)]
pub struct Slot {
    pub name: String,
}

#[derive(Deserialize)]
pub struct SlotState {
    /// It will send no commit that starts before this.
    pub confirmed: Option<Lsn>,
    /// Whether PostgreSQL has removed WAL that it needs.
    pub is_lost: bool,
    pub sender: Option<u32>,
    /// Of the server's WAL.
    pub end: Lsn,
}

impl Slot {
    pub fn new(collection: &CollectionName) -> Self {
        let digits = RandomState::new().hash_one(collection) as u32;
        Self { name: format!("{}_{digits:08x}", Self::stem_for(collection)) }
    }

    pub fn named(name: &str) -> Result<Self> {
        match name.starts_with("esker_") && name.chars().all(is_plain) {
            true => Ok(Self { name: name.to_owned() }),
            false => Err(invalid(format!("{name:?} is not a slot of Esker's"))),
        }
    }

    pub fn stem_for(collection: &CollectionName) -> String {
        let name = collection.as_str().trim_start_matches("default/").to_ascii_lowercase();
        format!("esker_{:.32}", name.replace(|it| !is_plain(it), "_"))
    }

    pub fn stem(&self) -> &str {
        self.name.rsplit_once('_').map_or(&self.name, |parts| parts.0)
    }

    /// Held until the connection ends. The slot itself is in use only while it streams.
    pub fn lock(&self, connection: &mut Connection) -> Result<Option<SlotState>> {
        lock(connection, &self.name, &format!("the slot {}", self.name))?;
        let start = Instant::now();
        let in_use = |by: u32| {
            ErrorCode::InUse
                .with(format!("PostgreSQL's process {by} is using the slot {}", self.name))
        };
        loop {
            match self.state(connection)? {
                Some(SlotState { sender: Some(process), .. }) => {
                    pause(start, SENDER_PATIENCE).ok_or_else(|| in_use(process))?
                }
                state => return Ok(state),
            }
        }
    }

    pub fn is_locked(&self, connection: &mut Connection) -> Result<bool> {
        let holders = connection.texts(&format!(
            "SELECT pid FROM pg_locks WHERE locktype = 'advisory' \
             AND (classid::int8 << 32 | objid::int8) = {}",
            lock_key(&self.name)
        ))?;
        Ok(!holders.is_empty())
    }

    pub fn state(&self, connection: &mut Connection) -> Result<Option<SlotState>> {
        let states = connection.select(&format!(
            "SELECT confirmed_flush_lsn AS confirmed, active_pid AS sender, \
             pg_current_wal_insert_lsn() AS end,
                coalesce(wal_status = 'lost', true) OR to_json(s) ->> 'invalidation_reason' IS \
                    NOT NULL AS is_lost
             FROM pg_replication_slots s WHERE slot_name = '{}' AND database = current_database()",
            self.name
        ))?;
        Ok(states.into_iter().next())
    }

    /// The idle slots with this stem. One whose collection was dropped keeps WAL for nobody.
    pub fn idle(connection: &mut Connection, stem: &str) -> Result<Vec<Self>> {
        let names = connection.texts(&format!(
            "SELECT slot_name FROM pg_replication_slots
             WHERE slot_name ~ '^{stem}_[0-9a-f]{{8}}$' AND NOT active \
                 AND database = current_database()"
        ))?;
        Ok(names.into_iter().map(|name| Self { name }).collect())
    }

    pub fn remove(&self, connection: &mut Connection) -> Result<()> {
        connection.execute(&format!("SELECT pg_drop_replication_slot('{}')", self.name))
    }

    /// For a person to run.
    pub fn removal(&self) -> String {
        format!(
            "SELECT pg_drop_replication_slot('{0}'); DROP PUBLICATION IF EXISTS {0};",
            self.name
        )
    }
}

/// Keeps other syncs from whatever `name` stands for, until the connection ends.
pub fn lock(connection: &mut Connection, name: &str, what: &str) -> Result<()> {
    let (query, start) =
        (format!("SELECT pg_try_advisory_lock({})", lock_key(name)), Instant::now());
    while connection.texts(&query)? != ["t"] {
        pause(start, LOCK_PATIENCE)
            .ok_or_else(|| ErrorCode::InUse.with(format!("another esker sync is using {what}")))?;
    }
    Ok(())
}

fn lock_key(name: &str) -> u64 {
    xxh3_64(name.as_bytes()) >> 1
}

fn is_plain(letter: char) -> bool {
    matches!(letter, 'a'..='z' | '0'..='9' | '_')
}

fn pause(start: Instant, patience: Duration) -> Option<()> {
    (start.elapsed() < patience).then(|| thread::sleep(Duration::from_millis(20)))
}
