//! What every command is given: the way to the daemon, and the way to the user.

use std::time::Duration;

use esker_client::{
    Address, CollectionName, Options, Result,
    blocking::{Client, Collection},
};

use crate::{failure::Outcome, flags::StoreFlags, output::Output};

pub struct Context {
    options: Options,
    pub output: Output,
    pub store: StoreFlags,
}

impl Context {
    pub fn new(options: Options, output: Output, store: StoreFlags) -> Self {
        Self { options, output, store }
    }

    /// Runs `command` against a follower of the store, which lasts as long as it does.
    pub fn attached(self, command: impl FnOnce(Self) -> Outcome) -> Outcome {
        esker_daemon::with_follower(self.store.config()?, |socket| {
            command(Self { options: Options::default().server(Address::Unix(socket)), ..self })
        })?
    }

    pub fn with_timeout(mut self, timeout: Option<Duration>) -> Self {
        if let Some(timeout) = timeout {
            self.options = self.options.timeout(timeout);
        }
        self
    }

    pub fn with_message(mut self, message: Option<String>) -> Self {
        if let Some(message) = message {
            self.options = self.options.message(message);
        }
        self
    }

    pub fn options(&self) -> Options {
        self.options.clone()
    }

    pub fn client(&self) -> Client {
        Client::new(self.options.clone())
    }

    pub fn collection(&self, name: &CollectionName) -> Result<Collection> {
        self.client().collection(name.as_str())
    }
}
