//! Where every request runs that is neither a read nor a write of documents, and what it calls.
//!
//! Changes are made in line, so that the requests behind them see them. What may take long gets a
//! [`Task`].

#![deny(clippy::wildcard_enum_match_arm)]

use std::rc::Rc;

use esker_engine::{Collection, Hold};
use esker_io::Net;
use esker_model::{CollectionName, Consistency, ErrorCode, Restore, Result, StoreUrl, limits};
use esker_proto::{Command, Reply};

use super::{
    outbox::Answer,
    router::{Call, Router},
    task::Task,
};
use crate::{embedding, monitor};

/// `None` if the answer comes from a task or from another core.
type Outcome = Result<Option<Answer>>;

pub struct Admin<N: Net> {
    /// The snapshots that the connection keeps readable.
    holds: Vec<Hold<N>>,
}

impl<N: Net> Default for Admin<N> {
    fn default() -> Self {
        Self { holds: Vec::new() }
    }
}

impl<N: Net> Admin<N> {
    pub async fn take(
        &mut self,
        router: &mut Router<'_, N>,
        call: Call<'_>,
        command: Command<'_>,
    ) -> Result<()> {
        let (core, outbox) = (router.core, router.outbox);
        let answered = Box::pin(self.answer(Placer { router, call }, command));
        if let Some(answer) = outbox.while_wanted(&core.env, answered).await? {
            answer.encode(call.frame.id(), &mut outbox.bytes());
        }
        Ok(())
    }

    async fn answer(&mut self, mut at: Placer<'_, '_, N>, command: Command<'_>) -> Outcome {
        let (core, call) = (at.router.core, at.call);
        let (host, shard, env, deadline) =
            (&core.shared.host, &core.shard, &core.env, call.deadline);
        match command {
            Command::Get { .. }
            | Command::Scan { .. }
            | Command::Count { .. }
            | Command::Write { .. } => unreachable!("the dispatcher answers these"),

            // On any core.
            Command::Hello { .. } => {
                Err(ErrorCode::InvalidArgument.with("a connection says hello only once"))
            }
            Command::Ping => done(()),
            Command::Report => json(monitor::report(&core.shared, |it| env.sleep(it)).await),
            Command::Status if call.collection.is_none() => json(core.shared.status()),
            Command::List => host.refresh(env).await.and_then(|()| json(host.list())),
            Command::ListViews => host.refresh(env).await.and_then(|()| json(host.list_views())),
            Command::ShowAlias => {
                host.refresh(env).await?;
                json(host.alias(&at.router.name(call)?)?)
            }
            Command::ListBackups { url } => {
                json(host.list_backups(env, &url.parse()?, &at.router.name(call)?).await?)
            }
            Command::Create(mut options) => {
                core.shared.embedders.bind(&mut options.embed)?;
                host.confirm_lease(env, deadline).await?;
                json(shard.create(at.router.name(call)?, &options).await?)
            }

            // On the core of the name.
            Command::Drop => {
                let Some(name) = at.name().await? else { return Ok(None) };
                done(shard.drop_named(&name).await?)
            }
            Command::BeginImport { options, label } => {
                let Some(name) = at.name().await? else { return Ok(None) };
                let mut options = shard.inherit(&name, &options).await?;
                core.shared.embedders.bind(&mut options.embed)?;
                json(shard.begin_import(&name, &options, label).await?)
            }
            Command::SetAlias { id, allow_empty } => {
                let Some(name) = at.name().await? else { return Ok(None) };
                if !allow_empty {
                    shard.refuse_empty_import(&name, id, deadline).await?;
                }
                json(shard.repoint(&name, id).await?)
            }
            Command::Restore { url, original, backup, at: moment, unannounced } => {
                let (from, original) = (url.parse()?, original.map(str::parse).transpose()?);
                let restore = Restore { from, original, backup, at: moment, unannounced };
                let Some(name) = at.name().await? else { return Ok(None) };
                json(shard.restore(&name, &restore).await?)
            }
            Command::CreateView(None) => {
                Err(ErrorCode::InvalidArgument.with("a view needs a definition"))
            }
            Command::CreateView(Some(view)) => {
                let Some(name) = at.name_beside(&view.source).await? else { return Ok(None) };
                json(shard.views().create(&name, &view, deadline).await?)
            }
            Command::RebuildView => {
                let Some(name) = at.name().await? else { return Ok(None) };
                json(shard.views().rebuild(&name, deadline).await?)
            }

            // On the core of the collection, in line.
            Command::Status => {
                let caller = std::sync::Arc::clone(&at.router.greeting.caller);
                at.in_line(async |it| json(caller.redact(core.status(it)))).await
            }
            Command::ListPins => {
                host.refresh(env).await?;
                at.in_line(async |it| json(shard.pins(it).await)).await
            }
            Command::Alter(mut options) => {
                core.shared.embedders.bind(&mut options.embed)?;
                let alter = async |it: &Rc<Collection<N>>| {
                    host.confirm_lease(env, deadline).await?;
                    shard.views().settle(it).await;
                    shard.alter(it, &options, deadline).await?;
                    if !options.embed.is_empty() {
                        embedding::start_fill(core, it);
                    }
                    json(core.status(it))
                };
                at.in_line(alter).await
            }
            Command::Branch { name, at: moment } => {
                let branch = async |it: &Rc<Collection<N>>| {
                    host.confirm_lease(env, deadline).await?;
                    json(shard.branch(it, &name.parse()?, moment, deadline).await?)
                };
                at.in_line(branch).await
            }
            Command::AddPin { name, at: moment } => {
                let add = async |it: &Rc<Collection<N>>| {
                    moment.iter().try_for_each(|moment| it.check_existed(moment))?;
                    if shard.keeper_of_pin(it, name).await.is_some() {
                        return Err(ErrorCode::AlreadyExists.with(format!("pin {name:?} exists")));
                    }
                    json(it.add_pin(name, moment, deadline).await?)
                };
                at.in_line(add).await
            }
            Command::DropPin { name } => {
                let drop = async |it: &Rc<Collection<N>>| {
                    let keeper = shard.keeper_of_pin(it, name).await;
                    done(keeper.as_ref().unwrap_or(it).drop_pin(name).await?)
                };
                at.in_line(drop).await
            }
            Command::Hold { read } => {
                // The reads that follow will find the name where the store has it now.
                if host.follows() && read.consistency == Consistency::Strict {
                    host.refresh(env).await?;
                }
                let hold = async |it: &Rc<Collection<N>>| {
                    limits::check("held snapshots", self.holds.len() + 1, limits::MAX_HOLDS)?;
                    let hold = self.holds.push_mut(shard.hold(it, &read, deadline).await?);
                    json(hold.report())
                };
                at.in_line(hold).await
            }
            Command::Release => {
                let release = async |it: &Rc<Collection<N>>| {
                    self.holds.retain(|hold| *hold.name() != it.info().name);
                    done(())
                };
                at.in_line(release).await
            }
            Command::BeginLoad => at.in_line(async |it| json(it.loads().begin()?)).await,
            Command::LoadStatus { load } => {
                at.in_line(async |it| json(it.loads().status(load)?)).await
            }
            Command::AddChunk { load, number, checksum, ops } => {
                let (chunk, deadline) =
                    ((load, number, checksum, &ops[..]), env.uptime().saturating_add(call.timeout));
                let add = async |it: &Rc<Collection<N>>| {
                    json(embedding::add_chunk(core, it, call.frame, chunk, deadline).await?)
                };
                at.in_line(add).await
            }
            Command::AbortLoad { load } => {
                at.in_line(async |it| done(it.loads().abort(load).await?)).await
            }

            // On the core of the collection, beside the requests that follow.
            Command::Flush => at.in_task(async |task| task.flush().await).await,
            Command::Compact { horizon } => {
                at.in_task(async move |task| task.compact(horizon.as_ref()).await).await
            }
            Command::PublishLoad { load, chunks, provenance } => {
                let provenance = provenance.map(|it| *it).unwrap_or_default();
                at.in_task(async move |task| task.publish(load, chunks, provenance.clone()).await)
                    .await
            }
            Command::BackUp { url, options } => {
                let url: StoreUrl = url.parse()?;
                at.in_task(async move |task| task.back_up(&url, options).await).await
            }
            Command::ReconcileView { repair } => {
                at.in_task(async move |task| task.reconcile(repair).await).await
            }
            Command::History { query, read } => {
                at.in_task(async move |task| task.history(&query, &read).await).await
            }
            Command::Log(query) => at.in_task(async move |task| task.log(&query).await).await,
            Command::Revert { request, id } => {
                at.in_task(async move |task| task.revert(&request, id).await).await
            }
            Command::Erase { request, id } => {
                at.in_task(async move |task| task.erase(&request, id).await).await
            }
            Command::Changes(query) => {
                at.in_task(async move |task| task.changes(&query).await).await
            }
            Command::Diff(query) => at.in_task(async move |task| task.diff(&query).await).await,
        }
    }
}

