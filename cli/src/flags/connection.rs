//! The flags that say where the daemon is, and who asks.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use esker_client::{Address, Error, Options, Result, Tls};

use super::duration;

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Connection {
    /// The daemon to talk to, or those of one store with commas between them [default: this user's, or else the system's]
    #[arg(long, global = true, env = "ESKER_SERVER", value_name = "PATH|HOST:PORT")]
    server: Option<String>,

    /// Read from one of the followers in --server, picked at random
    #[arg(long, global = true, env = "ESKER_SPREAD_READS", hide_short_help = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    spread_reads: bool,

    /// How long to keep trying while the daemon is away [default: 10s, or 30s with several; for a
    /// write that has not reached one yet, 3s]
    #[arg(long, global = true, env = "ESKER_RETRY_FOR", value_name = "DURATION")]
    #[arg(value_parser = duration, hide_short_help = true)]
    retry_for: Option<Duration>,

    /// A token's secret; other users can see a flag, but not the variable or a file
    #[arg(long, global = true, env = "ESKER_TOKEN", value_name = "SECRET")]
    #[arg(hide_env_values = true, hide_short_help = true)]
    token: Option<String>,

    /// A file that holds the secret, which is then taken in the place of --token
    #[arg(long, global = true, env = "ESKER_TOKEN_FILE", value_name = "FILE")]
    #[arg(hide_short_help = true)]
    token_file: Option<PathBuf>,

    /// Use TLS, trusting the system's authorities; any other --tls flag implies it
    #[arg(long, global = true, env = "ESKER_TLS", hide_short_help = true)]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    tls: bool,

    /// Trust only the certificates in this PEM file
    #[arg(long, global = true, env = "ESKER_TLS_CA", value_name = "FILE", hide_short_help = true)]
    tls_ca: Option<PathBuf>,

    /// A client certificate, in a PEM file
    #[arg(
        long,
        global = true,
        env = "ESKER_TLS_CERT",
        value_name = "FILE",
        hide_short_help = true
    )]
    tls_cert: Option<PathBuf>,

    /// Its private key [default: the same file]
    #[arg(long, global = true, env = "ESKER_TLS_KEY", value_name = "FILE", hide_short_help = true)]
    #[arg(requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The name that the daemon's certificate must have [default: the host of --server]
    #[arg(
        long,
        global = true,
        env = "ESKER_TLS_NAME",
        value_name = "NAME",
        hide_short_help = true
    )]
    tls_name: Option<String>,
}

impl Connection {
    pub fn options(self) -> Result<Options> {
        let mut options =
            self.retry_for.into_iter().fold(Options::default(), Options::reconnect_for);
        if let Some(tls) = self.tls()? {
            options = options.tls(tls);
        }
        let given = |text: &String| !text.is_empty();
        let servers = self.server.iter().flat_map(|text| Address::list(text));
        options = options.servers(servers).spread_reads(self.spread_reads);
        let from_file = self.token_file.as_deref().map(read_secret).transpose()?;
        if let Some(secret) = from_file.or(self.token.filter(given)) {
            options = options.token(secret.trim());
        }
        Ok(options)
    }

    fn tls(&self) -> Result<Option<Tls>> {
        let mut tls = match &self.tls_ca {
            Some(path) => Tls::with_ca(path)?,
            None if self.tls || self.tls_cert.is_some() || self.tls_name.is_some() => {
                Tls::with_system_roots()?
            }
            None => return Ok(None),
        };
        if let Some(cert) = &self.tls_cert {
            tls = tls.identity(cert, self.tls_key.as_ref().unwrap_or(cert))?;
        }
        Ok(Some(self.tls_name.iter().fold(tls, Tls::server_name)))
    }
}

fn read_secret(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|cause| Error::from(cause).context(path.display()))
}
