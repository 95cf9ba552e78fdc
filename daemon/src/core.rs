//! One core: its shard of the collections, and the connections that it serves.

use std::{
    cell::RefCell,
    future::poll_fn,
    io,
    panic::{self, AssertUnwindSafe},
    process,
    rc::Rc,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use esker_config::Config;
use esker_engine::Shard;
use esker_io::{
    Net, Origin,
    system::{CoreOptions, System, run_core},
};
use futures_lite::future::or;
use slab::Slab;

use crate::{
    connection::{self, Channel, Stranger},
    monitor::{CoreFigures, PULSE, Traffic},
    shared::{Mail, Shared},
};

/// At a stop, connections have this long to take their last replies.
const GRACE: Duration = Duration::from_secs(2);
const GRACE_CHECK: Duration = Duration::from_millis(2);
/// An accept that fails, as for want of descriptors, would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Core<N: Net> {
    pub env: N,
    pub index: usize,
    pub shared: Arc<Shared<N>>,
    pub shard: Rc<Shard<N>>,
    pub traffic: Rc<Traffic>,
    /// The tasks that must look up when the daemon stops.
    tasks: RefCell<Slab<Waker>>,
}

/// Makes the calling thread a core until the daemon stops. A panic that no collection has contained
/// aborts the process: a daemon that lost one core would keep its lock and answer nobody.
pub fn start(options: CoreOptions, shared: Arc<Shared<System>>, index: usize) -> io::Result<()> {
    let serve = || run_core(options, async move |env| run(env, shared, index).await);
    panic::catch_unwind(AssertUnwindSafe(serve)).unwrap_or_else(|_| process::abort())
}

async fn run<N: Net>(env: N, shared: Arc<Shared<N>>, index: usize) {
    let shard = Shard::start(env.clone(), Arc::clone(&shared.host), index);
    let core = Rc::new(Core {
        env,
        index,
        shared,
        shard,
        traffic: Rc::default(),
        tasks: RefCell::default(),
    });
    core.env.spawn(Rc::clone(&core).keep_pulse());
    for listener in 0..core.shared.listeners.len() {
        core.spawn(Rc::clone(&core).accept(listener));
    }
    core.take_mail().await;

    core.tasks.borrow().iter().for_each(|(_, task)| task.wake_by_ref());
    let drained = async {
        while core.shared.connections.used_bytes() > 0 {
            core.env.sleep(GRACE_CHECK).await;
        }
    };
    // Connections elsewhere may still forward what they had received.
    core.env.until(core.env.uptime() + GRACE, or(drained, core.take_mail())).await;
    core.shard.stop().await;
}

impl<N: Net> Core<N> {
    #[inline]
    pub fn config(&self) -> &Config {
        self.shared.host.config()
    }

    /// Gives up on `future` when the daemon stops. For tasks that the core has spawned.
    pub async fn unless_stopping<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let stop =
            poll_fn(|_| if self.shared.is_stopping() { Poll::Ready(None) } else { Poll::Pending });
        or(stop, async { Some(future.await) }).await
    }

    fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let core = Rc::clone(self);
        self.env.spawn(async move {
            let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
            let key = core.tasks.borrow_mut().insert(waker);
            task.await;
            core.tasks.borrow_mut().remove(key);
        });
    }

    /// Returns when told to stop.
    async fn take_mail(self: &Rc<Self>) {
        loop {
            let core = Rc::clone(self);
            match self.shared.mailboxes[self.index].next().await {
                Mail::Connection { channel: Channel { stream, tls }, input, greeting, permit } => {
                    let channel = Channel { stream: self.env.attach(stream), tls };
                    self.spawn(connection::serve_client(core, channel, input, greeting, permit));
                }
                Mail::Pipe { end, greeting, permit } => {
                    self.spawn(connection::serve_pipe(core, end, greeting, permit));
                }
                Mail::Report => {
                    let (mut activity, collections) = self.shard.figures();
                    self.traffic.describe(&mut activity);
                    self.shared.vitals.publish(self.index, CoreFigures { activity, collections });
                }
                Mail::Stop => return,
            }
        }
    }

    async fn keep_pulse(self: Rc<Self>) {
        loop {
            self.shared.vitals.beat(self.index, self.shard.opening());
            self.env.sleep(PULSE).await;
        }
    }

    async fn accept(self: Rc<Self>, listener: usize) {
        let listener = &self.shared.listeners[listener];
        while let Some(accepted) = self.unless_stopping(self.env.accept(listener)).await {
            match accepted {
                Ok(socket) => self.receive(socket).await,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    self.env.sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn receive(self: &Rc<Self>, socket: N::Socket) {
        // It fails only for a peer that has gone again.
        let Ok(origin) = self.env.origin(&socket) else { return };
        let Shared { connections, handshakes, max_connections, .. } = &*self.shared;
        let stream = self.env.attach(socket);
        let turn = match origin {
            Origin::Local { .. } => Some(handshakes.charge(0)),
            Origin::Remote(_) => handshakes.try_charge(1),
        };
        let why = match (connections.try_charge(1).map(Arc::new), turn) {
            (Some(permit), Some(turn)) => {
                let stranger = Stranger { stream, origin, permit, turn };
                return self.spawn(connection::greet(Rc::clone(self), stranger));
            }
            (None, _) => {
                format!("all {max_connections} connections are taken (net.max_connections)")
            }
            (_, None) => "too many connections are in their handshake".into(),
        };
        connection::turn_away(self, stream, why).await;
    }
}
