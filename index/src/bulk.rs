//! Turns the rows of a bulk load into sets that have no timestamp yet.
//!
//! A set has only the last version of each key. Its rows say commit 0, and the catalog gives the
//! timestamp that all sets of the load share. No two of them share a key, except that a copied commit
//! may end with sets that amend its earlier ones.

use std::{borrow::Cow, sync::Arc};

use esker_model::{
    Annotation, Author, COMMIT_NOTE_KEY, CommitNote, KeyRange, Result, Timestamp, Version,
    VersionId, limits, pace::give_way_at,
};

use crate::{
    Access, Chain, Columns, Documents, HashedKey, Head, KeyMerge, Read, Run, Source, SplitKey,
    Window, Workspace, bisect::partition_point, scratch::Scratch,
};

/// Above the positions of all batches, since a source clock may give one the same timestamp.
pub const FIRST_BULK_POSITION: u32 = 1 << 31;
/// About what a version takes in a set beside its key and content.
const OVERHEAD_BYTES: u64 = 32;

/// Some keys of a load's runs, each with its last version there, as one set of the load.
///
/// Its ranks, its ordinals and its commit order are all the same.
pub struct Stretch {
    runs: Vec<Arc<dyn Source>>,
    /// For each version, its run and its ordinal there.
    picks: Scratch<[u32; 2]>,
    first_position: u32,
    pub bytes: u64,
    /// The first key of the next stretch, if there is one.
    next_key: Option<Vec<u8>>,
}

impl Stretch {
    pub fn empty(workspace: &Arc<dyn Workspace>) -> Self {
        let (runs, picks) = (Vec::new(), Scratch::new(workspace));
        Self { runs, picks, first_position: FIRST_BULK_POSITION, bytes: 0, next_key: None }
    }

    /// All keys of one run, as the set that follows so many keys of its load.
    pub fn whole(
        run: Arc<dyn Source>,
        keys_before: usize,
        workspace: &Arc<dyn Workspace>,
    ) -> Read<Self> {
        check_keys(keys_before)?;
        let first_position = FIRST_BULK_POSITION + keys_before as u32;
        Self { runs: vec![run], first_position, ..Self::empty(workspace) }
            .filled(Vec::new(), u64::MAX)
    }

    /// The one that follows `previous`, if any key is left. `runs` are oldest first.
    pub fn after(
        previous: Option<&Self>,
        runs: Vec<Arc<dyn Source>>,
        max_bytes: u64,
        workspace: &Arc<dyn Workspace>,
    ) -> Read<Option<Self>> {
        let (start, first_position) = match previous {
            None => (Vec::new(), FIRST_BULK_POSITION),
            Some(Self { next_key: None, .. }) => return Ok(None),
            Some(Self { next_key: Some(key), picks, first_position, .. }) => {
                (key.clone(), first_position + picks.len() as u32)
            }
        };
        let stretch =
            Self { runs, first_position, ..Self::empty(workspace) }.filled(start, max_bytes)?;
        Ok((!stretch.picks.is_empty()).then_some(stretch))
    }

    fn filled(mut self, start: Vec<u8>, max_bytes: u64) -> Read<Self> {
        let (runs, rest) =
            (self.runs.iter().map(|run| &**run as &dyn Run), KeyRange { start, end: None });
        let mut keys = KeyMerge::new(runs, &rest, false, Access::Helper)?;
        while let Some((key, holders)) = keys.next_key()? {
            if self.bytes >= max_bytes {
                self.next_key = Some(key.to_vec());
                break;
            }
            give_way_at(self.picks.len());
            let (run, rank) = holders[0];
            let ordinal = newest(&*self.runs[run], rank)?;
            self.bytes +=
                key.len() as u64 + self.runs[run].head(ordinal)?.content_bytes + OVERHEAD_BYTES;
            self.picks.push([run as u32, ordinal])?;
        }
        drop(keys);
        check_keys((self.first_position - FIRST_BULK_POSITION) as usize + self.picks.len())?;
        Ok(self)
    }

