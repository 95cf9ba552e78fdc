//! S3, Azure Blob Storage and Google Cloud Storage, through `object_store`.
//!
//! A helper thread runs each request, signing and all. One more thread, shared by every client,
//! watches their sockets and timers.

use std::{
    error::Error as _, future::pending, hint::black_box, io, iter, ops::Range, sync::OnceLock,
    thread, time::Duration,
};

use bytes::Bytes;
use esker_model::{Error, ErrorCode, Provider, Result, StoreAddress, StoreUrl};
use futures_lite::{StreamExt, stream};
use object_store::{
    BackoffConfig, ClientConfigKey, Error as Failure, ObjectStore, ObjectStoreExt, PutMode,
    RetryConfig, UpdateVersion,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    gcp::{GoogleCloudStorageBuilder, GoogleConfigKey},
    multipart::{MultipartStore, PartId},
    path::Path,
};
use tokio::runtime::{self, Handle};

use crate::{BLOCK_BYTES, Listed, Part, Service, Tag};

/// The slowest transfer that is waited for.
const BYTES_A_SECOND: u64 = 1 << 20;
const MAX_RETRIES: usize = 3;

trait Client: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Client for T {}

pub struct Cloud {
    client: Box<dyn Client>,
    runtime: Handle,
    url: StoreUrl,
    timeout: Duration,
}

impl Cloud {
    pub fn connect(address: &StoreAddress) -> Result<Self> {
        let StoreAddress { url, variables, endpoint, timeout } = address;
        // It fails only if that has been done.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..Default::default() };
        let retry = RetryConfig { backoff, max_retries: MAX_RETRIES, retry_timeout: *timeout };
        let named = variables.iter().filter(|it| it.0.contains("endpoint")).map(|it| it.1);
        let is_plain = named.chain(endpoint).any(|it| it.starts_with("http://"));

        macro_rules! build {
            ($builder:ident, $key:ident, $bucket:ident, $endpoint:ident) => {{
                let mut builder = $builder::new()
                    .with_retry(retry)
                    .with_config($key::Client(ClientConfigKey::AllowHttp), is_plain.to_string())
                    // `within` sets each request's own limit.
                    .with_config($key::Client(ClientConfigKey::Timeout), "1d");
                for (name, value) in variables {
                    if let Ok(key) = name.parse() {
                        builder = builder.with_config(key, value);
                    }
                }
                if let Some(endpoint) = endpoint {
                    builder = builder.with_config($key::$endpoint, endpoint);
                }
                let built = builder.with_config($key::$bucket, &url.bucket).build();
                built.map(|client| Box::new(client) as Box<dyn Client>)
            }};
        }
        let client = match url.provider {
            Provider::S3 => build!(AmazonS3Builder, AmazonS3ConfigKey, Bucket, S3Endpoint),
            Provider::Azure => {
                build!(MicrosoftAzureBuilder, AzureConfigKey, ContainerName, Endpoint)
            }
            Provider::Google => build!(GoogleCloudStorageBuilder, GoogleConfigKey, Bucket, BaseUrl),
            Provider::Directory => unreachable!("a directory is no cloud"),
        };
        let client =
            client.map_err(|cause| ErrorCode::InvalidArgument.with(format!("{url}: {cause}")))?;
        Ok(Self { client, runtime: shared_runtime()?, url: url.clone(), timeout: *timeout })
    }

    fn path(&self, name: &str) -> Result<Path> {
        Path::parse(format!("{}/{name}", self.url.prefix))
            .map_err(|cause| ErrorCode::InvalidArgument.with(format!("{}: {cause}", self.url)))
    }

    /// Runs a step that carries `bytes`. The outer error is its timeout.
    fn within<T>(&self, bytes: u64, step: impl Future<Output = T>) -> Result<T> {
        let limit = self.timeout + Duration::from_secs(bytes / BYTES_A_SECOND);
        let outcome = self.runtime.block_on(async { tokio::time::timeout(limit, step).await });
        outcome.map_err(|_| {
            ErrorCode::StoreUnavailable
                .with(format!("{} did not answer within {limit:?}", self.url))
        })
    }

    /// `None` if there is no such object.
    fn found<T>(&self, verb: &str, name: &str, outcome: Result<T, Failure>) -> Result<Option<T>> {
        match outcome {
            Err(Failure::NotFound { .. }) => Ok(None),
            outcome => outcome.map(Some).map_err(|cause| self.explain(verb, name, &cause)),
        }
    }

    fn explain(&self, verb: &str, name: &str, cause: &Failure) -> Error {
        let code = match cause {
            Failure::PermissionDenied { .. } | Failure::Unauthenticated { .. } => {
                ErrorCode::PermissionDenied
            }
            _ => ErrorCode::StoreUnavailable,
        };
        // The last cause is the telling one. The others repeat the URL, which may hold a signature.
        let last = iter::successors(cause.source(), |it| (*it).source()).last();
        let why = last.map_or_else(|| cause.to_string(), ToString::to_string);
        let why = why.split_whitespace().collect::<Vec<_>>().join(" ");
        code.with(format!("cannot {verb} {}/{name}: {why}", self.url))
    }
}

