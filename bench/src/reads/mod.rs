//! Times gets, scans and counts in process.

mod query;

use std::{
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use esker_engine::{Access, Collection, Stop, Work};
use esker_io::system::System;
use esker_model::{ReadOptions, Timestamp};
use futures_lite::future::yield_now;

use self::query::Question;
pub use self::query::{Answer, Query};
use crate::{
    dataset::{Dataset, Generation},
    embedded,
    latency::Latencies,
    rig::Rig,
};

/// The arms take this many turns, so that drift hits them alike.
const TURNS: u32 = 20;
const TURN: Duration = Duration::from_millis(30);

/// A snapshot at which every key has the same generation.
#[derive(Clone, Copy)]
pub struct State {
    generation: Generation,
    as_of: Option<Timestamp>,
}

impl State {
    pub fn present(generation: Generation) -> Self {
        Self { generation, as_of: None }
    }

    pub fn past(generation: Generation, snapshot: Timestamp) -> Self {
        Self { generation, as_of: Some(snapshot) }
    }
}

#[derive(Clone)]
pub struct Arm {
    collection: &'static str,
    data: Dataset,
    states: Vec<State>,
}

impl Arm {
    /// One sample asks its question at each of `states`.
    pub fn new(collection: &'static str, data: &Dataset, states: &[State]) -> Self {
        Self { collection, data: data.clone(), states: states.to_vec() }
    }
}

/// For each round of queries, the times of each arm's own query. Every answer is checked.
pub fn measure<const ARMS: usize, const ROUNDS: usize>(
    rig: &Rig,
    dir: &Path,
    arms: [Arm; ARMS],
    rounds: [[Query; ARMS]; ROUNDS],
) -> Result<[[Latencies; ARMS]; ROUNDS]> {
    let (names, turn) = (arms.each_ref().map(|arm| arm.collection), rig.shortened(TURN));
    embedded::run(rig, dir, names, async move |collections| {
        let reader = |(arm, collection)| Reader { arm, collection, answer: Answer::default() };
        let mut readers: Vec<_> = arms.into_iter().zip(collections).map(reader).collect();
        for reader in &mut readers {
            reader.warm_up().await?;
        }

        let mut times = rounds.map(|queries| queries.map(|_| Latencies::default()));
        for (queries, times) in rounds.iter().zip(&mut times) {
            for _ in 0..TURNS {
                for ((reader, &query), times) in readers.iter_mut().zip(queries).zip(&mut *times) {
                    // The arm before has filled the processor's caches with its own data.
                    reader.sample(query, turn / 2, &mut Latencies::default()).await?;
                    reader.sample(query, turn, times).await?;
                    yield_now().await;
                }
            }
        }
        Ok(times)
    })
}

struct Reader {
    arm: Arm,
    collection: Rc<Collection<System>>,
    answer: Answer,
}

impl Reader {
    /// Reads everything once, since the first read of a block maps it and verifies its checksum.
    async fn warm_up(&mut self) -> Result<()> {
        let mut next = 0;
        while next < self.arm.data.keys() {
            let scan = Query::PrefixScan.about(&self.arm.data, next);
            self.time(&scan).await?;
            self.time(&Query::Get.about(&self.arm.data, next)).await?;
            next = scan.numbers.end;
        }
        Ok(())
    }

    async fn sample(&mut self, query: Query, span: Duration, times: &mut Latencies) -> Result<()> {
        let end = Instant::now() + span;
        while Instant::now() < end {
            let question = query.about(&self.arm.data, fastrand::u32(..self.arm.data.keys()));
            times.record(self.time(&question).await?);
        }
        Ok(())
    }

    /// Goes the daemon's way: on the core if it can, and on a helper thread if not.
    async fn time(&mut self, question: &Question) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for state in &self.arm.states {
            let options = state.as_of.map(ReadOptions::as_of).unwrap_or_default();
            let started = Instant::now();
            let snapshot = self.collection.try_snapshot(&options, None)?;
            let snapshot = snapshot.context("the collection has not reached a snapshot")?;
            match question.ask(&snapshot, Access::Core, &mut self.answer) {
                Ok(()) => {}
                Err(Stop::Failed(error)) => return Err(error.into()),
                Err(Stop::NeedsHelper) => {
                    let question = question.clone();
                    let again = move |access: Access| {
                        access.allow(Work::Unbounded)?;
                        let mut answer = Answer::default();
                        question.ask(&snapshot, access, &mut answer).map(|()| answer)
                    };
                    self.answer = self.collection.read(again).await?;
                }
            }
            total += started.elapsed();
            question.check(&self.answer, &self.arm.data, state.generation)?;
        }
        Ok(total)
    }
}
