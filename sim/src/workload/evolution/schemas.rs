//! Makes up changes of a schema, and batches for a schema that may be changing.

use esker_model::{
    CollectionOptions, Expiry, Field, FieldKind, Language, Metric, Schema, Timestamp, VECTOR_NAME,
    VectorKind, VectorSpace,
    bundle::{self, Part},
};
use fastrand::Rng;

use super::secrets::new_secret;
use crate::{
    documents::{Documents, crdts, fields, pick, span},
    model::{Blob, Body, Change, CrdtStep, Deed, packed},
};

/// The name of the member, and of the vector, that hold a version's secrets.
const SECRET: &str = "secret";
const VECTORS: [&str; 4] = [VECTOR_NAME, SECRET, "other", "terms"];

/// A request to alter, and what it is to make of the schema.
#[derive(Clone, Debug)]
pub struct Alteration {
    pub options: CollectionOptions,
    pub target: Schema,
}

impl Alteration {
    /// It leaves the `fixed` fields alone.
    pub fn random(rng: &mut Rng, schema: &Schema, fixed: &Schema, may_drop_vector: bool) -> Self {
        let (mut options, mut target) = (CollectionOptions::default(), schema.clone());
        let mut free =
            [&fields::all_fields()[..], &[Field::new(SECRET, FieldKind::Keyword)]].concat();
        free.retain(|it| !fixed.fields.contains(it));
        let count = rng.usize(..4);
        for usual in rng.choose_multiple(free, count) {
            let other = retyped(rng, &usual);
            match schema.fields.iter().position(|it| it.name == usual.name) {
                None => {
                    let field = if rng.u8(..4) == 0 { other } else { usual };
                    target.fields.push(options.add_fields.push_mut(field).clone());
                }
                Some(_) if rng.u8(..3) == 0 => {
                    target.fields.retain(|it| it.name != usual.name);
                    options.drop_fields.push(usual.name);
                }
                Some(place) => {
                    let field = if schema.fields[place] == usual { other } else { usual };
                    let old = target.fields.iter_mut().find(|it| it.name == field.name);
                    old.expect("it is declared").clone_from(options.fields.push_mut(field));
                }
            }
        }
        let count = rng.usize(..3);
        for name in rng.choose_multiple(VECTORS, count) {
            if schema.find_vector(name).is_err() {
                let kind = match name {
                    SECRET => VectorSpace::new(4, Metric::L2).into(),
                    "terms" => VectorKind::Sparse,
                    _ => fields::space(rng).into(),
                };
                options.add_vectors.insert(name.into(), kind);
                target.set_vector(name, Some(kind));
            } else if may_drop_vector {
                options.drop_vectors.push(name.into());
                target.set_vector(name, None);
            }
        }
        options.dynamic = (rng.u8(..5) == 0).then_some(!schema.dynamic);
        target.dynamic = options.dynamic.unwrap_or(schema.dynamic);
        Self { options, target }
    }
}

/// Some fit all values of the usual type, some a few, and some none.
fn retyped(rng: &mut Rng, Field { name, kind, stemming, .. }: &Field) -> Field {
    match kind {
        FieldKind::Text if rng.u8(..3) == 0 => Field::new(name, FieldKind::Keyword),
        FieldKind::Text if stemming.is_none() => Field::stemmed(name, Language::English),
        FieldKind::Text => Field::new(name, FieldKind::Text),
        FieldKind::Int => Field::new(name, FieldKind::Float),
        FieldKind::Time => Field::new(name, FieldKind::Keyword),
        _ => Field::new(name, FieldKind::Int),
    }
}

/// Makes writes that fit the schema of `documents`, and that have members which it does not declare.
pub struct Scribe<'a> {
    pub documents: &'a Documents,
    /// For filters, whose fields keep their types.
    pub fixed: &'a Documents,
    /// How often an undeclared member has another type than its usual one.
    pub sloppiness: f64,
    pub now: Timestamp,
}

impl Scribe<'_> {
    pub fn batch(&self, rng: &mut Rng) -> Vec<Change> {
        match rng.u8(..24) {
            0 => vec![self.documents.range_delete(rng)],
            1 if !self.fixed.schema.is_empty() => {
                let filter = self.fixed.filter(rng);
                let parameters = filter.filter.parameters_json();
                vec![Change::new(Blob([].into()), Deed::DeleteWhere { filter, parameters })]
            }
            2..5 => {
                let key = self.documents.key_to_read(rng);
                match crdts::step(rng, &key, None) {
                    CrdtStep::Join { .. } => vec![Change::new(key, Deed::Delete)],
                    step => vec![Change::new(key, Deed::Crdt { json: step.to_json(), step })],
                }
            }
            5..9 => {
                let mut patch = self.put(rng);
                let Deed::Put(body) = patch.deed else { unreachable!("it is a put") };
                let mut members = body.json().as_object().expect("it is an object").clone();
                members.retain(|name, _| name == SECRET || rng.bool());
                patch.deed = Deed::Patch { patch: Body::of(&members.into()), must_exist: false };
                vec![Change { vector: self.documents.vector_changes(rng), ..patch }]
            }
            _ => self.chunk(rng),
        }
    }

    /// Puts and deletes of distinct keys.
    pub fn chunk(&self, rng: &mut Rng) -> Vec<Change> {
        let length = pick(rng, &[1, 1, 3, 10]);
        let change = |_| match rng.u8(..6) {
            0 => Change::new(self.documents.key_to_read(rng), Deed::Delete),
            1 => Change { expiry: Expiry::At(self.now.saturating_add(span(rng))), ..self.put(rng) },
            _ => self.put(rng),
        };
        let mut chunk = Vec::from_iter((0..length).map(change));
        chunk.sort_by(|a, b| a.key.cmp(&b.key));
        chunk.dedup_by(|a, b| a.key == b.key);
        chunk
    }

    pub fn put(&self, rng: &mut Rng) -> Change {
        let declared = |name: &str| self.documents.schema.fields.iter().find(|it| it.name == name);
        let typed = |usual: Field| match declared(&usual.name) {
            Some(field) if field.kind == FieldKind::Int => field.clone(),
            None if rng.f64() < self.sloppiness => Field::new(usual.name, FieldKind::Bool),
            _ => usual,
        };
        let all = fields::all_fields().map(typed);
        let mut object = fields::object(rng, &all);
        if declared(SECRET).is_none_or(|it| it.kind == FieldKind::Keyword) {
            object.insert(SECRET.into(), new_secret(rng).into());
        } else {
            object.insert(SECRET.into(), rng.u32(..).into());
        }
        object.insert("filler".into(), "x".repeat(pick(rng, &[0, 0, 200, 3000])).into());

        let vectors = self.documents.vector(rng);
        let mark = new_secret(rng);
        let parts =
            vectors.iter().flat_map(|it| bundle::parts(&it.0)).map(|part| match part.name {
                SECRET => Part::dense(SECRET, mark.as_bytes().into()),
                _ => part,
            });
        let vector = packed(parts);
        let put = Change::new(self.documents.key_to_read(rng), Deed::Put(Body::of(&object.into())));
        Change { vector, ..put }
    }
}
