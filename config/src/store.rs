//! From the store's settings and the environment to an address.
//!
//! Given no key, every cloud client asks a metadata address for one, whatever its endpoint. So no
//! address is made without keys unless the settings ask for that.

use std::{collections::BTreeMap, time::Duration};

use esker_model::{Provider, Result, StoreAddress, StoreUrl, check_reader_id};

use crate::{Credentials, Store, load::invalid};

pub const MAX_LEASE: Duration = Duration::from_hours(1);
/// A takeover may move the clock on by `max_lag`, and the clock ends in the year 2554.
const LONGEST_LAG: Duration = Duration::from_hours(36_500 * 24);

/// The prefix of a provider's variables, and the groups of them of which any one will do.
fn keys_of(provider: Provider) -> Option<(&'static str, &'static [&'static [&'static str]])> {
    Some(match provider {
        Provider::Directory => return None,
        Provider::S3 => ("AWS_", &[&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]]),
        Provider::Azure => (
            "AZURE_",
            &[
                &["AZURE_STORAGE_ACCOUNT_KEY"],
                &["AZURE_STORAGE_SAS_TOKEN"],
                &["AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_TENANT_ID"],
            ],
        ),
        Provider::Google => {
            ("GOOGLE_", &[&["GOOGLE_SERVICE_ACCOUNT"], &["GOOGLE_SERVICE_ACCOUNT_KEY"]])
        }
    })
}

impl Store {
    /// How to reach `url` from this process.
    pub fn address(&self, url: &StoreUrl) -> Result<StoreAddress> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        self.address_in(url, std::env::vars_os().filter_map(text))
    }

    fn address_in(
        &self,
        url: &StoreUrl,
        environment: impl Iterator<Item = (String, String)>,
    ) -> Result<StoreAddress> {
        let mut variables = BTreeMap::new();
        if let Some((prefix, groups)) = keys_of(url.provider) {
            variables.extend(environment.filter(|it| it.0.starts_with(prefix) && !it.1.is_empty()));
            if self.credentials == Credentials::Keys {
                // It could choose the metadata service over keys that are there.
                variables.remove("AZURE_CREDENTIAL_TYPE");
                if !groups.iter().any(|group| group.iter().all(|&it| variables.contains_key(it))) {
                    let ways: Vec<_> = groups.iter().map(|group| group.join(" and ")).collect();
                    return Err(invalid(format!(
                        "there are no credentials for {url}: set {}, or else \
                         store.credentials = \"instance\" to use this machine's",
                        ways.join(", or ")
                    )));
                }
            }
        }
        let is_same_service = self.url.as_ref().is_none_or(|own| own.provider == url.provider);
        Ok(StoreAddress {
            url: url.clone(),
            variables: variables.into_iter().map(|it| (it.0.to_lowercase(), it.1)).collect(),
            endpoint: self.endpoint.clone().filter(|_| is_same_service),
            timeout: self.timeout,
        })
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let is_http = |it: &String| it.starts_with("https://") || it.starts_with("http://");
        let is_host_and_port = |it: &String| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
            it.rsplit_once(':').is_some_and(|(host, port)| {
                (1..=255).contains(&host.len())
                    && host.chars().all(is_plain)
                    && port.parse::<u16>().is_ok_and(|port| port > 0)
            })
        };
        let shortest = Duration::from_millis(1);
        let rules = [
            (!(self.follow && self.take_over), "a follower cannot take over"),
            (!(self.standby && self.follow), "a standby follows by itself: leave out store.follow"),
            (!(self.standby && self.take_over), "a standby takes over by itself"),
            (self.advertise.iter().all(is_host_and_port), "store.advertise must be HOST:PORT"),
            (
                self.endpoint.iter().all(is_http),
                "store.endpoint must start with https:// or http://",
            ),
            (self.cache_bytes >= 1 << 20, "store.cache_bytes must be at least 1MiB"),
            (
                (100 * shortest..=LONGEST_LAG).contains(&self.max_lag),
                "store.max_lag must be from 100ms to 36500d",
            ),
            (self.ship_interval < self.max_lag, "store.ship_interval must be below store.max_lag"),
            (self.poll_interval >= shortest, "store.poll_interval must be at least 1ms"),
            (
                (100 * shortest..=MAX_LEASE).contains(&self.lease),
                "store.lease must be from 100ms to 1h",
            ),
            (self.timeout >= shortest, "store.timeout must be at least 1ms"),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(invalid(rule)),
            None => self.reader_id.as_deref().map_or(Ok(()), check_reader_id),
        }
    }

    /// For a daemon, once flags and settings are all in.
    pub fn check_role(&self) -> Result<()> {
        match &self.url {
            None if self.follow || self.take_over || self.reader_id.is_some() => {
                Err(invalid("--follow, --take-over and --reader-id need --store"))
            }
            None if self.standby || self.advertise.is_some() => {
                Err(invalid("--standby and --advertise need --store"))
            }
            _ if self.standby && self.advertise.is_none() => {
                Err(invalid("--standby needs --advertise HOST:PORT, where clients reach it"))
            }
            _ if self.unannounced && !self.follow => {
                Err(invalid("only a follower can be unannounced"))
            }
            url => url.iter().try_for_each(|url| self.address(url).map(drop)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(store: &Store, url: &str, environment: &[(&str, &str)]) -> Result<StoreAddress> {
        let environment = environment.iter().map(|&(name, value)| (name.into(), value.into()));
        store.address_in(&url.parse().unwrap(), environment)
    }

    #[test]
    fn no_cloud_is_addressed_without_keys_unless_the_settings_say_so() {
        let half =
            [("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", ""), ("AZURE_CLIENT_ID", "a")];
        let keys = Store { endpoint: Some("http://127.0.0.1:1".into()), ..Store::default() };
        let instance = Store { credentials: Credentials::Instance, ..keys.clone() };
        for (url, named) in
            [("s3://b", "AWS_SECRET"), ("az://b", "AZURE_STORAGE"), ("gs://b", "GOOGLE")]
        {
            let refusal = address(&keys, url, &half).err().unwrap();
            assert!(refusal.message().contains(named), "{refusal}");
            assert!(address(&instance, url, &half).is_ok());
        }
        assert!(address(&keys, "file:///srv", &[]).is_ok());
    }

    #[test]
    fn only_the_providers_keys_are_passed_on() {
        let environment = [
            ("AZURE_STORAGE_ACCOUNT_KEY", "k"),
            ("AZURE_CREDENTIAL_TYPE", "managed_identity"),
            ("AWS_ACCESS_KEY_ID", "a"),
        ];
        let variables = address(&Store::default(), "az://b", &environment).unwrap().variables;
        assert_eq!(Vec::from_iter(variables.keys()), ["azure_storage_account_key"]);
    }
}
