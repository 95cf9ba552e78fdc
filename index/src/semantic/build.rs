//! Builds a semantic segment: trains centroids on a sample, then encodes every vector.

use std::ops::Range;

use esker_model::{VectorSpace, pace::give_way_at, vector::numbers};
use zerocopy::{FromBytes, IntoBytes, little_endian::U32};

use super::{
    centroids::{Centroids, Coarse},
    code::{Estimator, Residual},
    format::{Detail, Factors, Header, Layout, VACANT, detail_bytes},
    rotation,
};
use crate::{
    Access, BuiltSegment, Documents, Purpose, Read,
    segment::{WORD_BITS, origin, set_bit},
    simd::BLOCK_SLOTS,
};

/// Up to here, scanning every code costs less than choosing among lists.
const MAX_FLAT_VECTORS: usize = 4096;
const MIN_VECTORS_A_LIST: usize = 64;
const SAMPLES_A_LIST: usize = 24;
/// Bound the builder's memory and the time of its k-means.
const MAX_DOCUMENTS: u32 = 1 << 20;
const MAX_LISTS: usize = 2048;

/// A vector on its way to a slot.
struct Member {
    ordinal: u32,
    list: usize,
    estimator: Estimator,
}

#[derive(Default)]
struct Encoded {
    members: Vec<Member>,
    /// Of each member.
    signs: Vec<u8>,
    /// Of each vector.
    details: Vec<u8>,
}

pub fn build(
    space: VectorSpace,
    documents: &dyn Documents,
    mut ordinals: Range<u32>,
    purpose: Purpose,
) -> Read<BuiltSegment> {
    ordinals.end = ordinals.end.min(ordinals.start.saturating_add(MAX_DOCUMENTS));
    let mut holders = Vec::new();
    for ordinal in ordinals.clone() {
        holders.extend(documents.version_at(ordinal, Access::Helper)?.vector.map(|_| ordinal));
    }
    let (width, mut vector) = (rotation::width(space), Vec::new());
    let load = |ordinal, vector: &mut Vec<f32>| -> Read<()> {
        let stored = documents.version_at(ordinal, Access::Helper)?.vector.unwrap_or_default();
        rotation::prepare(space, numbers(&stored), vector);
        Ok(())
    };

    let list_count = match holders.len() {
        count if purpose == Purpose::Delta || count <= MAX_FLAT_VECTORS => 1,
        // With this many, a search spends about as long on the centroids as in the lists.
        count => (5 * count.isqrt() / 2).min(count / MIN_VECTORS_A_LIST).min(MAX_LISTS),
    };
    let sample_size = holders.len().min(SAMPLES_A_LIST * list_count);
    let mut sample = Vec::new();
    for index in 0..sample_size {
        load(holders[index * holders.len() / sample_size], &mut vector)?;
        sample.push(Coarse::new(&vector));
    }
    let mut centroids = Centroids::train(&sample, list_count, width);
    drop(sample);

    let (mut encoded, mut centroid) = (Encoded::default(), Vec::new());
    for &ordinal in &holders {
        load(ordinal, &mut vector)?;
        let home = if list_count == 1 { 0 } else { centroids.nearest(&Coarse::new(&vector)) };
        centroids.get(home, &mut centroid);
        let residual = Residual::new(space.metric, &vector, &centroid);
        encoded.add_detail(home, &residual);
        encoded.add_member(ordinal, home, &residual);
        if list_count > 1 {
            let second = centroids.complement(home, &vector, &residual.numbers);
            centroids.get(second, &mut centroid);
            encoded.add_member(ordinal, second, &Residual::new(space.metric, &vector, &centroid));
        }
    }
    Ok(BuiltSegment { bytes: encoded.lay_out(centroids, &holders, &ordinals), ordinals })
}

