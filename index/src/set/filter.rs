//! The key filter: a split-block Bloom filter, which answers from one cache line.

use zerocopy::little_endian::U32;

/// About one false positive in 200.
const BITS_PER_KEY: usize = 12;

/// A key sets one bit in each word of its bucket.
pub type Bucket = [U32; 8];

pub fn bucket_count(keys: usize) -> usize {
    (keys * BITS_PER_KEY).div_ceil(256).max(1)
}

#[inline]
pub fn insert(buckets: &mut [Bucket], hash: u64) {
    let bucket = bucket_of(hash, buckets.len());
    buckets[bucket].iter_mut().zip(bits(hash)).for_each(|(word, bit)| *word |= bit);
}

/// Maps the high half of a hash evenly onto `0..count`.
#[inline]
pub fn bucket_of(hash: u64, count: usize) -> usize {
    (((hash >> 32) * count as u64) >> 32) as usize
}

#[inline]
pub fn may_hold(bucket: &Bucket, hash: u64) -> bool {
    bucket.iter().zip(bits(hash)).fold(0, |missing, (word, bit)| missing | (bit & !word.get())) == 0
}

/// Spreads the low half of the hash over 64 bits, and takes five for each word from the top.
#[inline]
fn bits(hash: u64) -> [u32; 8] {
    let spread = (hash & 0xFFFF_FFFF).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    std::array::from_fn(|word| 1 << (spread >> (24 + 5 * word) & 31))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HashedKey;

    #[test]
    fn it_holds_every_key_and_few_others() {
        let hash = |n: u32| HashedKey::new(&n.to_be_bytes()).hash;
        let mut buckets = vec![Bucket::default(); bucket_count(50_000)];
        (0..50_000).for_each(|n| insert(&mut buckets, hash(n)));
        let passes = |n: &u32| may_hold(&buckets[bucket_of(hash(*n), buckets.len())], hash(*n));
        assert_eq!((0..50_000).filter(passes).count(), 50_000);
        assert!((50_000..150_000).filter(passes).count() < 700);
    }
}
