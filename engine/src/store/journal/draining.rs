//! Makes a collection's chunks from its entries in the journal.

use esker_io::Env;
use esker_model::{Error, Result};

use super::objects::Entry;
use crate::{
    cas::superseded,
    store::chunk::{Draft, Log, Tip},
};

/// A chunk that is there already has all of these groups, and perhaps more that nobody was told of.
pub async fn drain<E: Env>(log: &Log<E>, epoch: u64, entries: &[Entry]) -> Result<()> {
    // The journal loses the first entries of a chunk only after that is stored.
    let chunks = entries.chunk_by(|a, b| a.chunk == b.chunk).filter(|groups| groups[0].index == 0);
    for groups in chunks {
        let (mut draft, last) = (Draft::default(), &groups[groups.len() - 1]);
        groups.iter().for_each(|entry| draft.push(&entry.payload, entry.record));
        let Entry { chunk: number, frames, ceiling, record, .. } = *last;
        let tip = Tip { next: number + 1, frames, frontier: record.frontier, ceiling };
        match log.create(number, &log.seal(draft, epoch, tip)).await? {
            Some(other) if other.epoch > epoch => {
                return Err(superseded(&log.locate(number), other.epoch, epoch));
            }
            Some(other) if other.groups().count() < groups.len() => {
                let what = "it lacks commits that the journal has for it";
                return Err(Error::corruption(log.locate(number), 0, what));
            }
            _ => {}
        }
    }
    Ok(())
}