impl Encoded {
    fn add_member(&mut self, ordinal: u32, list: usize, residual: &Residual<'_>) {
        let estimator = residual.signs(extend(&mut self.signs, residual.numbers.len() / 8));
        self.members.push(Member { ordinal, list, estimator });
    }

    fn add_detail(&mut self, list: usize, residual: &Residual<'_>) {
        let bytes = extend(&mut self.details, detail_bytes(residual.numbers.len()));
        let (detail, code) = Detail::mut_from_prefix(bytes).expect("it has room");
        let Estimator { weight, offset, error } = residual.levels(code);
        *detail = Detail {
            list: (list as u32).into(),
            weight: weight.into(),
            offset: offset.into(),
            error: error.into(),
        };
    }

    fn lay_out(self, centroids: Centroids, holders: &[u32], ordinals: &Range<u32>) -> Vec<u8> {
        let Centroids { width, bytes: centroids, mut lists, .. } = centroids;
        self.members.iter().for_each(|member| lists[member.list].vectors += 1);
        let mut blocks = 0;
        for list in &mut lists {
            list.first_block.set(blocks);
            blocks = list.blocks().end as u32;
        }
        let header = Header {
            width: (width as u32).into(),
            lists: (lists.len() as u32).into(),
            blocks: blocks.into(),
            vectors: (holders.len() as u32).into(),
        };
        let layout = Layout::new(header, ordinals);
        let mut out = vec![0; layout.end];
        out[..size_of::<Header>()].copy_from_slice(header.as_bytes());
        out[layout.centroids..layout.blocks].copy_from_slice(&centroids);
        out[layout.details..layout.lists].copy_from_slice(&self.details);
        out[layout.lists..layout.documents].copy_from_slice(lists.as_bytes());
        out[layout.documents..layout.presence].as_chunks_mut().0.fill(VACANT.to_le_bytes());

        let mut next_slots: Vec<usize> =
            lists.iter().map(|it| it.blocks().start * BLOCK_SLOTS).collect();
        for (member, signs) in self.members.iter().zip(self.signs.chunks_exact(width / 8)) {
            let slot = next_slots[member.list];
            next_slots[member.list] += 1;
            give_way_at(slot);
            let block = &mut out[layout.blocks + slot / BLOCK_SLOTS * layout.block_bytes..];
            fill_slot(&mut block[..layout.block_bytes], slot % BLOCK_SLOTS, member, signs);
            put(&mut out[layout.documents..], slot, member.ordinal);
        }
        for &ordinal in holders {
            set_bit(out[layout.presence..].as_chunks_mut().0, ordinal - origin(ordinals));
        }
        for (word, first) in
            (origin(ordinals)..ordinals.end).step_by(WORD_BITS as usize).enumerate()
        {
            put(&mut out[layout.ranks..], word, holders.partition_point(|&it| it < first) as u32);
        }
        out
    }
}

/// Adds so many zeroes, and gives them.
fn extend(bytes: &mut Vec<u8>, count: usize) -> &mut [u8] {
    let start = bytes.len();
    bytes.resize(start + count, 0);
    &mut bytes[start..]
}

fn put(array: &mut [u8], index: usize, number: u32) {
    U32::new(number).write_to_prefix(&mut array[4 * index..]).expect("it has room");
}

/// Interleaves the signs as [`table_sums`](crate::simd::table_sums) wants them.
fn fill_slot(block: &mut [u8], slot: usize, member: &Member, signs: &[u8]) {
    let (groups, factors) = Factors::mut_from_suffix(block).expect("a block ends with its factors");
    for (pair, byte) in groups.chunks_exact_mut(32).zip(signs) {
        pair[slot % 16] |= (byte & 15) << (slot / 16 * 4);
        pair[slot % 16 + 16] |= (byte >> 4) << (slot / 16 * 4);
    }
    factors.weight[slot] = member.estimator.weight.into();
    factors.offset[slot] = member.estimator.offset.into();
    factors.error[slot] = member.estimator.error.into();
}
