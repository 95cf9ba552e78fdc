//! Numbered keys, and bodies from which a reader can tell that it got the right one.

use std::{io::Write, iter, ops::Range};

use anyhow::{Result, bail, ensure};
use esker_model::{KeyRange, limits};

/// How many keys a benchmark has, unless it says otherwise.
pub const KEYS: u32 = 1_000_000;
pub const KEY_BYTES: usize = 16;
/// A body starts with the number of its key and its generation.
const HEADER_BYTES: usize = 8;
/// How many different runs of noise can follow.
const NOISE_STARTS: usize = 1 << 14;
/// A prime above any number of keys, so that its multiples visit each key once.
const STRIDE: u64 = 2_654_435_761;
/// A document's price is its number modulo this.
pub const PRICES: u32 = 1000;
const SECTIONS: u32 = 50;
const WORDS: f64 = 50_000.0;
const MAX_KEYS: u32 = 1 << 31;

/// Counts how often a key has been written, from 1.
pub type Generation = u32;

#[derive(Clone)]
pub struct Dataset {
    keys: u32,
    body_bytes: usize,
    noise: Vec<u8>,
    /// Whether bodies repeat each other's noise, or each disguises it in its own way.
    compresses: bool,
    /// Whether bodies are JSON, in the place of a header and noise.
    are_documents: bool,
}

