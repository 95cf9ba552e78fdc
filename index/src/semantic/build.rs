//! Writes a semantic segment: trains lists on a sample, then puts every vector in two of them.

use std::{borrow::Cow, ops::Range, sync::Arc};

use esker_model::{
    Metric, VectorSpace,
    pace::{give_way, give_way_at},
    vector::numbers,
};
use zerocopy::{FromBytes, Immutable, IntoBytes, little_endian::U32};

use super::{
    centroids::coordinates,
    code::{Estimator, Residual, add_levels, difference, penalty},
    format::{Centroid, Detail, Factors, Tail, VACANT, block_bytes, detail_bytes},
    index::SemanticIndex,
    rotation::{self, dot},
    tree::Tree,
};
use crate::{
    Read, Workspace,
    file::Sink,
    scratch::Scratch,
    segment::{ALIGNMENT, Word, origin, set_bit, word_count},
    simd::{BLOCK_SLOTS, prefetch},
};

/// Up to here, scanning every code costs less than choosing among lists.
pub const MAX_FLAT_VECTORS: usize = 4096;
const MIN_VECTORS_A_LIST: usize = 40;
/// The standard deviations of a detail's error that signs which are derived from it allow for.
const INHERITED_ERROR_BOUND: f32 = 2.5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It will soon be replaced, so it has one list.
    Delta,
    Set,
}

pub enum Vector<'a> {
    Exact(Cow<'a, [u8]>),
    /// Its detail in one of the inputs.
    Coded {
        input: usize,
        detail: &'a [u8],
    },
}

/// The vectors of a segment that is to be written.
pub struct Vectors<'a> {
    pub space: VectorSpace,
    pub ordinals: Range<u32>,
    pub vector: &'a dyn Fn(u32) -> Read<Option<Vector<'a>>>,
    pub inputs: &'a [SemanticIndex<'a>],
    pub workspace: &'a Arc<dyn Workspace>,
}

/// A vector in one list, on its way to a slot.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Member {
    ordinal: u32,
    list: u32,
    estimator: Estimator,
}

struct Encoder<'v, 'a> {
    vectors: &'v Vectors<'a>,
    tree: Tree,
    members: Scratch<Member>,
    /// Of each member.
    signs: Scratch<u8>,
    /// For each centroid of each input, its place in the output, or zero.
    anchor_places: Vec<Vec<u32>>,
    /// The input and the place there of each anchor that is copied.
    anchors: Vec<(u32, u32)>,
}

impl<'a> Vectors<'a> {
    /// Writes nothing if there is no vector.
    pub fn write(&self, purpose: Purpose, out: &mut impl Sink) -> Read<()> {
        let (mut holders, workspace) = (Scratch::new(self.workspace), self.workspace);
        for ordinal in self.ordinals.clone() {
            give_way_at(ordinal as usize);
            if (self.vector)(ordinal)?.is_some() {
                holders.push(ordinal)?;
            }
        }
        let (count, width, start) = (holders.len(), rotation::width(self.space), out.offset());
        let list_count = match count {
            0 => return Ok(()),
            _ if purpose == Purpose::Delta || count <= MAX_FLAT_VECTORS => 1,
            // A search then scans a number of slots that grows about as the cube root does.
            _ => ((2.0 * (count as f64).powf(2.0 / 3.0)) as usize).min(count / MIN_VECTORS_A_LIST),
        };
        let load =
            |index: usize, vector: &mut Vec<f32>| self.load(holders[index], vector).map(drop);
        let member_count = if list_count == 1 { count } else { 2 * count };
        let mut encoder = Encoder {
            vectors: self,
            tree: Tree::train((count, &load), list_count, width, workspace)?,
            members: Scratch::with_capacity(workspace, member_count)?,
            signs: Scratch::with_capacity(workspace, member_count * width / 8)?,
            anchor_places: self.inputs.iter().map(|it| vec![0; it.centroid_count()]).collect(),
            anchors: Vec::new(),
        };
        encoder.write_details(&holders, out)?;
        let length = out.offset() - start;
        out.put(&[0; ALIGNMENT][..length.next_multiple_of(ALIGNMENT) - length])?;
        let blocks = encoder.write_lists(out)?;
        encoder.write_centroids(out)?;
        self.write_presence(&holders, out)?;

        let [lists, groups] =
            [&encoder.tree.lists, &encoder.tree.groups].map(|it| it.centroids.len());
        let [width, vectors, blocks, centroids, lists, groups] =
            [width, count, blocks, lists + groups + encoder.anchors.len(), lists, groups]
                .map(|it| U32::new(it as u32));
        Ok(out.put(Tail { width, vectors, blocks, centroids, lists, groups }.as_bytes())?)
    }

