//! Rows and pages for a terminal.

use esker_json::{CountJson, PageJson, RowFormat, RowJson};

use super::{Show, details, grid, text};

impl Show for RowJson<'_> {
    fn show(&self) -> String {
        let mut facts = vec![
            ("key", text::printable(&self.row.key)),
            ("committed", text::moment(self.commit_ts)),
        ];
        facts.extend(self.expires_at.map(|at| ("expires", text::moment(at))));
        facts.extend(self.snapshot.map(|at| ("snapshot", text::moment(at))));
        facts.extend(self.vector.map(|vector| ("vector", format!("{vector:?}"))));
        facts.extend(named_vectors(self).map(|json| ("vectors", json)));
        let state = self.state.and_then(|state| serde_json::to_vec(state).ok());
        facts.extend(state.map(|json| ("state", text::printable(&json))));
        format!("{}\n{}", text::facts(facts), text::printable_lines(&self.row.body))
    }
}

impl Show for PageJson<'_> {
    fn show(&self) -> String {
        let rows: Vec<_> = self.rows.iter().map(|row| cells(row, self.format)).collect();
        let mut shown = grid::fit(&rows, grid::terminal_width());
        shown.extend(self.rows.iter().filter_map(details::show));
        shown.extend(self.summary.total.map(|total| format!("{total} in all; ")));
        shown += &CountJson { snapshot: self.snapshot, count: self.rows.len() as u64 }.show();
        if let Some(token) = &self.continuation {
            shown += &format!("\nFor more, add: --continue {token}");
        }
        for (field, counts) in self.facets {
            let cells =
                counts.iter().map(|it| [grid::cell(&it.value.to_string()), it.count.to_string()]);
            let table = text::table([&text::printable(field.as_bytes()), "ROWS"], cells);
            shown += &format!("\n\n{}", table.trim_end());
        }
        if !self.summary.stats.is_empty() {
            let cells = self.summary.stats.iter().map(|(field, it)| {
                let [min, max, sum, mean] =
                    [&it.min, &it.max, &it.sum, &it.mean].map(|it| grid::cell(&it.to_string()));
                [text::printable(field.as_bytes()), it.count.to_string(), min, max, sum, mean]
            });
            shown += &format!(
                "\n\n{}",
                text::table(["FIELD", "COUNT", "MIN", "MAX", "SUM", "MEAN"], cells)
            );
        }
        shown
    }
}

/// A row's columns in a table, and what it has in each.
fn cells(json: &RowJson<'_>, format: RowFormat) -> Vec<(String, String)> {
    let key = text::printable(&json.row.key);
    let members = format.has_fields.then(|| grid::members(&json.row.body)).flatten();
    let mut cells = vec![("KEY".to_owned(), key)];
    cells.extend(json.score.map(|score| ("SCORE".into(), format!("{score:.4}"))));
    cells.extend(
        json.details
            .and_then(|it| it.distance)
            .map(|metres| ("METRES".into(), format!("{metres:.0}"))),
    );
    cells.extend(members.unwrap_or_else(|| {
        let (time, body) = (text::time(json.commit_ts), text::excerpt(&json.row.body));
        vec![("COMMITTED".into(), time), ("BODY".into(), body)]
    }));
    cells.extend(json.vector.map(|vector| ("VECTOR".into(), format!("{vector:?}"))));
    cells.extend(named_vectors(json).map(|json| ("VECTORS".into(), json)));
    cells
}

fn named_vectors(row: &RowJson<'_>) -> Option<String> {
    serde_json::to_vec(row.vectors)
        .ok()
        .filter(|_| !row.vectors.is_empty())
        .map(|json| text::printable(&json))
}
