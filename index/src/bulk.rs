//! Turns the rows of a bulk load into sets that have no timestamp yet.
//!
//! A set has only the last version of each key. Its rows say commit 0, and the catalog gives the
//! timestamp that all sets of the load share. No two of them share a key, except that a copied commit
//! may end with sets that amend its earlier ones.

use esker_model::{
    Annotation, Author, COMMIT_NOTE_KEY, CommitNote, KeyRange, Result, Timestamp, Version,
    VersionId, limits, pace::give_way_at,
};

use crate::{
    Access, Chain, Documents, HashedKey, KeyMerge, Read, Run, Source, Stored, Window,
    bisect::partition_point,
};

/// Above the positions of all batches, since a source clock may give one the same timestamp.
pub const FIRST_BULK_POSITION: u32 = 1 << 31;
/// About what a version takes in a set beside its key and payload.
const OVERHEAD_BYTES: u64 = 64;

/// The versions that make one set: for each, its run and its ordinal there. The default has none.
#[derive(Clone, Default)]
pub struct Stretch {
    picks: Vec<(u32, u32)>,
    first_position: u32,
    pub bytes: u64,
    /// The first key of the next stretch, if there is one.
    next_key: Option<Vec<u8>>,
}

impl Stretch {
    /// The one that follows `previous`, if any key is left. `runs` are oldest first.
    pub fn after(
        previous: Option<&Self>,
        runs: &[&dyn Source],
        max_bytes: u64,
    ) -> Read<Option<Self>> {
        let (start, first_position) = match previous {
            None => (Vec::new(), FIRST_BULK_POSITION),
            Some(Self { next_key: None, .. }) => return Ok(None),
            Some(Self { next_key: Some(key), picks, first_position, .. }) => {
                (key.clone(), first_position + picks.len() as u32)
            }
        };
        let (rest, access) = (KeyRange { start, end: None }, Access::Helper);
        let mut keys =
            KeyMerge::new(runs.iter().map(|&run| run as &dyn Run), &rest, false, access)?;
        let mut stretch = Self { first_position, ..Self::default() };
        while let Some(key) = keys.next_key()? {
            if stretch.bytes >= max_bytes {
                stretch.next_key = Some(key.to_vec());
                break;
            }
            give_way_at(stretch.picks.len());
            let (run, rank) = keys.holders()[0];
            let ordinal = newest(runs[run], rank)?;
            let payload_bytes = runs[run].stored(ordinal)?.body.bytes().len();
            stretch.bytes += (key.len() + payload_bytes) as u64 + OVERHEAD_BYTES;
            stretch.picks.push((run as u32, ordinal));
        }
        check_keys((first_position - FIRST_BULK_POSITION) as usize + stretch.picks.len())?;
        Ok((!stretch.picks.is_empty()).then_some(stretch))
    }

    /// `runs` must be those that it was planned over.
    pub fn over<'a>(&'a self, runs: &'a [&'a dyn Source]) -> impl Source + 'a {
        let origin = Box::new(move |rank| {
            let (run, ordinal) = self.picks[rank as usize];
            Ok((runs[run as usize], ordinal))
        });
        Picked { count: self.picks.len() as u32, first_position: self.first_position, origin }
    }
}

/// All keys of one run, as the set that follows so many keys of its load.
pub fn bulk_set(run: &dyn Source, keys_before: usize) -> Result<impl Source> {
    check_keys(keys_before + run.key_count() as usize)?;
    Ok(Picked {
        count: run.key_count(),
        first_position: FIRST_BULK_POSITION + keys_before as u32,
        origin: Box::new(move |rank| Ok((run, newest(run, rank)?))),
    })
}

impl Chain<'_> {
    /// The author of a version that names none, if its clock is not the commit's timestamp.
    ///
    /// A load's rows are built before that clock is known, so their commit note has it.
    pub fn author_of_load(self, id: VersionId, access: Access) -> Read<Option<Author>> {
        if id.position < FIRST_BULK_POSITION {
            return Ok(None);
        }
        let commit_note = self.winner(HashedKey::new(COMMIT_NOTE_KEY), id.commit_ts, access)?;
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
    run.ordinals(rank, &mut |ordinal| _ = newest.get_or_insert(ordinal))?;
    Ok(newest.expect("a key has a version"))
}

/// The run that a version comes from, and its ordinal there.
type Origin<'a> = (&'a dyn Source, u32);

/// Its ranks, its ordinals and its commit order are all the same.
struct Picked<'a> {
    count: u32,
    first_position: u32,
    origin: Box<dyn Fn(u32) -> Read<Origin<'a>> + 'a>,
}

impl Picked<'_> {
    fn id(&self, ordinal: u32) -> VersionId {
        VersionId { commit_ts: Timestamp::ZERO, position: self.first_position + ordinal }
    }
}

impl Run for Picked<'_> {
    fn key_count(&self) -> u32 {
        self.count
    }

    fn key(&self, rank: u32, access: Access) -> Read<&[u8]> {
        self.key_at(rank, access)
    }

    fn lower_bound(&self, key: &[u8], access: Access) -> Read<u32> {
        let ranks = 0..self.count as usize;
        Ok(partition_point(ranks, |rank| Ok(self.key(rank as u32, access)? < key))? as u32)
    }

    fn winner(&self, rank: u32, _: Timestamp, access: Access) -> Read<Option<Version<'_>>> {
        self.version_at(rank, access).map(Some)
    }
}

impl Documents for Picked<'_> {
    fn key_at(&self, ordinal: u32, access: Access) -> Read<&[u8]> {
        let (run, there) = (self.origin)(ordinal)?;
        run.key_at(there, access)
    }

    fn version_at(&self, ordinal: u32, access: Access) -> Read<Version<'_>> {
        let (run, there) = (self.origin)(ordinal)?;
        Ok(Version { id: self.id(ordinal), ..run.version_at(there, access)? })
    }
}

impl Source for Picked<'_> {
    fn window(&self) -> Window {
        Window { first: Timestamp::ZERO, last: Timestamp::ZERO }
    }

    fn version_count(&self) -> u32 {
        self.key_count()
    }

    fn ordinals(&self, rank: u32, visit: &mut dyn FnMut(u32)) -> Read<()> {
        visit(rank);
        Ok(())
    }

    fn stored(&self, ordinal: u32) -> Read<Stored<'_>> {
        let (run, there) = (self.origin)(ordinal)?;
        Ok(Stored { id: self.id(ordinal), ..run.stored(there)? })
    }

    fn committed(&self, index: u32) -> Read<(VersionId, u32)> {
        Ok((self.id(index), index))
    }
}
