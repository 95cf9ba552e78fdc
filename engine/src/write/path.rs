//! The parts that a batch passes through.

use std::rc::Rc;

use esker_io::Env;

use super::{admission::Admission, committer::Committer, modalities::Modalities};

/// What takes a batch from its arrival until every read can see it.
#[derive(Clone)]
pub struct WritePath<E: Env> {
    pub admission: Rc<Admission<E>>,
    pub committer: Rc<Committer<E>>,
    pub modalities: Rc<Modalities<E>>,
}
