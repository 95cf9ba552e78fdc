//! Requests that wait or work for long. Each gets a task, and its connection goes on.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_engine::{Collection, Past, Placement, Snapshot};
use esker_io::Net;
use esker_model::{
    CollectionId, CollectionName, Consistency, ErrorCode, ReadOptions, Result, Timestamp,
};
use esker_proto::{Command, Frame, Reply, Request};

use super::{outbox::Outbox, routes::Routes};
use crate::{answer, core::Core};

/// A collection that was evicted while its read waited for a turn has this long to open again.
const REOPENING: Duration = Duration::from_secs(10);

pub struct SlowRequest<N: Net> {
    core: Rc<Core<N>>,
    frame: Arc<[u8]>,
    placement: Placement,
    deadline: Duration,
    /// On a follower, the name that was asked for. Catching up may show it to have moved.
    name: Option<CollectionName>,
}

impl<N: Net> SlowRequest<N> {
    pub fn new(
        core: &Rc<Core<N>>,
        frame: Frame<'_>,
        collection: &Collection<N>,
        deadline: Duration,
    ) -> Self {
        let placement = Placement { info: collection.info().clone(), core: core.index };
        Self { core: Rc::clone(core), frame: frame.bytes().into(), placement, deadline, name: None }
    }

    pub fn named(mut self, routes: &Routes<N>) -> Self {
        if self.core.shared.host.follows() {
            self.name = routes.name(request(&self.frame).1.collection).ok();
        }
        self
    }

    pub async fn answer(mut self, outbox: &Outbox) -> Result<Vec<u8>> {
        loop {
            let reply = self.attempt(outbox).await;
            if reply.as_ref().is_err_and(answer::may_be_elsewhere)
                && let Some(keeper) = self.keeper_of_snapshot().await
            {
                (self.placement, self.name) = (keeper, None);
                return self.attempt(outbox).await;
            }
            let Some(name) = &self.name else { return reply };
            match self.core.shared.host.locate(name)? {
                now if now.info.id == self.placement.info.id => return reply,
                now if now.core == self.core.index => self.placement.info.id = now.info.id,
                _ => {
                    return Err(
                        ErrorCode::Unavailable.with(format!("{name} has just been made anew"))
                    );
                }
            }
        }
    }

    /// The replaced collection that has the read's snapshot under a pin, if one does.
    async fn keeper_of_snapshot(&self) -> Option<Placement> {
        let command = decode(&self.frame).1;
        let (options, token) = match &command {
            Command::History { query, read } => (read, query.continuation.as_deref()),
            command => answer::snapshot_choice(command)?,
        };
        self.core.shard.keeper_of_snapshot(&*self.open().await.ok()?, options, token).await
    }

    async fn attempt(&self, outbox: &Outbox) -> Result<Vec<u8>> {
        let ((id, command), mut reply) = (decode(&self.frame), Vec::new());
        let collection = match &command {
            Command::Flush => {
                let collection = self.open().await?;
                collection.flush().await?;
                collection
            }
            Command::Compact { horizon } => {
                let collection = self.open().await?;
                self.core.shard.views().settle(&collection).await;
                collection.compact(horizon.as_ref(), self.deadline).await?;
                collection
            }
            Command::PublishLoad { load, provenance } => {
                let provenance = provenance.as_deref().cloned().unwrap_or_default();
                let ack =
                    self.open().await?.loads().publish(*load, provenance, self.deadline).await?;
                Reply::Ack(ack).encode(id, &mut reply);
                return Ok(reply);
            }
            Command::BackUp { url, repair } => {
                let report = self
                    .core
                    .shard
                    .back_up(&self.placement, &url.parse()?, *repair, self.deadline)
                    .await?;
                Reply::encode_json(&report, id, &mut reply);
                return Ok(reply);
            }
            Command::ReconcileView { repair } => {
                let (views, name) = (self.core.shard.views(), &self.placement.info.name);
                Reply::encode_json(
                    &views.reconcile(name, *repair, self.deadline).await?,
                    id,
                    &mut reply,
                );
                return Ok(reply);
            }
            Command::History { .. } | Command::Changes(_) | Command::Diff(_) => {
                self.recall(command, outbox).await?.encode(id, &mut reply);
                return Ok(reply);
            }
            _ => return self.read(&command, outbox).await,
        };
        Reply::encode_json(&self.core.shard.status(&collection), id, &mut reply);
        Ok(reply)
    }

    /// The client decides how long the wait for room takes, so nothing is held across it.
    async fn read(&self, command: &Command<'_>, outbox: &Outbox) -> Result<Vec<u8>> {
        let caught_up =
            self.snapshot(command, None).await.map(|(it, at)| (it.info().id, at.at()))?;
        let _turn = outbox.helper_turn.lock().await;
        outbox.drained.wait_until(|| outbox.has_room()).await;

        let ((collection, snapshot), frame) =
            (self.snapshot(command, Some(caught_up)).await?, Arc::clone(&self.frame));
        let read = move |access| {
            let ((id, command), mut reply) = (decode(&frame), Vec::new());
            answer::read(&snapshot, &command, id, access, &mut reply).map(|()| reply)
        };
        collection.read(read).await
    }

    /// A follower that has `caught_up` for this read does not ask the store again.
    async fn snapshot(
        &self,
        command: &Command<'_>,
        caught_up: Option<(CollectionId, Timestamp)>,
    ) -> Result<(Rc<Collection<N>>, Snapshot)> {
        let (options, token) = answer::snapshot_choice(command).expect("all else is done in line");
        let options = match caught_up {
            Some((id, at))
                if id == self.placement.info.id
                    && self.name.is_some()
                    && options.as_of.is_none() =>
            {
                &ReadOptions {
                    consistency: Consistency::BestEffort,
                    at_least: Some(at.into()),
                    ..options.clone()
                }
            }
            _ => options,
        };
        self.core.shard.snapshot(&self.placement, options, token, self.deadline).await
    }

    async fn recall(&self, command: Command<'_>, outbox: &Outbox) -> Result<Reply<'static>> {
        let past =
            Past { shard: &self.core.shard, placement: &self.placement, deadline: self.deadline };
        if let Command::Changes(query) = &command {
            past.await_changes(query).await?;
        }
        let _turn = outbox.helper_turn.lock().await;
        outbox.drained.wait_until(|| outbox.has_room()).await;
        match command {
            Command::History { query, read } => {
                past.history(*query, &read).await.map(Reply::History)
            }
            Command::Changes(query) => past.changes(*query).await.map(Reply::Changes),
            Command::Diff(query) => past.diff(*query).await.map(Reply::Diff),
            _ => unreachable!("nothing else asks about the past"),
        }
    }

    async fn open(&self) -> Result<Rc<Collection<N>>> {
        self.core.shard.open(&self.placement, self.core.env.uptime() + REOPENING).await
    }
}

fn decode(bytes: &[u8]) -> (u32, Command<'_>) {
    let (id, request) = request(bytes);
    (id, request.command)
}

fn request(bytes: &[u8]) -> (u32, Request<'_>) {
    let frame = Frame::first(bytes).ok().flatten().expect("it was a frame before");
    (frame.id(), Request::decode(frame).expect("it was decoded before"))
}
