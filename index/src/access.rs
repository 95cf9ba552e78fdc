//! Reading without stalling a core.
//!
//! A read first runs on its core, where it may neither wait for the disk nor work for long. If it
//! would have to, it stops, and the engine runs it again on a helper thread. The `cost` module says
//! how long is too long.

use esker_model::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Core,
    Helper,
}

#[derive(Debug)]
pub enum Stop {
    /// Only under [`Access::Core`].
    NeedsHelper,
    Failed(Error),
}

pub type Read<T> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Runs a read that may wait and take long.
pub fn on_helper<T>(read: impl FnOnce(Access) -> Read<T>) -> Result<T> {
    read(Access::Helper).map_err(|stop| match stop {
        Stop::Failed(error) => error,
        Stop::NeedsHelper => unreachable!("only reads on a core are deferred"),
    })
}
