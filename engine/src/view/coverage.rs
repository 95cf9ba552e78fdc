//! Which revisions a history view may lack, so that it never passes for complete when it is not.

use esker_io::Env;
use esker_model::{Moment, Result, Span, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Collection, log::HistoryPolicy};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// Revisions up to here may never have been recorded.
    gap: Timestamp,
    /// The history window that revisions are taken under. It is recorded before any of them is.
    window: Option<Window>,
    /// One that bounds all those before it.
    earlier: Option<Window>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Window {
    span: Span,
    /// By the wall clock, when the first revision was taken under it.
    since: Timestamp,
    /// No later revision was.
    through: Timestamp,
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

    /// Every revision above this is there at `now`. Zero if all of them are.
    pub async fn complete_after<E: Env>(
        self,
        source: &Collection<E>,
        now: Timestamp,
    ) -> Result<Timestamp> {
        let mut after = self.gap;
        for Window { span: Span(span), since, through } in self.window.iter().chain(&self.earlier) {
            if since.saturating_add(*span) <= now {
                // A revision is taken after its commit, so one that has expired is at least so old.
                let then = Moment::ServerTime(now.saturating_sub(*span).0);
                let expired = match source.resolve(&then).await? {
                    // A source clock no longer knows where it stood.
                    Timestamp::ZERO => source.horizon(),
                    stood => stood,
                };
                after = after.max(expired.min(*through)).max(Timestamp(1));
            }
        }
        Ok(after)
    }

    fn remember(&mut self, window: Option<Window>) {
        self.earlier = self.earlier.into_iter().chain(window).reduce(|a, b| Window {
            span: Span(a.span.0.min(b.span.0)),
            since: a.since.min(b.since),
            through: a.through.max(b.through),
        });
    }
}
