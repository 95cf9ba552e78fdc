//! Tells a collection which keys the gets and puts that wait in a connection's input will touch.
//!
//! Each is a few cache misses, one after the other. Those of different requests can
//! overlap. Nothing here changes an answer, and a frame that is not well formed is passed over.

use esker_engine::Collection;
use esker_io::Net;
use esker_model::{Indexes, ReadOptions};
use esker_proto::{Frame, Glimpse};

use super::routes::{Route, Routes};
use crate::core::Core;

/// The rows of so many gets fit the processor's nearest cache.
const FRAMES: usize = 32;

#[derive(Default)]
pub struct Lookahead {
    /// How many of the frames that come next have been looked at.
    seen: usize,
}

impl Lookahead {
    /// For calling before each frame is taken from `unread`.
    #[inline]
    pub fn advance<N: Net>(&mut self, core: &Core<N>, routes: &Routes<N>, unread: &[u8]) {
        if self.seen == 0 && !unread.is_empty() {
            self.seen = prefetch(core, routes, unread);
        }
        self.seen = self.seen.saturating_sub(1);
    }
}

/// Takes those that are like the first. Gives the number of frames looked at.
fn prefetch<N: Net>(core: &Core<N>, routes: &Routes<N>, mut unread: &[u8]) -> usize {
    let (mut keys, mut key_count) = ([&[][..]; FRAMES], 0);
    let (mut first, mut frame_count) = (None, 0);
    while frame_count < FRAMES
        && let Ok(Some(frame)) = Frame::first(unread)
    {
        unread = &unread[frame.bytes().len()..];
        frame_count += 1;
        if let Some(Glimpse { collection, first_key, is_put }) = frame.glimpse()
            && *first.get_or_insert((collection, is_put)) == (collection, is_put)
        {
            keys[key_count] = first_key;
            key_count += 1;
        }
    }
    let (Some((name, is_put)), keys) = (first, &keys[..key_count]) else { return frame_count };
    match routes.recall(core, name) {
        Some(Route::Here(collection)) => {
            let prefetch =
                if is_put { Collection::prefetch_puts } else { Collection::prefetch_gets };
            _ = collection.contain_now(|| prefetch(&collection, keys));
        }
        Some(Route::Away { visit, .. }) if !is_put => {
            let present = ReadOptions::default();
            let snapshot = visit.try_snapshot(&core.shard, present.using(Indexes::NONE), None);
            _ = visit.contain_now(&core.env, || snapshot.map(|it| it.prefetch_gets(keys)));
        }
        _ => {}
    }
    frame_count
}
