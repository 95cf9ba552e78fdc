//! A made-up corpus of any size, the same on every machine. No document is derived from another.
//!
//! A document is about three concepts, mostly from one area, and a few concepts are much commoner
//! than the rest. Its vector is their mean, as a sentence's embedding is that of its words. The
//! numbers below are fitted to embeddings of real texts, and `search likeness` checks that an index
//! finds neighbours here no more easily. Words follow Zipf's law, and each concept has some of its own.
//! A section goes with the area, so a filter selects a region of the space and not a random sample.

use std::{
    fs::File,
    io::{BufWriter, Write},
    iter,
    path::Path,
};

use anyhow::Result;
use fastrand::Rng;
use serde_json::json;

use super::{Corpus, QUERIES, Vectors};

const DIMENSIONS: usize = 384;
const AREAS: usize = 300;
const CONCEPTS_AN_AREA: usize = 333;
/// The chance that a concept is from the document's own area.
const ON_TOPIC: f32 = 0.6;
/// Meanings take up few of an embedding's dimensions: their spread falls off by this power.
const DECAY: f32 = 0.45;
// Against the length of a concept:
const AREA_WEIGHT: f32 = 0.5;
const COMMON_WEIGHT: f32 = 0.35;
const NOISE_WEIGHT: f32 = 0.3;

const WORDS: usize = 500_000;
const WORDS_A_CONCEPT: usize = 8;
/// The shares of the first sections. The others have a twentieth each.
const SHARES: [f64; 5] = [0.001, 0.004, 0.01, 0.017, 0.1];

impl Corpus {
    /// Its files are put in `dir`.
    pub fn seeded(dir: &Path, documents: usize, queries: usize) -> Result<Self> {
        write(dir, documents, queries).and_then(|()| Self::read(dir))
    }
}

fn write(dir: &Path, documents: usize, queries: usize) -> Result<()> {
    let random = &mut Rng::with_seed(0);
    let mut directions = |count| {
        let spreads = Vec::from_iter((4..).take(DIMENSIONS).map(|at| (at as f32).powf(-DECAY)));
        let mut all = Vectors::new(DIMENSIONS);
        (0..count).for_each(|_| all.push(spreads.iter().map(|spread| spread * noise(random))));
        all
    };
    let (areas, concepts) = (directions(AREAS), directions(AREAS * CONCEPTS_AN_AREA));
    let mut common = Vectors::new(DIMENSIONS);
    common.push(iter::repeat_with(|| noise(random)).take(DIMENSIONS));

    for (name, count, words) in [(QUERIES, queries, 3..11), ("documents", documents, 10..120)] {
        let mut lines = BufWriter::new(File::create(dir.join(format!("{name}.jsonl")))?);
        let mut vectors = Vectors::new(DIMENSIONS);
        for number in 0..count {
            let place = random.f64();
            let about = [(); 3].map(|()| {
                let own = (AREAS as f64 * place * place) as usize;
                let area = if random.f32() < ON_TOPIC { own } else { random.usize(..AREAS) };
                area * CONCEPTS_AN_AREA + zipf(random, CONCEPTS_AN_AREA)
            });
            let parts = about.map(|it| (concepts.get(it), areas.get(it / CONCEPTS_AN_AREA)));
            vectors.push((0..DIMENSIONS).map(|at| {
                let meaning: f32 = parts.iter().map(|it| it.0[at] + AREA_WEIGHT * it.1[at]).sum();
                meaning / 3f32.sqrt()
                    + COMMON_WEIGHT * common.get(0)[at]
                    + NOISE_WEIGHT / (DIMENSIONS as f32).sqrt() * noise(random)
            }));
            let length = random.usize(words.clone());
            let text = Vec::from_iter((0..length).map(|_| word(random, about))).join(" ");
            let (id, section) = (format!("{:08x}-{number}", random.u32(..)), section(1.0 - place));
            writeln!(lines, "{}", json!({"id": id, "section": section, "text": text}))?;
        }
        lines.flush()?;
        vectors.write(&dir.join(format!("{name}.npy")))?;
    }
    Ok(())
}

/// Of mean 0 and variance 1.
fn noise(random: &mut Rng) -> f32 {
    (random.f32() - 0.5) * 12f32.sqrt()
}

/// A rank below `count`.
fn zipf(random: &mut Rng, count: usize) -> usize {
    ((count as f64 + 1.0).powf(random.f64()) as usize).min(count) - 1
}

fn word(random: &mut Rng, about: [usize; 3]) -> String {
    let rank = if random.u8(..4) == 0 {
        let own =
            about[random.usize(..about.len())] * WORDS_A_CONCEPT + zipf(random, WORDS_A_CONCEPT);
        // Any word but the commonest may be a concept's.
        100 + zipf(&mut Rng::with_seed(own as u64), WORDS)
    } else {
        zipf(random, WORDS)
    };
    format!("w{rank}")
}

fn section(mut place: f64) -> String {
    let section = SHARES.into_iter().chain(iter::repeat(0.05)).position(|share| {
        place -= share;
        place < 0.0
    });
    format!("s{}", section.expect("the shares never end"))
}
