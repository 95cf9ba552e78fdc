//! The vectors of one document, as one string of bytes.
//!
//! The unnamed vector alone is just its floats. Anything else is a *bundle*: four bytes that no
//! vector can start with, then a part for each name, in the order of the names. A part is the length
//! of its name 1, its form 1, the length of its numbers 4, the name, and the numbers.

use std::{borrow::Cow, collections::BTreeMap, fmt, iter};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::{Precision, Result, VECTOR_NAME, limits, schema::invalid, vector};

/// As a float it is not a number.
const MARK: [u8; 4] = [0xFF; 4];
const FORMS: [Form; 5] = [
    Form::Dense(Precision::F32),
    Form::Sparse,
    Form::Removed,
    Form::Dense(Precision::F16),
    Form::Dense(Precision::Int8),
];
/// Between these, no dot product of two sparse vectors leaves the range of a float.
const MAX_SPARSE_MAGNITUDE: f32 = 1e15;

/// In JSON it is a list of numbers, or `{"indices":[...],"values":[...]}`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Vector {
    Dense(Vec<f32>),
    Sparse(SparseVector),
}

/// A derived one would first copy the numbers, to try each form on them.
impl<'de> Deserialize<'de> for Vector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> de::Visitor<'de> for EitherForm {
    type Value = Vector;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of numbers, or an object with indices and values")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, numbers: A) -> Result<Vector, A::Error> {
        // A parser's quick way with nine digits is only for doubles.
        let doubles = Vec::<f64>::deserialize(de::value::SeqAccessDeserializer::new(numbers))?;
        Ok(Vector::Dense(doubles.into_iter().map(|it| it as f32).collect()))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, members: A) -> Result<Vector, A::Error> {
        SparseVector::deserialize(de::value::MapAccessDeserializer::new(members))
            .map(Vector::Sparse)
    }
}

/// The indices may be in any order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SparseVector {
    pub indices: Vec<u32>,
    pub values: Vec<f32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Only a set stores any other precision than `f32`.
    Dense(Precision),
    /// Pairs of an index and a value, by rising index.
    Sparse,
    /// Only in a patch, which takes the vector away.
    Removed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part<'a> {
    pub name: &'a str,
    pub form: Form,
    pub bytes: Cow<'a, [u8]>,
}

#[inline]
pub fn is_bundle(vectors: &[u8]) -> bool {
    vectors.starts_with(&MARK)
}

/// It ends early if the bytes do not pass [`check`].
#[inline]
pub fn parts(vectors: &[u8]) -> impl Iterator<Item = Part<'_>> {
    let (mut rest, mut alone) = match vectors.strip_prefix(&MARK) {
        Some(rest) => (rest, None),
        None => (&[][..], Some(Part::dense(VECTOR_NAME, vectors.into()))),
    };
    iter::from_fn(move || alone.take().or_else(|| split_off(&mut rest)))
}

/// The numbers of one of them, with a dense one as floats.
#[inline]
pub fn find<'a>(vectors: Cow<'a, [u8]>, name: &str) -> Option<Cow<'a, [u8]>> {
    let within = |vectors| parts(vectors).find(|part| part.name == name);
    match vectors {
        _ if !is_bundle(&vectors) => (name == VECTOR_NAME).then_some(vectors),
        Cow::Borrowed(vectors) => Some(within(vectors)?.widened().bytes),
        Cow::Owned(vectors) => {
            let part = parts(&vectors).find(|part| part.name == name)?;
            Some(part.widened().bytes.into_owned().into())
        }
    }
}

/// `None` if there are none. No two may have one name.
pub fn pack<'a>(parts: impl IntoIterator<Item = Part<'a>>) -> Option<Vec<u8>> {
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|part| part.name);
    match &parts[..] {
        [] => return None,
        [Part { name: VECTOR_NAME, form: Form::Dense(Precision::F32), bytes }] => {
            return Some(bytes.to_vec());
        }
        _ => {}
    }
    let mut packed = MARK.to_vec();
    for Part { name, form, bytes } in &parts {
        let form = FORMS.iter().position(|it| it == form).expect("each is listed");
        packed.extend([name.len() as u8, form as u8]);
        packed.extend((bytes.len() as u32).to_le_bytes());
        packed.extend_from_slice(name.as_bytes());
        packed.extend_from_slice(bytes);
    }
    Some(packed)
}

