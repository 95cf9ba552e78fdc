//! What a collection can say of a moment without taking a snapshot.

use esker_io::Env;
use esker_model::{Clock, ErrorCode, HistoryMode, Moment, ReadOptions, Result, Timestamp};

use super::Collection;
use crate::{log::Shape, read::Token};

impl<E: Env> Collection<E> {
    /// Refuses a moment before the collection was made, where a read would show it as empty. The
    /// horizon stays readable: it is the snapshot that an empty collection gives.
    pub fn check_existed(&self, moment: &Moment) -> Result<()> {
        let at = match *moment {
            Moment::Timestamp(at) if self.clock() == Clock::Server && at != self.horizon() => at,
            Moment::ServerTime(nanos) => Timestamp(nanos),
            _ => return Ok(()),
        };
        let (name, created_at) = (&self.info().name, self.catalog().created_at);
        if at >= created_at {
            return Ok(());
        }
        let (then, made) = (at.date(), created_at.date());
        Err(ErrorCode::SnapshotTooOld.with(format!(
            "{name} did not exist at {then}: it was made at {made}, which is {created_at} in \
             nanoseconds since 1970"
        )))
    }

    /// The snapshot that a read names by a token of this collection, a pin or a timestamp.
    pub(crate) fn named_snapshot(
        &self,
        options: &ReadOptions,
        token: Option<&[u8]>,
    ) -> Option<Timestamp> {
        match (token, options.as_of.as_ref()) {
            (Some(token), _) => Some(Token::decode(token, self.info().id).ok()?.0.snapshot),
            (None, Some(Moment::Pin(name))) => self.catalog().pins.get(name).copied(),
            (None, Some(&Moment::Timestamp(at))) => Some(at),
            (None, _) => None,
        }
    }

    /// The history policy as it applies now.
    pub(crate) async fn history_shape(&self, preview_bytes: usize) -> Result<Shape> {
        let policy = self.catalog().history;
        let keeps_bodies_after = match policy.mode {
            HistoryMode::Full => Timestamp::ZERO,
            HistoryMode::Hybrid => {
                let then = self.context().env.wall_clock().saturating_sub(policy.hybrid_window.0);
                self.resolve(&Moment::ServerTime(then.0)).await?
            }
            _ => Timestamp::MAX,
        };
        Ok(Shape { id: self.info().id, keeps_bodies_after, preview_bytes })
    }
}