    /// The run that a version comes from, and its ordinal there.
    fn origin(&self, ordinal: u32) -> (&dyn Source, u32) {
        let [run, there] = self.picks[ordinal as usize];
        (&*self.runs[run as usize], there)
    }

    fn id(&self, ordinal: u32) -> VersionId {
        VersionId { commit_ts: Timestamp::ZERO, position: self.first_position + ordinal }
    }
}

impl Chain<'_> {
    /// The author of a version that names none, if its clock is not the commit's timestamp.
    ///
    /// A load's rows are built before that clock is known, so their commit note has it.
    pub fn author_of_load(self, id: VersionId, access: Access) -> Read<Option<Author>> {
        if id.position < FIRST_BULK_POSITION {
            return Ok(None);
        }
        let commit_note =
            self.winner(HashedKey::new(COMMIT_NOTE_KEY), id.commit_ts, Columns::Body, access)?;
        let note = commit_note.filter(|it| it.id.commit_ts == id.commit_ts).and_then(|it| it.note);
        Ok(CommitNote::decode(note.as_deref())?.author)
    }

    /// Whether any version of the load at `commit_ts` is left. For helper threads.
    pub(crate) fn has_load(self, commit_ts: Timestamp) -> Read<bool> {
        let first = VersionId { commit_ts, position: FIRST_BULK_POSITION };
        for set in self.up_to(commit_ts).0.iter().filter(|set| set.window().last >= commit_ts) {
            let before = |id| set.commits_before(id, Access::Helper);
            if before(first)? < before(VersionId::after(commit_ts))? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn check_keys(count: usize) -> Result<()> {
    limits::check("keys in a bulk load", count, (u32::MAX - FIRST_BULK_POSITION) as usize)
}

#[inline]
fn newest(run: &dyn Source, rank: u32) -> Read<u32> {
    let mut newest = None;
    run.ordinals(rank, &mut |ordinal| {
        newest.get_or_insert(ordinal);
        Ok(())
    })?;
    Ok(newest.expect("a key has a version"))
}

impl Run for Stretch {
    fn key_count(&self) -> u32 {
        self.picks.len() as u32
    }

    fn key(&self, rank: u32, access: Access) -> Read<SplitKey<'_>> {
        self.key_at(rank, access)
    }

    fn lower_bound(&self, key: &[u8], access: Access) -> Read<u32> {
        let is_below = |rank| Ok(self.key(rank as u32, access)?.compare(key).is_lt());
        Ok(partition_point(0..self.picks.len(), is_below)? as u32)
    }

    fn winner<'a>(
        &'a self,
        (rank, _): (u32, &'a [u8]),
        _: Timestamp,
        columns: Columns,
        access: Access,
    ) -> Read<Option<Version<'a>>> {
        self.version_at(rank, columns, access).map(Some)
    }
}

impl Documents for Stretch {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<SplitKey<'_>> {
        let (run, there) = self.origin(ordinal);
        run.key_at(there, access)
    }

    fn version_at(&self, ordinal: u32, columns: Columns, access: Access) -> Read<Version<'_>> {
        let (run, there) = self.origin(ordinal);
        Ok(Version { id: self.id(ordinal), ..run.version_at(there, columns, access)? })
    }

    fn vector_at(&self, ordinal: u32, access: Access) -> Read<Option<Cow<'_, [u8]>>> {
        let (run, there) = self.origin(ordinal);
        run.vector_at(there, access)
    }
}

impl Source for Stretch {
    fn window(&self) -> Window {
        Window::default()
    }

    fn version_count(&self) -> u32 {
        self.key_count()
    }

    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32) -> Read<()>) -> Read<()> {
        visit(rank)
    }

    fn head(&self, ordinal: u32) -> Read<Head> {
        let (run, there) = self.origin(ordinal);
        Ok(Head { id: self.id(ordinal), ..run.head(there)? })
    }

    fn committed(&self, index: u32) -> Read<u32> {
        Ok(index)
    }

    fn prefetch(&self, near: u32, far: u32) {
        if let ([run, near], [same, far]) = (self.picks[near as usize], self.picks[far as usize])
            && run == same
        {
            self.runs[run as usize].prefetch(near, far);
        }
    }
}
