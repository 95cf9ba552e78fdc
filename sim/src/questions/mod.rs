//! The kinds of read, a file each: how to make one up, put it to the engine, and judge the answer.

mod count;
mod get;
mod question;
mod ranking;
mod scan;
mod search;

use std::sync::Arc;

use esker_model::KeyRange;
use fastrand::Rng;

use self::{count::Count, get::Get, search::Search};
pub use self::{
    question::{Answer, Question},
    scan::Page,
};
use crate::documents::{Documents, pick};

type Maker = fn(&mut Rng, &Documents) -> Arc<dyn Question>;

const KINDS: &[Maker] = &[Get::random, Page::random, Count::random];

pub fn random(rng: &mut Rng, documents: &Documents) -> Arc<dyn Question> {
    let searches = !documents.schema.is_empty() && rng.u8(..3) > 0;
    if searches { Search::random(rng, documents) } else { pick(rng, KINDS)(rng, documents) }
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