/// `key:000000000042`, so that keys sort by their numbers.
pub fn key(mut number: u32) -> [u8; KEY_BYTES] {
    let mut key = *b"key:000000000000";
    for digit in key.iter_mut().rev().take(10) {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    key
}

impl Dataset {
    pub fn new(keys: u32, body_bytes: usize) -> Result<Self> {
        ensure!((1..=MAX_KEYS).contains(&keys), "there must be 1 to {MAX_KEYS} keys");
        let sizes = HEADER_BYTES..=limits::MAX_BODY_BYTES;
        ensure!(
            sizes.contains(&body_bytes),
            "a body must have {} to {} bytes",
            sizes.start(),
            sizes.end()
        );
        let mut random = fastrand::Rng::with_seed(0);
        let noise = iter::repeat_with(|| random.u8(..)).take(NOISE_STARTS + body_bytes).collect();
        Ok(Self { keys, body_bytes, noise, compresses: false, are_documents: false })
    }

    pub fn compressible(self) -> Self {
        Self { compresses: true, ..self }
    }

    /// With a `section`, a `price`, a short `title`, and a `text` that brings each to about the length.
    pub fn documents(self) -> Self {
        Self { are_documents: true, ..self }
    }

    pub fn keys(&self) -> u32 {
        self.keys
    }

    pub fn body_bytes(&self) -> usize {
        self.body_bytes
    }

    /// Keys and bodies together, of one generation.
    pub fn bytes(&self) -> u64 {
        u64::from(self.keys) * (KEY_BYTES + self.body_bytes) as u64
    }

    /// The key at `position` in an order that scatters neighbours, and repeats after every key.
    pub fn scattered(&self, position: u64) -> u32 {
        let keys = u64::from(self.keys);
        (position % keys * STRIDE % keys) as u32
    }

    /// The keys that differ from `number` in their last `digits` only: their range and numbers.
    pub fn around(&self, number: u32, digits: u32) -> (KeyRange, Range<u32>) {
        let width = 10u32.pow(digits);
        let first = number / width * width;
        let prefix = &key(first)[..KEY_BYTES - digits as usize];
        (KeyRange::prefix(prefix), first..self.keys.min(first + width))
    }

    /// Replaces the contents of `body`.
    pub fn write_body(&self, number: u32, generation: Generation, body: &mut Vec<u8>) {
        body.clear();
        if self.are_documents {
            return self.write_document(number, generation, body).expect("a vector grows");
        }
        body.extend_from_slice(&number.to_le_bytes());
        body.extend_from_slice(&generation.to_le_bytes());
        body.extend_from_slice(self.noise_of(number, generation));
        self.disguise(number, generation, &mut body[HEADER_BYTES..]);
    }

    /// Checks every byte of an answer. With no generation `expected`, any will do.
    pub fn check(
        &self,
        number: u32,
        expected: Option<Generation>,
        body: Option<&[u8]>,
    ) -> Result<()> {
        let Some(body) = body else { bail!("key {number} is absent") };
        if self.are_documents {
            let Some(generation) = expected else { bail!("a document needs its generation") };
            let mut written = Vec::new();
            self.write_body(number, generation, &mut written);
            ensure!(body == written, "key {number} lacks its document of generation {generation}");
            return Ok(());
        }
        let (found, wanted) = (body.len(), self.body_bytes);
        ensure!(found == wanted, "key {number} has a body of {found} bytes, not {wanted}");
        let word =
            |at: usize| u32::from_le_bytes([body[at], body[at + 1], body[at + 2], body[at + 3]]);
        let generation = word(4);
        let (mask, noise) = (self.mask(number, generation), self.noise_of(number, generation));
        let ((words, rest), (noise_words, noise_rest)) =
            (body[HEADER_BYTES..].as_chunks(), noise.as_chunks());
        let differences = iter::zip(words, noise_words)
            .fold(0, |all, (a, b)| all | (u64::from_ne_bytes(*a) ^ u64::from_ne_bytes(*b) ^ mask));
        let is_intact = word(0) == number && differences == 0 && rest == noise_rest;
        ensure!(is_intact, "key {number} has a body that was never written to it");
        let expected = expected.unwrap_or(generation);
        ensure!(generation == expected, "key {number} has generation {generation}, not {expected}");
        Ok(())
    }

    /// Its words follow Zipf's law.
    fn write_document(
        &self,
        number: u32,
        generation: Generation,
        body: &mut Vec<u8>,
    ) -> std::io::Result<()> {
        let mut random = fastrand::Rng::with_seed(u64::from(number) << 32 | u64::from(generation));
        let (section, price) = (random.u32(..SECTIONS), number % PRICES);
        let mut word = || WORDS.powf(random.f64()) as u32;
        write!(
            body,
            r#"{{"section":"s{section}","price":{price},"title":"w{} w{} w{}","#,
            word(),
            word(),
            word()
        )?;
        write!(body, r#""text":"g{generation}"#)?;
        while body.len() + 4 < self.body_bytes {
            write!(body, " w{}", word())?;
        }
        body.write_all(br#""}"#)
    }

    fn disguise(&self, number: u32, generation: Generation, noise: &mut [u8]) {
        let mask = self.mask(number, generation);
        for word in noise.as_chunks_mut().0 {
            *word = (u64::from_ne_bytes(*word) ^ mask).to_ne_bytes();
        }
    }

    fn mask(&self, number: u32, generation: Generation) -> u64 {
        let seed = u64::from(number) << 32 | u64::from(generation);
        if self.compresses { 0 } else { fastrand::Rng::with_seed(seed).u64(..) }
    }

    fn noise_of(&self, number: u32, generation: Generation) -> &[u8] {
        let starts = if self.compresses { self.body_bytes.min(NOISE_STARTS) } else { NOISE_STARTS };
        let start = (number as usize * 31 + generation as usize * 1021) % starts;
        &self.noise[start..][..self.body_bytes - HEADER_BYTES]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scattered_order_visits_each_key_once() {
        for keys in [1, 1000, 1024, 9973] {
            let data = Dataset::new(keys, 8).unwrap();
            let mut visited: Vec<_> = (0..keys.into()).map(|at| data.scattered(at)).collect();
            visited.sort_unstable();
            assert!(visited.into_iter().eq(0..keys));
        }
    }

    #[test]
    fn a_prefix_holds_the_keys_that_it_is_said_to() {
        let data = Dataset::new(1250, 8).unwrap();
        for (number, expected) in [(42, 0..100), (1234, 1200..1250)] {
            let (range, numbers) = data.around(number, 2);
            assert_eq!(numbers, expected);
            assert!((0..1250).filter(|&other| range.contains(&key(other))).eq(numbers));
        }
    }

    #[test]
    fn only_the_right_body_passes() {
        let (data, mut body) = (Dataset::new(10, 256).unwrap(), Vec::new());
        data.write_body(7, 2, &mut body);
        data.check(7, Some(2), Some(&body)).unwrap();
        data.check(7, None, Some(&body)).unwrap();
        assert!(data.check(7, Some(1), Some(&body)).is_err());
        assert!(data.check(6, None, Some(&body)).is_err());
        assert!(data.check(7, None, Some(&body[..255])).is_err());
        assert!(data.check(7, None, None).is_err());
        body[255] ^= 1;
        assert!(data.check(7, None, Some(&body)).is_err());
    }
}
