//! Connections to the cores, kept between requests.
//!
//! Each has the token and the collection of its handshake, and serves one request at a time. It is
//! given back only once that has been answered. Any other is closed, which stops the work for it and
//! frees the snapshots that it holds.

use std::{
    cell::RefCell,
    collections::VecDeque,
    time::{Duration, Instant},
};

use esker_client::{
    Address, CollectionName, Dialer, Options, Result,
    asynchronous::{Client, Collection},
};
use esker_daemon::Door;

pub const IDLE_FOR: Duration = Duration::from_secs(2);
const MAX_IDLE: usize = 128;
/// Enough for a collection to reopen after a failed write, whose outcome a second try then learns.
const RETRY_FOR: Duration = Duration::from_secs(1);

pub struct Pool {
    options: Options,
    max_idle: usize,
    /// The longest idle comes first.
    idle: RefCell<VecDeque<(Handle, Instant)>>,
}

pub struct Handle {
    token: Option<String>,
    name: CollectionName,
    pub collection: Collection,
}

impl Pool {
    pub fn new(door: &Door) -> Self {
        // The idle ones of all threads take at most an eighth of the places.
        let places = door.config().net.max_connections.unwrap_or(usize::MAX);
        let (max_idle, door) = (MAX_IDLE.min(places / 16 / door.cores()), door.clone());
        let address = Address::InProcess(Dialer::new(move || door.dial()));
        let options = Options::default().server(address).reconnect_for(RETRY_FOR);
        Self { options, max_idle, idle: RefCell::default() }
    }

    /// For a connection that is not kept.
    pub fn options(&self, token: Option<&str>) -> Options {
        token.into_iter().fold(self.options.clone(), Options::token)
    }

    pub fn take(&self, token: Option<&str>, name: &CollectionName) -> Result<Handle> {
        let mut idle = self.idle.borrow_mut();
        let found =
            idle.iter().rposition(|(it, _)| it.name == *name && it.token.as_deref() == token);
        if let Some((handle, _)) = found.and_then(|place| idle.remove(place)) {
            return Ok(handle);
        }
        let collection = Client::new(self.options(token)).collection(name.as_str())?;
        Ok(Handle { token: token.map(str::to_owned), name: name.clone(), collection })
    }

    pub fn give_back(&self, handle: Handle) {
        let mut idle = self.idle.borrow_mut();
        idle.push_back((handle, Instant::now()));
        if idle.len() > self.max_idle {
            idle.pop_front();
        }
    }

    pub fn close_idle(&self) {
        self.idle.borrow_mut().retain(|(_, since)| since.elapsed() < IDLE_FOR);
    }
}
