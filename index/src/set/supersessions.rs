//! The supersessions of a set that is being built.

use std::sync::Arc;

use esker_model::{Result, Timestamp};

use crate::{Supersession, Workspace, scratch::Scratch};

/// In any order, each as a set's table has it.
pub struct Supersessions(pub(crate) Scratch<[u64; 3]>);

impl Supersessions {
    pub fn new(workspace: &Arc<dyn Workspace>) -> Self {
        Self(Scratch::new(workspace))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets those that happened above `end`.
    pub fn cut_at(&mut self, end: Timestamp) {
        self.0.sort_unstable_by_key(|&[.., at]| at);
        self.0.truncate(self.0.partition_point(|&[.., at]| at <= end.0));
    }

    pub(crate) fn push(&mut self, Supersession { target, at }: Supersession) -> Result<()> {
        self.0.push([target.commit_ts.0, target.position.into(), at.0])
    }
}
