//! Moves a session's bytes over a non-blocking socket, through TLS or not. It never waits.

use std::{
    io::{self, BufRead, Write},
    os::fd::{AsFd, BorrowedFd},
};

use esker_model::{Error, ErrorCode, Result};
use esker_proto::{Frame, Reply};
use rustix::{buffer::spare_capacity, io::Errno, net::SendFlags};
use rustls::{AlertDescription, CertificateError, ClientConnection};

use crate::session::Session;

const RECEIVE_BYTES: usize = 64 << 10;

pub struct Transport<S> {
    pub socket: S,
    tls: Option<Box<Secured>>,
}

struct Secured {
    connection: ClientConnection,
    records: Vec<u8>,
    has_heard: bool,
}

impl<S: AsFd> Transport<S> {
    pub fn new(socket: S, tls: Option<ClientConnection>) -> Self {
        let secured = |connection| Secured { connection, records: Vec::new(), has_heard: false };
        Self { socket, tls: tls.map(secured).map(Box::new) }
    }

    /// Whether bytes that the session counts as sent have yet to leave.
    pub fn holds_output(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.connection.wants_write())
    }

    /// Says whether any bytes moved.
    pub fn send(&mut self, session: &mut Session) -> Result<bool> {
        let mut socket = Sender(self.socket.as_fd());
        let sent = match &mut self.tls {
            None if session.unsent().is_empty() => return Ok(false),
            None => socket.write(session.unsent()).map(|bytes| session.mark_sent(bytes)),
            Some(tls) => {
                let connection = &mut tls.connection;
                if !connection.wants_write() && !session.unsent().is_empty() {
                    session.mark_sent(connection.writer().write(session.unsent()).map_err(lost)?);
                }
                if !connection.wants_write() {
                    return Ok(false);
                }
                connection.write_tls(&mut socket).map(drop)
            }
        };
        match sent {
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(false),
            sent => sent.map(|()| true).map_err(lost),
        }
    }

    /// Says whether any bytes moved.
    pub fn receive(&mut self, session: &mut Session) -> Result<bool> {
        let buffer = self.tls.as_mut().map_or(&mut session.input, |tls| &mut tls.records);
        buffer.reserve(RECEIVE_BYTES);
        match rustix::io::read(&self.socket, spare_capacity(buffer)) {
            Ok(0) => return Err(closed()),
            Ok(_) => {}
            Err(Errno::AGAIN) => return Ok(false),
            Err(cause) => return Err(lost(cause)),
        }
        let decrypted = self.tls.as_mut().map(|tls| tls.decrypt(&mut session.input));
        session.take_replies()?;
        decrypted.transpose().map(|_| true)
    }
}

impl Secured {
    fn decrypt(&mut self, input: &mut Vec<u8>) -> Result<()> {
        let mut rest = &self.records[..];
        if !std::mem::replace(&mut self.has_heard, true) {
            check_speaks_tls(rest)?;
        }
        while !rest.is_empty() {
            if self.connection.read_tls(&mut rest).map_err(lost)? == 0 {
                return Err(closed());
            }
            self.connection.process_new_packets().map_err(explain)?;
            let mut reader = self.connection.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                let length = plain.len();
                input.extend_from_slice(plain);
                reader.consume(length);
            }
        }
        self.records.clear();
        Ok(())
    }
}

/// A daemon with no room says so in the clear, and one without TLS refuses in the clear.
fn check_speaks_tls(first_bytes: &[u8]) -> Result<()> {
    let reply = Frame::first(first_bytes).ok().flatten().and_then(|it| Reply::decode(it).ok());
    match reply {
        Some(Reply::Error(error)) if error.code() == ErrorCode::Unavailable => Err(error),
        Some(_) => Err(ErrorCode::TlsFailed.with("the daemon does not use TLS at this address")),
        None => Ok(()),
    }
}

fn explain(cause: rustls::Error) -> Error {
    let advice = match &cause {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "; name the authority that signed the daemon's certificate"
        }
        rustls::Error::InvalidCertificate(CertificateError::Other(_)) => {
            "; a daemon's own certificate needs basicConstraints CA:FALSE and a subjectAltName"
        }
        rustls::Error::AlertReceived(AlertDescription::CertificateRequired) => {
            "; the daemon needs a client certificate"
        }
        _ => "",
    };
    ErrorCode::TlsFailed.with(format!("{cause}{advice}"))
}

struct Sender<'a>(BorrowedFd<'a>);

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::net::send(self.0, bytes, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn closed() -> Error {
    ErrorCode::Unavailable.with("the daemon closed the connection")
}

pub fn lost(cause: impl Into<io::Error>) -> Error {
    ErrorCode::Unavailable.with(format!("the connection was lost: {}", cause.into()))
}
