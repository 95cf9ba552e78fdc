//! `results.json`.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use super::{figure::Figure, html, plot::Plot};

const FILE: &str = "results.json";

#[derive(Default, Deserialize)]
pub struct Results {
    pub machine: String,
    pub figures: Vec<Figure>,
    pub plots: Vec<Plot>,
    /// The peers that did not run, and why.
    pub skipped: BTreeMap<String, String>,
}

impl Results {
    pub fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Takes over the figures of the benchmarks that it does not have, if they are of this machine.
    pub fn continue_from(&mut self, mut earlier: Self) {
        if earlier.machine == self.machine {
            earlier
                .figures
                .retain(|old| self.figures.iter().all(|new| new.benchmark != old.benchmark));
            earlier
                .plots
                .retain(|old| self.plots.iter().all(|new| new.file_name() != old.file_name()));
            self.figures.splice(..0, earlier.figures);
            self.plots.splice(..0, earlier.plots);
            self.skipped.append(&mut earlier.skipped);
        }
    }

    pub fn write_to(&self, dir: &Path) -> Result<()> {
        let Self { machine, figures, plots, skipped } = self;
        let ratios: BTreeMap<_, _> =
            figures.iter().filter_map(|it| it.id.as_ref().zip(it.ratio())).collect();
        let judged: Vec<_> = figures.iter().map(Figure::judged).collect();
        let results = json!({"machine": machine, "ratios": ratios, "skipped": skipped, "figures": judged, "plots": plots});
        fs::create_dir_all(dir)?;
        fs::write(dir.join(FILE), format!("{results}\n"))?;
        let mut drawings = Vec::new();
        for plot in plots {
            fs::write(dir.join(plot.file_name()), drawings.push_mut(plot.draw()?))?;
        }
        Ok(fs::write(dir.join("report.html"), html::page(figures, skipped, &drawings))?)
    }
}

/// Call before the process is confined to one CPU.
pub fn this_machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|it| it.strip_prefix("model name")?.split_once(": "));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!(
        "The machine has {} CPUs ({}), and runs Linux {}",
        esker_io::system::allowed_cpus()?.len(),
        model.map_or(std::env::consts::ARCH, |it| it.1),
        kernel.trim().split('-').next().unwrap_or_default(),
    ))
}
