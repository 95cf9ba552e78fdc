//! The kernel, and how much of the machine the process may use.

use std::fs;

use bytesize::ByteSize;
use esker_config::{Backend, Config};
use esker_io::system::{memory_limit, usable_cores};
use rustix::process::{Resource, getrlimit};

use super::CheckResult;
use crate::machine::{MAX_CORES, try_rings};

/// About as many sets as a collection of a few hundred MiB has at rest.
const MAPPINGS_PER_COLLECTION: usize = 15;
const COMFORTABLE_DESCRIPTORS: u64 = 4096;

pub fn examine(config: &Config) -> Vec<CheckResult> {
    let wanted = config.cores.unwrap_or_else(usable_cores);
    let results = [kernel(config, wanted), cores(wanted), memory(config), descriptors(config)];
    results.into_iter().chain(mappings(config)).collect()
}

fn kernel(config: &Config, cores: usize) -> CheckResult {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let found =
        |text: &str| CheckResult::new("kernel", format!("Linux {}; {text}", release.trim()));
    if config.io.backend == Backend::Portable {
        return found("the portable back end, as set");
    }
    match try_rings(cores.min(MAX_CORES)) {
        Ok(()) => found("io_uring works"),
        Err(cause) if config.io.backend == Backend::Uring => {
            found(&cause.to_string()).problem("Remove that cause, or set io.backend to auto.")
        }
        Err(cause) => found(&cause.to_string()).warning(
            "The portable back end will be used, which is as durable but slower. \
             In a container, Esker's seccomp.json allows io_uring.",
        ),
    }
}

fn cores(wanted: usize) -> CheckResult {
    CheckResult::new("cores", format!("{wanted} of {}", usable_cores())).warning_if(
        wanted > usable_cores(),
        "Cores that share a cpu wait for each other. Lower `cores`, or leave it out.",
    )
}

fn memory(config: &Config) -> CheckResult {
    let (budget, limit) = (config.memory.budget, memory_limit());
    CheckResult::new("memory", format!("a budget of {} in {}", ByteSize(budget), ByteSize(limit)))
        .warning_if(
            budget > limit / 2,
            "Merges, connections and cached sets need room too. \
             Lower memory.budget to half of the memory or less.",
        )
}

fn descriptors(config: &Config) -> CheckResult {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let [connections, collections] =
        [config.net.max_connections, config.collections.max_open].map(|it| it.unwrap_or(0) as u64);
    let needed = connections.saturating_add(collections.saturating_mul(2));
    let found = format!("{limit}, for {connections} connections and {collections} collections");
    CheckResult::new("open files", found).warning_if(
        limit < needed.max(COMFORTABLE_DESCRIPTORS),
        &format!(
            "Raise the hard limit (ulimit -Hn, LimitNOFILE=) to {} or more.",
            needed.max(COMFORTABLE_DESCRIPTORS)
        ),
    )
}

/// A sandbox may hide the setting.
fn mappings(config: &Config) -> Option<CheckResult> {
    let limit: usize =
        fs::read_to_string("/proc/sys/vm/max_map_count").ok()?.trim().parse().ok()?;
    let needed = config.collections.max_open?.saturating_mul(MAPPINGS_PER_COLLECTION);
    Some(CheckResult::new("mappings", limit).warning_if(
        limit < needed,
        &format!("Each set is a mapping. Raise the sysctl vm.max_map_count to {needed} or more."),
    ))
}
