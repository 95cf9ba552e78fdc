//! A table as it was at one LSN. Only a new slot gives such a snapshot, so this makes a temporary one.

use esker_client::{ErrorCode, Result, Timestamp};
use esker_model::Lsn;

use super::{slot::Slot, table::Table};
use crate::{
    pgoutput::Cell,
    wire::{Connection, Mode, Settings, Stop, malformed},
};

pub struct Snapshot {
    connection: Connection,
    slot: String,
    /// It shows the commits that start before this, and a stream from here has all the others.
    pub lsn: Lsn,
    /// By the server's clock. It shows every commit before this.
    pub time: Timestamp,
}

impl Snapshot {
    /// Waits until the transactions that are writing have ended.
    pub fn take(settings: &Settings, stop: &Stop) -> Result<Self> {
        let mut connection = settings.connect(Mode::Replication, stop)?;
        let slot = connection.texts("SELECT 'esker_snapshot_' || pg_backend_pid()")?.concat();
        let time = connection.texts("SELECT (extract(epoch FROM now()) * 1e9)::int8")?;
        let time = time.concat().parse().map_err(malformed)?;
        connection.execute("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
        let mut point = String::new();
        let create =
            format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT");
        connection.for_each_row(&create, |row| {
            point =
                String::from_utf8_lossy(row.get(1).and_then(Option::as_deref).unwrap_or_default())
                    .into();
            Ok(())
        })?;
        Ok(Self { connection, slot, lsn: point.parse()?, time })
    }

    /// Fails with `unavailable` if the table has been altered since it was described.
    pub fn read(
        &mut self,
        table: &Table,
        control: &mut Connection,
        mut visit: impl FnMut(Vec<Cell>) -> Result<()>,
    ) -> Result<()> {
        self.connection.for_each_row(&table.select(), |row| {
            visit(row.into_iter().map(Cell::from).collect())
        })?;
        // TRUNCATE and a rewrite leave nothing for older snapshots. The query has locked out later ones.
        let leaves = Vec::from_iter(table.leaves.iter().map(|it| it.oid.to_string())).join(",");
        let rewritten = self.connection.texts(&format!(
            "SELECT oid FROM pg_class WHERE oid = ANY ('{{{leaves}}}')
             AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)"
        ))?;
        self.connection.execute("COMMIT")?;
        match rewritten.is_empty() && table.stamp.holds(control)? {
            true => Ok(()),
            false => Err(ErrorCode::Unavailable
                .with(format!("{} was altered while it was read", table.name()))),
        }
    }

    /// Makes the lasting slot only now, so that a snapshot that fails leaves none to pile up WAL.
    pub fn keep_as(&self, slot: &Slot, control: &mut Connection) -> Result<()> {
        control.execute(&format!(
            "SELECT pg_copy_logical_replication_slot('{}', '{}', false)",
            self.slot, slot.name
        ))
    }

    /// Unlike a drop, this has freed the slot when it returns.
    pub fn close(mut self) -> Result<()> {
        self.connection.execute(&format!("DROP_REPLICATION_SLOT {}", self.slot))
    }
}