impl Service for Cloud {
    fn get(&self, name: &str) -> Result<Option<(Bytes, Tag)>> {
        let reply = self.within(0, self.client.get(&self.path(name)?))?;
        let Some(reply) = self.found("read", name, reply)? else { return Ok(None) };
        let tag = self.tag(reply.meta.e_tag.clone(), reply.meta.version.clone());
        let bytes = self.within(reply.meta.size, reply.bytes())?;
        Ok(self.found("read", name, bytes)?.map(|bytes| (bytes, tag)))
    }

    fn get_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let path = self.path(name)?;
        let start = range.start;
        let bytes = self.within(range.end - start, self.client.get_range(&path, range))?;
        // A range that starts past the end gets a 416, which the library does not tell from an outage.
        let is_short =
            || matches!(self.within(0, self.client.head(&path)), Ok(Ok(it)) if it.size <= start);
        if matches!(bytes, Err(Failure::Generic { .. })) && is_short() {
            return Ok(Some(Bytes::new()));
        }
        self.found("read", name, bytes)
    }

    fn put(&self, name: &str, expected: Option<&Tag>, bytes: Bytes) -> Result<Option<Tag>> {
        let mode = expected.cloned().map_or(PutMode::Create, |Tag { etag, generation }| {
            PutMode::Update(UpdateVersion { e_tag: etag, version: generation })
        });
        let path = self.path(name)?;
        match self
            .within(bytes.len() as u64, self.client.put_opts(&path, bytes.into(), mode.into()))?
        {
            Ok(written) => Ok(Some(self.tag(written.e_tag, written.version))),
            Err(Failure::AlreadyExists { .. } | Failure::Precondition { .. }) => Ok(None),
            Err(Failure::NotFound { .. }) if expected.is_some() => Ok(None),
            Err(cause) => Err(self.explain("write", name, &cause)),
        }
    }

    fn list(&self, prefix: &str) -> Result<Vec<Listed>> {
        let (path, mut listed) = (self.path(prefix)?, Vec::new());
        let mut objects = self.client.list(Some(&path));
        while let Some(object) = self.within(0, objects.next())? {
            let object = object.map_err(|cause| self.explain("list", prefix, &cause))?;
            let name = object.location.as_ref().get(path.as_ref().len() + 1..);
            listed.extend(name.map(|name| Listed { name: name.to_owned(), bytes: object.size }));
        }
        listed.sort_unstable();
        Ok(listed)
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        let paths: Vec<_> = names.iter().map(|name| self.path(name)).collect::<Result<_>>()?;
        let mut outcomes = self.client.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = self.within(0, outcomes.next())? {
            self.found("delete", &names[0], outcome)?;
        }
        Ok(())
    }

    fn begin_parts(&self, name: &str) -> Result<String> {
        let begun = self.within(0, self.client.create_multipart(&self.path(name)?))?;
        begun.map_err(|cause| self.explain("write", name, &cause))
    }

    fn put_part(
        &self,
        name: &str,
        upload: &str,
        Part { index, bytes, .. }: Part,
    ) -> Result<String> {
        // A cold page would otherwise stall the thread that serves every request's socket.
        black_box(bytes.iter().step_by(BLOCK_BYTES).max());
        let (path, upload, length) = (self.path(name)?, upload.to_owned(), bytes.len() as u64);
        let sent =
            self.within(length, self.client.put_part(&path, &upload, index, bytes.into()))?;
        sent.map(|part| part.content_id).map_err(|cause| self.explain("write", name, &cause))
    }

    fn finish_parts(&self, name: &str, upload: &str, receipts: Vec<String>) -> Result<()> {
        // Joining them takes a while, so each is given another second.
        let (path, upload) = (self.path(name)?, upload.to_owned());
        let allowance = receipts.len() as u64 * BYTES_A_SECOND;
        let parts = receipts.into_iter().map(|content_id| PartId { content_id }).collect();
        let joined =
            self.within(allowance, self.client.complete_multipart(&path, &upload, parts))?;
        joined.map(drop).map_err(|cause| self.explain("write", name, &cause))
    }

    fn abort_parts(&self, name: &str, upload: &str) -> Result<()> {
        let (path, upload) = (self.path(name)?, upload.to_owned());
        let aborted = self.within(0, self.client.abort_multipart(&path, &upload))?;
        self.found("abort the upload of", name, aborted).map(drop)
    }
}

impl Cloud {
    /// A write and a read of one version must give equal tags, so each keeps only what counts.
    fn tag(&self, etag: Option<String>, generation: Option<String>) -> Tag {
        match self.url.provider {
            Provider::Google => Tag { etag: None, generation },
            _ => Tag { etag, generation: None },
        }
    }
}

fn shared_runtime() -> io::Result<Handle> {
    static RUNTIME: OnceLock<Handle> = OnceLock::new();
    if let Some(handle) = RUNTIME.get() {
        return Ok(handle.clone());
    }
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("esker-http".into())
        .spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(RUNTIME.get_or_init(|| handle).clone())
}
