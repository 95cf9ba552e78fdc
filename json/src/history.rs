//! A page of a key's history, and of a collection's log.

use esker_client::{
    HistoryMode, HistoryPage, HistorySource, LogEntry, LogPage, Revision, RevisionKind, Timestamp,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    bytes::{Body, RangeJson},
    difference::diff_lines,
    rows::{RowFormat, spell_token},
};

#[derive(Serialize, JsonSchema)]
pub struct HistoryJson<'a> {
    pub source: HistorySource,
    pub truncated: bool,
    pub earliest_available: Timestamp,
    pub continuation: Option<String>,
    pub snapshot: Timestamp,
    pub revisions: Vec<RevisionJson<'a>>,
    #[serde(skip)]
    pub mode: HistoryMode,
}

#[derive(Serialize, JsonSchema)]
pub struct RevisionJson<'a> {
    pub commit_ts: Timestamp,
    pub kind: RevisionKind,
    pub origin: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author_clock: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub who: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lost: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u64>,
    #[serde(flatten)]
    pub body: Option<Body<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<RangeJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<Vec<String>>,
    #[serde(skip)]
    pub revision: &'a Revision,
}

impl<'a> HistoryJson<'a> {
    pub fn new(page: &'a HistoryPage, format: RowFormat) -> Self {
        Self {
            source: page.source,
            truncated: page.truncated,
            earliest_available: page.earliest_available,
            continuation: page.continuation.as_deref().map(spell_token),
            snapshot: page.snapshot,
            revisions: page.revisions.iter().map(|it| RevisionJson::new(it, format)).collect(),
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
                json.diff = Some(diff_lines(before, after));
            }
            if !is_loser {
                before = after;
            }
        }
        self
    }
}

impl<'a> RevisionJson<'a> {
    fn new(revision: &'a Revision, format: RowFormat) -> Self {
        let (content, cut) = (revision.content.as_deref(), revision.is_cut());
        let is_delta = revision.kind == RevisionKind::CrdtDelta && !cut;
        let delta = content.filter(|_| is_delta).and_then(|it| serde_json::from_slice(it).ok());
        let body = |content| if cut { Body::of_start(content) } else { format.body(content) };
        Self {
            commit_ts: revision.commit_ts,
            kind: revision.kind,
            origin: revision.author.as_ref().map(|author| &*author.origin),
            author_clock: revision.author.as_ref().map(|author| author.clock),
            who: revision.attribution.who.as_deref(),
            message: revision.attribution.message.as_deref(),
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
}

#[derive(Serialize, JsonSchema)]
pub struct LogJson<'a> {
    snapshot: Timestamp,
    /// The commits up to here are no longer known one by one
    horizon: Timestamp,
    commits: &'a [LogEntry],
    continuation: Option<String>,
}

impl<'a> LogJson<'a> {
    pub fn new(LogPage { snapshot, horizon, commits, continuation }: &'a LogPage) -> Self {
        Self {
            snapshot: *snapshot,
            horizon: *horizon,
            commits,
            continuation: continuation.as_deref().map(spell_token),
        }
    }
}
