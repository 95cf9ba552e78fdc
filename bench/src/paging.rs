//! Reads of data that is four times as large as the daemon's memory.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process,
};

use anyhow::{Context, Result};
use rustix::fs::{Advice, fadvise};

use crate::{
    disk,
    latency::Latencies,
    report::{Figure, Report},
    rig::{Rig, Server},
};

const SETTINGS: [&str; 1] = ["merge.enabled=false"];
/// The daemon's threads hand a cold read to each other, and it verifies what comes.
const SLACK: f64 = 1.5;

/// `warm_up` fills the memory that there is, and `read` then makes other requests, one at a time.
/// `dir` has one collection.
pub fn measure(
    rig: &Rig,
    (name, dir): (&str, &Path),
    report: &mut Report,
    warm_up: impl Fn(&Server) -> Result<()>,
    read: impl Fn(&Server) -> Result<Latencies>,
) -> Result<()> {
    let Some(parent) = rig.cgroup() else { return report.skip(name, "it needs --cgroup") };
    let files = stored_files(dir)?;
    let run = |server: Server| {
        warm_up(&server)?;
        let [before, _] = server.process().disk_bytes()?;
        let latencies = read(&server)?;
        let bytes = (server.process().disk_bytes()?[0] - before) as f64 / latencies.count() as f64;
        server.stop().map(|()| (latencies, bytes))
    };
    let (in_memory, _) = run(rig.start_esker(dir, &SETTINGS)?)?;

    for (_, path) in &files {
        fadvise(File::open(path)?, 0, None, Advice::DontNeed)?;
    }
    let group = Cgroup::new(parent, files.iter().map(|it| it.0).sum::<u64>() / 4)?;
    let (paging, read_bytes) = run(rig.start_esker_in_cgroup(&group.0, dir, &SETTINGS)?)?;
    let (_, largest) = files.iter().max().context("there is no set")?;
    let block_micros = disk::time_reads(largest, rig.seconds(2))?.mean_micros();

    let figure = |what, value, unit| {
        Figure::new(format!("{name} in a quarter of the memory: {what}"), value, unit)
    };
    let blocks = read_bytes / esker_io::BLOCK_BYTES as f64;
    report.add(figure("blocks read a request", blocks, ""))?;
    report.add(figure("the disk's own read of a block", block_micros, "µs"))?;
    report.add(figure("p50", paging.micros(50.0), "µs").against(in_memory.micros(50.0)))?;
    report.add(figure("p99", paging.micros(99.0), "µs").against(in_memory.micros(99.0)))?;
    let mean = figure("mean, against that in memory plus its blocks", paging.mean_micros(), "µs");
    report.add(mean.against(in_memory.mean_micros() + blocks * block_micros).at_most(SLACK))
}

/// With their lengths.
fn stored_files(dir: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let collection =
        fs::read_dir(dir.join("store/collections"))?.next().context("nothing is stored")??;
    let describe = |entry: fs::DirEntry| Ok((entry.metadata()?.len(), entry.path()));
    fs::read_dir(collection.path())?.map(|entry| describe(entry?)).collect()
}

struct Cgroup(PathBuf);

impl Cgroup {
    fn new(parent: &Path, limit_bytes: u64) -> Result<Self> {
        let dir = parent.join(format!("esker-bench-{}", process::id()));
        fs::create_dir(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
        let group = Self(dir);
        // Its name in versions 2 and 1.
        let mut limits =
            ["memory.max", "memory.limit_in_bytes"].into_iter().map(|it| group.0.join(it));
        let limit = limits.find(|it| it.exists()).context("the cgroup does not control memory")?;
        fs::write(limit, limit_bytes.to_string())?;
        Ok(group)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.0);
    }
}
