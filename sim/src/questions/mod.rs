//! The kinds of read, a file each: how to make one up, put it to the engine, and judge the answer.

mod count;
mod get;
mod members;
mod nearest;
mod question;
mod ranking;
mod scan;
mod search;

use std::sync::Arc;

use esker_model::KeyRange;
use fastrand::Rng;

use self::{count::Count, get::Get, members::ByMember, nearest::Nearest, search::Search};
pub use self::{
    question::{Answer, Question},
    scan::Page,
};
use crate::documents::{Documents, pick};

type Maker = fn(&mut Rng, &Documents) -> Arc<dyn Question>;

const KINDS: &[Maker] = &[Get::random, Page::random, Count::random];

pub fn random(rng: &mut Rng, documents: &Documents) -> Arc<dyn Question> {
    let schema = &documents.schema;
    let make = match rng.u8(..9) {
        0 | 1 if !schema.vectors.is_empty() => Nearest::random,
        2 if schema.dynamic => ByMember::random,
        0..6 if !schema.is_empty() => Search::random,
        _ => pick(rng, KINDS),
    };
    make(rng, documents)
}

/// Questions that together cover all that a snapshot shows, and one that takes its indexes.
pub fn everything(rng: &mut Rng, documents: &Documents) -> Vec<Arc<dyn Question>> {
    let mut all: Vec<Arc<dyn Question>> =
        vec![Arc::new(Page::whole()), Arc::new(Count(KeyRange::all(), None))];
    if !documents.schema.is_empty() {
        all.push(Arc::new(Search::whole(rng, documents)));
    }
    all
}
