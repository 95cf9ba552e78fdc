//! The services by name, and the thread on which they are called.

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, Mutex, RwLock},
    thread,
};

use esker_config::Config;
use esker_model::{Embedding, Embeddings, ErrorCode, Result};
use tokio::{
    runtime::{self, Handle},
    task::JoinHandle,
};

use crate::service::{Floats, Job, Refusal, Service};

#[derive(Default)]
pub struct Services(BTreeMap<String, Arc<Service>>);

#[derive(Default)]
pub struct Embedders {
    services: RwLock<Services>,
}

struct AbortOnDrop<T>(JoinHandle<T>);

impl<T> Drop for AbortOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Services {
    /// Reads the keys. It sends nothing.
    pub fn load(config: &Config) -> Result<Self> {
        let services = config.embedders.iter().map(|(name, settings)| {
            let service = runtime().and_then(|_| Service::new(name, settings));
            Ok((
                name.clone(),
                service.map_err(|it| it.context(format_args!("embedders.{name}")))?.into(),
            ))
        });
        services.collect::<Result<_>>().map(Self)
    }
}

impl Embedders {
    /// Jobs that have begun keep the service that they have.
    pub fn replace(&self, services: Services) {
        *self.services.write().unwrap() = services;
    }

    /// Notes the model of each embedder that a collection is to use.
    pub fn bind(&self, embeddings: &mut Embeddings) -> Result<()> {
        for embedding in embeddings.values_mut() {
            let service =
                self.find(embedding).map_err(|it| ErrorCode::InvalidArgument.with(it.message()))?;
            embedding.model = Some(service.settings().model.clone());
        }
        Ok(())
    }

    pub async fn embed(&self, embedding: &Embedding, job: Job) -> Result<Vec<Floats>, Refusal> {
        let service = self.find(embedding)?;
        let mut task = AbortOnDrop(runtime()?.spawn(async move { service.embed(&job).await }));
        (&mut task.0).await.map_err(|panic| ErrorCode::Internal.with(panic.to_string()))?
    }

    fn find(&self, Embedding { embedder, model, .. }: &Embedding) -> Result<Arc<Service>> {
        let Services(services) = &*self.services.read().unwrap();
        let why = match (services.get(embedder), model) {
            (None, _) => format!("the daemon's settings have no [embedders.{embedder}]"),
            (Some(service), Some(model)) if service.settings().model != *model => format!(
                "embedder {embedder:?} now has the model {:?}, and these vectors are those of {model:?}",
                service.settings().model
            ),
            (Some(service), _) => return Ok(Arc::clone(service)),
        };
        Err(ErrorCode::EmbedderFailed.with(why))
    }
}

/// The daemon's main thread loads the settings, so this one is not pinned to a core's processor.
fn runtime() -> Result<Handle> {
    static STARTED: Mutex<Option<Handle>> = Mutex::new(None);
    let mut started = STARTED.lock().unwrap();
    if let Some(handle) = &*started {
        return Ok(handle.clone());
    }
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("esker-embed".into())
        .spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(started.insert(handle).clone())
}
