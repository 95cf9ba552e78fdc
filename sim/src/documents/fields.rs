//! Schemas, and the values, texts and vectors that fit them.
//!
//! Each is drawn from few choices, so that rows tie and filters hit their edges.

use esker_model::{
    Field, FieldKind, Language, Metric, Precision, Schema, SparseVector, VectorKind, VectorSpace,
};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::pick;
use crate::model::{MEMBER, TIMES};

/// The first are the commonest.
const WORDS: [&str; 16] = [
    "the",
    "The",
    "red",
    "fox",
    "run",
    "running",
    "Runs",
    "library",
    "LIBRARIES",
    "x11",
    "été",
    "ÉTÉ",
    "東京",
    "7",
    "quartz",
    "zinc",
];
const KEYWORDS: [&str; 10] =
    ["", "a", "A", "a\0", "ab", "it's", "100%", "é", "long-shared/1", "long-shared/2"];

pub fn all_fields() -> [Field; 9] {
    [
        Field::new("tag", FieldKind::Keyword),
        Field::new("n", FieldKind::Int),
        Field::new("price", FieldKind::Float),
        Field::new("on sale", FieldKind::Bool),
        Field::new("at", FieldKind::Time),
        Field::new("title", FieldKind::Text),
        Field::stemmed("owner.notes", Language::English),
        Field::new("owner.name", FieldKind::Keyword),
        Field::new("owner.place.floor", FieldKind::Int),
    ]
}

pub fn schema(rng: &mut Rng) -> Schema {
    let mut schema = Schema::default();
    let (has_fields, has_vector) = pick(rng, &[(0, 0), (0, 0), (1, 0), (0, 1), (1, 1), (1, 1)]);
    if has_fields == 1 {
        schema.fields = all_fields().into();
        rng.shuffle(&mut schema.fields);
        schema.fields.truncate(rng.usize(2..8));
    }
    schema.vector = (has_vector == 1).then(|| space(rng));
    for (name, kind) in [("other", space(rng).into()), ("terms", VectorKind::Sparse)] {
        schema.set_vector(name, (rng.u8(..5) == 0).then_some(kind));
    }
    schema.dynamic = rng.u8(..6) == 0;
    schema
}

pub fn space(rng: &mut Rng) -> VectorSpace {
    let metric = pick(rng, &[Metric::Cosine, Metric::Dot, Metric::L2]);
    let space = VectorSpace::new(pick(rng, &[1, 2, 3, 8, 33, 70]), metric);
    let precisions = [Precision::F32, Precision::F32, Precision::F16, Precision::Int8];
    space.with_precision(pick(rng, &precisions))
}

/// An object that may leave any of `fields` out, or give it a list.
pub fn object(rng: &mut Rng, fields: &[Field]) -> Map<String, Value> {
    let mut object = Map::new();
    for Field { name, kind, .. } in fields {
        let value = match rng.u8(..20) {
            0 | 1 => continue,
            2 => Value::Null,
            3..6 => (0..rng.usize(..4)).map(|_| scalar(rng, *kind)).collect(),
            6 => json!([null, [scalar(rng, *kind)]]),
            _ => scalar(rng, *kind),
        };
        place(rng, &mut object, name, value);
    }
    let loose = match rng.u8(..6) {
        0 => return object,
        1 => (0..rng.usize(..4)).map(|_| loose_scalar(rng)).collect(),
        _ => loose_scalar(rng),
    };
    object.insert(MEMBER.into(), loose);
    object
}

/// Under a dotted name, or in a nested object, which may be in a list.
fn place(rng: &mut Rng, object: &mut Map<String, Value>, path: &str, value: Value) {
    let Some((first, rest)) = path.split_once('.').filter(|_| rng.u8(..6) > 0) else {
        return drop(object.insert(path.into(), value));
    };
    let empty = pick(rng, &[json!({}), json!({}), json!([7])]);
    let inner = match object.entry(first).or_insert(empty) {
        Value::Array(elements) => elements.push_mut(json!({})),
        inner => inner,
    };
    place(rng, inner.as_object_mut().expect("it was made so"), rest, value);
}

pub fn scalar(rng: &mut Rng, kind: FieldKind) -> Value {
    match (kind, rng.u8(..4)) {
        (FieldKind::Text, _) => text(rng, 12).into(),
        (FieldKind::Keyword, 0) => format!("a{}", rng.u8(..100)).into(),
        (FieldKind::Keyword, _) => pick(rng, &KEYWORDS).into(),
        (FieldKind::Int, 0) => pick(rng, &[i64::MIN, 256, (1 << 53) + 1, 1 << 53, i64::MAX]).into(),
        (FieldKind::Float, 0) => pick(rng, &[-1e300, -0.0, 5e-324, 0.1, 0.5, 1e300]).into(),
        (FieldKind::Int | FieldKind::Float, 1) => f64::from(rng.i8(-3..4)).into(),
        (FieldKind::Int | FieldKind::Float, _) => rng.i8(-3..20).into(),
        (FieldKind::Bool, _) => rng.bool().into(),
        _ => {
            let spellings = pick(rng, &TIMES);
            pick(rng, spellings).into()
        }
    }
}

pub fn loose_scalar(rng: &mut Rng) -> Value {
    match rng.u8(..4) {
        0 => rng.bool().into(),
        1 => rng.i8(-2..4).into(),
        2 => (f64::from(rng.i8(-4..8)) / 2.0).into(),
        _ => pick(rng, &["", "1", "a", "true", "é"]).into(),
    }
}

pub fn text(rng: &mut Rng, most_words: usize) -> String {
    // More times than a byte can count.
    if rng.u16(..400) == 0 {
        return "fox ".repeat(300);
    }
    let count = rng.usize(..=most_words).max(rng.usize(..2));
    let word = |_| {
        let word = WORDS[rng.usize(..WORDS.len()).min(rng.usize(..WORDS.len() + 4))];
        [word, pick(rng, &[" ", " ", ", ", "_", "—"])].concat()
    };
    (0..count).map(word).collect()
}

pub fn vector(rng: &mut Rng, space: VectorSpace) -> Vec<f32> {
    let (is_coarse, scale) = (rng.bool(), pick(rng, &[1.0, 1.0, 1.0, 0.01, 4.0]));
    let number = |_| if is_coarse { rng.i8(-1..2).into() } else { (rng.f32() - 0.3) * scale };
    let mut vector: Vec<f32> = (0..space.dimensions).map(number).collect();
    // Any precision keeps a number of this size from zero.
    if space.metric == Metric::Cosine && vector.iter().all(|it| it.abs() < 1e-7) {
        vector[0] = 1.0;
    }
    vector
}

pub fn sparse_vector(rng: &mut Rng) -> SparseVector {
    let indices = [0, 1, 2, 255, 256, 70_000, u32::MAX];
    let count = rng.usize(1..5);
    let indices = rng.choose_multiple(indices, count).into_iter();
    SparseVector::new(indices.map(|index| (index, pick(rng, &[-2.0, 0.25, 1.0, 1.0, 3.5]))))
}
