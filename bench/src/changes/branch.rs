//! Branches a collection at its present, with recent writes to flush, and in its past.

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::Path, time::Instant};

use anyhow::Result;

use super::fields::filled;
use crate::{
    dataset::KEYS,
    fill,
    report::{Figure, Report},
    rig::Rig,
};

const MIB: f64 = (1 << 20) as f64;
/// The share of the keys that have been written again and not flushed.
const RECENT: u64 = 100;

pub fn cost(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(KEYS)?.documents(), rig.scratch()?);
    let server = rig.start_esker(dir.path(), &["net.default_timeout=10m"])?;
    let mut origin = filled(&server, "origin", &data)?;
    let past = origin.status()?.safe_ts;
    fill::write(&mut origin, &data, 0..u64::from(data.keys()) / RECENT, 2)?;

    for (name, at, generation) in [("present", None, 2), ("past", Some(past.into()), 1)] {
        let (before, started) = (files_under(dir.path())?, Instant::now());
        origin.branch(name, at)?;
        let mut branch = server.collection(name)?;
        fill::check_key(&mut branch, &data, data.scattered(0), generation)?;
        let millis = started.elapsed().as_secs_f64() * 1e3;
        let mut new = files_under(dir.path())?;
        new.retain(|inode, _| !before.contains_key(inode));
        fill::check_count(&mut branch, data.keys().into())?;

        let time = Figure::new(format!("branch of the {name}: until its first read"), millis, "ms");
        report.add(time.at_most(1000.0))?;
        let [new, all] = [new, before].map(|files| files.values().sum::<u64>() as f64 / MIB);
        let disk = Figure::new(format!("branch of the {name}: new files, against all"), new, "MiB");
        report.add(disk.against(all).at_most(0.05))?;
    }
    Ok(())
}

/// The bytes that each takes, by its inode and its time of birth: a link is no other file.
fn files_under(dir: &Path) -> Result<BTreeMap<(u64, Option<std::time::SystemTime>), u64>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        // The daemon may have deleted it since.
        let Ok(metadata) = entry.metadata() else { continue };
        match metadata.is_dir() {
            true => files.extend(files_under(&entry.path())?),
            false => {
                _ = files.insert((metadata.ino(), metadata.created().ok()), metadata.blocks() * 512)
            }
        }
    }
    Ok(files)
}
