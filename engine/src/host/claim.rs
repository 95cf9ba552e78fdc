//! How a writer makes a collection its own.
//!
//! The catalog comes first, which stops every earlier writer from publishing. The fence then stops
//! them from committing. A successor may have done both meanwhile, and deleted the chunk whose
//! number the fence took, so a fence counts only once the catalog is seen to be still ours.

use std::{collections::BTreeSet, pin::pin, rc::Rc, sync::atomic::Ordering::Relaxed};

use esker_io::{
    Env,
    wal::{CommitRecord, Position, Segments, WalReader},
};
use esker_model::{
    Clock, CollectionId, ErrorCode, LostInterval, Result, Timestamp, envelope::check_clocks,
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{registrar::Registrar, state::Host};
use crate::{
    cas::{CasHandle, superseded},
    catalog::{Catalog, Phase},
    store::{
        Chunk, Draft, Identity, MAX_ROUNDS, PARALLEL_REQUESTS, Place, Sharing, Tip, clear_copies,
        retire,
    },
};

pub struct Claim<'a, E> {
    pub env: &'a E,
    pub host: &'a Host,
    pub sharing: &'a Sharing,
    pub place: &'a Place<E>,
}

impl<E: Env> Claim<'_, E> {
    /// Marks the collection open and finds the end of its log. The caller must then [`confirm`].
    ///
    /// [`confirm`]: Self::confirm
    pub async fn open(&self) -> Result<(CasHandle, Catalog, Tip)> {
        let handoff = self.sharing.handoff(self.place.id);
        let _claiming = handoff.claiming.lock().await;
        self.sharing.journal().drain(self.place).await?;
        let (now, max_lag) = (self.env.wall_clock(), self.host.config.store.max_lag);
        let mut found = self.read().await?;
        if found.1.store.term != self.sharing.term() {
            found = self.adopt(found).await?;
        }
        let edit = |catalog: &mut Catalog| {
            // Its writer may have left a chunk on its way.
            if catalog.store.phase == Phase::Open && catalog.epoch < self.host.epoch() {
                handoff.needs_fence.store(true, Relaxed);
            }
            let ceiling = now.max(catalog.flushed_ts).saturating_add(max_lag);
            (catalog.store.phase, catalog.store.ceiling) =
                (Phase::Open, catalog.store.ceiling.max(ceiling));
        };
        let (cas, catalog) = self.swap(found, edit).await?;
        let mut tip = self.find_tip(&catalog).await?;
        if handoff.needs_fence.load(Relaxed) {
            tip = self.fence(tip, true).await?;
            handoff.needs_fence.store(false, Relaxed);
        }
        tip.frames = tip.frames.max(catalog.store.adopted_frames);
        Ok((cas, catalog, tip))
    }

    pub async fn confirm(&self) -> Result<()> {
        self.read().await.map(drop)
    }

    /// Does nothing to a collection that this term has already.
    pub async fn take_over(&self) -> Result<()> {
        let handoff = self.sharing.handoff(self.place.id);
        let _claiming = handoff.claiming.lock().await;
        self.sharing.journal().drain_inherited(self.place).await?;
        let found = self.read().await?;
        if found.1.store.term != self.sharing.term() && found.1.store.phase != Phase::Dropped {
            self.adopt(found).await?;
        }
        Ok(())
    }

    /// Swaps in a catalog that names nothing, and is the last.
    pub async fn purge(&self) -> Result<Catalog> {
        let handoff = self.sharing.handoff(self.place.id);
        let _claiming = handoff.claiming.lock().await;
        self.sharing.journal().forget(self.place.id);
        if self.sharing.is_standby {
            // It may have been taken over while it was dropped.
            self.env.remove_dir(&self.host.layout.wal(self.place.id)).await?;
        }
        let found = self.read().await?;
        if found.1.store.phase == Phase::Dropped {
            return Ok(found.1);
        }
        let edit = |catalog: &mut Catalog| {
            (catalog.sets, catalog.import, catalog.erasures) = Default::default();
            // This catalog is never deleted, so it must quote no document.
            catalog.forget_misfits();
            (catalog.store.phase, catalog.store.first_chunk) = (Phase::Dropped, u64::MAX);
        };
        Ok(self.swap(found, edit).await?.1)
    }

    /// Fences the log, and copies what the sets lack of it into a new WAL.
    async fn adopt(&self, found: (CasHandle, Catalog)) -> Result<(CasHandle, Catalog)> {
        let (cas, catalog) = self.swap(found, |_| ()).await?;
        clear_copies(self.env, &self.sharing.cache, self.place.id, Some(&catalog)).await;
        let tip = self.fence(self.find_tip(&catalog).await?, false).await?;
        let mut lost = catalog.store.lost.clone();
        if catalog.store.may_lack_commits() {
            let through = match catalog.ledger.clock() {
                Clock::Server => tip.ceiling.max(tip.frontier),
                Clock::Source => tip.frontier,
            };
            check_clocks([through])?;
            lost.push(LostInterval { epoch: self.host.epoch(), after: tip.frontier, through });
        }
        let restart = lost
            .last()
            .filter(|it| it.through > tip.frontier)
            .map(|it| it.through.next(Timestamp::ZERO));
        let adopted_frames = match self.copy_to_wal(&catalog, tip.next, restart).await {
            Ok(frames) => frames,
            // A chunk may be missing because a successor has flushed it.
            Err(error) => return self.confirm().await.and(Err(error)),
        };
        let edit = |catalog: &mut Catalog| {
            (catalog.anchor, catalog.known_frames) = (Position::default(), 0);
            let store = &mut catalog.store;
            (store.term, store.phase) = (self.sharing.term(), Phase::Closed);
            (store.adopted_frames, store.lost) = (adopted_frames, lost.clone());
            store.has_local_tail = false;
            store.ceiling = restart.unwrap_or_default().max(tip.ceiling);
        };
        self.swap((cas, catalog), edit).await
    }

    /// Gives how many frames came from the log. An empty commit at `restart` follows them.
    async fn copy_to_wal(
        &self,
        catalog: &Catalog,
        end: u64,
        restart: Option<Timestamp>,
    ) -> Result<u64> {
        let (dir, log) = (self.host.layout.wal(self.place.id), &self.place.log);
        self.env.remove_dir(&dir).await?;
        Segments::create(self.env, &dir).await?;
        let segments = Rc::new(Segments::open(self.env.clone(), dir, Position::default()).await?);
        let mut wal = WalReader::new(Rc::clone(&segments)).finish(0).await?;
        let mut append = async |payload: &[u8], record| {
            segments.make_room(payload.len()).await?;
            wal.stage(payload, record).await.map(|_| wal.end().sequence)
        };
        let read = async |number| log.read(number).await?.ok_or_else(|| log.missing(number));
        let mut chunks = pin!(
            stream::iter(catalog.store.first_chunk..end).map(read).buffered(PARALLEL_REQUESTS)
        );
        let mut frames = 0;
        while let Some(chunk) = chunks.next().await {
            for (payload, record) in chunk?.groups() {
                frames = append(payload, record).await?;
            }
        }
        if let Some(frontier) = restart {
            append(&[], CommitRecord { frontier, server_time: self.env.wall_clock() }).await?;
        }
        wal.write_staged().await.map(|()| frames)
    }

    async fn read(&self) -> Result<(CasHandle, Catalog)> {
        let (cas, catalog) = self.place.read_catalog().await?;
        if catalog.epoch > self.host.epoch() {
            return Err(superseded(&self.place.locate_catalog(), catalog.epoch, self.host.epoch()));
        }
        Ok((cas, catalog))
    }

    /// Starts over if an earlier writer gets in between. `edit` may be applied more than once.
    async fn swap(
        &self,
        mut found: (CasHandle, Catalog),
        edit: impl Fn(&mut Catalog),
    ) -> Result<(CasHandle, Catalog)> {
        let handoff = self.sharing.handoff(self.place.id);
        for _ in 0..MAX_ROUNDS {
            let (mut cas, previous) = found;
            let mut next = previous.clone();
            edit(&mut next);
            (next.epoch, next.version) =
                (self.host.epoch(), handoff.next_sequence(previous.version));
            retire(&previous, &mut next);
            match cas.swap(&self.place.store(), &next).await {
                Ok(()) => return Ok((cas, next)),
                Err(error) if error.code() == ErrorCode::WriterSuperseded => {
                    found = self.read().await?
                }
                Err(error) if error.code() == ErrorCode::OutcomeUnknown => {
                    return Err(ErrorCode::StoreUnavailable.with(error.message()));
                }
                Err(error) => return Err(error),
            }
        }
        Err(self.place.contended())
    }

    /// Each object sums up those before it, so only the last is read.
    async fn find_tip(&self, catalog: &Catalog) -> Result<Tip> {
        let (log, store) = (&self.place.log, &catalog.store);
        let base = Tip {
            next: store.first_chunk,
            frames: 0,
            frontier: catalog.flushed_ts,
            ceiling: store.ceiling,
        };
        let Some(&(last, _)) = log.list().await?.last().filter(|it| it.0 >= base.next) else {
            return Ok(base);
        };
        match log.read(last).await? {
            Some(chunk) => self.pass(base, &chunk),
            None => self.confirm().await.and(Err(log.missing(last))),
        }
    }

    async fn fence(&self, mut tip: Tip, keeps_wal: bool) -> Result<Tip> {
        let log = &self.place.log;
        // An earlier writer that is still committing soon reads the root, and stops.
        loop {
            let after =
                Tip { next: tip.next + 1, frames: if keeps_wal { tip.frames } else { 0 }, ..tip };
            match log
                .create(tip.next, &log.seal(Draft::default(), self.host.epoch(), after))
                .await?
            {
                Some(chunk) => tip = self.pass(tip, &chunk)?,
                None => return Ok(after),
            }
        }
    }

    fn pass(&self, before: Tip, chunk: &Chunk) -> Result<Tip> {
        if chunk.epoch > self.host.epoch() {
            return Err(superseded(
                &self.place.log.locate(chunk.number()),
                chunk.epoch,
                self.host.epoch(),
            ));
        }
        let Tip { frontier, ceiling, .. } = chunk.tip;
        Ok(Tip {
            frontier: frontier.max(before.frontier),
            ceiling: ceiling.max(before.ceiling),
            ..chunk.tip
        })
    }
}

