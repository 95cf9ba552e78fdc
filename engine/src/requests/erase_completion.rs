//! Carries an erasure to each collection of its name, their views, and the branches made from it.
//!
//! All of it is done again after a crash, until the root's mark on the name is gone.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use esker_io::Env;
use esker_model::{CollectionInfo, CollectionName, ErrorCode, Result, Timestamp, interrupt};
use tokio::sync::MutexGuard;

use crate::{
    backoff::backoff,
    catalog::{Alias, not_found},
    read::{Erasure, KeyForm},
    shard::Shard,
    upkeep::Reach,
};

const VIEW_CHECK: Duration = Duration::from_millis(5);
/// How long a step may wait, and a failure last, however late it is.
const RETRIES: Duration = Duration::from_secs(1);

impl<E: Env> Shard<E> {
    /// Does nothing unless the root has the name marked. It waits for as long as the work takes, and
    /// gives up after `deadline` only if that keeps failing.
    pub(crate) async fn complete_erasure(
        self: &Rc<Self>,
        name: &CollectionName,
        deadline: Duration,
    ) -> Result<()> {
        let (mut failures, mut limit) = (0, None);
        loop {
            let error =
                match self.try_to_complete(name, deadline.max(self.env.uptime() + RETRIES)).await {
                    Ok(true) => return Ok(()),
                    Ok(false) => continue,
                    Err(error) => error,
                };
            // A view may have been rebuilt or a branch dropped on the way.
            if !error.code().is_retryable() && error.code() != ErrorCode::CollectionNotFound {
                return Err(error);
            }
            self.check_running().and(interrupt::check())?;
            let limit = *limit.get_or_insert(deadline.max(self.env.uptime() + RETRIES));
            if self.env.uptime() >= limit || self.host.locate(name).is_err() {
                let why =
                    format!("the rows are hidden, and their removal goes on: {}", error.message());
                return Err(ErrorCode::NotReady.with(why));
            }
            self.env.sleep(backoff(failures)).await;
            failures += 1;
        }
    }

    /// False if another erasure has come meanwhile.
    async fn try_to_complete(
        self: &Rc<Self>,
        name: &CollectionName,
        deadline: Duration,
    ) -> Result<bool> {
        let kinship = self.host.kinship.lock().await;
        // The files of a name that has been dropped meanwhile may not be gone yet.
        let alias = self.host.names.alias(name).ok_or_else(|| not_found(name))?;
        let Some(after) = alias.erasing_after else { return Ok(true) };
        let current = self.open_named(name, deadline).await?;
        let (all, latest) = (current.erasures(), current.catalog().erasures.latest);
        drop(current);
        let names = [vec![name.clone()], self.host.names.branches_of(name)].concat();
        self.record_in(&names, (all.all(), after), deadline).await?;
        drop(kinship);

        let mut members = Vec::new();
        for name in &names {
            members.extend(self.collections_of(name));
            members.extend(self.erase_from_views(name, deadline).await?);
        }
        for member in &members {
            self.open_named(member, deadline).await?.eraser().await_purge(deadline).await?;
        }

        // A branch lets go of a borrowed file first, so that its lender can delete it.
        let _kinship = self.host.kinship.lock().await;
        self.host.scrub_unnamed(&self.env).await?;
        for member in members.iter().rev() {
            self.open_named(member, deadline).await?.eraser().delete_leftovers().await?;
        }
        if self.open_named(name, deadline).await?.catalog().erasures.latest != latest {
            return Ok(false);
        }
        let mut registrar = self.registrar().await;
        let done = |member: CollectionName| {
            let mut alias = Alias { erased_at: Some(latest), ..self.host.names.alias(&member)? };
            alias.erasing_after.take_if(|_| member == *name);
            Some((member, alias))
        };
        let touched = BTreeSet::from_iter(members.iter().map(CollectionName::alias));
        registrar.change_all(touched.into_iter().filter_map(done).collect()).await.map(|()| true)
    }

