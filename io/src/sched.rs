//! What a core and its helpers ask of the kernel's scheduler.

#![allow(unsafe_code)]

use std::{io, mem};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The shortest slice that the kernel grants.
const CORE_SLICE_NANOS: u64 = 100_000;
/// What a helper forfeits when it gives way. It is longer, so that a core that wakes preempts it.
const HELPER_SLICE_NANOS: u64 = 110_000;
const HELPER_NICENESS: i32 = 10;

/// The cpus on which the calling thread may run.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let mask = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect())
}

/// A set in the form that io_uring takes.
pub fn to_libc(cpus: &CpuSet) -> libc::cpu_set_t {
    // SAFETY: a set is plain bits.
    let mut set = unsafe { mem::zeroed() };
    for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| cpus.is_set(cpu)) {
        // SAFETY: it only sets a bit, and checks the index.
        unsafe { libc::CPU_SET(cpu, &mut set) };
    }
    set
}

/// Lets the calling thread run on any of `cpus`. Failure leaves it where it is.
pub fn release_to(cpus: &CpuSet) {
    _ = sched_setaffinity(None, cpus);
}

/// Gives the thread its earlier cpus back when dropped.
pub struct Pinned {
    pub earlier: CpuSet,
}

pub fn pin(cpu: Option<usize>) -> io::Result<Pinned> {
    let earlier = sched_getaffinity(None)?;
    let Some(cpu) = cpu else { return Ok(Pinned { earlier }) };
    let mut only = CpuSet::new();
    if cpu < CpuSet::MAX_CPU {
        only.set(cpu);
    }
    match sched_setaffinity(None, &only) {
        Ok(()) => Ok(Pinned { earlier }),
        Err(error) => {
            Err(io::Error::new(error.kind(), format!("cannot run on cpu {cpu}: {error}")))
        }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        release_to(&self.earlier);
    }
}

/// From Linux 6.12, a thread that wakes with a shorter slice than the running one preempts it at
/// once. Threads started later do not inherit it. Failure costs only latency.
pub fn shorten_slice() {
    ask_for_slice(CORE_SLICE_NANOS);
}

fn ask_for_slice(nanos: u64) {
    // SAFETY: the attributes are plain numbers.
    let mut attr: libc::sched_attr = unsafe { mem::zeroed() };
    // SAFETY: the kernel writes no more than the size given.
    let read =
        unsafe { libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size_of_val(&attr), 0) };
    if read == 0 && attr.sched_policy == libc::SCHED_OTHER as u32 {
        attr.sched_runtime = nanos;
        attr.sched_flags = libc::SCHED_FLAG_RESET_ON_FORK as u64;
        // SAFETY: the kernel only reads `attr`, whose size it has filled in.
        unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &attr, 0) };
    }
}

/// On Linux this affects the calling thread alone. Failure costs only latency.
pub fn lower_priority() {
    _ = rustix::process::nice(HELPER_NICENESS);
    ask_for_slice(HELPER_SLICE_NANOS);
    esker_model::pace::take_short_turns();
}

pub fn major_faults() -> u64 {
    // SAFETY: the usage is plain numbers.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: `usage` is valid for the write.
    unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) };
    usage.ru_majflt as u64
}

/// The outcome of a C call that sets `errno`.
pub fn checked(code: libc::c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
