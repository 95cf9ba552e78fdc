//! Splits a heavy read among the processors of cores that have nothing to do.
//!
//! Only work whose result does not depend on the number of slices may be split. So an answer is the
//! same however busy the daemon is, and in the simulator, which has no crew.

use std::{
    cell::Cell,
    iter,
    ops::Range,
    panic,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use crate::{Result, interrupt};

thread_local! {
    static CREW: Cell<Option<Crew>> = const { Cell::new(None) };
}

/// The slices that are being worked on, in the whole process.
static AT_WORK: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
pub struct Crew {
    pub idle_cores: fn() -> usize,
    /// What each new thread does first.
    pub enter: fn(),
}

impl Crew {
    /// Lets the calling thread split its work from now on.
    pub fn lead(self) {
        CREW.set(Some(self));
    }
}

#[derive(Clone, Copy)]
pub struct Slice {
    index: usize,
    count: usize,
}

impl Slice {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Its share of `all`, which is cut at multiples of `step` from the start.
    #[inline]
    pub fn of(self, all: Range<u32>, step: u32) -> Range<u32> {
        let steps = all.len().div_ceil(step as usize);
        let cut = |index| all.start as usize + steps * index / self.count * step as usize;
        let [start, end] = [self.index, self.index + 1].map(|it| cut(it).min(all.end as usize));
        start as u32..end as u32
    }
}

struct Claim(usize);

impl Drop for Claim {
    fn drop(&mut self) {
        AT_WORK.fetch_sub(self.0, Relaxed);
    }
}

/// Gives the outcome of each slice, of which there are at most `most`, and at least one.
pub fn split<T: Send>(most: usize, work: impl Fn(Slice) -> Result<T> + Sync) -> Result<Vec<T>> {
    let Some(crew) = CREW.get().filter(|_| most > 1) else { return Ok(vec![work(Slice::WHOLE)?]) };
    let idle = (crew.idle_cores)();
    let free = |at_work: usize| idle.saturating_sub(at_work).clamp(1, most);
    let claim = Claim(free(AT_WORK.update(Relaxed, Relaxed, |it| it + free(it))));

    // A slice is nobody's own, so one whose thread cannot start is still done.
    let (next, count) = (AtomicUsize::new(0), claim.0);
    let take_slices = || {
        let indexes = iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&it| it < count);
        indexes.map(|index| work(Slice { index, count })).collect::<Result<Vec<T>>>()
    };
    thread::scope(|scope| {
        let start = |_| {
            let job = interrupt::inherit(take_slices);
            let thread = thread::Builder::new().name("esker-slice".into());
            thread
                .spawn_scoped(scope, move || {
                    (crew.enter)();
                    job()
                })
                .ok()
        };
        let threads = Vec::from_iter((1..count).filter_map(start));
        let own = take_slices();
        let theirs =
            threads.into_iter().map(|it| it.join().unwrap_or_else(|why| panic::resume_unwind(why)));
        let all = iter::once(own).chain(theirs).collect::<Result<Vec<_>>>()?;
        Ok(all.into_iter().flatten().collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slices_cover_a_range_once() {
        let cuts = |most, all: Range<u32>| {
            let mut cuts = split(most, |slice| Ok(slice.of(all.clone(), 64))).unwrap();
            cuts.sort_by_key(|it| (it.start, it.end));
            Vec::from_iter(cuts.into_iter().map(|it| (it.start, it.end)))
        };
        assert_eq!(cuts(8, 64..400), [(64, 400)]);
        Crew { idle_cores: || 3, enter: || {} }.lead();
        assert_eq!(cuts(8, 64..400), [(64, 192), (192, 320), (320, 400)]);
        assert_eq!(cuts(2, 0..10), [(0, 0), (0, 10)]);
        assert_eq!(AT_WORK.load(Relaxed), 0);
    }
}
