//! RocksDB, in the process of its own `db_bench`: synced writes, a filter, and all of it cached.

use std::{
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};

use super::rates::Rates;
use crate::{
    dataset::{Dataset, KEY_BYTES, KEYS},
    rig::Rig,
};

const BATCH_KEYS: u32 = 512;

pub fn rates(rig: &Rig) -> Result<Rates> {
    let (data, dir) = (rig.dataset(KEYS)?, rig.scratch()?);
    let run = |flags: &str| db_bench(rig, &data, dir.path(), flags);
    // Its own `waitforcompaction` begins with a sleep of seconds, so only the flush is waited for.
    let started = Instant::now();
    run(&format!("--benchmarks=filluniquerandom,flush --batch_size={BATCH_KEYS}"))?;
    let put_rate = f64::from(data.keys()) / started.elapsed().as_secs_f64();

    let output =
        run("--use_existing_db --duration=1 --benchmarks=compact,readseq,readrandom,overwrite")?;
    let reads = line(&output, "readrandom")?;
    let found =
        reads.split_once('(').and_then(|it| it.1.strip_suffix(" found)")?.split_once(" of "));
    let (found, asked) = found.with_context(|| format!("there is no count in {reads:?}"))?;
    // It leaves out the last batch.
    let least = 1.0 - 2.0 * f64::from(BATCH_KEYS) / f64::from(data.keys());
    ensure!(found.parse::<f64>()? >= least * asked.parse::<f64>()?, "keys are missing: {reads}");
    // With no socket, more readers on the one core would gain nothing.
    Ok([put_rate, rate(line(&output, "overwrite")?)?, rate(reads)?, rate(reads)?])
}

fn db_bench(rig: &Rig, data: &Dataset, dir: &Path, flags: &str) -> Result<String> {
    let mut command = Command::new("db_bench");
    command.args(flags.split(' ')).arg(format!("--db={}", dir.display())).args([
        format!("--num={}", data.keys()),
        format!("--key_size={KEY_BYTES}"),
        format!("--value_size={}", data.body_bytes()),
    ]);
    command.args(["--sync", "--compression_type=none", "--compression_ratio=1", "--bloom_bits=10"]);
    command.arg("--cache_size=1073741824").stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = rig.spawn(&mut command)?.wait_with_output()?;
    ensure!(output.status.success(), "db_bench failed: {}", output.stderr.escape_ascii());
    Ok(String::from_utf8(output.stdout)?)
}

fn line<'a>(output: &'a str, benchmark: &str) -> Result<&'a str> {
    let found = output.lines().find(|line| line.starts_with(benchmark));
    found.map(str::trim_end).with_context(|| format!("db_bench did not run {benchmark}"))
}

fn rate(line: &str) -> Result<f64> {
    let number = line.split_once(" ops/sec").and_then(|it| it.0.rsplit(' ').next());
    Ok(number.with_context(|| format!("there is no rate in {line:?}"))?.parse()?)
}
