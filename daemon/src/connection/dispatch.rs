//! Takes a connection's requests in order. Reads and writes of documents are answered from here.

use std::{collections::BTreeMap, time::Duration};

use esker_engine::{Access, Collection, Stop, Ticket};
use esker_io::Net;
use esker_model::{CollectionId, ErrorCode, Op, Result, Write};
use esker_proto::{Command, Frame, Reply, Request};
use futures_lite::future::yield_now;

use super::{
    admin::Admin,
    lookahead::Lookahead,
    outbox::Answer,
    router::{Call, Router},
    routes::Route,
    task::{Task, may_be_elsewhere},
    visit,
};
use crate::{answer::Query, embedding, seat::Seat};

/// With this many collections written to, those that have been dropped are forgotten.
const FIRST_PRUNING: usize = 1024;
/// Other tasks of the core get a turn after this many gets, or the like.
const WORK_A_TURN: u32 = 128;
const SCAN_WORK: u32 = 64;

pub struct Dispatcher<'a, N: Net> {
    router: Router<'a, N>,
    admin: Admin<N>,
    lookahead: Lookahead,
    /// The latest write that each collection admitted from this connection.
    last_writes: BTreeMap<CollectionId, (u32, Ticket)>,
    next_pruning: usize,
    /// What the connection has done since other tasks had a turn, counted in gets.
    work: u32,
}

impl<'a, N: Net> Dispatcher<'a, N> {
    pub fn new(router: Router<'a, N>) -> Self {
        Self {
            router,
            admin: Admin::default(),
            lookahead: Lookahead::default(),
            last_writes: BTreeMap::new(),
            next_pruning: FIRST_PRUNING,
            work: 0,
        }
    }

    #[inline]
    pub fn look_ahead(&mut self, unread: &[u8]) {
        self.lookahead.advance(self.router.core, &self.router.routes, unread);
    }

    /// Returns when the connection's next request may be taken.
    #[inline]
    pub async fn dispatch(&mut self, frame: Frame<'_>, arrived: Duration, seat: &mut Seat) {
        if let Err(error) = self.take(frame, arrived, seat).await {
            self.router.outbox.reply(frame.id(), &Reply::Error(error));
        }
        self.work += 1;
        if self.work >= WORK_A_TURN {
            self.work = 0;
            yield_now().await;
        }
    }

    /// The rare paths are boxed, which keeps every connection's task small.
    #[inline]
    async fn take(&mut self, frame: Frame<'_>, arrived: Duration, seat: &mut Seat) -> Result<()> {
        let Request { collection, timeout, command } = Request::decode(frame)?;
        let timeout = timeout.unwrap_or(self.router.core.config().net.default_timeout);
        let call = Call { frame, collection, timeout, deadline: arrived.saturating_add(timeout) };
        if let Some(query) = Query::of(&command) {
            self.work += if matches!(query, Query::Get { .. }) { 0 } else { SCAN_WORK };
            let has_snapshot = match self.router.route(call).await? {
                Route::Here(collection) => self.read(call, &collection, query)?,
                Route::Away { core, visit } => {
                    let has_snapshot =
                        seat.only_reads() && visit::read(&self.router, &visit, call, query)?;
                    if !has_snapshot {
                        self.router.forward(core, frame);
                    }
                    has_snapshot
                }
            };
            // A move waits for all replies, and this one may wait for the connection's own next write.
            if !has_snapshot
                && (query.options().as_of.is_some() || query.options().at_least.is_some())
            {
                *seat = Seat::Settled;
            }
            return Ok(());
        }
        if let Command::Write { ops, provenance, after, until_visible } = &command {
            let Some(collection) = self.router.collection(call).await? else { return Ok(()) };
            let batch = Write::new(ops, provenance.as_deref());
            let ticket = self.write(call, &collection, batch, *after).await?;
            self.acknowledge(call, &collection, ticket, *until_visible);
            return Ok(());
        }
        Box::pin(self.admin.take(&mut self.router, call, command)).await
    }

