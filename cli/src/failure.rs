//! Why a command failed.

use std::{panic, process};

use esker_client::Error;
use esker_import::ImportError;
use esker_json::{ImportSummary, Proposal, invalid};
use serde::Serialize;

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
    Summary(ImportSummary),
    Proposal(Proposal),
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Usage(invalid(message))
    }
}

impl From<ImportError> for Failure {
    fn from(ImportError { error, summary }: ImportError) -> Self {
        match summary {
            Some(summary) => Self::Detailed(error, Box::new(Details::Summary(*summary))),
            None => Self::Error(error),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// A process that lost one of its threads could hang. Cores decide for themselves, and a panic in the
/// API ends only its request.
pub fn abort_on_panic() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !esker_import::catches_panics() {
            print(panic);
            if !esker_daemon::passes_panics_on() && !esker_http::contains_panics() {
                process::abort();
            }
        }
    }));
}