/// Runs one request in the place where it belongs.
struct Placer<'r, 'a, N: Net> {
    router: &'r mut Router<'a, N>,
    call: Call<'r>,
}

impl<N: Net> Placer<'_, '_, N> {
    /// The request's name, if this core is to change it.
    async fn name(&self) -> Result<Option<CollectionName>> {
        self.name_beside(&self.router.name(self.call)?).await
    }

    /// The same for a name that goes to the core of another.
    async fn name_beside(&self, other: &CollectionName) -> Result<Option<CollectionName>> {
        let (core, name) = (self.router.core, self.router.name(self.call)?);
        core.shared.host.confirm_lease(&core.env, self.call.deadline).await?;
        Ok(self.router.claim(other, self.call).await.then_some(name))
    }

    async fn in_line(&mut self, work: impl AsyncFnOnce(&Rc<Collection<N>>) -> Outcome) -> Outcome {
        let Some(collection) = self.router.collection(self.call).await? else { return Ok(None) };
        collection.contain(work(&collection)).await
    }

    async fn in_task(
        &mut self,
        work: impl AsyncFn(&Task<N>) -> Result<Answer> + 'static,
    ) -> Outcome {
        if let Some(collection) = self.router.collection(self.call).await? {
            Task::new(self.router, self.call, &collection)?.spawn(work);
        }
        Ok(None)
    }
}

fn done((): ()) -> Outcome {
    Ok(Some(Answer::Reply(Reply::Done)))
}

fn json(report: impl serde::Serialize) -> Outcome {
    Ok(Some(Answer::json(&report)))
}
