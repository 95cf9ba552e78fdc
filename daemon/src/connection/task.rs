//! Requests that wait or work for long. Each gets a task, and its connection goes on.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_engine::{Access, Collection, Past, Placement, Read, Snapshot};
use esker_io::Net;
use esker_model::{
    BackupOptions, ChangeQuery, CollectionId, CollectionName, Consistency, DiffQuery, Erase, Error,
    ErrorCode, Filter, HistoryQuery, Indexes, LogQuery, Moment, Provenance, ReadOptions, Result,
    Revert, StoreUrl, Timestamp, WriteId,
};
use esker_proto::{Command, Frame, Reply, Request};

use super::{
    outbox::{Answer, Outbox, Work},
    router::{Call, Router},
};
use crate::{answer::Query, core::Core, embedding};

/// A collection that was evicted while its read waited for a turn has this long to open again.
const REOPENING: Duration = Duration::from_secs(10);

/// It does not hold its collection, which may be evicted while it waits.
#[derive(Clone)]
pub struct Task<N: Net> {
    core: Rc<Core<N>>,
    outbox: Rc<Outbox>,
    id: u32,
    who: Arc<str>,
    /// The filter of the caller's token.
    scope: Option<Arc<Filter>>,
    placement: Placement,
    timeout: Duration,
    deadline: Duration,
    /// On a follower, the name that was asked for. Catching up may show it to have moved.
    name: Option<CollectionName>,
}

impl<N: Net> Task<N> {
    pub fn new(router: &Router<'_, N>, call: Call<'_>, collection: &Collection<N>) -> Result<Self> {
        let Router { core, outbox, .. } = *router;
        Ok(Self {
            scope: router.binding.filter()?,
            core: Rc::clone(core),
            outbox: Rc::clone(outbox),
            id: call.frame.id(),
            who: Arc::clone(&router.greeting.caller.name),
            placement: Placement { info: collection.info().clone(), core: core.index },
            timeout: call.timeout,
            deadline: call.deadline,
            name: core.shared.host.follows().then(|| router.name(call).ok()).flatten(),
        })
    }

    /// `work` starts again if the name turns out to have moved.
    pub fn spawn(mut self, work: impl AsyncFn(&Self) -> Result<Answer> + 'static) {
        let promise = self.outbox.promise(self.id);
        self.core.env.clone().spawn(async move {
            promise.keep(loop {
                let (Core { shard, env, .. }, id) = (&*self.core, self.placement.info.id);
                let answer =
                    self.outbox.while_wanted(env, Box::pin(shard.contain(id, work(&self)))).await;
                match self.follow_name() {
                    Ok(true) => {}
                    Ok(false) => break answer,
                    Err(error) => break Err(error),
                }
            });
        });
    }

    /// A read that has stopped on the core is not begun there again.
    pub fn read(self, frame: Frame<'_>, first: Access) {
        let frame: Arc<[u8]> = frame.bytes().into();
        self.spawn(async move |task| {
            let frame =
                embedding::embed_query(&task.core, &task.placement, &frame, task.deadline).await?;
            let (_, command) = decode(&frame);
            let query = Query::of(&command).expect("it was a read before");
            let answer = async |task: &Self| task.answer(query, &frame, first).await;
            task.wherever_kept(query.options(), query.continuation(), answer).await
        });
    }

    async fn answer(&self, query: Query<'_>, frame: &Arc<[u8]>, first: Access) -> Result<Answer> {
        let caught_up = self.snapshot(query, None).await.map(|(it, at)| (it.info().id, at.at()))?;
        let work = async {
            let (collection, snapshot) = self.snapshot(query, Some(caught_up)).await?;
            let snapshot = snapshot.reading(query.columns()).within(self.scope.clone());
            let read = on_its_own(Arc::clone(frame), snapshot);
            match first {
                Access::Core => collection.read(read).await,
                Access::Helper => collection.read_on_helper(read).await,
            }
        };
        self.in_its_turn(Box::pin(work)).await.map(Answer::Frame)
    }

