//! What the operations of a batch come to, taken one by one.

use esker_model::{ErrorCode, Expiry, KeyRange, Timestamp};
use serde_json::{Value, json};

use super::{Body, Change, Commit, Deed, Document, Effect, Model, Place, Row, vectors::patched};

impl Model {
    /// Applies a batch, or leaves the model as it was.
    pub fn commit(&mut self, place: Place, batch: &[Change]) -> Result<Commit, ErrorCode> {
        let version = |key: &_| self.get(key, place.commit_ts).map(|found| found.row.commit_ts);
        let holds = |Change { key, if_version, .. }: &Change| {
            if_version.is_none_or(|expected| expected == version(key).unwrap_or_default())
        };
        if !batch.iter().all(holds) {
            return Err(ErrorCode::VersionConflict);
        }
        let mut commit = Commit { place, effects: Vec::new(), author: None };
        for change in batch {
            let effects = self.effects(change, place);
            for effect in effects.inspect_err(|_| self.retract(&commit))? {
                self.apply((place, commit.effects.len()), &effect);
                commit.effects.push(effect);
            }
        }
        Ok(commit)
    }

    fn effects(&self, change: &Change, place: Place) -> Result<Vec<Effect>, ErrorCode> {
        let commit_ts = place.commit_ts;
        let Change { key, deed, vector, expiry, .. } = change;
        let old = self.get(key, commit_ts).filter(|_| !matches!(deed, Deed::Put(_)));
        let expires_at = match *expiry {
            Expiry::Never => old.map_or(Timestamp::MAX, |old| old.row.expires_at),
            Expiry::After(ttl) => commit_ts.saturating_add(ttl),
            Expiry::At(moment) => moment,
        };
        let set = |body, vector, crdt: Option<_>| {
            let began = old.filter(|_| crdt.is_some()).map_or(place, |old| old.began);
            let row = Row { key: key.clone(), commit_ts, body, vector, expires_at };
            vec![Effect::Set(key.clone(), Some(Document { row, crdt, began }))]
        };
        Ok(match deed {
            Deed::Put(body) => set(body.clone(), vector.clone(), None),
            Deed::Delete => vec![Effect::Set(key.clone(), None)],
            Deed::Patch { patch, must_exist } => {
                let mut value = match old {
                    None if *must_exist => return Err(ErrorCode::NotFound),
                    None => json!({}),
                    Some(old) if old.is_patchable() => old.row.body.json().clone(),
                    Some(_) => return Err(ErrorCode::WrongKind),
                };
                merge(&mut value, patch.json());
                let vector = patched(&old.and_then(|old| old.row.vector.clone()), vector);
                set(Body::in_any_order(&value), vector, None)
            }
            Deed::DeleteRange { end } => {
                let end = end.as_ref().map(|end| end.0.to_vec());
                vec![Effect::DeleteRange(KeyRange { start: key.0.to_vec(), end })]
            }
            Deed::DeleteWhere { filter, .. } => {
                let doomed = self.visible(commit_ts).into_iter().filter(|row| filter.matches(row));
                doomed.map(|row| Effect::Set(row.key, None)).collect()
            }
            Deed::Crdt { step, .. } => {
                let state = old.map(|old| old.crdt.as_ref().ok_or(ErrorCode::WrongKind));
                let state = step.apply(state.transpose()?).ok_or(ErrorCode::WrongKind)?;
                set(state.body(), None, Some(state))
            }
        })
    }
}

/// RFC 7386.
fn merge(target: &mut Value, patch: &Value) {
    let Some(members) = patch.as_object() else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in members {
        match value {
            Value::Null => drop(target.as_object_mut().and_then(|it| it.remove(name))),
            _ => merge(&mut target[name], value),
        }
    }
}
