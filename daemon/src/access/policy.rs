//! The tokens, users and certificates that the settings name, and what credentials are worth.

use std::{collections::BTreeMap, fs, net::SocketAddr, path::Path};

use esker_config::{Access, Config, Grant, Level, TokenEntry, TokenFile};
use esker_io::Origin;
use esker_model::{Error, ErrorCode, Filter, Result};
use nix::unistd::{Group, User, geteuid};
use subtle::ConstantTimeEq;

use super::{rights::Rights, tls::Tls, token};

#[derive(Clone)]
pub enum Credentials {
    /// The hash of a secret.
    Token([u8; 32]),
    Local {
        uid: u32,
        gid: u32,
    },
    None,
}

impl Credentials {
    /// A token counts instead of whoever presents it.
    pub fn new(origin: &Origin, secret: Option<&[u8]>) -> Self {
        match (secret, origin) {
            (Some(secret), _) => Self::Token(token::hash(secret)),
            (None, &Origin::Local { uid, gid }) => Self::Local { uid, gid },
            (None, Origin::Remote(_) | Origin::Edge) => Self::None,
        }
    }
}

#[derive(Clone)]
pub struct Policy {
    pub tls: Option<Tls>,
    /// With none, TCP is open to all.
    pub tokens: Option<TokenFile>,
    /// With none, the socket's file mode alone decides.
    locals: Option<Locals>,
}

#[derive(Clone, Default)]
struct Locals {
    by_uid: BTreeMap<u32, Vec<Grant>>,
    by_gid: BTreeMap<u32, Vec<Grant>>,
}

pub fn read_tokens(path: &Path) -> Result<TokenFile> {
    let text = fs::read_to_string(path).map_err(Error::from);
    text.and_then(|text| TokenFile::parse(&text)).map_err(|error| error.context(path.display()))
}

impl Policy {
    pub fn load(config: &Config) -> Result<Self> {
        let Access { tokens, users, groups, .. } = &config.access;
        let tokens = tokens.as_deref().map(read_tokens).transpose();
        let has_locals = !(users.is_empty() && groups.is_empty());
        Ok(Self {
            tls: Tls::load(&config.tls)?,
            tokens: tokens.map_err(|error| error.context("access.tokens"))?,
            locals: has_locals.then(|| Locals::resolve(&config.access)).transpose()?,
        })
    }

    pub fn check_exposure(&self, address: SocketAddr, insecure: bool) -> Result<()> {
        let missing = match (&self.tls, &self.tokens) {
            _ if insecure || address.ip().to_canonical().is_loopback() => return Ok(()),
            (Some(_), Some(_)) => return Ok(()),
            (None, Some(_)) => "TLS (tls.cert and tls.key)",
            (Some(_), None) => "tokens (access.tokens)",
            (None, None) => "TLS (tls.cert and tls.key) and tokens (access.tokens)",
        };
        Err(ErrorCode::InvalidArgument.with(format!(
            "{address} is beyond loopback, and so needs {missing}; or give --insecure"
        )))
    }

    /// Its name and its entry.
    pub(super) fn token(&self, hash: &[u8; 32]) -> Option<(&str, &TokenEntry)> {
        // Every entry is compared, so the time taken says nothing about any of them.
        let equal =
            self.tokens.as_ref()?.tokens.iter().filter(|(_, it)| it.sha256.ct_eq(hash).into());
        equal.collect::<Vec<_>>().first().map(|&(name, entry)| (name.as_str(), entry))
    }

    pub(super) fn rights(&self, credentials: &Credentials) -> Result<Rights> {
        let refuse = |why: &str| Err(ErrorCode::Unauthenticated.with(why));
        match (credentials, &self.tokens) {
            (Credentials::Token(hash), Some(_)) => match self.token(hash) {
                Some((name, entry)) => {
                    let rights = Rights::new(format!("token {name}"), entry.grants.clone());
                    Ok(entry.filter.iter().map(Filter::new).fold(rights, Rights::bound_to))
                }
                None => refuse("the token is not one that this daemon knows"),
            },
            (Credentials::Token(_), None) => {
                refuse("a token was given, but this daemon has none (access.tokens)")
            }
            (Credentials::None, Some(_)) => refuse("this daemon needs a token"),
            (Credentials::None, None) => Ok(Rights::unlimited()),
            (&Credentials::Local { uid, gid }, _) => match &self.locals {
                // These two can read the data directory anyway.
                Some(locals) if uid != 0 && uid != geteuid().as_raw() => locals.rights(uid, gid),
                _ => Ok(Rights::unlimited()),
            },
        }
    }

