//! One immutable view of a collection's layers.

use std::sync::Arc;

use esker_index::{
    Access, Chain, Columns, ExtentSet, HashedKey, RangeTombstone, Read, Source, visibility,
};
use esker_model::{
    Attribution, AttributionRef, Author, CollectionId, FieldReader, KeyRange, Timestamp, Version,
};
use esker_nrt::{Delta, Visible, VisibleCache};

use super::erasures::Erasures;

/// Whose snapshots these are.
#[derive(Clone, Copy)]
pub struct Origin {
    pub id: CollectionId,
    pub epoch: u64,
}

#[derive(Clone)]
pub struct ReadState {
    pub origin: Origin,
    pub reader: Arc<FieldReader>,
    pub erasures: Arc<Erasures>,
    pub horizon: Timestamp,
    /// Oldest first: those of the catalog, then the spilled ones.
    pub sets: Vec<Arc<ExtentSet>>,
    pub published: usize,
    /// Whether any set has a range tombstone.
    pub sets_delete_ranges: bool,
    /// Oldest first, and newer than every set. The last one still grows, above the frontier.
    pub deltas: Vec<Arc<Delta>>,
    pub visible: VisibleCache,
}

impl ReadState {
    #[inline]
    pub fn chain(&self) -> Chain<'_> {
        Chain(&self.sets)
    }

    /// A copy that is not to be changed. Its count of references is its own.
    pub fn twin(&self) -> Self {
        Self { visible: self.visible.share(), ..self.clone() }
    }

    /// Makes gets of these keys cheaper, if they follow at once.
    pub fn prefetch_gets(&self, keys: &[&[u8]]) {
        self.deltas.iter().for_each(|delta| delta.prefetch(keys.iter().copied()));
        self.chain().prefetch_gets(keys);
    }

    pub fn published_sets(&self) -> &[Arc<ExtentSet>] {
        &self.sets[..self.published]
    }

    pub fn published_only(&self) -> Self {
        let (sets, deltas, visible) =
            (self.published_sets().to_vec(), Vec::new(), Default::default());
        let (reader, erasures) = (Arc::clone(&self.reader), Arc::clone(&self.erasures));
        Self { sets, deltas, visible, reader, erasures, ..*self }
    }

    /// As merges reckon them: their keys and indexes, with room for ordinals that take more bits.
    pub fn published_sizes(&self) -> Vec<u64> {
        self.published_sets().iter().map(|set| set.merged_bytes() * 9 / 8).collect()
    }

    /// The last commit that the sets cover.
    pub fn sets_end(&self) -> Timestamp {
        self.sets.last().map_or(Timestamp::ZERO, |set| set.window().last)
    }

    /// Whether a range tombstone above `commit_ts`, and at or below `snapshot`, covers the key.
    #[inline]
    pub fn range_hides(&self, key: &[u8], commit_ts: Timestamp, snapshot: Timestamp) -> bool {
        self.deltas.iter().any(|delta| delta.range_hides(key, commit_ts, snapshot))
            || (self.sets_delete_ranges && self.chain().range_hides(key, commit_ts, snapshot))
    }

    /// The range tombstones above `commit_ts` that cover the key, in no order.
    pub fn range_tombstones_over(&self, key: &[u8], commit_ts: Timestamp) -> Vec<RangeTombstone> {
        let in_sets = self.sets.iter().flat_map(|set| set.range_tombstones().over(key, commit_ts));
        in_sets
            .chain(self.deltas.iter().flat_map(|it| it.range_tombstones_over(key, commit_ts)))
            .collect()
    }

    /// The latest author among those, and among the erasures that hide the version.
    pub fn last_range_deleter(&self, key: &[u8], commit_ts: Timestamp) -> Option<Author> {
        let eraser =
            self.erasures.hides(key, commit_ts).then(|| self.erasures.floor(key)).flatten();
        if !self.range_hides(key, commit_ts, Timestamp::MAX) {
            return eraser;
        }
        let range_tombstones = self.range_tombstones_over(key, commit_ts).into_iter();
        range_tombstones
            .map(|it| it.author.unwrap_or_else(|| self.own_author(it.at)))
            .max()
            .max(eraser)
    }

    /// Of a commit that names none.
    pub fn own_author(&self, commit_ts: Timestamp) -> Author {
        Author { clock: commit_ts, origin: self.origin.id.to_string() }
    }

    /// Whether a key's winner at `snapshot` is [visible](visibility).
    #[inline]
    pub fn shows(&self, winner: &Version<'_>, snapshot: Timestamp) -> bool {
        let is_covered = || self.range_hides(&winner.key, winner.id.commit_ts, snapshot);
        visibility::is_visible(winner, snapshot, is_covered)
            && !self.erasures.hides(&winner.key, winner.id.commit_ts)
    }

    /// The same for all versions at once.
    pub fn visible_at(&self, snapshot: Timestamp, access: Access) -> Read<Arc<Visible>> {
        self.visible.at(snapshot, (self.chain(), self.erasures.pending()), &self.deltas, access)
    }

    /// Without the vectors that have been dropped since.
    #[inline]
    pub fn with_declared_vectors<'a>(&self, version: Version<'a>) -> Version<'a> {
        Version { vector: self.reader.shown(version.vector, version.id.commit_ts), ..version }
    }

    /// Of a commit that still has a version.
    pub fn attribution(&self, commit_ts: Timestamp, access: Access) -> Read<Attribution> {
        let decode = |bytes: &[u8]| AttributionRef::decode(bytes).into();
        if let Some(delta) = self.deltas_up_to(commit_ts).last() {
            return Ok(decode(&delta.attribution_of(commit_ts)));
        }
        let sets = self.chain().up_to(commit_ts).0.iter().rev();
        for set in sets.take_while(|set| set.window().last >= commit_ts) {
            if let found @ [_, ..] = set.attribution_of(commit_ts, access)? {
                return Ok(decode(found));
            }
        }
        Ok(Attribution::default())
    }

    /// The key's highest version at or below `snapshot`, visible or not.
    #[inline]
    pub fn winner<'a>(
        &'a self,
        key: HashedKey<'a>,
        snapshot: Timestamp,
        columns: Columns,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        self.winner_below(self.deltas.len(), key, snapshot, columns, access)
    }

    /// No delta may have a range tombstone at or below `snapshot`, and no erasure be pending.
    pub fn count(&self, range: &KeyRange, snapshot: Timestamp, access: Access) -> Read<u64> {
        let mut total = self.chain().count(range, snapshot, access)?;
        for (index, delta) in self.deltas_up_to(snapshot).enumerate() {
            let older = |key: HashedKey<'_>| {
                let newest =
                    self.winner_below(index, key, Timestamp::MAX, Columns::Body, access)?;
                let newest =
                    newest.filter(|it| !self.range_hides(&it.key, it.id.commit_ts, snapshot));
                Ok(newest.map_or(Timestamp::ZERO, |version| visibility::hidden_from(&version)))
            };
            total = total.strict_add_signed(delta.count_change(range, snapshot, access, &older)?);
        }
        Ok(total)
    }

    /// The deltas that hold any commit at or below `snapshot`.
    pub fn deltas_up_to(&self, snapshot: Timestamp) -> impl Iterator<Item = &Arc<Delta>> {
        let has_begun =
            move |delta: &&Arc<Delta>| delta.window().is_some_and(|it| it.first <= snapshot);
        self.deltas.iter().take_while(has_begun)
    }

    /// The first expiry above `after`, or [`Timestamp::MAX`]. `after` must never decrease.
    pub fn next_expiry(&self, after: Timestamp, access: Access) -> Read<Timestamp> {
        let in_deltas = self.deltas.iter().map(|delta| delta.next_expiry(after));
        Ok(in_deltas.fold(self.chain().next_expiry(after, access)?, Timestamp::min))
    }

    /// The winner among the sets and the first `deltas` deltas.
    #[inline]
    fn winner_below<'a>(
        &'a self,
        deltas: usize,
        key: HashedKey<'a>,
        snapshot: Timestamp,
        columns: Columns,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        match self.deltas[..deltas].iter().rev().find_map(|delta| delta.winner(key, snapshot)) {
            None => self.chain().winner(key, snapshot, columns, access),
            found => Ok(found),
        }
    }
}
