//! A standby's thread, which contends for the lease and opens a host for each change of role.
//!
//! It is apart from the cores, so that the lease is renewed while they are stopped and started.

use std::{
    path::Path,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
};

use esker_config::Config;
use esker_engine::{Election, Host};
use esker_io::system::{Backend, CoreOptions, System, run_core};
use esker_model::{ErrorCode, Result};
use futures_lite::future::or;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::shared::Current;

pub struct Standby {
    /// The host that serves, or `None` when the daemon begins to stop.
    news: UnboundedSender<Option<Arc<Host>>>,
    hosts: mpsc::Receiver<Host>,
    thread: JoinHandle<Result<()>>,
}

impl Standby {
    /// Gives the host to begin with too.
    pub fn start(
        data: &Path,
        settings: (Config, usize),
        current: &Current,
    ) -> Result<(Self, Host)> {
        let (data, current) = (data.to_owned(), current.clone());
        let ((news, heard), (opened, hosts)) = (unbounded_channel(), mpsc::channel());
        let is_fit = move || current.get().is_none_or(|it| it.vitals.stalled_cores() == 0);
        let contend = async move |env: System| {
            let mut election = Election::join(&env, &data, settings, is_fit).await?;
            let outcome = contend(&mut election, heard, opened).await;
            election.leave().await;
            outcome
        };
        let options = CoreOptions { backend: Backend::Portable, ..CoreOptions::default() };
        let thread = thread::Builder::new()
            .name("esker-standby".into())
            .spawn(move || run_core(options, contend)?)?;
        let standby = Self { news, hosts, thread };
        match standby.hosts.recv() {
            Ok(host) => Ok((standby, host)),
            Err(_) => Err(standby.leave().expect_err("it ends early only by an error")),
        }
    }

    /// No other host runs any more.
    pub fn note_serving(&self, host: &Arc<Host>) {
        _ = self.news.send(Some(Arc::clone(host)));
    }

    /// The host of the next role, if that has come.
    pub fn take_next(&self) -> Option<Host> {
        self.hosts.try_recv().ok()
    }

    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// From now on it seeks no other role, but keeps the lease if it has that.
    pub fn note_stopping(&self) {
        _ = self.news.send(None);
    }

    /// Gives up the lease. The cores must have stopped.
    pub fn leave(self) -> Result<()> {
        drop(self.news);
        let panicked = |_| Err(ErrorCode::Internal.with("the standby's thread has panicked"));
        self.thread.join().unwrap_or_else(panicked)
    }
}

async fn contend(
    election: &mut Election<System>,
    mut news: UnboundedReceiver<Option<Arc<Host>>>,
    opened: mpsc::Sender<Host>,
) -> Result<()> {
    _ = opened.send(election.first().await?);
    while let Some(heard) = news.recv().await {
        let Some(host) = heard else { continue };
        // To give up a takeover halfway is no worse than a crash.
        let next = async { Some(election.next(&host).await) };
        if let Some(next) = or(async { news.recv().await.and(None) }, next).await {
            _ = opened.send(next);
        }
    }
    Ok(())
}
