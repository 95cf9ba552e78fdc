//! A report as one page that needs no other file.

use std::collections::BTreeMap;

use html_escape::encode_text;

use super::figure::{COLUMNS, Figure};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Esker benchmarks</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; max-width: 84rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left }
.met td:last-child { color: #17692f }
.missed, .unproven { background: #fdecea }
svg { max-width: 100%; height: auto }
</style>
<h1>Esker benchmarks</h1>
<p>A ratio is Esker's figure divided by the baseline's, from the same run.</p>
"#;

pub fn page(figures: &[Figure], skipped: &BTreeMap<String, String>, drawings: &[String]) -> String {
    let (named, others): (Vec<_>, Vec<_>) = figures.iter().partition(|it| it.id.is_some());
    let skipped = skipped
        .iter()
        .map(|(peer, why)| format!("<p>Skipped {}: {}</p>\n", encode_text(peer), encode_text(why)));
    let sections = [
        ("Ratios", table(&named)),
        ("Peers that did not run", skipped.collect()),
        ("Plots", drawings.concat()),
        ("Other figures", table(&others)),
    ];
    let sections = sections.iter().filter(|(_, body)| !body.is_empty());
    sections.fold(HEAD.into(), |page, (title, body)| format!("{page}<h2>{title}</h2>\n{body}"))
}

fn table(figures: &[&Figure]) -> String {
    if figures.is_empty() {
        return String::new();
    }
    let row = |figure: &&Figure| {
        let cells = figure.cells();
        let [.., verdict] = &cells;
        let texts = cells.each_ref().map(encode_text);
        format!("<tr class=\"{verdict}\"><td>{}\n", texts.join("<td>"))
    };
    let rows: String = figures.iter().map(row).collect();
    format!("<table>\n<tr><th>{}\n{rows}</table>\n", COLUMNS.join("<th>"))
}
