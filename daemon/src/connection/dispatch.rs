//! Takes one request to where it is answered: here and now, by a commit, by a task, or on another
//! core.

use std::{collections::BTreeMap, rc::Rc, sync::Arc, time::Duration};

use esker_engine::{Access, Collection, Stop, Ticket};
use esker_io::Net;
use esker_model::{CollectionId, CollectionName, ErrorCode, Restore, Result, Timestamp, Write};
use esker_nrt::Charge;
use esker_proto::{Command, Frame, Reply, Request};
use futures_lite::future::yield_now;

use super::{
    Greeting,
    links::Links,
    lookahead::Lookahead,
    outbox::Outbox,
    routes::{Route, Routes},
    slow::SlowRequest,
};
use crate::{answer, core::Core, pipe::pipe, shared::Mail};

/// With this many collections written to, those that have been dropped are forgotten.
const FIRST_PRUNING: usize = 1024;
/// Other tasks of the core get a turn after this many gets, or the like.
const WORK_A_TURN: u32 = 128;
const SCAN_WORK: u32 = 64;

pub struct Dispatcher<'a, N: Net> {
    core: &'a Rc<Core<N>>,
    outbox: &'a Rc<Outbox>,
    links: &'a Links,
    greeting: Greeting,
    permit: &'a Arc<Charge>,
    routes: Routes<N>,
    lookahead: Lookahead,
    /// The latest write that each collection admitted from this connection.
    last_writes: BTreeMap<CollectionId, (u32, Ticket)>,
    next_pruning: usize,
    /// What the connection has done since other tasks had a turn, counted in gets.
    work: u32,
}

impl<'a, N: Net> Dispatcher<'a, N> {
    pub fn new(
        core: &'a Rc<Core<N>>,
        outbox: &'a Rc<Outbox>,
        links: &'a Links,
        greeting: Greeting,
        permit: &'a Arc<Charge>,
    ) -> Self {
        let (routes, last_writes) = (Routes::new(greeting.collection.clone()), BTreeMap::new());
        Self {
            core,
            outbox,
            links,
            greeting,
            permit,
            routes,
            lookahead: Lookahead::default(),
            last_writes,
            next_pruning: FIRST_PRUNING,
            work: 0,
        }
    }

    #[inline]
    pub fn look_ahead(&mut self, unread: &[u8]) {
        self.lookahead.advance(self.core, &self.routes, unread);
    }

    /// Returns when the connection's next request may be taken.
    #[inline]
    pub async fn dispatch(&mut self, frame: Frame<'_>, arrived: Duration) {
        if let Err(error) = self.route(frame, arrived).await {
            self.outbox.reply(frame.id(), &Reply::Error(error));
        }
        self.work += 1;
        if self.work >= WORK_A_TURN {
            self.work = 0;
            yield_now().await;
        }
    }

    /// The rare paths are boxed, which keeps every connection's task small.
    #[inline]
    async fn route(&mut self, frame: Frame<'_>, arrived: Duration) -> Result<()> {
        let request = Request::decode(frame)?;
        let timeout = request.timeout.unwrap_or(self.core.config().net.default_timeout);
        let deadline = arrived.saturating_add(timeout);
        if is_for_the_daemon(&request) {
            return Box::pin(self.ask_daemon(frame, &request, deadline)).await;
        }
        let route = match self.routes.recall(self.core, request.collection) {
            Some(route) => route,
            None => Box::pin(self.routes.find(self.core, request.collection, deadline)).await?,
        };
        let collection = match route {
            Route::Here(collection) => collection,
            Route::Away { core } => {
                self.forward(core, frame);
                return Ok(());
            }
        };

        if let Some(moment) = answer::exact_moment(&request.command) {
            collection.check_existed(moment)?;
        }
        if let Some((options, token)) = answer::snapshot_choice(&request.command) {
            if !matches!(request.command, Command::Get { .. }) {
                self.work += SCAN_WORK;
            }
            let snapshot = match collection.try_snapshot(options, token) {
                Err(refusal) if answer::may_be_elsewhere(&refusal) => None,
                snapshot => snapshot?,
            };
            let answered = snapshot.ok_or(Stop::NeedsHelper).and_then(|at| {
                answer::read(
                    &at,
                    &request.command,
                    frame.id(),
                    Access::Core,
                    &mut self.outbox.bytes(),
                )
            });
            match answered {
                Ok(()) => {}
                Err(Stop::NeedsHelper) => self.put_off(frame, &collection, deadline),
                Err(Stop::Failed(error)) => return Err(error),
            }
        } else if let Command::Write { ops, provenance, after, until_visible } = &request.command {
            let batch = Write { ops, provenance: provenance.as_deref() };
            let ticket = self.write(frame.id(), &collection, batch, *after, deadline).await?;
            if *until_visible {
                self.acknowledge_when(
                    frame.id(),
                    ticket.clone(),
                    collection.visible(ticket, deadline),
                );
            } else {
                self.outbox.acknowledge(frame.id(), ticket);
            }
        } else {
            Box::pin(self.administer(frame, request.command, &collection, deadline)).await?;
        }
        Ok(())
    }