/// The bytes of these vectors. One that is `None` is for a patch to take away.
pub fn encode<'a>(
    vectors: impl IntoIterator<Item = (&'a str, Option<&'a Vector>)>,
) -> Result<Option<Vec<u8>>> {
    let mut parts = BTreeMap::new();
    for (name, vector) in vectors {
        limits::check("bytes in a vector name", name.len(), limits::MAX_NAME_BYTES)?;
        let (form, bytes) = match vector {
            None => (Form::Removed, Vec::new()),
            Some(Vector::Dense(floats)) => (Form::Dense(Precision::F32), vector::to_bytes(floats)),
            Some(Vector::Sparse(sparse)) => (Form::Sparse, sparse.to_bytes()?),
        };
        if parts.insert(name, Part { name, form, bytes: bytes.into() }).is_some() {
            return Err(invalid(format!("vector {name:?} is given twice")));
        }
    }
    Ok(pack(parts.into_values()))
}

/// The unnamed vector, and the named ones.
pub fn decode(vectors: &[u8]) -> (Option<Vec<f32>>, BTreeMap<String, Vector>) {
    let (mut unnamed, mut named) = (None, BTreeMap::new());
    for Part { name, form, bytes } in parts(vectors).map(Part::widened) {
        let vector = match form {
            Form::Removed => continue,
            Form::Sparse => Vector::Sparse(SparseVector::from_bytes(&bytes)),
            Form::Dense(_) => Vector::Dense(vector::numbers(&bytes).collect()),
        };
        match vector {
            Vector::Dense(floats) if name == VECTOR_NAME => unnamed = Some(floats),
            vector => _ = named.insert(name.to_owned(), vector),
        }
    }
    (unnamed, named)
}

/// The floats of the unnamed vector, and a bundle of the others.
#[inline]
pub fn split(vectors: &[u8]) -> (Option<Cow<'_, [u8]>>, Option<Vec<u8>>) {
    if !is_bundle(vectors) {
        return (Some(vectors.into()), None);
    }
    (
        find(vectors.into(), VECTOR_NAME),
        pack(parts(vectors).filter(|part| part.name != VECTOR_NAME)),
    )
}

/// The opposite of [`decode`].
pub fn join(unnamed: Option<&[f32]>, named: &BTreeMap<String, Vector>) -> Result<Option<Vec<u8>>> {
    let named = encode(named.iter().map(|(name, vector)| (name.as_str(), Some(vector))))?;
    Ok(overlay(named, unnamed.map(vector::to_bytes)))
}

/// Each part of `later` takes the place of the one with its name.
pub fn overlay(earlier: Option<Vec<u8>>, later: Option<Vec<u8>>) -> Option<Vec<u8>> {
    let (Some(earlier), Some(later)) = (&earlier, &later) else { return later.or(earlier) };
    let kept = parts(earlier).filter(|part| parts(later).all(|it| it.name != part.name));
    pack(kept.chain(parts(later)))
}

/// What a patch with the vectors `given` leaves of the `old` ones.
pub fn patch(old: Option<Vec<u8>>, given: Option<&[u8]>) -> Option<Vec<u8>> {
    let Some(given) = given else { return old };
    let is_given = |part: &Part<'_>| parts(given).any(|it| it.name == part.name);
    let kept = old.iter().flat_map(|old| parts(old)).filter(|part| !is_given(part));
    pack(kept.chain(parts(given).filter(|part| part.form != Form::Removed)))
}

/// As a set has stored them, with every dense one as floats.
pub fn widen(stored: &[u8]) -> Cow<'_, [u8]> {
    let is_narrow = |part: Part<'_>| matches!(part.form, Form::Dense(it) if !it.is_exact());
    match parts(stored).any(is_narrow) {
        true => pack(parts(stored).map(Part::widened)).unwrap_or_default().into(),
        false => stored.into(),
    }
}

/// Refuses bytes that [`encode`] cannot have made. It does not look at the numbers.
pub fn check(vectors: &[u8]) -> Result<()> {
    let Some(mut rest) = vectors.strip_prefix(&MARK) else { return Ok(()) };
    let mut last = None;
    while last.is_none() || !rest.is_empty() {
        let part = split_off(&mut rest).filter(|part| FORMS[..3].contains(&part.form));
        let Some(part) = part.filter(|part| Some(part.name) > last) else {
            return Err(invalid(
                "the vectors are not a list of whole parts in the order of their names",
            ));
        };
        last = Some(part.name);
    }
    Ok(())
}

/// The index and the value of each number of a sparse vector.
#[inline]
pub fn pairs(bytes: &[u8]) -> impl ExactSizeIterator<Item = (u32, f32)> + Clone {
    let pairs = bytes.as_chunks::<4>().0.as_chunks().0.iter();
    pairs.map(|&[index, value]| (u32::from_le_bytes(index), f32::from_le_bytes(value)))
}

