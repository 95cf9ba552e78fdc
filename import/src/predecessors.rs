//! Names the predecessor of each batch of a stream, so that none overtakes one that was refused.

use std::collections::{BTreeSet, HashMap};

use esker_client::{ErrorCode, Follows, Result, Source, blocking::Collection};

/// Of one partition. More than can be in flight, so only batches behind a refused one go unnoted.
const MAX_UNSTORED: usize = 65_536;

/// By stream and partition.
#[derive(Default)]
pub struct Predecessors(HashMap<(String, u32), Partition>);

#[derive(Default)]
struct Partition {
    /// Epochs and seqs: the last that is known to be stored, and those that have been sent since.
    known: BTreeSet<(u64, u64)>,
    /// False until the daemon has been asked, and when another writer may have moved it since.
    is_current: bool,
}

impl Predecessors {
    /// The first of an epoch may follow anything: the retry of an earlier epoch's batch is refused
    /// as stale, and so cannot pass for a duplicate.
    pub fn name(&mut self, source: Source, collection: &mut Collection) -> Result<Source> {
        let partition = self.of(&source);
        if !partition.is_current {
            let stored = collection.status()?.sources.into_iter();
            stored
                .filter(|it| it.stream == source.stream && it.partition == source.partition)
                .for_each(|it| partition.reach((it.epoch, it.seq)));
            partition.is_current = true;
        }
        let position = (source.epoch, source.seq);
        let before = partition.known.range((source.epoch, 0)..position).next_back();
        let follows = match (source.follows, before) {
            (Follows::Anything, Some(&(_, seq))) => Follows::Seq(seq),
            (given, _) => given,
        };
        if partition.known.len() < MAX_UNSTORED {
            partition.known.insert(position);
        }
        Ok(source.follows(follows))
    }

    pub fn note_answer(&mut self, source: &Source, refusal: Option<ErrorCode>) {
        match refusal {
            None => self.of(source).reach((source.epoch, source.seq)),
            Some(ErrorCode::PredecessorFailed) => self.of(source).is_current = false,
            Some(_) => {}
        }
    }

    fn of(&mut self, source: &Source) -> &mut Partition {
        self.0.entry((source.stream.clone(), source.partition)).or_default()
    }
}

impl Partition {
    fn reach(&mut self, position: (u64, u64)) {
        self.known = self.known.split_off(&position);
        self.known.insert(position);
    }
}
