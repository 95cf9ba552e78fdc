//! A view of a collection, and the rows that it must show.

use std::cell::Cell;

use esker_model::{CollectionId, CollectionName, Field, FieldKind, Timestamp, ViewDefinition};
use fastrand::Rng;

use crate::{
    documents::{Documents, pick},
    model::{Blob, Row, Scalar, Where},
};

pub struct View {
    pub name: CollectionName,
    pub definition: ViewDefinition,
    filter: Option<Where>,
    pub key: Option<Field>,
    /// Since an acknowledged creation, nobody has tried to drop it.
    pub is_registered: Cell<bool>,
    pub drops: Cell<u64>,
    /// A generation, and a horizon that its source had once it was made. No rebuild may take a
    /// history's revisions above that.
    pub base: Cell<Option<(CollectionId, Timestamp)>>,
    /// A history that was made before the subject's cutover, and the snapshot at which that ended.
    pub witness: Cell<Option<(CollectionId, Timestamp)>>,
}

/// The views that a collection may get.
pub fn plan(rng: &mut Rng, source: &str, documents: &Documents) -> Vec<View> {
    let name = |suffix| format!("{source}{suffix}").parse::<CollectionName>().expect("it is valid");
    let view = |suffix,
                mut definition: ViewDefinition,
                filter: Option<Where>,
                key: Option<Field>| {
        if let Some(Where { filter, .. }) = &filter {
            definition = definition.matching(filter.clone());
        }
        definition.key = key.as_ref().map(|field| field.name.clone());
        let (is_registered, drops, base, witness) = Default::default();
        View { name: name(suffix), definition, filter, key, is_registered, drops, base, witness }
    };
    let filter =
        |rng: &mut Rng| (!documents.schema.is_empty() && rng.bool()).then(|| documents.filter(rng));
    let keys = documents.schema.fields.iter().filter(|field| field.kind != FieldKind::Text);
    let key = rng.choice(Vec::from_iter(keys.cloned()));
    let mut views = vec![
        view("-history", ViewDefinition::history_of(name("")), None, None),
        view("-some", ViewDefinition::of(name("")), filter(rng), None),
        view("-keyed", ViewDefinition::of(name("")), filter(rng), key),
    ];
    let chance = pick(rng, &[0.0, 0.3, 0.7]);
    views.retain(|_| rng.f64() < chance);
    views
}

impl View {
    /// A row that a view was filled with has the timestamp of that snapshot.
    pub fn compare(&self, mut found: Vec<Row>, visible: &[Row], at: Timestamp) {
        let mut expected = Vec::new();
        for row in visible.iter().filter(|row| self.filter.iter().all(|it| it.matches(row))) {
            let mut values = self.key.as_ref().map_or(vec![Scalar::Int(0)], |key| row.values(key));
            values.sort_by(Scalar::order);
            values.dedup();
            expected.extend(values.into_iter().map(|value| (value, row.clone())));
        }
        expected.sort_by(|a, b| a.0.order(&b.0));
        let expected: Vec<_> = expected.into_iter().map(|(_, row)| row).collect();
        for (row, expected) in found.iter_mut().zip(&expected) {
            if self.key.is_some() {
                let value_bytes = row.key.0.iter().position(|&byte| byte == b'\t');
                row.key = Blob(row.key.0[value_bytes.expect("a tab ends the value") + 1..].into());
            }
            if (expected.commit_ts..=at).contains(&row.commit_ts) {
                row.commit_ts = expected.commit_ts;
            }
        }
        assert_eq!(found, expected, "wrong rows in view {} at {at}", self.name);
    }
}
