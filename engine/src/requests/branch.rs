//! Makes a collection that shares the files of another, up to one of its snapshots.
//!
//! In a data directory the branch has hard links to them. In a shared store it borrows them.

use std::{rc::Rc, time::Duration};

use esker_index::Source;
use esker_io::Env;
use esker_model::{
    BranchReport, CollectionName, ErrorCode, Moment, ReadOptions, Result, Timestamp,
};

use crate::{
    catalog::{Catalog, ErasureState, SetEntry},
    collection::{Collection, Image},
    read::too_old,
    shard::{Shard, Unnamed},
    store,
};

impl<E: Env> Shard<E> {
    /// The branch is placed on this core, as `origin` is.
    pub async fn branch(
        self: &Rc<Self>,
        origin: &Collection<E>,
        name: &CollectionName,
        at: Option<Moment>,
        deadline: Duration,
    ) -> Result<BranchReport> {
        self.host.check_nameable(name).and_then(|()| self.host.check_free(name))?;
        origin.catalog().check_writable().map_err(|it| it.context("it cannot be branched"))?;
        self.disk.request(0).await?;
        at.iter().try_for_each(|moment| origin.check_existed(moment))?;
        let at =
            origin.rows(&ReadOptions { as_of: at, ..ReadOptions::default() }, deadline).await?.at();
        let _held = origin.holds().add(at);
        if at > origin.catalog().flushed_ts {
            origin.flush().await?;
        }
        if self.host.sharing.is_some() {
            origin.allow_borrowers().await?;
        }
        origin.eraser().purged(deadline).await?;
        let _kinship = self.host.kinship.lock().await;
        let _files = origin.eraser().keep_files().await;
        let image = origin.purged_image(Duration::ZERO).await?;

        let mut unnamed = Unnamed::new(self);
        let new = self.plan_branch(&unnamed, &image, at)?;
        let made = async {
            unnamed.create(&new).await?;
            let (env, layout) = (&self.env, &self.host.layout);
            match &self.host.sharing {
                Some(sharing) => store::borrow(&sharing.place(env, new.id), &new).await,
                None => {
                    let [theirs, ours] =
                        [origin.info().id, new.id].map(|id| layout.local_collection(env, id));
                    ours.share(&theirs, new.file_names().into_iter()).await
                }
            }
        };
        let named = match made.await {
            Ok(()) => self.registrar().await.name_branch((origin.info(), at), name, new.id).await,
            // No name can lead to what it has made.
            Err(error) if error.code() == ErrorCode::OutcomeUnknown => {
                Err(ErrorCode::Unavailable.with(error.message()))
            }
            Err(error) => self.host.names.check_exists(origin.info()).and(Err(error)),
        };
        unnamed.finish(&named).await;
        self.registry().declare().await;
        named.map(|()| BranchReport {
            name: name.clone(),
            id: new.id,
            origin: origin.info().name.alias(),
            at,
        })
    }

    fn plan_branch(
        &self,
        unnamed: &Unnamed<'_, E>,
        Image { catalog: origin, sets, .. }: &Image,
        at: Timestamp,
    ) -> Result<Catalog> {
        if at < origin.horizon {
            return Err(too_old(at, origin.horizon));
        }
        // Its own files get later numbers than those that it shares.
        let mut new = Catalog { version: origin.version, ..unnamed.plan(origin, at) };
        for (entry, set) in origin.sets.iter().zip(sets).take_while(|it| it.1.window().first <= at)
        {
            let end = if set.window().last > at { Some(at) } else { entry.end };
            new.sets.push(SetEntry { end, ..entry.clone() });
        }
        if origin.erasures.file.is_some() {
            let branched_at =
                Some(origin.erasures.branched_at.map_or(at, |earlier| earlier.min(at)));
            new.erasures = ErasureState { branched_at, ..origin.erasures.clone() };
        }
        if self.host.sharing.is_some() {
            let lender = |name: &str| *origin.store.borrowed.get(name).unwrap_or(&origin.id);
            new.store.borrowed =
                new.file_names().into_iter().map(|name| (name.to_owned(), lender(name))).collect();
        }
        Ok(new)
    }
}
