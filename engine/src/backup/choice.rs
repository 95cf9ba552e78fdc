//! Which backup a restore takes, and which snapshot of it.

use esker_model::{BackupId, Clock, Error, ErrorCode, Moment, Restore, Result, Timestamp};

use super::repository::{Backup, Backups};
use crate::read::{no_such_pin, too_old};

pub fn choose(mut backups: Backups, restore: &Restore) -> Result<(BackupId, Backup, Timestamp)> {
    if let Some(wanted) = restore.backup {
        backups.retain(|(id, _)| *id == wanted);
    }
    match restore.at {
        // If the newest is damaged, an older one must not pass for it.
        None => backups = backups.pop().into_iter().collect(),
        Some(Moment::Pin(_)) => backups.reverse(),
        // The name may have had several collections. The first backup since that moment is of the
        // one that it had then.
        Some(Moment::Timestamp(_) | Moment::ServerTime(_)) => {}
    }
    let (count, mut refusal) = (backups.len(), None);
    for (id, backup) in backups {
        match backup.and_then(|it| Ok((end_of(&it, restore.at.as_ref())?, it))) {
            Ok((end, backup)) => return Ok((id, backup, end)),
            Err(error) => refusal = Some(error),
        }
    }
    Err(match (refusal, restore.backup) {
        (Some(error), _) if count == 1 => error,
        (Some(error), _) => error.context(format!("none of the {count} backups has that snapshot")),
        (None, id) => {
            let id = id.map(|id| id.to_string()).unwrap_or_default();
            ErrorCode::NotFound.with(format!("there is no backup {id}; `esker backups` lists them"))
        }
    })
}

fn end_of(backup: &Backup, at: Option<&Moment>) -> Result<Timestamp> {
    let saved = &backup.catalog;
    let invalid = |why: String| -> Error { ErrorCode::InvalidArgument.with(why) };
    let is_server_clock = saved.ledger.clock() == Clock::Server;
    let end = match at {
        None => return Ok(saved.flushed_ts),
        Some(Moment::Timestamp(at)) => *at,
        Some(Moment::Pin(name)) => *saved.pins.get(name).ok_or_else(|| no_such_pin(name))?,
        Some(Moment::ServerTime(nanos)) if is_server_clock => Timestamp(*nanos),
        Some(Moment::ServerTime(_)) => {
            let how = "a read of the backup as of that time gives one";
            return Err(invalid(format!(
                "on a source clock, restore at a timestamp or a pin: {how}"
            )));
        }
    };
    // Nothing changed between its last commit and the time when it was taken.
    let is_quiet_time =
        matches!(at, Some(Moment::ServerTime(_))) && backup.is_current && Some(end) <= backup.taken;
    if end > saved.flushed_ts && !is_quiet_time {
        return Err(invalid(format!("the backup ends at {}, before {end}", saved.flushed_ts)));
    }
    if end < saved.horizon {
        return Err(too_old(end, saved.horizon));
    }
    if is_server_clock && saved.horizon < end && end < saved.created_at {
        return Err(
            ErrorCode::SnapshotTooOld.with(format!("its collection did not exist at {end}"))
        );
    }
    let end = end.min(saved.flushed_ts);
    saved.store.check_not_lost(end, None).map(|()| end)
}
