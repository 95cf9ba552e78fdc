//! Opens a collection for an actor, with the checks that come before any request.

use std::{rc::Rc, sync::Arc};

use esker_model::{CollectionStatus, Indexes, ReadOptions, Result, Timestamp};

use super::{
    reports,
    stage::{Stage, ask},
    subject::{Opened, Subject},
};
use crate::questions::Page;

/// Each collection and view may pass the budget by a batch, and those here are large beside it.
const MAX_BUDGETS: u64 = 3;

impl Stage {
    /// Gives the collection once nothing about its past is in doubt.
    pub async fn open(&self, subject: &Subject) -> Result<Opened> {
        if let Some(import) = &subject.import {
            import.finish(self, subject).await?;
        }
        loop {
            let collection = self.node.open(subject.name).await?;
            if !collection.is_open() {
                continue;
            }
            let previous = subject.instance.replace(Some(Rc::downgrade(&collection)));
            let is_new = previous.as_ref().is_none_or(|it| it.as_ptr() != Rc::as_ptr(&collection));
            if is_new && previous.is_some() {
                self.note(if self.weather.brings_errors() { "reopening" } else { "eviction" });
            }
            if is_new {
                subject.attach(&collection.status(), self.machine().tally());
            }
            let status = self.check_status(subject, &collection);
            if is_new {
                assert_reaches(&status, subject.outcomes.borrow().promised);
            }
            let inquiry = subject.outcomes.borrow().open_inquiry(status);
            let Some(inquiry) = inquiry else {
                reports::judge(subject, self.machine().tally());
                return Ok(collection);
            };

            let take = |&at| collection.try_snapshot(&ReadOptions::as_of(at), None);
            let snapshots: Vec<_> = inquiry.snapshots.iter().map(take).collect::<Result<_>>()?;
            let mut found = Vec::new();
            for snapshot in snapshots {
                let snapshot = snapshot.expect("it is not above the frontier");
                found.push(ask(&collection, Arc::new(Page::whole()), snapshot).await?.rows);
            }
            subject.outcomes.borrow_mut().close_inquiry(&inquiry, &found, self.machine().tally());
        }
    }

    /// `collection` must be open.
    pub fn check_status(&self, subject: &Subject, collection: &Opened) -> CollectionStatus {
        let (status, mut outcomes) = (collection.status(), subject.outcomes.borrow_mut());
        outcomes.reveal(status.safe_ts, Indexes::ALL);
        assert!(status.safe_ts <= outcomes.open_through(), "reads pass a load that may yet appear");
        let slowest = status.applied_ts.values().min();
        assert_eq!(
            status.applied_ts.len(),
            esker_model::FieldReader::new(subject.documents.schema.clone()).modalities().count()
        );
        assert!(slowest.is_none_or(|&at| at == status.safe_ts), "wrong safe_ts in {status:?}");
        let unbarred = outcomes.promised.min(outcomes.open_through());
        let shown = outcomes.shown(Indexes::ALL);
        assert_reaches(&status, if slowest.is_some() { shown } else { unbarred });
        outcomes.check_streams(&status);
        outcomes.shipment.reach(status.flushed_ts);
        if subject.is_remote() || status.replication.iter().all(|it| it.unshipped_bytes == 0) {
            let frontier = outcomes.promised;
            outcomes.shipment.catch_up(frontier);
        }
        let (used, budget) = (self.node.host.delta_bytes(), self.node.host.config().memory.budget);
        assert!(used <= MAX_BUDGETS * budget, "unflushed versions take {used} bytes");
        let pins = collection.pins();
        subject.horizon.borrow_mut().check(status.horizon, status.retention, &pins, self.now());
        status
    }
}

fn assert_reaches(CollectionStatus { safe_ts, .. }: &CollectionStatus, promised: Timestamp) {
    assert!(*safe_ts >= promised, "commits were lost, from {promised} back to {safe_ts}");
}
