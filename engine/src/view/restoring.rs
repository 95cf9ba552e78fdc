//! What a restore makes of a history view.

use esker_model::{CollectionId, Result, Timestamp, VersionId};

use super::archive::parse_key;
use crate::{
    catalog::{Catalog, Checkpoint, Coverage, Cutover, Era, Lineage, Registration, Start},
    log::Place,
};

/// The rows that the copy of a history leaves out.
#[derive(Clone, Copy)]
pub struct Cutoff {
    /// Those from here on, which no whole commit of the restored collection accounts for.
    from: Place,
    /// Those of any era that are later than the moment that was asked for.
    above: Timestamp,
}

impl Cutoff {
    pub fn excludes(self, row_key: &[u8]) -> bool {
        parse_key(row_key).is_ok_and(|(_, it)| it >= self.from || it.id.commit_ts > self.above)
    }
}

/// A history in a backup, with the catalogs of its rows and of its source.
pub struct SavedHistory<'a> {
    pub registration: &'a Registration,
    pub rows: &'a Catalog,
    pub source: &'a Catalog,
}

impl SavedHistory<'_> {
    /// How its copy goes on with `restored`. `None` if it has nothing of that.
    pub fn resume(&self, restored: &Catalog, now: Timestamp) -> Option<(Cutoff, Lineage)> {
        let Self { registration, rows, source } = *self;
        let (Checkpoint { era, whole, .. }, end) =
            (Checkpoint::of(&rows.ledger), restored.flushed_ts);
        let saved = registration.lineage.clone().unwrap_or_else(|| Lineage {
            coverage: Coverage::presumed(source.history, source.flushed_ts),
            ..Lineage::new(source.id)
        });
        let mut coverage = saved.coverage;
        if saved.number == 0 {
            let pin = source.view_pins.get(&rows.id).filter(|_| saved.first().source == source.id);
            coverage.note_gap(pin.map_or(Timestamp::ZERO, |pin| pin.base));
        }
        if era == 0 && (whole.is_none() || end < coverage.gap()) {
            return None;
        }

        let is_in_step = era == saved.number && saved.eras.iter().all(|it| it.source == source.id);
        let reached = whole.filter(|_| is_in_step).map(|whole| whole.min(end));
        let base = reached.unwrap_or(end).max(restored.horizon);
        if reached != Some(base) {
            coverage.note_gap(base.max(Timestamp(1)));
        }
        let from = match reached.or(whole) {
            Some(last) => Place::in_log(era, VersionId::after(last)),
            None => Place::start_of(era),
        };
        let above = if end < source.flushed_ts { end } else { Timestamp::MAX };
        let start = Start::Cutover(Cutover::new(base, restored.ledger.clock(), now));
        let lineage =
            Lineage { number: era + 1, eras: vec![Era::new(restored.id, start)], coverage };
        Some((Cutoff { from, above }, lineage))
    }
}

impl Registration {
    /// For a history that the name has already: it takes over the `restored` one, a copy of the
    /// view `original`, and goes on with the restored collection, whose end is at `cutover`.
    pub fn take_over(
        &mut self,
        mut restored: Self,
        original: Option<CollectionId>,
        mut cutover: Cutover,
    ) -> Result<()> {
        let (generation, theirs) = (restored.generation, restored.lineage_mut());
        let is_stranger = original != Some(self.generation.id);
        let lineage = self.lineage_mut();
        lineage.push(generation.id, Start::Inheritance { eras: theirs.number.max(1) })?;
        // What its own backup lacks says nothing about a view.
        if is_stranger {
            lineage.coverage.inherit(theirs.coverage, cutover.at);
            cutover = theirs.first().cutover().unwrap_or(cutover);
        }
        self.turn_to(generation.source, cutover)
    }
}