    #[inline]
    async fn write(
        &mut self,
        id: u32,
        collection: &Collection<N>,
        batch: Write<'_>,
        after: Option<u32>,
        deadline: Duration,
    ) -> Result<Ticket> {
        let collection_id = collection.info().id;
        if let Some(after) = after {
            let last = self.last_writes.get(&collection_id);
            if !last.is_some_and(|(id, ticket)| *id == after && !ticket.is_doomed()) {
                return Err(ErrorCode::PredecessorFailed
                    .with(format!("request {after}, which this write follows, did not commit")));
            }
        }
        let ticket = match collection.try_write(batch)? {
            Some(ticket) => ticket,
            None => Box::pin(collection.write(batch, deadline)).await?,
        };
        if !ticket.is_doomed() {
            self.last_writes.insert(collection_id, (id, ticket.clone()));
        }
        if self.last_writes.len() >= self.next_pruning {
            let live = self.core.shared.host.list().into_iter().map(|info| info.id);
            self.last_writes = live.filter_map(|id| self.last_writes.remove_entry(&id)).collect();
            self.next_pruning = FIRST_PRUNING.max(2 * self.last_writes.len());
        }
        Ok(ticket)
    }

    fn acknowledge_when(
        &self,
        id: u32,
        ticket: Ticket,
        commit: impl Future<Output = Result<Timestamp>> + 'static,
    ) {
        let promise = self.outbox.promise(id);
        self.core.env.spawn(async move {
            promise.keep(commit.await.map(|commit_ts| {
                let mut reply = Vec::new();
                Reply::Ack(ticket.ack(commit_ts)).encode(id, &mut reply);
                reply
            }));
        });
    }

    /// Changes are made in line, so that the requests behind them see them.
    async fn administer(
        &self,
        frame: Frame<'_>,
        command: Command<'_>,
        collection: &Collection<N>,
        deadline: Duration,
    ) -> Result<()> {
        let (id, outbox) = (frame.id(), self.outbox);
        match command {
            Command::Status => {
                let status = self.greeting.caller.redact(self.core.shard.status(collection));
                outbox.report(id, &status);
            }
            Command::ListPins => {
                self.core.shared.host.refresh(&self.core.env).await?;
                outbox.report(id, &self.core.shard.pins(collection).await)
            }
            Command::Alter(options) => {
                self.core.shard.views().settle(collection).await;
                collection.alter(&options).await?;
                outbox.report(id, &self.core.shard.status(collection));
            }
            Command::AddPin { name, at } => {
                if self.core.shard.keeper_of_pin(collection, name).await.is_some() {
                    return Err(ErrorCode::AlreadyExists.with(format!("pin {name:?} exists")));
                }
                let pin = collection.add_pin(name, at, deadline).await?;
                outbox.report(id, &pin);
            }
            Command::DropPin { name } => {
                let keeper = self.core.shard.keeper_of_pin(collection, name).await;
                keeper.as_deref().unwrap_or(collection).drop_pin(name).await?;
                outbox.reply(id, &Reply::Done);
            }
            Command::BeginLoad => outbox.report(id, &collection.loads().begin()?),
            Command::LoadStatus { load } => outbox.report(id, &collection.loads().status(load)?),
            Command::AddChunk { load, number, checksum, ops } => {
                outbox.report(id, &collection.loads().add(load, number, checksum, &ops).await?);
            }
            Command::AbortLoad { load } => {
                collection.loads().abort(load).await?;
                outbox.reply(id, &Reply::Done);
            }
            _ => self.put_off(frame, collection, deadline),
        }
        Ok(())
    }

