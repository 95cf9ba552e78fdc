//! Batches of every kind of operation. Most of them suit what their keys hold.

use esker_model::{Expiry, KeyRange, Timestamp};
use fastrand::Rng;

use super::{Documents, crdts, fields, pick, span};
use crate::model::{Blob, Body, Change, Deed, Model};

impl Documents {
    /// For a commit at about `at`. It may be empty, or name a key twice.
    pub fn batch(&self, rng: &mut Rng, model: &Model, at: Timestamp) -> Vec<Change> {
        let (length, may_read) = (self.batch_length(rng), self.sources.partitions <= 1);
        let condition_chance = pick(rng, &[0.0, 0.0, 0.0, 0.5, 1.0]) * f64::from(may_read);
        // A long batch would otherwise always clear the collection, or hold a wrong kind.
        let rarity = (length as f64 / 8.0).max(1.0);
        let change = |_| {
            if rng.f64() * rarity < self.mix.range_delete {
                return self.range_delete(rng);
            }
            if may_read && !self.schema.is_empty() && rng.f64() * rarity < self.mix.filter_delete {
                let filter = self.filter(rng);
                let parameters = filter.filter.parameters_json();
                return Change::new(Blob([].into()), Deed::DeleteWhere { filter, parameters });
            }
            let mut change = self.plain_change(rng, at);
            if may_read {
                let is_careless = rng.usize(..8 * length) == 0;
                self.make_it_read(rng, &mut change, model, at, is_careless);
            }
            change.if_version = (rng.f64() < condition_chance).then(|| {
                let is_stale = rng.usize(..4 * length) == 0;
                let seen = model.get(&change.key, if is_stale { moment_near(rng, at) } else { at });
                seen.map_or(Timestamp::ZERO, |found| found.row.commit_ts)
            });
            change
        };
        (0..length).map(change).collect()
    }

    /// Puts and deletes, for a load or a copy.
    pub fn chunk(&self, rng: &mut Rng, at: Timestamp) -> Vec<Change> {
        let length = self.batch_length(rng).max(self.batch_length(rng));
        (0..length).map(|_| self.plain_change(rng, at)).collect()
    }

    pub fn put(&self, rng: &mut Rng) -> Change {
        let put = Change::new(pick(rng, &self.keys), Deed::Put(self.body(rng)));
        Change { vector: self.vector(rng), ..put }
    }

    fn batch_length(&self, rng: &mut Rng) -> usize {
        match rng.u8(..40) {
            0 => 0,
            1 => rng.usize(..=self.keys.len().min(200_000 / self.usual_body_bytes)),
            2..14 => rng.usize(2..8),
            _ => 1,
        }
    }

    fn plain_change(&self, rng: &mut Rng, at: Timestamp) -> Change {
        match rng.f64() < self.mix.delete {
            true => Change::new(pick(rng, &self.keys), Deed::Delete),
            false => Change { expiry: self.expiry(rng, at), ..self.put(rng) },
        }
    }

    /// Now and then turns `change` into a patch or a CRDT operation.
    fn make_it_read(
        &self,
        rng: &mut Rng,
        change: &mut Change,
        model: &Model,
        at: Timestamp,
        is_careless: bool,
    ) {
        let old = model.get(&change.key, at).filter(|_| !is_careless);
        let crdt_chance = if old.is_some() { 0.8 } else { self.mix.crdt };
        if rng.f64() < self.mix.patch && old.is_none_or(|old| old.is_patchable()) {
            let mut patch = fields::object(rng, &self.schema.fields);
            patch.retain(|_, _| rng.bool());
            patch.insert(pick(rng, &["filler", "extra"]).into(), rng.choice(0..3).into());
            if rng.u8(..4) == 0 {
                patch.insert("extra".into(), serde_json::json!({"gone": null, "new": rng.u8(..)}));
            }
            let must_exist = (old.is_some() || is_careless) && rng.bool();
            change.deed = Deed::Patch { patch: Body::of(&patch.into()), must_exist };
            change.vector = self.vector_changes(rng);
        } else if rng.f64() < crdt_chance && old.is_none_or(|old| old.crdt.is_some()) {
            let step = crdts::step(rng, &change.key, old.and_then(|old| old.crdt.as_ref()));
            change.deed = Deed::Crdt { json: step.to_json(), step };
        }
    }

    pub fn range_delete(&self, rng: &mut Rng) -> Change {
        // The whole collection is the commonest range, and the dullest to delete.
        let KeyRange { start, end } = match self.range(rng) {
            range if range.is_all() => self.range(rng),
            range => range,
        };
        let end = end.map(|end| Blob(end.max(start.clone()).into()));
        Change::new(Blob(start.into()), Deed::DeleteRange { end })
    }

    fn expiry(&self, rng: &mut Rng, at: Timestamp) -> Expiry {
        match rng.f64() < self.mix.expiry {
            false => Expiry::Never,
            true if rng.bool() => Expiry::At(moment_near(rng, at)),
            true if self.sources.partitions == 0 => Expiry::After(span(rng)),
            true => Expiry::At(Timestamp(at.0 + rng.u64(..4))),
        }
    }
}

fn moment_near(rng: &mut Rng, now: Timestamp) -> Timestamp {
    if rng.bool() { now.saturating_sub(span(rng)) } else { now.saturating_add(span(rng)) }
}
