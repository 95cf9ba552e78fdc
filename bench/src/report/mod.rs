//! What a run has measured, as a table, as JSON and as a page with plots.

mod figure;
mod html;
mod plot;

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use comfy_table::{Table, presets};
use serde_json::json;

use self::figure::{COLUMNS, Verdict};
pub use self::{figure::Figure, plot::Plot};

#[derive(Default)]
pub struct Report {
    json: bool,
    figures: Vec<Figure>,
    plots: Vec<Plot>,
    /// The peers that did not run, and why.
    skipped: BTreeMap<String, String>,
}

impl Report {
    /// JSON lines are printed as they come, and a table at the end.
    pub fn new(json: bool) -> Self {
        Self { json, ..Self::default() }
    }

    pub fn add(&mut self, figure: Figure) -> Result<()> {
        if self.json {
            writeln!(io::stdout(), "{}", serde_json::to_string(&figure.judged())?)?;
        }
        self.figures.push(figure);
        Ok(())
    }

    pub fn plot(&mut self, plot: Plot) {
        self.plots.push(plot);
    }

    pub fn skip(&mut self, peer: &str, why: &str) -> Result<()> {
        if self.skipped.insert(peer.into(), why.into()).is_none() && self.json {
            writeln!(io::stdout(), "{}", json!({"skipped": peer, "why": why}))?;
        }
        Ok(())
    }

    pub fn write_to(&self, dir: &Path) -> Result<()> {
        let ratios: BTreeMap<_, _> =
            self.figures.iter().filter_map(|it| it.id.zip(it.ratio())).collect();
        let figures: Vec<_> = self.figures.iter().map(Figure::judged).collect();
        let results = json!({"ratios": ratios, "skipped": self.skipped, "figures": figures, "plots": self.plots});
        fs::create_dir_all(dir)?;
        fs::write(dir.join("results.json"), format!("{results:#}\n"))?;
        let mut drawings = Vec::new();
        for plot in &self.plots {
            let drawing = plot.draw()?;
            fs::write(dir.join(plot.file_name()), &drawing)?;
            drawings.push(drawing);
        }
        Ok(fs::write(dir.join("report.html"), html::page(&self.figures, &self.skipped, &drawings))?)
    }

    /// Says whether every gate was met.
    pub fn finish(self) -> Result<bool> {
        if !self.json {
            let mut table = Table::new();
            table.load_style(presets::ASCII_MARKDOWN).set_header(COLUMNS);
            if !table.add_rows(self.figures.iter().map(Figure::cells)).is_empty() {
                writeln!(io::stdout(), "{table}")?;
            }
            for (peer, why) in &self.skipped {
                writeln!(io::stdout(), "Skipped {peer}: {why}")?;
            }
        }
        Ok(self.figures.iter().filter_map(Figure::verdict).all(|verdict| verdict == Verdict::Met))
    }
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
        let mut report = Report::new(false);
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
}
