//! The engine inside a command, for work on a store or a data directory that needs no daemon.

use std::{
    fs::File,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process,
    sync::Arc,
    thread,
};

use esker_config::Config;
use esker_io::system::{Backend, CoreOptions, System, run_core};
use esker_model::{ErrorCode, Result};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::{
    access::{Guard, Policy},
    claim,
    core_thread::{self, open_host},
    shared::Shared,
};

/// It works wherever the command does.
const OPTIONS: CoreOptions =
    CoreOptions { cpu: None, spin: std::time::Duration::ZERO, backend: Backend::Portable };

pub fn without_daemon<T: 'static>(
    work: impl AsyncFnOnce(System) -> Result<T> + 'static,
) -> Result<T> {
    run_core(OPTIONS, work)?
}

/// Keeps daemons out of an existing data directory, for as long as the file is open.
pub fn lock_data_directory(data: &Path) -> Result<File> {
    if !data.join("LOCK").exists() && !data.join("wal").exists() {
        return Err(ErrorCode::NotFound.with(format!("{} is not a data directory", data.display())));
    }
    claim::data_directory(data)
}

/// Follows the store of `config` while `work` runs, and gives it the socket of that follower. A
/// signal ends the process, but only after the follower has withdrawn its records.
pub fn with_follower<T>(mut config: Config, work: impl FnOnce(PathBuf) -> T) -> Result<T> {
    let dir = tempfile::Builder::new().prefix("esker-").tempdir()?;
    let (socket, mut signals) =
        (dir.path().join("socket"), Signals::new([SIGTERM, SIGINT, SIGHUP])?);
    let (listener, _name) = claim::unix_socket(&socket, 0o600)?;
    config.store.follow = true;
    let guard = Arc::new(Guard::new(Policy::load(&config)?));
    let host = open_host(dir.path(), config, OPTIONS, 1)?;
    let shared = Arc::new(Shared::<System>::new(
        host,
        [OwnedFd::from(listener)].into(),
        guard,
        OPTIONS.backend,
    ));

    let (served, finish) = (Arc::clone(&shared), signals.handle());
    let follower = thread::spawn(move || core_thread::start(OPTIONS, served, 0));
    let warden = thread::spawn(move || {
        let signal = signals.forever().next();
        shared.stop();
        let stopped = follower.join();
        drop(dir);
        signal.inspect(|signal| process::exit(128 + signal));
        stopped.expect("a panic aborts the command")
    });
    let output = work(socket);
    finish.close();
    warden.join().expect("a panic aborts the command")?;
    Ok(output)
}
