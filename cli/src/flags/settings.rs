//! From flags and a file to the daemon's settings.

use std::{
    env,
    fs::{self, DirBuilder},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use clap::Args;
use esker_config::Config;
use esker_json::invalid;
use esker_model::{Error, Result};

use super::StoreFlags;

#[derive(Args)]
pub struct Settings {
    /// The data directory [default: $XDG_DATA_HOME/esker, or ~/.local/share/esker]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// The Unix socket [default: $XDG_RUNTIME_DIR/esker.sock, or /tmp/esker-UID/esker.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,

    /// Listen on TCP as well; beyond loopback that needs TLS and tokens, or --insecure
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,

    /// Serve /health/live, /health/ready and /metrics there
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,

    /// Serve the console and the HTTP API there; beyond loopback that needs TLS and tokens, or --insecure
    #[arg(long, value_name = "HOST:PORT")]
    api: Option<String>,

    /// Serve Qdrant's REST API there, with the guards of --api
    #[arg(long, value_name = "HOST:PORT")]
    qdrant: Option<String>,

    /// Allow an address beyond loopback without TLS or tokens
    #[arg(long)]
    insecure: bool,

    /// How many cores to run on [default: all that the process may use]
    #[arg(long, value_name = "N")]
    cores: Option<usize>,

    /// Serve reads by following the writer of --store, and take no writes
    #[arg(long, conflicts_with = "take_over")]
    follow: bool,

    /// Become the writer of --store in the place of the present one, which can then commit no more
    #[arg(long)]
    take_over: bool,

    /// Write to --store while no other standby does, and follow otherwise
    #[arg(long, conflicts_with_all = ["follow", "take_over"])]
    standby: bool,

    /// Where clients reach this daemon; it is also the default of --listen
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,

    /// The name of this daemon's reader records in --store [default: one that is made up and kept]
    #[arg(long, value_name = "ID")]
    reader_id: Option<String>,

    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Change one setting, as in memory.budget=4GiB; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Settings {
    pub fn read(&self, store: &StoreFlags) -> Result<Config> {
        let file = self.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
        let mut config = Config::load_within(esker_daemon::memory_limit(), &file, &self.set)?;
        config.store.advertise = self.advertise.clone().or(config.store.advertise);
        config.listen = self.listen.clone().or(config.listen).or(config.store.advertise.clone());
        config.http = self.http.clone().or(config.http);
        config.api = self.api.clone().or(config.api);
        config.qdrant = self.qdrant.clone().or(config.qdrant);
        config.insecure |= self.insecure;
        config.cores = self.cores.or(config.cores);
        store.apply(&mut config);
        config.store.follow |= self.follow;
        config.store.standby |= self.standby;
        config.store.take_over = self.take_over;
        config.store.reader_id = self.reader_id.clone().or(config.store.reader_id);
        config.validate()?;
        config.data = Some(self.data.clone().or(config.data).map_or_else(default_data, Ok)?);
        config.socket =
            Some(self.socket.clone().or(config.socket).map_or_else(default_socket, Ok)?);
        Ok(config)
    }
}

fn read_config(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|cause| Error::from(cause).context(path.display()))
}

fn default_data() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let parent = chosen.or_else(|| Some(env::home_dir()?.join(".local/share")));
    Ok(parent.ok_or_else(|| invalid("there is no home directory; give --data"))?.join("esker"))
}

/// The directory may be in /tmp, where whoever made it first could replace the socket.
fn default_socket() -> Result<PathBuf> {
    let socket = esker_client::default_socket();
    let dir = socket.parent().expect("the default socket is in a directory");
    let made = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    let metadata = made
        .and_then(|()| dir.symlink_metadata())
        .map_err(|cause| Error::from(cause).context(dir.display()))?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(invalid(format!("{} belongs to another user; give --socket", dir.display())));
    }
    Ok(socket)
}
