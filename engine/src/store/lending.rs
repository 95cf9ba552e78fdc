//! Files that a branch shares with its origin, and who deletes them.
//!
//! Such a file stays where it was written, with its *lender*. A branch is listed among a lender's
//! borrowers before it is named, while the collection that it is made from still holds the files.
//! A file is needed while the lender or a borrower names it, or has a reader that holds it. Each of
//! them looks at all the others after it has let go, so the last one finds that nobody needs it.

use std::collections::BTreeSet;

use bytes::Bytes;
use esker_io::Env;
use esker_model::{CollectionId, ErrorCode, Result};

use super::{
    place::Place,
    survey::{Survey, Swept},
};
use crate::catalog::{Catalog, Objects, StoreState};

/// Whether a reader's record keeps a file that no catalog names.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    Heeded,
    /// For an erasure. A read that loses a file gets `reader-forgotten`.
    Ignored,
}

/// For a new branch, whose catalog is in the store.
pub async fn borrow(place: &Place<impl Env>, catalog: &Catalog) -> Result<()> {
    for &lender in BTreeSet::from_iter(catalog.store.borrowed.values()) {
        let (borrowers, name) = (place.of(lender).borrowers, place.id.to_string());
        if borrowers.put(&name, None, Bytes::new()).await?.is_none()
            && borrowers.get(&name).await?.is_none()
        {
            return Err(ErrorCode::StoreUnavailable
                .with(format!("{} was not written", borrowers.locate(&name))));
        }
    }
    Ok(())
}

/// Deletes what the collection has left behind and nobody needs, its own or borrowed.
pub async fn sweep(
    mut survey: Survey<'_>,
    place: &Place<impl Env>,
    (epoch, readers): (u64, Readers),
    is_spared: impl Fn(&str) -> bool,
) -> Result<Swept> {
    let StoreState { borrowed, has_lent, .. } = &survey.catalog.store;
    survey.readers.retain(|_| readers == Readers::Heeded);
    let mut lent = BTreeSet::new();
    if *has_lent && !survey.unnamed.is_empty() {
        let names = survey.unnamed.iter().map(|it| it.name.clone()).collect();
        lent = needed_by_borrowers(place, &names, None, readers).await?;
    }
    let swept = survey.sweep(place, epoch, is_spared, &lent).await?;

    let is_gone = |name: &String| {
        swept.gone.iter().any(|it| matches!(&it.objects, Objects::Set(it) if it == name))
    };
    for &id in BTreeSet::from_iter(borrowed.values()) {
        let theirs = || borrowed.iter().filter(|it| *it.1 == id).map(|it| it.0);
        let (lender, mut names) =
            (place.of(id), BTreeSet::from_iter(theirs().filter(|it| is_gone(it)).cloned()));
        if names.is_empty() {
            continue;
        }
        names = &names - &needed_by(&lender, id, &names, readers).await?;
        names = &names - &needed_by_borrowers(&lender, &names, Some(place.id), readers).await?;
        lender.sets.delete(names).await?;
        if theirs().all(is_gone) {
            lender.borrowers.delete([place.id.to_string()]).await?;
        }
    }
    Ok(swept)
}

/// One borrower may be branched and let go while the others are read. So it lists them again.
async fn needed_by_borrowers(
    lender: &Place<impl Env>,
    names: &BTreeSet<String>,
    except: Option<CollectionId>,
    readers: Readers,
) -> Result<BTreeSet<String>> {
    let (mut asked, mut needed) = (BTreeSet::from_iter(except), BTreeSet::new());
    loop {
        let listed =
            lender.borrowers.list().await?.into_iter().filter_map(|it| it.name.parse().ok());
        let new = Vec::from_iter(listed.filter(|&id| asked.insert(id)));
        if new.is_empty() {
            return Ok(needed);
        }
        for id in new {
            needed.extend(needed_by(&lender.of(id), lender.id, names, readers).await?);
        }
    }
}

/// Those of `names`, which are files of `lender`, that one collection needs.
async fn needed_by(
    place: &Place<impl Env>,
    lender: CollectionId,
    names: &BTreeSet<String>,
    readers: Readers,
) -> Result<BTreeSet<String>> {
    let (_, catalog) = place.read_catalog().await?;
    let (named, survey) = (catalog.file_names(), Survey::of_readers(place, &catalog).await?);
    let is_needed = |name: &&String| {
        *catalog.store.borrowed.get(*name).unwrap_or(&place.id) == lender
            && (named.contains(&***name) || readers == Readers::Heeded && survey.is_held(name))
    };
    Ok(names.iter().filter(is_needed).cloned().collect())
}
