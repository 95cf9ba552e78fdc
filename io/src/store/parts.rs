//! Creates immutable objects of any length: a short one in one request, and a long one in parts.

use std::{cell::Cell, future::ready};

use bytes::Bytes;
use esker_model::{ErrorCode, Result};
use futures_util::{StreamExt, stream};

use super::bucket::Bucket;
use crate::{Env, Lane, Part, Service, Verb};

/// S3's limit, and Google's. Azure allows more.
const MAX_PARTS: usize = 10_000;
const PARTS_IN_FLIGHT: usize = 4;
/// One lost request must not cost all the parts before it.
const PART_ATTEMPTS: usize = 3;

impl<E: Env> Bucket<E> {
    /// False if the name is taken, perhaps by this call's own first attempt. `bytes` are not copied,
    /// so those of a mapped file take no anonymous memory.
    ///
    /// An upload in parts looks first, but its last request has no condition, and may take effect
    /// at any later time. So nobody may ever give other bytes the name of an object that is longer
    /// than [`part_bytes`](super::Remote::part_bytes).
    pub async fn create(&self, name: &str, bytes: Bytes) -> Result<bool> {
        if bytes.len() <= self.remote().part_bytes() {
            return Ok(self.put(name, None, bytes).await?.is_some());
        }
        if self.has(name).await? {
            return Ok(false);
        }
        let begin = |service: &dyn Service, path: &str| service.begin_parts(path);
        let upload = self.ask(Lane::Store, Verb::Put, name, begin).await?;
        let Err(error) = self.send_parts(name, &upload, bytes).await else { return Ok(true) };
        let abort = move |service: &dyn Service, path: &str| service.abort_parts(path, &upload);
        let aborted = self.ask(Lane::Store, Verb::Delete, name, abort).await;
        // The answer to the last request may have been lost.
        if self.has(name).await == Ok(true) {
            return Ok(false);
        }
        if let Err(error) = aborted {
            tracing::warn!(%error, "the parts of a failed upload stay until the store drops them");
        }
        Err(error)
    }

    async fn has(&self, name: &str) -> Result<bool> {
        let look = |service: &dyn Service, path: &str| service.get_range(path, 0..1);
        Ok(self.ask(Lane::Store, Verb::Get, name, look).await?.is_some())
    }

    /// No part is in flight when it returns, so that an abort finds them all.
    async fn send_parts(&self, name: &str, upload: &str, bytes: Bytes) -> Result<()> {
        let length = self.remote().part_bytes().max(bytes.len().div_ceil(MAX_PARTS));
        let parts = (0..bytes.len()).step_by(length).enumerate().map(|(index, start)| Part {
            index,
            offset: start as u64,
            bytes: bytes.slice(start..bytes.len().min(start + length)),
        });
        let has_failed = Cell::new(false);
        let send = async |part| {
            self.send_part(name, upload, part).await.inspect_err(|_| has_failed.set(true))
        };
        let sent = stream::iter(parts).take_while(|_| ready(!has_failed.get())).map(send);
        let receipts: Vec<_> = sent.buffered(PARTS_IN_FLIGHT).collect().await;
        let (receipts, upload) = (receipts.into_iter().collect::<Result<_>>()?, upload.to_owned());
        let finish =
            move |service: &dyn Service, path: &str| service.finish_parts(path, &upload, receipts);
        self.ask(Lane::Upload, Verb::Put, name, finish).await
    }

    async fn send_part(&self, name: &str, upload: &str, part: Part) -> Result<String> {
        let attempt = || {
            let (upload, part) = (upload.to_owned(), part.clone());
            let put =
                move |service: &dyn Service, path: &str| service.put_part(path, &upload, part);
            self.ask(Lane::Upload, Verb::Put, name, put)
        };
        for _ in 1..PART_ATTEMPTS {
            match attempt().await {
                Err(error) if error.code() == ErrorCode::StoreUnavailable => {}
                outcome => return outcome,
            }
        }
        attempt().await
    }
}
