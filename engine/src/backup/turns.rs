//! Keeps processes from changing the sets of one collection of a repository at the same time.

use std::collections::BTreeSet;

use esker_io::Env;
use esker_model::{CollectionId, Result};

use super::repository::Repository;
use crate::store::{Announcer, Versions};

/// Only one process can have the reader record of this name.
pub const TURN: &str = "backup";

/// `nonce` is that of the data directory.
pub async fn with_turns<E: Env, T>(
    repository: &Repository<'_, E>,
    nonce: u64,
    ids: &BTreeSet<CollectionId>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut turns = Vec::new();
    let outcome = async {
        for &id in ids {
            let turn =
                Announcer::new(repository.env, &repository.place(id).readers, TURN.into(), nonce);
            turns.push_mut(turn).announce(Versions { oldest: 0, newest: 0 }).await?;
        }
        work.await
    };
    let outcome = outcome.await;
    for mut turn in turns {
        turn.withdraw(false).await;
    }
    outcome
}
