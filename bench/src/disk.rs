//! What the disk itself takes for a synced write, which is the floor under any durable commit, and
//! for a read.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::FileExt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use esker_io::{AlignedBuf, BLOCK_BYTES};
use rustix::fs::{Advice, Mode, OFlags, fadvise};

use crate::latency::Latencies;

const FILE_BYTES: usize = 8 << 20;

/// Overwrites one block at a time with `O_DIRECT` and `O_DSYNC`, in a file under `dir`.
pub fn time_synced_writes(dir: &Path, span: Duration) -> Result<Latencies> {
    time_writes(dir, BLOCK_BYTES, span)
}

/// The MiB a second of such writes, 1 MiB at a time.
pub fn bandwidth(dir: &Path, span: Duration) -> Result<f64> {
    Ok(1e6 / time_writes(dir, 1 << 20, span)?.micros(50.0))
}

/// Reads one block at a time from all over a file, with `O_DIRECT`.
pub fn time_reads(path: &Path, span: Duration) -> Result<Latencies> {
    let flags = OFlags::RDONLY | OFlags::DIRECT | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let (blocks, mut block) =
        (file.metadata()?.len() / BLOCK_BYTES as u64, AlignedBuf::zeroed(BLOCK_BYTES));
    let (mut latencies, end) = (Latencies::default(), Instant::now() + span);
    while let started = Instant::now()
        && started < end
    {
        file.read_exact_at(&mut block, fastrand::u64(..blocks) * BLOCK_BYTES as u64)?;
        latencies.record(started.elapsed());
    }
    Ok(latencies)
}

fn time_writes(dir: &Path, bytes: usize, span: Duration) -> Result<Latencies> {
    let mut scratch = tempfile::NamedTempFile::new_in(dir)?;
    scratch.write_all(&vec![1; FILE_BYTES])?;
    scratch.as_file().sync_all()?;
    fadvise(&scratch, 0, None, Advice::DontNeed)?;
    let flags = OFlags::WRONLY | OFlags::DIRECT | OFlags::DSYNC | OFlags::CLOEXEC;
    let file = rustix::fs::open(scratch.path(), flags, Mode::empty())
        .map(File::from)
        .with_context(|| format!("{} does not allow direct I/O", dir.display()))?;

    let mut block = AlignedBuf::zeroed(bytes);
    block.fill_with(|| fastrand::u8(..));
    let (mut latencies, end) = (Latencies::default(), Instant::now() + span);
    for offset in (0..FILE_BYTES as u64).step_by(bytes).cycle() {
        let started = Instant::now();
        file.write_all_at(&block, offset)?;
        latencies.record(started.elapsed());
        if started >= end {
            break;
        }
    }
    Ok(latencies)
}