    /// Fills `out` with the vector as the index sees it, or with what its detail stands for.
    fn load(&self, ordinal: u32, out: &mut Vec<f32>) -> Read<Vector<'a>> {
        let vector = (self.vector)(ordinal)?.expect("it had one before");
        match &vector {
            Vector::Exact(floats) => rotation::prepare(self.space, numbers(floats), out),
            Vector::Coded { input, detail } => {
                let (anchor, bytes) = self.inputs[*input].anchor(detail)?;
                let (detail, levels) = Detail::ref_from_prefix(detail).expect("it starts with one");
                out.resize(bytes.len(), 0.0);
                coordinates(&anchor[0], bytes, out);
                add_levels(out, levels, detail.weight.get());
            }
        }
        Ok(vector)
    }

    fn write_presence(&self, holders: &[u32], out: &mut impl Sink) -> Read<()> {
        let mut presence = Scratch::<Word>::zeroed(self.workspace, word_count(&self.ordinals))?;
        let (words, mut before) = (&mut *presence, 0);
        holders.iter().for_each(|ordinal| set_bit(words, ordinal - origin(&self.ordinals)));
        out.put(words.as_bytes())?;
        for word in words {
            out.put(&u32::to_le_bytes(before))?;
            before += u64::from_le_bytes(*word).count_ones();
        }
        Ok(())
    }
}

impl Encoder<'_, '_> {
    fn write_details(&mut self, holders: &[u32], out: &mut impl Sink) -> Read<()> {
        let (metric, width) = (self.vectors.space.metric, self.tree.lists.width);
        let (mut vector, mut bytes) = (Vec::new(), vec![0; detail_bytes(width)]);
        let [mut centroid, mut anchor] = [(); 2].map(|()| vec![0.0; width]);
        for &ordinal in holders {
            let source = self.vectors.load(ordinal, &mut vector)?;
            let (home, mut inherited) = (self.tree.home(&vector), None);
            let mut penalty = penalty(metric, &vector);
            if let Vector::Coded { input, detail } = source {
                let (found, its_bytes) = self.vectors.inputs[input].anchor(detail)?;
                coordinates(&found[0], its_bytes, &mut anchor);
                bytes.copy_from_slice(detail);
                let (detail, _) = Detail::mut_from_prefix(&mut bytes).expect("it has room");
                detail.anchor = self.adopt_anchor(input, detail.anchor.get()).into();
                (penalty, inherited) =
                    (-detail.offset.get(), Some((&anchor[..], detail.error.get())));
            }

            self.tree.lists.coordinates(home, &mut centroid);
            let residual = Residual::new(metric, &vector, &centroid, penalty);
            self.add_member(ordinal, home, &residual, inherited)?;
            if inherited.is_none() {
                let (detail, code) = Detail::mut_from_prefix(&mut bytes).expect("it has room");
                let Estimator { weight, offset, error } = residual.levels(code);
                let [weight, offset, error] = [weight, offset, error].map(Into::into);
                *detail = Detail { anchor: (home as u32).into(), weight, offset, error };
            }
            out.put(&bytes)?;
            if self.tree.lists.centroids.len() > 1 {
                let second = self.tree.complement(&vector, &residual.numbers);
                self.tree.lists.coordinates(second, &mut centroid);
                let residual = Residual::new(metric, &vector, &centroid, penalty);
                self.add_member(ordinal, second, &residual, inherited)?;
            }
        }
        Ok(())
    }

    fn adopt_anchor(&mut self, input: usize, old: u32) -> u32 {
        let place = &mut self.anchor_places[input][old as usize];
        if *place == 0 {
            let own = self.tree.lists.centroids.len() + self.tree.groups.centroids.len();
            *place = (own + self.anchors.len()) as u32;
            self.anchors.push((input as u32, old));
        }
        *place
    }

