//! The merge policy, on sizes alone.

use esker_index::MergePolicy;
use proptest::{collection::vec, prelude::*};

const MIB: u64 = 1 << 20;
const CAP: u64 = 256 * MIB;
const DEFAULT: MergePolicy = MergePolicy { fan_out: 4, max_set_bytes: CAP };

/// Merges to rest after each flush, checks the bounds there, and gives the write amplification.
fn run(policy: MergePolicy, flushes: &[u64], flushes_between_rests: usize) -> f64 {
    let (mut sizes, mut flushed, mut merged) = (Vec::new(), 0, 0);
    for burst in flushes.chunks(flushes_between_rests) {
        sizes.extend(burst);
        flushed += burst.iter().sum::<u64>();
        while let Some(inputs) = policy.next_merge(&sizes) {
            let output: u64 = sizes[inputs.clone()].iter().sum();
            assert!(inputs.len() >= 2 && output <= policy.max_set_bytes, "{inputs:?} of {sizes:?}");
            sizes.splice(inputs, [output]);
            merged += output;
        }
        let tail = sizes.iter().rev().take_while(|&&it| it <= policy.max_set_bytes / 2).count();
        assert!(tail <= policy.max_tail_length(flushed), "{sizes:?}");
        let most =
            (2 * flushed / policy.max_set_bytes) as usize + policy.max_tail_length(flushed) + 1;
        assert!(sizes.len() <= most, "{sizes:?}");
    }
    (flushed + merged) as f64 / flushed as f64
}

/// From a kibibyte to twice the cap, each magnitude as likely as another.
fn size() -> impl Strategy<Value = u64> {
    (10..29u32).prop_flat_map(|scale| 1u64 << scale..2 << scale)
}

/// Stretches that each repeat a short pattern.
fn flushes() -> impl Strategy<Value = Vec<u64>> {
    let stretch =
        (vec(size(), 1..6), 1..30usize).prop_map(|(pattern, times)| pattern.repeat(times));
    vec(stretch, 1..6).prop_map(|stretches| stretches.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, failure_persistence: None, ..<_>::default() })]

    #[test]
    fn any_flushes_come_to_rest_within_the_bounds(flushes in flushes(), burst in 1..20usize) {
        run(DEFAULT, &flushes, burst);
    }

    #[test]
    fn the_bounds_hold_for_other_settings(
        flushes in flushes(), fan_out in 2..10usize, max_set_bytes in size()
    ) {
        run(MergePolicy { fan_out, max_set_bytes }, &flushes, 1);
    }
}

#[test]
fn the_longest_tail_grows_with_the_logarithm_of_its_bytes() {
    let policy = MergePolicy { max_set_bytes: 8 << 30, ..DEFAULT };
    let lengths =
        [MIB, 16 * MIB, 256 * MIB, 4096 * MIB, u64::MAX].map(|it| policy.max_tail_length(it));
    assert_eq!(lengths, [6, 12, 18, 24, 24]);
}

#[test]
fn awkward_patterns_stay_bounded_and_are_rewritten_only_a_few_times() {
    let then_tiny = |pair: [u64; 2]| [pair.repeat(50), vec![4096; 2000]].concat();
    let patterns = [
        vec![MIB; 2000],
        [MIB, 4 * MIB + 1].repeat(1000),
        [4 * MIB - 1, 4 * MIB + 1].repeat(1000),
        [MIB, 17 * MIB].repeat(1000),
        [CAP / 2, CAP / 2 + 1].repeat(100),
        then_tiny([200 * MIB, MIB]),
        then_tiny([200 * MIB, 100 * MIB]),
    ];
    for pattern in patterns {
        let amplification = run(DEFAULT, &pattern, 1);
        assert!(amplification <= 9.0, "{amplification} for {:?}", &pattern[..2]);
    }
}

#[test]
fn each_rule_picks_its_run() {
    let next = |mebibytes: &[u64]| {
        DEFAULT.next_merge(&mebibytes.iter().map(|size| size * MIB).collect::<Vec<_>>())
    };
    assert_eq!(next(&[1, 1, 1]), None);
    assert_eq!(next(&[4, 1, 1, 1]), None, "what a tier has made waits for its like");
    assert_eq!(next(&[64, 2, 3, 4, 5, 2, 1]), Some(1..6), "the oldest tier");
    assert_eq!(next(&[100, 100, 100, 100]), Some(0..2), "the prefix that fits");
    assert_eq!(next(&[200, 1, 2, 200, 1]), Some(0..3), "stranded sets");
    assert_eq!(next(&[200, 100, 200, 1]), None);

    let mut alternating = [2, 9].repeat(8);
    alternating[6] = 1;
    assert_eq!(next(&alternating), None);
    alternating.extend([2, 9, 2]);
    assert_eq!(next(&alternating), Some(5..7), "the smallest pair");
}

#[test]
fn under_load_more_sets_wait_and_a_pause_takes_them_all() {
    let next = |policy: MergePolicy, sets| policy.next_merge(&vec![MIB; sets]);
    assert_eq!([11, 12].map(|sets| next(DEFAULT.under_load(), sets)), [None, Some(0..12)]);
    assert_eq!(next(DEFAULT, 11), Some(0..11));
}
