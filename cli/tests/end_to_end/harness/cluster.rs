//! Three standbys on one store.

use std::{
    net::TcpListener,
    process::{self, Command},
    sync::atomic::{AtomicU8, Ordering::Relaxed},
    time::Duration,
};

use esker_client::{Address, Options, StoreStatus, blocking::Client};
use rustix::process::Signal;

use super::{Daemon, Run, Store, esker, eventually};

pub struct Cluster {
    pub daemons: [Daemon; 3],
    /// What each advertises.
    pub addresses: [String; 3],
    pub store: Store,
    flags: String,
}

impl Cluster {
    pub fn start(store: Store, flags: &str) -> Self {
        // A port must stay free while its daemon is down, so each cluster has a loopback address of its own.
        static CLUSTERS: AtomicU8 = AtomicU8::new(1);
        let [low, high, ..] = process::id().to_le_bytes();
        let host = format!("127.{}.{low}.{}", high.max(1), CLUSTERS.fetch_add(1, Relaxed));
        let ports = [(); 3].map(|()| TcpListener::bind((&*host, 0)).unwrap());
        let addresses = ports.map(|it| it.local_addr().unwrap().to_string());
        let (daemons, flags) = ([(); 3].map(|()| Daemon::stopped()), flags.to_owned());
        let mut cluster = Self { daemons, addresses, store, flags };
        (0..3).for_each(|index| cluster.revive(index));
        cluster
    }

    pub fn options(&self) -> Options {
        Options::default().servers(self.addresses.clone().map(Address::Tcp))
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = esker(line);
        command.args(["--server", &self.addresses.join(",")]).current_dir(self.store.dir.path());
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line), "")
    }

    /// `None` if it does not answer.
    pub fn status(&self, index: usize) -> Option<StoreStatus> {
        let options = self.daemons[index].options().timeout(Duration::ZERO);
        let patience = Duration::from_millis(300);
        Client::new(options.silence_timeout(patience).reconnect_for(patience)).status().ok()?.store
    }

    /// Waits for there to be one.
    pub fn writer(&self) -> usize {
        let mut writer = None;
        eventually("a daemon held the lease", || {
            writer = (0..3).find(|&index| self.status(index).is_some_and(|it| it.holds_lease));
            writer.is_some()
        });
        writer.unwrap()
    }

    /// Pauses a daemon, or waits for it to end.
    pub fn strike(&mut self, index: usize, signal: Signal) {
        match signal {
            Signal::STOP => self.daemons[index].signal(signal),
            _ => assert_eq!(self.daemons[index].stop(signal).success(), signal == Signal::TERM),
        }
    }

    pub fn revive(&mut self, index: usize) {
        let flags = format!("--standby --advertise {} {}", self.addresses[index], self.flags);
        match &mut self.daemons[index] {
            paused if paused.is_running() => paused.signal(Signal::CONT),
            ended => self.store.resume(ended, &flags),
        }
    }
}
