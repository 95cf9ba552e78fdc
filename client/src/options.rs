//! How a client connects and how long it waits.

use std::{fmt, time::Duration};

use esker_model::limits::MAX_AWAITED_WRITES;
use esker_proto::Secret;

use crate::{Address, Tls};

/// How long past a request's timeout its answer may take to arrive.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

/// The settings of a client.
///
/// ```
/// # use std::time::Duration;
/// # use esker_client::{Address, Options};
/// let options = Options::default()
///     .server(Address::Tcp("127.0.0.1:7420".into()))
///     .timeout(Duration::from_millis(500));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) servers: Vec<Address>,
    pub(crate) spreads_reads: bool,
    pub(crate) tls: Option<Tls>,
    token: Option<Token>,
    pub(crate) timeout: Option<Duration>,
    silence_timeout: Option<Duration>,
    reconnect_for: Option<Duration>,
    pub(crate) window: usize,
    pub(crate) message: Option<String>,
}

#[derive(Clone)]
struct Token(String);

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Secret(self.0.as_bytes()).fmt(f)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            servers: Vec::new(),
            spreads_reads: false,
            tls: None,
            token: None,
            timeout: None,
            silence_timeout: None,
            reconnect_for: None,
            window: 256,
            message: None,
        }
    }
}

impl Options {
    /// The daemon to use. By default: the one at [`default_socket`](crate::default_socket), or
    /// else the system's at `/run/esker/esker.sock`.
    pub fn server(self, address: Address) -> Self {
        self.servers([address])
    }

    /// The daemons of one store. The client finds the writer among them, follows it through a
    /// failover, and goes to no other address.
    pub fn servers(mut self, addresses: impl IntoIterator<Item = Address>) -> Self {
        self.servers = Vec::from_iter(addresses);
        self
    }

    /// Has each handle read from a follower among the [`servers`](Self::servers), picked at random.
    /// A handle moves to the writer with its first change, and stays there.
    pub fn spread_reads(mut self, is_spread: bool) -> Self {
        self.spreads_reads = is_spread;
        self
    }

    /// Encrypts TCP connections, and checks that the daemon is the one meant.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// The secret that `esker token add` printed. Over TCP without [`tls`](Self::tls) it travels
    /// in the clear.
    pub fn token(mut self, secret: impl Into<String>) -> Self {
        self.token = Some(Token(secret.into()));
        self
    }

    /// How long the daemon may keep a read waiting for its snapshot, or a write for room, before
    /// it answers `not-ready` or `backpressure`. By default the daemon's own setting applies. The
    /// client keeps it too: see [`silence_timeout`](Self::silence_timeout).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// How long past [`timeout`](Self::timeout) a connection may stay silent before it is given
    /// up. Reads then fail with `timeout`, and writes are sent again. Long work, such as a flush,
    /// goes on for as long as the daemon answers a handshake in that time. The default is 2
    /// seconds, and a minute if no `timeout` is given.
    pub fn silence_timeout(mut self, timeout: Duration) -> Self {
        self.silence_timeout = Some(timeout);
        self
    }

    /// How long a call keeps trying while the daemon is away. The default is 10 seconds, and 30
    /// with several servers. On a handle that has never reached one it is 3 seconds, and with a
    /// single server only a write then waits.
    pub fn reconnect_for(mut self, span: Duration) -> Self {
        self.reconnect_for = Some(span);
        self
    }

    /// How many requests may be unanswered before starting another waits. The default is 256, and
    /// the most is 8,192.
    pub fn window(mut self, requests: usize) -> Self {
        self.window = requests.clamp(1, MAX_AWAITED_WRITES);
        self
    }

    /// Says why, for each write and load that has no [message](crate::Batch::message) of its own.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// Whether a failover would be followed.
    pub fn has_several_servers(&self) -> bool {
        self.servers.len() > 1
    }

    pub(crate) fn secret(&self) -> Option<Secret<'_>> {
        self.token.as_ref().map(|token| Secret(token.0.as_bytes()))
    }

    pub(crate) fn patience(&self) -> Duration {
        let usual = self.timeout.map_or(Duration::from_secs(60), |_| GRACE);
        self.timeout.unwrap_or_default().saturating_add(self.silence_timeout.unwrap_or(usual))
    }

    /// An address that has never answered is more likely wrong than restarting.
    pub(crate) fn retry_span(&self, has_connected: bool) -> Duration {
        let usual = if self.has_several_servers() { 30 } else { 10 };
        self.reconnect_for.unwrap_or(Duration::from_secs(if has_connected { usual } else { 3 }))
    }
}
