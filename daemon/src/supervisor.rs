//! The main thread, while the cores work: signals, reloads, and the service manager.

use std::{
    net::SocketAddr,
    path::Path,
    sync::{Arc, atomic::Ordering::SeqCst},
    thread,
    time::Duration,
};

use esker_config::{Config, TokenFile};
use esker_embed::Services;
use esker_engine::Host;
use esker_io::system::System;
use esker_model::Result;
use signal_hook::{consts::SIGHUP, iterator::Signals};

use crate::{
    access::{Policy, load_policy, read_tokens},
    monitor::systemd::Manager,
    shared::Shared,
    standby::Standby,
    watched_file::WatchedFile,
};

const TICK: Duration = Duration::from_millis(50);
const STARTING_TICK: Duration = Duration::from_millis(1);

pub struct Supervisor<'a> {
    pub shared: Arc<Shared<System>>,
    pub standby: Option<&'a Standby>,
    pub manager: &'a mut Manager,
    pub data: &'a Path,
    /// Every TCP address that the daemon listens on.
    pub addresses: &'a [SocketAddr],
    pub read_settings: &'a dyn Fn() -> Result<Config>,
    /// Whether the last reload of the settings has failed.
    pub settings_failed: bool,
}

impl Supervisor<'_> {
    /// Gives the host of a standby's next role. `None` at a signal to stop, or when a core
    /// `has_ended` by itself.
    pub fn run(&mut self, signals: &mut Signals, has_ended: impl Fn() -> bool) -> Option<Host> {
        let vitals = &self.shared.vitals;
        self.measure_disk();
        while !vitals.have_all_started() && !has_ended() {
            thread::sleep(STARTING_TICK);
        }
        let (mut is_announced, mut tokens_failed) = (false, false);
        let mut tokens_file = WatchedFile::default();
        while !has_ended() && !self.standby.is_some_and(Standby::has_ended) {
            for signal in signals.pending() {
                if signal != SIGHUP {
                    return None;
                }
                self.manager.reloading();
                self.settings_failed = !succeeds(self.reload());
                is_announced = false;
            }
            if let Some(next) = self.standby.and_then(Standby::take_next) {
                return Some(next);
            }
            let path = self.shared.host.config().access.tokens.as_deref();
            tokens_failed &= path.is_some();
            if let Some(path) = path
                && let Some(tokens) = tokens_file.poll(path, read_tokens)
            {
                tokens_failed = !succeeds(tokens.map(|tokens| self.take_tokens(path, tokens)));
            }
            vitals.reload_failed.store(self.settings_failed || tokens_failed, SeqCst);
            self.measure_disk();
            self.manager.describe(self.status());
            if !std::mem::replace(&mut is_announced, true) {
                self.manager.ready();
            }
            self.manager.feed_watchdog(vitals);
            thread::sleep(TICK);
        }
        None
    }

    /// Nothing changes unless all of it is good.
    fn reload(&self) -> Result<()> {
        let (host, wanted) = (&self.shared.host, (self.read_settings)()?);
        let config = host.config().reloaded(&wanted);
        let embedders = Services::load(&config)?;
        self.shared.guard.replace(load_policy(&config, self.addresses)?);
        self.shared.embedders.replace(embedders);
        let (changed, waiting) = (host.config().differences(&config), config.differences(&wanted));
        host.reconfigure(config);
        tracing::info!(?changed, "reloaded settings, tokens and certificates");
        if !waiting.is_empty() {
            tracing::warn!("only a restart changes {}", waiting.join(", "));
        }
        Ok(())
    }

    fn take_tokens(&self, path: &Path, tokens: TokenFile) {
        let mut policy = Policy::clone(&self.shared.guard.policy());
        if policy.tokens.as_ref() != Some(&tokens) {
            tracing::info!(tokens = tokens.tokens.len(), "reloaded {}", path.display());
            policy.tokens = Some(tokens);
            self.shared.guard.replace(policy);
        }
    }

    fn measure_disk(&self) {
        if let Ok(disk) = rustix::fs::statvfs(self.data) {
            let vitals = &self.shared.vitals;
            vitals.disk_bytes.store(disk.f_blocks.saturating_mul(disk.f_frsize), SeqCst);
            vitals.disk_free_bytes.store(disk.f_bavail.saturating_mul(disk.f_frsize), SeqCst);
        }
    }

    fn status(&self) -> String {
        let (host, vitals) = (&self.shared.host, &self.shared.vitals);
        let troubles = [
            (vitals.stalled_cores() > 0).then(|| "a core has stalled".to_owned()),
            Some(vitals.recovering()).filter(|&n| n > 0).map(|n| format!("recovering {n}")),
            vitals.reload_failed.load(SeqCst).then(|| "the last reload failed".to_owned()),
        ];
        let serving =
            format!("Collections: {} ({} open)", host.collection_count(), host.open_collections());
        troubles.into_iter().flatten().fold(serving, |text, trouble| format!("{text}; {trouble}"))
    }
}

fn succeeds(reload: Result<()>) -> bool {
    reload
        .inspect_err(|error| tracing::error!(%error, "cannot reload; nothing has changed"))
        .is_ok()
}
