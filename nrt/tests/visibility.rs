//! Counts and the bitmaps of search against the visibility rule, asked about each version.

use std::{collections::BTreeSet, io, ops::Range, sync::Arc};

use esker_index::{
    Access, Chain, Columns, Documents, ExtentSet, HashedKey, Heap, Live, Recipe, RowPolicy,
    visibility,
};
use esker_model::{
    Annotation, COMMIT_NOTE_KEY, CommitNote, FieldReader, FileBytes, KeyRange, Pages, Schema,
    Timestamp, Version, VersionId,
};
use esker_nrt::{Account, Delta, DeltaWriter, VisibleCache};
use fastrand::Rng;

const ACCESS: Access = Access::Helper;
const KEYS: &[u8] = b"abcdefghijkl";

struct Resident;

impl Pages for Resident {
    fn is_resident(&self, _: Range<usize>) -> bool {
        true
    }

    fn fetch(&self, _: Range<usize>) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Default)]
struct Layers {
    sets: Vec<Arc<ExtentSet>>,
    deltas: Vec<Arc<Delta>>,
    versions: Vec<Version<'static>>,
    range_tombstones: Vec<(Timestamp, KeyRange)>,
}

fn any_range(rng: &mut Rng) -> KeyRange {
    let start = KEYS[rng.usize(..KEYS.len())];
    KeyRange::between(vec![start], vec![start + rng.u8(1..6)])
}

impl Layers {
    fn write_delta(&mut self, commits: Range<u64>, rng: &mut Rng) -> Arc<Delta> {
        let mut writer = DeltaWriter::new(&Account::root(u64::MAX));
        for commit_ts in commits.map(Timestamp) {
            let id = |position| VersionId { commit_ts, position };
            if rng.u8(..12) == 0 {
                let deleted_ranges = any_range(rng);
                let note = CommitNote {
                    deleted_ranges: vec![deleted_ranges.clone()],
                    ..Default::default()
                };
                let note = note.encode().map(Into::into);
                writer.append(&Version { note, ..Version::tombstone(id(0), COMMIT_NOTE_KEY) });
                self.range_tombstones.push((commit_ts, deleted_ranges));
            }
            let keys: BTreeSet<_> = (0..3).map(|_| rng.usize(..KEYS.len())).collect();
            for (position, key) in (1..).zip(keys) {
                let mut version = Version::tombstone(id(position), &KEYS[key..=key]);
                if rng.u8(..4) > 0 {
                    version.body = Some(b"{}".into());
                    if rng.bool() {
                        version.expires_at = Timestamp(commit_ts.0 + rng.u64(..12));
                    }
                }
                writer.append(&version);
                self.versions.push(version);
            }
        }
        Arc::clone(writer.delta())
    }

    fn flush(&mut self, delta: Arc<Delta>) {
        let (mut file, reader) = (Vec::new(), FieldReader::new(Schema::default()).into());
        let recipe = Recipe { reader, rows: RowPolicy::TEMPORARY, workspace: Heap::workspace() };
        delta.plan_set(Chain(&self.sets), recipe).unwrap().write_set(0, &mut file).unwrap();
        let set = ExtentSet::open(
            "set".into(),
            (FileBytes::fixed(file), Arc::new(Resident)),
            0,
            Vec::new(),
        );
        self.sets.push(Arc::new(set.unwrap()));
    }

    fn is_covered(&self, version: &Version<'_>, snapshot: Timestamp) -> bool {
        self.range_tombstones.iter().any(|(at, range)| {
            range.contains(&version.key)
                && visibility::range_hides(*at, version.id.commit_ts, snapshot)
        })
    }

    fn by_the_rule(&self, range: &KeyRange, snapshot: Timestamp) -> BTreeSet<VersionId> {
        let winner = |key: &[u8]| {
            self.versions.iter().rfind(|it| it.key == key && it.id.commit_ts <= snapshot)
        };
        let winners = KEYS.chunks(1).filter(|key| range.contains(key)).filter_map(winner);
        let is_visible = |it: &&Version<'_>| {
            visibility::is_visible(it, snapshot, || self.is_covered(it, snapshot))
        };
        winners.filter(is_visible).map(|it| it.id).collect()
    }

    fn by_bitmaps(&self, cache: &VisibleCache, snapshot: Timestamp) -> BTreeSet<VersionId> {
        let visible = cache.at(snapshot, (Chain(&self.sets), None), &self.deltas, ACCESS).unwrap();
        let mut ids = BTreeSet::new();
        let mut add = |layer: &dyn Documents, live: &Live| {
            ids.extend(
                live.ordinals().map(|it| layer.version_at(it, Columns::Body, ACCESS).unwrap().id),
            );
        };
        for (set, halves) in self.sets.iter().zip(&visible.sets) {
            halves.iter().for_each(|live| add(&**set, live));
        }
        self.deltas.iter().zip(&visible.deltas).for_each(|(delta, live)| add(&**delta, live));
        ids
    }

    /// `None` if a delta has a range tombstone by then, which only bitmaps can apply.
    fn count(&self, range: &KeyRange, snapshot: Timestamp) -> Option<u64> {
        if self.deltas.iter().any(|delta| delta.has_range_tombstones(snapshot)) {
            return None;
        }
        let chain = Chain(&self.sets);
        let mut total = chain.count(range, snapshot, ACCESS).unwrap();
        for (index, delta) in self.deltas.iter().enumerate() {
            let older = |key: HashedKey<'_>| {
                let mut deltas = self.deltas[..index].iter().rev();
                let newest = deltas.find_map(|it| it.winner(key, Timestamp::MAX));
                let newest = newest.or(chain.winner(key, Timestamp::MAX, Columns::Body, ACCESS)?);
                let newest = newest.filter(|it| !self.is_covered(it, snapshot));
                Ok(newest.map_or(Timestamp::ZERO, |it| visibility::hidden_from(&it)))
            };
            total = total
                .strict_add_signed(delta.count_change(range, snapshot, ACCESS, &older).unwrap());
        }
        Some(total)
    }
}

#[test]
fn counts_and_bitmaps_show_what_the_rule_does() {
    let mut counted = 0;
    for seed in 0..60 {
        let (rng, mut layers) = (&mut Rng::with_seed(seed), Layers::default());
        for window in 0..5 {
            let delta = layers.write_delta(8 * window + 1..8 * window + 9, rng);
            if window < seed % 6 { layers.flush(delta) } else { layers.deltas.push(delta) }
        }
        // Forwards, each answer is carried on from the last. In any other order, most are not.
        let (cache, mut snapshots) =
            (VisibleCache::default(), Vec::from_iter((1..56).map(Timestamp)));
        if rng.bool() {
            rng.shuffle(&mut snapshots);
        }
        for snapshot in snapshots {
            let expected = layers.by_the_rule(&KeyRange::all(), snapshot);
            assert_eq!(layers.by_bitmaps(&cache, snapshot), expected, "seed {seed} at {snapshot}");
            for range in [KeyRange::all(), any_range(rng)] {
                let Some(count) = layers.count(&range, snapshot) else { continue };
                let expected = layers.by_the_rule(&range, snapshot).len() as u64;
                assert_eq!(count, expected, "seed {seed}, {range:?} at {snapshot}");
                counted += 1;
            }
        }
    }
    assert!(counted > 2000, "{counted}");
}
