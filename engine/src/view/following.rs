//! Views on a follower, which has no maintainer: it waits for what the writer's has shipped.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{
    CollectionId, CollectionName, ErrorCode, ReadOptions, Result, Timestamp, ViewDefinition,
};

use super::caught_up::CaughtUp;
use crate::{catalog::Registration, host::Host, shard::Shard};

/// Between looks at the store, for a read that waits.
const LOOK_AGAIN: Duration = Duration::from_millis(25);

/// Waits until the view has `source` up to `needed`.
pub async fn reach<E: Env>(
    shard: &Rc<Shard<E>>,
    name: &CollectionName,
    source: CollectionId,
    needed: Timestamp,
    deadline: Duration,
) -> Result<CaughtUp<E>> {
    let (env, mut has_looked) = (shard.env(), false);
    loop {
        let view = shard.open_named(name, deadline).await?;
        let registration = shard.views().find(name)?;
        let (Registration { definition, generation, .. }, era) =
            (&registration, view.checkpoint().era);
        check_source(shard.host(), definition, source)?;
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
        let is_present = registration.present_era() == Some(era);
        if let Some(through) = whole.filter(|&whole| is_newest && is_present && whole >= needed) {
            return Ok(CaughtUp { view, registration, through });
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
        if !is_present {
            shard.host().refresh(env).await?;
        }
        match view.rows(&ReadOptions::default(), deadline).await {
            // A rebuild has replaced it.
            Err(error) if error.code() == ErrorCode::CollectionNotFound => {
                shard.host().refresh(env).await?
            }
            Err(error) if env.uptime() < deadline => return Err(error),
            _ => {}
        }
    }
}

/// Fails unless the name that the view follows still points to `source`.
pub fn check_source(host: &Host, view: &ViewDefinition, source: CollectionId) -> Result<()> {
    match host.locate(&view.source)?.info.id == source {
        true => Ok(()),
        false => {
            Err(ErrorCode::Unavailable.with(format!("{} has just been repointed", view.source)))
        }
    }
}
