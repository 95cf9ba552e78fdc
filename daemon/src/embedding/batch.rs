//! Gives the operations of a write or of a load's chunk their vectors, and hands them to the engine.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_engine::{Collection, Columns, Snapshot, Ticket};
use esker_io::Net;
use esker_model::{
    ErrorCode, Indexes, LoadStatus, Op, ReadOptions, Result, Schema, Write, interrupt,
};
use esker_proto::{Command, Frame, Request};

use super::{
    computed::{Computed, amended},
    fill::start_fill,
    plan::{Amendment, plan},
};
use crate::core::Core;

/// Returns when the batch is admitted or refused. `frame` is the request that holds it.
pub async fn write<N: Net>(
    core: &Rc<Core<N>>,
    collection: &Collection<N>,
    (frame, batch): (Frame<'_>, Write<'_>),
    deadline: Duration,
) -> Result<Ticket> {
    // An embedder may be added while a write waits for its admission.
    let admit = async |batch: Write<'_>, planned: &Schema| {
        let ticket = collection.write(batch, deadline).await;
        if collection.embeds() && collection.schema().embed != planned.embed {
            start_fill(core, collection);
        }
        ticket
    };
    if !collection.embeds() {
        return admit(batch, &Schema::default()).await;
    }
    collection.check_writable()?;
    let (frame, mut computed, mut refused) = (Arc::from(frame.bytes()), Computed::default(), None);
    loop {
        let schema = collection.schema();
        let stored = stored(collection, deadline).await?;
        let amendments = plan_on_helper(collection, &frame, &schema, Some(stored)).await?;
        // If nothing that was read has changed, the conflict is with the writer's own condition.
        let guards = Vec::from_iter(amendments.iter().map(|it| it.guard));
        if let Some((ticket, _)) = refused.take_if(|(_, earlier)| *earlier == guards) {
            return Ok(ticket);
        }
        let bundles = computed.bundles(core, &schema, batch.ops, &amendments, deadline).await?;
        if collection.schema().embed != schema.embed {
            continue;
        }
        let ops = &amended(batch.ops, &amendments, &bundles);
        let ticket = admit(Write { ops, ..batch }, &schema).await?;
        let is_guarded = ticket.is_doomed() && guards.iter().any(Option::is_some);
        if !is_guarded
            || ticket.wait().await.err().map(|it| it.code()) != Some(ErrorCode::VersionConflict)
        {
            return Ok(ticket);
        }
        interrupt::check()?;
        if core.env.uptime() >= deadline {
            let why = "others kept changing a document whose text this write patches";
            return Err(ErrorCode::Backpressure.with(why));
        }
        refused = Some((ticket, guards));
    }
}

/// `frame` is the request that holds the chunk.
pub async fn add_chunk<N: Net>(
    core: &Core<N>,
    collection: &Rc<Collection<N>>,
    frame: Frame<'_>,
    (load, number, checksum, ops): (u64, u64, Option<u64>, &[Op<'_>]),
    deadline: Duration,
) -> Result<LoadStatus> {
    let loads = collection.loads();
    // The engine takes only the next chunk. Of any other, it needs just the checksum.
    if !collection.embeds() || loads.status(load)?.chunks != number {
        return loads.add(load, number, checksum, ops).await;
    }
    let schema = collection.schema();
    let stored = match collection.check_writable() {
        Ok(()) => Some(stored(collection, deadline).await?),
        Err(_) => replaced(core, collection, &schema, deadline).await,
    };
    let amendments = plan_on_helper(collection, &frame.bytes().into(), &schema, stored).await?;
    let bundles = Computed::default().bundles(core, &schema, ops, &amendments, deadline).await?;
    loads.add_amended(load, number, checksum, ops, &amended(ops, &amendments, &bundles)).await
}

async fn stored<N: Net>(collection: &Collection<N>, deadline: Duration) -> Result<Snapshot> {
    let strict = ReadOptions::default();
    Ok(collection
        .snapshot(strict.using(Indexes::NONE), None, deadline)
        .await?
        .reading(Columns::All))
}

/// The documents that a snapshot import is to replace, if their vectors are of the same making.
async fn replaced<N: Net>(
    core: &Core<N>,
    import: &Collection<N>,
    new: &Schema,
    deadline: Duration,
) -> Option<Snapshot> {
    let placement = core.shared.host.locate(&import.info().name.alias()).ok();
    let placement =
        placement.filter(|it| it.core == core.index && it.info.id != import.info().id)?;
    let collection = core.shard.open(&placement, deadline).await.ok()?;
    let old = collection.schema();
    let is_alike = |(name, embedding): (&String, _)| {
        old.embed.get(name) == Some(embedding) && old.find_vector(name) == new.find_vector(name)
    };
    new.embed.iter().all(is_alike).then_some(stored(&collection, deadline).await.ok()?)
}

async fn plan_on_helper<N: Net>(
    collection: &Collection<N>,
    frame: &Arc<[u8]>,
    schema: &Schema,
    stored: Option<Snapshot>,
) -> Result<Vec<Amendment>> {
    let (frame, schema) = (Arc::clone(frame), schema.clone());
    let work = move |_| {
        let frame = Frame::first(&frame)?.expect("it was a frame before");
        let (Command::Write { ops, .. } | Command::AddChunk { ops, .. }) =
            Request::decode(frame)?.command
        else {
            unreachable!("no other request has operations")
        };
        plan(&ops, &schema, stored.as_ref())
    };
    collection.read_on_helper(work).await
}
