//! `--check`: the keys in which a collection differs from its table. It changes neither.
//!
//! While a sync runs, a snapshot of the table is compared with the collection as it was at that
//! very LSN. So writes that go on meanwhile show no difference.

use std::{
    thread,
    time::{Duration, Instant},
};

use esker_client::{CollectionName, ErrorCode, Read, Result, Timestamp, blocking::Collection};
use esker_model::{LogQuery, Lsn};
use serde::Serialize;

use crate::{
    compare::{Comparison, Difference},
    group::Group,
    mapping::Mapping,
    request::{Reporter, Request, Stage},
    source::Snapshot,
    target,
    wire::Mode,
};

/// How long a running sync may take to reach the snapshot.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
pub struct Mismatch<'a> {
    pub collection: &'a CollectionName,
    pub key: String,
    /// `missing`, `extra`, `changed` or `unstorable`.
    pub difference: &'static str,
    /// Why a row cannot be stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Serialize)]
pub struct CheckReport {
    pub collection: CollectionName,
    pub table: String,
    pub rows: u64,
    pub differences: u64,
    /// The two states that were compared.
    pub lsn: Lsn,
    pub snapshot: Timestamp,
}

pub fn check(
    request: &Request,
    reporter: &dyn Reporter,
    found: &mut dyn FnMut(Mismatch<'_>) -> Result<()>,
) -> Result<Vec<CheckReport>> {
    let group = Group::load(request)?;
    let settings = group.settings(request)?;
    let (mut control, mut reports) = (settings.connect(Mode::Sql, &request.stop)?, Vec::new());
    for mut member in group.members.into_iter().take(request.parts.len()) {
        let earlier = member.collection.hold(Read::latest())?;
        let table = member.describe(&mut control, "")?;
        if table.key.is_empty() {
            return Err(
                ErrorCode::InvalidArgument.with(format!("{} has no primary key", table.name()))
            );
        }
        let layout = member.plan(&mut control, &table)?;
        let (mapping, name) = (Mapping::new(table, layout), member.name().clone());
        reporter.stage(Stage::Waiting);
        let mut snapshot = Snapshot::take(&settings, &request.stop)?;
        let (lsn, start) = (snapshot.lsn, Instant::now());
        while member.collection.status()?.sync.and_then(|it| it.lsn) < Some(lsn) {
            let is_running =
                group.slot.as_ref().map(|slot| slot.is_locked(&mut control)).transpose()?;
            if is_running != Some(true) || start.elapsed() > PATIENCE {
                reporter.note(format!(
                    "no sync has brought {name} up to {lsn}, \
                     so the latest changes may count as differences"
                ));
                break;
            }
            thread::sleep(Duration::from_millis(50));
        }
        let at = snapshot_at(&mut member.collection, earlier, lsn)?;

        let (table, mut rows, mut differences) = (mapping.table.name(), 0, 0);
        let mut visit = |difference: Difference<'_>| {
            let (key, difference, message) = match difference {
                Difference::Missing(document) => (document.key, "missing", None),
                Difference::Changed(document) => (document.key, "changed", None),
                Difference::Extra(key) => (key, "extra", None),
                Difference::Unstorable { key, cause, .. } => {
                    (key, "unstorable", Some(cause.message().to_owned()))
                }
            };
            differences += 1;
            found(Mismatch {
                collection: &name,
                key: String::from_utf8_lossy(&key).into_owned(),
                difference,
                message,
            })
        };
        let mut comparison = Comparison::new(&mapping, &mut member.collection, at)?;
        let estimate = comparison.unmatched;
        snapshot.read(&mapping.table, &mut control, |row| {
            if rows % 256 == 0 {
                reporter.stage(Stage::Reading { table, rows, estimate });
            }
            rows += 1;
            comparison.add(&row, &mut visit)
        })?;
        snapshot.close()?;
        comparison.finish(&mut visit)?;
        reports.push(CheckReport {
            collection: name,
            table: table.to_owned(),
            rows,
            differences,
            lsn,
            snapshot: at,
        });
    }
    Ok(reports)
}

/// The last snapshot with no commit from after `lsn`. The snapshot `earlier` has none.
fn snapshot_at(collection: &mut Collection, earlier: Timestamp, lsn: Lsn) -> Result<Timestamp> {
    let mut at = collection.hold(Read::latest())?;
    let mut query = LogQuery::default();
    (query.from, query.to, query.limit) = (Some(earlier.into()), Some(at.into()), 1000);
    loop {
        let page = collection.log(&query)?;
        for commit in page.commits.iter().filter(|it| it.commit_ts > earlier) {
            match commit.attribution.message.as_deref().and_then(target::lsn_in) {
                Some(reached) if reached > lsn => at = commit.commit_ts.previous(),
                Some(_) => return Ok(at),
                None => {}
            }
        }
        match page.continuation {
            None => return Ok(at),
            token => query.continuation = token,
        }
    }
}
