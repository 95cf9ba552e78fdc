//! The daemon's life: it takes its directory and sockets, starts the cores, and stops them.

use std::{
    io,
    os::fd::OwnedFd,
    sync::Arc,
    thread::{self, ScopedJoinHandle},
};

use esker_config::Config;
use esker_embed::Services;
use esker_io::system::System;
use esker_model::{ErrorCode, Result};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use crate::{
    access::{Guard, load_policy},
    claim,
    core_thread::{self, open_host},
    door::Door,
    listeners::{Edges, Listeners},
    machine::{self, join},
    monitor::{http, systemd::Manager},
    shared::Shared,
    supervisor::Supervisor,
};

/// Serves until SIGTERM or SIGINT. Then it answers what it has admitted, flushes, and returns.
///
/// `read_settings` is called at the start and at each SIGHUP. What it gives must name the data
/// directory and the socket. `start_api` begins to serve the HTTP APIs on their listeners, of which
/// there may be none.
pub fn serve(
    read_settings: &dyn Fn() -> Result<Config>,
    start_api: impl FnOnce(Edges, Door) -> io::Result<()>,
) -> Result<()> {
    let mut listeners = Listeners::inherit()?;
    let read_settings = || read_settings().map(machine::share_out_descriptors);
    let config = read_settings()?;
    let (Some(data), Some(socket)) = (config.data.clone(), config.socket.clone()) else {
        return Err(ErrorCode::InvalidArgument.with("`data` and `socket` must both be set"));
    };
    let addresses = listeners.addresses(&config)?;
    let guard = Arc::new(Guard::new(load_policy(&config, &addresses.concat())?));
    let embedders = Services::load(&config)?;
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
    shared.embedders.replace(embedders);
    endpoints.shared.get_or_init(|| Arc::clone(&shared));
    let (stop_edges, stopping) = tokio::sync::watch::channel(false);
    start_api(listeners.edges, Door::new(Arc::clone(&shared), stopping))?;

    thread::scope(|scope| {
        let start = |(index, options)| {
            let shared = Arc::clone(&shared);
            let run = move || core_thread::start(options, shared, index);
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
        stop_edges.send_replace(true);
        shared.stop();
        threads?.into_iter().try_for_each(join)
    })?;
    tracing::info!("stopped");
    Ok(())
}
