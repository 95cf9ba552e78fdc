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
use zerocopy::IntoBytes;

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
                    shortlist: Shortlist::new(depth),
                };
                search.run(effort, eligible, depth)?;
                self.score((&index.name, probe), search.shortlist.into_best_first(), &mut top)?;
            }
            _ => {
                for part in &parts {
                    self.meter.spend(Work::CacheMisses(part.eligible))?;
                    let documents = part.eligible_ordinals().map(|it| part.document(it));
                    self.score(
                        (&index.name, probe),
                        documents.map(|it| (f32::INFINITY, it)),
                        &mut top,
                    )?;
                }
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
                part.eligible_ordinals().try_for_each(|ordinal| self.consider(at, ordinal, 0))?;
            } else if part.index.lists().len() == 1 {
                flat.push(at);
            } else {
                ahead.add(at)?;
            }
        }

        // Progress counts the slots of eligible rows in the lists that have been read.
        let (mut progress, mut goal, mut dots) = (0.0, least, Vec::new());
        loop {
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
        let mut blocks = part.index.blocks(blocks)?.zip(ordinals).peekable();
        while let Some((codes, ordinals)) = blocks.next() {
            blocks.peek().inspect(|next| simd::prefetch(next.0));
            let mut reaching =
                probe.reaching(codes, list.estimate, error_bound, self.shortlist.floor());
            while reaching != 0 {
                // A vacant slot has an ordinal that no layer reaches.
                let ordinal = ordinals[reaching.trailing_zeros() as usize % BLOCK_SLOTS].get();
                reaching &= reaching - 1;
                if part.matching.contains(ordinal as usize)
                    && self.met.insert(part.document(ordinal))
                {
                    self.matches.meter.spend(self.details(1))?;
                    self.consider(list.part, ordinal, progress)?;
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
            let anchor = self.parts[*part].index.anchor(detail)?;
            simd::prefetch(anchor.0);
            simd::prefetch(anchor.1);
            anchors.push(anchor);
        }
        let error_bound = DETAIL_ERROR_BOUND * self.caution.max(1.0);
        for (candidate, anchor) in self.candidates.drain(..).zip(anchors) {
            let Candidate { part, ordinal, detail, progress } = candidate;
            let bounds = self.probe.bounds(detail, anchor, error_bound);
            self.shortlist.offer(bounds, self.parts[part].document(ordinal), progress);
        }
        Ok(())
    }

    fn details(&self, count: usize) -> Work {
        Work::Details { count, vector_bytes: self.probe.vector_bytes() }
    }
}
