//! One attempt to publish a load. If it fails, the load is as it was before.

use std::{rc::Rc, sync::Arc, time::Duration};

use esker_index::{Chain, ExtentSet, Input, Source, Stretch, on_helper};
use esker_io::{Env, Lane};
use esker_model::{Ack, Author, Error, ErrorCode, LoadStatus, Provenance, Result, Write};

use super::{
    attempt::Attempt,
    barrier::of_another_swap,
    loads::{Load, Loads},
    stage::Stage,
};
use crate::{
    catalog::{IMPORT_LOAD, Recall, SetEntry},
    resolve::CopiedLoad,
    storage::{Bulk, Storage},
};

/// A set's rows take at most this percentage of the cap, so that its indexes fit too.
const FILL_PERCENT: u64 = 60;
/// They also take at most as much as this many flushes, so that a load can be given up between sets.
const SET_FLUSHES: u64 = 16;
/// How long the empty commit that raises the barrier may wait to be admitted.
const ADMISSION: Duration = Duration::from_secs(10);

pub(super) struct Publication<'a, E: Env> {
    pub loads: &'a Loads<E>,
    pub load: &'a Load,
    pub attempt: &'a Attempt,
    pub provenance: Provenance,
    pub who: String,
}

impl<E: Env> Publication<'_, E> {
    pub async fn run(self) -> Result<Ack> {
        let Storage { catalog, layers, .. } = &self.loads.storage;
        let mut slot = self.load.stage.lock().await;
        let stage = self.loads.opened(self.load, &mut slot).await?;
        self.provenance.check()?;
        let _build = layers.begin_build();
        stage.check_again(&self.loads.storage).await?;
        let write = Write { ops: &[], provenance: Some(&self.provenance), who: &self.who };
        match self.load.status.get().load {
            IMPORT_LOAD => self.loads.committer.check_seal(&self.provenance)?,
            _ => self.loads.committer.check_form(&self.provenance)?,
        }

        let (mut runs, mut written) = (None, Vec::new());
        let outcome = if let Some(author) = &self.provenance.author {
            self.copy(stage, write, author, &mut written).await
        } else if let Some(refusal) = stage.needs_author() {
            Err(refusal)
        } else {
            let older: Arc<[_]> = layers.state().published_sets().into();
            let bulk = Bulk::local(Vec::new(), &layers.state(), write);
            runs = self.runs_as_they_are(stage, &older).await?;
            let sets = match runs.clone() {
                Some(runs) => Ok(runs),
                None => self.assemble(stage, &older, &mut written).await.map(|()| written.clone()),
            };
            drop(older);
            async { self.commit(Bulk { sets: sets?, ..bulk }).await }.await
        };
        let may_be_named = match &outcome {
            Ok(ack) => !ack.duplicate,
            Err(error) => error.code() == ErrorCode::OutcomeUnknown,
        };
        if !may_be_named {
            catalog.files.delete(written.iter().flat_map(SetEntry::files)).await;
        }
        if runs.is_some() && may_be_named {
            // Its runs are no longer the load's to delete.
            *slot = None;
        } else if let Some(stage) = slot.take_if(|_| outcome.is_ok()) {
            stage.delete(catalog).await;
        }
        outcome
    }

    /// Publishes what a copied commit changes, which may be less than it holds.
    async fn copy(
        &self,
        stage: &Stage,
        write: Write<'_>,
        author: &Author,
        written: &mut Vec<SetEntry>,
    ) -> Result<Ack> {
        let Storage { context, catalog, layers, .. } = &self.loads.storage;
        let Loads { committer, admission, flusher, .. } = self.loads;
        if self.load.status.get().load == IMPORT_LOAD {
            return Err(ErrorCode::InvalidArgument.with("a snapshot import cannot be a copy"));
        }
        // The more it is compared with now, the less is left for the time in which reads wait.
        flusher.flush_through(committer).await.map_err(of_another_swap)?;
        let (state, arrival) = (layers.state(), admission.arrival(author));
        let (bulk, mut copy) = (Bulk::local(Vec::new(), &state, write), None);
        let _deletes = layers.barriers.keep_deletes(bulk.compared_through);
        let is_echo = author.origin == context.info.id.to_string();
        let is_known = is_echo || arrival.was_heard;
        if !is_echo {
            let pass =
                copy.insert(CopiedLoad::new(arrival, stage.as_copy(), &state)).first_pass(&state);
            drop(state);
            pass.write((context, catalog), Lane::Bulk, written, || self.check_wanted()).await?;
        }
        if written.is_empty() && is_known && self.provenance.source.is_none() {
            return Ok(Ack::duplicate(committer.frontier()));
        }
        self.commit(Bulk { sets: written.clone(), copy, ..bulk }).await
    }

    /// A run has no records of what it supersedes, so it will do only if there is nothing.
    async fn runs_as_they_are(
        &self,
        stage: &mut Stage,
        older: &Arc<[Arc<ExtentSet>]>,
    ) -> Result<Option<Vec<SetEntry>>> {
        let Some(entries) =
            stage.finish_runs(&self.loads.storage, self.load.status.get().load).await?
        else {
            return Ok(None);
        };
        for run in stage.parts().0 {
            self.check_wanted()?;
            let context = &self.loads.storage.context;
            let (older, workspace) = (Arc::clone(older), Arc::clone(&context.host.workspace));
            let compare =
                move |_| Ok(Chain(&older).superseded_by_bulk(&*run, &workspace)?.is_empty());
            if !context.env.offload(Lane::Bulk, move || on_helper(compare)).await? {
                return Ok(None);
            }
        }
        Ok(Some(entries))
    }

    /// Writes the sets, each with what it supersedes in `older`.
    async fn assemble(
        &self,
        stage: &Stage,
        older: &Arc<[Arc<ExtentSet>]>,
        written: &mut Vec<SetEntry>,
    ) -> Result<()> {
        let Storage { context, catalog, layers, .. } = &self.loads.storage;
        let (sets, buffer) = stage.parts();
        let max_bytes = (layers.merge_policy().max_set_bytes / 100 * FILL_PERCENT)
            .min(context.config().flush.bytes.saturating_mul(SET_FLUSHES));
        let buffer = context.env.offload(Lane::Bulk, move || buffer.into_source()).await;
        let runs: Vec<_> =
            sets.into_iter().map(|set| set as Arc<dyn Source>).chain([buffer]).collect();
        let mut previous = None::<Arc<Stretch>>;
        loop {
            self.check_wanted()?;
            let (runs, recipe) = (runs.clone(), context.recipe(layers.reader()));
            let workspace = Arc::clone(&recipe.workspace);
            let cut = move |_| Stretch::after(previous.as_deref(), runs, max_bytes, &workspace);
            let Some(stretch) =
                context.env.offload(Lane::Bulk, move || on_helper(cut)).await?.map(Arc::new)
            else {
                return Ok(());
            };
            previous = Some(Arc::clone(&stretch));
            context.disk.request(stretch.bytes).await?;
            let older = Arc::clone(older);
            let plan = move || {
                let supersessions =
                    Chain(&older).superseded_by_bulk(&*stretch, &recipe.workspace)?;
                recipe.plan(vec![Input::whole(stretch)], supersessions)
            };
            let entry = written.push_mut(catalog.files.write(Lane::Bulk, plan).await?.entry);
            context.tally(|written| written.load_bytes += entry.stored_bytes());
        }
    }

    async fn commit(&self, bulk: Bulk) -> Result<Ack> {
        let Storage { context, .. } = &self.loads.storage;
        let Loads { committer, admission, flusher, .. } = self.loads;
        // Reads will wait for one flush, so it should have little to do.
        flusher.flush_through(committer).await.map_err(of_another_swap)?;
        self.check_wanted()?;
        let bulk =
            Rc::new(Bulk { ends_import: self.load.status.get().load == IMPORT_LOAD, ..bulk });
        let ticket = admission.admit_barrier(&bulk, context.env.uptime() + ADMISSION).await?;
        let Some(commit_ts) = ticket.tentative_ts() else {
            return ticket.wait().await.map(Ack::duplicate);
        };
        self.attempt.barrier.get_or_init(|| ticket);
        let outcome = self.loads.await_fate(&bulk, commit_ts, || self.check_wanted()).await;
        self.attempt.fate.get_or_init(|| outcome.clone());
        outcome.map(|()| Ack::new(commit_ts))
    }

    fn check_wanted(&self) -> Result<()> {
        self.loads.storage.context.check_open()?;
        let aborted = || -> Error { ErrorCode::NotFound.with("the load was aborted") };
        if self.load.is_aborted.get() { Err(aborted()) } else { Ok(()) }
    }
}

