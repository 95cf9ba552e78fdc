//! Statements and their rows, and the two-way copy that carries a replication stream.

use std::{io, time::Duration};

use bytes::{Bytes, BytesMut};
use esker_client::{Error, ErrorCode, Result};
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::{
    backend::{ErrorResponseBody, Header, Message},
    frontend,
};
use serde::de::DeserializeOwned;

use super::socket::Socket;

const READ_BYTES: usize = 64 << 10;
/// The one message that `postgres-protocol` does not know.
const COPY_BOTH_TAG: u8 = b'W';

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Sql,
    /// It takes replication commands too.
    Replication,
}

/// After an error it may be in the middle of a reply, and is of no more use.
pub struct Connection {
    pub(super) socket: Socket,
    input: BytesMut,
    scratch: Box<[u8]>,
}

impl Connection {
    pub(super) fn new(socket: Socket) -> Self {
        Self { socket, input: BytesMut::new(), scratch: vec![0; READ_BYTES].into() }
    }

    pub fn execute(&mut self, sql: &str) -> Result<()> {
        self.for_each_row(sql, |_| Ok(()))
    }

    /// The server refuses more than one statement, so `sql` may hold a user's text.
    pub fn execute_one(&mut self, sql: &str) -> Result<()> {
        self.send(|out| {
            frontend::parse("", sql, [], out)?;
            let no_value = |(), _: &mut BytesMut| Ok(postgres_protocol::IsNull::Yes);
            frontend::bind("", "", [], [], no_value, [], out)
                .map_err(|_| io::ErrorKind::InvalidInput)?;
            frontend::execute("", 0, out)?;
            frontend::sync(out);
            Ok(())
        })?;
        self.take_rows(|_| Ok(()))
    }

    /// Each row of a query as a struct with the names of its columns.
    pub fn select<T: DeserializeOwned>(&mut self, query: &str) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each_row(&format!("SELECT to_json(it) FROM ({query}) it"), |row| {
            let json = row.first().and_then(Option::as_deref).unwrap_or_default();
            serde_json::from_slice(json).map(|row| rows.push(row)).map_err(malformed)
        })?;
        Ok(rows)
    }

    /// The first column of each row in which it is not null.
    pub fn texts(&mut self, query: &str) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        self.for_each_row(query, |row| {
            let first = row.first().and_then(Option::as_deref);
            texts.extend(first.map(|it| String::from_utf8_lossy(it).into_owned()));
            Ok(())
        })?;
        Ok(texts)
    }

    /// The rows are handed on as they come, so there may be any number.
    pub fn for_each_row(
        &mut self,
        sql: &str,
        visit: impl FnMut(Vec<Option<Bytes>>) -> Result<()>,
    ) -> Result<()> {
        self.send(|out| frontend::query(sql, out))?;
        self.take_rows(visit)
    }

    pub fn begin_copy(&mut self, command: &str) -> Result<()> {
        self.send(|out| frontend::query(command, out))
    }

    /// `None` if nothing has come within `limit`.
    pub fn receive_data(&mut self, limit: Duration) -> Result<Option<Bytes>> {
        loop {
            match self.receive_within(Some(limit))? {
                None => return Ok(None),
                Some(Message::CopyData(data)) => return Ok(Some(data.into_bytes())),
                Some(Message::CopyDone | Message::CommandComplete(_)) => {
                    return Err(ErrorCode::Unavailable.with("PostgreSQL has ended the stream"));
                }
                Some(_) => {}
            }
        }
    }

    /// Returns when the server has taken all that was sent, and let go of the slot.
    pub fn end_copy(&mut self) -> Result<()> {
        self.send(|out| {
            frontend::copy_done(out);
            Ok(())
        })?;
        self.take_rows(|_| Ok(()))
    }

    pub fn send_data(&mut self, data: &[u8]) -> Result<()> {
        self.send(|out| frontend::CopyData::new(data).map(|message| message.write(out)))
    }

    pub(super) fn send(
        &mut self,
        fill: impl FnOnce(&mut BytesMut) -> io::Result<()>,
    ) -> Result<()> {
        let mut out = BytesMut::new();
        fill(&mut out).map_err(|cause| ErrorCode::InvalidArgument.with(cause.to_string()))?;
        self.socket.write(&out).map_err(|error| error.context("PostgreSQL"))
    }

    pub(super) fn receive(&mut self) -> Result<Message> {
        Ok(self.receive_within(None)?.expect("it has waited without a limit"))
    }

    pub(super) fn take_rows(
        &mut self,
        mut visit: impl FnMut(Vec<Option<Bytes>>) -> Result<()>,
    ) -> Result<()> {
        loop {
            match self.receive()? {
                Message::ReadyForQuery(_) => return Ok(()),
                Message::DataRow(row) => {
                    let cells =
                        row.ranges().map(|it| Ok(it.map(|it| row.buffer_bytes().slice(it))));
                    visit(cells.collect().map_err(malformed)?)?;
                }
                _ => {}
            }
        }
    }

    fn receive_within(&mut self, limit: Option<Duration>) -> Result<Option<Message>> {
        loop {
            let header = Header::parse(&self.input).map_err(malformed)?;
            match header.filter(|it| self.input.len() > it.len() as usize) {
                Some(it) if it.tag() == COPY_BOTH_TAG => {
                    _ = self.input.split_to(it.len() as usize + 1)
                }
                Some(_) => match Message::parse(&mut self.input).map_err(malformed)? {
                    Some(Message::ErrorResponse(body)) => return Err(refusal(&body)),
                    Some(Message::NoticeResponse(_) | Message::ParameterStatus(_)) => {}
                    message => return Ok(message),
                },
                None => match self.socket.read(&mut self.scratch, limit) {
                    Ok(Some(count)) => self.input.extend_from_slice(&self.scratch[..count]),
                    Ok(None) => return Ok(None),
                    Err(error) => return Err(error.context("PostgreSQL")),
                },
            }
        }
    }
}

/// The goodbye keeps the server from logging a lost connection.
impl Drop for Connection {
    fn drop(&mut self) {
        let mut out = BytesMut::new();
        frontend::terminate(&mut out);
        let _ = self.socket.write(&out);
    }
}

pub fn malformed(cause: impl ToString) -> Error {
    ErrorCode::MalformedFrame.with(cause.to_string()).context("PostgreSQL's reply")
}

fn refusal(body: &ErrorResponseBody) -> Error {
    let field = |kind: u8| {
        let found = body.fields().find(|field| Ok(field.type_() == kind)).ok().flatten();
        found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned())
    };
    let code = match field(b'C').unwrap_or_default().as_bytes() {
        [b'2', b'8', ..] => ErrorCode::Unauthenticated,
        b"42501" => ErrorCode::PermissionDenied,
        b"55006" => ErrorCode::InUse,
        // A lost connection, a deadlock, a want of resources, a shutdown, or a lock's timeout.
        [b'0', b'8', ..] | [b'4', b'0', ..] | [b'5', b'3' | b'7', ..] | b"55P03" => {
            ErrorCode::Unavailable
        }
        _ => ErrorCode::InvalidArgument,
    };
    let parts = Vec::from_iter([b'M', b'D', b'H'].into_iter().filter_map(field));
    code.with(parts.join("; ")).context("PostgreSQL")
}
