//! `esker demo`.
//!
//! The daemon runs twice. The first time it has a token for each author of the catalogue, since that
//! is how a commit learns who made it. The second time it serves the console, and asks for none.

mod catalogue;

use std::{
    io,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Duration,
};

use clap::Args;
use esker_client::{Error, Result};
use esker_config::Config;
use esker_daemon::{Door, Edges};
use serde::Serialize;
use signal_hook::{
    consts::{SIGHUP, SIGTERM},
    iterator::Signals,
    low_level::raise,
};
use tracing::level_filters::LevelFilter;

use self::catalogue::Catalogue;
use crate::{
    context::Context,
    failure::Outcome,
    log,
    output::{Output, Show},
};

/// Try the console, on a small catalogue that has a history
///
/// It runs a daemon in a temporary directory, and prints the address to open in a browser. Ctrl-C
/// stops the daemon and deletes the directory. Until then every user of this machine can read and
/// write it.
#[derive(Args)]
pub struct Demo {
    /// Where to serve the console; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    api: String,
}

#[derive(Serialize)]
struct Address {
    url: String,
    socket: PathBuf,
}

impl Show for Address {
    fn show(&self) -> String {
        format!(
            "Open the console at {}\n\nCommands reach this daemon too:\n  \
             esker --server {} search products --text kettle\n\n\
             Ctrl-C stops it and deletes its data.",
            self.url,
            self.socket.display()
        )
    }
}

impl Demo {
    pub fn run(self, context: Context) -> Outcome {
        log::start(LevelFilter::WARN);
        let dir = tempfile::Builder::new().prefix("esker-demo-").tempdir().map_err(Error::from)?;
        let socket = dir.path().join("esker.sock");
        let mut config = Config::load_within(esker_daemon::memory_limit(), "", &[])?;
        (config.data, config.socket) = (Some(dir.path().join("data")), Some(socket.clone()));
        config.cores = Some(1);
        stop_at_hangup().map_err(Error::from)?;
        if !fill(config.clone(), &dir.path().join("tokens.toml"), socket.clone())? {
            return Ok(());
        }
        config.api = Some(self.api);
        let start = |edges, door| serve_console(edges, door, socket, context.output);
        Ok(esker_daemon::serve(&|| Ok(config.clone()), start)?)
    }
}

/// A daemon only reloads at SIGHUP, and this one must not outlive its terminal.
fn stop_at_hangup() -> io::Result<()> {
    let mut hangups = Signals::new([SIGHUP])?;
    thread::spawn(move || hangups.forever().try_for_each(|_| raise(SIGTERM)));
    Ok(())
}

/// False if the user has stopped it.
fn fill(mut config: Config, tokens: &Path, socket: PathBuf) -> Result<bool> {
    let catalogue = Catalogue::with_tokens_in(tokens)?;
    config.access.tokens = Some(tokens.to_owned());
    let (report, outcome) = mpsc::channel();
    thread::spawn(move || {
        while UnixStream::connect(&socket).is_err() {
            thread::sleep(Duration::from_millis(10));
        }
        _ = report.send(catalogue.write(&socket));
        raise(SIGTERM)
    });
    esker_daemon::serve(&|| Ok(config.clone()), |_, _| Ok(()))?;
    Ok(outcome.try_recv().ok().transpose()?.is_some())
}

fn serve_console(edges: Edges, door: Door, socket: PathBuf, output: Output) -> io::Result<()> {
    let url = format!("http://{}/", edges.api[0].local_addr()?);
    esker_http::start([(esker_http::API, edges.api)], door)?;
    output.print(&Address { url, socket }).map_err(|_| io::Error::other("cannot print the address"))
}
