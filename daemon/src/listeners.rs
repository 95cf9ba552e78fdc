//! The sockets to serve on: those that systemd passes in, and those that the settings name.

use std::{
    env,
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    os::unix::net::UnixListener,
    path::Path,
};

use esker_config::Config;
use esker_model::{Error, ErrorCode, Result};
use listenfd::ListenFd;

use crate::{
    access::Policy,
    claim::{self, SocketFile},
};

#[derive(Default)]
pub struct Listeners {
    pub unix: Vec<UnixListener>,
    pub tcp: Vec<TcpListener>,
    pub http: Vec<TcpListener>,
    pub edges: Edges,
}

/// Those that other crates serve, by their settings.
#[derive(Default)]
pub struct Edges {
    pub api: Vec<TcpListener>,
    pub qdrant: Vec<TcpListener>,
}

impl Listeners {
    /// A TCP socket whose `FileDescriptorName` is `http`, `api` or `qdrant` is for that setting.
    pub fn inherit() -> Result<Self> {
        let names = env::var("LISTEN_FDNAMES").unwrap_or_default();
        let (mut passed, mut listeners) = (ListenFd::from_env(), Self::default());
        for index in 0..passed.len() {
            if let Ok(unix) = passed.take_unix_listener(index) {
                listeners.unix.extend(unix);
                continue;
            }
            let tcp = passed.take_tcp_listener(index).map_err(|cause| {
                Error::from(cause).context("a socket from systemd is no stream socket")
            })?;
            match names.split(':').nth(index) {
                Some("http") => listeners.http.extend(tcp),
                Some("api") => listeners.edges.api.extend(tcp),
                Some("qdrant") => listeners.edges.qdrant.extend(tcp),
                _ => listeners.tcp.extend(tcp),
            }
        }
        Ok(listeners)
    }

    /// Where the daemon is to listen for the protocol, for health and for the APIs, without binding anything.
    pub fn addresses(&self, config: &Config) -> Result<[Vec<SocketAddr>; 4]> {
        let plan = |setting, named: &Option<String>, inherited: &[TcpListener]| match inherited {
            [] => named.iter().map(|name| resolve(setting, name)).collect::<Result<Vec<_>>>(),
            _ => inherited.iter().map(|it| Ok(it.local_addr()?)).collect(),
        };
        Ok([
            plan("listen", &config.listen, &self.tcp)?,
            plan("http", &config.http, &self.http)?,
            plan("api", &config.api, &self.edges.api)?,
            plan("qdrant", &config.qdrant, &self.edges.qdrant)?,
        ])
    }

    /// Binds the kinds of socket that were not inherited.
    pub fn bind(
        &mut self,
        (socket, mode): (&Path, u32),
        addresses: &[Vec<SocketAddr>; 4],
    ) -> Result<Option<SocketFile>> {
        let mut socket_file = None;
        if self.unix.is_empty() {
            let (listener, file) = claim::unix_socket(socket, mode)?;
            self.unix.push(listener);
            socket_file = Some(file);
        }
        for (listeners, addresses) in
            [&mut self.tcp, &mut self.http, &mut self.edges.api, &mut self.edges.qdrant]
                .into_iter()
                .zip(addresses)
        {
            if listeners.is_empty() {
                *listeners =
                    addresses.iter().map(|&it| claim::tcp_socket(it)).collect::<Result<_>>()?;
            }
        }
        Ok(socket_file)
    }

    pub fn announce(&self, policy: &Policy) -> Result<()> {
        let (tls, tokens) = (policy.tls.is_some(), policy.tokens.is_some());
        for listener in &self.unix {
            let address = listener.local_addr()?;
            tracing::info!(
                "listening on {}",
                address.as_pathname().unwrap_or("@".as_ref()).display()
            );
        }
        for listener in &self.tcp {
            tracing::info!(tls, tokens, "listening on {}", listener.local_addr()?);
        }
        let scheme = if tls { "https" } else { "http" };
        for listener in &self.edges.qdrant {
            tracing::info!(tokens, "Qdrant's API at {scheme}://{}", listener.local_addr()?);
        }
        for listener in &self.edges.api {
            tracing::info!(tokens, "the API at {scheme}://{}/v1", listener.local_addr()?);
        }
        for listener in &self.http {
            tracing::info!("health and metrics at {scheme}://{}", listener.local_addr()?);
        }
        Ok(())
    }
}

fn resolve(setting: &str, name: &str) -> Result<SocketAddr> {
    let invalid =
        |why: String| ErrorCode::InvalidArgument.with(format!("{setting} {name:?}: {why}"));
    let mut addresses = name.to_socket_addrs().map_err(|error| invalid(error.to_string()))?;
    addresses.next().ok_or_else(|| invalid("the name has no address".into()))
}
