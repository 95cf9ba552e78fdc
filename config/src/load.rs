//! From a file and `KEY=VALUE` overrides to checked settings.

use std::time::Duration;

use esker_model::{Error, ErrorCode, Result, check_merge_settings};
use toml::{Table, Value};

use crate::Config;

impl Config {
    /// Reads the text of a config file, then applies `overrides` such as `flush.bytes=8MiB`.
    pub fn load(file: &str, overrides: &[String]) -> Result<Self> {
        Self::load_within(u64::MAX, file, overrides)
    }

    /// The same for a process that may use only `memory_limit` bytes, which lowers a default.
    pub fn load_within(memory_limit: u64, file: &str, overrides: &[String]) -> Result<Self> {
        // The file is read alone first, so that its errors carry a line number.
        toml::from_str::<Self>(file).map_err(invalid)?;
        let mut table: Table = file.parse().map_err(invalid)?;
        for setting in overrides {
            apply(&mut table, setting).map_err(|error| error.context(setting))?;
        }
        let names_budget = table.get("memory").is_some_and(|it| it.get("budget").is_some());
        let mut config: Self = table.try_into().map_err(invalid)?;
        if !names_budget {
            config.memory.budget = config.memory.budget.min(memory_limit / 4);
        }
        config.validate()?;
        Ok(config)
    }

    pub fn validate(&self) -> Result<()> {
        const KIB: u64 = 1 << 10;
        for (name, view) in &self.views {
            view.check(name).map_err(|error| error.context(format_args!("view {name}")))?;
        }
        self.embedders.iter().try_for_each(|(name, embedder)| embedder.validate(name))?;
        let memory = &self.memory;
        let within_budget = |part: Option<u64>| {
            part.is_none_or(|bytes| (256 * KIB..=memory.budget).contains(&bytes))
        };
        let (fan_out, max_set_bytes) = (self.merge.fan_out as u64, self.merge.max_set_bytes);
        check_merge_settings("merge.", Some(fan_out), Some(max_set_bytes))?;
        let rules = [
            (self.cores != Some(0), "cores must be at least 1"),
            (memory.budget >= 1024 * KIB, "memory.budget must be at least 1MiB"),
            (
                within_budget(memory.namespace_budget),
                "memory.namespace_budget must be between 256KiB and memory.budget",
            ),
            (
                within_budget(memory.collection_budget),
                "memory.collection_budget must be between 256KiB and memory.budget",
            ),
            ((1..=4 << 30).contains(&self.flush.bytes), "flush.bytes must be between 1 and 4GiB"),
            (self.flush.interval > Duration::ZERO, "flush.interval must be above zero"),
            (self.wal.max_backlog >= 1024 * KIB, "wal.max_backlog must be at least 1MiB"),
            (self.collections.max_open != Some(0), "collections.max_open must be at least 1"),
            (self.net.max_connections != Some(0), "net.max_connections must be at least 1"),
            (self.net.stall_timeout > Duration::ZERO, "net.stall_timeout must be above zero"),
            (
                self.net.handshake_timeout > Duration::ZERO,
                "net.handshake_timeout must be above zero",
            ),
            (self.tls.cert.is_some() == self.tls.key.is_some(), "tls.cert and tls.key go together"),
            (
                self.tls.client_ca.is_none() || self.tls.cert.is_some(),
                "tls.client_ca needs tls.cert",
            ),
            (
                self.access.origins.iter().all(|origin| is_origin(origin)),
                "access.origins takes origins as a browser spells them, such as https://example.com: \
                 with no path, no *, and no port that is the scheme's own",
            ),
            (
                self.access
                    .hosts
                    .iter()
                    .all(|host| !host.is_empty() && !host.contains([':', '/', '*'])),
                "access.hosts takes whole names with no port, such as db.example.com",
            ),
            (self.io.spin <= Duration::from_millis(10), "io.spin must be at most 10ms"),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(invalid(rule)),
            None => self.store.validate(),
        }
    }
}