impl<E: Env> Loads<E> {
    /// May be repeated. `deadline` bounds only the wait for other partitions to close the
    /// timestamp, and the load goes on waiting past it.
    pub async fn publish(
        self: &Rc<Self>,
        id: u64,
        (provenance, who): (Provenance, &str),
        deadline: Duration,
    ) -> Result<Ack> {
        let (_running, now) =
            (self.storage.context.enter()?, self.storage.context.env.wall_clock());
        // A load does not outlive its process, but the answer to its publication does.
        let load = match provenance.id.map(|it| self.admission.recall(&it, now)) {
            Some(Ok(Recall::Stored(ack))) => return Ok(ack),
            Some(Err(doubt)) => self.find(id).map_err(|_| doubt)?,
            _ => self.find(id)?,
        };
        if let Some(commit_ts) = load.status.get().commit_ts {
            return Ok(Ack::duplicate(commit_ts));
        }
        let attempt = self.attempt(id, (provenance, who))?;
        let (changed, outcome) = (&self.storage.context.changed, || attempt.outcome.get().cloned());
        let unclosed =
            || attempt.barrier()?.tentative_ts().filter(|&at| at > self.committer.clock());
        changed.wait_until(|| outcome().is_some() || unclosed().is_some()).await;
        if self.storage.context.env.until(deadline, changed.wait_for(outcome)).await.is_none()
            && let Some(at) = unclosed()
        {
            return Err(ErrorCode::NotReady
                .with(format!("load {id} appears once every partition has closed {at}")));
        }
        changed.wait_for(outcome).await
    }

