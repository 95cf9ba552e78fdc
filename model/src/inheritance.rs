//! What the new collection of a snapshot import takes from the one that it is to replace.

use crate::{Clock, CollectionOptions, CollectionStatus, HistoryWindow, Override, Span};

impl CollectionOptions {
    /// These options, with all that they do not name as `old` has it. A field is named by its name.
    pub fn inheriting(&self, old: &CollectionStatus) -> Self {
        let mut fields = if self.no_fields { Vec::new() } else { old.fields.clone() };
        let inherited = fields.len();
        for field in &self.fields {
            let is_repeated = self.fields.iter().filter(|it| it.name == field.name).count() > 1;
            match fields[..inherited].iter_mut().find(|it| it.name == field.name) {
                // A repeat is left for `check` to refuse.
                Some(former) if !is_repeated => former.clone_from(field),
                _ => fields.push(field.clone()),
            }
        }
        let Span(window) = old.history_window;
        let clock = self.clock.unwrap_or(old.clock);
        let keeps_source_clock = (clock, old.clock) == (Clock::Source, Clock::Source);
        Self {
            retention: self.retention.or(Some(old.retention)),
            history_mode: self.history_mode.or(Some(old.history_mode)),
            history_window: (self.history_window)
                .or((!window.is_zero()).then_some(HistoryWindow::For(window))),
            hybrid_window: self.hybrid_window.or(Some(old.hybrid_window)),
            merge_fan_out: self.merge_fan_out.or(old.merge_fan_out.map(Override::To)),
            merge_max_set_bytes: (self.merge_max_set_bytes)
                .or(old.merge_max_set_bytes.map(Override::To)),
            fields,
            vector: self.vector.or(old.vector.filter(|_| !self.no_vector)),
            vectors: (old.vectors.iter().filter(|_| !self.no_vector).chain(&self.vectors))
                .map(|(name, &kind)| (name.clone(), kind))
                .collect(),
            dynamic: self.dynamic.or((old.dynamic && !self.no_fields).then_some(true)),
            synonyms: self
                .synonyms
                .clone()
                .or(Some(old.synonyms.clone()).filter(|it| !it.is_empty())),
            labels: (old.labels.iter().map(|(name, it)| (name.clone(), Some(it.clone()))))
                .chain(self.labels.clone())
                .collect(),
            embed: (old.embed.iter().filter(|_| !self.no_vector).chain(&self.embed))
                .map(|(name, it)| (name.clone(), it.clone()))
                .collect(),
            clock: Some(clock),
            partitions: self
                .partitions
                .or(keeps_source_clock.then_some(old.closed_ts.len() as u32)),
            durability: self.durability.or(Some(old.durability)),
            ..self.clone()
        }
    }
}
