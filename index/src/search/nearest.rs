//! The rows whose vectors score best against a query.
//!
//! The lists of all segments are taken together, the most promising first. The search goes on until
//! it has looked several times as far as it had to for the hits that it holds. So it ends soon where
//! vectors cluster, reads every list where they do not, and never ends short of hits while any are
//! left. Where few rows are eligible, it skips the lists and goes to their details.

use std::collections::{HashSet, VecDeque};

use esker_model::{IndexId, VectorIndex, VectorSpace, bundle};
use fixedbitset::FixedBitSet;
use smallvec::SmallVec;
use zerocopy::{IntoBytes, little_endian::U32};

use super::{
    Document, Hit, Matches,
    prospects::{Prospect, Prospects},
    shortlist::Shortlist,
    top::Top,
};
use crate::{
    Read, Work,
    segment::ones,
    semantic::{Probe, SemanticIndex},
    simd::{self, BLOCK_SLOTS},
};

/// With no more rows than this beyond those that are wanted, codes would save nothing.
const MAX_SURPLUS_ROWS: usize = 16;
/// One detail takes about as long as this many slots of a list.
const DETAIL_SLOTS: f32 = 6.0;
/// Where fewer of the rows than this are eligible, a block's rows are looked at before its codes.
const NARROW: f32 = 0.25;
/// From this many details on, a part keeps what it has worked out about their anchors.
const DETAILS_TO_REMEMBER: usize = 500;
// So many are asked for ahead of their use, so that their cache misses overlap.
const DETAILS_AHEAD: usize = 16;
const VECTORS_AHEAD: usize = 3;

// Standard deviations by which an estimate is given the benefit of the doubt.
const SIGNS_ERROR_BOUND: f32 = 2.5;
const DETAIL_ERROR_BOUND: f32 = 2.5;
// At the default effort:
/// The slots of eligible rows that every search looks at.
const LEAST_SLOTS: f32 = 4000.0;
/// How many times as far again a search goes as it had to for its hits.
const PATIENCE: f32 = 4.0;

#[derive(Clone, Copy)]
pub enum Effort {
    Exact,
    /// As a multiple of the default.
    Approximate(f32),
}

/// A segment with eligible rows: ones that match and have a vector.
struct Part<'m, 'a> {
    layer: u32,
    index: SemanticIndex<'a>,
    matching: &'m FixedBitSet,
    eligible: usize,
}

/// A row whose detail is on its way to the cache.
struct Candidate<'a> {
    part: usize,
    ordinal: u32,
    detail: &'a [u8],
    /// How far the search had got with its list.
    progress: u32,
}

struct Search<'m, 'a> {
    matches: &'m Matches<'a>,
    probe: &'m Probe<'m>,
    parts: &'m [Part<'m, 'a>],
    /// Widens the error bounds.
    caution: f32,
    /// Those that have been candidates, since each is in two lists.
    met: HashSet<Document, foldhash::fast::RandomState>,
    candidates: Vec<Candidate<'a>>,
    /// By part and centroid, the query's dot product, or NaN. Empty for a part that keeps none.
    anchor_dots: Vec<Vec<f32>>,
    shortlist: Shortlist,
}

