//! One document, by the key in the path.

use esker_client::{Ack, Batch, ErrorCode, Read, Timestamp, limits::MAX_FRAME_BYTES};
use esker_json::{
    AckJson, ProjectionJson, ProvenanceJson, RowFormat, RowJson, SnapshotJson, WaitJson, invalid,
    keyed_op_schema, parse_keyed_op, printable,
};
use hyper::{
    Method, StatusCode,
    header::{CONTENT_SECURITY_POLICY, ETAG},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    key::KeySpelling,
    preconditions::{self, Preconditions, entity_tag},
    rows,
};
use crate::{
    call::Call,
    failure::{Failure, Outcome},
    reply::{self, JSON, With},
    route::{Route, describe},
    work,
};

const RAW: &str = "application/octet-stream";
const VERSION: &[(&str, &str)] =
    &[("ETag", "The document's version, which is its commit_ts, in quotes")];
/// How often a write is tried whose preconditions hold, but whose document changes meanwhile.
const TRIES: usize = 16;

pub fn routes() -> Vec<Route> {
    const DOCUMENT: &str = "/v1/collections/{collection}/documents/{key}";
    let writing = |method, path, about: (&'static str, &'static str), op: &'static str| {
        let route =
            Route::new(method, path, about, async move |call, query| write(op, call, query).await);
        let route = route.takes(JSON, describe(|generator| keyed_op_schema(op, generator)));
        route.gives::<AckJson>().heeds(preconditions::HEADERS).sets(if op == "delete" {
            &[]
        } else {
            VERSION
        })
    };
    let counter = "/v1/collections/{collection}/increment/{key}";
    let adding = "/v1/collections/{collection}/set/add/{key}";
    let removing = "/v1/collections/{collection}/set/remove/{key}";
    vec![
        Route::new(Method::GET, DOCUMENT, ("get", "Read one document"), get)
            .gives::<RowJson>()
            .gives_as::<String>(RAW)
            .heeds(preconditions::HEADERS)
            .sets(VERSION),
        writing(
            Method::PUT,
            DOCUMENT,
            ("put", "Store one document, replacing any of that key"),
            "put",
        ),
        writing(Method::PATCH, DOCUMENT, ("patch", "Apply `value` as a JSON merge patch"), "patch"),
        writing(
            Method::DELETE,
            DOCUMENT,
            ("delete", "Delete one document, if there is one"),
            "delete",
        ),
        writing(Method::POST, counter, ("increment", "Add to a counter"), "increment"),
        writing(Method::POST, adding, ("set_add", "Add members to a set"), "add"),
        writing(Method::POST, removing, ("set_remove", "Remove members from a set"), "remove"),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetQuery {
    /// Gives the body alone, byte for byte
    #[serde(default)]
    raw: bool,
    #[serde(flatten)]
    spelling: KeySpelling,
    #[serde(flatten)]
    projection: ProjectionJson,
    #[serde(flatten)]
    snapshot: SnapshotJson,
}

async fn get(call: Call, GetQuery { raw, spelling, projection, snapshot }: GetQuery) -> Outcome {
    let (key, read) = (spelling.key(&call)?, projection.apply(snapshot.read()));
    let Preconditions { if_match, if_none_match } = Preconditions::of(&call)?;
    let mut lookup = call.on(snapshot.timeout, async |it| it.get_many(&[&key], read).await).await?;
    let (at, format) = (lookup.snapshot, RowFormat { has_fields: lookup.has_fields });
    let Some(row) = lookup.rows.pop().flatten() else {
        let why = format!("{} has no \"{}\" at snapshot {at}", call.name()?, printable(&key));
        return Err(ErrorCode::NotFound.with(why).into());
    };
    let version = row.commit_ts;
    let reply = if if_match.is_some_and(|it| !it.include(version)) {
        return Err(preconditions::failed(version));
    } else if if_none_match.is_some_and(|it| it.include(version)) {
        reply::empty(StatusCode::NOT_MODIFIED)
    } else if raw {
        // A stored body must never run as a page of this origin.
        reply::whole(RAW, row.body).with_constant(CONTENT_SECURITY_POLICY, "sandbox")
    } else {
        work::sized(rows::bytes([&row]), move || Ok(reply::json(&format.row(&row).at(at)))).await?
    };
    Ok(reply.with_header(ETAG, entity_tag(version)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WriteQuery {
    /// Writes only if this is the document's commit_ts; 0 means only if there is no document
    if_version: Option<Timestamp>,
    #[serde(flatten)]
    spelling: KeySpelling,
    #[serde(flatten)]
    provenance: ProvenanceJson,
    #[serde(flatten)]
    wait: WaitJson,
}

/// `op` is the name of an operation of a batch, whose other members are the body.
async fn write(op: &'static str, mut call: Call, query: WriteQuery) -> Outcome {
    call.screen_writer()?;
    let WriteQuery { if_version, spelling, provenance, wait } = query;
    let (key, preconditions) = (spelling.key(&call)?, Preconditions::of(&call)?);
    let subject = key.clone();
    let mut batch =
        call.parse(MAX_FRAME_BYTES, move |json| parse_keyed_op(op, subject, json)).await?;
    provenance.apply(batch.until_visible(wait.until_visible));
    let is_in_body = batch.last_condition().is_some_and(|it| it.is_some());
    if u8::from(is_in_body) + u8::from(if_version.is_some()) + u8::from(preconditions.are_given())
        > 1
    {
        return Err(invalid(
            "give only one of `if_version` and the headers If-Match or If-None-Match",
        )
        .into());
    }
    let written = call.on(wait.timeout, async |collection| {
        if let Some(version) = if_version {
            require(&mut batch, version);
        }
        Ok(match preconditions.are_given() {
            true => write_if(collection, &key, batch, &preconditions).await,
            false => collection.write(&batch).await.map_err(Failure::from),
        })
    });
    let ack = written.await??;
    let reply = reply::json(&AckJson::from(ack));
    Ok(if op == "delete" { reply } else { reply.with_header(ETAG, entity_tag(ack.commit_ts)) })
}

/// The daemon knows only conditions on one version. For any other, the version is read and judged
/// here, and the write then requires it.
async fn write_if(
    collection: &mut esker_client::asynchronous::Collection,
    key: &[u8],
    mut batch: Batch,
    preconditions: &Preconditions,
) -> Outcome<Ack> {
    for _ in 0..TRIES {
        let version = match preconditions.only_version() {
            Some(version) => version,
            None => collection
                .get_at(key, Read::latest())
                .await?
                .map(|it| it.commit_ts)
                .unwrap_or_default(),
        };
        if !preconditions.hold_for(version) {
            return Err(preconditions::failed(version));
        }
        require(&mut batch, version);
        match collection.write(&batch).await {
            Err(error) if error.code() != ErrorCode::VersionConflict => return Err(error.into()),
            Err(error) if preconditions.only_version().is_some() => {
                return Err(Failure::new(StatusCode::PRECONDITION_FAILED, error));
            }
            Err(_) => {}
            Ok(ack) => return Ok(ack),
        }
    }
    Err(ErrorCode::Backpressure
        .with("the document changes too often to test the precondition")
        .into())
}

fn require(batch: &mut Batch, version: Timestamp) {
    *batch.last_condition().expect("it has one operation") = Some(version);
}
