//! Replies, and their spelling on the wire. A client skips reply fields that it does not know.

use esker_model::{
    Ack, ChangePage, CollectionId, DiffPage, Error, ErrorCode, HistoryPage, Membership, Result,
    Timestamp,
};
use serde::Serialize;
use smallvec::SmallVec;

use crate::{
    field::{Field, PutField, malformed, required},
    frame::{Frame, OpenFrame},
    past::pages,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Reply<'a> {
    Error(Error),
    Hello {
        version: u64,
        server: &'a str,
        /// The daemon's wall clock.
        time: Timestamp,
        /// What the handshake's name points to.
        collection: Option<CollectionId>,
        /// With a shared store.
        membership: Option<Membership>,
    },
    Done,
    Ack(Ack),
    /// For a get, one entry a key, in the order asked. For a scan, no entry is `None`.
    Rows {
        snapshot: Timestamp,
        rows: SmallVec<[Option<Row<'a>>; 1]>,
        continuation: Option<&'a [u8]>,
        extras: Extras<'a>,
    },
    Count {
        snapshot: Timestamp,
        count: u64,
    },
    /// The answer to an administrative request.
    Json(&'a [u8]),
    History(HistoryPage),
    Changes(ChangePage),
    Diff(DiffPage),
}

/// What a read tells beside its rows. The bytes are JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extras<'a> {
    pub facets: Option<&'a [u8]>,
    pub summary: Option<&'a [u8]>,
    /// A list, with an entry for each row.
    pub details: Option<&'a [u8]>,
    /// The collection has fields, and so its bodies are meant as JSON.
    pub has_fields: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Row<'a> {
    pub key: &'a [u8],
    pub commit_ts: Timestamp,
    pub body: &'a [u8],
    pub expires_at: Option<Timestamp>,
    /// Little-endian floats.
    pub vector: Option<&'a [u8]>,
    /// The named vectors, as a bundle.
    pub vectors: Option<&'a [u8]>,
    pub score: Option<f32>,
    /// Of a CRDT, as JSON.
    pub state: Option<&'a [u8]>,
}

mod kind {
    pub const ERROR: u8 = 0x80;
    pub const HELLO: u8 = 0x81;
    pub const DONE: u8 = 0x82;
    pub const ACK: u8 = 0x83;
    pub const ROWS: u8 = 0x84;
    pub const COUNT: u8 = 0x85;
    pub const JSON: u8 = 0x86;
    pub const HISTORY: u8 = 0x87;
    pub const CHANGES: u8 = 0x88;
    pub const DIFF: u8 = 0x89;
}

mod tag {
    pub const CODE: u8 = 0x01;
    pub const MESSAGE: u8 = 0x02;
    pub const RETRYABLE: u8 = 0x03;
    pub const VERSION: u8 = 0x04;
    pub const SERVER: u8 = 0x05;
    pub const SNAPSHOT: u8 = 0x06;
    pub const CONTINUATION: u8 = 0x07;
    pub const COUNT: u8 = 0x08;
    pub const JSON: u8 = 0x09;
    pub const DUPLICATE: u8 = 0x0A;
    pub const FACETS: u8 = 0x0B;
    pub const TIME: u8 = 0x0C;
    pub const COLLECTION: u8 = 0x0D;
    pub const SUMMARY: u8 = 0x0E;
    pub const DETAILS: u8 = 0x0F;
    pub const ROLE: u8 = 0x6A;
    pub const WRITER_EPOCH: u8 = 0x6B;
    pub const IS_CUT_OFF: u8 = 0x6C;
    pub const WRITER: u8 = 0x6D;

    pub const ROW: u8 = 0x10;
    pub const ABSENT: u8 = 0x11;
    pub const HAS_FIELDS: u8 = 0x12;
    // Among rows, these belong to the row before them.
    pub const COMMIT_TS: u8 = 0x20;
    pub const BODY: u8 = 0x21;
    pub const EXPIRES_AT: u8 = 0x22;
    pub const VECTOR: u8 = 0x23;
    pub const SCORE: u8 = 0x24;
    pub const STATE: u8 = 0x25;
    pub const VECTORS: u8 = 0x26;
}

impl<'a> Reply<'a> {
    /// Appends the reply to `out`. One too long for a frame is replaced by the error that says so.
    pub fn encode(&self, id: u32, out: &mut Vec<u8>) {
        if let Err(too_long) = self.try_encode(id, out) {
            Reply::Error(too_long).encode(id, out);
        }
    }

    pub fn encode_json(report: &impl Serialize, id: u32, out: &mut Vec<u8>) {
        let json = serde_json::to_vec(report).expect("reports have only string keys");
        Reply::Json(&json).encode(id, out);
    }

    fn try_encode(&self, id: u32, out: &mut Vec<u8>) -> Result<()> {
        let frame;
        match self {
            Self::Error(error) => {
                frame = OpenFrame::begin(out, id, kind::ERROR);
                frame.out.put_bytes(tag::CODE, error.code().name().as_bytes());
                frame.out.put_bytes(tag::MESSAGE, error.message().as_bytes());
                frame.out.put_uint(tag::RETRYABLE, error.code().is_retryable().into());
            }
            Self::Hello { version, server, time, collection, membership } => {
                frame = OpenFrame::begin(out, id, kind::HELLO);
                frame.out.put_uint(tag::VERSION, *version);
                frame.out.put_bytes(tag::SERVER, server.as_bytes());
                frame.out.put_uint(tag::TIME, time.0);
                if let Some(id) = collection {
                    frame.out.put_bytes(tag::COLLECTION, id.to_string().as_bytes());
                }
                if let Some(Membership { role, epoch, is_cut_off, writer }) = membership {
                    frame.out.put_bytes(tag::ROLE, role.name().as_bytes());
                    frame.out.put_uint(tag::WRITER_EPOCH, *epoch);
                    frame.out.put_flag(tag::IS_CUT_OFF, *is_cut_off);
                    writer.iter().for_each(|it| frame.out.put_bytes(tag::WRITER, it.as_bytes()));
                }
            }
            Self::Done => frame = OpenFrame::begin(out, id, kind::DONE),
            Self::Ack(ack) => {
                frame = OpenFrame::begin(out, id, kind::ACK);
                frame.out.put_uint(tag::COMMIT_TS, ack.commit_ts.0);
                if ack.duplicate {
                    frame.out.put_uint(tag::DUPLICATE, 1);
                }
                ack.deleted.iter().for_each(|&count| frame.out.put_uint(tag::COUNT, count));
            }
            Self::Rows { snapshot, rows, continuation, extras } => {
                let mut writer = RowsWriter::begin(out, id, *snapshot);
                rows.iter().try_for_each(|row| writer.push(*row))?;
                return writer.finish(*continuation, *extras);
            }
            Self::Count { snapshot, count } => {
                frame = OpenFrame::begin(out, id, kind::COUNT);
                frame.out.put_uint(tag::SNAPSHOT, snapshot.0);
                frame.out.put_uint(tag::COUNT, *count);
            }
            Self::Json(json) => {
                frame = OpenFrame::begin(out, id, kind::JSON);
                frame.out.put_bytes(tag::JSON, json);
            }
            Self::History(page) => {
                frame = OpenFrame::begin(out, id, kind::HISTORY);
                pages::put_history(frame.out, page);
            }
            Self::Changes(page) => {
                frame = OpenFrame::begin(out, id, kind::CHANGES);
                pages::put_changes(frame.out, page);
            }
            Self::Diff(page) => {
                frame = OpenFrame::begin(out, id, kind::DIFF);
                pages::put_diff(frame.out, page);
            }
        }
        frame.finish()
    }

    /// The code of a reply that is an error, without decoding any other.
    #[inline]
    pub fn error_code(frame: Frame<'_>) -> Option<ErrorCode> {
        let frame = Some(frame).filter(|frame| frame.kind() == kind::ERROR)?;
        ErrorCode::from_name(find(frame, tag::CODE).ok()??.text().ok()?)
    }

    /// Fails only if the frame is not a reply. A refusal by the daemon is [`Reply::Error`].
    #[inline]
    pub fn decode(frame: Frame<'a>) -> Result<Self> {
        let field = |tag, name| required(find(frame, tag)?, name);
        Ok(match frame.kind() {
            kind::ROWS => decode_rows(frame)?,
            kind::ACK => Self::Ack(Ack {
                commit_ts: Timestamp(field(tag::COMMIT_TS, "commit_ts")?.uint()?),
                duplicate: find(frame, tag::DUPLICATE)?.map_or(Ok(0), Field::uint)? != 0,
                deleted: find(frame, tag::COUNT)?.map(Field::uint).transpose()?,
            }),
            kind::ERROR => {
                let name = field(tag::CODE, "code")?.text()?;
                let message = field(tag::MESSAGE, "message")?.text()?;
                Self::Error(match ErrorCode::from_name(name) {
                    Some(code) => code.with(message),
                    None => ErrorCode::Unknown.with(message).context(name),
                })
            }
            kind::HELLO => Self::Hello {
                version: field(tag::VERSION, "version")?.uint()?,
                server: field(tag::SERVER, "server")?.text()?,
                time: Timestamp(find(frame, tag::TIME)?.map_or(Ok(0), Field::uint)?),
                collection: find(frame, tag::COLLECTION)?
                    .map(|id| id.text()?.parse())
                    .transpose()?,
                membership: match find(frame, tag::ROLE)? {
                    Some(role) => Some(Membership {
                        role: role.text()?.parse()?,
                        epoch: field(tag::WRITER_EPOCH, "epoch")?.uint()?,
                        is_cut_off: find(frame, tag::IS_CUT_OFF)?.map_or(Ok(0), Field::uint)? != 0,
                        writer: find(frame, tag::WRITER)?
                            .map(|it| it.text().map(str::to_owned))
                            .transpose()?,
                    }),
                    None => None,
                },
            },
            kind::DONE => Self::Done,
            kind::COUNT => Self::Count {
                snapshot: Timestamp(field(tag::SNAPSHOT, "snapshot")?.uint()?),
                count: field(tag::COUNT, "count")?.uint()?,
            },
            kind::JSON => Self::Json(field(tag::JSON, "json")?.bytes),
            kind::HISTORY => Self::History(pages::take_history(frame.fields())?),
            kind::CHANGES => Self::Changes(pages::take_changes(frame.fields())?),
            kind::DIFF => Self::Diff(pages::take_diff(frame.fields())?),
            other => return Err(malformed(format!("{other:#04x} is not a kind of reply"))),
        })
    }
}

#[inline]
fn find(frame: Frame<'_>, tag: u8) -> Result<Option<Field<'_>>> {
    let mut fields = frame.fields();
    while let Some(field) = fields.next()? {
        if field.tag == tag {
            return Ok(Some(field));
        }
    }
    Ok(None)
}

#[inline]
fn decode_rows(frame: Frame<'_>) -> Result<Reply<'_>> {
    let (mut snapshot, mut continuation, mut extras) = (None, None, Extras::default());
    let mut rows = SmallVec::<[Option<Row<'_>>; 1]>::new();
    let mut fields = frame.fields();
    while let Some(field) = fields.next()? {
        let row = rows.last_mut().and_then(Option::as_mut);
        match field.tag {
            tag::SNAPSHOT => snapshot = Some(Timestamp(field.uint()?)),
            tag::CONTINUATION => continuation = Some(field.bytes),
            tag::ABSENT => rows.push(None),
            tag::FACETS => extras.facets = Some(field.bytes),
            tag::SUMMARY => extras.summary = Some(field.bytes),
            tag::DETAILS => extras.details = Some(field.bytes),
            tag::HAS_FIELDS => extras.has_fields = field.uint()? != 0,
            tag::ROW => rows.push(Some(Row { key: field.bytes, ..Row::default() })),
            tag::VECTOR => required(row, "row")?.vector = Some(field.bytes),
            tag::VECTORS => required(row, "row")?.vectors = Some(field.bytes),
            tag::STATE => required(row, "row")?.state = Some(field.bytes),
            tag::SCORE => required(row, "row")?.score = Some(f32::from_bits(field.uint()? as u32)),
            tag::COMMIT_TS => required(row, "row")?.commit_ts = Timestamp(field.uint()?),
            tag::BODY => required(row, "row")?.body = field.bytes,
            tag::EXPIRES_AT => required(row, "row")?.expires_at = Some(Timestamp(field.uint()?)),
            _ => {}
        }
    }
    Ok(Reply::Rows { snapshot: required(snapshot, "snapshot")?, rows, continuation, extras })
}

/// Writes a [`Reply::Rows`] straight from storage into the output. Dropped unfinished, it leaves
/// the output as it found it.
pub struct RowsWriter<'a>(OpenFrame<'a>);

impl<'a> RowsWriter<'a> {
    #[inline]
    pub fn begin(out: &'a mut Vec<u8>, id: u32, snapshot: Timestamp) -> Self {
        let frame = OpenFrame::begin(out, id, kind::ROWS);
        frame.out.put_uint(tag::SNAPSHOT, snapshot.0);
        Self(frame)
    }

    #[inline]
    pub fn push(&mut self, row: Option<Row<'_>>) -> Result<()> {
        let out = &mut *self.0.out;
        match row {
            None => out.put_bytes(tag::ABSENT, &[]),
            Some(row) => {
                out.put_bytes(tag::ROW, row.key);
                out.put_uint(tag::COMMIT_TS, row.commit_ts.0);
                out.put_bytes(tag::BODY, row.body);
                if let Some(at) = row.expires_at {
                    out.put_uint(tag::EXPIRES_AT, at.0);
                }
                row.vector.iter().for_each(|vector| out.put_bytes(tag::VECTOR, vector));
                row.vectors.iter().for_each(|vectors| out.put_bytes(tag::VECTORS, vectors));
                row.state.iter().for_each(|state| out.put_bytes(tag::STATE, state));
                row.score.iter().for_each(|score| out.put_bytes(tag::SCORE, &score.to_le_bytes()));
            }
        }
        self.0.check_length()
    }

    #[inline]
    pub fn finish(self, continuation: Option<&[u8]>, extras: Extras<'_>) -> Result<()> {
        extras.facets.iter().for_each(|json| self.0.out.put_bytes(tag::FACETS, json));
        extras.summary.iter().for_each(|json| self.0.out.put_bytes(tag::SUMMARY, json));
        extras.details.iter().for_each(|json| self.0.out.put_bytes(tag::DETAILS, json));
        self.0.out.put_flag(tag::HAS_FIELDS, extras.has_fields);
        if let Some(token) = continuation {
            self.0.out.put_bytes(tag::CONTINUATION, token);
        }
        self.0.finish()
    }
}
