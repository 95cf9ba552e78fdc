//! Highlights and explanations for a terminal.

use esker_client::{Explanation, Snippet};
use esker_json::RowJson;

use super::text::printable;

/// `None` if the row has neither.
pub fn show(row: &RowJson<'_>) -> Option<String> {
    let (details, mut lines) = (row.details?, Vec::new());
    for (field, snippets) in &details.highlights {
        lines.extend(
            snippets.iter().map(|it| format!("{}: {}", printable(field.as_bytes()), in_bold(it))),
        );
    }
    lines.extend(details.explain.iter().flat_map(explain));
    (!lines.is_empty()).then(|| format!("{}\n  {}\n", printable(&row.row.key), lines.join("\n  ")))
}

fn in_bold(Snippet { text, matches }: &Snippet) -> String {
    let (mut characters, mut shown, mut at) = (text.chars(), String::new(), 0);
    let mut take =
        |count: usize| printable(String::from_iter(characters.by_ref().take(count)).as_bytes());
    for &[start, end] in matches {
        shown += &format!(
            "{}{}",
            take(start.saturating_sub(at)),
            console::style(take(end.saturating_sub(start))).bold()
        );
        at = end;
    }
    shown + &take(usize::MAX)
}

fn explain(Explanation { rankings, boosts }: &Explanation) -> Vec<String> {
    let mut lines = Vec::new();
    for it in rankings {
        let rank = it
            .rank
            .map(|rank| format!(", for rank {rank} with {:.4}", it.score))
            .unwrap_or_default();
        lines.push(format!("{:.4} from {}{rank}", it.share, it.name));
        lines.extend(it.terms.iter().map(|it| {
            let (term, near) =
                (printable(it.term.as_bytes()), if it.exact { "" } else { " (not exactly)" });
            format!(
                "  {:.4} {term}{near}: {} here, in {} documents",
                it.score, it.frequency, it.documents
            )
        }));
    }
    lines.extend(boosts.iter().map(|(field, factor)| {
        format!("boosted {factor:.4} times by {}", printable(field.as_bytes()))
    }));
    lines
}
