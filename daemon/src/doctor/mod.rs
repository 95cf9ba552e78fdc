//! Whether a daemon with given settings would run well here, and what to change if not.
//!
//! Each check tries the real thing where it can. None disturbs a daemon that is running.

mod disk;
mod limits;
mod result;
mod store;

use std::{ffi::CString, io, os::unix::fs::MetadataExt, path::Path};

use esker_config::Config;
use nix::unistd::{Uid, User, initgroups, setgid, setuid};

pub use self::result::{CheckResult, Verdict};
use crate::{check::check_access, machine::share_out_descriptors};

/// The limits are this process's own, which a service's may differ from. Root becomes the owner of
/// the data directory, for good.
pub fn examine(config: Config) -> Vec<CheckResult> {
    let config = share_out_descriptors(config);
    let mut results = Vec::from_iter(config.data.as_deref().and_then(become_owner));
    results.push(access(&config));
    results.extend(limits::examine(&config));
    results.extend(disk::examine(&config));
    results.extend(store::examine(&config.store));
    results
}

/// Root could read every key, and would leave directories in a store that the daemon cannot write to.
fn become_owner(data: &Path) -> Option<CheckResult> {
    let owner = Uid::from_raw(data.metadata().ok()?.uid());
    if !Uid::effective().is_root() || owner.is_root() {
        return None;
    }
    let change = || -> io::Result<String> {
        let user = User::from_uid(owner)?.ok_or(io::ErrorKind::NotFound)?;
        initgroups(&CString::new(&*user.name)?, user.gid)?;
        setgid(user.gid).and_then(|()| setuid(owner))?;
        Ok(user.name)
    };
    Some(match change() {
        Ok(name) => CheckResult::new("user", format!("{name}, who owns the data directory")),
        Err(cause) => CheckResult::new("user", format!("cannot become user {owner}: {cause}"))
            .warning("Run the check as the daemon's user, since root may do what that cannot."),
    })
}

fn access(config: &Config) -> CheckResult {
    let found = |text: &str| CheckResult::new("access", text);
    if let Err(error) = check_access(config) {
        return found(error.message()).problem("The daemon does not start until this is mended.");
    }
    let Some(address) = &config.listen else { return found("the Unix socket only") };
    match (config.access.tokens.is_some(), config.tls.cert.is_some()) {
        (false, _) => found(&format!("{address} needs no token"))
            .warning("Whoever can reach it may do everything. Set access.tokens."),
        (true, false) => found(&format!("{address} with tokens, without TLS"))
            .warning_if(config.insecure, "Tokens cross the network in the clear. Set tls.cert."),
        (true, true) => found(&format!("{address} with tokens and TLS")),
    }
}
