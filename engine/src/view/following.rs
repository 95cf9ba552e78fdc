//! Views on a follower, which has no maintainer: it waits for what the writer's has shipped.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{CollectionId, CollectionName, ErrorCode, ReadOptions, Result, Timestamp};

use super::Registration;
use crate::{Collection, Shard};

/// Between looks at the store, for a read that waits.
const LOOK_AGAIN: Duration = Duration::from_millis(25);

/// Waits until the view has `source` up to `needed`. Gives it, and how far it has got.
pub async fn reach<E: Env>(
    shard: &Rc<Shard<E>>,
    name: &CollectionName,
    source: CollectionId,
    needed: Timestamp,
    deadline: Duration,
) -> Result<(Rc<Collection<E>>, Timestamp)> {
    let (env, mut has_looked) = (shard.env(), false);
    loop {
        let view = shard.open_named(name, deadline).await?;
        let Registration { definition, generation, .. } = shard.views().find(name)?;
        let whole = match view.filled_through() {
            // The view of a source with no commit has had nothing to record.
            None if shard.open_named(&definition.source, deadline).await?.watch().frontier()
                == Timestamp::ZERO =>
            {
                Some(Timestamp::ZERO)
            }
            whole => whole,
        };
        let is_newest = (generation.id, generation.source) == (view.info().id, source);
        if let Some(through) = whole.filter(|&whole| is_newest && whole >= needed) {
            return Ok((view, through));
        }
        if env.uptime() >= deadline {
            let why = format!(
                "in the store, view {name} has not caught up with {} yet",
                definition.source
            );
            return Err(ErrorCode::NotReady.with(why));
        }
        if std::mem::replace(&mut has_looked, true) {
            env.sleep(LOOK_AGAIN).await;
        }
        match view.snapshot(&ReadOptions::default(), None, deadline).await {
            // A rebuild has replaced it.
            Err(error) if error.code() == ErrorCode::CollectionNotFound => {
                shard.host().refresh(env).await?
            }
            Err(error) if env.uptime() < deadline => return Err(error),
            _ => {}
        }
    }
}
