//! Random histories of flushes, merges and sweeps.

use std::{collections::BTreeSet, time::Duration};

use esker_index::{Source, Sweep, on_helper};
use esker_model::{KeyRange, Timestamp, VersionId};
use fastrand::Rng;

use crate::{
    model::{Write, visible},
    packing::noise,
    shelf::{KEEP_ALL, ONE_FILE, SMALL_ROW_FILES, Shelf, read},
};

pub struct History {
    rng: Rng,
    keys: Vec<Vec<u8>>,
    pub writes: Vec<Write>,
    pub shelf: Shelf,
    pub now: Timestamp,
    sweep: Sweep,
}

impl History {
    pub fn new(seed: u64, key_count: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        // A long common prefix, or a zero byte, makes the keys of a block share much.
        let prefix = vec![b'k'; [0, 0, 23, 40][rng.usize(..4)]];
        let mut key = || {
            let suffix = (0..rng.usize(1..6)).map(|_| [0, 1, b'a', 0xFF][rng.usize(..4)]);
            prefix.iter().copied().chain(suffix).collect()
        };
        let keys = (0..key_count).map(|_| key()).collect();
        let shelf =
            Shelf { rows: [ONE_FILE, SMALL_ROW_FILES][seed as usize % 2], ..Shelf::default() };
        let (writes, sweep) = (Vec::new(), KEEP_ALL);
        Self { rng, keys, writes, shelf, now: Timestamp::ZERO, sweep }
    }

    pub fn flush(&mut self, commits: usize) {
        let start = self.writes.len();
        for _ in 0..commits {
            self.now.0 += self.rng.u64(1..4);
            let keys: BTreeSet<_> = (0..self.rng.usize(1..6)).map(|_| self.key()).collect();
            for (position, key) in (0..).zip(keys.into_iter().rev()) {
                let body = (self.rng.u8(..4) > 0).then(|| self.body());
                let expires_at = match self.rng.u8(..4) {
                    0 if body.is_some() => Timestamp(self.rng.u64(self.now.0 / 2..self.now.0 + 40)),
                    _ => Timestamp::MAX,
                };
                let id = VersionId { commit_ts: self.now, position };
                // Four bytes of 0xFF are a NaN, which no vector has and which marks a bundle.
                let vector =
                    (body.is_some() && self.rng.bool()).then(|| vec![self.rng.u8(..0xFF); 8]);
                self.writes.push(Write { id, key, body, vector, expires_at });
            }
        }
        self.shelf.flush(&self.writes[start..]);
    }

    fn key(&mut self) -> Vec<u8> {
        self.rng.choice(&self.keys).unwrap().clone()
    }

    /// Large bodies resemble each other, or are noise.
    fn body(&mut self) -> Vec<u8> {
        let mut body = vec![0; if self.rng.bool() { self.rng.usize(..3) } else { 300 }];
        Rng::with_seed(if self.rng.u8(..5) == 0 { self.now.0 } else { 0 }).fill(&mut body);
        body.iter_mut().take(2).for_each(|byte| *byte = self.rng.u8(..));
        body
    }

    fn range(&mut self) -> KeyRange {
        let (mut start, end) = (self.key(), self.key());
        start.truncate(start.len() - self.rng.usize(..2));
        match self.rng.u8(..4) {
            0 => KeyRange::all(),
            1 => KeyRange::prefix(start),
            2 => KeyRange { start, end: None },
            _ => KeyRange::between(start, end),
        }
    }

    fn step(&mut self) {
        let sets = self.shelf.sets.len();
        match self.rng.u8(..8) {
            0 => {
                self.now.0 += self.rng.u64(..10);
                self.sweep.horizon.0 = self.rng.u64(self.sweep.horizon.0..=self.now.0);
                let grace = Duration::from_nanos([0, 20][self.rng.usize(..2)]);
                self.sweep.graced = self.sweep.horizon.saturating_sub(grace);
            }
            1..=3 if sets > 0 => {
                let start = self.rng.usize(..sets);
                self.shelf
                    .merge(start..self.rng.usize(start + 1..=sets.min(start + 4)), self.sweep);
            }
            _ => {
                let commits = self.rng.usize(1..12);
                self.flush(commits);
            }
        }
    }

    fn check(&mut self, snapshot: Timestamp) {
        let (range, key, shelf) = (self.range(), self.key(), &self.shelf);
        let mut expected = visible(&self.writes, &range, snapshot);
        let count = read(|access| shelf.chain().count(&range, snapshot, access)).unwrap();
        assert_eq!(count, expected.len() as u64, "count of {range:?} at {snapshot}");
        for reverse in [false, true] {
            assert_eq!(read(|it| shelf.scan(&range, reverse, snapshot, it)).unwrap(), expected);
            expected.reverse();
        }

        let all = visible(&self.writes, &KeyRange::all(), snapshot);
        let found = read(|access| shelf.get(&key, snapshot, access)).unwrap();
        assert_eq!(found.as_ref(), all.iter().find(|write| write.key == key));

        let next_expiry = read(|access| shelf.chain().next_expiry(snapshot, access)).unwrap();
        assert!(snapshot < next_expiry && all.iter().all(|it| next_expiry <= it.expires_at));
        let is_real = self.writes.iter().any(|write| write.expires_at == next_expiry);
        assert!(is_real || next_expiry == Timestamp::MAX);
    }

