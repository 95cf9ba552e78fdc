//! What one collection does for a revert, a branch and an erasure.

use std::{sync::Arc, time::Duration};

use super::Collection;
use crate::{
    catalog::{Catalog, Recall},
    log::commits::Lister,
    read::{Erasures, KeyForm, too_old},
    upkeep::{Eraser, Reach},
    write::WritePath,
};
use esker_io::Env;
use esker_model::{
    Clock, ErrorCode, Provenance, ReadOptions, Result, Revert, RevertReport, Undo, Write, WriteId,
};

impl<E: Env> Collection<E> {
    /// `id` lets a second try of the request get the answer of the first.
    pub async fn revert(
        &self,
        request: &Revert,
        who: &str,
        id: Option<WriteId>,
        deadline: Duration,
    ) -> Result<RevertReport> {
        self.parts.storage.catalog.check_writable()?;
        if self.clock() == Clock::Source {
            let why = "on a source clock only the source makes commits; a branch can begin at any snapshot";
            return Err(ErrorCode::InvalidArgument.with(why));
        }
        let present = self.rows(&ReadOptions::default(), deadline).await?;
        let span = match request.undo {
            Undo::To(ref moment) => {
                self.check_existed(moment)?;
                (self.rows(&ReadOptions::as_of(moment.clone()), deadline).await?.at(), None)
            }
            Undo::Commit(at) if at <= present.horizon() => {
                return Err(too_old(at.previous(), present.horizon()));
            }
            Undo::Commit(at) => {
                let present = present.clone();
                let find = move |access| {
                    Lister { log: present.log(access), clock: Clock::Server }.entry(at)
                };
                if at > self.watch().frontier() || self.read(find).await?.is_none() {
                    return Err(ErrorCode::NotFound.with(format!("there is no commit {at}")));
                }
                (at.previous(), Some(at))
            }
        };
        drop(present);
        let _held = self.holds().add(span.0);
        let provenance =
            Provenance { id, message: request.message.clone(), ..Provenance::default() };
        let write = Write { ops: &[], provenance: Some(&provenance), who };
        self.context().contain_change(self.parts.loads.revert(request, span, write, deadline)).await
    }

    /// Whether a batch with this id or this place in a stream has been stored already.
    pub(crate) fn has_stored(&self, provenance: &Provenance) -> Result<bool> {
        let (WritePath { admission, committer, .. }, now) =
            (&self.parts.writes, self.context().env.wall_clock());
        let recalled = provenance.id.map(|id| admission.recall(&id, now)).transpose()?;
        if provenance.is_shared() {
            committer.check_form(provenance)?;
        }
        Ok(matches!(recalled, Some(Recall::Stored(_)))
            || committer.durable_ledger().judge(provenance)?.is_some())
    }

    pub(crate) fn eraser(&self) -> &Eraser<E> {
        self.touch();
        &self.parts.eraser
    }

    pub(crate) fn erasures(&self) -> Arc<Erasures> {
        Arc::clone(&self.parts.storage.layers.state().erasures)
    }

    /// For a view that has nothing of `source` from after those erasures, and is taking no rows.
    pub(crate) async fn follow_erasures(
        &self,
        source: &Self,
        form: KeyForm,
        deadline: Duration,
    ) -> Result<()> {
        let latest = self.catalog().erasures.latest;
        if source.catalog().erasures.latest <= latest {
            return Ok(());
        }
        let new = source.erasures().all().iter().filter(|it| it.when > latest).cloned().collect();
        self.eraser().record(new, Reach::View(form), deadline).await
    }

    /// With a shared store, a branch must not be made before this.
    pub(crate) async fn allow_borrowers(&self) -> Result<()> {
        let _running = self.context().enter()?;
        let edit = |catalog: &mut Catalog| {
            catalog.store.has_lent = true;
            Ok(())
        };
        self.parts.storage.catalog.update(edit).await
    }
}