    /// `inherited` is the anchor and the error of the detail that the residual was derived from.
    fn add_member(
        &mut self,
        ordinal: u32,
        list: usize,
        residual: &Residual<'_>,
        inherited: Option<(&[f32], f32)>,
    ) -> Read<()> {
        let start = self.signs.len();
        self.signs.resize(start + residual.numbers.len() / 8, 0)?;
        let mut estimator = residual.signs(&mut self.signs[start..]);
        if let Some((anchor, error)) = inherited {
            // That error grows with a query's distance from the anchor, which may be further than the
            // list's centroid by the distance between the two. Signs are asked only for a ceiling.
            let between = difference(anchor, residual.centroid);
            estimator.error = estimator.error.hypot(error);
            if self.vectors.space.metric != Metric::Dot {
                estimator.offset += INHERITED_ERROR_BOUND * error * dot(&between, &between).sqrt();
            }
        }
        self.tree.lists.centroids[list].count += 1;
        Ok(self.members.push(Member { ordinal, list: list as u32, estimator })?)
    }

    /// Writes the blocks, and the documents in their slots. Gives the number of blocks.
    fn write_lists(&mut self, out: &mut impl Sink) -> Read<usize> {
        let (mut block_count, mut next_slots) = (0, Vec::new());
        for list in &mut self.tree.lists.centroids {
            list.first.set(block_count as u32);
            next_slots.push(block_count * BLOCK_SLOTS);
            block_count = list.blocks().end;
        }
        let mut slots = Scratch::filled(self.vectors.workspace, block_count * BLOCK_SLOTS, VACANT)?;
        let (slots, members, signs) = (&mut *slots, &*self.members, &*self.signs);
        for (index, member) in members.iter().enumerate() {
            give_way_at(index);
            slots[next_slots[member.list as usize]] = index as u32;
            next_slots[member.list as usize] += 1;
        }

        let (width, blocks) = (self.tree.lists.width, slots.as_chunks_mut::<BLOCK_SLOTS>().0);
        let signs_of = |index: u32| &signs[index as usize * width / 8..][..width / 8];
        let mut block = vec![0; block_bytes(width)];
        for slots in blocks {
            give_way();
            for &index in slots.iter().take_while(|&&it| it != VACANT) {
                prefetch(signs_of(index));
                prefetch(&members[index as usize..][..1]);
            }
            block.fill(0);
            for (slot, index) in slots.iter_mut().take_while(|it| **it != VACANT).enumerate() {
                let member = &members[*index as usize];
                fill_slot(&mut block, slot, member, signs_of(*index));
                *index = member.ordinal.to_le();
            }
            out.put(&block)?;
        }
        out.put(slots.as_bytes())?;
        Ok(block_count)
    }

    fn write_centroids(&self, out: &mut impl Sink) -> Read<()> {
        let Tree { lists, groups, .. } = &self.tree;
        let anchors = self.anchors.iter().map(|&(input, place)| {
            self.vectors.inputs[input as usize].centroids(place as usize..place as usize + 1)
        });
        out.put(&lists.bytes)?;
        out.put(&groups.bytes)?;
        for anchor in anchors.clone() {
            out.put(anchor?.1)?;
        }
        out.put(lists.centroids.as_bytes())?;
        out.put(groups.centroids.as_bytes())?;
        for anchor in anchors {
            out.put(Centroid { first: U32::ZERO, count: U32::ZERO, ..anchor?.0[0] }.as_bytes())?;
        }
        Ok(())
    }
}

/// Interleaves the signs as [`table_sums`](crate::simd::table_sums) wants them.
fn fill_slot(block: &mut [u8], slot: usize, member: &Member, signs: &[u8]) {
    let (groups, factors) = Factors::mut_from_suffix(block).expect("a block ends with its factors");
    for (pair, byte) in groups.as_chunks_mut::<32>().0.iter_mut().zip(signs) {
        pair[slot % 16] |= (byte & 15) << (slot / 16 * 4);
        pair[slot % 16 + 16] |= (byte >> 4) << (slot / 16 * 4);
    }
    factors.weight[slot] = member.estimator.weight.into();
    factors.offset[slot] = member.estimator.offset.into();
    factors.error[slot] = member.estimator.error.into();
}
