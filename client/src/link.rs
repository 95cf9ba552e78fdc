//! Carries a [`Session`] over a socket: connecting, moving bytes, timing out, reconnecting.
//!
//! It is written once, as async code. The two clients differ only in how they wait, which is the
//! [`Runtime`]. All state is in the session whenever it waits, so any call can be cancelled.

use std::{
    mem,
    time::{Duration, Instant},
};

use esker_model::{CollectionName, Error, ErrorCode, Result, Timestamp};
use esker_proto::{Command, Request};

use crate::{
    Ack, Address, Batch, Options,
    answer::{self, Decode},
    dial::{Connection, Dialer, Miss, may_pass},
    options::GRACE,
    runtime::{Runtime, exchange, no_answer},
    servers::{Fitness, Purpose, Servers},
    session::{Pending, Session, is_repeatable, needs_writer},
    transport::closed,
};

/// Started requests are gathered up to this size, so that small ones share a system call.
const GATHER_BYTES: usize = 64 << 10;
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
/// When one of several daemons has been silent for this long, it is asked whether it is well. That is
/// repeated now and then, and once it is not, the others are asked often.
const FIRST_LOOK: Duration = Duration::from_millis(500);
const LOOK_WHILE_WELL: Duration = Duration::from_secs(2);
const NEXT_LOOK: Duration = Duration::from_millis(200);

pub struct Link<R: Runtime> {
    pub options: Options,
    /// Named in the handshake, so that the connection moves to its core.
    collection: Option<CollectionName>,
    session: Session,
    socket: Option<Connection<R>>,
    servers: Servers,
    purpose: Purpose,
    /// Whether any daemon has ever answered.
    has_heard: bool,
    /// The daemon's clock at the last handshake, and when that was.
    greeted: Option<(Timestamp, Instant)>,
    /// Since when the requests in flight have been tried again, with no answer to any.
    troubled_since: Option<Instant>,
}

impl<R: Runtime> Link<R> {
    pub fn new(options: Options, collection: Option<CollectionName>) -> Self {
        let servers = Servers::new(&options.servers, options.spreads_reads);
        Self {
            session: Session::new(servers.are_several()),
            purpose: if options.spreads_reads { Purpose::SpreadReads } else { Purpose::Reads },
            socket: None,
            has_heard: false,
            greeted: None,
            troubled_since: None,
            options,
            collection,
            servers,
        }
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
        self.note_purpose(needs_writer(&command));
        self.ensure_connected(false).await?;
        self.submit(command, decode)
    }

    pub async fn start_write(&mut self, batch: &Batch, chained: bool) -> Result<Pending<Ack>> {
        self.make_room(false).await;
        self.note_purpose(true);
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
        self.session.is_sending()
            || self.socket.as_ref().is_some_and(|it| it.transport.holds_output())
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
            && let Err(cause) = socket.transport.receive(&mut self.session)
        {
            self.socket = None;
            self.session.abandon(&cause);
        }
    }

    async fn ensure_connected(&mut self, is_for_a_write: bool) -> Result<()> {
        if self.socket.as_ref().is_some_and(|it| self.is_misplaced(it)) {
            while self.session.in_flight() > 0 {
                self.turn().await;
            }
            self.socket = None;
            self.session.abandon(&closed());
        }
        match self.socket {
            Some(_) => Ok(()),
            None => self.connect(is_for_a_write || self.greeted.is_some()).await,
        }
    }

    /// Whether it was made for reads, and does not lead to the writer that is needed now.
    fn is_misplaced(&self, connection: &Connection<R>) -> bool {
        self.servers.are_several() && connection.fitness(self.purpose) == Fitness::Unfit
    }

    /// For a request that is about to be started. Reads are spread only until the first change.
    fn note_purpose(&mut self, needs_writer: bool) {
        if needs_writer {
            self.purpose = Purpose::Changes;
        } else if self.purpose == Purpose::Changes && self.session.in_flight() == 0 {
            self.purpose = Purpose::Reads;
        }
    }

    /// Makes some progress. A failure goes to the requests that it concerns.
    async fn turn(&mut self) {
        if self.socket.is_none() {
            R::sleep(RECONNECT_PAUSE).await;
            if let Err(cause) = self.connect(true).await {
                self.session.abandon(&cause);
            }
            return;
        }
        let exchanged = self.exchange().await;
        if mem::take(&mut self.session.has_progressed) {
            self.troubled_since = None;
        }
        let Err(cause) = exchanged else { return };
        // Long work may go on for as long as the daemon shows that it is there.
        let is_timeout = |error: &Error| error.code() == ErrorCode::Timeout;
        if is_timeout(&cause)
            && self.session.is_unhurried()
            && !self.greet_again(self.options.patience()).await.is_err_and(|it| is_timeout(&it))
        {
            return;
        }
        if let Some(left) = self.socket.take() {
            self.servers.defer(&left.address);
        }
        match may_pass(&cause) && !self.time_left().is_zero() {
            true => self.session.interrupt(&cause),
            false => self.session.abandon(&cause),
        }
    }

