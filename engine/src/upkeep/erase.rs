//! Records erasures in one collection, and then takes what they remove out of its files.
//!
//! A record is made with all writes kept out and all commits flushed, so its versions are in
//! published sets and in the log. The sets are then written anew, and the log moves on to files that
//! have never held them. A crash in between leaves the record pending, and the work begins again.

use std::{collections::BTreeMap, mem, rc::Rc, sync::Arc, time::Duration};

use esker_index::{Read, on_helper};
use esker_io::{Env, Lane};
use esker_model::{
    Annotation, Clock, Error, ErrorCode, Lives, Note, Result, Timestamp, VersionId, interrupt,
};
use tokio::sync::{Mutex, MutexGuard};

use super::{flush::Flusher, merge::Merger};
use crate::{
    backoff::backoff,
    catalog::Catalog,
    instance::Chore,
    log::Log,
    read::{Erasure, Erasures, KeyForm},
    storage::Storage,
    store::Readers,
    write::WritePath,
};

/// How long a reader of a shared store has to move on by itself, in periods of its polling.
const GRACE_POLLS: u32 = 8;
const PURGE_CHECK: Duration = Duration::from_millis(250);
const TICK_PATIENCE: Duration = Duration::from_secs(10);

/// What an erasure is to the collection that records it.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// It removes all versions that there are.
    Everything,
    /// It was made in a collection that this one replicates, and spares the work of later authors.
    Copied,
    /// This is a view of the collection that has it.
    View(KeyForm),
    /// This collection takes the place of the one that has it, and only keeps the record.
    Nothing,
}

pub struct Eraser<E: Env> {
    storage: Storage<E>,
    writes: WritePath<E>,
    flusher: Rc<Flusher<E>>,
    merger: Rc<Merger<E>>,
    /// Held by whoever writes the records anew.
    turn: Mutex<()>,
}

/// While it lives, only [`Eraser::delete_leftovers`] deletes a file that the catalog has named.
pub struct KeptFiles<'a> {
    _records: MutexGuard<'a, ()>,
    _sets: Rc<()>,
}

impl<E: Env> Eraser<E> {
    pub fn start(
        storage: &Storage<E>,
        writes: &WritePath<E>,
        flusher: &Rc<Flusher<E>>,
        merger: &Rc<Merger<E>>,
    ) -> Rc<Self> {
        let (flusher, merger) = (Rc::clone(flusher), Rc::clone(merger));
        let (writes, turn) = (writes.clone(), Mutex::new(()));
        let eraser = Rc::new(Self { storage: storage.clone(), writes, flusher, merger, turn });
        if !storage.context.host.follows() {
            storage.context.spawn(Rc::clone(&eraser).run());
        }
        eraser
    }

    /// Passes over those that it has already. No read shows their versions once this returns.
    pub async fn record(
        &self,
        mut new: Vec<Erasure>,
        reach: Reach,
        deadline: Duration,
    ) -> Result<()> {
        let (Storage { context, catalog, layers, .. }, WritePath { admission, committer, .. }) =
            (&self.storage, &self.writes);
        let _running = context.enter()?;
        self.forget_known(&mut new, reach);
        if new.is_empty() {
            return Ok(());
        }
        if layers.clock() == Clock::Server {
            // So that it is later than what other collections have written until now.
            let ticked = admission.try_tick(deadline).await;
            // An erasure must work on a full disk. Only the feed needs a commit before it.
            if committer.clock() == Timestamp::ZERO
                && matches!(reach, Reach::Everything | Reach::Copied)
            {
                ticked?;
            }
        }
        self.flusher.flush_through(committer).await?;
        let _reservation = admission.reserve((&[]).into(), deadline).await?;
        self.flusher.flush_through(committer).await?;
        let _turn = self.turn.lock().await;
        self.forget_known(&mut new, reach);

        let (state, mut stored) = (layers.state(), catalog.current().erasures.clone());
        let (mut latest, now) = (stored.latest, context.env.wall_clock());
        for erasure in &mut new {
            latest = latest.next(if erasure.when == Timestamp::ZERO { now } else { erasure.when });
            (erasure.when, erasure.through) = (latest, committer.clock());
            match reach {
                Reach::Everything => erasure.author = state.own_author(committer.author_clock()),
                Reach::Copied => {}
                Reach::View(form) => stored.key_form = form,
                Reach::Nothing => erasure.rewind(Timestamp::ZERO, layers.clock()),
            }
        }
        let (form, waiting) = (stored.key_form, committer.waiting_drafts());
        let gather = move |access| {
            for erasure in new.iter_mut().filter(|_| reach == Reach::Copied) {
                erasure.spared =
                    spared(Log { state: &state, through: erasure.through, access }, erasure)?;
            }
            let all = Erasures::new([state.erasures.all(), &new].concat(), stored.purged, form);
            if waiting
                .iter()
                .flat_map(|draft| draft.keys())
                .any(|key| all.hides(key, Timestamp::ZERO))
            {
                let why =
                    "a batch that writes one of the keys is waiting for its timestamp to close";
                return Err(ErrorCode::NotReady.with(why).into());
            }
            Ok(Arc::new(all))
        };
        let all = context.env.offload(Lane::Query, move || on_helper(gather)).await?;
        let file = [catalog.files.write_erasures(&all).await?];
        let edit = |catalog: &mut Catalog| {
            catalog.forget_misfits();
            // Only the older view of what is purged goes with `all`. To purge again does no harm.
            Ok(mem::replace(&mut catalog.erasures, stored.with(file[0].clone(), all.all())).file)
        };
        // Reads must obey a record that may have been made.
        let doubt = |error: &Error| {
            if error.code() == ErrorCode::OutcomeUnknown {
                context.fail(error)
            }
        };
        let replaced = catalog.publish(&file, edit).await.inspect_err(doubt)?;
        layers.set_erasures(all);
        catalog.files.delete(&replaced).await;
        Ok(())
    }

