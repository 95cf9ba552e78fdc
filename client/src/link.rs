//! Carries a [`Session`] over a socket: connecting, moving bytes, timing out, reconnecting.
//!
//! It is written once, as async code. The two clients differ only in how they wait, which is the
//! [`Runtime`]. All state is in the session whenever it waits, so any call can be cancelled.

use std::{
    io, mem,
    os::fd::AsFd,
    time::{Duration, Instant},
};

use esker_model::{CollectionName, Error, ErrorCode, Result, Timestamp};
use esker_proto::{Command, Request, VERSION};

use crate::{
    Ack, Address, Batch, Options,
    address::usual_addresses,
    answer::{self, Decode, Greeting},
    options::GRACE,
    session::{Pending, Session, is_repeatable},
    transport::{Transport, closed, lost},
};

/// Started requests are gathered up to this size, so that small ones share a system call.
const GATHER_BYTES: usize = 64 << 10;
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

/// The ways to wait. A `limit` that passes gives [`io::ErrorKind::TimedOut`].
pub trait Runtime {
    /// In non-blocking mode.
    type Socket: AsFd;

    async fn connect(address: &Address, limit: Duration) -> io::Result<Self::Socket>;

    /// Waits until the socket may be readable or, with `sending`, writable. The caller has just
    /// found that it is not.
    async fn ready(socket: &Self::Socket, sending: bool, limit: Duration) -> io::Result<()>;

    async fn sleep(span: Duration);
}

pub struct Link<R: Runtime> {
    pub options: Options,
    /// Named in the handshake, so that the connection moves to its core.
    collection: Option<CollectionName>,
    session: Session,
    /// Past its handshake.
    socket: Option<Transport<R::Socket>>,
    /// The daemon's clock at the last handshake, and when that was.
    greeted: Option<(Timestamp, Instant)>,
    /// Since when the requests in flight have been tried again, with no answer to any.
    troubled_since: Option<Instant>,
}

impl<R: Runtime> Link<R> {
    pub fn new(options: Options, collection: Option<CollectionName>) -> Self {
        let session = Session::default();
        Self { options, collection, session, socket: None, greeted: None, troubled_since: None }
    }

    /// Another connection to the same collection.
    pub fn twin(&self) -> Self {
        Self::new(self.options.clone(), self.collection.clone())
    }

