//! Rounds the vectors of a batch to the collection's precision, before anything else sees them.

use std::borrow::Cow;

use esker_model::{Action, Op, Schema};

/// Each with the place of its operation.
pub struct RoundedVectors(Vec<(usize, Vec<u8>)>);

impl RoundedVectors {
    /// A vector that does not fit is left as it is, for the check of its document to refuse.
    #[inline]
    pub fn of(ops: &[Op<'_>], schema: &Schema) -> Self {
        let Some(space) = schema.vector.filter(|space| !space.precision.is_exact()) else {
            return Self(Vec::new());
        };
        let round = |(index, op): (usize, &Op<'_>)| {
            let vector = op.vector().filter(|vector| space.check_vector(vector).is_ok())?;
            Some((index, space.precision.round(vector)))
        };
        Self(ops.iter().enumerate().filter_map(round).collect())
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
