//! A daemon with one core, and a bystander who times gets while others work on it.

use std::{
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use esker_client::{Batch, CollectionOptions, Timestamp, blocking::Collection};
use tempfile::TempDir;

use crate::{
    fill,
    report::{Figure, Report},
    rig::{Rig, Server},
    settings::FIXED_MIB,
};

pub const DEFAULT_BUDGET_MIB: u32 = 1024;
pub const SMALL_BUDGET_MIB: u32 = 128;
pub const MAX_WAIT_MILLIS: f64 = 50.0;
const PAUSE: Duration = Duration::from_millis(1);
const BATCH_ROWS: usize = 1000;

pub struct Bed {
    pub server: Server,
    budget_mib: u32,
    _dir: TempDir,
}

impl Bed {
    pub fn start(rig: &Rig, budget_mib: u32) -> Result<Self> {
        let (dir, budget) = (rig.scratch()?, format!("memory.budget={budget_mib}MiB"));
        let server = rig.start_esker(dir.path(), &[&budget, "net.default_timeout=5m"])?;
        server.create("bystander")?.put("key", "body")?;
        Ok(Self { server, budget_mib, _dir: dir })
    }

    /// `fields` are as on the command line.
    pub fn create(&self, name: &str, fields: &[&str]) -> Result<Collection> {
        let mut options = CollectionOptions::default();
        options.fields = fields.iter().map(|field| field.parse()).collect::<Result<_, _>>()?;
        let mut collection = self.server.collection(name)?;
        collection.create(options)?;
        Ok(collection)
    }

    /// Runs `work`, and reports the bystander's longest wait and the daemon's peak of memory.
    pub fn watch<T: Send>(
        &self,
        name: &str,
        report: &mut Report,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        let (mut bystander, process) =
            (self.server.collection("bystander")?, self.server.process());
        let mut get = || {
            ensure!(bystander.get("key")?.is_some_and(|row| row.body == b"body"), "a get is wrong");
            Ok(())
        };
        get()?;
        let (mut longest, mut peak_mib) = (0.0f64, 0.0f64);
        let outcome = thread::scope(|scope| {
            let worker = scope.spawn(work);
            loop {
                longest = longest.max(millis(&mut get)?.1);
                peak_mib = peak_mib.max(process.anonymous_mib()?);
                if worker.is_finished() {
                    return worker.join().expect("the worker does not panic");
                }
                thread::sleep(PAUSE);
            }
        })?;
        let wait = Figure::new(format!("{name}: longest get of another collection"), longest, "ms");
        report.add(wait.at_most(MAX_WAIT_MILLIS))?;
        let memory = Figure::new(format!("{name}: peak of anonymous memory"), peak_mib, "MiB");
        report.add(memory.at_most(f64::from(self.budget_mib) + FIXED_MIB))?;
        Ok(outcome)
    }
}

/// What `work` gives, and how long it took.
pub fn millis<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let started = Instant::now();
    Ok((work()?, started.elapsed().as_secs_f64() * 1e3))
}

pub fn key(number: u32) -> String {
    format!("key:{number:08}")
}

/// Writes whatever `add` makes of each number, in batches of the size that an import sends.
pub fn write_rows(
    collection: &mut Collection,
    numbers: Range<u32>,
    mut add: impl FnMut(&mut Batch, u32),
) -> Result<Timestamp> {
    let batches = numbers.clone().step_by(BATCH_ROWS).map(|first| {
        let mut batch = Batch::new();
        (first..numbers.end).take(BATCH_ROWS).for_each(|number| add(&mut batch, number));
        batch
    });
    fill::commit(collection, batches)
}
