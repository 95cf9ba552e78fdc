//! The semantic index of a segment: vectors grouped in lists around centroids, and kept twice over
//! in a few bits a dimension.
//!
//! A vector is rotated and its centroid is taken away. With three numbers beside it, a code of the
//! rest gives an unbiased estimate of the vector's score and the spread of that estimate (the
//! estimator of RaBitQ, by Gao and Long). A search goes through three steps, and takes a vector to
//! the next only if its estimate plus its error bound could reach the results:
//!
//! 1. Its *signs*, one bit a dimension, which are scanned a list at a time.
//! 2. Its *detail*, four bits a dimension, which is found by its ordinal.
//! 3. The true vector.
//!
//! Each vector is in two lists. The second is chosen so that a query which the first centroid
//! misleads is not misled by the second (as in SOAR, by Sun and others). That halves the slots that
//! a search must scan.
//!
//! Lists were chosen over a graph since they build in a fraction of the time, and since dead
//! versions and filters cost them no recall. Their centroids are in groups, so neither a build nor a
//! search compares a vector with all of them.
//!
//! A detail is relative to its *anchor*: the centroid that was nearest when it was first encoded. A
//! merge copies details and anchors as they are, unless a segment has only one list. It makes finer lists, and
//! derives the signs for those from the details.
//!
//! All metrics rank by *affinity*: the dot product, less half the stored vector's squared length
//! for L2, and of unit vectors for cosine.

mod build;
mod centroids;
mod code;
mod format;
mod index;
mod probe;
mod rotation;
mod tree;

pub(crate) use self::{
    build::{MAX_FLAT_VECTORS, Purpose, Vector, Vectors},
    format::Centroid,
    index::SemanticIndex,
    probe::{Bounds, Estimate, Probe},
};
