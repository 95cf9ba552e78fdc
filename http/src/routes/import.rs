//! An import of the request's body, as it arrives.
//!
//! The importer blocks, so it has a thread of its own, to which the body is passed piece by piece. A
//! body that stops before its end is an error there, and so never passes for a whole file.

use std::{
    io::{self, Read},
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use esker_client::{Error, ErrorCode, blocking::Client};
use esker_import::{Fit, ImportError, ImportRequest, Input, Reporter, Spool, fit};
use esker_json::{Dropped, ImportSummary, SkippedJson, invalid};
use hyper::{
    Method,
    body::{Buf, Bytes},
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use tokio::{
    select,
    sync::{mpsc, oneshot},
};

use crate::{
    budget::Share,
    call::Call,
    failure::{Failure, Outcome},
    reply,
    route::{Nothing, Route},
    upload::Upload,
    work::THREAD_NAME,
};

/// Of notes, and of skipped records, that a reply shows.
const MAX_REMARKS: usize = 100;

pub fn routes() -> Vec<Route> {
    let about =
        ("import", "Store the records of a file, which may be compressed with gzip or zstd");
    let about_abort = ("abort", "Discard a bulk load that was left open");
    let about_propose = ("propose", "Propose the collection that fits a file; this stores nothing");
    let file = || json!({"type": "string", "format": "binary"});
    vec![
        Route::new(Method::POST, "/v1/collections/{collection}/import", about, import)
            .takes("application/octet-stream", file())
            .gives::<Imported>(),
        Route::new(Method::POST, "/v1/collections/{collection}/propose", about_propose, propose)
            .takes("application/octet-stream", file())
            .gives::<Fit>(),
        Route::new(Method::DELETE, "/v1/collections/{collection}/loads/{load}", about_abort, abort)
            .gives::<Dropped>(),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Imported {
    #[serde(flatten)]
    summary: ImportSummary,
    #[serde(flatten)]
    remarks: Remarks,
}

#[derive(Default, Serialize, JsonSchema)]
struct Remarks {
    /// The first 100 things that did not stop the import, but that the user should know
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    /// The first 100 records that `skip_bad` has left out, each with its `line` and `message`
    #[serde(skip_serializing_if = "Vec::is_empty")]
    skipped_records: Vec<serde_json::Value>,
}

async fn import(mut call: Call, request: ImportRequest) -> Outcome {
    let (name, turn) = (call.name()?, take_turn(&call)?);
    let status = match call.on(None, async |it| it.status().await).await {
        Err(error) if error.code() == ErrorCode::CollectionNotFound && request.may_create() => None,
        status => Some(status?),
    };
    let options = request.apply(call.edge.pool.options(call.token.as_deref()));
    let import = request.describe(name, call.header(CONTENT_TYPE).as_deref(), status.as_ref())?;
    let remarks = Arc::new(Collector::default());
    let reporter = Arc::clone(&remarks);
    let work = move |input| import.run(&mut Client::new(options), input, status, reporter);
    // The importer says how far it had got, also if it is the body that has failed.
    let (outcome, upload_failure) = read_body(&mut call, turn, work).await?;
    let remarks = remarks.with(std::mem::take);
    Ok(match outcome {
        Ok(summary) => reply::json(&Imported { summary, remarks }),
        Err(ImportError { error, summary }) => {
            let failure =
                upload_failure.map_or_else(|| error.clone().into(), |it| it.explained_by(&error));
            // Some of it may be stored, so this is no request to send again as it is.
            let is_untouched = summary.as_ref().is_none_or(|it| it.imported == 0);
            let mut reply = match summary {
                Some(summary) => failure.reply_with(Imported { summary: *summary, remarks }),
                None => failure.reply_with(remarks),
            };
            if !is_untouched {
                reply.headers_mut().remove(RETRY_AFTER);
            }
            reply
        }
    })
}

async fn propose(mut call: Call, request: ImportRequest) -> Outcome {
    let turn = take_turn(&call)?;
    let mapping = request.mapping(call.header(CONTENT_TYPE).as_deref())?;
    match read_body(&mut call, turn, |input| fit(input, mapping)).await? {
        (_, Some(upload_failure)) => Err(upload_failure),
        (fit, None) => {
            // A browser shows no answer that comes while it is still sending.
            while call.upload.next().await?.is_some() {}
            Ok(reply::json(&fit?))
        }
    }
}

fn take_turn(call: &Call) -> Outcome<Share> {
    call.screen_writer()?;
    let mut turn = call.edge.limits.imports.share(call.token.as_deref());
    match turn.grow_to(1) {
        true => Ok(turn),
        false => Err(ErrorCode::Backpressure.with("too many imports are running").into()),
    }
}

/// Gives what `work` makes of the body, and why the body has failed, if it has.
async fn read_body<T: Send + 'static>(
    call: &mut Call,
    turn: Share,
    work: impl FnOnce(Input) -> T + Send + 'static,
) -> Outcome<(T, Option<Failure>)> {
    let config = call.edge.door.config();
    let dir =
        config.spill.dir.clone().or_else(|| config.data.clone()).expect("a daemon has a directory");
    let (sender, pieces) = mpsc::channel(1);
    let body = BodyReader { pieces, piece: Bytes::new(), has_ended: false };
    let input =
        Input::of_stream("the request", body, Spool { dir, max_bytes: config.spill.budget });
    let (report, outcome) = oneshot::channel();
    let work = move || {
        let outcome = work(input);
        drop(turn);
        _ = report.send(outcome);
    };
    thread::Builder::new().name(THREAD_NAME.into()).spawn(work).map_err(Error::from)?;

    let mut upload_failure = None;
    let feed = async {
        upload_failure = pass_on(&mut call.upload, sender).await.err();
        std::future::pending().await
    };
    let outcome = select! {
        outcome = outcome => outcome,
        never = feed => never,
    };
    Ok((outcome.map_err(|_| ErrorCode::Internal.with("the import has panicked"))?, upload_failure))
}

/// `None` follows the last piece of a body that is whole.
type Piece = Option<Bytes>;

async fn pass_on(upload: &mut Upload, sender: mpsc::Sender<Piece>) -> Result<(), Failure> {
    loop {
        let piece = upload.next().await?;
        let is_last = piece.is_none();
        if sender.send(piece).await.is_err() || is_last {
            return Ok(());
        }
    }
}

struct BodyReader {
    pieces: mpsc::Receiver<Piece>,
    piece: Bytes,
    has_ended: bool,
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() && !self.has_ended {
            let piece = self
                .pieces
                .blocking_recv()
                .ok_or_else(|| io::Error::other("the body is cut short"))?;
            (self.has_ended, self.piece) = (piece.is_none(), piece.unwrap_or_default());
        }
        let count = buffer.len().min(self.piece.len());
        self.piece.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

#[derive(Default)]
struct Collector(Mutex<Remarks>);

impl Collector {
    fn with<T>(&self, change: impl FnOnce(&mut Remarks) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Reporter for Collector {
    fn note(&self, note: String) {
        self.with(|it| it.notes.extend((it.notes.len() < MAX_REMARKS).then_some(note)));
    }

    fn skipped(&self, record: SkippedJson<'_>) {
        self.with(|it| {
            it.skipped_records
                .extend((it.skipped_records.len() < MAX_REMARKS).then(|| json!(record)))
        });
    }
}

async fn abort(call: Call, _: Nothing) -> Outcome {
    let load: u64 =
        call.text("load")?.parse().map_err(|_| invalid("a load is named by its number"))?;
    call.connect(None)?.resume_load(load).await?.abort().await?;
    Ok(reply::json(&Dropped { dropped: load.to_string() }))
}
