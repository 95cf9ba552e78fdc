//! Answers a read of another core's collection on this one.

use std::{rc::Rc, sync::Arc};

use esker_engine::{Access, Stop, Visit};
use esker_io::Net;
use esker_model::Result;

use super::{
    outbox::Answer,
    router::{Call, Router},
    task::on_its_own,
};
use crate::answer::Query;

/// False if the owner must answer. It also words any refusal.
#[inline]
pub fn read<N: Net>(
    Router { core, outbox, binding, .. }: &Router<'_, N>,
    visit: &Rc<Visit>,
    call: Call<'_>,
    query: Query<'_>,
) -> Result<bool> {
    if query.needs_embedding() {
        return Ok(false);
    }
    let scope = binding.filter()?;
    let request = query.options().using(query.indexes(scope.is_some()));
    let Some(snapshot) = visit.try_snapshot(&core.shard, request, query.continuation()) else {
        return Ok(false);
    };
    let (snapshot, id) = (snapshot.reading(query.columns()).within(scope), call.frame.id());
    let at_once = || query.answer(&snapshot, id, Access::Core, &mut outbox.bytes());
    match visit.contain_now(&core.env, at_once)? {
        Ok(()) => return Ok(true),
        Err(Stop::Failed(_)) => return Ok(false),
        Err(Stop::NeedsHelper) => {}
    }
    // The snapshot is not held while the read waits for its turn.
    let Ok(turn) = Arc::clone(&outbox.helper_turn).try_lock_owned() else { return Ok(false) };
    let (promise, read) = (outbox.promise(id), on_its_own(call.frame.bytes().into(), snapshot));
    let (env, visit, timeout) = (core.env.clone(), Rc::clone(visit), call.timeout);
    core.env.spawn(async move {
        let work = Box::pin(visit.read_on_helper(&env, read));
        let answer = promise.outbox.for_at_most(&env, timeout, work).await;
        drop(turn);
        promise.keep(answer.map(Answer::Frame));
    });
    Ok(true)
}
