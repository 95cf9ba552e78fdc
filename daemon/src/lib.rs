//! Esker's daemon: a thread a core, the listeners, and the path from a socket to a collection.

mod access;
mod answer;
mod attached;
mod claim;
mod connection;
mod core;
pub mod doctor;
mod listeners;
mod machine;
mod monitor;
mod pipe;
mod shared;
mod supervisor;
mod watched_file;

use std::{
    io,
    net::SocketAddr,
    os::fd::OwnedFd,
    path::Path,
    sync::Arc,
    thread::{self, ScopedJoinHandle},
};

use esker_config::Config;
use esker_engine::Host;
use esker_io::system::{CoreOptions, System, run_core};
pub use esker_io::system::{memory_limit, passes_panics_on, usable_cores};
use esker_model::{ErrorCode, Result};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::{
    access::{Guard, Policy},
    listeners::Listeners,
    monitor::{http, systemd::Manager},
    shared::Shared,
    supervisor::Supervisor,
};
pub use crate::{
    access::{new_token, read_tokens},
    attached::{lock_data_directory, with_follower, without_daemon},
};

/// Serves until SIGTERM or SIGINT. Then it answers what it has admitted, flushes, and returns.
///
/// `read_settings` is called at the start and at each SIGHUP. What it gives must name the data
/// directory and the socket.
pub fn serve(read_settings: &dyn Fn() -> Result<Config>) -> Result<()> {
    let mut listeners = Listeners::inherit()?;
    let read_settings = || read_settings().map(machine::share_out_descriptors);
    let config = read_settings()?;
    let (Some(data), Some(socket)) = (config.data.clone(), config.socket.clone()) else {
        return Err(ErrorCode::InvalidArgument.with("`data` and `socket` must both be set"));
    };
    let addresses = listeners.addresses(&config)?;
    let guard = Arc::new(Guard::new(load_policy(&config, &addresses.concat())?));
    let options = machine::plan_cores(&config)?;

    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let _lock = claim::data_directory(&data)?;
    let _socket_file = listeners.bind((&socket, config.socket_mode), &addresses)?;
    listeners.announce(&guard.policy())?;
    let endpoints = http::start(listeners.http, Arc::clone(&guard))?;
    let mut manager = Manager::new();
    manager.describe(format!("Recovering {}", data.display()));
    let (cores, backend) = (options.len(), options[0].backend);
    let host = open_host(&data, config, options[0], cores)?;

    tracing::info!(data = %data.display(), cores, %backend, epoch = host.epoch(), "serving");
    let unix = listeners.unix.into_iter().map(OwnedFd::from);
    let sockets = unix.chain(listeners.tcp.into_iter().map(OwnedFd::from)).collect();
    let shared = Arc::new(Shared::<System>::new(host, sockets, guard, backend));
    endpoints.shared.get_or_init(|| Arc::clone(&shared));

    thread::scope(|scope| {
        let start = |(index, options)| {
            let shared = Arc::clone(&shared);
            let run = move || core::start(options, shared, index);
            thread::Builder::new().name(format!("esker-core-{index}")).spawn_scoped(scope, run)
        };
        let threads: io::Result<Vec<_>> = options.into_iter().enumerate().map(start).collect();
        if let Ok(threads) = &threads {
            let (addresses, read_settings) = (&addresses.concat(), &read_settings);
            let manager = &mut manager;
            // A core that ends by itself takes the daemon with it.
            Supervisor { shared: &shared, manager, data: &data, addresses, read_settings }
                .run(&mut signals, || threads.iter().any(ScopedJoinHandle::is_finished));
        }
        tracing::info!("stopping");
        manager.stopping();
        manager.describe("Flushing".into());
        shared.stop();
        threads?.into_iter().try_for_each(join)
    })?;
    tracing::info!("stopped");
    Ok(())
}

/// Reads the tokens and certificates that `config` names, and refuses what `serve` would.
pub fn check(config: &Config) -> Result<()> {
    config.store.check_role()?;
    check_access(config)
}

fn check_access(config: &Config) -> Result<()> {
    load_policy(config, &Listeners::default().addresses(config)?.concat()).map(drop)
}

fn load_policy(config: &Config, addresses: &[SocketAddr]) -> Result<Policy> {
    let policy = Policy::load(config)?;
    addresses.iter().try_for_each(|&address| policy.check_exposure(address, config.insecure))?;
    Ok(policy)
}

fn open_host(data: &Path, config: Config, options: CoreOptions, cores: usize) -> Result<Host> {
    let data = data.to_owned();
    let open = async move |env: System| Host::open(&env, &data, config, cores).await;
    thread::scope(|scope| join(scope.spawn(move || run_core(options, open))))?
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