    /// Records those of `erasures` that were made after `after`, in each collection of the names.
    async fn record_in(
        self: &Rc<Self>,
        names: &[CollectionName],
        (erasures, after): (&[Erasure], Timestamp),
        deadline: Duration,
    ) -> Result<()> {
        let new = Vec::from_iter(erasures.iter().filter(|it| it.when > after).cloned());
        for member in names.iter().flat_map(|name| self.collections_of(name)) {
            let collection = self.open_named(&member, deadline).await?;
            collection.eraser().record(new.clone(), Reach::Everything, deadline).await?;
        }
        Ok(())
    }

    /// Before a drop: has the branches record any erasure that is under way, and marks them, so that
    /// they complete it themselves. The result keeps new erasures out. `origin` is not opened, since
    /// it may be dropped for its damage.
    pub(super) async fn hand_erasures_down(
        self: &Rc<Self>,
        origin: &CollectionInfo,
    ) -> Result<Option<MutexGuard<'_, ()>>> {
        let (names, name) = (&self.host.names, &origin.name.alias());
        if names.branches_of(name).is_empty() {
            return Ok(None);
        }
        let kinship = self.host.kinship.lock().await;
        let alias = names.alias(name).filter(|it| it.current == Some(origin.id));
        let Some(after) = alias.and_then(|it| it.erasing_after) else { return Ok(Some(kinship)) };
        let erasures = self.host.read_erasures(&self.env, name, origin.id).await?;
        let deadline = self.env.uptime() + self.host.config.net.default_timeout;
        let branches = names.branches_of(name);
        self.record_in(&branches, (&erasures, after), deadline).await.map_err(|error| {
            error.context(format_args!("the branches of {name} must first take its erasure"))
        })?;
        let mut registrar = self.registrar().await;
        let mark = |branch: CollectionName| {
            let mut alias = names.alias(&branch)?;
            alias.erasing_after = Some(alias.erasing_after.map_or(after, |it| it.min(after)));
            Some((branch, alias))
        };
        registrar.change_all(branches.into_iter().filter_map(mark).collect()).await?;
        Ok(Some(kinship))
    }

    /// Gives the collections of the views, once each has recorded the erasures of its source.
    async fn erase_from_views(
        self: &Rc<Self>,
        source: &CollectionName,
        deadline: Duration,
    ) -> Result<Vec<CollectionName>> {
        let (mut members, collection) = (Vec::new(), self.open_named(source, deadline).await?);
        self.views().attend(source);
        for (name, view) in self.host.names.views_of(source) {
            for id in self.host.names.alias(&name).unwrap_or_default().ids() {
                let rows = self.open_named(members.push_mut(name.with_id(id)), deadline).await?;
                if id != view.generation.id {
                    rows.follow_erasures(&collection, KeyForm::of(&view.definition), deadline)
                        .await?;
                }
                // Only its maintainer knows when no row is on its way to it.
                while rows.catalog().erasures.latest < collection.catalog().erasures.latest {
                    rows.context().check_open().and(interrupt::check())?;
                    if self.env.uptime() >= deadline
                        && let Some(why) = self.views().status(&rows).and_then(|it| it.error)
                    {
                        let why = format!("view {name} has not taken the erasure: {why}");
                        return Err(ErrorCode::NotReady.with(why));
                    }
                    // Its maintainer retires when the source is closed.
                    collection.context().check_open()?;
                    self.env.sleep(VIEW_CHECK).await;
                }
            }
        }
        Ok(members)
    }

    /// The one that it points to comes first. An unfinished import holds only writes that are yet to come.
    pub(super) fn collections_of(&self, name: &CollectionName) -> Vec<CollectionName> {
        let alias = self.host.names.alias(name).unwrap_or_default();
        alias.current.iter().chain(&alias.former).map(|&id| name.with_id(id)).collect()
    }
}