    /// False if it has to wait for its snapshot.
    #[inline]
    fn read(&self, call: Call<'_>, collection: &Collection<N>, query: Query<'_>) -> Result<bool> {
        query.options().as_of.iter().try_for_each(|moment| collection.check_existed(moment))?;
        let Router { core, outbox, .. } = &self.router;
        if query.needs_embedding() {
            Task::new(&self.router, call, collection)?.read(call.frame, Access::Core);
            return Ok(false);
        }
        let scope = self.router.binding.filter()?;
        // Gives where a task must begin the read, unless it has been answered.
        let at_once = || {
            let (request, token) =
                (query.options().using(query.indexes(scope.is_some())), query.continuation());
            let snapshot = match core.shard.try_snapshot(collection, request, token) {
                Err(refusal) if may_be_elsewhere(&refusal) => None,
                snapshot => snapshot?,
            };
            let Some(snapshot) = snapshot else { return Ok(Some(Access::Core)) };
            let snapshot = snapshot.reading(query.columns()).within(scope.clone());
            match query.answer(&snapshot, call.frame.id(), Access::Core, &mut outbox.bytes()) {
                Ok(()) => Ok(None),
                Err(Stop::NeedsHelper) => Ok(Some(Access::Helper)),
                Err(Stop::Failed(error)) => Err(error),
            }
        };
        let Some(first) = collection.contain_now(at_once)?? else { return Ok(true) };
        Task::new(&self.router, call, collection)?.read(call.frame, first);
        Ok(first == Access::Helper)
    }

    #[inline]
    async fn write(
        &mut self,
        call: Call<'_>,
        collection: &Collection<N>,
        batch: Write<'_>,
        after: Option<u32>,
    ) -> Result<Ticket> {
        let (Router { core, outbox, .. }, collection_id) = (&self.router, collection.info().id);
        let batch = Write { who: &self.router.greeting.caller.name, ..batch };
        if let Some(after) = after {
            let last = self.last_writes.get(&collection_id);
            if !last.is_some_and(|(id, ticket)| *id == after && !ticket.is_doomed()) {
                return Err(ErrorCode::PredecessorFailed
                    .with(format!("request {after}, which this write follows, did not commit")));
            }
        }
        let is_erasure = batch.ops.first().is_some_and(Op::is_erasure);
        let ticket = match if is_erasure || collection.embeds() {
            None
        } else {
            collection.try_write(batch)?
        } {
            None if is_erasure => {
                // The connection waits, so that its later writes come after the erasure.
                let erased = Box::pin(core.shard.erase_batch(collection, batch, call.deadline));
                Box::pin(outbox.while_wanted(&core.env, erased)).await?
            }
            Some(ticket) => ticket,
            None => {
                // In a pipeline, the time that the writes before it have taken does not count.
                let deadline = match after {
                    Some(_) if collection.embeds() => {
                        core.env.uptime().saturating_add(call.timeout)
                    }
                    _ => call.deadline,
                };
                let admission =
                    Box::pin(embedding::write(core, collection, (call.frame, batch), deadline));
                Box::pin(outbox.for_at_most(&core.env, call.timeout, admission)).await?
            }
        };
        if !ticket.is_doomed() {
            self.last_writes.insert(collection_id, (call.frame.id(), ticket.clone()));
        }
        if self.last_writes.len() >= self.next_pruning {
            let live = core.shared.host.list().into_iter().map(|info| info.id);
            self.last_writes = live.filter_map(|id| self.last_writes.remove_entry(&id)).collect();
            self.next_pruning = FIRST_PRUNING.max(2 * self.last_writes.len());
        }
        Ok(ticket)
    }

    #[inline]
    fn acknowledge(
        &self,
        call: Call<'_>,
        collection: &Collection<N>,
        ticket: Ticket,
        until_visible: bool,
    ) {
        let (Router { core, outbox, .. }, id) = (&self.router, call.frame.id());
        if !until_visible {
            return outbox.acknowledge(id, ticket);
        }
        let (promise, visible) =
            (outbox.promise(id), collection.visible(ticket.clone(), call.deadline));
        core.env.spawn(async move {
            promise.keep(visible.await.map(|at| Answer::Reply(Reply::Ack(ticket.ack(at)))));
        });
    }
}
