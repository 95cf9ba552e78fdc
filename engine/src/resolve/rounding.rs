//! Rounds the vectors of a batch to the collection's precision, before anything else sees them.

use std::borrow::Cow;

use esker_index::Work;
use esker_model::{
    Action, FieldReader, Op,
    bundle::{self, Form, Part},
};

use crate::turns::Turns;

/// Each with the place of its operation.
pub struct RoundedVectors(Vec<(usize, Vec<u8>)>);

impl RoundedVectors {
    /// `None` if that would take long.
    #[inline]
    pub fn try_of(ops: &[Op<'_>], reader: &FieldReader) -> Option<Self> {
        if is_exact(reader) {
            return Some(Self(Vec::new()));
        }
        let bytes = ops.iter().filter_map(Op::vector).map(<[u8]>::len).sum();
        let rounded =
            ops.iter().enumerate().filter_map(|(index, op)| Some((index, round(op, reader)?)));
        Work::CheckedBytes(bytes).fits_core().then(|| Self(rounded.collect()))
    }

    pub async fn of(ops: &[Op<'_>], reader: &FieldReader) -> Self {
        let (mut rounded, mut turns) = (Vec::new(), Turns::of_checking());
        for (index, op) in ops.iter().enumerate().take_while(|_| !is_exact(reader)) {
            turns.before_row(op.vector().map_or(0, <[u8]>::len)).await;
            rounded.extend(round(op, reader).map(|vector| (index, vector)));
        }
        Self(rounded)
    }

    /// `ops` are those that it was made of.
    #[inline]
    pub fn put_into<'a>(&'a self, ops: &'a [Op<'a>]) -> Cow<'a, [Op<'a>]> {
        let mut ops = Cow::Borrowed(ops);
        for (index, rounded) in &self.0 {
            if let Action::Put { vector, .. } | Action::Patch { vector, .. } =
                &mut ops.to_mut()[*index].action
            {
                *vector = Some(rounded);
            }
        }
        ops
    }
}

#[inline]
fn is_exact(reader: &FieldReader) -> bool {
    reader.dense_vectors().all(|(_, space)| space.precision.is_exact())
}

/// Vectors that do not fit are left as they are, for the check of their document to refuse.
fn round(op: &Op<'_>, reader: &FieldReader) -> Option<Vec<u8>> {
    let vectors = op.vector().filter(|vectors| reader.check_vectors(vectors, true).is_ok())?;
    bundle::pack(bundle::parts(vectors).map(|part| match part.form {
        Form::Dense(_) => {
            Part::dense(part.name, reader.precision_of(part.name).round(&part.bytes).into())
        }
        _ => part,
    }))
}
