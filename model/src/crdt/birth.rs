//! The name of one life of a counter or a set.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Author, Result, name::check_name, schema::invalid};

/// Names a life.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Birth {
    /// The author of its first change.
    pub by: Author,
    /// That author knew that the lives which began before this had ended.
    pub after: Option<Author>,
}

impl Birth {
    pub(super) fn check(&self) -> Result<()> {
        if self.after.as_ref().is_some_and(|after| *after > self.by) {
            return Err(invalid("a life cannot be born before what it comes after"));
        }
        self.after.iter().chain([&self.by]).try_for_each(|it| check_name("origin", &it.origin))
    }
}
