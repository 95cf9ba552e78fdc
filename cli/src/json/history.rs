//! A page of a key's history as it is printed.

use esker_client::{
    HistoryMode, HistoryPage, HistorySource, KeyRange, Revision, RevisionKind, Timestamp,
};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    Style,
    bytes::{Body, RangeJson},
    rows::spell_token,
};
use crate::output::{Show, difference, text};

#[derive(Serialize)]
pub struct HistoryJson<'a> {
    source: HistorySource,
    truncated: bool,
    earliest_available: Timestamp,
    continuation: Option<String>,
    snapshot: Timestamp,
    revisions: Vec<RevisionJson<'a>>,
    #[serde(skip)]
    mode: HistoryMode,
}

#[derive(Serialize)]
struct RevisionJson<'a> {
    commit_ts: Timestamp,
    kind: RevisionKind,
    origin: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    author_clock: Option<Timestamp>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    lost: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<u64>,
    #[serde(flatten)]
    body: Option<Body<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cut: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<RangeJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<Vec<String>>,
    #[serde(skip)]
    revision: &'a Revision,
}

impl<'a> HistoryJson<'a> {
    pub fn new(page: &'a HistoryPage, style: Style) -> Self {
        Self {
            source: page.source,
            truncated: page.truncated,
            earliest_available: page.earliest_available,
            continuation: page.continuation.as_deref().map(spell_token),
            snapshot: page.snapshot,
            revisions: page.revisions.iter().map(|it| RevisionJson::new(it, style)).collect(),
            mode: page.mode,
        }
    }

    /// Each whole body is compared with the last revision before it that took effect, if the page
    /// shows that.
    pub fn with_differences(mut self) -> Self {
        let mut before = None;
        for json in &mut self.revisions {
            let Revision { kind, content, is_loser, .. } = json.revision;
            let after = match kind {
                RevisionKind::Set => content.as_deref().filter(|_| !json.cut).map(Some),
                RevisionKind::Delete | RevisionKind::RangeTombstone => Some(None),
                _ => None,
            };
            if let (Some(before), Some(after @ Some(_))) = (before, after) {
                json.diff = Some(difference::lines(before, after));
            }
            if !is_loser {
                before = after;
            }
        }
        self
    }

    fn summary(&self) -> String {
        let revisions = text::plural(self.revisions.len() as u64, "revision");
        match self.source {
            HistorySource::None => "No history: this token may not read the key".to_owned(),
            HistorySource::View if self.truncated => format!(
                "{revisions}, from the history view, which is complete only after {}",
                text::moment(self.earliest_available)
            ),
            HistorySource::View => format!("{revisions}, from the history view"),
            _ if self.truncated => format!(
                "{revisions}, complete only after {}\n\
                 hint: `esker view create NAME --source COLLECTION --history` keeps them for good",
                text::moment(self.earliest_available)
            ),
            _ => format!("{revisions}, from the retained log"),
        }
    }
}

impl<'a> RevisionJson<'a> {
    fn new(revision: &'a Revision, style: Style) -> Self {
        let (content, cut) = (revision.content.as_deref(), revision.is_cut());
        let is_delta = revision.kind == RevisionKind::CrdtDelta && !cut;
        let delta = content.filter(|_| is_delta).and_then(|it| serde_json::from_slice(it).ok());
        let body = |content| if cut { Body::of_start(content) } else { style.body(content) };
        Self {
            commit_ts: revision.commit_ts,
            kind: revision.kind,
            origin: revision.author.as_ref().map(|author| &*author.origin),
            author_clock: revision.author.as_ref().map(|author| author.clock),
            lost: revision.is_loser,
            hash: revision.hash.map(|hash| format!("{hash:016x}")),
            length: revision.length,
            body: content.filter(|_| delta.is_none()).map(body),
            delta,
            cut,
            range: revision.range.as_ref().map(RangeJson::of),
            expires_at: revision.expires_at,
            diff: None,
            revision,
        }
    }

    fn headline(&self) -> String {
        let size = text::size(self.length.unwrap_or_default());
        let (mark, deed) = match (self.kind, &self.revision.range) {
            (_, Some(range)) => ('○', format!("deleted, with {}", spell_range(range))),
            (RevisionKind::Delete, _) => ('○', "deleted".to_owned()),
            (RevisionKind::CrdtDelta, _) => ('●', "changed by a delta".to_owned()),
            _ => ('●', format!("set, {size}")),
        };
        format!("{} {}  {deed}", if self.lost { '×' } else { mark }, text::moment(self.commit_ts))
    }

    fn details(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some((origin, clock)) = self.origin.zip(self.author_clock) {
            let fate = if self.lost { "; it lost to a later revision" } else { "" };
            let origin = text::printable(origin.as_bytes());
            lines.push(format!("from {origin}, written at {}{fate}", text::time(clock)));
        }
        lines.extend(self.expires_at.map(|at| format!("expires at {}", text::time(at))));
        match (&self.diff, &self.revision.content, &self.hash) {
            (Some(diff), ..) if diff.is_empty() => lines.push("(the same body)".to_owned()),
            (Some(diff), ..) => lines.extend(diff.iter().map(|line| difference::show(line))),
            (_, Some(content), _) => {
                lines.extend(text::printable_lines(content).lines().map(str::to_owned));
                lines.extend(self.cut.then(|| "… (--preview shows more)".to_owned()));
            }
            (_, None, hash) => lines.extend(hash.iter().map(|hash| format!("hash {hash}"))),
        }
        lines
    }
}

pub fn spell_range(KeyRange { start, end }: &KeyRange) -> String {
    let end = end.as_ref().map(|end| format!(" up to \"{}\"", text::printable(end)));
    format!("the keys from \"{}\"{}", text::printable(start), end.unwrap_or_else(|| " on".into()))
}

impl Show for HistoryJson<'_> {
    fn show(&self) -> String {
        let mut lines = Vec::new();
        for revision in &self.revisions {
            lines.push(revision.headline());
            lines.extend(revision.details().iter().map(|line| format!("│   {line}")));
        }
        lines.push(self.summary());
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
