//! A view that is as fresh as a read has asked, and what a history among them holds.

use std::rc::Rc;

use esker_io::Env;
use esker_model::{Moment, Result, Span, Timestamp};

use super::archive::Archive;
use crate::{
    catalog::{Coverage, Registration, Window},
    collection::Collection,
};

/// A view that has caught up with its source as far as `through`.
pub struct CaughtUp<E: Env> {
    pub view: Rc<Collection<E>>,
    pub registration: Registration,
    pub through: Timestamp,
}

/// A history view, ready to be read.
pub struct History {
    pub archive: Archive,
    pub era: u32,
    /// The snapshot of the source from which the era follows its log.
    pub base: Timestamp,
    /// The last commit of the source that it has whole.
    pub through: Timestamp,
    pub coverage: Coverage,
}

impl<E: Env> CaughtUp<E> {
    pub async fn history(self, source: &Collection<E>, preview_bytes: usize) -> Result<History> {
        let Self { view, registration, through } = self;
        let (base, coverage) = extent(&registration, source);
        let era = registration.present_era().unwrap_or_default();
        let archive = Archive::of(&view, preview_bytes).await?;
        Ok(History { archive, era, base, through, coverage })
    }
}

/// Of a history that has come to `source`: the base of its era, and what it may lack.
pub fn extent<E: Env>(view: &Registration, source: &Collection<E>) -> (Timestamp, Coverage) {
    let presumed = || Coverage::presumed(source.catalog().history, source.watch().frontier());
    let mut coverage = view.lineage.as_ref().map_or_else(presumed, |it| it.coverage);
    if let Some(cutover) = view.lineage.as_ref().and_then(|it| it.eras.last()?.cutover()) {
        return (cutover.base, coverage);
    }
    let pin = source.retainer().view_pin(view.generation.id);
    let base = pin.map_or(source.horizon(), |pin| pin.base);
    coverage.note_gap(base);
    (base, coverage)
}

impl Coverage {
    /// Every revision above this is there at `now`. Zero if all of them are.
    pub async fn complete_after<E: Env>(
        self,
        source: &Collection<E>,
        now: Timestamp,
    ) -> Result<Timestamp> {
        let mut after = self.gap;
        for Window { span: Span(span), since, through } in self.window.iter().chain(&self.earlier) {
            if since.saturating_add(*span) <= now {
                // A revision is taken after its commit, so one that has expired is at least so old.
                let then = Moment::ServerTime(now.saturating_sub(*span).0);
                let expired = match source.resolve(&then).await? {
                    // A source clock no longer knows where it stood.
                    Timestamp::ZERO => source.horizon(),
                    stood => stood,
                };
                after = after.max(expired.min(*through)).max(Timestamp(1));
            }
        }
        Ok(after)
    }
}