    /// Starts to publish, unless an attempt is under way or has succeeded.
    pub fn attempt(
        self: &Rc<Self>,
        id: u64,
        (provenance, who): (Provenance, &str),
    ) -> Result<Rc<Attempt>> {
        self.storage.context.check_open()?;
        let load = self.find(id)?;
        if let Some(attempt) = &*load.attempt.borrow() {
            return Ok(Rc::clone(attempt));
        }
        self.storage.context.host.names.check_settled(&self.storage.context.info.name)?;
        let (loads, attempt) = (Rc::clone(self), Rc::new(Attempt::default()));
        load.attempt.replace(Some(Rc::clone(&attempt)));
        let (handle, who) = (Rc::clone(&attempt), who.to_owned());
        self.storage.context.spawn(async move {
            let (loads, load) = (&*loads, &*load);
            let publication = Publication { loads, load, attempt: &attempt, provenance, who };
            let published = loads.storage.context.contain_change(publication.run()).await;
            match &published {
                Ok(ack) => {
                    load.status.update(|it| LoadStatus { commit_ts: Some(ack.commit_ts), ..it })
                }
                Err(_) => drop(load.attempt.take()),
            }
            load.last_used.set(loads.storage.context.env.uptime());
            attempt.outcome.get_or_init(|| published);
            loads.storage.context.changed.notify();
        });
        Ok(handle)
    }
}
