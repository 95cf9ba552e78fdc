//! When a closed collection next has something to drop.
//!
//! An open one moves its horizon by itself. A closed one has to be opened for that: once its last
//! commit is older than its retention, and when a document expires, since only a commit records that.
//! The catalog alone says when, so a collection with nothing to drop is never opened to find out.

use std::time::Duration;

use esker_model::{Clock, Retention, Timestamp};

use crate::catalog::{Basis, Catalog, Revisit, SetEntry};

/// A collection whose catalog does not say when it was last written is opened within this time.
const FIRST_VISIT: Duration = Duration::from_hours(1);

impl Basis {
    fn of(catalog: &Catalog) -> Self {
        let Catalog { flushed_ts, retention, .. } = *catalog;
        let limit = catalog.pins.values().copied().fold(flushed_ts, Timestamp::min);
        Self { flushed_ts, retention, limit: catalog.store.last_readable(limit) }
    }
}

impl Revisit {
    /// For a collection that has just been compacted. The next visit is not before `rest` has passed,
    /// nor an eighth of the retention.
    pub fn plan(catalog: &Catalog, next_expiry: Timestamp, now: Timestamp, rest: Duration) -> Self {
        let basis = Basis::of(catalog);
        let Retention::For(span) = basis.retention else {
            return Self { basis, at: Timestamp::MAX };
        };
        let (last_commit, next_expiry) = match catalog.ledger.clock() {
            Clock::Server => (basis.flushed_ts, next_expiry),
            Clock::Source => (now, Timestamp::MAX),
        };
        let aged = (catalog.horizon < basis.limit).then(|| last_commit.saturating_add(span));
        let at = aged.map_or(next_expiry, |aged| aged.min(next_expiry));
        Self { basis, at: at.max(now.saturating_add(rest.max(span / 8))) }
    }

    /// [`Timestamp::MAX`] if never. With `has_log`, there may be commits that the catalog lacks.
    pub fn due(
        catalog: &Catalog,
        has_log: bool,
        next_expiry: Timestamp,
        now: Timestamp,
    ) -> Timestamp {
        if catalog.entries().any(SetEntry::is_outdated)
            || catalog.schema_change.is_some()
            || catalog.erasures.is_pending()
        {
            return now;
        }
        let Retention::For(span) = catalog.retention else { return Timestamp::MAX };
        let first_visit = now.saturating_add(span.min(FIRST_VISIT));
        match (catalog.revisit, catalog.ledger.clock()) {
            _ if has_log => first_visit,
            (Some(Self { basis, at }), _) if basis == Basis::of(catalog) => at,
            _ if catalog.flushed_ts == Timestamp::ZERO => Timestamp::MAX,
            (_, Clock::Server) => catalog.flushed_ts.saturating_add(span).min(next_expiry),
            (_, Clock::Source) => first_visit,
        }
    }
}
