//! Why a command failed, and how that is told.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    process::{self, ExitCode},
};

use esker_client::{Error, ErrorCode};
use serde::Serialize;

use crate::{
    import::{Proposal, Stored},
    json::ErrorJson,
    output::Output,
};

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    Error(Error),
    Detailed(Error, Box<Details>),
    Usage(Error),
    /// Whoever read standard output has gone, as `head` does.
    OutputClosed,
}

/// Members that an error has besides its code and message.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Details {
    /// An import stopped part of the way.
    Stored(Stored),
    Proposal(Proposal),
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Usage(invalid(message))
    }

    pub fn report(self, output: Output) -> ExitCode {
        /// What a shell reports of a program that SIGPIPE ended.
        const BROKEN_PIPE: u8 = 141;
        let (error, details, status) = match &self {
            Self::Error(error) => (error, None, 1),
            Self::Detailed(error, details) => (error, Some(details), 1),
            Self::Usage(error) => (error, None, 2),
            Self::OutputClosed => return BROKEN_PIPE.into(),
        };
        output.remark(&ErrorJson::with(error, details));
        status.into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub fn invalid(message: impl Into<String>) -> Error {
    ErrorCode::InvalidArgument.with(message)
}

thread_local! {
    static CATCHES_PANICS: Cell<bool> = const { Cell::new(false) };
}

/// A process that lost one of its threads could hang. Cores decide for themselves.
pub fn abort_on_panic() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !CATCHES_PANICS.get() {
            print(panic);
            if !esker_daemon::passes_panics_on() {
                process::abort();
            }
        }
    }));
}

/// For a library that panics at bad input. `None` if it did.
pub fn without_aborting<T>(work: impl FnOnce() -> T) -> Option<T> {
    CATCHES_PANICS.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHES_PANICS.set(false);
    outcome.ok()
}