    /// While one of several daemons is silent, it looks whether another has taken its place.
    async fn exchange(&mut self) -> Result<()> {
        let (patience, began) = (self.options.patience(), Instant::now());
        let (mut wait, mut is_suspect) = (FIRST_LOOK, false);
        loop {
            let left = patience.saturating_sub(began.elapsed());
            let is_last = !self.servers.are_several() || left <= wait;
            let transport = &mut self.socket.as_mut().expect("it is connected").transport;
            let limit = if is_last { left } else { wait };
            match exchange::<R>(transport, &mut self.session, limit).await {
                Ok(false) if is_last => return Err(no_answer(patience)),
                Ok(false) => {}
                outcome => return outcome.map(drop),
            }
            let limit = glance(began.elapsed());
            is_suspect = is_suspect
                || !self
                    .greet_again(limit)
                    .await
                    .is_ok_and(|it| it.fitness(self.purpose) >= Fitness::Fit);
            if is_suspect && let Some(successor) = self.find_successor(limit).await {
                // Replies may have come meanwhile, and those count.
                let transport = &mut self.socket.as_mut().expect("it is connected").transport;
                while transport.receive(&mut self.session)? {}
                return Err(ErrorCode::Unavailable.with(format!("it has given way to {successor}")));
            }
            wait = if is_suspect { NEXT_LOOK } else { LOOK_WHILE_WELL };
        }
    }

    /// A second connection to the same daemon.
    async fn greet_again(&self, limit: Duration) -> Result<Connection<R>> {
        let address = &self.socket.as_ref().expect("it is connected").address;
        Dialer { options: &self.options, collection: self.collection.as_ref(), limit }
            .at(address)
            .await
    }

    /// A writer is left only for a later one. A follower is left for any daemon that is well.
    async fn find_successor(&mut self, limit: Duration) -> Option<Address> {
        let present = self.socket.as_ref()?;
        let (epoch, tried) = (present.writer_epoch(), vec![present.address.clone()]);
        let purpose = if epoch.is_some() { Purpose::Changes } else { self.purpose };
        let dialer = Dialer { options: &self.options, collection: self.collection.as_ref(), limit };
        let found = dialer.best::<R>(&mut self.servers, purpose, tried).await.ok()?;
        let is_later = epoch.is_none() || found.writer_epoch() > epoch;
        (is_later && found.fitness(purpose) >= Fitness::Fit).then_some(found.address)
    }

    /// For trying again. The first call starts the count.
    fn time_left(&mut self) -> Duration {
        let since = self.troubled_since.get_or_insert_with(Instant::now);
        self.options.retry_span(self.has_heard).saturating_sub(since.elapsed())
    }

    async fn connect(&mut self, persists: bool) -> Result<()> {
        loop {
            let left = self.troubled_since.is_some().then(|| self.time_left().max(GRACE));
            let limit = self.options.patience().min(left.unwrap_or(Duration::MAX));
            let began = Instant::now();
            match self.connect_once(limit).await {
                Ok(connection) => {
                    self.session.collection = connection.greeting.collection;
                    self.greeted = Some((connection.greeting.time, Instant::now()));
                    (self.socket, self.has_heard) = (Some(connection), true);
                    return Ok(());
                }
                Err(Miss { error, has_heard }) => {
                    self.troubled_since.get_or_insert(began);
                    self.has_heard |= has_heard;
                    let persists = persists || self.servers.are_several();
                    if !persists || !may_pass(&error) || self.time_left().is_zero() {
                        return Err(error);
                    }
                }
            }
            R::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn connect_once(&mut self, limit: Duration) -> Result<Connection<R>, Miss> {
        let dialer = Dialer { options: &self.options, collection: self.collection.as_ref(), limit };
        if !self.servers.are_several() {
            return Ok(dialer.only().await?);
        }
        let troubled_for = self.troubled_since.map(|since| since.elapsed()).unwrap_or_default();
        let dialer = Dialer { limit: limit.min(glance(troubled_for)), ..dialer };
        dialer.best(&mut self.servers, self.purpose, Vec::new()).await
    }
}

/// How long to wait for one of several daemons. A paused one must not hide the others for long, and a
/// far or busy one must get through in the end.
fn glance(troubled_for: Duration) -> Duration {
    Duration::from_millis(400) + troubled_for / 16
}
