//! A core's thread, from start to stop: it accepts connections, and takes mail from other cores.

use std::{
    io,
    panic::{self, AssertUnwindSafe},
    path::Path,
    process,
    rc::Rc,
    sync::Arc,
    thread,
    time::Duration,
};

use esker_config::Config;
use esker_engine::Host;
use esker_io::{
    Net, Origin,
    system::{CoreOptions, System, run_core},
};
use esker_model::Result;
use futures_lite::future::or;

use crate::{
    channel::Channel,
    connection::{self, Stranger},
    core::Core,
    machine::join,
    shared::{Mail, Shared},
    vitals::{CoreFigures, PULSE},
};

/// At a stop, connections have this long to take their last replies.
const GRACE: Duration = Duration::from_secs(2);
/// A standby waits for them this long before it closes its collections, and again after that.
/// Another waits for it, and its clients send again what it leaves unanswered.
const STANDBY_GRACE: Duration = Duration::from_millis(200);
const GRACE_CHECK: Duration = Duration::from_millis(2);
/// An accept that fails, as for want of descriptors, would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Opens the data directory on a core that lasts only as long as that takes.
pub fn open_host(data: &Path, config: Config, options: CoreOptions, cores: usize) -> Result<Host> {
    let data = data.to_owned();
    let open = async move |env: System| Host::open(&env, &data, config, cores).await;
    thread::scope(|scope| join(scope.spawn(move || run_core(options, open))))?
}

/// Makes the calling thread a core until the daemon stops. A panic that no collection has contained
/// aborts the process: a daemon that lost one core would keep its lock and answer nobody.
pub fn start(options: CoreOptions, shared: Arc<Shared<System>>, index: usize) -> io::Result<()> {
    let serve = || run_core(options, async move |env| run(env, shared, index).await);
    panic::catch_unwind(AssertUnwindSafe(serve)).unwrap_or_else(|_| process::abort())
}

async fn run<N: Net>(env: N, shared: Arc<Shared<N>>, index: usize) {
    let core = Core::new(env, shared, index);
    core.env.spawn(keep_pulse(Rc::clone(&core)));
    for listener in 0..core.shared.listeners.len() {
        core.spawn(accept(Rc::clone(&core), listener));
    }
    take_mail(&core).await;

    core.wake_tasks();
    let is_standby = core.config().store.standby;
    let grace = if is_standby { STANDBY_GRACE } else { GRACE };
    drain(&core, grace, || core.shared.connections.used_bytes() == 0).await;
    core.shard.stop().await;
    if is_standby {
        drain(&core, grace, || !core.has_tasks()).await;
    }
}

/// Connections elsewhere may still forward what they had received.
async fn drain<N: Net>(core: &Rc<Core<N>>, limit: Duration, is_drained: impl Fn() -> bool) {
    let drained = async {
        while !is_drained() {
            core.env.sleep(GRACE_CHECK).await;
        }
    };
    core.env.until(core.env.uptime() + limit, or(drained, take_mail(core))).await;
}

/// Returns when told to stop.
async fn take_mail<N: Net>(core: &Rc<Core<N>>) {
    loop {
        match core.shared.mailboxes[core.index].next().await {
            Mail::Connection {
                channel: Channel { stream, tls },
                input,
                seat,
                greeting,
                permit,
            } => {
                let channel = Channel { stream: core.env.attach(stream), tls };
                core.spawn(connection::serve_client(
                    Rc::clone(core),
                    (channel, input),
                    seat,
                    greeting,
                    permit,
                ));
            }
            Mail::Pipe { end, greeting, permit } => {
                core.spawn(connection::serve_pipe(Rc::clone(core), end, greeting, permit));
            }
            Mail::Edge { socket, permit } => {
                let (stream, turn) = (core.env.attach(socket), core.shared.handshakes.charge(0));
                let stranger = Stranger { stream, origin: Origin::Edge, permit, turn };
                core.spawn(connection::greet(Rc::clone(core), stranger));
            }
            Mail::Report => {
                let (mut activity, collections) = core.shard.figures();
                core.traffic.describe(&mut activity);
                if core.index == 0 {
                    core.shared.add_edge_errors(&mut activity);
                }
                core.shared.vitals.publish(core.index, CoreFigures { activity, collections });
            }
            Mail::Shutdown => return,
        }
    }
}

async fn keep_pulse<N: Net>(core: Rc<Core<N>>) {
    loop {
        core.shared.vitals.beat(core.index, core.shard.opening());
        core.env.sleep(PULSE).await;
    }
}

async fn accept<N: Net>(core: Rc<Core<N>>, listener: usize) {
    let listener = &core.shared.listeners[listener];
    while let Some(accepted) = core.unless_stopping(core.env.accept(listener)).await {
        match accepted {
            Ok(socket) => receive(&core, socket).await,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                core.env.sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn receive<N: Net>(core: &Rc<Core<N>>, socket: N::Socket) {
    // It fails only for a peer that has gone again.
    let Ok(origin) = core.env.origin(&socket) else { return };
    let stream = core.env.attach(socket);
    match core.shared.admit(matches!(origin, Origin::Remote(_))) {
        Ok((permit, turn)) => {
            let stranger = Stranger { stream, origin, permit: permit.into(), turn };
            core.spawn(connection::greet(Rc::clone(core), stranger));
        }
        Err(error) => connection::turn_away(core, stream, error).await,
    }
}
