//! What calls return, and how each is taken from its reply.

use std::collections::BTreeMap;

use esker_model::{
    ChangePage, CollectionId, Crdt, Details, DiffPage, Error, ErrorCode, Facets, HistoryPage,
    Result, Summary, Timestamp, Vector, bundle,
};
use esker_proto::Reply;
use serde::de::DeserializeOwned;

/// A batch is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ack {
    /// The first snapshot that shows the batch, and the version of every document that it put.
    pub commit_ts: Timestamp,
    /// Whether the batch repeated one that was already stored.
    pub duplicate: bool,
    /// How many documents its deletes by filter removed, if it has any.
    pub deleted: Option<u64>,
}

/// A document as one snapshot shows it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    pub key: Vec<u8>,
    /// The document's version.
    pub commit_ts: Timestamp,
    pub body: Vec<u8>,
    pub expires_at: Option<Timestamp>,
    /// If it has one, and the read [asked](crate::Read::with_vector).
    pub vector: Option<Vec<f32>>,
    /// Its named vectors, likewise.
    pub vectors: BTreeMap<String, Vector>,
    /// In a search. Higher is better.
    pub score: Option<f32>,
    /// Highlights, and whatever else a search tells of it.
    pub details: Option<Box<Details>>,
    /// Of a CRDT key, if the read [asked](crate::Read::with_state).
    pub state: Option<Crdt>,
}

impl Row {
    #[doc(hidden)]
    pub fn bundle(&self) -> Option<Vec<u8>> {
        bundle::join(self.vector.as_deref(), &self.vectors).expect("they came from a bundle")
    }
}

/// The answer to a get of several keys.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Lookup {
    pub snapshot: Timestamp,
    /// One entry a key, in the order asked.
    pub rows: Vec<Option<Row>>,
    /// The collection has fields, and so its bodies are meant as JSON.
    pub has_fields: bool,
}

/// Part of a scan or a search.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page {
    pub snapshot: Timestamp,
    pub rows: Vec<Row>,
    /// For [`Scan::continuation`](crate::Scan::continuation). The last page has none.
    pub continuation: Option<Vec<u8>>,
    pub facets: Facets,
    pub summary: Summary,
    /// The collection has fields, and so its bodies are meant as JSON.
    pub has_fields: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    pub snapshot: Timestamp,
    pub count: u64,
}

/// Turns a reply that is not an error into what the call returns.
pub(crate) type Decode<T> = fn(Reply<'_>) -> Result<T>;

pub(crate) struct Greeting {
    pub time: Timestamp,
    pub collection: Option<CollectionId>,
    pub membership: Option<esker_model::Membership>,
}

pub(crate) fn hello(reply: Reply<'_>) -> Result<Greeting> {
    let Reply::Hello { version, time, collection, membership, .. } = reply else {
        return Err(expected("a handshake"));
    };
    if version != esker_proto::VERSION {
        let message = format!("the daemon chose protocol version {version}, which was not offered");
        return Err(ErrorCode::UnsupportedFormat.with(message));
    }
    Ok(Greeting { time, collection, membership })
}

pub(crate) fn done(reply: Reply<'_>) -> Result<()> {
    if reply == Reply::Done { Ok(()) } else { Err(expected("a confirmation")) }
}

pub(crate) fn ack(reply: Reply<'_>) -> Result<Ack> {
    let Reply::Ack(ack) = reply else { return Err(expected("an acknowledgement")) };
    Ok(Ack { commit_ts: ack.commit_ts, duplicate: ack.duplicate, deleted: ack.deleted })
}

pub(crate) fn row(reply: Reply<'_>) -> Result<Option<Row>> {
    match reply {
        Reply::Rows { rows, .. } if rows.len() == 1 => rows[0].map(own).transpose(),
        _ => Err(expected("one row")),
    }
}

pub(crate) fn lookup(reply: Reply<'_>) -> Result<Lookup> {
    let Reply::Rows { snapshot, rows, extras, .. } = reply else { return Err(expected("rows")) };
    Ok(Lookup {
        snapshot,
        rows: rows.into_iter().map(|row| row.map(own).transpose()).collect::<Result<_>>()?,
        has_fields: extras.has_fields,
    })
}

pub(crate) fn page(reply: Reply<'_>) -> Result<Page> {
    let Reply::Rows { snapshot, rows, continuation, extras } = reply else {
        return Err(expected("a page"));
    };
    let mut rows = rows.into_iter().flatten().map(own).collect::<Result<Vec<_>>>()?;
    rows.iter_mut()
        .zip(extra::<Vec<_>>(extras.details)?)
        .for_each(|(row, details)| row.details = Some(details));
    let (facets, summary) = (extra(extras.facets)?, extra(extras.summary)?);
    let continuation = continuation.map(<[u8]>::to_vec);
    Ok(Page { snapshot, rows, continuation, facets, summary, has_fields: extras.has_fields })
}

fn extra<T: DeserializeOwned + Default>(json: Option<&[u8]>) -> Result<T> {
    json.map_or_else(|| Ok(T::default()), |json| report(Reply::Json(json)))
}

pub(crate) fn count(reply: Reply<'_>) -> Result<Count> {
    let Reply::Count { snapshot, count } = reply else { return Err(expected("a count")) };
    Ok(Count { snapshot, count })
}

pub(crate) fn history(reply: Reply<'_>) -> Result<HistoryPage> {
    if let Reply::History(page) = reply { Ok(page) } else { Err(expected("a history")) }
}

pub(crate) fn changes(reply: Reply<'_>) -> Result<ChangePage> {
    if let Reply::Changes(page) = reply { Ok(page) } else { Err(expected("a page of changes")) }
}

pub(crate) fn diff(reply: Reply<'_>) -> Result<DiffPage> {
    if let Reply::Diff(page) = reply { Ok(page) } else { Err(expected("a page of differences")) }
}

pub(crate) fn report<T: DeserializeOwned>(reply: Reply<'_>) -> Result<T> {
    let Reply::Json(json) = reply else { return Err(expected("a report")) };
    serde_json::from_slice(json).map_err(|cause| expected(&format!("the report expected: {cause}")))
}

fn own(row: esker_proto::Row<'_>) -> Result<Row> {
    let esker_proto::Row { key, commit_ts, body, expires_at, vector, vectors, score, state } = row;
    let vectors = vectors.map(|it| bundle::decode(it).1).unwrap_or_default();
    let state = state.map(|json| report(Reply::Json(json))).transpose()?;
    let vector = vector.map(|bytes| esker_model::vector::numbers(bytes).collect());
    Ok(Row {
        details: None,
        key: key.to_vec(),
        commit_ts,
        body: body.to_vec(),
        expires_at,
        vector,
        vectors,
        score,
        state,
    })
}

fn expected(what: &str) -> Error {
    ErrorCode::MalformedFrame.with(format!("the daemon's reply is not {what}"))
}
