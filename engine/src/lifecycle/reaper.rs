//! Opens closed collections when they have something to drop, compacts them and closes them again.
//!
//! One that has nothing costs an entry in memory, and one read of its catalog after a start.

use std::{rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{CollectionInfo, Result, Timestamp};

use crate::{
    catalog::{Catalog, Revisit},
    shard::Shard,
};

const CHECK: Duration = Duration::from_secs(1);
/// How often to look for collections that this process has never opened.
const SURVEY: Duration = Duration::from_mins(1);
/// Between two collections.
const PAUSE: Duration = Duration::from_millis(5);
/// Visits to one collection take at most one part in this many of the time.
const REST: u32 = 50;
const RETRY_AFTER: Duration = Duration::from_mins(10);
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn run<E: Env>(shard: Rc<Shard<E>>) {
    let Shard { env, host, slots, .. } = &*shard;
    let mut next_survey = Duration::ZERO;
    loop {
        env.sleep(CHECK).await;
        if slots.check_running().is_err() {
            return;
        }
        if env.uptime() >= next_survey {
            survey(&shard).await;
            next_survey = env.uptime() + SURVEY;
        }
        for info in slots.agenda.due_by(env.wall_clock()) {
            // One that is open comes back on the agenda when it closes.
            slots.agenda.set(&info, Timestamp::MAX);
            if is_wanted(&shard) && !slots.has(info.id) && host.names.check_exists(&info).is_ok() {
                if let Err(error) = visit(&shard, &info).await {
                    tracing::debug!(collection = %info.name, %error, "cannot compact; will retry");
                    slots.agenda.set(&info, env.wall_clock().saturating_add(RETRY_AFTER));
                }
                env.sleep(PAUSE).await;
            }
        }
    }
}

fn is_wanted<E: Env>(Shard { host, slots, .. }: &Shard<E>) -> bool {
    host.config.merge.enabled && slots.check_running().and(host.check_writer()).is_ok()
}

/// Brings the agenda into line with the root.
async fn survey<E: Env>(shard: &Shard<E>) {
    let Shard { env, host, slots, core, .. } = shard;
    let named = host.names.collections_on(*core);
    slots.agenda.retain(|id| named.contains_key(&id));
    for (id, name) in named {
        let is_unknown = || is_wanted(shard) && !slots.agenda.has(id) && !slots.has(id);
        if !is_unknown() {
            continue;
        }
        // A collection that was closed has only its manifest there.
        let has_log = env.list_dir(&host.layout.wal(id)).await.is_ok_and(|files| files.len() > 1);
        let read = Catalog::read(&host.layout.collection(env, id), id).await;
        if let (true, Ok((_, catalog))) = (is_unknown(), read) {
            let due = Revisit::due(&catalog, has_log, Timestamp::MAX, env.wall_clock());
            slots.agenda.set(&CollectionInfo { name, id }, due);
        }
        env.sleep(PAUSE).await;
    }
}

async fn visit<E: Env>(shard: &Rc<Shard<E>>, info: &CollectionInfo) -> Result<()> {
    let (env, began) = (shard.env(), shard.env().uptime());
    let collection = shard.slots.open(info, began + PATIENCE).await?;
    let compacted = async {
        shard.views().settle(&collection).await;
        collection.compact(None, env.uptime() + PATIENCE).await?;
        collection.expirer().plan_revisit((env.uptime() - began) * REST).await
    };
    let compacted = compacted.await;
    // Left open, it would take the slot of a collection that is in use.
    drop(collection);
    shard.slots.evict(info.id).await;
    compacted
}
