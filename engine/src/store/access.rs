//! A daemon's way to its store, which outlasts its roles.

use std::{path::Path, sync::Arc};

use esker_config::Config;
use esker_io::{Cache, Env, Remote};
use esker_model::{ErrorCode, Result};

use super::{identity::Identity, layout::Layout};

#[derive(Clone)]
pub struct Access {
    pub remote: Remote,
    pub cache: Arc<Cache>,
}

impl Access {
    /// Sends no request. `None` without a store.
    pub async fn open(env: &impl Env, data: &Path, config: &Config) -> Result<Option<Self>> {
        let settings = &config.store;
        settings.check_role()?;
        let Some(url) = &settings.url else {
            return Identity::check_unshared(env, data).await.map(|()| None);
        };
        if !Layout::new(data, None).remove_empty_store(env).await? {
            return Err(ErrorCode::InvalidArgument.with(format!(
                "{} holds collections of its own: give a new data directory, and move them to the \
                 store with `esker backup` and `esker restore`",
                data.display()
            )));
        }
        Ok(Some(Self {
            remote: Remote::connect(env, settings.address(url)?).await?,
            cache: Arc::new(Cache::open(env, data.join("cache"), settings.cache_bytes).await?),
        }))
    }
}
