//! What a run has measured, as a table, as JSON and as a page with plots.

mod figure;
mod html;
mod page;
mod plot;
mod results;

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use comfy_table::{Table, presets};
use serde_json::json;

pub use self::{figure::Figure, plot::Plot};
use self::{
    figure::{COLUMNS, Verdict},
    results::{Results, this_machine},
};

pub struct Report {
    json: bool,
    /// The one that is running.
    pub benchmark: String,
    results: Results,
}

impl Report {
    /// JSON lines are printed as they come, and a table at the end.
    pub fn new(json: bool) -> Result<Self> {
        let results = Results { machine: this_machine()?, ..Results::default() };
        Ok(Self { json, benchmark: String::new(), results })
    }

    pub fn add(&mut self, mut figure: Figure) -> Result<()> {
        figure.benchmark.clone_from(&self.benchmark);
        if self.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(&figure.judged())?)?;
        }
        self.results.figures.push(figure);
        Ok(())
    }

    pub fn plot(&mut self, plot: Plot) {
        self.results.plots.push(plot);
    }

    pub fn skip(&mut self, peer: &str, why: &str) -> Result<()> {
        if self.results.skipped.insert(peer.into(), why.into()).is_none() && self.json {
            writeln!(io::stdout(), "{}", json!({"skipped": peer, "why": why}))?;
        }
        Ok(())
    }

    /// With what `dir` already has of other benchmarks on this machine.
    pub fn write_to(mut self, dir: &Path) -> Result<()> {
        Results::read(dir).into_iter().for_each(|earlier| self.results.continue_from(earlier));
        self.results.write_to(dir)
    }

    /// Says whether every gate was met.
    pub fn finish(&self) -> Result<bool> {
        let Results { figures, skipped, .. } = &self.results;
        if !self.json {
            let mut table = Table::new();
            table.load_style(presets::ASCII_MARKDOWN).set_header(COLUMNS);
            if !table.add_rows(figures.iter().map(Figure::cells)).is_empty() {
                writeln!(io::stdout(), "{table}")?;
            }
            for (peer, why) in skipped {
                writeln!(io::stdout(), "Skipped {peer}: {why}")?;
            }
        }
        Ok(figures.iter().filter_map(Figure::verdict).all(|verdict| verdict == Verdict::Met))
    }
}

/// From the `results.json` that is beside it.
pub fn fill_page(path: &Path) -> Result<()> {
    let results = Results::read(path.parent().unwrap_or(path))?;
    Ok(fs::write(path, page::fill(&fs::read_to_string(path)?, &results)?)?)
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_hold_the_ratios_and_keep_text_as_text() {
        let mut report = Report::new(false).unwrap();
        report.add(Figure::new("in <b>", 3.0, "µs").against(4.0).known_as("get-latency")).unwrap();
        report.add(Figure::new("unnamed", 1.0, "µs").against(2.0)).unwrap();
        report.skip("etcd", "<i>").unwrap();
        let mut plot = Plot::recall("vector");
        plot.add("Esker", 0.95, 40.0);
        report.plot(plot);

        let dir = tempfile::tempdir().unwrap();
        report.write_to(dir.path()).unwrap();
        let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
        let results: serde_json::Value = serde_json::from_str(&read("results.json")).unwrap();
        assert_eq!(results["ratios"], json!({"get-latency": 0.75}));
        assert_eq!(results["skipped"], json!({"etcd": "<i>"}));
        let page = read("report.html");
        assert!(page.contains("in &lt;b&gt;") && page.contains("&lt;i&gt;"));
        assert!(page.contains(&read("vector-latency-by-recall.svg")));
    }

    #[test]
    fn a_benchmark_that_is_run_again_replaces_its_own_figures() {
        let dir = tempfile::tempdir().unwrap();
        for (benchmark, name) in [("a", "first"), ("b", "second"), ("a", "third")] {
            let mut report = Report { benchmark: benchmark.into(), ..Report::new(false).unwrap() };
            report.add(Figure::new(name, 1.0, "s").at_most(2.0)).unwrap();
            report.write_to(dir.path()).unwrap();
        }
        let figures = Results::read(dir.path()).unwrap().figures;
        assert!(figures.iter().map(|it| &it.name).eq(["second", "third"]));
        assert_eq!(figures[0].verdict(), Some(Verdict::Met));
    }
}
