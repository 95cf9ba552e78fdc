//! Rounds the vectors of a batch to the collection's precision, before anything else sees them.

use std::borrow::Cow;

use esker_index::Work;
use esker_model::{Action, Op, Schema, VectorSpace};

use crate::turns::Turns;

/// Each with the place of its operation.
pub struct RoundedVectors(Vec<(usize, Vec<u8>)>);

impl RoundedVectors {
    /// `None` if that would take long.
    #[inline]
    pub fn try_of(ops: &[Op<'_>], schema: &Schema) -> Option<Self> {
        let Some(space) = inexact(schema) else { return Some(Self(Vec::new())) };
        let bytes = ops.iter().filter_map(Op::vector).map(<[u8]>::len).sum();
        let rounded =
            ops.iter().enumerate().filter_map(|(index, op)| Some((index, round(op, space)?)));
        Work::CheckedBytes(bytes).fits_core().then(|| Self(rounded.collect()))
    }

    pub async fn of(ops: &[Op<'_>], schema: &Schema) -> Self {
        let (mut rounded, mut turns) = (Vec::new(), Turns::of_checking());
        if let Some(space) = inexact(schema) {
            for (index, op) in ops.iter().enumerate() {
                turns.before_row(op.vector().map_or(0, <[u8]>::len)).await;
                rounded.extend(round(op, space).map(|vector| (index, vector)));
            }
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
fn inexact(schema: &Schema) -> Option<VectorSpace> {
    schema.vector.filter(|space| !space.precision.is_exact())
}

/// A vector that does not fit is left as it is, for the check of its document to refuse.
fn round(op: &Op<'_>, space: VectorSpace) -> Option<Vec<u8>> {
    let vector = op.vector().filter(|vector| space.check_vector(vector).is_ok())?;
    Some(space.precision.round(vector))
}