impl<'a> Matches<'a> {
    pub fn nearest(
        &self,
        (index, space): (&VectorIndex, VectorSpace),
        query: &[f32],
        effort: Effort,
        depth: usize,
    ) -> Read<Vec<Hit<'a>>> {
        let (parts, probe) = (self.parts(index.id)?, &Probe::new(space, query));
        let (mut top, eligible) = (Top::new(depth), parts.iter().map(|part| part.eligible).sum());
        match effort {
            Effort::Approximate(effort) if eligible > depth + MAX_SURPLUS_ROWS => {
                let mut search = Search {
                    matches: self,
                    probe,
                    parts: &parts,
                    caution: effort.powf(0.2),
                    met: HashSet::with_capacity_and_hasher(1024, Default::default()),
                    candidates: Vec::with_capacity(DETAILS_AHEAD),
                    anchor_dots: vec![Vec::new(); parts.len()],
                    shortlist: Shortlist::new(depth),
                };
                search.run(effort, eligible, depth)?;
                self.score((&index.name, probe), search.shortlist.into_best_first(), &mut top)?;
            }
            _ => {
                let work = Work::VectorBytes(eligible * probe.vector_bytes());
                top = self.split((work, depth), |matches, slice| {
                    let mut top = Top::new(depth);
                    for part in &parts {
                        let share = slice.of(0..part.eligible as u32, 1);
                        matches.meter.spend(Work::CacheMisses(share.len()))?;
                        let ordinals =
                            part.eligible_ordinals().skip(share.start as usize).take(share.len());
                        let unbounded = ordinals.map(|it| (f32::INFINITY, part.document(it)));
                        matches.score((&index.name, probe), unbounded, &mut top)?;
                    }
                    Ok(top)
                })?;
            }
        }
        top.into_hits(self)
    }

    fn parts(&self, id: IndexId) -> Read<Vec<Part<'_, 'a>>> {
        let mut parts = Vec::new();
        for (layer, matching) in (0..).zip(&self.bits) {
            for segment in self.layers[layer as usize].occupied(id, matching, self.meter)? {
                self.meter.spend(Work::BitmapSteps(segment.word_count()))?;
                let index = SemanticIndex::open(segment, self.meter.access)?;
                let eligible = simd::common_ones(index.segment.words_of(matching), index.presence);
                if eligible > 0 {
                    parts.push(Part { layer, index, matching, eligible });
                }
            }
        }
        Ok(parts)
    }

    /// Scores true vectors, until one comes whose ceiling cannot reach the best.
    fn score(
        &self,
        (name, probe): (&str, &Probe<'_>),
        mut ceilings: impl Iterator<Item = (f32, Document)>,
        top: &mut Top,
    ) -> Read<()> {
        let mut ahead = VecDeque::with_capacity(VECTORS_AHEAD);
        loop {
            for (ceiling, document) in ceilings.by_ref().take(VECTORS_AHEAD - ahead.len()) {
                self.rows_of(document).prefetch_vector(document.ordinal, probe.vector_bytes());
                ahead.push_back((ceiling, document));
            }
            let floor = probe.affinity(top.floor());
            let Some((_, document)) = ahead.pop_front_if(|it| it.0 >= floor) else { return Ok(()) };
            self.meter.spend(Work::VectorBytes(probe.vector_bytes()))?;
            let stored = self.rows_of(document).vector_at(document.ordinal, self.meter.access)?;
            let floats = stored.and_then(|stored| bundle::find(stored, name));
            top.offer(probe.score(&floats.unwrap_or_default()), document);
        }
    }
}

impl Part<'_, '_> {
    fn eligible_ordinals(&self) -> impl Iterator<Item = u32> {
        let segment = &self.index.segment;
        let words = segment.words_of(self.matching).iter().zip(self.index.presence);
        let documents =
            ones(words.map(|(matching, &present)| matching & usize::from_le_bytes(present)));
        documents.map(|document| segment.origin() + document)
    }

    fn document(&self, ordinal: u32) -> Document {
        Document { layer: self.layer, ordinal }
    }

    /// The share of its vectors that are eligible.
    fn density(&self) -> f32 {
        self.eligible as f32 / self.index.vector_count() as f32
    }
}