/// Refuses a sparse vector that cannot be scored.
pub fn check_sparse(bytes: &[u8]) -> Result<()> {
    limits::check("values in a sparse vector", pairs(bytes).len(), limits::MAX_SPARSE_VALUES)?;
    if !bytes.len().is_multiple_of(8) || !pairs(bytes).is_sorted_by(|a, b| a.0 < b.0) {
        return Err(invalid(
            "a sparse vector must be pairs of an index and a value, by rising index",
        ));
    }
    match pairs(bytes).find(|(_, it)| it.is_nan() || it.abs() > MAX_SPARSE_MAGNITUDE) {
        Some((index, value)) => Err(invalid(format!(
            "the vector has {value:e} at index {index}, and the most is {MAX_SPARSE_MAGNITUDE:e}"
        ))),
        None => Ok(()),
    }
}

#[inline]
fn split_off<'a>(rest: &mut &'a [u8]) -> Option<Part<'a>> {
    let (&[name_bytes, form, length @ ..], after) = rest.split_first_chunk::<6>()?;
    let (name, after) = after.split_at_checked(name_bytes.into())?;
    let (bytes, after) = after.split_at_checked(u32::from_le_bytes(length) as usize)?;
    *rest = after;
    let (name, form) = (str::from_utf8(name).ok()?, *FORMS.get(usize::from(form))?);
    Some(Part { name, form, bytes: bytes.into() })
}

impl<'a> Part<'a> {
    #[inline]
    pub fn dense(name: &'a str, floats: Cow<'a, [u8]>) -> Self {
        Self { name, form: Form::Dense(Precision::F32), bytes: floats }
    }

    #[inline]
    pub fn widened(self) -> Self {
        match self.form {
            Form::Dense(precision) if !precision.is_exact() => {
                Self::dense(self.name, precision.decode(&self.bytes).into_owned().into())
            }
            _ => self,
        }
    }
}

impl SparseVector {
    pub fn new(pairs: impl IntoIterator<Item = (u32, f32)>) -> Self {
        let (indices, values) = pairs.into_iter().unzip();
        Self { indices, values }
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::new(pairs(bytes))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (indices, values) = (self.indices.len(), self.values.len());
        if indices != values {
            return Err(invalid(format!(
                "a sparse vector has {indices} indices and {values} values"
            )));
        }
        let mut pairs = Vec::from_iter(self.indices.iter().zip(&self.values));
        pairs.sort_by_key(|pair| pair.0);
        if let Some([(index, _), _]) = pairs.windows(2).find(|two| two[0].0 == two[1].0) {
            return Err(invalid(format!("a sparse vector has index {index} twice")));
        }
        let pairs =
            pairs.into_iter().flat_map(|(index, value)| [index.to_le_bytes(), value.to_le_bytes()]);
        Ok(pairs.flatten().collect())
    }
}

impl From<Vec<f32>> for Vector {
    fn from(floats: Vec<f32>) -> Self {
        Self::Dense(floats)
    }
}

impl From<SparseVector> for Vector {
    fn from(sparse: SparseVector) -> Self {
        Self::Sparse(sparse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_sets_and_removes_vectors_by_name() {
        let (one, two) =
            (Vector::Dense(vec![1.0]), Vector::Sparse(SparseVector::new([(9, 2.0), (3, 1.0)])));
        let old = encode([(VECTOR_NAME, Some(&one)), ("a", Some(&one))]).unwrap();
        let given = encode([("b", Some(&two)), ("a", None)]).unwrap();
        let patched = patch(old, given.as_deref()).unwrap();
        let sorted = Vector::Sparse(SparseVector::new([(3, 1.0), (9, 2.0)]));
        assert_eq!(decode(&patched), (Some(vec![1.0]), BTreeMap::from([("b".to_owned(), sorted)])));

        let alone = patch(Some(patched), encode([("b", None)]).unwrap().as_deref());
        assert_eq!(alone, Some(vector::to_bytes(&[1.0])));
    }

    #[test]
    fn no_part_of_a_bundle_passes_for_one() {
        let whole = encode([("a", Some(&Vector::Dense(vec![1.0, 2.0])))]).unwrap().unwrap();
        assert_eq!(check(&whole), Ok(()));
        assert!((MARK.len()..whole.len()).all(|end| check(&whole[..end]).is_err()));
        assert!(check(&[&whole[..], &whole[MARK.len()..]].concat()).is_err());
    }
}
