//! A core's periodic work.

use std::{rc::Rc, time::Duration};

use esker_io::Env;

use super::reaper;
use crate::{backoff::backoff, host::Placement, shard::Shard};

const TICK: Duration = Duration::from_millis(100);
/// Checking pages again is costly, so evictions by the kernel are looked for less often.
const TICKS_A_FAULT_CHECK: u64 = 10;
const TICKS_AN_IMPORT_CHECK: u64 = 100;

pub async fn run<E: Env>(shard: Rc<Shard<E>>) {
    let Shard { env, host, disk, slots, .. } = &*shard;
    env.spawn(settle_names(Rc::clone(&shard)));
    env.spawn(complete_erasures(Rc::clone(&shard)));
    env.spawn(reaper::run(Rc::clone(&shard)));
    let mut faults = env.major_faults();
    for tick in 0.. {
        env.sleep(TICK).await;
        if slots.check_running().is_err() {
            return;
        }
        let faults_before = faults;
        if tick % TICKS_AN_IMPORT_CHECK == 0 && host.check_writer().is_ok() {
            drop_abandoned_imports(&shard);
        }
        if tick % TICKS_A_FAULT_CHECK == 0 {
            faults = env.major_faults();
        }
        host.names.take_unattended(shard.core).iter().for_each(|name| shard.views().attend(name));
        slots.tick(faults != faults_before);
        if disk.is_stale() {
            // A writer that needs the answer asks for itself, and hears of any error.
            let _ = disk.measure().await;
        }
    }
}

/// Undoes a repoint or a creation of unknown outcome, and completes such a drop.
async fn settle_names<E: Env>(shard: Rc<Shard<E>>) {
    let mut failures = 0;
    while shard.core == 0 && shard.check_running().is_ok() {
        let has_work = shard.host.names.has_unsettled() && shard.host.check_writer().is_ok();
        let has_failed = has_work && shard.registrar().await.settle().await.is_err();
        failures = if has_failed { failures + 1 } else { 0 };
        shard.env.sleep(TICK.max(backoff(failures))).await;
    }
}

/// Those that a crash or a deadline has cut short.
async fn complete_erasures<E: Env>(shard: Rc<Shard<E>>) {
    const PAUSE: Duration = Duration::from_secs(1);
    const PATIENCE: Duration = Duration::from_secs(30);
    loop {
        shard.env.sleep(PAUSE).await;
        if shard.check_running().and(shard.host.check_writer()).is_err() {
            return;
        }
        for name in shard.host.names.erasing_on(shard.core) {
            if let Err(error) = shard.complete_erasure(&name, shard.env.uptime() + PATIENCE).await {
                tracing::warn!(collection = %name, %error, "an erasure is not done yet");
            }
        }
    }
}

/// One that is open has had a request lately.
fn drop_abandoned_imports<E: Env>(shard: &Rc<Shard<E>>) {
    let Shard { env, host, slots, core, .. } = &**shard;
    let limit = env.wall_clock().saturating_sub(host.config.loads.import_timeout);
    for info in host.names.imports_before(*core, limit).into_iter().filter(|it| !slots.has(it.id)) {
        let (shard, placement) = (Rc::clone(shard), Placement { info, core: *core });
        env.spawn(async move {
            let (collection, outcome) =
                (&placement.info.name, shard.drop_collection(&placement).await);
            tracing::warn!(%collection, ?outcome, "dropping an abandoned import");
        });
    }
}
