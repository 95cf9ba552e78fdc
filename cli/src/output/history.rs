//! A key's history for a terminal.

use esker_client::{HistoryMode, HistorySource, RevisionKind};
use esker_json::{HistoryJson, RevisionJson};

use super::{Show, text};

impl Show for HistoryJson<'_> {
    fn show(&self) -> String {
        let mut lines = Vec::new();
        for revision in &self.revisions {
            lines.push(headline(revision));
            lines.extend(details(revision).iter().map(|line| format!("│   {line}")));
        }
        lines.push(summary(self));
        let is_stripped = |it: &RevisionJson<'_>| it.kind == RevisionKind::Set && it.body.is_none();
        if self.revisions.iter().any(is_stripped) {
            lines.push(match self.mode {
                HistoryMode::Full => "hint: some bodies were left out before --history-mode full was set".into(),
                mode => format!("hint: in history mode {mode}, bodies are left out; `esker alter COLLECTION --history-mode full` keeps them"),
            });
        }
        lines.extend(self.continuation.iter().map(|it| format!("For more, add: --continue {it}")));
        lines.join("\n")
    }
}

fn summary(page: &HistoryJson<'_>) -> String {
    let revisions = text::plural(page.revisions.len() as u64, "revision");
    match page.source {
        HistorySource::None => "No history: this token may not read the key".to_owned(),
        HistorySource::View if page.truncated => format!(
            "{revisions}, from the history view, which is complete only after {}",
            text::moment(page.earliest_available)
        ),
        HistorySource::View => format!("{revisions}, from the history view"),
        _ if page.truncated => format!(
            "{revisions}, complete only after {}\n\
                 hint: `esker view create NAME --source COLLECTION --history` keeps them for good",
            text::moment(page.earliest_available)
        ),
        _ => format!("{revisions}, from the retained log"),
    }
}

fn headline(json: &RevisionJson<'_>) -> String {
    let size = text::size(json.length.unwrap_or_default());
    let (mark, deed) = match (json.kind, &json.revision.range) {
        (_, Some(range)) => ('○', format!("deleted, with {}", text::range(range))),
        (RevisionKind::Delete, _) => ('○', "deleted".to_owned()),
        (RevisionKind::CrdtDelta, _) => ('●', "changed by a delta".to_owned()),
        _ => ('●', format!("set, {size}")),
    };
    let by = text::attribution(&json.revision.attribution);
    format!("{} {}  {deed}{by}", if json.lost { '×' } else { mark }, text::moment(json.commit_ts))
}

fn details(json: &RevisionJson<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some((origin, clock)) = json.origin.zip(json.author_clock) {
        let fate = if json.lost { "; it lost to a later revision" } else { "" };
        let origin = text::printable(origin.as_bytes());
        lines.push(format!("from {origin}, written at {}{fate}", text::time(clock)));
    }
    lines.extend(json.expires_at.map(|at| format!("expires at {}", text::time(at))));
    match (&json.diff, &json.revision.content, &json.hash) {
        (Some(diff), ..) if diff.is_empty() => lines.push("(the same body)".to_owned()),
        (Some(diff), ..) => lines.extend(diff.iter().map(|line| text::diff_line(line))),
        (_, Some(content), _) => {
            lines.extend(text::printable_lines(content).lines().map(str::to_owned));
            lines.extend(json.cut.then(|| "… (--preview shows more)".to_owned()));
        }
        (_, None, hash) => lines.extend(hash.iter().map(|hash| format!("hash {hash}"))),
    }
    lines
}
