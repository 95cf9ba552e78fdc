//! `esker serve`: from flags and a file to a running daemon.

use clap::Args;
use esker_daemon::Edges;
use tracing::level_filters::LevelFilter;

use crate::{
    failure::Outcome,
    flags::{Settings, StoreFlags},
    log,
    output::print_bytes,
};

/// Run the daemon until SIGTERM or Ctrl-C
///
/// Flags override --set, which overrides the config file. The log goes to standard error. SIGHUP
/// reloads the tokens, the certificates and the live settings.
#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    settings: Settings,

    /// The least that is logged: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", env = "ESKER_LOG", default_value = "info")]
    log: LevelFilter,

    /// Check the settings, tokens and certificates, and exit
    #[arg(long)]
    check: bool,

    /// Print a config file that explains every setting, and exit
    #[arg(long)]
    sample_config: bool,
}

impl Serve {
    pub fn run(self, store: &StoreFlags) -> Outcome {
        if self.sample_config {
            return print_bytes(esker_config::SAMPLE.as_bytes());
        }
        if self.check {
            return Ok(esker_daemon::check(&self.settings.read(store)?)?);
        }
        log::start(self.log);
        let start = |Edges { api, qdrant }, door| {
            esker_http::start([(esker_http::API, api), (esker_qdrant::API, qdrant)], door)
        };
        Ok(esker_daemon::serve(&|| self.settings.read(store), start)?)
    }
}
