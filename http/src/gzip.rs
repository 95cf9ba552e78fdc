//! Compressed requests and responses.

use std::{io::Write, mem};

use esker_client::Result;
use esker_json::invalid;
use flate2::{Compression, write::GzEncoder};
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Response, StatusCode,
    body::Bytes,
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE},
};

use crate::{
    failure::{Failure, Outcome},
    reply::{Body, EVENTS, Reply, Stream, With},
    work,
};

/// Compressing less than this costs more time than a fast network saves.
const LEAST_BYTES: usize = 16 << 10;
/// Compression is about this many times slower than writing JSON.
const COST: usize = 4;

/// Whether the request's body is gzipped.
pub fn is_used(headers: &HeaderMap) -> Outcome<bool> {
    let mut codings =
        listed(headers, CONTENT_ENCODING).filter(|it| !it.eq_ignore_ascii_case("identity"));
    match (codings.next(), codings.next()) {
        (None, _) => Ok(false),
        (Some(only), None) if is_gzip(only) => Ok(true),
        _ => Err(Failure::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            invalid("the Content-Encoding must be gzip, or none"),
        )),
    }
}

pub fn is_accepted(headers: &HeaderMap) -> bool {
    listed(headers, ACCEPT_ENCODING).any(|choice| {
        let (coding, weight) = choice.split_once(';').unwrap_or((choice, ""));
        let weight = weight.split_once('=').and_then(|it| it.1.trim().parse().ok());
        is_gzip(coding.trim()) && weight != Some(0.0_f32)
    })
}

fn listed(headers: &HeaderMap, name: hyper::header::HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().map(|it| it.to_str().unwrap_or("?"));
    lines.flat_map(|line| line.split(',')).map(str::trim).filter(|it| !it.is_empty())
}

fn is_gzip(coding: &str) -> bool {
    ["gzip", "x-gzip"].iter().any(|it| coding.eq_ignore_ascii_case(it))
}

/// Leaves small responses as they are, and events, which proxies hold back if they are compressed.
pub async fn compress(reply: Reply) -> Result<Reply> {
    let (head, body) = reply.into_parts();
    let encoder = match &body {
        Body::Whole(bytes) if bytes.len() < LEAST_BYTES => None,
        _ if head.headers.get(CONTENT_TYPE).is_some_and(|it| it == EVENTS) => None,
        _ => Some(Encoder(GzEncoder::new(Vec::new(), Compression::fast()))),
    };
    let Some(mut encoder) = encoder else { return Ok(Response::from_parts(head, body)) };
    let body = match body {
        Body::Whole(bytes) => Body::Whole(encoder.add(bytes).await?.0.finish()?.into()),
        mut plain => Body::Stream(Stream::new(async move |sink| {
            while let Some(frame) = plain.frame().await {
                let Some(piece) = frame.ok().and_then(|it| it.into_data().ok()) else {
                    return false;
                };
                let Ok(next) = encoder.add(piece).await else { return false };
                encoder = next;
                sink.send(mem::take(encoder.0.get_mut())).await;
            }
            let Ok(end) = encoder.0.finish() else { return false };
            sink.send(end).await;
            true
        })),
    };
    Ok(Response::from_parts(head, body).with_constant(CONTENT_ENCODING, "gzip"))
}

struct Encoder(GzEncoder<Vec<u8>>);

impl Encoder {
    /// It flushes, so that the reader of a feed gets each commit at once.
    async fn add(mut self, piece: Bytes) -> Result<Self> {
        work::sized(COST * piece.len(), move || {
            self.0.write_all(&piece)?;
            self.0.flush()?;
            Ok(self)
        })
        .await
    }
}
