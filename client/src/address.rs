//! Where a daemon listens.

use std::{
    convert::Infallible,
    env, fmt, io,
    os::unix::{fs::MetadataExt, net::UnixStream},
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use rustix::process::geteuid;

const SYSTEM_SOCKET: &str = "/run/esker/esker.sock";

/// A Unix socket or a TCP address.
///
/// ```
/// use esker_client::Address;
///
/// assert_eq!("[::1]:7420".parse(), Ok(Address::Tcp("[::1]:7420".into())));
/// assert_eq!("esker.sock".parse(), Ok(Address::Unix("esker.sock".into())));
/// assert_eq!("./odd:1".parse(), Ok(Address::Unix("./odd:1".into())));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Address {
    Unix(PathBuf),
    /// `HOST:PORT`.
    Tcp(String),
    /// For a client that runs within the daemon.
    #[doc(hidden)]
    InProcess(Dialer),
}

/// Makes a socket that is connected already.
#[doc(hidden)]
#[derive(Clone)]
pub struct Dialer(Arc<dyn Fn() -> io::Result<UnixStream> + Send + Sync>);

impl Dialer {
    pub fn new(dial: impl Fn() -> io::Result<UnixStream> + Send + Sync + 'static) -> Self {
        Self(Arc::new(dial))
    }

    pub(crate) fn dial(&self) -> io::Result<UnixStream> {
        let socket = self.0()?;
        socket.set_nonblocking(true).map(|()| socket)
    }
}

impl PartialEq for Dialer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Dialer {}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dialer")
    }
}

impl Address {
    /// Reads addresses that have commas between them. The path of a socket that exists is never cut.
    pub fn list(text: &str) -> Vec<Self> {
        if Path::new(text).exists() && text.contains(',') {
            return vec![Self::Unix(text.into())];
        }
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        parts.flat_map(str::parse).collect()
    }
}

impl FromStr for Address {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let is_tcp = has_port && !text.contains('/');
        Ok(if is_tcp { Self::Tcp(text.into()) } else { Self::Unix(text.into()) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => path.display().fmt(f),
            Self::Tcp(address) => address.fmt(f),
            Self::InProcess(_) => f.write_str("this address"),
        }
    }
}

/// The socket of a daemon that this user starts with no flags: `$XDG_RUNTIME_DIR/esker.sock`, or
/// else `/tmp/esker-UID/esker.sock`.
pub fn default_socket() -> PathBuf {
    let runtime = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|dir| dir.is_absolute());
    runtime
        .unwrap_or_else(|| format!("/tmp/esker-{}", geteuid().as_raw()).into())
        .join("esker.sock")
}

/// Where to look for a daemon, in order, when no address is given.
pub(crate) fn usual_addresses() -> Vec<Address> {
    let own = default_socket();
    // Anyone can make a directory in /tmp, and so pose as this user's daemon.
    let is_foreign = own.metadata().is_ok_and(|socket| socket.uid() != geteuid().as_raw());
    let own = (!is_foreign).then_some(own);
    own.into_iter().chain([SYSTEM_SOCKET.into()]).map(Address::Unix).collect()
}

/// A close then resets the connection, which stops the daemon's work for this client. A plain close
/// would only say that no more requests follow.
pub(crate) fn tune_tcp(socket: impl std::os::fd::AsFd) -> std::io::Result<()> {
    use rustix::net::sockopt;
    sockopt::set_tcp_nodelay(&socket, true)?;
    Ok(sockopt::set_socket_linger(&socket, Some(std::time::Duration::ZERO))?)
}
