//! The handles that the parts of a collection share.

use std::rc::Rc;

use esker_io::{Env, wal::Segments};

use super::layers::Layers;
use crate::instance::{CatalogKeeper, Context};

/// Where the collection's versions are. Each part keeps those of the handles that it uses.
#[derive(Clone)]
pub struct Storage<E: Env> {
    pub context: Rc<Context<E>>,
    pub catalog: Rc<CatalogKeeper<E>>,
    pub layers: Rc<Layers<E>>,
    pub segments: Rc<Segments<E>>,
}
