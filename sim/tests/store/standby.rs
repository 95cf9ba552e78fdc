//! A standby as the daemon puts it together: an election, and new cores for each role.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use esker_config::Config;
use esker_engine::Election;
use esker_io::{Env, Signal, ensure_dir};
use esker_model::{ErrorCode, Result, Role};
use esker_sim::{Node, Process};
use futures_lite::future::or;

/// How often a client looks whether the daemon that it waits for has gone.
const HANG_UP_CHECK: Duration = Duration::from_millis(20);

pub struct Standby {
    pub env: Process,
    pub config: Config,
    node: RefCell<Option<Node>>,
    pub is_fit: Rc<Cell<bool>>,
    is_stopping: Cell<bool>,
    changed: Signal,
}

impl Standby {
    pub fn start(env: Process, config: Config) -> Rc<Self> {
        let (node, is_fit) = (RefCell::default(), Rc::new(Cell::new(true)));
        let (is_stopping, changed) = Default::default();
        let standby = Rc::new(Self { env, config, node, is_fit, is_stopping, changed });
        let this = Rc::clone(&standby);
        standby.env.spawn(async move {
            // As a service manager would start it again.
            while this.run().await.is_err() {
                this.env.sleep(Duration::from_millis(200)).await;
            }
        });
        standby
    }

    /// `None` between two roles.
    pub fn node(&self) -> Option<Node> {
        self.node.borrow().clone().filter(|node| node.env.is_alive())
    }

    pub fn role(&self) -> Option<Role> {
        Some(self.node()?.store_status().role)
    }

    pub fn holds_lease(&self) -> bool {
        self.node().is_some_and(|node| node.store_status().holds_lease)
    }

    pub fn pause(&self, is_paused: bool) {
        self.env.pause(is_paused);
        self.node().inspect(|node| node.env.pause(is_paused));
    }

    pub fn kill(&self) {
        self.node.take().inspect(|node| self.env.machine().end(&node.env));
        self.env.machine().end(&self.env);
    }

    /// As SIGTERM. It does not wait.
    pub fn stop(&self) {
        self.is_stopping.set(true);
        self.changed.notify();
    }

    /// Runs a request on its cores. One that the `client` gives up on goes on there.
    pub async fn ask<T: 'static>(
        &self,
        (client, patience): (&Process, Duration),
        request: impl AsyncFnOnce(Node) -> Result<T> + 'static,
    ) -> Result<T> {
        let node = self.node().ok_or_else(|| ErrorCode::Unavailable.with("it is not serving"))?;
        let (cores, reply) = (node.env.clone(), Rc::new((Cell::new(None), Signal::default())));
        let sender = Rc::clone(&reply);
        cores.spawn(async move {
            sender.0.set(Some(request(node).await));
            sender.1.notify();
        });
        let hung_up = async {
            let deadline = client.uptime() + patience;
            while cores.is_alive() && client.uptime() < deadline {
                client.sleep(HANG_UP_CHECK).await;
            }
            Err(ErrorCode::Timeout.with("no answer came"))
        };
        or(reply.1.wait_for(|| reply.0.take()), hung_up).await
    }

    async fn run(&self) -> Result<()> {
        let (env, data) = (&self.env, self.config.data.as_deref().unwrap());
        ensure_dir(env, data).await?;
        let is_fit = Rc::clone(&self.is_fit);
        let mut election =
            Election::join(env, data, (self.config.clone(), 2), move || is_fit.get()).await?;
        let first = election.first().await;
        let (failure, mut host) = (first.as_ref().err().cloned(), first.ok());
        while let Some(present) = host {
            let node = Node::serve(&env.threads(), present);
            self.node.replace(Some(node.clone()));
            let stopped = async {
                self.changed.wait_until(|| self.is_stopping.get()).await;
                None
            };
            host = or(stopped, async { Some(election.next(&node.host).await) }).await;
            node.stop().await;
            env.machine().end(&node.env);
        }
        election.leave().await;
        failure.map_or(Ok(()), Err)
    }
}