/// Any other spelling would never match. `null` is left out, since any page can send it.
fn is_origin(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, host)| {
        let own_port = matches!(
            (scheme, host.rsplit(':').next()),
            ("http", Some("80")) | ("https", Some("443"))
        );
        let is_plain = |c: char| c.is_ascii_graphic() && !"/*?#@".contains(c);
        !scheme.is_empty() && !host.is_empty() && host.chars().all(is_plain) && !own_port
    })
}

fn apply(table: &mut Table, setting: &str) -> Result<()> {
    let (key, text) = setting.split_once('=').ok_or_else(|| invalid("expected KEY=VALUE"))?;
    // As on any command line, quotes are optional: what is not a TOML value is a string.
    let value = text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()));
    let mut path: Vec<_> = key.trim().splitn(3, '.').collect();
    let (name, mut within) = (path.pop().unwrap_or_default(), &mut *table);
    for section in path {
        let inner = within.entry(section).or_insert_with(|| Table::new().into()).as_table_mut();
        within = inner.ok_or_else(|| invalid(format!("`{section}` is not a section")))?;
    }
    within.insert(name.to_owned(), value);
    table.clone().try_into::<Config>().map(drop).map_err(invalid)
}

pub(crate) fn invalid(cause: impl ToString) -> Error {
    ErrorCode::InvalidArgument.with(cause.to_string().trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SAMPLE;

    fn load(file: &str, overrides: &[&str]) -> Result<Config> {
        Config::load(file, &overrides.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn the_sample_shows_the_defaults_and_its_examples_are_valid() {
        assert_eq!(load(SAMPLE, &[]).unwrap(), Config::default());
        let mut with_examples = load(&SAMPLE.replace("\n#: ", "\n"), &[]).unwrap();
        // No one view can have all of its optional parts.
        assert_eq!(std::mem::take(&mut with_examples.views).len(), 2);
        assert!(!format!("{with_examples:?}").contains("None"), "{with_examples:?}");
    }

    #[test]
    fn overrides_beat_the_file() {
        let file = "\u{feff}[flush]\r\nbytes = \"1MiB\"\r\ninterval = \"2s\"\r\n";
        let config = load(file, &["flush.bytes=8MiB", "merge.enabled=false", "io.spin=0"]).unwrap();
        assert_eq!((config.flush.bytes, config.flush.interval), (8 << 20, Duration::from_secs(2)));
        assert_eq!((config.merge.enabled, config.io.spin), (false, Duration::ZERO));
    }

    #[test]
    fn a_memory_limit_lowers_the_default_budget_and_not_a_chosen_one() {
        let budget = |limit, file| Config::load_within(limit, file, &[]).unwrap().memory.budget;
        assert_eq!([budget(512 << 20, ""), budget(64 << 30, "")], [128 << 20, 1 << 30]);
        assert_eq!(budget(512 << 20, "memory.budget = '1GiB'"), 1 << 30);
    }

    #[test]
    fn errors_name_the_setting() {
        for (file, setting, named) in [
            ("[flush]\nbites = 1", "cores=1", "bites"),
            ("", "flush.bites=1", "flush.bites"),
            ("", "flsh.bytes=1", "flsh"),
            ("", "flush.bytes=lots", "flush.bytes"),
            ("", "flush.interval=5", "flush.interval"),
            ("", "merge.fan_out=1", "merge.fan_out"),
            ("", "memory.collection_budget=2GiB", "memory.collection_budget"),
            ("", "store.max_lag=200000d", "store.max_lag must be from"),
            ("", "socket_mode=660", "0660"),
            ("", "tls.cert=a.pem", "tls.key"),
            ("", "access.users.a=['reed:*']", "reed"),
            ("access.origins = ['*']", "cores=1", "access.origins"),
            ("access.origins = ['null']", "cores=1", "access.origins"),
            ("access.origins = ['https://a.example/']", "cores=1", "access.origins"),
            ("access.hosts = ['a.example:80']", "cores=1", "access.hosts"),
            ("", "cores", "KEY=VALUE"),
        ] {
            let error = load(file, &[setting]).unwrap_err();
            assert!(error.message().contains(named), "{error}");
        }
    }
}
