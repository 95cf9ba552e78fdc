//! Bytes to and from a server. No wait outlasts a request to stop.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use esker_client::{Error, ErrorCode, Result};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::sockopt,
};
use rustls::{ClientConnection, Stream};

use super::{settings::Server, tls};

/// How often a wait looks whether it should stop.
const STEP: Duration = Duration::from_millis(100);

/// Set to end the sync.
#[derive(Clone, Default)]
pub struct Stop(pub Arc<AtomicBool>);

impl Stop {
    pub fn is_asked(&self) -> bool {
        self.0.load(Relaxed)
    }
}

pub struct Socket {
    file: File,
    pub tls: Option<ClientConnection>,
    /// Until the login is done.
    pub deadline: Option<Instant>,
    stop: Stop,
}

impl Socket {
    pub fn open(server: &Server, limit: Duration, stop: &Stop) -> Result<Self> {
        let socket: io::Result<OwnedFd> = match server.is_local() {
            true => UnixStream::connect(format!("{}/.s.PGSQL.{}", server.address, server.port))
                .map(Into::into),
            false => connect_tcp(server, limit).map(Into::into),
        };
        let file = File::from(socket.map_err(lost)?);
        rustix::io::ioctl_fionbio(&file, true).map_err(|cause| lost(cause.into()))?;
        Ok(Self { file, tls: None, deadline: Some(Instant::now() + limit), stop: stop.clone() })
    }

    pub fn encrypt(&mut self, mut session: ClientConnection) -> Result<()> {
        while session.is_handshaking() {
            if ready(session.complete_io(&mut self.file))?.is_none() {
                self.wait(
                    if session.wants_write() { PollFlags::OUT } else { PollFlags::IN },
                    STEP,
                )?;
            }
        }
        self.tls = Some(session);
        Ok(())
    }

    /// `None` if nothing has come within `limit`. With no limit it waits until something does.
    pub fn read(&mut self, into: &mut [u8], limit: Option<Duration>) -> Result<Option<usize>> {
        let start = Instant::now();
        loop {
            self.check_wanted()?;
            let left = limit.map_or(STEP, |limit| limit.saturating_sub(start.elapsed()));
            match ready(self.with_stream(|it| it.read(into)))? {
                Some(0) => return Err(lost(ErrorKind::UnexpectedEof.into())),
                None if !left.is_zero() => self.wait(PollFlags::IN, left.min(STEP))?,
                count => return Ok(count),
            }
        }
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        loop {
            let sent = self.with_stream(|stream| {
                while !bytes.is_empty() {
                    bytes = &bytes[stream.write(bytes)?..];
                }
                stream.flush()
            });
            match ready(sent)? {
                Some(()) => return Ok(()),
                None => self.wait(PollFlags::OUT, STEP)?,
            }
        }
    }

    fn with_stream<T>(&mut self, act: impl FnOnce(&mut dyn Duplex) -> T) -> T {
        match &mut self.tls {
            Some(session) => act(&mut Stream::new(session, &mut self.file)),
            None => act(&mut self.file),
        }
    }

    fn wait(&self, events: PollFlags, limit: Duration) -> Result<()> {
        let limit = Timespec::try_from(limit).ok();
        ready(poll(&mut [PollFd::new(&self.file, events)], limit.as_ref()).map_err(Into::into))?;
        self.check_wanted()
    }

    fn check_wanted(&self) -> Result<()> {
        match self.deadline {
            _ if self.stop.is_asked() => Err(ErrorCode::Unavailable.with("the sync was stopped")),
            Some(deadline) if Instant::now() > deadline => {
                Err(ErrorCode::Timeout.with("no answer within connect_timeout"))
            }
            _ => Ok(()),
        }
    }
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

/// A server may rightly be silent for long, so only TCP can tell that it has gone.
fn connect_tcp(server: &Server, limit: Duration) -> io::Result<TcpStream> {
    let mut addresses = (&*server.address, server.port).to_socket_addrs()?;
    let mut stream = Err(ErrorKind::AddrNotAvailable.into());
    while let (Err(_), Some(address)) = (&stream, addresses.next()) {
        stream = TcpStream::connect_timeout(&address, limit);
    }
    let stream = stream?;
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_keepidle(&stream, Duration::from_secs(15))?;
    sockopt::set_tcp_keepintvl(&stream, Duration::from_secs(5))?;
    sockopt::set_tcp_user_timeout(&stream, 60_000)?;
    Ok(stream)
}

fn ready<T>(outcome: io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(it) if matches!(it.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        outcome => outcome.map(Some).map_err(lost),
    }
}

fn lost(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::InvalidData => tls::failed("TLS", cause),
        ErrorKind::UnexpectedEof => ErrorCode::Unavailable.with("the connection was closed"),
        _ => ErrorCode::Unavailable.with(cause.to_string()),
    }
}
