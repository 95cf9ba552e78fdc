//! Checks settings without serving.

use esker_config::Config;
use esker_embed::Services;
use esker_model::Result;

use crate::{access::load_policy, listeners::Listeners};

/// Reads the tokens, certificates and keys that `config` names, and refuses what `serve` would.
pub fn check(config: &Config) -> Result<()> {
    config.store.check_role()?;
    Services::load(config)?;
    check_access(config)
}

pub fn check_access(config: &Config) -> Result<()> {
    load_policy(config, &Listeners::default().addresses(config)?.concat()).map(drop)
}