    pub async fn call<T>(&mut self, command: Command<'_>, decode: Decode<T>) -> Result<T>
    where
        T: Send + Sync + 'static,
    {
        let pending = self.start(command, decode).await?;
        self.wait(pending).await
    }

    pub async fn write(&mut self, batch: &Batch) -> Result<Ack> {
        let pending = self.start_write(batch, false).await?;
        self.wait(pending).await
    }

    pub async fn start<T>(&mut self, command: Command<'_>, decode: Decode<T>) -> Result<Pending<T>>
    where
        T: Send + Sync + 'static,
    {
        self.make_room(is_repeatable(&command)).await;
        self.ensure_connected(false).await?;
        self.submit(command, decode)
    }

    pub async fn start_write(&mut self, batch: &Batch, chained: bool) -> Result<Pending<Ack>> {
        self.make_room(false).await;
        // A second try must say where the first went, and this handshake found no collection.
        if self.session.collection.is_none() && self.session.in_flight() == 0 {
            self.socket = None;
            self.session.abandon(&closed());
        }
        let started = async {
            let after = if chained { self.session.predecessor()? } else { None };
            let command = batch.command(after)?;
            self.ensure_connected(true).await?;
            self.submit(command, answer::ack)
        };
        started.await.inspect_err(|_| self.session.break_chain())
    }

    pub async fn wait<T>(&mut self, pending: Pending<T>) -> Result<T> {
        while (!pending.is_ready() && self.session.in_flight() > 0) || self.is_sending() {
            self.turn().await;
        }
        pending.into_answer()
    }

    fn submit<T>(&mut self, mut command: Command<'_>, decode: Decode<T>) -> Result<Pending<T>>
    where
        T: Send + Sync + 'static,
    {
        let timeout = self.options.timeout;
        let (then, since) = self.greeted.expect("it is connected");
        let now = || then.saturating_add(since.elapsed());
        if let Some(message) = &self.options.message
            && let Command::Write { provenance, .. } | Command::PublishLoad { provenance, .. } =
                &mut command
        {
            provenance.get_or_insert_default().message.get_or_insert_with(|| message.clone());
        }
        if let Command::Status = command {
            // The one request that is not about the handshake's collection unless it says so.
            let collection = self.collection.as_ref().map(CollectionName::as_str);
            let request = Request { collection, timeout, command: Command::Status };
            return self.session.submit(request, decode, now);
        }
        self.session.submit(Request { collection: None, timeout, command }, decode, now)
    }

    fn is_sending(&self) -> bool {
        self.session.is_sending() || self.socket.as_ref().is_some_and(Transport::holds_output)
    }

    /// Returns when the session can take one more request.
    async fn make_room(&mut self, is_repeatable: bool) {
        while self.session.in_flight() >= self.options.window
            || self.session.unsent().len() >= GATHER_BYTES
            || self.is_sending()
        {
            self.turn().await;
        }
        if self.session.in_flight() > 0 {
            return;
        }
        self.troubled_since = None;
        // A change sent to a daemon that has already gone would be in doubt for nothing.
        if !is_repeatable
            && let Some(socket) = &mut self.socket
            && let Err(cause) = socket.receive(&mut self.session)
        {
            self.socket = None;
            self.session.abandon(&cause);
        }
    }

    async fn ensure_connected(&mut self, is_for_a_write: bool) -> Result<()> {
        match self.socket {
            Some(_) => Ok(()),
            None => self.connect(is_for_a_write || self.greeted.is_some()).await,
        }
    }

    /// Makes some progress. A failure goes to the requests that it concerns.
    async fn turn(&mut self) {
        let patience = self.options.patience();
        let Some(socket) = &mut self.socket else {
            R::sleep(RECONNECT_PAUSE).await;
            if let Err(cause) = self.connect(true).await {
                self.session.abandon(&cause);
            }
            return;
        };
        let exchanged = exchange::<R>(socket, &mut self.session, patience).await;
        if mem::take(&mut self.session.has_progressed) {
            self.troubled_since = None;
        }
        let Err(cause) = exchanged else { return };
        // Long work may go on for as long as the daemon shows that it is there.
        let is_timeout = |error: &Error| error.code() == ErrorCode::Timeout;
        if is_timeout(&cause)
            && self.session.is_unhurried()
            && !self.connect_once(patience).await.is_err_and(|it| is_timeout(&it))
        {
            return;
        }
        self.socket = None;
        match may_pass(&cause) && !self.time_left().is_zero() {
            true => self.session.interrupt(&cause),
            false => self.session.abandon(&cause),
        }
    }

    /// For trying again. The first call starts the count.
    fn time_left(&mut self) -> Duration {
        let since = self.troubled_since.get_or_insert_with(Instant::now);
        self.options.retry_span(self.greeted.is_some()).saturating_sub(since.elapsed())
    }

    async fn connect(&mut self, persists: bool) -> Result<()> {
        loop {
            let left = self.troubled_since.is_some().then(|| self.time_left().max(GRACE));
            let limit = self.options.patience().min(left.unwrap_or(Duration::MAX));
            let began = Instant::now();
            match self.connect_once(limit).await {
                Ok((socket, Greeting { time, collection })) => {
                    (self.socket, self.session.collection) = (Some(socket), collection);
                    self.greeted = Some((time, Instant::now()));
                    return Ok(());
                }
                Err(error) => {
                    self.troubled_since.get_or_insert(began);
                    if !persists || !may_pass(&error) || self.time_left().is_zero() {
                        return Err(error);
                    }
                }
            }
            R::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn connect_once(&self, limit: Duration) -> Result<(Transport<R::Socket>, Greeting)> {
        let addresses = self.options.server.clone().map_or_else(usual_addresses, |one| vec![one]);
        let (mut refusals, mut code) = (Vec::new(), ErrorCode::Unavailable);
        let last = addresses.last().cloned();
        for address in addresses {
            match R::connect(&address, limit).await {
                Ok(socket) => {
                    let tls = match (&address, &self.options.tls) {
                        (Address::Tcp(address), Some(tls)) => Some(tls.begin(address)?),
                        _ => None,
                    };
                    let mut socket = Transport::new(socket, tls);
                    let greeting = self.shake_hands(&mut socket, limit).await;
                    return Ok((socket, greeting.map_err(|error| error.context(address))?));
                }
                Err(cause)
                    if cause.kind() == io::ErrorKind::PermissionDenied
                        && last.as_ref() == Some(&address) =>
                {
                    return Err(ErrorCode::PermissionDenied.with(format!(
                        "this user may not open {address}; the package's socket is open to group esker"
                    )));
                }
                Err(cause) => {
                    // A Unix socket would block once its daemon has stopped accepting.
                    if matches!(cause.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock) {
                        code = ErrorCode::Timeout;
                    }
                    refusals.push(format!("{address}: {cause}"));
                }
            }
        }
        Err(code.with(format!("no daemon at {}", refusals.join("; nor at "))))
    }

    /// Nothing is sent behind the handshake, so a refused connection leaves no change in doubt.
    async fn shake_hands(
        &self,
        socket: &mut Transport<R::Socket>,
        limit: Duration,
    ) -> Result<Greeting> {
        let collection = self.collection.as_ref().map(CollectionName::as_str);
        let hello = Request::new(
            collection,
            Command::Hello { oldest: VERSION, newest: VERSION, token: self.options.secret() },
        );
        let mut session = Session::default();
        let pending = session.submit(hello, answer::hello, Timestamp::default)?;
        while !pending.is_ready() {
            if let Err(cause) = exchange::<R>(socket, &mut session, limit).await {
                session.abandon(&cause);
            }
        }
        pending.into_answer()
    }
}

fn may_pass(cause: &Error) -> bool {
    matches!(cause.code(), ErrorCode::Unavailable | ErrorCode::Timeout)
}

/// Moves some bytes, or waits until it can. It always receives as well as sends, because the
/// daemon stops reading from a client that leaves its replies unread.
async fn exchange<R: Runtime>(
    socket: &mut Transport<R::Socket>,
    session: &mut Session,
    limit: Duration,
) -> Result<()> {
    let sent = socket.send(session);
    // Replies that came before a failure to send still count, and the last may give its reason.
    if socket.receive(session)? || sent? {
        return Ok(());
    }
    match R::ready(&socket.socket, socket.holds_output() || !session.unsent().is_empty(), limit)
        .await
    {
        Err(cause) if cause.kind() == io::ErrorKind::TimedOut => {
            Err(ErrorCode::Timeout.with(format!("no answer in {limit:.1?}")))
        }
        Err(cause) if cause.kind() != io::ErrorKind::Interrupted => Err(lost(cause)),
        _ => Ok(()),
    }
}
