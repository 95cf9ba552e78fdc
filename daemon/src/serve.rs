//! The daemon's life: it takes its directory and sockets, starts the cores, and stops them.

use std::{
    io,
    os::fd::OwnedFd,
    sync::Arc,
    thread::{self, ScopedJoinHandle},
};

use esker_config::Config;
use esker_embed::Services;
use esker_engine::Host;
use esker_io::system::{CoreOptions, System};
use esker_model::{ErrorCode, Result};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};
use tokio::sync::watch;

use crate::{
    access::{Guard, load_policy},
    claim,
    core_thread::{self, open_host},
    door::Door,
    listeners::{Edges, Listeners},
    machine::{self, join},
    monitor::{http, systemd::Manager},
    shared::{Current, Shared},
    standby::Standby,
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
    let current = Current::default();
    http::start(listeners.http, Arc::clone(&guard), current.clone())?;
    let mut manager = Manager::new();
    manager.describe(format!("Recovering {}", data.display()));
    let (cores, backend) = (options.len(), options[0].backend);
    let (standby, host) = match config.store.standby {
        true => Standby::start(&data, (config, cores), &current).map(|it| (Some(it.0), it.1))?,
        false => (None, open_host(&data, config, options[0], cores)?),
    };

    tracing::info!(data = %data.display(), cores, %backend, epoch = host.epoch(), "serving");
    let unix = listeners.unix.into_iter().map(OwnedFd::from);
    let sockets = unix.chain(listeners.tcp.into_iter().map(OwnedFd::from)).collect();
    let shared = Arc::new(Shared::<System>::new(host, sockets, guard, backend));
    shared.embedders.replace(embedders);
    current.set(&shared);
    let (stop_edges, stopping) = watch::channel(false);
    start_api(listeners.edges, Door::new(current.clone(), stopping))?;

    let mut supervisor = Supervisor {
        shared,
        standby: standby.as_ref(),
        manager: &mut manager,
        data: &data,
        addresses: &addresses.concat(),
        read_settings: &read_settings,
        settings_failed: false,
    };
    while let Some(host) = run_cores(&mut supervisor, &options, &mut signals, &stop_edges)? {
        let role = if host.follows() { "a follower" } else { "the writer" };
        tracing::info!(epoch = host.epoch(), "is now {role}");
        supervisor.shared = Arc::new(supervisor.shared.succeed(host));
        current.set(&supervisor.shared);
    }
    standby.map_or(Ok(()), Standby::leave)?;
    tracing::info!("stopped");
    Ok(())
}

/// Serves in one role. Gives the host of the next, or `None` if the daemon is to stop.
fn run_cores(
    supervisor: &mut Supervisor<'_>,
    options: &[CoreOptions],
    signals: &mut Signals,
    stop_edges: &watch::Sender<bool>,
) -> Result<Option<Host>> {
    let (shared, standby) = (Arc::clone(&supervisor.shared), supervisor.standby);
    standby.inspect(|standby| standby.note_serving(&shared.host));
    thread::scope(|scope| {
        let start = |(index, &options)| {
            let shared = Arc::clone(&shared);
            let run = move || core_thread::start(options, shared, index);
            thread::Builder::new().name(format!("esker-core-{index}")).spawn_scoped(scope, run)
        };
        let threads: io::Result<Vec<_>> = options.iter().enumerate().map(start).collect();
        // A core that ends by itself takes the daemon with it.
        let next = threads.as_ref().ok().and_then(|threads| {
            supervisor.run(signals, || threads.iter().any(ScopedJoinHandle::is_finished))
        });
        if next.is_none() {
            tracing::info!("stopping");
            standby.inspect(|standby| standby.note_stopping());
            supervisor.manager.stopping();
            supervisor.manager.describe("Flushing".into());
            stop_edges.send_replace(true);
        }
        shared.stop();
        threads?.into_iter().try_for_each(join)?;
        Ok(next)
    })
}