    pub async fn history(&self, query: &HistoryQuery, read: &ReadOptions) -> Result<Answer> {
        if let Some(moment) = &read.as_of {
            self.open().await?.check_existed(moment)?;
        }
        let mut query = query.clone();
        query.scope.clone_from(&self.scope);
        let list = async |task: &Self| {
            task.in_its_turn(Box::pin(task.past().history(query.clone(), read))).await
        };
        let page = self.wherever_kept(read, query.continuation.as_deref(), list).await?;
        Ok(Answer::Reply(Reply::History(page)))
    }

    pub async fn changes(&self, query: &ChangeQuery) -> Result<Answer> {
        let mut query = query.clone();
        query.scope.clone_from(&self.scope);
        self.past().await_changes(&query).await?;
        let page = self.in_its_turn(Box::pin(self.past().changes(query.clone()))).await?;
        // Zero is the start of the feed. This comes last, since a replaced collection has a better
        // reason to refuse a position.
        if let (Some(after @ Moment::Timestamp(Timestamp(1..))), None) =
            (&query.after, &query.continuation)
        {
            self.open().await?.check_existed(after)?;
        }
        Ok(Answer::Reply(Reply::Changes(page)))
    }

    pub async fn diff(&self, query: &DiffQuery) -> Result<Answer> {
        for moment in [&query.from, &query.to] {
            self.open().await?.check_existed(moment)?;
        }
        let mut query = query.clone();
        query.scope.clone_from(&self.scope);
        let page = self.in_its_turn(Box::pin(self.past().diff(query))).await?;
        Ok(Answer::Reply(Reply::Diff(page)))
    }

    pub async fn log(&self, query: &LogQuery) -> Result<Answer> {
        Ok(Answer::json(&self.in_its_turn(Box::pin(self.past().log(query.clone()))).await?))
    }

    pub async fn revert(&self, request: &Revert, id: Option<WriteId>) -> Result<Answer> {
        let collection = self.open().await?;
        let report = collection.revert(request, &self.who, id, self.deadline).await?;
        if report.puts > 0 && !request.dry_run {
            embedding::refill(&self.core, &collection, self.deadline).await;
        }
        Ok(Answer::json(&report))
    }

    pub async fn erase(&self, request: &Erase, id: Option<WriteId>) -> Result<Answer> {
        let collection = self.open().await?;
        Ok(Answer::json(
            &self.core.shard.erase(&collection, request, (&self.who, id), self.deadline).await?,
        ))
    }

    pub async fn flush(&self) -> Result<Answer> {
        let collection = self.open().await?;
        collection.flush().await?;
        Ok(Answer::json(&self.core.status(&collection)))
    }

    pub async fn compact(&self, horizon: Option<&Moment>) -> Result<Answer> {
        let collection = self.open().await?;
        self.core.shard.views().settle(&collection).await;
        collection.compact(horizon, self.deadline).await?;
        Ok(Answer::json(&self.core.status(&collection)))
    }

    pub async fn publish(
        &self,
        load: u64,
        chunks: Option<u64>,
        provenance: Provenance,
    ) -> Result<Answer> {
        let collection = self.open().await?;
        chunks.iter().try_for_each(|&sent| collection.loads().check_whole(load, sent))?;
        let ack = collection.loads().publish(load, (provenance, &self.who), self.deadline).await?;
        // Its first chunks may be older than the embedder.
        embedding::start_fill(&self.core, &collection);
        Ok(Answer::Reply(Reply::Ack(ack)))
    }

    pub async fn back_up(&self, to: &StoreUrl, options: BackupOptions) -> Result<Answer> {
        let report = self.core.shard.back_up(&self.placement, to, options, self.deadline).await?;
        Ok(Answer::json(&report))
    }