impl<'a> Search<'_, 'a> {
    fn run(&mut self, effort: f32, eligible: usize, depth: usize) -> Read<()> {
        let least = effort * LEAST_SLOTS.max(60.0 * depth as f32);
        let densities = self.parts.iter().map(|part| (&part.index, part.density())).collect();
        let (mut ahead, mut flat) =
            (Prospects::new(self.probe, self.matches.meter, densities), Vec::new());
        for (at, part) in self.parts.iter().enumerate() {
            // Reading the details of all parts, against their lists or enough of them.
            let is_sparse = DETAIL_SLOTS * (part.eligible as f32) < part.index.slot_count() as f32
                && DETAIL_SLOTS * (eligible as f32) < 2.0 * least / part.density();
            if is_sparse {
                self.matches.meter.spend(self.details(part.eligible))?;
                if part.eligible >= DETAILS_TO_REMEMBER {
                    self.anchor_dots[at] = vec![f32::NAN; part.index.centroid_count()];
                }
                part.eligible_ordinals().try_for_each(|ordinal| self.consider(at, ordinal, 0))?;
            } else if part.index.lists().len() == 1 {
                flat.push(at);
            } else {
                ahead.add(at)?;
            }
        }

        let density = eligible as f32
            / self.parts.iter().map(|it| it.index.vector_count()).sum::<usize>() as f32;
        let all_slots = if ahead.is_empty() { 0.0 } else { 2.0 * eligible as f32 };
        // Progress counts the slots of eligible rows in the lists that have been read.
        let (mut progress, mut goal, mut dots) = (0.0, least, Vec::new());
        loop {
            let count = ((goal.min(all_slots) - progress) / density) as usize / BLOCK_SLOTS;
            self.matches
                .meter
                .foresee(Work::CodeBlocks { count, vector_bytes: self.probe.vector_bytes() })?;
            ahead.survey(goal)?;
            while let Some(list) = ahead.next_list(progress < goal) {
                self.scan(list, progress as u32)?;
                progress += list.centroid.count.get() as f32 * self.parts[list.part].density();
            }
            // By now there is a floor to keep most of their rows out.
            for part in flat.drain(..) {
                let only = self.parts[part].index.centroids(0..1)?;
                let estimate = self.probe.survey(only, &mut dots).next().expect("there is one");
                self.scan(Prospect { part, centroid: &only.0[0], estimate }, 0)?;
            }
            self.weigh()?;

            let needed = self.shortlist.progress_needed();
            goal = needed.map_or(f32::INFINITY, |needed| (1.0 + PATIENCE * effort) * needed as f32);
            if progress >= goal || ahead.is_empty() {
                return Ok(());
            }
            goal = goal.min(4.0 * progress.max(1.0));
        }
    }

    fn scan(&mut self, list: Prospect<'_>, progress: u32) -> Read<()> {
        let (part, probe, blocks) = (&self.parts[list.part], self.probe, list.centroid.blocks());
        let (count, vector_bytes) = (blocks.len(), probe.vector_bytes());
        self.matches.meter.spend(Work::CacheMisses(1))?;
        self.matches.meter.spend(Work::CodeBlocks { count, vector_bytes })?;
        let error_bound = SIGNS_ERROR_BOUND * self.caution;
        let ordinals = part.index.ordinals(blocks.clone())?;
        simd::prefetch(ordinals.as_flattened().as_bytes());
        // A vacant slot has an ordinal that no layer reaches.
        let is_eligible = |ordinal: U32| part.matching.contains(ordinal.get() as usize);
        let is_narrow = part.density() < NARROW;
        let wanted = part.index.blocks(blocks)?.zip(ordinals).filter_map(|(codes, ordinals)| {
            let eligible = || {
                ordinals.iter().rev().fold(0, |bits, &it| bits << 1 | u32::from(is_eligible(it)))
            };
            let slots = if is_narrow { eligible() } else { u32::MAX };
            // One detail is less to fetch than a block.
            let codes = (slots.count_ones() > 1).then_some(codes);
            codes.inspect(|it| simd::prefetch(*it));
            (slots != 0).then_some((codes, ordinals, slots))
        });
        let mut wanted = wanted.peekable();
        while let Some((codes, ordinals, mut slots)) = wanted.next() {
            wanted.peek();
            if let Some(codes) = codes {
                slots &= probe.reaching(codes, list.estimate, error_bound, self.shortlist.floor());
            }
            while slots != 0 {
                let ordinal = ordinals[slots.trailing_zeros() as usize % BLOCK_SLOTS];
                slots &= slots - 1;
                if is_eligible(ordinal) && self.met.insert(part.document(ordinal.get())) {
                    self.matches.meter.spend(self.details(1))?;
                    self.consider(list.part, ordinal.get(), progress)?;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn consider(&mut self, part: usize, ordinal: u32, progress: u32) -> Read<()> {
        let detail = self.parts[part].index.detail(ordinal)?;
        simd::prefetch(detail);
        self.candidates.push(Candidate { part, ordinal, detail, progress });
        if self.candidates.len() == DETAILS_AHEAD {
            self.weigh()?;
        }
        Ok(())
    }

    fn weigh(&mut self) -> Read<()> {
        let mut anchors = SmallVec::<[_; DETAILS_AHEAD]>::new();
        for Candidate { part, detail, .. } in &self.candidates {
            let (anchor, place) =
                (self.parts[*part].index.anchor(detail)?, SemanticIndex::anchor_place(detail));
            if self.anchor_dots[*part].get(place).is_none_or(|it| it.is_nan()) {
                simd::prefetch(anchor.0);
                simd::prefetch(anchor.1);
            }
            anchors.push((anchor, place));
        }
        let error_bound = DETAIL_ERROR_BOUND * self.caution.max(1.0);
        for (candidate, (anchor, place)) in self.candidates.drain(..).zip(anchors) {
            let Candidate { part, ordinal, detail, progress } = candidate;
            let mut unkept = f32::NAN;
            let dot = self.anchor_dots[part].get_mut(place).unwrap_or(&mut unkept);
            if dot.is_nan() {
                *dot = self.probe.dot(anchor);
            }
            let bounds = self.probe.bounds(detail, (&anchor.0[0], *dot), error_bound);
            self.shortlist.offer(bounds, self.parts[part].document(ordinal), progress);
        }
        Ok(())
    }

    fn details(&self, count: usize) -> Work {
        Work::Details { count, vector_bytes: self.probe.vector_bytes() }
    }
}