    /// Whether the bearer of `secret` may see the metrics.
    pub fn check_monitor(&self, secret: Option<&[u8]>) -> Result<()> {
        let credentials =
            secret.map_or(Credentials::None, |it| Credentials::Token(token::hash(it)));
        self.rights(&credentials)?.need_everywhere(Level::Monitor)
    }
}

impl Locals {
    fn resolve(access: &Access) -> Result<Self> {
        let mut locals = Self::default();
        let uid_of = |name: &str| Some(User::from_name(name).ok()??.uid.as_raw());
        let unknown = |kind: &str, name: &str| {
            ErrorCode::InvalidArgument.with(format!("access.{kind}s: there is no {kind} {name:?}"))
        };
        for (name, grants) in &access.users {
            let uid = name.parse().ok().or_else(|| uid_of(name));
            let uid = uid.ok_or_else(|| unknown("user", name))?;
            locals.by_uid.entry(uid).or_default().extend_from_slice(grants);
        }
        for (name, grants) in &access.groups {
            let group = Group::from_name(name).ok().flatten();
            let group = group.ok_or_else(|| unknown("group", name))?;
            locals.by_gid.entry(group.gid.as_raw()).or_default().extend_from_slice(grants);
            for uid in group.mem.iter().filter_map(|member| uid_of(member)) {
                locals.by_uid.entry(uid).or_default().extend_from_slice(grants);
            }
        }
        Ok(locals)
    }

    fn rights(&self, uid: u32, gid: u32) -> Result<Rights> {
        let grants = self.by_uid.get(&uid).into_iter().chain(self.by_gid.get(&gid)).flatten();
        let grants: Vec<_> = grants.cloned().collect();
        if grants.is_empty() {
            return Err(ErrorCode::Unauthenticated
                .with(format!("user {uid} is in neither access.users nor access.groups")));
        }
        Ok(Rights::new(format!("user {uid}"), grants))
    }
}

/// Loads the policy, and refuses one that would leave any of `addresses` exposed.
pub fn load_policy(config: &Config, addresses: &[SocketAddr]) -> Result<Policy> {
    let policy = Policy::load(config)?;
    addresses.iter().try_for_each(|&address| policy.check_exposure(address, config.insecure))?;
    Ok(policy)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(file: &str) -> Result<Policy> {
        Policy::load(&Config::load(file, &[])?)
    }

    #[test]
    fn an_address_beyond_loopback_needs_tls_and_tokens_or_insecure() {
        let with_tokens = Policy { tokens: Some(TokenFile::default()), ..policy("").unwrap() };
        for address in ["0.0.0.0:7420", "[::]:7420"].map(|it| it.parse().unwrap()) {
            let refusal = |policy: &Policy| policy.check_exposure(address, false).unwrap_err();
            assert!(refusal(&policy("").unwrap()).message().contains("access.tokens"));
            assert!(refusal(&with_tokens).message().ends_with("tls.key); or give --insecure"));
            with_tokens.check_exposure(address, true).unwrap();
        }
        policy("").unwrap().check_exposure("[::1]:7420".parse().unwrap(), false).unwrap();
    }

    #[test]
    fn naming_any_user_or_group_shuts_the_others_out() {
        let local = |uid, gid| Credentials::Local { uid, gid };
        assert!(policy("").unwrap().rights(&local(4001, 4001)).unwrap().is_unlimited());

        let named =
            policy("[access]\nusers.4001 = ['read:a']\ngroups.root = ['monitor:*']").unwrap();
        let may_monitor = |uid, gid| {
            let rights = named.rights(&local(uid, gid)).map_err(|error| error.code())?;
            Ok(rights.need_everywhere(Level::Monitor).is_ok())
        };
        assert_eq!(may_monitor(4001, 4001), Ok(false));
        assert_eq!(may_monitor(4002, 0), Ok(true));
        assert_eq!(may_monitor(4002, 4002), Err(ErrorCode::Unauthenticated));
        assert!(named.rights(&local(0, 0)).unwrap().is_unlimited());

        let misspelt = policy("access.users.no-such-user = ['read:*']").err().unwrap();
        assert!(misspelt.message().contains("no-such-user"));
    }
}
