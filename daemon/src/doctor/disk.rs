//! The file systems of the data directory and of the spill area.

use std::{
    io::{self, Write},
    path::{self, Path, PathBuf},
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use esker_config::Config;
use esker_io::{
    AlignedBuf, BLOCK_BYTES, Env, LogFile,
    system::{Backend, CoreOptions, System, run_core},
};
use rustix::fs::{Access, access, statfs, statvfs};
use tempfile::NamedTempFile;

use super::CheckResult;

const TIMED_SYNCS: usize = 200;
const TIMING_LIMIT: Duration = Duration::from_secs(2);
const SLOW_SYNC: Duration = Duration::from_millis(5);

/// The kinds of file system that do not suit a WAL, by the kernel's magic number.
#[derive(Clone, Copy, PartialEq)]
enum Unsuitable {
    Memory,
    Overlay,
    Network,
}

impl Unsuitable {
    fn of(directory: &Path) -> io::Result<Option<Self>> {
        Ok(match statfs(directory)?.f_type as u32 {
            // tmpfs and ramfs
            0x0102_1994 | 0x8584_58f6 => Some(Self::Memory),
            0x794c_7630 => Some(Self::Overlay),
            // NFS, CIFS, SMB2, 9P and FUSE
            0x6969 | 0xff53_4d42 | 0xfe53_4d42 | 0x0102_1997 | 0x6573_5546 => Some(Self::Network),
            _ => None,
        })
    }
}

pub fn examine(config: &Config) -> Vec<CheckResult> {
    let data = config.data.iter().flat_map(|data| {
        within("data", data, |directory| {
            Ok(vec![data_kind(data, directory)?, room(config, directory)?, sync_time(directory)?])
        })
    });
    let spill = config.spill.dir.iter().flat_map(|spill| {
        within("spill", spill, |directory| Ok(vec![spill_area(config, spill, directory)?]))
    });
    data.chain(spill).collect()
}

/// Checks `wanted`, or else the directory in which the daemon would make it.
fn within(
    check: &'static str,
    wanted: &Path,
    examine: impl FnOnce(&Path) -> io::Result<Vec<CheckResult>>,
) -> Vec<CheckResult> {
    let results = path::absolute(wanted).and_then(|wanted| {
        let directory = wanted.ancestors().find(|it| it.exists()).unwrap_or(&wanted);
        // The final dot makes a plain file fail.
        access(directory.join("."), Access::WRITE_OK)?;
        examine(directory)
    });
    results.unwrap_or_else(|cause| {
        vec![CheckResult::new(check, format!("{}: {cause}", wanted.display())).problem(
            "Name a directory that the daemon's user can write to, and run the check as that user.",
        )]
    })
}

fn data_kind(data: &Path, directory: &Path) -> io::Result<CheckResult> {
    let found = |text| CheckResult::new("data", format!("{}{text}", data.display()));
    Ok(match Unsuitable::of(directory)? {
        None => found(""),
        Some(Unsuitable::Memory) => found(" is in memory")
            .warning("Everything is lost when the machine stops. Put `data` on a disk."),
        Some(Unsuitable::Overlay) => found(" is in a container's own layer")
            .warning("It is deleted with the container. Mount a volume there."),
        Some(Unsuitable::Network) => found(" is on a network or FUSE file system")
            .warning("Esker relies on its locks, syncs and mappings. Put `data` on a local disk."),
    })
}

fn room(config: &Config, directory: &Path) -> io::Result<CheckResult> {
    let free = free_bytes(directory)?;
    let parts = [config.memory.budget, 4 * config.flush_bytes(), config.disk.reserve];
    let kept = parts.into_iter().fold(0, u64::saturating_add);
    Ok(CheckResult::new("room", spell_free(free)).warning_if(
        free.is_some_and(|free| free < kept),
        &format!(
            "Puts may get disk-full, since up to {} is kept for flushes and a merge. Free some space.",
            ByteSize(kept)
        ),
    ))
}

fn spill_area(config: &Config, spill: &Path, directory: &Path) -> io::Result<CheckResult> {
    let free = free_bytes(directory)?;
    let found = CheckResult::new("spill", format!("{}, {}", spill.display(), spell_free(free)));
    Ok(if Unsuitable::of(directory)? == Some(Unsuitable::Memory) {
        found.warning("It is in memory, so spilling frees none. Put spill.dir on a disk.")
    } else {
        found.warning_if(
            free.is_some_and(|it| it < config.spill.budget),
            "Lower spill.budget to what is free.",
        )
    })
}

/// `None` where the file system states no size, as ramfs does.
fn free_bytes(directory: &Path) -> io::Result<Option<u64>> {
    let disk = statvfs(directory)?;
    Ok((disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize)))
}

fn spell_free(bytes: Option<u64>) -> String {
    bytes.map_or("no stated size".to_owned(), |bytes| format!("{} free", ByteSize(bytes)))
}

fn sync_time(directory: &Path) -> io::Result<CheckResult> {
    let mut segment = NamedTempFile::with_prefix_in(".esker-doctor-", directory)?;
    segment.write_all(&vec![0; TIMED_SYNCS * BLOCK_BYTES])?;
    let path = segment.path().to_owned();
    let options = CoreOptions { backend: Backend::Portable, ..CoreOptions::default() };
    let mut times = run_core(options, async move |env| time_syncs(&env, path).await)??;
    times.sort();
    let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
    let found = format!("{median:.1?} as a median of {}, at worst {slowest:.1?}", times.len());
    Ok(CheckResult::new("sync time", found).warning_if(
        median > SLOW_SYNC,
        "Every commit waits this long. Use a faster disk, or keep many writes in flight.",
    ))
}

/// Overwrites blocks as the WAL does, at least once.
async fn time_syncs(env: &System, path: PathBuf) -> io::Result<Vec<Duration>> {
    let (log, start) = (env.open_log(&path).await?, Instant::now());
    let (mut block, mut times) = (AlignedBuf::zeroed(BLOCK_BYTES), Vec::new());
    block.fill_with(|| env.random() as u8);
    while times.is_empty() || (times.len() < TIMED_SYNCS && start.elapsed() < TIMING_LIMIT) {
        let before = Instant::now();
        block = log.write_at(block, (times.len() * BLOCK_BYTES) as u64).await?;
        times.push(before.elapsed());
    }
    Ok(times)
}
