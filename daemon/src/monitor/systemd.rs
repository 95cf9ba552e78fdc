//! Notifications for a service of `Type=notify`. Without a manager to hear them they do nothing.

use std::time::Instant;

use sd_notify::NotifyState;

use crate::vitals::Vitals;

pub struct Manager {
    status: String,
    last_fed: Option<Instant>,
}

impl Manager {
    pub fn new() -> Self {
        Self {
            status: String::new(),
            last_fed: sd_notify::watchdog_enabled().map(|_| Instant::now()),
        }
    }

    pub fn describe(&mut self, status: String) {
        if status != self.status {
            send(&[NotifyState::Status(&status)]);
            self.status = status;
        }
    }

    pub fn ready(&self) {
        send(&[NotifyState::Ready]);
    }

    pub fn reloading(&self) {
        let now = NotifyState::monotonic_usec_now();
        send(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
    }

    pub fn stopping(&self) {
        send(&[NotifyState::Stopping]);
    }

    /// Feeds the watchdog if every core has had a turn since it was last fed.
    pub fn feed_watchdog(&mut self, vitals: &Vitals) {
        let now = Instant::now();
        if self.last_fed.is_some_and(|last_fed| vitals.have_all_moved_since(last_fed)) {
            self.last_fed = Some(now);
            send(&[NotifyState::Watchdog]);
        }
    }
}

fn send(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::debug!(%error, "cannot notify the service manager");
    }
}