    fn check_log(&mut self) {
        let (log, horizon) = (self.shelf.log(), self.sweep.horizon);
        assert!(log.is_sorted());
        let is_retained = |id: &VersionId| id.commit_ts > horizon;
        let written = self.writes.iter().map(|write| write.id);
        assert!(log.iter().copied().filter(is_retained).eq(written.filter(is_retained)));

        let limit = Timestamp(self.rng.u64(..=self.now.0));
        let last = read(|access| self.shelf.chain().last_commit(limit, access)).unwrap();
        assert_eq!(last, log.iter().map(|id| id.commit_ts).rfind(|&ts| ts <= limit));
    }

    /// No body is of such a length as it is.
    fn packed_bodies(&self) -> usize {
        let heads = self
            .shelf
            .sets
            .iter()
            .flat_map(|set| (0..set.version_count()).map(|ordinal| set.head(ordinal).unwrap()));
        heads.filter(|head| (12..100).contains(&head.content_bytes)).count()
    }
}

#[test]
fn every_snapshot_from_the_horizon_on_reads_as_the_model_does() {
    esker_index::cache_bodies(0);
    let (mut packed, mut dropped) = (0, 0);
    for seed in 0..150 {
        println!("seed {seed}");
        let mut history = History::new(seed, [3, 12, 100][seed as usize % 3]);
        for _ in 0..30 {
            history.step();
            let (horizon, now) = (history.sweep.horizon, history.now);
            let past = Timestamp(history.rng.u64(horizon.0..=now.0));
            [now, past, horizon].into_iter().for_each(|snapshot| history.check(snapshot));
        }
        history.check_log();
        packed += history.packed_bodies();
        dropped += history.writes.len() - history.shelf.log().len();
    }
    assert!(packed > 1000 && dropped > 1000, "{packed} packed, {dropped} dropped");
}

#[test]
fn sweeping_each_set_alone_leaves_only_what_is_visible() {
    for seed in 0..60 {
        let mut history = History::new(seed, 30);
        (0..15).for_each(|_| history.step());
        let sweep = Sweep { horizon: history.now, graced: history.now };
        let shelf = &mut history.shelf;
        shelf.rows.max_dead_percent = 0;
        // Newest first is the worst order: tombstones must wait for a second pass.
        (0..shelf.sets.len()).rev().for_each(|index| shelf.merge(index..index + 1, sweep));
        for from_end in (1..=shelf.sets.len()).rev() {
            let index = shelf.sets.len() - from_end;
            shelf.merge(index..index + 1, sweep);
        }

        let survivors = visible(&history.writes, &KeyRange::all(), history.now);
        let ids: BTreeSet<_> = survivors.iter().map(|write| write.id).collect();
        assert_eq!(shelf.log(), Vec::from_iter(ids), "seed {seed}");
        for index in 0..shelf.sets.len() {
            assert_eq!(on_helper(|_| sweep.garbage(shelf.chain(), index, index)).unwrap().bytes, 0);
        }
    }
}

#[test]
fn a_tombstone_waits_for_its_grace_and_for_what_it_hides() {
    let writes = [Write::new(1, "k", Some(vec![1])), Write::new(2, "k", None)];
    let [put, delete] = &writes;
    let swept = |inputs, graced| {
        let mut shelf = Shelf::of(&[&writes[..1], &writes[1..]]);
        shelf.merge(inputs, Sweep { horizon: Timestamp(9), graced: Timestamp(graced) });
        shelf.log()
    };
    assert_eq!(swept(1..2, 9), [put.id, delete.id]);
    assert_eq!(swept(0..2, 1), [delete.id]);
    assert_eq!(swept(0..2, 2), []);
}

#[test]
fn an_expired_winner_keeps_hiding_an_older_put() {
    let old = Write::new(1, "k", Some(vec![1]));
    let expiring = Write { expires_at: Timestamp(5), ..Write::new(2, "k", Some(noise(0, 9000))) };
    let (mut shelf, now) = (Shelf::of(&[&[old], &[expiring]]), Timestamp(5));
    shelf.merge(1..2, Sweep { horizon: now, graced: now });
    assert!(shelf.files[1].len() < 9000);
    assert_eq!(read(|access| shelf.get(b"k", now, access)).unwrap(), None);
    assert_eq!(read(|access| shelf.chain().count(&KeyRange::all(), now, access)).unwrap(), 0);
}
