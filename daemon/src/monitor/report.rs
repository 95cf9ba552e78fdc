//! Gathers the figures of all cores into one report.

use std::{collections::BTreeMap, sync::atomic::Ordering::SeqCst, time::Duration};

use esker_io::Net;
use esker_model::{Activity, Report};

use crate::shared::{Mail, Shared};

/// A report waits for the cores in steps this long, and this many at most.
const REPORT_STEP: Duration = Duration::from_millis(2);
const REPORT_STEPS: u32 = 500;

/// Asks every core for its figures. One that does not answer soon is given with its last.
pub async fn report<N: Net, Pause: Future<Output = ()>>(
    shared: &Shared<N>,
    pause: impl Fn(Duration) -> Pause,
) -> Report {
    let vitals = &shared.vitals;
    for (core, mailbox) in shared.mailboxes.iter().enumerate() {
        if vitals.ask(core) {
            mailbox.post(Mail::Report);
        }
    }
    for _ in (0..REPORT_STEPS).take_while(|_| !vitals.have_all_answered()) {
        pause(REPORT_STEP).await;
    }
    let mut report = Report {
        daemon: shared.status(),
        stalled_cores: vitals.stalled_cores(),
        max_connections: shared.max_connections,
        disk_bytes: vitals.disk_bytes.load(SeqCst),
        disk_free_bytes: vitals.disk_free_bytes.load(SeqCst),
        reload_failed: vitals.reload_failed.load(SeqCst),
        activity: Activity::default(),
        collections: BTreeMap::new(),
    };
    for figures in vitals.figures() {
        report.activity += &figures.activity;
        report.collections.extend(figures.collections.clone());
    }
    report
}
