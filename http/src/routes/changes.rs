//! The change feed, as JSON lines or as server-sent events.
//!
//! An event's id is the timestamp through which the client has every commit. It comes after the data,
//! so a client that is cut off within a commit asks for that commit again.

use std::time::{Duration, Instant};

use esker_client::{Change, ChangePage, Commit, Moment, Read, Result, Scan, Timestamp};
use esker_json::{ChangesRequest, CommitJson, CommitLayout, CommitWriter, RowFormat, invalid};
use hyper::{
    Method,
    header::{ACCEPT, HeaderName},
};
use tokio::{select, time::sleep};

use super::export::Pages;
use crate::{
    call::Call,
    failure::Outcome,
    reply::{self, EVENTS, JSON_LINES, Sink, With},
    route::Route,
    work,
};

/// Proxies close a connection that has been silent for a minute, or for half of one.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A follower of the feed waits this long for an error to pass.
const RETRY_FOR: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_millis(200);

pub fn routes() -> Vec<Route> {
    let about = ("changes", "Stream the commits of a collection, oldest first");
    vec![
        Route::new(Method::GET, "/v1/collections/{collection}/changes", about, changes)
            .gives_as::<CommitJson>(JSON_LINES)
            .gives_as::<String>(EVENTS)
            .heeds(&[(
                "Last-Event-ID",
                "Goes on after this event, whatever `after` and `snapshot` say",
            )])
            .sets(&[("Esker-Through", "Unless it follows, the `after` of the next request")]),
    ]
}

async fn changes(call: Call, request: ChangesRequest) -> Outcome {
    let are_events = call.header(ACCEPT).is_some_and(|it| it.contains(EVENTS));
    let (follows, mut query) = (request.follow.unwrap_or(are_events), request.query()?);
    let last_event = call.header("last-event-id").filter(|id| !id.is_empty()).map(|id| id.parse());
    let last_event =
        last_event.transpose().map_err(|_| invalid("the Last-Event-ID is not one of this feed"))?;
    let mut collection = call.connect(None)?;
    let status = collection.status().await?;
    let mut seed = None;
    if let Some(through) = last_event {
        query.after = Some(Moment::Timestamp(through));
    } else if request.snapshot {
        let at = collection.hold(query.after.take().map_or_else(Read::latest, Read::as_of)).await?;
        query.after = Some(at.into());
        seed = Some(Pages::new(Scan::range(query.range.clone()), Read::as_of(at)));
    }
    // What is wrong with the request shows here, while there is still a status to give.
    let mut page = collection.changes(&mut query).await?;
    let end = (!follows).then_some(page.snapshot.max(page.through));

    let (layout, door) =
        (Layout { format: RowFormat::of(&status), are_events }, call.edge.door.clone());
    let reply = reply::streamed(if are_events { EVENTS } else { JSON_LINES }, async move |sink| {
        let mut feed = Feed { sink, layout, writer: CommitWriter::default(), last_said: None };
        let mut holds = seed.is_some();
        let sent = async {
            while let Some(pages) = &mut seed
                && let Some(rows) = pages.next(&mut collection).await?
            {
                let piece = feed.writer.snapshot_piece(rows, status.id);
                let through = if piece.more { Timestamp::ZERO } else { piece.commit_ts };
                feed.send(vec![piece], through).await?;
            }
            loop {
                let ChangePage { mut commits, through, snapshot, .. } = page;
                commits.retain(|commit| end.is_none_or(|end| commit.commit_ts <= end));
                feed.send(commits, through).await?;
                if end.is_some_and(|end| through >= end) {
                    return Ok(());
                }
                query.waits = follows && through >= snapshot;
                if query.waits {
                    feed.keep_alive(through).await;
                    // The commits that came while the snapshot was sent have been read too.
                    if std::mem::take(&mut holds) {
                        collection.release().await?;
                    }
                }
                let began = Instant::now();
                page = loop {
                    match collection.changes(&mut query).await {
                        Err(error)
                            if follows
                                && error.code().is_retryable()
                                && began.elapsed() < RETRY_FOR =>
                        {
                            sleep(RETRY_AFTER).await
                        }
                        outcome => break outcome?,
                    }
                };
            }
        };
        let outcome = select! {
            outcome = sent => outcome,
            error = door.stopping() => Err(error),
        };
        // The error must not be taken for the rest of a commit.
        if outcome.is_err() && !feed.writer.is_whole() {
            sink.send("\n").await;
        }
        outcome
    });
    Ok(end
        .into_iter()
        .fold(reply, |it, end| it.with_header(HeaderName::from_static("esker-through"), end)))
}

struct Feed<'a> {
    sink: &'a Sink,
    layout: Layout,
    writer: CommitWriter,
    last_said: Option<Instant>,
}

impl Feed<'_> {
    async fn send(&mut self, pieces: Vec<Commit>, through: Timestamp) -> Result<()> {
        const CHANGE_BYTES: usize = 32;
        let bytes =
            pieces.iter().flat_map(|it| &it.changes).map(|it| CHANGE_BYTES + it.bytes()).sum();
        let (layout, mut writer) = (self.layout, self.writer.clone());
        let text;
        (text, self.writer) =
            work::sized(bytes, move || Ok((writer.write(&layout, &pieces, through)?, writer)))
                .await?;
        if !text.is_empty() {
            self.last_said = Some(Instant::now());
        }
        self.sink.send(text).await;
        Ok(())
    }

    /// An id with no data is no event, but a client resumes from it. So one that has seen no commit
    /// misses none, and one that has long been idle does not fall below the horizon.
    async fn keep_alive(&mut self, through: Timestamp) {
        let is_due = self.last_said.is_none_or(|it| it.elapsed() >= KEEP_ALIVE);
        if self.layout.are_events && self.writer.is_whole() && is_due {
            self.sink.send(format!("id: {through}\n\n")).await;
            self.last_said = Some(Instant::now());
        }
    }
}

#[derive(Clone, Copy)]
struct Layout {
    format: RowFormat,
    are_events: bool,
}

/// The JSON of a commit is one line, so nothing in it can end an event or begin another.
impl CommitLayout for Layout {
    fn begin(&self, commit: &Commit, is_snapshot: bool, out: &mut Vec<u8>) {
        if self.are_events {
            out.extend(b"data: ");
        }
        self.format.begin(commit, is_snapshot, out);
    }

    fn change(&self, change: &Change, is_first: bool, out: &mut Vec<u8>) -> Result<()> {
        self.format.change(change, is_first, out)
    }

    fn end(&self, commit_ts: Timestamp, out: &mut Vec<u8>) {
        self.format.end(commit_ts, out);
        if self.are_events {
            out.extend(format!("id: {commit_ts}\n\n").bytes());
        }
    }
}
