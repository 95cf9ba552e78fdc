//! A client's stream, with TLS on it or without.

use std::{
    cell::RefCell,
    future::poll_fn,
    io::{self, BufRead, ErrorKind, Write},
    sync::Arc,
    task::{Context, Poll, ready},
};

use esker_io::Stream;
use esker_model::{Error, ErrorCode};
use esker_proto::{CONNECTION_ID, Reply};
use rustls::{ServerConfig, ServerConnection};

/// The most that a stranger may send to complete the TLS handshake.
const MAX_HANDSHAKE_BYTES: usize = 64 << 10;
/// A handshake record, of TLS.
const TLS_OPENING: [u8; 2] = [0x16, 0x03];
const KEPT_BYTES: usize = 1 << 20;

pub struct Channel<S> {
    pub stream: S,
    pub tls: Option<Box<RefCell<Session>>>,
}

/// The state of TLS, which moves between cores with its socket.
pub struct Session {
    connection: ServerConnection,
    /// Received, and not yet decrypted.
    pub incoming: Vec<u8>,
    outgoing: Vec<u8>,
}

/// Why a handshake failed, and how to say so in a way that the peer can read.
pub struct Refusal {
    pub cause: Error,
    pub farewell: Vec<u8>,
}

impl Session {
    /// Shakes hands, and appends to `input` what came behind that. `None` if the peer went away.
    pub async fn accept(
        stream: &impl Stream,
        config: Arc<ServerConfig>,
        input: &mut Vec<u8>,
    ) -> Option<Result<Self, Refusal>> {
        let connection = ServerConnection::new(config).ok()?;
        let mut session = Self { connection, incoming: Vec::new(), outgoing: Vec::new() };
        let mut received = 0;
        while session.connection.is_handshaking() {
            let is_opening = received == 0;
            let arrived = poll_fn(|cx| stream.poll_receive(cx, &mut session.incoming)).await;
            received += arrived.ok().filter(|&bytes| bytes > 0)?;
            if is_opening && session.incoming.iter().zip(&TLS_OPENING).any(|(a, b)| a != b) {
                let (cause, mut farewell) = (failed("this address needs TLS"), Vec::new());
                Reply::Error(cause.clone()).encode(CONNECTION_ID, &mut farewell);
                return Some(Err(Refusal { cause, farewell }));
            }
            let cause = match session.decrypt(input) {
                Err(cause) => failed(&cause.to_string()),
                Ok(_) if session.connection.is_handshaking() && received > MAX_HANDSHAKE_BYTES => {
                    failed("the TLS handshake is too long")
                }
                Ok(_) => {
                    poll_fn(|cx| stream.poll_send(cx, &mut session.outgoing)).await.ok()?;
                    continue;
                }
            };
            return Some(Err(Refusal { cause, farewell: session.outgoing }));
        }
        Some(Ok(session))
    }

    /// Appends all that `incoming` yields to `input`, and says whether the peer has finished.
    fn decrypt(&mut self, input: &mut Vec<u8>) -> io::Result<bool> {
        let mut rest = &self.incoming[..];
        let outcome = loop {
            let mut reader = self.connection.reader();
            match reader.fill_buf() {
                Ok([]) => break Ok(true),
                Ok(plain) => {
                    let length = plain.len();
                    input.extend_from_slice(plain);
                    reader.consume(length);
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => break Err(error),
                Err(_) if rest.is_empty() => break Ok(false),
                Err(_) => {
                    self.connection.read_tls(&mut rest)?;
                    if let Err(error) = self.connection.process_new_packets() {
                        break Err(io::Error::other(error));
                    }
                }
            }
        };
        self.incoming.clear();
        self.take_records()?;
        outcome
    }

    fn encrypt(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        let mut rest = &output[..];
        while !rest.is_empty() {
            match self.connection.writer().write(rest)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                taken => rest = &rest[taken..],
            }
            self.take_records()?;
        }
        output.clear();
        output.shrink_to(KEPT_BYTES);
        Ok(())
    }

    fn take_records(&mut self) -> io::Result<()> {
        while self.connection.wants_write() {
            self.connection.write_tls(&mut self.outgoing)?;
        }
        Ok(())
    }
}

fn failed(why: &str) -> Error {
    ErrorCode::TlsFailed.with(why)
}

impl<S: Stream> Stream for Channel<S> {
    fn has_hung_up(&self) -> bool {
        self.stream.has_hung_up()
    }

    #[inline]
    fn poll_receive(&self, cx: &mut Context<'_>, input: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        let Some(tls) = &self.tls else { return self.stream.poll_receive(cx, input) };
        let (session, before) = (&mut *tls.borrow_mut(), input.len());
        loop {
            let has_finished = session.decrypt(input)?;
            if has_finished || input.len() > before {
                return Poll::Ready(Ok(input.len() - before));
            }
            // TLS answers some records by itself. A peer that leaves those unread is not heard.
            if !session.outgoing.is_empty() {
                ready!(self.stream.poll_send(cx, &mut session.outgoing))?;
            }
            if ready!(self.stream.poll_receive(cx, &mut session.incoming))? == 0 {
                return Poll::Ready(Ok(0));
            }
        }
    }

    #[inline]
    fn poll_send(&self, cx: &mut Context<'_>, output: &mut Vec<u8>) -> Poll<io::Result<()>> {
        let Some(tls) = &self.tls else { return self.stream.poll_send(cx, output) };
        let session = &mut *tls.borrow_mut();
        ready!(self.stream.poll_send(cx, &mut Vec::new()))?;
        session.encrypt(output)?;
        self.stream.poll_send(cx, &mut session.outgoing)
    }
}
