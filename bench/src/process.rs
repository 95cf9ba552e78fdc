//! What another process uses, as /proc tells it.

use std::{fs, thread, time::Duration};

use anyhow::{Context, Result};

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    /// User and system time of all its threads, and of the children that it has waited for.
    pub fn cpu_time(self) -> Result<Duration> {
        let stat = self.read("stat")?;
        let (_, after_name) = stat.rsplit_once(')').context("a stat file names its process")?;
        let times = after_name.split_whitespace().skip(11).take(4);
        let ticks: u64 = times.map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
    }

    pub fn resident_mib(self) -> Result<f64> {
        self.status_mib("VmRSS:")
    }

    /// Resident memory that no file backs, so that the kernel cannot take it back.
    pub fn anonymous_mib(self) -> Result<f64> {
        self.status_mib("RssAnon:")
    }

    /// The most of that while `work` runs.
    pub fn peak_anonymous_mib<T: Send>(
        self,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<(f64, T)> {
        thread::scope(|scope| {
            let (worker, mut peak_mib) = (scope.spawn(work), 0.0f64);
            while !worker.is_finished() {
                peak_mib = peak_mib.max(self.anonymous_mib()?);
                thread::sleep(Duration::from_millis(2));
            }
            Ok((peak_mib, worker.join().expect("the work does not panic")?))
        })
    }

    /// What it has had read from the disk, and written to it, as the kernel counts them.
    pub fn disk_bytes(self) -> Result<[u64; 2]> {
        let counters = self.read("io")?;
        let counter = |label| {
            let count = counters.lines().find_map(|line| line.strip_prefix(label));
            anyhow::Ok(count.context("the kernel does not count I/O")?.trim().parse()?)
        };
        Ok([counter("read_bytes:")?, counter("write_bytes:")?])
    }

    pub fn descriptors(self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.0))?.count())
    }

    fn status_mib(self, label: &str) -> Result<f64> {
        let status = self.read("status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"));
        let kib = kib.with_context(|| format!("process {} has ended", self.0))?;
        Ok(kib.trim().parse::<f64>()? / 1024.0)
    }

    fn read(self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.0);
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
    }
}