    /// Returns when no set and no log holds anything of an erasure.
    pub async fn purged(&self, deadline: Duration) -> Result<()> {
        let Storage { context, catalog, .. } = &self.storage;
        let is_purged = || !catalog.current().erasures.is_pending();
        context.env.until(deadline, context.wait_until(is_purged)).await;
        if is_purged() {
            return Ok(());
        }
        context.check_open()?;
        let why = context
            .trouble_with(Chore::Erase)
            .map(|it| format!(": {}", it.message()))
            .unwrap_or_default();
        let name = &context.info.name;
        Err(ErrorCode::NotReady
            .with(format!("the files of {name} are still being rewritten for an erasure{why}")))
    }

    /// The same, but it waits beyond `deadline` unless the work is failing.
    pub async fn await_purge(&self, deadline: Duration) -> Result<()> {
        let context = &self.storage.context;
        loop {
            let outcome = self.purged(context.env.uptime() + PURGE_CHECK).await;
            let is_stuck =
                context.env.uptime() >= deadline && context.trouble_with(Chore::Erase).is_some();
            if outcome.is_ok() || is_stuck || context.has_ended() {
                return outcome;
            }
            interrupt::check()?;
        }
    }

    pub async fn keep_files(&self) -> KeptFiles<'_> {
        KeptFiles { _records: self.turn.lock().await, _sets: self.merger.keep_files() }
    }

    /// Deletes every file that the catalog no longer names, whoever may still be reading it.
    pub async fn delete_leftovers(&self) -> Result<()> {
        let Storage { context, catalog, .. } = &self.storage;
        let _running = context.enter()?;
        self.merger.delete_replaced(|_| true).await;
        let Some(attachment) = catalog.attachment() else { return catalog.delete_unnamed().await };
        attachment.sharing.purge_journal(&context.env).await?;
        for _ in 0..GRACE_POLLS {
            attachment.holdings.release(&catalog.current()).await;
            if attachment.sweep(catalog, Readers::Heeded).await? {
                break;
            }
            context.pause(context.config().store.poll_interval, || false).await;
        }
        attachment.holdings.remove_retired(|| catalog.current()).await?;
        attachment.sweep(catalog, Readers::Ignored).await.map(drop)
    }

    /// Replaces the keys in the records by their hashes, where the feed can no longer give them.
    pub async fn hash_keys(&self) -> Result<()> {
        let (Storage { context, catalog, layers, .. }, _turn) =
            (&self.storage, self.turn.lock().await);
        if !self.has_keys_to_hash() {
            return Ok(());
        }
        let (old, horizon, salt) =
            (Arc::clone(&layers.state().erasures), layers.horizon(), context.env.random());
        let hash = move || Arc::new(old.with_keys_hashed(horizon, salt));
        let new = context.env.offload(Lane::Merge, hash).await;
        let file = [catalog.files.write_erasures(&new).await?];
        let edit = |catalog: &mut Catalog| {
            let state = catalog.erasures.with(file[0].clone(), new.all());
            Ok(mem::replace(&mut catalog.erasures, state).file)
        };
        let replaced = catalog.publish(&file, edit).await?;
        layers.set_erasures(new);
        catalog.files.delete(&replaced).await;
        Ok(())
    }

    /// The name's branches take an erasure from here, and their feeds need its keys.
    fn has_keys_to_hash(&self) -> bool {
        let Storage { context, layers, .. } = &self.storage;
        let (erasures, names) = (&layers.state().erasures, &context.host.names);
        erasures.has_keys_to_hash(layers.horizon())
            && !erasures.is_pending()
            && names.alias(&context.info.name).is_none_or(|it| it.erasing_after.is_none())
    }

    fn forget_known(&self, new: &mut Vec<Erasure>, reach: Reach) {
        let (state, latest) =
            (self.storage.layers.state(), self.storage.catalog.current().erasures.latest);
        new.retain(|new| match reach {
            Reach::View(_) => new.when > latest,
            Reach::Copied => !state
                .erasures
                .all()
                .iter()
                .any(|it| it.author == new.author && it.has_keys_of(new)),
            Reach::Everything | Reach::Nothing => {
                state.erasures.all().iter().all(|it| it.id != new.id)
            }
        });
    }

    async fn run(self: Rc<Self>) {
        let (Storage { context, catalog, .. }, mut failures) = (&self.storage, 0);
        let is_pending = || catalog.current().erasures.is_pending();
        while context.wait_until(|| is_pending() || self.has_keys_to_hash()).await {
            let outcome = if is_pending() { self.purge().await } else { self.hash_keys().await };
            if context.has_ended() {
                return;
            }
            context.report(Chore::Erase, &outcome);
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            if failures > 0 {
                context.pause(backoff(failures), || false).await;
            }
        }
    }

    async fn purge(&self) -> Result<()> {
        let Storage { context, catalog, layers, segments } = &self.storage;
        let erasures = Arc::clone(&layers.state().erasures);
        if layers.clock() == Clock::Server {
            // The feed gives an erasure with the first commit after it.
            self.writes.admission.tick(context.env.uptime() + TICK_PATIENCE).await;
        }
        // An index or a spill that was begun earlier is written from the rows as they were.
        while layers.has_outdated_builds() {
            context.pause(backoff(0), || false).await;
            context.check_open()?;
        }
        self.merger.purge(&erasures).await?;

        segments.taint().await;
        for attempt in 0.. {
            let anchor = catalog.current().anchor;
            self.writes.committer.leave_tainted();
            context.pause(backoff(attempt), || catalog.current().anchor != anchor).await;
            context.check_open()?;
            if segments.remove_tainted().await? {
                break;
            }
            let waiting = (self.writes.committer.waiting_bytes() > 0).then(|| {
                ErrorCode::NotReady
                    .with("the log is kept for batches that wait for their timestamp to close")
            });
            context.report(
                Chore::Erase,
                &context.trouble_with(Chore::Flush).or(waiting).map_or(Ok(()), Err),
            );
            context.pause(backoff(attempt), || false).await;
        }

        context.host.spill.remove_strays(&context.env).await?;

        let (count, known) = (erasures.all().len(), Arc::clone(&erasures));
        let finish = move || Arc::new(Erasures::new(known.all().to_vec(), count, known.form()));
        let purged = context.env.offload(Lane::Merge, finish).await;
        // If more have been recorded meanwhile, the next round takes them all.
        let edit = |catalog: &mut Catalog| {
            let is_all = catalog.erasures.count == count;
            catalog.erasures.purged = if is_all { count } else { catalog.erasures.purged };
            Ok(is_all)
        };
        if catalog.update(edit).await? {
            layers.set_erasures(purged);
        }
        Ok(())
    }
}

/// The keys whose newest versions owe nothing to any author up to that of the erasure.
fn spared(log: Log<'_>, erasure: &Erasure) -> Read<BTreeMap<Vec<u8>, Timestamp>> {
    let mut spared = BTreeMap::new();
    let mut judge = |key: &[u8]| {
        let mut first = None;
        log.walk_key(key, VersionId::first_of(Timestamp::ZERO), |version| {
            let note = Note::decode(version.note.as_deref())?;
            let clock = match (note.lives.as_deref(), note.rank()) {
                (Some(Lives::One { birth, .. }), _) => birth.by.clock,
                (Some(Lives::Several { lives, .. }), _) => lives[0].birth.by.clock,
                (None, Some(author)) => author.clock,
                (None, None) => log
                    .state
                    .chain()
                    .author_of_load(version.id, log.access)?
                    .map_or(version.id.commit_ts, |it| it.clock),
            };
            first = first.or(Some(version.id.commit_ts)).filter(|_| clock > erasure.author.clock);
            Ok(true)
        })?;
        spared.extend(first.map(|first| (key.to_vec(), first)));
        Ok(())
    };
    erasure.ranges.iter().try_for_each(|range| log.for_each_key(range, &mut judge))?;
    Ok(spared)
}