    pub async fn reconcile(&self, repair: bool) -> Result<Answer> {
        let (views, name) = (self.core.shard.views(), &self.placement.info.name);
        Ok(Answer::json(&views.reconcile(name, repair, self.deadline).await?))
    }

    /// Tries `work` again on the replaced collection that has its snapshot under a pin, if one does.
    async fn wherever_kept<T>(
        &self,
        options: &ReadOptions,
        token: Option<&[u8]>,
        work: impl AsyncFn(&Self) -> Result<T>,
    ) -> Result<T> {
        let mut task = self.clone();
        loop {
            let outcome = work(&task).await;
            if outcome.as_ref().is_err_and(may_be_elsewhere)
                && task.placement.info.id == self.placement.info.id
                && let Ok(collection) = self.open().await
                && let Some(keeper) =
                    self.core.shard.keeper_of_snapshot(&collection, options, token).await
                && keeper.info.id != self.placement.info.id
            {
                (task.placement, task.name) = (keeper, None);
                continue;
            }
            return outcome;
        }
    }

    /// The client decides how long the wait for room takes. So no snapshot is held across it, and
    /// it does not count against the timeout.
    async fn in_its_turn<T>(&self, work: Work<'_, Result<T>>) -> Result<T> {
        let outbox = &self.outbox;
        let _turn = outbox.helper_turn.lock().await;
        outbox.drained.wait_until(|| outbox.has_room()).await;
        outbox.for_at_most(&self.core.env, self.timeout, work).await
    }

    /// A read that has `caught_up` does not wait again, for the store or for later commits.
    async fn snapshot(
        &self,
        query: Query<'_>,
        caught_up: Option<(CollectionId, Timestamp)>,
    ) -> Result<(Rc<Collection<N>>, Snapshot)> {
        let options = query.options();
        let options = match caught_up {
            Some((id, at))
                if id == self.placement.info.id
                    && (self.name.is_some()
                        || query.indexes(self.scope.is_some()) != Indexes::NONE)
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
        let request = options.using(query.indexes(self.scope.is_some()));
        self.core
            .shard
            .snapshot(&self.placement, request, query.continuation(), self.deadline)
            .await
    }

    /// Whether the name now stands for another collection.
    fn follow_name(&mut self) -> Result<bool> {
        let Some(name) = &self.name else { return Ok(false) };
        let now = self.core.shared.host.locate(name)?;
        if now.info.id != self.placement.info.id && now.core != self.core.index {
            return Err(ErrorCode::Unavailable.with(format!("{name} has just been made anew")));
        }
        Ok(std::mem::replace(&mut self.placement.info.id, now.info.id) != now.info.id)
    }

    fn past(&self) -> Past<'_, N> {
        Past { shard: &self.core.shard, placement: &self.placement, deadline: self.deadline }
    }

    async fn open(&self) -> Result<Rc<Collection<N>>> {
        self.core.shard.open(&self.placement, self.core.env.uptime() + REOPENING).await
    }
}

/// Whether a read may have been refused because its snapshot is that of an inherited pin.
pub fn may_be_elsewhere(refusal: &Error) -> bool {
    use ErrorCode::{InvalidToken, NotFound, SnapshotTooOld};
    matches!(refusal.code(), NotFound | InvalidToken | SnapshotTooOld)
}

/// A read that borrows nothing, and gives its whole reply.
pub fn on_its_own(frame: Arc<[u8]>, snapshot: Snapshot) -> impl Fn(Access) -> Read<Vec<u8>> + Send {
    move |access| {
        let ((id, command), mut reply) = (decode(&frame), Vec::new());
        let query = Query::of(&command).expect("it was a read before");
        query.answer(&snapshot, id, access, &mut reply).map(|()| reply)
    }
}

fn decode(bytes: &[u8]) -> (u32, Command<'_>) {
    let frame = Frame::first(bytes).ok().flatten().expect("it was a frame before");
    (frame.id(), Request::decode(frame).expect("it was decoded before").command)
}
