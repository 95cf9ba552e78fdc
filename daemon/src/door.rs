//! The way in for an edge, which is a server of another protocol within this process.
//!
//! An edge is a client of the binary protocol, on sockets that have no address. It passes on the token
//! of its own client, so the gate judges its requests as it does any others.

use std::{
    io,
    net::SocketAddr,
    ops::Deref,
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use esker_config::{Config, Level};
use esker_engine::Host;
use esker_io::{Origin, system::System};
use esker_model::{CollectionName, Error, ErrorCode, Result};
use esker_nrt::Charge;
use rustls::ServerConfig;
use tokio::sync::watch;

use crate::{
    access::{Caller, Credentials, Identity},
    shared::{Current, Mail, Shared},
};

#[derive(Clone)]
pub struct Door {
    current: Current,
    dialled: Arc<AtomicUsize>,
    stopping: watch::Receiver<bool>,
}

struct Settings(Arc<Host>);

impl Deref for Settings {
    type Target = Config;

    fn deref(&self) -> &Config {
        self.0.config()
    }
}

/// A connection's place under `net.max_connections`. A daemon that stops waits a moment for it.
pub struct Place {
    _permit: Charge,
    /// Its place among those that have yet to show a token.
    turn: Option<Charge>,
}

impl Place {
    pub fn is_stranger(&self) -> bool {
        self.turn.is_some()
    }

    pub fn note_authenticated(&mut self) {
        self.turn = None;
    }
}

impl Door {
    pub(crate) fn new(current: Current, stopping: watch::Receiver<bool>) -> Self {
        Self { current, dialled: Arc::default(), stopping }
    }

    /// The settings in force.
    pub fn config(&self) -> impl Deref<Target = Config> + use<> {
        Settings(Arc::clone(&self.shared().host))
    }

    /// On a follower, the address that the store's writer has advertised.
    pub fn writer(&self) -> Option<String> {
        let shared = self.shared();
        shared.store_status().filter(|_| shared.host.follows())?.writer
    }

    pub fn cores(&self) -> usize {
        self.shared().host.cores()
    }

    /// For a new connection. It asks for a client's certificate if the binary protocol does.
    pub fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.shared().guard.policy().tls.as_ref().map(|tls| Arc::clone(&tls.protocol))
    }

    /// Whether the daemon's certificate is valid for this host name.
    pub fn is_certified_for(&self, host: &str) -> bool {
        self.shared().guard.policy().tls.as_ref().is_some_and(|tls| tls.is_valid_for(host))
    }

    /// For a connection that the edge has accepted.
    pub fn admit(&self) -> Result<Place> {
        let (permit, turn) = self.shared().admit(true)?;
        Ok(Place { _permit: permit, turn: Some(turn) })
    }

    /// Refuses early what the gate is sure to refuse, so that an edge need not read a large request
    /// first. `need` is a grant on any part of a collection.
    pub fn screen(
        &self,
        token: Option<&str>,
        need: Option<(Level, &CollectionName)>,
    ) -> Result<()> {
        let caller = self.caller(token)?;
        need.map_or(Ok(()), |(level, name)| caller.need_any_part(level, name))
    }

    pub fn identify(&self, token: Option<&str>) -> Result<Identity> {
        self.caller(token)?.identity()
    }

    fn caller(&self, token: Option<&str>) -> Result<Caller> {
        let credentials = Credentials::new(&Origin::Edge, token.map(str::as_bytes));
        Caller::authenticate(&self.shared().guard, credentials)
    }

    /// Logs and counts a refusal that no core has seen.
    pub fn note_refusal(&self, origin: SocketAddr, error: &Error) {
        tracing::info!(%origin, %error, "refused a request");
        self.shared().count_edge_error(error.code());
    }

    /// A new connection to a core. Both of its descriptors count as connections.
    pub fn dial(&self) -> io::Result<UnixStream> {
        let refuse = |error: Error| io::Error::other(error.message());
        let shared = self.shared();
        if shared.is_stopping() {
            return Err(refuse(stopping()));
        }
        let permit = shared.permit(2).map_err(refuse)?;
        let (near, far) = UnixStream::pair()?;
        far.set_nonblocking(true)?;
        let core = self.dialled.fetch_add(1, Relaxed) % self.cores();
        shared.mailboxes[core].post(Mail::Edge { socket: far.into(), permit: permit.into() });
        Ok(near)
    }

    /// Returns when the daemon begins to stop, with the error that says so.
    pub async fn stopping(&self) -> Error {
        // A sender that has gone means the same.
        _ = self.stopping.clone().wait_for(|&it| it).await;
        stopping()
    }

    /// Of the daemon's present role.
    fn shared(&self) -> Arc<Shared<System>> {
        self.current.get().expect("the door opens after the data directory")
    }
}

fn stopping() -> Error {
    ErrorCode::Unavailable.with("the daemon is stopping")
}
