//! Opens the collections that a crash or an outage has left with commits that the shared store may
//! lack. Opening ships them, and no request may ever come to do that.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{ErrorCode, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    host::{Placement, needs_recovery},
    lock::lock,
    shard::{REOPENING, Shard},
};

const PAUSE: Duration = Duration::from_secs(1);
/// How many collections a core looks at, or replays, at once.
const AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    /// A collection that has not been taken over yet has nothing here to ship.
    OwnWals,
}

pub async fn run<E: Env>(shard: Rc<Shard<E>>) {
    while shard.check_running().is_ok() && shard.host.check_writer().is_ok() {
        if let Err(error) = recover_all(&shard, Scope::All).await {
            tracing::debug!(%error, "cannot recover a collection; will retry");
        }
        shard.env.sleep(PAUSE).await;
    }
}

/// Gives up at the first sign that the store is out of reach.
pub async fn recover_all<E: Env>(shard: &Rc<Shard<E>>, scope: Scope) -> Result<()> {
    let Some(sharing) = shard.host.sharing.as_ref().filter(|it| it.check_writer().is_ok()) else {
        return Ok(());
    };
    let mut own = Vec::new();
    lock(&sharing.unrecovered).retain(|&id, name| {
        let Ok(placement) = shard.host.locate(&name.with_id(id)) else { return false };
        own.extend(Some(placement).filter(|it| it.core == shard.core));
        true
    });
    if scope == Scope::OwnWals && sharing.is_standby {
        let with_wal = BTreeSet::from_iter(shard.host.layout.stored_ids(&shard.env).await?);
        own.retain(|placement| with_wal.contains(&placement.info.id));
    }
    let attempt = async |placement: Placement| match recover(shard, &placement).await {
        Err(error) if error.code() == ErrorCode::StoreUnavailable => Err(error),
        // No later attempt would fare better.
        Err(error)
            if matches!(error.code(), ErrorCode::Corruption | ErrorCode::UnsupportedFormat) =>
        {
            tracing::error!(collection = %placement.info.name, %error, "cannot recover");
            lock(&sharing.unrecovered).remove(&placement.info.id);
            Ok(())
        }
        _ => Ok(()),
    };
    stream::iter(own).map(attempt).buffered(AT_ONCE).try_collect().await
}

async fn recover<E: Env>(shard: &Rc<Shard<E>>, placement: &Placement) -> Result<()> {
    let Shard { env, host, slots, .. } = &**shard;
    shard.check_running()?;
    if slots.has(placement.info.id) || needs_recovery(env, host, placement.info.id).await? {
        shard.open(placement, env.uptime() + REOPENING).await?;
    }
    Ok(())
}
