//! Responses, whole or streamed.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll, ready},
};

use esker_client::{Error, Result};
use esker_json::ErrorJson;
use hyper::{
    Response, StatusCode,
    body::{Bytes, Frame, SizeHint},
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde::Serialize;
use tokio::{
    sync::mpsc,
    task::{self, JoinHandle},
};

pub const JSON: &str = "application/json";
pub const JSON_LINES: &str = "application/x-ndjson";
pub const EVENTS: &str = "text/event-stream";

pub type Reply = Response<Body>;

pub enum Body {
    Whole(Bytes),
    Stream(Stream),
}

/// The pieces that a task makes. Dropping it stops the task.
pub struct Stream {
    pieces: mpsc::Receiver<Piece>,
    maker: JoinHandle<()>,
}

/// `None` follows the last piece of a stream that is whole.
type Piece = Option<Bytes>;

/// It holds one piece, so the maker goes no faster than the client reads.
pub struct Sink(mpsc::Sender<Piece>);

impl Sink {
    pub async fn send(&self, piece: impl Into<Bytes>) {
        let piece = piece.into();
        if !piece.is_empty() {
            // If the stream has gone, this task is about to be stopped.
            _ = self.0.send(Some(piece)).await;
        }
    }
}

impl Stream {
    /// If `make` gives false or panics, the response is broken off, so it cannot pass for whole.
    pub fn new(make: impl AsyncFnOnce(&Sink) -> bool + 'static) -> Self {
        let (sender, pieces) = mpsc::channel(1);
        let maker = task::spawn_local(async move {
            let sink = Sink(sender);
            if make(&sink).await {
                _ = sink.0.send(None).await;
            } else {
                // The connection drops what it has not written when its body fails.
                _ = sink.0.reserve().await;
                task::yield_now().await;
            }
        });
        Self { pieces, maker }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.maker.abort();
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Poll::Ready(match self.get_mut() {
            Self::Whole(bytes) if bytes.is_empty() => None,
            Self::Whole(bytes) => Some(Ok(Frame::data(std::mem::take(bytes)))),
            Self::Stream(stream) => match ready!(stream.pieces.poll_recv(cx)) {
                Some(piece) => piece.map(Frame::data).map(Ok),
                None => Some(Err("the response was broken off")),
            },
        })
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream(_) => SizeHint::default(),
        }
    }
}

pub fn empty(status: StatusCode) -> Reply {
    Response::new(Body::Whole(Bytes::new())).with_status(status)
}

pub fn whole(media_type: &'static str, bytes: impl Into<Bytes>) -> Reply {
    Response::new(Body::Whole(bytes.into())).with_constant(CONTENT_TYPE, media_type)
}

pub fn json(value: &impl Serialize) -> Reply {
    whole(JSON, line(value))
}

/// For a value whose JSON is about so long.
pub fn long_json(value: &impl Serialize, bytes: usize) -> Reply {
    let mut line = Vec::with_capacity(bytes + bytes / 4);
    push_line(&mut line, value);
    whole(JSON, line)
}

pub fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::with_capacity(1024);
    push_line(&mut line, value);
    line
}

pub fn push_line(lines: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(&mut *lines, value).expect("a reply has only string keys");
    lines.push(b'\n');
}

/// The status is sent before `make` begins. So its error is the last line or event, if the media type
/// has those, and the response is then broken off.
pub fn streamed(
    media_type: &'static str,
    make: impl AsyncFnOnce(&Sink) -> Result<()> + 'static,
) -> Reply {
    let last_words = move |error: &Error| {
        let line = line(&ErrorJson::with(error, ()));
        match media_type {
            JSON_LINES => line,
            EVENTS => [b"event: error\ndata: ", &line[..], b"\n"].concat(),
            _ => Vec::new(),
        }
    };
    let stream = Stream::new(async move |sink| {
        let Err(error) = make(sink).await else { return true };
        sink.send(last_words(&error)).await;
        false
    });
    Response::new(Body::Stream(stream)).with_constant(CONTENT_TYPE, media_type)
}

pub trait With {
    fn with_status(self, status: StatusCode) -> Self;
    fn with_constant(self, name: HeaderName, value: &'static str) -> Self;
    /// The value must be this crate's own text, and not a client's.
    fn with_header(self, name: HeaderName, value: impl ToString) -> Self;
}

impl With for Reply {
    fn with_status(mut self, status: StatusCode) -> Self {
        *self.status_mut() = status;
        self
    }

    fn with_constant(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers_mut().insert(name, HeaderValue::from_static(value));
        self
    }

    fn with_header(mut self, name: HeaderName, value: impl ToString) -> Self {
        self.headers_mut().insert(name, value.to_string().try_into().expect("it is plain text"));
        self
    }
}

/// What hyper takes from a service that answers every request.
pub type Answered = Result<Reply, Infallible>;