    async fn ask_daemon(
        &self,
        frame: Frame<'_>,
        request: &Request<'_>,
        deadline: Duration,
    ) -> Result<()> {
        let (id, core, outbox) = (frame.id(), self.core, self.outbox);
        let name = || self.routes.name(request.collection);
        if matches!(request.command, Command::List | Command::ListViews | Command::ShowAlias) {
            core.shared.host.refresh(&core.env).await?;
        }
        match &request.command {
            Command::Ping => outbox.reply(id, &Reply::Done),
            Command::Report => {
                let report = crate::monitor::report(&core.shared, |it| core.env.sleep(it)).await;
                outbox.report(id, &report);
            }
            Command::List => outbox.report(id, &core.shared.host.list()),
            Command::Status => outbox.report(id, &core.shared.status()),
            Command::Create(options) => {
                let info = core.shard.create(name()?, options).await?;
                outbox.report(id, &info);
            }
            Command::ShowAlias => outbox.report(id, &core.shared.host.alias(&name()?)?),
            Command::ListViews => outbox.report(id, &core.shared.host.list_views()),
            command if changes_a_name(command) => {
                let placed = match command {
                    Command::CreateView(Some(view)) => view.source.clone(),
                    _ => name()?,
                };
                match core.shared.host.core_of(&placed) {
                    Some(owner) if owner != core.index => {
                        // The requests behind it must find the name changed.
                        self.forward(owner, frame);
                        self.links.finish(owner);
                        outbox.drained.wait_until(|| !self.links.reaches(owner)).await;
                    }
                    _ => self.change_name(id, &name()?, command, deadline).await?,
                }
            }
            _ => return Err(ErrorCode::InvalidArgument.with("a connection says hello only once")),
        }
        Ok(())
    }

    /// On the name's own core, if it has one.
    async fn change_name(
        &self,
        id: u32,
        name: &CollectionName,
        command: &Command<'_>,
        deadline: Duration,
    ) -> Result<()> {
        let (shard, outbox) = (&self.core.shard, self.outbox);
        match command {
            Command::BeginImport { options, label } => {
                let options = shard.inherit(name, options).await?;
                outbox.report(id, &shard.begin_import(name, &options, *label).await?)
            }
            &Command::Restore { url, original, ref at, unannounced } => {
                let (from, original) = (url.parse()?, original.map(str::parse).transpose()?);
                let restore = Restore { from, original, at: at.clone(), unannounced };
                outbox.report(id, &shard.restore(name, &restore).await?)
            }
            &Command::SetAlias { id: to, allow_empty } => {
                if !allow_empty {
                    shard.refuse_empty_import(name, to, deadline).await?;
                }
                outbox.report(id, &shard.repoint(name, to).await?)
            }
            Command::CreateView(Some(view)) => {
                outbox.report(id, &shard.views().create(name, view, deadline).await?)
            }
            Command::CreateView(None) => {
                return Err(ErrorCode::InvalidArgument.with("a view needs a definition"));
            }
            Command::RebuildView => {
                outbox.report(id, &shard.views().rebuild(name, deadline).await?)
            }
            _ => {
                shard.drop_named(name).await?;
                outbox.reply(id, &Reply::Done);
            }
        }
        Ok(())
    }

    fn put_off(&self, frame: Frame<'_>, collection: &Collection<N>, deadline: Duration) {
        let request = SlowRequest::new(self.core, frame, collection, deadline).named(&self.routes);
        let promise = self.outbox.promise(frame.id());
        self.core.env.spawn(async move {
            let reply = request.answer(&promise.outbox).await;
            promise.keep(reply);
        });
    }

    fn forward(&self, core: usize, frame: Frame<'_>) {
        self.links.forward(core, frame, || {
            let (near, end) = pipe();
            let (greeting, permit) = (self.greeting.clone(), Arc::clone(self.permit));
            self.core.shared.mailboxes[core].post(Mail::Pipe { end, greeting, permit });
            near
        });
    }
}

/// Whether the request needs no open collection.
#[inline]
fn is_for_the_daemon(request: &Request<'_>) -> bool {
    match request.command {
        Command::Hello { .. }
        | Command::Ping
        | Command::Report
        | Command::List
        | Command::Create(_)
        | Command::ListViews
        | Command::ShowAlias => true,
        Command::Status => request.collection.is_none(),
        ref command => changes_a_name(command),
    }
}

#[inline]
fn changes_a_name(command: &Command<'_>) -> bool {
    use Command::{BeginImport, CreateView, Drop, RebuildView, Restore, SetAlias};
    matches!(
        command,
        Drop | BeginImport { .. } | SetAlias { .. } | CreateView(_) | RebuildView | Restore { .. }
    )
}
