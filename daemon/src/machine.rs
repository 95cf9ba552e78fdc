//! Fits the daemon to what the machine, its cgroup and its limits allow.

use std::{
    io,
    sync::{Arc, Barrier},
    thread::{self, ScopedJoinHandle},
};

use esker_config::Config;
use esker_io::system::{Backend, CoreOptions, allowed_cpus, run_core, usable_cores};
use esker_model::{Result, limits};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub const MAX_CORES: usize = 1024;

pub fn plan_cores(config: &Config) -> Result<Vec<CoreOptions>> {
    let cores = config.cores.unwrap_or_else(usable_cores);
    limits::check("cores", cores, MAX_CORES)?;
    let backend = match config.io.backend {
        esker_config::Backend::Uring => try_rings(cores).map(|()| Backend::Uring)?,
        esker_config::Backend::Portable => Backend::Portable,
        esker_config::Backend::Auto => match try_rings(cores) {
            Ok(()) => Backend::Uring,
            Err(cause) => {
                tracing::warn!("using the portable back end: {cause}");
                Backend::Portable
            }
        },
    };
    let cpus = allowed_cpus()?;
    // Under a quota, every container on the machine would pin itself to the same first cpus.
    let is_pinned = usable_cores() >= cpus.len();
    let options =
        |&cpu| CoreOptions { cpu: is_pinned.then_some(cpu), spin: config.io.spin, backend };
    Ok(cpus.iter().cycle().take(cores).map(options).collect())
}

/// Makes a ring for every core at once, since they share the limit on locked memory.
pub fn try_rings(cores: usize) -> io::Result<()> {
    let all_tried = Arc::new(Barrier::new(cores));
    let attempt = || {
        let holding = Arc::clone(&all_tried);
        let hold = async move |_| _ = holding.wait();
        run_core(CoreOptions::default(), hold).inspect_err(|_| _ = all_tried.wait())
    };
    thread::scope(|scope| {
        let attempts: Vec<_> = (0..cores).map(|_| scope.spawn(attempt)).collect();
        attempts.into_iter().try_for_each(join)
    })
}

/// An open collection holds a descriptor or two, and a connection one.
pub fn share_out_descriptors(mut config: Config) -> Config {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If the limit cannot be raised, the one in force is shared out.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |it| it as usize);
    config.collections.max_open.get_or_insert((descriptors / 4).clamp(1, 4096));
    config.net.max_connections.get_or_insert((descriptors / 2).clamp(1, 16_384));
    config
}

/// Waits for a thread, and passes its panic on.
pub fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
