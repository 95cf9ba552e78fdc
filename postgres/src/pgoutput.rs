//! The messages of a logical replication stream, in version 1 of `pgoutput`. In that version the
//! server sends each transaction whole, once it has committed, and in the order of the commits.

use bytes::{Buf, BufMut, Bytes, TryGetError};
use esker_client::{Result, Timestamp};
use esker_model::Lsn;

use crate::wire::malformed;

/// PostgreSQL counts microseconds from the year 2000.
const EPOCH_MICROS: u64 = 946_684_800_000_000;

#[derive(Clone, PartialEq)]
pub enum Cell {
    Null,
    Text(Bytes),
    /// A large value that an update left alone, or a column outside the replica identity.
    Unknown,
}

impl From<Option<Bytes>> for Cell {
    fn from(text: Option<Bytes>) -> Self {
        text.map_or(Self::Null, Self::Text)
    }
}

impl Cell {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + if let Self::Text(text) = self { text.len() } else { 0 }
    }
}

pub enum Event {
    /// Every commit that starts before `through` has been sent, unless one is under way.
    Keepalive {
        through: Lsn,
        wants_reply: bool,
    },
    /// `commit` is where the transaction's commit record starts.
    Begin {
        commit: Lsn,
        xid: u32,
    },
    Commit {
        end: Lsn,
        time: Timestamp,
    },
    /// It comes before a relation's first change, and again after anything may have altered it.
    Relation(Relation),
    Change {
        relation: u32,
        change: Change,
    },
    Truncate(Vec<u32>),
    Other,
}

/// An insert has no `old`, and a delete no `new`.
pub struct Change {
    pub is_insert: bool,
    /// An update has it only if the replica identity has changed, or is the whole row.
    pub old: Option<Vec<Cell>>,
    pub new: Option<Vec<Cell>>,
}

pub struct Relation {
    pub oid: u32,
    pub columns: Vec<RelationColumn>,
}

pub struct RelationColumn {
    pub name: String,
    pub type_oid: u32,
    pub is_identity: bool,
}

impl Event {
    pub fn parse(data: Bytes) -> Result<Self> {
        event(data).map_err(|_| malformed("a message of the stream is not of pgoutput's version 1"))
    }
}

/// Lets the server forget the commits before `durable`.
pub fn feedback(durable: Lsn, wants_reply: bool) -> Vec<u8> {
    let mut message = vec![b'r'];
    [durable.0; 3]
        .into_iter()
        .for_each(|written_flushed_applied| message.put_u64(written_flushed_applied));
    message.put_u64(0);
    message.put_u8(wants_reply.into());
    message
}

struct Malformed;

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self
    }
}

fn event(mut data: Bytes) -> Result<Event, Malformed> {
    let data = &mut data;
    if data.try_get_u8()? == b'k' {
        let (through, _time) = (Lsn(data.try_get_u64()?), data.try_get_u64()?);
        return Ok(Event::Keepalive { through, wants_reply: data.try_get_u8()? == 1 });
    }
    let _start_end_and_time = take(data, 24)?;
    Ok(match data.try_get_u8()? {
        b'B' => {
            let (commit, _time) = (Lsn(data.try_get_u64()?), data.try_get_u64()?);
            Event::Begin { commit, xid: data.try_get_u32()? }
        }
        b'C' => {
            let (_flags_and_start, end) = (take(data, 9)?, Lsn(data.try_get_u64()?));
            let micros = EPOCH_MICROS.saturating_add_signed(data.try_get_i64()?);
            Event::Commit { end, time: Timestamp(micros.saturating_mul(1000)) }
        }
        b'R' => Event::Relation(relation(data)?),
        kind @ (b'I' | b'U' | b'D') => {
            let relation = data.try_get_u32()?;
            let mut change = Change { is_insert: kind == b'I', old: None, new: None };
            while let Ok(which) = data.try_get_u8() {
                let row = (0..data.try_get_u16()?).map(|_| cell(data)).collect::<Result<_, _>>()?;
                *(if which == b'N' { &mut change.new } else { &mut change.old }) = Some(row);
            }
            Event::Change { relation, change }
        }
        b'T' => {
            let (count, _options) = (data.try_get_u32()?, data.try_get_u8()?);
            Event::Truncate((0..count).map(|_| data.try_get_u32()).collect::<Result<_, _>>()?)
        }
        b'O' | b'Y' => Event::Other,
        _ => return Err(Malformed),
    })
}

fn relation(data: &mut Bytes) -> Result<Relation, Malformed> {
    let (oid, _schema, _name) = (data.try_get_u32()?, string(data)?, string(data)?);
    let (_identity, count) = (data.try_get_u8()?, data.try_get_u16()?);
    let column = |_| {
        let (is_identity, name) = (data.try_get_u8()? & 1 == 1, string(data)?);
        let (type_oid, _modifier) = (data.try_get_u32()?, data.try_get_u32()?);
        Ok(RelationColumn { name, type_oid, is_identity })
    };
    Ok(Relation { oid, columns: (0..count).map(column).collect::<Result<_, Malformed>>()? })
}

fn cell(data: &mut Bytes) -> Result<Cell, Malformed> {
    match data.try_get_u8()? {
        b'n' => Ok(Cell::Null),
        b'u' => Ok(Cell::Unknown),
        b't' => {
            let length = data.try_get_u32()?;
            take(data, length as usize).map(Cell::Text)
        }
        _ => Err(Malformed),
    }
}

fn string(data: &mut Bytes) -> Result<String, Malformed> {
    let length = data.iter().position(|&byte| byte == 0).ok_or(Malformed)?;
    Ok(String::from_utf8_lossy(&data.split_to(length + 1)[..length]).into_owned())
}

fn take(data: &mut Bytes, length: usize) -> Result<Bytes, Malformed> {
    (length <= data.len()).then(|| data.split_to(length)).ok_or(Malformed)
}
