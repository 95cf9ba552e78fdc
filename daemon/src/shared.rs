//! What the cores have in common, and the mailboxes through which they hand each other work.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::{
        Arc, Mutex, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::Poll,
    time::Instant,
};

use atomic_waker::AtomicWaker;
use crossbeam::queue::SegQueue;
use esker_embed::Embedders;
use esker_engine::Host;
use esker_io::{
    Net,
    system::{Backend, System, since_boot},
};
use esker_model::{Activity, DaemonStatus, ErrorCode, Result, StoreStatus, limits};
use esker_nrt::{Account, Charge};

use crate::{
    access::Guard,
    channel::Channel,
    greeting::Greeting,
    pipe::PipeEnd,
    seat::{Seat, Seats},
    vitals::Vitals,
};

pub enum Mail<N: Net> {
    /// A connection that moves. One without a seat has yet to get the reply to its hello.
    Connection {
        channel: Channel<N::Socket>,
        input: Vec<u8>,
        seat: Option<Seat>,
        greeting: Greeting,
        permit: Arc<Charge>,
    },
    /// A connection on another core has requests for this one's collections.
    Pipe {
        end: PipeEnd,
        greeting: Greeting,
        permit: Arc<Charge>,
    },
    /// An edge has made a connection.
    Edge {
        socket: N::Socket,
        permit: Arc<Charge>,
    },
    /// Somebody waits for the core's figures. At most one is in a mailbox.
    Report,
    Shutdown,
}

/// Bounded by the limit on connections, since each letter holds a connection's permit.
pub struct Mailbox<N: Net> {
    letters: SegQueue<Mail<N>>,
    owner: AtomicWaker,
}

impl<N: Net> Mailbox<N> {
    pub fn post(&self, mail: Mail<N>) {
        self.letters.push(mail);
        self.owner.wake();
    }

    pub async fn next(&self) -> Mail<N> {
        poll_fn(|cx| {
            self.owner.register(cx.waker());
            self.letters.pop().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// The [`Shared`] of the daemon's present role, for the threads that outlast a change of role.
#[derive(Clone, Default)]
pub struct Current(Arc<RwLock<Option<Arc<Shared<System>>>>>);

impl Current {
    /// `None` until the data directory is open.
    pub fn get(&self) -> Option<Arc<Shared<System>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, shared: &Arc<Shared<System>>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(shared));
    }
}

/// It lasts as long as its host. A standby gets a new one, and new cores, with each role.
pub struct Shared<N: Net> {
    pub host: Arc<Host>,
    pub listeners: Arc<[N::Listener]>,
    pub mailboxes: Vec<Mailbox<N>>,
    pub seats: Seats,
    /// Counts connections, not bytes.
    pub connections: Arc<Account>,
    /// Counts the TCP connections that have yet to say who they are. They may take only half of
    /// the places, so that strangers cannot shut the Unix socket's users out.
    pub handshakes: Arc<Account>,
    pub max_connections: usize,
    pub guard: Arc<Guard>,
    pub embedders: Arc<Embedders>,
    pub vitals: Vitals,
    backend: Backend,
    /// The large frames that are being received.
    pub frames: Arc<Account>,
    /// By code, the refusals that no core has seen.
    edge_errors: Mutex<BTreeMap<&'static str, u64>>,
    is_stopping: AtomicBool,
    started: Instant,
}

impl<N: Net> Shared<N> {
    pub fn new(
        host: Host,
        listeners: Arc<[N::Listener]>,
        guard: Arc<Guard>,
        backend: Backend,
    ) -> Self {
        let config = host.config();
        let max_connections = config.net.max_connections.unwrap_or(usize::MAX);
        let mailbox = |_| Mailbox { letters: SegQueue::new(), owner: AtomicWaker::new() };
        let two_frames = 2 * (limits::MAX_FRAME_BYTES as u64 + 4);
        Self {
            mailboxes: (0..host.cores()).map(mailbox).collect(),
            seats: Seats::new(host.cores()),
            connections: Account::root(max_connections as u64),
            handshakes: Account::root(max_connections.div_ceil(2) as u64),
            vitals: Vitals::new(host.cores()),
            frames: Account::root((config.memory.budget / 4).max(two_frames)),
            edge_errors: Mutex::default(),
            embedders: Arc::default(),
            is_stopping: false.into(),
            started: Instant::now(),
            host: Arc::new(host),
            listeners,
            max_connections,
            guard,
            backend,
        }
    }

    /// Places under `net.max_connections`.
    pub fn permit(&self, count: u64) -> Result<Charge> {
        self.connections.try_charge(count).ok_or_else(|| {
            let all = self.max_connections;
            ErrorCode::Unavailable
                .with(format!("all {all} connections are taken (net.max_connections)"))
        })
    }

    /// For a new connection: its permit, and its place among the handshakes.
    pub fn admit(&self, is_remote: bool) -> Result<(Charge, Charge)> {
        let permit = self.permit(1)?;
        let turn =
            if is_remote { self.handshakes.try_charge(1) } else { Some(self.handshakes.charge(0)) };
        let crowded = || ErrorCode::Unavailable.with("too many connections are in their handshake");
        Ok((permit, turn.ok_or_else(crowded)?))
    }

    pub fn count_edge_error(&self, code: ErrorCode) {
        *self
            .edge_errors
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(code.name())
            .or_default() += 1;
    }

    pub fn add_edge_errors(&self, activity: &mut Activity) {
        for (&code, count) in &*self.edge_errors.lock().unwrap_or_else(PoisonError::into_inner) {
            *activity.errors.entry(code.into()).or_default() += count;
        }
    }

    /// For the daemon's next role. Connections wait at the listeners meanwhile.
    pub fn succeed(&self, host: Host) -> Self {
        host.reconfigure(self.host.config().clone());
        let (listeners, guard) = (Arc::clone(&self.listeners), Arc::clone(&self.guard));
        Self {
            connections: Arc::clone(&self.connections),
            handshakes: Arc::clone(&self.handshakes),
            embedders: Arc::clone(&self.embedders),
            started: self.started,
            ..Self::new(host, listeners, guard, self.backend)
        }
    }

    pub fn stop(&self) {
        self.is_stopping.store(true, SeqCst);
        self.mailboxes.iter().for_each(|mailbox| mailbox.post(Mail::Shutdown));
    }

    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// What the health checks say.
    pub fn state(&self) -> &'static str {
        if self.is_stopping() {
            "stopping"
        } else if self.vitals.stalled_cores() > 0 {
            "stalled"
        } else if !self.host.follows() && self.host.check_writer().is_err() {
            "superseded"
        } else if self.vitals.have_all_started() {
            "ready"
        } else {
            "starting"
        }
    }

    pub fn store_status(&self) -> Option<StoreStatus> {
        self.host.store_status(since_boot())
    }

    pub fn status(&self) -> DaemonStatus {
        let host = &self.host;
        DaemonStatus {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            cores: host.cores(),
            backend: self.backend.to_string(),
            epoch: host.epoch(),
            uptime_seconds: self.started.elapsed().as_secs(),
            collections: host.collection_count(),
            open_collections: host.open_collections(),
            connections: self.connections.used_bytes() as usize,
            delta_bytes: host.delta_bytes(),
            memory_used: host.budgeted_bytes(),
            memory_budget: host.config().memory.budget,
            spill_bytes: host.spill_bytes(),
            spill_budget: host.config().spill.budget,
            store: self.store_status(),
            upgrading: host.upgrades(),
        }
    }
}
