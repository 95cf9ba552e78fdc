//! Fills the tables of a Markdown page. Each follows a line that names its benchmarks:
//!
//! ```text
//! <!-- figures: compare puts, compare gets -->
//! ```
//!
//! It has their figures that have a limit or are noted, or with `all figures:` every one.
//! `<!-- machine -->` is followed by a line about the machine.

use anyhow::{Result, ensure};

use super::{
    figure::{COLUMNS, Figure},
    results::Results,
};

pub fn fill(page: &str, results: &Results) -> Result<String> {
    let (mut lines, mut filled) = (page.lines(), String::new());
    while let Some(line) = lines.next() {
        filled.extend([line, "\n"]);
        let marker = line.strip_prefix("<!-- ").and_then(|it| it.strip_suffix(" -->"));
        let block = match marker.map(|it| it.split_once(": ").unwrap_or((it, ""))) {
            Some(("machine", _)) => format!("{}.\n", results.machine),
            Some(("figures", names)) => table(results, names, Figure::is_notable)?,
            Some(("all figures", names)) => table(results, names, |_| true)?,
            _ => continue,
        };
        filled.extend([&block, "\n"]);
        lines.find(|it| it.is_empty());
    }
    Ok(format!("{}\n", filled.trim_end()))
}

fn table(results: &Results, benchmarks: &str, is_shown: fn(&Figure) -> bool) -> Result<String> {
    let mut rows = Vec::new();
    for benchmark in benchmarks.split(", ") {
        let mut own = results
            .figures
            .iter()
            .filter(|it| it.benchmark == benchmark && is_shown(it))
            .peekable();
        ensure!(own.peek().is_some(), "the results have no figures of `{benchmark}`");
        rows.extend(own.map(Figure::cells));
    }
    let is_used = |&column: &usize| rows.iter().any(|row| !row[column].is_empty());
    let columns = Vec::from_iter((0..COLUMNS.len()).filter(is_used));
    let line = |cell: &dyn Fn(usize) -> String| {
        format!("|{}\n", String::from_iter(columns.iter().map(|&it| cell(it) + "|")))
    };
    let head = line(&|it| format!(" {} ", COLUMNS[it])) + &line(&|_| "---".into());
    Ok(head
        + &String::from_iter(
            rows.iter().map(|row| line(&|it| format!(" {} ", row[it].replace('|', "\\|")))),
        ))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    #[test]
    fn the_performance_page_says_what_the_results_do() {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference");
        let (page, results) =
            (fs::read_to_string(dir.join("performance.md")).unwrap(), Results::read(&dir).unwrap());
        assert_eq!(fill(&page, &results).unwrap(), page);
        assert_eq!(fill(&page.replace("| missed |", "| met |"), &results).unwrap(), page);
        assert!(fill("<!-- figures: none such -->", &results).is_err());
    }
}
