//! Pipelined requests that are safe to repeat, and that the daemon takes only in order.
//!
//! Each is kept until it is answered. If one fails in a way that may pass, those behind it fail too,
//! and all are sent again.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use esker_model::{Error, ErrorCode, Result};

use crate::{Pending, link::Link, runtime::Runtime};

const PAUSE: Duration = Duration::from_millis(20);
/// The oldest request is tried for at least this long.
const STUCK_AFTER: Duration = Duration::from_secs(60);

pub trait Repeatable {
    type Answer: Send + Sync + 'static;

    async fn start<R: Runtime>(&self, link: &mut Link<R>) -> Result<Pending<Self::Answer>>;
}

pub struct Resender<T: Repeatable> {
    /// Oldest first. One that has no request under way must be sent, and so must all behind it.
    unanswered: VecDeque<(T, Option<Pending<T::Answer>>)>,
    /// What stopped it for good.
    failure: Option<Error>,
    pub last_answer: Option<T::Answer>,
}

impl<T: Repeatable> Resender<T> {
    pub fn new() -> Self {
        Self { unanswered: VecDeque::new(), failure: None, last_answer: None }
    }

    pub fn unanswered(&self) -> usize {
        self.unanswered.len()
    }

    /// Returns when fewer than `window` are unanswered.
    pub async fn send<R: Runtime>(
        &mut self,
        link: &mut Link<R>,
        request: T,
        window: usize,
    ) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.unanswered.push_back((request, None));
        self.settle(link, window.saturating_sub(1)).await
    }

    /// Returns when at most `left` are unanswered.
    pub async fn settle<R: Runtime>(&mut self, link: &mut Link<R>, left: usize) -> Result<()> {
        let mut stuck: Option<(Instant, usize)> = None;
        loop {
            self.failure.clone().map_or(Ok(()), Err)?;
            let Err(error) = self.attempt(link, left).await else { return Ok(()) };
            for pending in self.unanswered.iter_mut().filter_map(|it| it.1.take()) {
                drop(link.wait(pending).await);
            }
            stuck.take_if(|(_, count)| *count > self.unanswered.len());
            let (since, _) = stuck.get_or_insert((Instant::now(), self.unanswered.len()));
            let may_pass = error.code().is_retryable() || error.code() == ErrorCode::OutcomeUnknown;
            if !may_pass {
                self.failure = Some(error);
            } else if since.elapsed() >= link.options.patience().max(STUCK_AFTER) {
                return Err(error);
            } else {
                R::sleep(PAUSE).await;
            }
        }
    }

    async fn attempt<R: Runtime>(&mut self, link: &mut Link<R>, left: usize) -> Result<()> {
        // The caller may have dropped a wait for the oldest.
        if self.unanswered.front().is_some_and(|it| it.1.is_none()) {
            self.unanswered.iter_mut().for_each(|it| it.1 = None);
        }
        let sent = self.unanswered.iter().rposition(|it| it.1.is_some()).map_or(0, |last| last + 1);
        for (request, pending) in self.unanswered.range_mut(sent..) {
            *pending = Some(request.start(link).await?);
        }
        loop {
            let must_wait = self.unanswered.len() > left;
            let oldest = self.unanswered.front_mut();
            let Some(pending) = oldest.and_then(|it| it.1.take_if(|it| must_wait || it.is_ready()))
            else {
                return Ok(());
            };
            self.last_answer = Some(link.wait(pending).await?);
            self.unanswered.pop_front();
        }
    }
}
