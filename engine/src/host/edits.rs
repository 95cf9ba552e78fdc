//! The changes to names that wait for the root, and share its next swap.

use std::{collections::VecDeque, sync::Mutex};

use esker_model::{CollectionId, CollectionInfo, Result};
use tokio::sync::oneshot;

use super::directory::Placement;
use crate::{catalog::Unopened, lock::lock};

const MAX_GROUP: usize = 256;

pub enum Edit {
    /// Points a name at a new collection, which has its files or else is unopened.
    Create(CollectionInfo, Option<Box<Unopened>>),
    /// An unopened collection has been given its files.
    Open(CollectionInfo),
    /// A name with all its collections, or one of them if the name has an id.
    Drop(Placement),
}

pub struct Edited {
    pub outcome: Result<()>,
    /// The collections that no name has any more, in this process.
    pub unnamed: Vec<CollectionId>,
}

pub type Waiting = (Edit, oneshot::Sender<Edited>);

#[derive(Default)]
pub struct Edits(Mutex<VecDeque<Waiting>>);

impl Edits {
    pub(super) fn push(&self, edit: Edit) -> oneshot::Receiver<Edited> {
        let (sender, receiver) = oneshot::channel();
        lock(&self.0).push_back((edit, sender));
        receiver
    }

    pub(super) fn take_group(&self) -> Vec<Waiting> {
        let mut queue = lock(&self.0);
        let length = queue.len().min(MAX_GROUP);
        queue.drain(..length).collect()
    }

    /// They come first in the next group.
    pub(super) fn put_back(&self, deferred: Vec<Waiting>) {
        let mut queue = lock(&self.0);
        deferred.into_iter().rev().for_each(|waiting| queue.push_front(waiting));
    }
}
