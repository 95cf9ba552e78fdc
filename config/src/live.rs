//! Settings that a running daemon can replace.

use std::ops::Deref;

use toml::Table;

use crate::Config;

/// The settings in force. Earlier editions are kept, so that reading one needs no lock.
pub struct LiveConfig(boxcar::Vec<Config>);

impl From<Config> for LiveConfig {
    fn from(config: Config) -> Self {
        Self(boxcar::vec![config])
    }
}

impl Deref for LiveConfig {
    type Target = Config;

    #[inline]
    fn deref(&self) -> &Config {
        &self.0[self.0.count() - 1]
    }
}

impl LiveConfig {
    /// For one thread at a time.
    pub fn replace(&self, config: Config) {
        if config != **self {
            self.0.push(config);
        }
    }
}

impl Config {
    /// These settings, with those of `new` that take effect without a restart.
    pub fn reloaded(&self, new: &Self) -> Self {
        let (mut config, new) = (self.clone(), new.clone());
        (config.access, config.tls, config.metrics) = (new.access, new.tls, new.metrics);
        (config.flush, config.retention) = (new.flush, new.retention);
        (config.wal, config.disk) = (new.wal, new.disk);
        config.embedders = new.embedders;
        config.collections.idle_timeout = new.collections.idle_timeout;
        (config.store.ship_interval, config.store.poll_interval) =
            (new.store.ship_interval, new.store.poll_interval);
        config.net = crate::Net { max_connections: self.net.max_connections, ..new.net };
        config
    }

    /// The keys whose values differ, such as `flush.bytes`.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let [ours, theirs] = [self, other].map(|it| Table::try_from(it).unwrap_or_default());
        differing_keys(&ours, &theirs)
    }
}

fn differing_keys(ours: &Table, theirs: &Table) -> Vec<String> {
    let within = |key: &String| match [ours, theirs].map(|it| it.get(key)?.as_table()) {
        [Some(ours), Some(theirs)] => {
            unequal(ours, theirs).map(|name| format!("{key}.{name}")).collect()
        }
        _ => vec![key.clone()],
    };
    unequal(ours, theirs).flat_map(within).collect()
}

fn unequal<'a>(ours: &'a Table, theirs: &'a Table) -> impl Iterator<Item = &'a String> {
    let keys = ours.keys().chain(theirs.keys().filter(|&key| !ours.contains_key(key)));
    keys.filter(|&key| ours.get(key) != theirs.get(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reload_takes_the_live_settings_and_leaves_the_rest() {
        let changes =
            ["flush.interval=1s", "cores=3", "net.max_connections=9", "net.stall_timeout=1s"];
        let new = Config::load("", &changes.map(String::from)).unwrap();
        let live = LiveConfig::from(Config::default());
        live.replace(live.reloaded(&new));
        assert_eq!(live.differences(&Config::default()), ["flush.interval", "net.stall_timeout"]);
        assert_eq!(live.differences(&new), ["net.max_connections", "cores"]);
    }
}
