//! The rows of a range in the order of their keys.
//!
//! A walk asks about each key in turn, which needs nothing to be prepared. Once it has met a long
//! stretch of hidden keys, it goes on by the snapshot's bitmaps, which pass over any number at once.

use esker_index::{Access, Columns, KeyMerge, Read, Run, Work};
use esker_model::{KeyRange, Timestamp, Version};

use super::state::ReadState;

const MAX_HIDDEN_KEYS: usize = 256;

pub struct Walk<'a> {
    pub state: &'a ReadState,
    pub snapshot: Timestamp,
    pub columns: Columns,
    pub reverse: bool,
    pub access: Access,
}

/// Says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(Version<'_>) -> Read<bool>;

impl Walk<'_> {
    pub fn run(&self, range: &KeyRange, visit: Visit<'_>) -> Read<()> {
        let Self { state, snapshot, access, .. } = *self;
        let mut in_deltas = Vec::new();
        for delta in state.deltas_up_to(snapshot) {
            in_deltas.extend(delta.sorted_runs(access)?);
        }
        let in_sets = state.chain().up_to(snapshot).0.iter().map(|set| &**set as &dyn Run);
        let runs: Vec<_> = in_sets.chain(in_deltas.iter().map(|run| run as &dyn Run)).collect();
        match self.merge(&runs, range, visit)? {
            Some(last) => self.run_live(
                &KeyRange::beyond(&last, self.reverse).intersection(range.clone()),
                visit,
            ),
            None => Ok(()),
        }
    }

    fn run_live(&self, range: &KeyRange, visit: Visit<'_>) -> Read<()> {
        let Self { state, snapshot, access, .. } = *self;
        let visible = state.visible_at(snapshot, access)?;
        let mut runs: Vec<Box<dyn Run>> = Vec::new();
        for (set, halves) in state.sets.iter().zip(&visible.sets) {
            for (is_past, live) in
                [false, true].into_iter().zip(halves).filter(|it| it.1.count() > 0)
            {
                runs.push(Box::new(set.live_run(is_past, live)));
            }
        }
        for (delta, live) in state.deltas.iter().zip(&visible.deltas).filter(|it| it.1.count() > 0)
        {
            for run in delta.sorted_runs(access)? {
                runs.push(Box::new(run.only_live(live, snapshot)));
            }
        }
        let gave_up =
            self.merge(&runs.iter().map(|run| &**run).collect::<Vec<_>>(), range, visit)?;
        assert!(gave_up.is_none(), "the bitmaps show no hidden key");
        Ok(())
    }

    /// Gives the last key that it looked at, if it has given up.
    fn merge(
        &self,
        runs: &[&dyn Run],
        range: &KeyRange,
        visit: Visit<'_>,
    ) -> Read<Option<Vec<u8>>> {
        let Self { state, snapshot, columns, reverse, access } = *self;
        access.allow(Work::MergedRuns(runs.len()))?;
        let mut keys = KeyMerge::new(runs.iter().copied(), range, reverse, access)?;
        let (mut examined, mut hidden) = (0, 0);
        while let Some((key, holders)) = keys.next_key()? {
            examined += 1;
            access.allow(Work::ScannedKeys(examined))?;
            let winner_in = |&(run, rank): &(usize, u32)| {
                runs[run].winner((rank, key), snapshot, columns, access)
            };
            let winner = holders.iter().map(winner_in).find_map(Read::transpose).transpose()?;
            match winner.filter(|winner| state.shows(winner, snapshot)) {
                None if hidden == MAX_HIDDEN_KEYS => return Ok(Some(key.to_vec())),
                None => hidden += 1,
                Some(row) => {
                    hidden = 0;
                    if !visit(row)? {
                        break;
                    }
                }
            }
        }
        Ok(None)
    }
}
