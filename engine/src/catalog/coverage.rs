//! Which revisions a history view may lack, so that it never passes for complete when it is not.

use esker_model::{Span, Timestamp};
use serde::{Deserialize, Serialize};

use super::history::HistoryPolicy;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// Revisions up to here may never have been recorded.
    pub(crate) gap: Timestamp,
    /// The history window that revisions are taken under. It is recorded before any of them is.
    pub(crate) window: Option<Window>,
    /// One that bounds all those before it.
    pub(crate) earlier: Option<Window>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub span: Span,
    /// By the wall clock, when the first revision was taken under it.
    pub since: Timestamp,
    /// No later revision was.
    pub through: Timestamp,
}

impl Coverage {
    /// For a view of format 1, which recorded none. It has its source up to `through`.
    pub fn presumed(policy: HistoryPolicy, through: Timestamp) -> Self {
        let mut coverage = Self::default();
        coverage.note_window(policy.window, Timestamp::ZERO, through);
        if policy.has_been_bounded && coverage.window.is_none() {
            coverage.gap = through;
        }
        coverage
    }

    /// Zero if there is none.
    pub fn window(&self) -> Span {
        self.window.map(|window| window.span).unwrap_or_default()
    }

    /// Whether a revision that the view lacks may just have expired.
    pub fn may_expire(&self) -> bool {
        self.window.or(self.earlier).is_some()
    }

    pub fn gap(&self) -> Timestamp {
        self.gap
    }

    pub fn note_gap(&mut self, through: Timestamp) {
        self.gap = self.gap.max(through);
    }

    /// From `now` on, the revisions above `after` are taken under the window `span`.
    pub fn note_window(&mut self, span: Span, now: Timestamp, after: Timestamp) {
        self.remember(self.window.map(|window| Window { through: after, ..window }));
        let next = Window { span, since: now, through: Timestamp::MAX };
        self.window = (span != Span::default()).then_some(next);
    }

    /// For a view that takes over the rows of another, which reach as far as `through`.
    pub fn inherit(&mut self, other: Self, through: Timestamp) {
        self.note_gap(other.gap);
        self.remember(other.earlier);
        self.remember(other.window.map(|window| Window { through, ..window }));
    }

    fn remember(&mut self, window: Option<Window>) {
        self.earlier = self.earlier.into_iter().chain(window).reduce(|a, b| Window {
            span: Span(a.span.0.min(b.span.0)),
            since: a.since.min(b.since),
            through: a.through.max(b.through),
        });
    }
}
