//! Versions in plain collections: what sets are built from, and what they must agree with.

use std::collections::BTreeMap;

use esker_index::{
    Access, Columns, Documents, Head, Read, Run, Source, SplitKey, Window, visibility,
};
use esker_model::{KeyRange, Timestamp, Version, VersionId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub id: VersionId,
    pub key: Vec<u8>,
    pub body: Option<Vec<u8>>,
    pub vector: Option<Vec<u8>>,
    pub expires_at: Timestamp,
}

impl Write {
    pub fn new(commit_ts: u64, key: impl Into<Vec<u8>>, body: Option<Vec<u8>>) -> Self {
        let id = VersionId { commit_ts: Timestamp(commit_ts), position: 0 };
        Self { id, key: key.into(), body, vector: None, expires_at: Timestamp::MAX }
    }

    pub fn if_visible(version: Version<'_>, snapshot: Timestamp) -> Option<Self> {
        visibility::is_visible(&version, snapshot, || false).then(|| Self {
            id: version.id,
            key: version.key.to_vec(),
            body: version.body.map(Into::into),
            vector: version.vector.map(Into::into),
            expires_at: version.expires_at,
        })
    }
}

/// What a scan shows, given every write in commit order.
pub fn visible(writes: &[Write], range: &KeyRange, snapshot: Timestamp) -> Vec<Write> {
    let mut winners = BTreeMap::new();
    for write in writes.iter().take_while(|write| write.id.commit_ts <= snapshot) {
        winners.insert(&write.key, write);
    }
    let shows = |it: &&Write| it.body.is_some() && snapshot < it.expires_at;
    winners.into_values().filter(shows).filter(|it| range.contains(&it.key)).cloned().collect()
}

/// Writes in commit order, ready to be flushed.
pub struct Delta {
    writes: Vec<Write>,
    /// The ordinals of each key, newest first.
    keys: Vec<(Vec<u8>, Vec<u32>)>,
}

impl Delta {
    pub fn new(writes: &[Write]) -> Self {
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        for (ordinal, write) in writes.iter().enumerate().rev() {
            keys.entry(write.key.clone()).or_default().push(ordinal as u32);
        }
        Self { writes: writes.to_vec(), keys: keys.into_iter().collect() }
    }

    /// Each key with the time of its oldest version.
    pub fn first_writes(&self) -> impl Iterator<Item = (&[u8], Timestamp)> {
        let oldest = |ordinals: &[u32]| &self.writes[ordinals[ordinals.len() - 1] as usize];
        self.keys.iter().map(move |(key, ordinals)| (&key[..], oldest(ordinals).id.commit_ts))
    }
}

impl Run for Delta {
    fn key_count(&self) -> u32 {
        self.keys.len() as u32
    }

    fn key(&self, rank: u32, _: Access) -> Read<SplitKey<'_>> {
        Ok(self.keys[rank as usize].0[..].into())
    }

    fn lower_bound(&self, key: &[u8], _: Access) -> Read<u32> {
        Ok(self.keys.partition_point(|entry| *entry.0 < *key) as u32)
    }

    fn winner<'a>(
        &'a self,
        _: (u32, &'a [u8]),
        _: Timestamp,
        _: Columns,
        _: Access,
    ) -> Read<Option<Version<'a>>> {
        unreachable!("a build takes every version")
    }
}

impl Documents for Delta {
    fn key_at(&self, ordinal: u32, _: Access) -> Read<SplitKey<'_>> {
        Ok(self.writes[ordinal as usize].key[..].into())
    }

    fn version_at(&self, ordinal: u32, _: Columns, _: Access) -> Read<Version<'_>> {
        let Write { id, ref key, ref body, ref vector, expires_at } = self.writes[ordinal as usize];
        let [body, vector] = [body, vector].map(|bytes| bytes.as_deref().map(Into::into));
        Ok(Version { id, key: key.into(), body, vector, note: None, expires_at })
    }
}

impl Source for Delta {
    fn window(&self) -> Window {
        let last = self.writes[self.writes.len() - 1].id.commit_ts;
        Window { first: self.writes[0].id.commit_ts, last }
    }

    fn version_count(&self) -> u32 {
        self.writes.len() as u32
    }

    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32) -> Read<()>) -> Read<()> {
        self.keys[rank as usize].1.iter().copied().try_for_each(visit)
    }

    fn head(&self, ordinal: u32) -> Read<Head> {
        Ok(Head::from(&self.version_at(ordinal, Columns::All, Access::Helper)?))
    }

    fn committed(&self, index: u32) -> Read<u32> {
        Ok(index)
    }
}
