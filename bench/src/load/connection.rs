//! One client's socket, buffers and unanswered requests.

use std::{
    net::TcpStream,
    os::{fd::OwnedFd, unix::net::UnixStream},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use esker_client::Address;
use esker_model::Timestamp;
use rustix::{
    buffer::spare_capacity,
    event::epoll::{self, EventData, EventFlags},
    io::{Errno, ioctl_fionbio, read},
    net::{
        SendFlags, send,
        sockopt::{Timeout, set_socket_timeout},
    },
};
use slab::Slab;

use super::dialect::{Answer, Dialect};

const READ_BYTES: usize = 64 << 10;
/// A server that answers nothing for this long has hung.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Ask {
    Put,
    Get,
    /// One operation, whose put is sent when its get has been answered.
    GetThenPut,
    /// Of so many rows.
    Scan(u32),
}

#[derive(Clone, Copy)]
pub struct Sent {
    pub ask: Ask,
    pub number: u32,
    pub due: Duration,
}

pub struct Connection {
    socket: OwnedFd,
    dialect: Dialect,
    input: Vec<u8>,
    output: Vec<u8>,
    unanswered: Slab<Sent>,
}

impl Connection {
    /// Connects, shakes hands, and has `poller` report the socket as `token`.
    pub fn open(
        address: &Address,
        dialect: Dialect,
        poller: &OwnedFd,
        token: usize,
    ) -> Result<Self> {
        let socket: OwnedFd = match address {
            Address::Unix(path) => UnixStream::connect(path)?.into(),
            other => {
                let stream = TcpStream::connect(other.to_string())?;
                stream.set_nodelay(true)?;
                stream.into()
            }
        };
        set_socket_timeout(&socket, Timeout::Recv, Some(PATIENCE))?;
        let (input, output, unanswered) = Default::default();
        let mut connection = Self { socket, dialect, input, output, unanswered };
        connection.shake_hands()?;
        ioctl_fionbio(&connection.socket, true)?;
        epoll::add(poller, &connection.socket, EventData::new_u64(token as u64), EventFlags::IN)?;
        Ok(connection)
    }

    fn shake_hands(&mut self) -> Result<()> {
        let slot = self.unanswered.insert(Sent { ask: Ask::Get, number: 0, due: Duration::ZERO });
        self.dialect.hello(slot, &mut self.output)?;
        self.send()?;
        while self.in_flight() > 0 {
            ensure!(self.receive()? > 0, "the handshake got no answer");
            self.take_answers(|_, _| Ok(()))?;
        }
        Ok(())
    }

    pub fn in_flight(&self) -> usize {
        self.unanswered.len()
    }

    pub fn put(&mut self, sent: Sent, key: &[u8], body: &[u8]) -> Result<()> {
        self.dialect.put(self.unanswered.insert(sent), key, body, &mut self.output)
    }

    pub fn get(&mut self, sent: Sent, key: &[u8], as_of: Option<Timestamp>) -> Result<()> {
        self.dialect.get(self.unanswered.insert(sent), key, as_of, &mut self.output)
    }

    pub fn scan(&mut self, sent: Sent, from: &[u8], rows: u32) -> Result<()> {
        self.dialect.scan(self.unanswered.insert(sent), from, rows, &mut self.output)
    }

    /// Sends what the socket takes, and says whether any is left.
    pub fn send(&mut self) -> Result<bool> {
        if !self.output.is_empty() {
            match send(&self.socket, &self.output, SendFlags::NOSIGNAL) {
                Ok(taken) => drop(self.output.drain(..taken)),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(error) => return Err(error).context("cannot send to the server"),
            }
        }
        Ok(!self.output.is_empty())
    }

    /// Says how many bytes came.
    pub fn receive(&mut self) -> Result<usize> {
        self.input.reserve(READ_BYTES);
        match read(&self.socket, spare_capacity(&mut self.input)) {
            Ok(0) => bail!("the server closed the connection"),
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            other => other.context("cannot read from the server"),
        }
    }

    pub fn take_answers(
        &mut self,
        mut take: impl FnMut(Sent, Answer<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut rest = &self.input[..];
        while let Some((slot, answer)) = self.dialect.next_answer(&mut rest)? {
            take(self.unanswered.try_remove(slot).context("an answer fits no request")?, answer)?;
        }
        let used = self.input.len() - rest.len();
        self.input.drain(..used);
        Ok(())
    }
}
