//! Everything that the workload stores or asks for is made here: keys, ranges, bodies and batches.

mod batches;
mod chance;
pub mod crdts;
pub mod fields;
mod filters;
mod mix;
mod sources;

use std::{cell::Cell, rc::Rc, time::Duration};

use esker_model::{
    CollectionOptions, HistoryMode, KeyRange, Retention, Schema, VectorKind,
    bundle::{self, Form, Part},
    limits, vector,
};
use fastrand::Rng;

use self::mix::Mix;
pub use self::{
    chance::{pick, span},
    sources::Sources,
};
use crate::model::{Blob, Body, Change, Deed, Where, packed};

const MAX_BODY_BYTES: usize = 48 << 10;

pub fn retention(rng: &mut Rng) -> Retention {
    match rng.u8(..5) {
        0 => Retention::Forever,
        _ => Retention::For(Duration::from_millis(pick(rng, &[0, 50, 2000, 86_400_000]))),
    }
}

/// The habits of one collection's users.
#[derive(Clone)]
pub struct Documents {
    pub schema: Schema,
    pub sources: Sources,
    has_json_bodies: bool,
    keys: Vec<Blob>,
    /// Bodies end in a prefix of this, so that the versions of a key resemble each other.
    filler: Rc<[u8]>,
    usual_body_bytes: usize,
    mix: Mix,
    bodies_made: Cell<u64>,
}

impl Documents {
    pub fn new(rng: &mut Rng) -> Self {
        let mut phrase = vec![0; pick(rng, &[16, 4096])];
        rng.fill(&mut phrase);
        let schema = fields::schema(rng);
        let has_json_bodies = schema.needs_json() || rng.bool();
        if has_json_bodies {
            phrase.fill_with(|| rng.alphanumeric() as u8);
        }
        // The most is more than a core sorts or counts by itself.
        let key_count = pick(rng, &[3, 3, 12, 12, 40, 40, 40, 300, 1500]);
        Self {
            schema,
            has_json_bodies,
            sources: Sources::new(rng),
            keys: (0..key_count).map(|_| new_key(rng)).collect(),
            filler: phrase.repeat(MAX_BODY_BYTES / phrase.len()).into(),
            usual_body_bytes: pick(rng, &[20, 300, 300, 6000]),
            mix: Mix::new(rng),
            bodies_made: Cell::default(),
        }
    }

    /// With so few keys that most are written again and again.
    pub fn with_few_keys(rng: &mut Rng) -> Self {
        let keys = (0..pick(rng, &[3, 8, 8, 30])).map(|_| new_key(rng)).collect();
        Self { keys, ..Self::new(rng) }
    }

    pub fn with_schema(&self, schema: Schema) -> Self {
        Self { schema, ..self.clone() }
    }

    pub fn options(&self, rng: &mut Rng) -> CollectionOptions {
        let mut options = CollectionOptions::default().retention(retention(rng));
        (options.fields, options.vector) = (self.schema.fields.clone(), self.schema.vector);
        (options.vectors, options.dynamic) =
            (self.schema.vectors.clone(), Some(self.schema.dynamic));
        options.history_mode = Some(pick(rng, &[HistoryMode::Metadata, HistoryMode::Full]));
        match self.sources.partitions {
            0 => options,
            partitions => options.source_clock(partitions),
        }
    }

    /// The collection must have a schema.
    pub fn filter(&self, rng: &mut Rng) -> Where {
        filters::random(rng, &self.schema)
    }

    /// Now and then one that is never written.
    pub fn key_to_read(&self, rng: &mut Rng) -> Blob {
        if rng.u8(..8) == 0 { new_key(rng) } else { pick(rng, &self.keys) }
    }

    pub fn range(&self, rng: &mut Rng) -> KeyRange {
        let (a, b) = (self.key_to_read(rng).0, self.key_to_read(rng).0);
        match rng.u8(..8) {
            0..3 => KeyRange::all(),
            3 => KeyRange::prefix(&a[..rng.usize(1..=a.len().min(3))]),
            4 => KeyRange { start: a.to_vec(), end: None },
            // Half of these end before they start.
            5 => KeyRange::between(&*a, &*b),
            _ => KeyRange::between(&**(&a).min(&b), &**(&a).max(&b)),
        }
    }

    /// Any that is long enough differs from all others.
    pub fn body(&self, rng: &mut Rng) -> Body {
        self.bodies_made.update(|made| made + 1);
        let stamp = format!("{};", self.bodies_made.get());
        let bytes = match rng.u8(..60) {
            0 => 0,
            1 => rng.usize(..MAX_BODY_BYTES),
            2..30 => self.usual_body_bytes,
            _ => rng.usize(..2 * self.usual_body_bytes),
        };
        let filler = &[stamp.as_bytes(), &self.filler[..bytes]].concat()[..bytes];
        if !self.has_json_bodies {
            return Body::new(filler);
        }
        let mut object = fields::object(rng, &self.schema.fields);
        object.insert("filler".into(), str::from_utf8(filler).expect("it is letters").into());
        Body::of(&object.into())
    }

    /// Most of those that are declared. Each precision holds its vector exactly, so every read must
    /// give it back unchanged.
    pub fn vector(&self, rng: &mut Rng) -> Option<Blob> {
        let part = |(name, kind)| match kind {
            _ if rng.u8(..8) == 0 => None,
            VectorKind::Dense(space) => {
                let floats = vector::to_bytes(&fields::vector(rng, space));
                Some(Part::dense(name, space.precision.round(&floats).to_vec().into()))
            }
            VectorKind::Sparse => {
                let bytes = fields::sparse_vector(rng).to_bytes().expect("it is valid").into();
                Some(Part { name, form: Form::Sparse, bytes })
            }
        };
        packed(self.schema.all_vectors().filter_map(part))
    }

    /// For a patch, which keeps each vector, sets it or takes it away.
    pub fn vector_changes(&self, rng: &mut Rng) -> Option<Blob> {
        let new = self.vector(rng)?;
        let change = |part| match rng.u8(..6) {
            0 => Some(Part { form: Form::Removed, bytes: Default::default(), ..part }),
            1..4 => None,
            _ => Some(part),
        };
        packed(bundle::parts(&new.0).filter_map(change))
    }

    /// A put that the schema does not allow.
    pub fn misfit(&self, rng: &mut Rng) -> Change {
        let (mut body, mut vector) = (self.body(rng), None);
        match rng.choice(&self.schema.fields).filter(|_| rng.bool()) {
            Some(field) => body = Body::new(format!("{{{:?}:[{{}}]}}", field.name).as_bytes()),
            None => {
                let dimensions = self.schema.vector.map_or(1, |space| space.dimensions);
                let numbers = pick(rng, &[vec![f32::NAN; dimensions], vec![1.0; dimensions + 1]]);
                vector = Some(Blob(vector::to_bytes(&numbers).into()));
            }
        }
        Change { vector, ..Change::new(pick(rng, &self.keys), Deed::Put(body)) }
    }
}

/// Few letters, so that keys are prefixes and successors of each other.
fn new_key(rng: &mut Rng) -> Blob {
    let mut key: Vec<u8> = (0..rng.usize(1..6)).map(|_| pick(rng, b"\0abc\xff")).collect();
    match rng.u8(..40) {
        0 => key.resize(limits::MAX_KEY_BYTES, b'x'),
        1..8 => drop(key.splice(..0, *b"b-long-shared/")),
        _ => {}
    }
    Blob(key.into())
}
