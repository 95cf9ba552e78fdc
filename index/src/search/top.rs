//! The best-scoring rows. Equal scores are in key order.
//!
//! A key is a cache miss away, and most rows that enter the best leave them again. So only scores
//! are compared while a search runs, everything that ties is kept, and keys decide at the end.

use std::{borrow::Cow, cmp::Reverse, collections::BinaryHeap};

use super::{Document, Matches};
use crate::{Read, Work};

#[derive(Clone, Debug)]
pub struct Hit<'a> {
    pub document: Document,
    pub key: Cow<'a, [u8]>,
    pub score: f32,
}

impl Hit<'_> {
    pub fn sort(hits: &mut [Self]) {
        hits.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.key.cmp(&b.key)));
    }
}

/// The lowest of the best so many numbers, once there have been that many.
pub(super) struct Floor {
    depth: usize,
    best: BinaryHeap<Reverse<i32>>,
    level: f32,
}

impl Floor {
    pub fn new(depth: usize) -> Self {
        Self { depth, best: BinaryHeap::new(), level: f32::NEG_INFINITY }
    }

    #[inline]
    pub fn get(&self) -> f32 {
        self.level
    }

    pub fn offer(&mut self, number: f32) {
        if self.best.len() < self.depth {
            self.best.push(Reverse(ordered(number)));
        } else if let Some(mut least) = self.best.peek_mut().filter(|_| number > self.level) {
            *least = Reverse(ordered(number));
        }
        if self.best.len() == self.depth {
            self.level = self.best.peek().map_or(f32::INFINITY, |least| unordered(least.0));
        }
    }
}

pub(crate) struct Top {
    depth: usize,
    floor: Floor,
    /// All that reached the floor of their time.
    entrants: Vec<(f32, Document)>,
    next_weeding: usize,
}

impl Top {
    pub fn new(depth: usize) -> Self {
        Self { depth, floor: Floor::new(depth), entrants: Vec::new(), next_weeding: 8 * depth }
    }

    /// No lower score can be among the best any more.
    #[inline]
    pub fn floor(&self) -> f32 {
        self.floor.get()
    }

    #[inline]
    pub fn offer(&mut self, score: f32, document: Document) {
        if score >= self.floor() {
            self.admit(score, document);
        }
    }

    pub fn absorb(&mut self, other: Self) {
        other.entrants.into_iter().for_each(|(score, document)| self.offer(score, document));
    }

    fn admit(&mut self, score: f32, document: Document) {
        self.entrants.push((score, document));
        self.floor.offer(score);
        if self.entrants.len() >= self.next_weeding {
            self.entrants.retain(|entrant| entrant.0 >= self.floor.get());
            self.next_weeding = self.next_weeding.max(2 * self.entrants.len());
        }
    }

    pub fn into_hits<'a>(mut self, matches: &Matches<'a>) -> Read<Vec<Hit<'a>>> {
        self.entrants.retain(|entrant| entrant.0 >= self.floor.get());
        matches.meter.spend(Work::Ranked(self.entrants.len()))?;
        self.entrants.sort_unstable_by_key(|&(score, document)| (ordered(score), document));
        let mut hits = Vec::with_capacity(self.depth.min(self.entrants.len()));
        for tied in self.entrants.chunk_by(|a, b| a.0 == b.0 && a.1.layer == b.1.layer) {
            let is_key_ordered = matches.layers[tied[0].1.layer as usize].key_order_from.is_some();
            for &(score, document) in
                tied.iter().take(if is_key_ordered { self.depth } else { tied.len() })
            {
                hits.push(Hit { document, key: matches.key(document)?, score });
            }
        }
        Hit::sort(&mut hits);
        hits.truncate(self.depth);
        Ok(hits)
    }
}

/// An integer that sorts as the float does.
#[inline]
pub(super) fn ordered(number: f32) -> i32 {
    flip_if_negative(number.to_bits().cast_signed())
}

#[inline]
fn unordered(number: i32) -> f32 {
    f32::from_bits(flip_if_negative(number).cast_unsigned())
}

#[inline]
fn flip_if_negative(bits: i32) -> i32 {
    bits ^ (bits >> 31 & i32::MAX)
}
