//! The journal as a follower has it. All of its collections share one reading.
//!
//! It reads objects and then the head. Whatever that head has not passed cannot have been deleted
//! before it was read, so no absence is mistaken for the end.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use esker_io::{Env, Remote};
use esker_model::{CollectionId, ErrorCode, Result};
use futures_util::future::{try_join, try_join_all};
use tokio::sync::{Mutex, MutexGuard};

use super::objects::{Entry, Object, Objects};
use crate::store::{MAX_ROUNDS, PARALLEL_REQUESTS};

#[derive(Default)]
pub struct Tail(Mutex<Reading>);

#[derive(Default)]
pub struct Reading {
    /// When it began, by [`Env::monotonic_clock`]. `None` until there has been one.
    began: Option<Duration>,
    /// The head's `first`, and the object that was absent.
    first: u64,
    next: u64,
    /// Each with the number of its object.
    entries: BTreeMap<CollectionId, VecDeque<(u64, Entry)>>,
}

impl Reading {
    pub fn began(&self) -> Duration {
        self.began.unwrap_or_default()
    }

    /// Those of the collection from a place in its log on. All others are in stored chunks.
    pub fn entries(&self, id: CollectionId, from: (u64, u64)) -> Vec<Entry> {
        let Some(entries) = self.entries.get(&id) else { return Vec::new() };
        let start = entries.partition_point(|(_, entry)| (entry.chunk, entry.index) < from);
        entries.range(start..).map(|it| it.1.clone()).collect()
    }

    fn pass(&mut self, first: u64) {
        if first > std::mem::replace(&mut self.first, first) {
            self.entries.retain(|_, entries| {
                entries.drain(..entries.partition_point(|it| it.0 < first));
                !entries.is_empty()
            });
        }
    }
}

impl Tail {
    /// Gives a reading that began at `since` or later.
    pub async fn refresh(
        &self,
        env: &impl Env,
        store: &Remote,
        since: Duration,
    ) -> Result<MutexGuard<'_, Reading>> {
        let (mut reading, objects) = (self.0.lock().await, Objects::new(env, store));
        if reading.began >= Some(since) {
            return Ok(reading);
        }
        let (began, mut last_listed) = (env.monotonic_clock(), None);
        if reading.began.is_none() {
            let (head, last) = try_join(objects.read_head(), objects.last()).await?;
            (reading.next, last_listed) = (head.1.first, last);
        }
        for _ in 0..MAX_ROUNDS {
            let (mut found, absent) = fetch(&objects, reading.next).await?;
            let first = objects.read_head().await?.1.first;
            reading.pass(first);
            if first > reading.next {
                found.retain(|object| object.number >= first);
                if found.first().map_or(absent, |object| object.number) != first {
                    reading.next = first;
                    continue;
                }
            }
            objects.check_end(absent, last_listed)?;
            for Object { number, entries, .. } in found {
                for entry in entries {
                    reading.entries.entry(entry.id).or_default().push_back((number, entry));
                }
            }
            (reading.next, reading.began) = (absent, Some(began));
            return Ok(reading);
        }
        Err(ErrorCode::Unavailable.with("the journal moves on faster than it can be read"))
    }
}

/// Gives the objects from `next` on, and the number that was absent after them.
async fn fetch(objects: &Objects<impl Env>, mut next: u64) -> Result<(Vec<Object>, u64)> {
    let mut found = Vec::new();
    loop {
        // An idle journal costs one request, and a busy one is read faster than it is written.
        let numbers = next..next + (4 * found.len()).clamp(1, PARALLEL_REQUESTS) as u64;
        let fetched = try_join_all(numbers.clone().map(|number| objects.read(number))).await?;
        for (number, object) in numbers.zip(fetched) {
            match object {
                _ if number < next => {}
                None => return Ok((found, number)),
                Some(object) => next = found.push_mut(object).next(),
            }
        }
    }
}

/// For `verify`: what is wrong with each object, if anything is, and with the journal as a whole.
pub async fn check_journal(env: &impl Env, store: &Remote) -> Result<Vec<Result<()>>> {
    let objects = Objects::new(env, store);
    let (listed, mut outcomes) = (objects.list().await?, Vec::new());
    for &(number, _) in &listed {
        outcomes.push(objects.read(number).await.map(drop));
    }
    if outcomes.iter().all(Result::is_ok) {
        outcomes.push(Tail::default().refresh(env, store, env.monotonic_clock()).await.map(drop));
    }
    Ok(outcomes)
}
