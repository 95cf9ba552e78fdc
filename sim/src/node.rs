//! The engine as the daemon puts it together: a host, and a shard for each core.

use std::{path::Path, rc::Rc, sync::Arc, time::Duration};

use esker_config::Config;
use esker_engine::{Collection, Host, Shard};
use esker_io::{Env, ensure_dir};
use esker_model::{
    AliasStatus, CollectionId, CollectionInfo, CollectionName, CollectionOptions, Result,
    StoreStatus,
};

use crate::Process;

const DATA: &str = "/data";
pub const STORE: &str = "file:///store";

/// The settings of a daemon that shares [`STORE`]. `name` is its directory and its reader id.
pub fn store_member(name: &str, more: &[String]) -> Config {
    let own =
        [format!("data=/{name}"), format!("store.url={STORE}"), format!("store.reader_id={name}")];
    Config::load("", &[&own, more].concat()).expect("they are valid")
}

#[derive(Clone)]
pub struct Node {
    pub env: Process,
    pub host: Arc<Host>,
    shards: Vec<Rc<Shard<Process>>>,
}

impl Node {
    pub async fn start(env: &Process, config: &Config, cores: usize) -> Result<Self> {
        config.validate()?;
        let data = config.data.as_deref().unwrap_or(Path::new(DATA));
        ensure_dir(env, data).await?;
        Ok(Self::serve(env, Host::open(env, data, config.clone(), cores).await?))
    }

    pub fn serve(env: &Process, host: Host) -> Self {
        let host = Arc::new(host);
        let start = |core| Shard::start(env.clone(), host.clone(), core);
        Self { env: env.clone(), shards: (0..host.cores()).map(start).collect(), host }
    }

    /// For a request that starts now.
    pub fn deadline(&self) -> Duration {
        self.env.uptime() + self.host.config().net.default_timeout
    }

    pub fn store_status(&self) -> StoreStatus {
        self.host.store_status(self.env.monotonic_clock()).expect("it has a store")
    }

    pub async fn create(&self, name: &str, options: &CollectionOptions) -> Result<()> {
        self.shards[0].create(name.parse()?, options).await.map(drop)
    }

    pub async fn begin_import(
        &self,
        name: &str,
        options: &CollectionOptions,
        label: Option<&str>,
    ) -> Result<CollectionInfo> {
        let name = name.parse()?;
        self.shard_of(&name).begin_import(&name, options, label).await
    }

    pub async fn repoint(
        &self,
        name: &CollectionName,
        to: Option<CollectionId>,
    ) -> Result<AliasStatus> {
        self.shard_of(name).repoint(name, to).await
    }

    pub async fn open(&self, name: &str) -> Result<Rc<Collection<Process>>> {
        let placement = self.host.find(&self.env, &name.parse()?).await?;
        self.shards[placement.core].open(&placement, self.deadline()).await
    }

    /// Of the core that has the name, or else of the first.
    pub fn shard_of(&self, name: &CollectionName) -> &Rc<Shard<Process>> {
        &self.shards[self.host.core_of(name).unwrap_or(0)]
    }

    pub async fn drop_collection(&self, name: &str) -> Result<()> {
        let placement = self.host.find(&self.env, &name.parse()?).await?;
        self.shards[placement.core].drop_collection(&placement).await
    }

    pub async fn stop(&self) {
        for shard in &self.shards {
            shard.stop().await;
        }
    }
}
