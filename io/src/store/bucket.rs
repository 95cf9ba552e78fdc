//! A shared store, as the cores use it.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use esker_model::{ErrorCode, Result, StoreAddress, StoreUrl};

use crate::{Env, Lane, Listed, Service, Tag, Verb};

/// A write of this much must not keep a commit's chunk waiting for a thread.
const LONG_UPLOAD_BYTES: usize = 4 << 20;
const PROBE_ATTEMPTS: usize = 4;

/// A prefix in a shared store, for any thread.
#[derive(Clone)]
pub struct Remote {
    connection: Arc<Connection>,
    /// Empty, or ends with `/`.
    prefix: Arc<str>,
}

struct Connection {
    service: Arc<dyn Service>,
    url: StoreUrl,
    requests: AtomicU64,
}

impl Remote {
    /// Sends no request.
    pub async fn connect(env: &impl Env, address: StoreAddress) -> Result<Self> {
        let url = address.url.clone();
        let service = env.connect(address).await?;
        let connection = Arc::new(Connection { service, url, requests: 0.into() });
        Ok(Self { connection, prefix: "".into() })
    }

    pub fn url(&self) -> &StoreUrl {
        &self.connection.url
    }

    /// How many have been made, under any prefix.
    pub fn requests(&self) -> u64 {
        self.connection.requests.load(Relaxed)
    }

    /// An object that is longer is [created](Bucket::create) in parts.
    pub fn part_bytes(&self) -> usize {
        self.connection.service.part_bytes()
    }

    pub fn child(&self, name: &str) -> Self {
        Self { prefix: format!("{}{name}/", self.prefix).into(), ..self.clone() }
    }

    /// Where an object is, for messages.
    pub fn locate(&self, name: &str) -> String {
        format!("{}/{}", self.url(), self.path(name))
    }

    pub fn on<E: Env>(&self, env: &E) -> Bucket<E> {
        Bucket { env: env.clone(), remote: self.clone() }
    }

    /// For helper threads.
    pub fn wait_for(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.service().get(&self.path(name))?.map(|(bytes, _)| bytes))
    }

    /// For helper threads.
    pub fn wait_for_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        self.service().get_range(&self.path(name), range)
    }

    fn path(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// For one request.
    fn service(&self) -> &dyn Service {
        self.connection.requests.fetch_add(1, Relaxed);
        &*self.connection.service
    }
}

/// The same on one core. The methods are those of [`Service`].
#[derive(Clone)]
pub struct Bucket<E> {
    env: E,
    remote: Remote,
}

impl<E: Env> Bucket<E> {
    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    pub fn child(&self, name: &str) -> Self {
        self.remote.child(name).on(&self.env)
    }

    pub fn locate(&self, name: &str) -> String {
        self.remote.locate(name)
    }

    pub async fn get(&self, name: &str) -> Result<Option<(Bytes, Tag)>> {
        self.ask(Lane::Store, Verb::Get, name, |service, path| service.get(path)).await
    }

    pub async fn put(
        &self,
        name: &str,
        expected: Option<&Tag>,
        bytes: Bytes,
    ) -> Result<Option<Tag>> {
        let lane = if bytes.len() < LONG_UPLOAD_BYTES { Lane::Store } else { Lane::Upload };
        let expected = expected.cloned();
        let put =
            move |service: &dyn Service, path: &str| service.put(path, expected.as_ref(), bytes);
        self.ask(lane, Verb::Put, name, put).await
    }

    pub async fn list(&self) -> Result<Vec<Listed>> {
        self.ask(Lane::Store, Verb::List, "", |service, prefix| service.list(prefix)).await
    }

    pub async fn delete(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let paths: Vec<_> = names.into_iter().map(|name| self.remote.path(name.as_ref())).collect();
        let Some(first) = paths.first().map(|path| path[self.remote.prefix.len()..].to_owned())
        else {
            return Ok(());
        };
        self.ask(Lane::Store, Verb::Delete, &first, move |service, _| service.delete(&paths)).await
    }

    /// Refuses a store that ignores the conditions of writes: nothing else keeps writers apart.
    pub async fn probe(&self) -> Result<()> {
        // A server that has just started may hold its first writes for longer than one timeout.
        for _ in 1..PROBE_ATTEMPTS {
            match self.probe_once().await {
                Err(error) if error.code() == ErrorCode::StoreUnavailable => {}
                outcome => return outcome,
            }
        }
        self.probe_once().await
    }

    /// Fails unless the store takes a write just now.
    pub async fn try_writing(&self) -> Result<()> {
        let name = self.probe_name();
        let written = self.put(&name, None, Bytes::new()).await;
        self.delete([name]).await.and(written.map(drop))
    }

    fn probe_name(&self) -> String {
        format!("probes/{:016x}", self.env.random())
    }

    async fn probe_once(&self) -> Result<()> {
        let name = &self.probe_name();
        // A retry makes a write's own answer unreliable, so only what is read back counts.
        let write = async |expected: Option<&Tag>, text: &'static str| -> Result<_> {
            let outcome = self.put(name, expected, text.into()).await;
            match self.get(name).await? {
                Some((bytes, tag)) if bytes == text => Ok(Some(tag)),
                _ => outcome.map(|_| None),
            }
        };
        let failed =
            || ErrorCode::StoreUnavailable.with(format!("{} was not written", self.locate(name)));
        let honours_conditions = async {
            let first = write(None, "first").await?.ok_or_else(failed)?;
            if write(None, "taken").await?.is_some() {
                return Ok(false);
            }
            write(Some(&first), "second").await?.ok_or_else(failed)?;
            Result::<_>::Ok(write(Some(&first), "stale").await?.is_none())
        };
        let verdict = honours_conditions.await;
        let deleted = self.delete([name]).await;
        if !verdict? {
            let why =
                format!("{} ignores conditional writes, which Esker needs", self.remote.url());
            return Err(ErrorCode::InvalidArgument.with(why));
        }
        deleted
    }

    pub(super) async fn ask<T: Send + 'static>(
        &self,
        lane: Lane,
        verb: Verb,
        name: &str,
        request: impl FnOnce(&dyn Service, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (remote, path) = (self.remote.clone(), self.remote.path(name));
        self.env
            .ask_store(lane, verb, &path.clone(), move || request(remote.service(), &path))
            .await
    }
}