impl Sharing {
    /// Once it returns, no earlier writer admits a write or answers a strict read. It comes before
    /// any fence, so that one that still runs can ship its log.
    pub async fn await_predecessor(&self, env: &impl Env, host: &Host) -> Result<()> {
        let Some(lease) = &self.lease else { return Ok(()) };
        if self.is_standby || !self.has_fenced(self.term) {
            lease.await_predecessor(env, self.earlier_lease).await?;
        }
        if self.is_standby { Registrar::lock(host, env).await.note_leased().await } else { Ok(()) }
    }

    /// Completes a takeover: once it returns, no earlier writer can commit to any collection. One
    /// that is opened meanwhile is taken over first.
    pub async fn fence_all(
        &self,
        env: &impl Env,
        host: &Host,
        ids: BTreeSet<CollectionId>,
    ) -> Result<()> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let (has_fenced, heirs) = (self.has_fenced(self.term), journal.heirs());
        let ids = if has_fenced { heirs } else { &ids | &heirs };
        let take_over = async |id| {
            self.check_writer()?;
            match (Claim { env, host, sharing: self, place: &self.place(env, id) })
                .take_over()
                .await
            {
                // It cannot be opened either, and must not keep the others from being served.
                Err(error)
                    if matches!(
                        error.code(),
                        ErrorCode::Corruption | ErrorCode::UnsupportedFormat
                    ) =>
                {
                    tracing::error!(%id, %error, "cannot take a collection over");
                    Ok(())
                }
                outcome => outcome,
            }
        };
        stream::iter(ids).map(take_over).buffered(PARALLEL_REQUESTS).try_collect::<()>().await?;
        if has_fenced {
            return Ok(());
        }
        Identity { fenced_term: self.term, ..self.identity.clone() }.write(env, &self.data).await
    }
}
