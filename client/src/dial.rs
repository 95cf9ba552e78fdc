//! Makes a connection: the socket, TLS and the handshake, and among several daemons the choice.

use std::{io, time::Duration};

use esker_model::{CollectionName, Error, ErrorCode, Membership, Result, Role, Timestamp};
use esker_proto::{Command, Request, VERSION};

use crate::{
    Address, Options,
    address::usual_addresses,
    answer::{self, Greeting},
    runtime::{Runtime, exchange, no_answer},
    servers::{Fitness, Purpose, Servers},
    session::Session,
    transport::Transport,
};

/// Past its handshake.
pub struct Connection<R: Runtime> {
    pub transport: Transport<R::Socket>,
    pub address: Address,
    pub greeting: Greeting,
}

impl<R: Runtime> Connection<R> {
    pub fn fitness(&self, purpose: Purpose) -> Fitness {
        purpose.fitness(self.greeting.membership.as_ref())
    }

    /// Its epoch, if the daemon was a writer at the handshake.
    pub fn writer_epoch(&self) -> Option<u64> {
        let membership = self.greeting.membership.as_ref();
        membership.filter(|it| it.role == Role::Writer).map(|it| it.epoch)
    }
}

pub struct Dialer<'a> {
    pub options: &'a Options,
    /// Named in the handshake, so that the connection moves to its core.
    pub collection: Option<&'a CollectionName>,
    /// For each step with each daemon.
    pub limit: Duration,
}

impl Dialer<'_> {
    /// For a client that was given one address, or none.
    pub async fn only<R: Runtime>(&self) -> Result<Connection<R>> {
        match &self.options.servers[..] {
            [] => self.first_of(usual_addresses()).await,
            given => self.first_of(given.to_vec()).await,
        }
    }

    pub async fn at<R: Runtime>(&self, address: &Address) -> Result<Connection<R>> {
        self.first_of(vec![address.clone()]).await
    }

    /// Asks each of the `servers` once, but for those that have been `tried`.
    pub async fn best<R: Runtime>(
        &self,
        servers: &mut Servers,
        purpose: Purpose,
        mut tried: Vec<Address>,
    ) -> Result<Connection<R>, Miss> {
        let (mut best, mut refusals, mut has_heard) = (None::<Connection<R>>, Vec::new(), false);
        while let Some(address) = servers.next_untried(&tried) {
            match self.at::<R>(&address).await {
                Ok(found) if found.fitness(purpose) == Fitness::Best => return Ok(found),
                Ok(found) => {
                    has_heard = true;
                    if let Some(Membership { role, writer, .. }) = &found.greeting.membership {
                        let named = writer.as_ref().map(|it| format!(", and names {it}"));
                        let why = format!("{address} is {role}{}", named.unwrap_or_default());
                        refusals.push(ErrorCode::Unavailable.with(why));
                        writer
                            .iter()
                            .filter(|_| purpose != Purpose::SpreadReads)
                            .for_each(|it| servers.prefer(it));
                    }
                    if found.fitness(purpose)
                        > best.as_ref().map_or(Fitness::Unfit, |it| it.fitness(purpose))
                    {
                        best = Some(found);
                    }
                }
                Err(error) => {
                    servers.defer(&address);
                    refusals.push(error);
                }
            }
            tried.push(address);
        }
        best.ok_or_else(|| Miss::new(&refusals, purpose, has_heard))
    }

    async fn first_of<R: Runtime>(&self, addresses: Vec<Address>) -> Result<Connection<R>> {
        let (mut refusals, mut code) = (Vec::new(), ErrorCode::Unavailable);
        let last = addresses.last().cloned();
        for address in addresses {
            match R::connect(&address, self.limit).await {
                Ok(socket) => {
                    let tls = match (&address, &self.options.tls) {
                        (Address::Tcp(address), Some(tls)) => Some(tls.begin(address)?),
                        _ => None,
                    };
                    let mut transport = Transport::new(socket, tls);
                    let greeting = self.shake_hands::<R>(&mut transport).await;
                    let greeting = greeting.map_err(|error| error.context(&address))?;
                    return Ok(Connection { transport, address, greeting });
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
    async fn shake_hands<R: Runtime>(&self, socket: &mut Transport<R::Socket>) -> Result<Greeting> {
        let hello = Request::new(
            self.collection.map(CollectionName::as_str),
            Command::Hello { oldest: VERSION, newest: VERSION, token: self.options.secret() },
        );
        let mut session = Session::default();
        let pending = session.submit(hello, answer::hello, Timestamp::default)?;
        while !pending.is_ready() {
            match exchange::<R>(socket, &mut session, self.limit).await {
                Ok(true) => {}
                Ok(false) => session.abandon(&no_answer(self.limit)),
                Err(cause) => session.abandon(&cause),
            }
        }
        pending.into_answer()
    }
}

/// Why no connection was made.
pub struct Miss {
    pub error: Error,
    /// Whether any daemon has answered, so that the addresses are not simply wrong.
    pub has_heard: bool,
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self { error, has_heard: false }
    }
}

impl Miss {
    /// A refused token or certificate ends the search, unless another daemon has taken it.
    fn new(refusals: &[Error], purpose: Purpose, has_heard: bool) -> Self {
        if let Some(lasting) = refusals.iter().find(|it| !has_heard && !may_pass(it)) {
            return lasting.clone().into();
        }
        let sought = if purpose == Purpose::Changes { "writer" } else { "daemon" };
        let why = Vec::from_iter(refusals.iter().map(Error::message)).join("; ");
        Self { error: ErrorCode::Unavailable.with(format!("found no {sought}: {why}")), has_heard }
    }
}

pub fn may_pass(cause: &Error) -> bool {
    matches!(cause.code(), ErrorCode::Unavailable | ErrorCode::Timeout)
}
