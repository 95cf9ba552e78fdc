//! What a set is built from.

use crate::{Garbage, Source};

pub struct Input<'a> {
    pub source: &'a dyn Source,
    pub garbage: Garbage,
}

/// A version in the inputs.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub input: u32,
    pub ordinal: u32,
}
