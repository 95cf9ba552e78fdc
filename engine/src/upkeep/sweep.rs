//! The upkeep of a collection in a shared store: its copies, its record and its deletions.

use std::{rc::Rc, sync::atomic::Ordering::Relaxed, time::Duration};

use esker_io::{Env, Lane};
use esker_model::Result;

use crate::{
    catalog::{Catalog, Phase, parse_file_name},
    instance::{Attachment, CatalogKeeper, Chore},
    lock::lock,
    storage::Layers,
    store,
    store::{Readers, Survey, Versions, clear_copies},
};

/// How often the writer looks after its copies and its record.
pub const ROUND: Duration = Duration::from_millis(250);

/// While readers keep it from deleting, it reads their records less and less often, down to this.
pub const LONGEST_REST: Duration = Duration::from_secs(4);

/// How long the reads of a dropped collection may go on under its record.
pub const LAST_READS: Duration = Duration::from_mins(1);

impl<E: Env> Attachment<E> {
    /// For a writer that has shipped all of its WAL.
    pub async fn note_recovered(&self, keeper: &CatalogKeeper<E>) -> Result<()> {
        let edit = |catalog: &mut Catalog| {
            catalog.store.has_local_tail = false;
            Ok(())
        };
        keeper.update(edit).await?;
        lock(&self.sharing.unrecovered).remove(&self.place.id);
        Ok(())
    }

    /// The writer's upkeep.
    pub async fn run(self: Rc<Self>, catalog: Rc<CatalogKeeper<E>>, layers: Rc<Layers<E>>) {
        let (context, env) = (&*self.context, &self.context.env);
        let (mut rest, mut retry_at) = (ROUND, Duration::MAX);
        loop {
            context.pause(ROUND, || false).await;
            if context.has_ended() {
                return;
            }
            self.renew_copies(&catalog, &layers).await;
            let has_released = self.holdings.release(&catalog.current()).await;
            let has_news = self.is_sweep_due.get() || has_released;
            if has_news || env.uptime() >= retry_at {
                let outcome = self.sweep(&catalog, Readers::Heeded).await;
                rest = if has_news { ROUND } else { LONGEST_REST.min(2 * rest) };
                retry_at = if outcome == Ok(true) { Duration::MAX } else { env.uptime() + rest };
            }
        }
    }

    /// Deletes what is neither named nor held. False if something has to wait for a reader.
    pub async fn sweep(&self, keeper: &CatalogKeeper<E>, readers: Readers) -> Result<bool> {
        let mut announcer = self.announcer.lock().await;
        self.is_sweep_due.set(false);
        let (catalog, epoch) = (keeper.current(), self.context.host.epoch());
        let in_use = if readers == Readers::Heeded {
            self.holdings.in_use()
        } else {
            self.holdings.unpublished()
        };
        let drawn = self.handoff.last_sequence();
        let holds = Versions { oldest: self.holdings.oldest(&catalog), newest: catalog.version };
        let outcome = async {
            self.sharing.check_writer()?;
            if let Some(announcer) = &mut *announcer {
                announcer.announce(holds).await?;
            }
            let survey = Survey::take(&self.place, &catalog).await?;
            let is_spared = |name: &str| {
                in_use.iter().any(|it| it == name) || parse_file_name(name) > Some((epoch, drawn))
            };
            self.sharing.check_writer()?;
            store::sweep(survey, &self.place, (epoch, readers), is_spared).await
        };
        let outcome = outcome.await.inspect_err(|error| self.sharing.heed(error));
        if !self.is_swap_in_doubt.get() {
            self.context.report(Chore::Store, &outcome);
        }
        let swept = outcome?;
        self.handoff.retained_bytes.store(swept.retained_bytes, Relaxed);
        self.swept.replace(swept.gone);
        Ok(swept.is_complete)
    }

    /// Maps anew the sets whose copies have been evicted, which is what gives their room back.
    pub async fn renew_copies(&self, catalog: &CatalogKeeper<E>, layers: &Layers<E>) {
        let (current, sets) = (catalog.current(), layers.state().published_sets().to_vec());
        for (entry, old) in current.sets.iter().zip(sets) {
            if !entry.is_outdated()
                && entry.files().any(|file| self.holdings.is_evicted(&file.name))
                && let Ok(new) = catalog.files.open(entry, Lane::Query).await
            {
                layers.remapped(&old, new);
            }
        }
    }

    /// For an instance that has let go of its layers.
    pub async fn close(&self, keeper: &CatalogKeeper<E>) {
        let (context, id) = (&*self.context, self.place.id);
        if self.is_dropped() {
            let give_up = context.env.uptime() + LAST_READS;
            while self.sharing.follows
                && !self.holdings.in_use().is_empty()
                && context.env.uptime() < give_up
                && !self.is_stopping()
            {
                context.env.sleep(ROUND).await;
            }
            clear_copies(&context.env, &self.sharing.cache, id, None).await;
        } else if !self.sharing.follows && context.is_sound() {
            let mark = |catalog: &mut Catalog| {
                catalog.store.phase = Phase::Closed;
                Ok(())
            };
            if let Err(error) = keeper.update(mark).await {
                tracing::warn!(collection = %context.info.name, %error, "closed without telling the store");
            } else if self.sweep(keeper, Readers::Heeded).await != Ok(true) {
                lock(&self.sharing.unswept).insert(id);
            }
        } else if let Some(shipper) = context.shipper.get()
            && self.sharing.check_writer().is_err()
        {
            // A successor that is still waiting out the lease has not fenced the log yet.
            let _ = shipper.ship(context).await;
        }
        self.holdings.release(&keeper.current()).await;
        self.withdraw(keeper.current().store.phase).await;
    }
}
