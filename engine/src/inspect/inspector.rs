//! Looks into a store or a backup, with no daemon.

use std::collections::BTreeSet;

use esker_io::{Env, Listed, Remote};
use esker_model::{
    CollectionInfo, CollectionName, ReaderInterval, Result, Retainer, StorageReport, StoreAddress,
    StoredSet, VerifyReport,
};

use super::verify::verify_store;
use crate::{
    catalog::{FileEntry, Root},
    store::{Place, Survey, read_root, record},
};

/// What a dropped collection is called, with its id, until its objects are gone.
const DROPPED: &str = "dropped";

pub struct Inspector<E> {
    env: E,
    remote: Remote,
    root: Root,
}

impl<E: Env> Inspector<E> {
    pub async fn open(env: &E, address: StoreAddress) -> Result<Self> {
        let remote = Remote::connect(env, address).await?;
        Ok(Self { root: read_root(env, &remote, &[]).await?, env: env.clone(), remote })
    }

    /// Of one collection, or of all that have objects.
    pub async fn storage(&self, name: Option<&CollectionName>) -> Result<Vec<StorageReport>> {
        let chosen = match name {
            Some(name) => vec![self.find(name)?],
            None => self.root.collections().chain(self.dropped()).collect(),
        };
        let mut reports = Vec::new();
        for info in chosen {
            reports.push(self.report(info).await?);
        }
        // The root learns only at its next swap that nothing is left of one.
        let named: BTreeSet<_> = self.root.ids().collect();
        reports
            .retain(|it| !it.unnamed_sets.is_empty() || named.contains(&it.id) || name.is_some());
        Ok(reports)
    }

    /// One collection, or all. It may run beside the writer.
    pub async fn verify(
        &self,
        name: Option<&CollectionName>,
        is_announced: bool,
    ) -> Result<VerifyReport> {
        verify_store(&self.env, &self.remote, &self.root, name, is_announced).await
    }

    pub async fn readers(&self, name: &CollectionName) -> Result<Vec<ReaderInterval>> {
        record::read_all(&self.place(&self.find(name)?).readers).await
    }

    /// Fails with `version-conflict` unless the record is still as `seen`.
    pub async fn forget(&self, name: &CollectionName, seen: &ReaderInterval) -> Result<()> {
        record::forget(&self.env, &self.place(&self.find(name)?).readers, seen).await
    }

    fn place(&self, info: &CollectionInfo) -> Place<E> {
        Place::new(&self.env, &self.remote, info.id)
    }

    fn find(&self, name: &CollectionName) -> Result<CollectionInfo> {
        match self.dropped().find(|info| info.name == *name) {
            Some(info) => Ok(info),
            None => Ok(CollectionInfo { name: name.clone(), id: self.root.resolve(name)? }),
        }
    }

    fn dropped(&self) -> impl Iterator<Item = CollectionInfo> {
        let name: CollectionName = DROPPED.parse().expect("it is a valid name");
        let ids = self.root.head.term.iter().flat_map(|term| &term.dropped);
        ids.map(move |&id| CollectionInfo { name: name.with_id(id), id })
    }

    async fn report(&self, info: CollectionInfo) -> Result<StorageReport> {
        let place = self.place(&info);
        let (_, catalog) = place.read_catalog().await?;
        let mut survey = Survey::take(&place, &catalog).await?;
        // A borrowed file lies with its lender, but it is the borrower's readers who keep it.
        let (named, borrowed) = (catalog.file_names(), &catalog.store.borrowed);
        for lender in BTreeSet::from_iter(borrowed.values()) {
            let mut files = place.of(*lender).sets.list().await?;
            files.retain(|Listed { name, .. }| {
                borrowed.get(name) == Some(lender)
                    && !named.contains(&**name)
                    && survey.is_held(name)
            });
            survey.unnamed.extend(files);
        }
        let bytes_of = |is_counted: &dyn Fn(&str) -> bool| {
            survey.unnamed.iter().filter(|set| is_counted(&set.name)).map(|set| set.bytes).sum()
        };
        let retainer = |interval: &ReaderInterval| Retainer {
            retained_bytes: bytes_of(&|set| survey.holds_set(interval, set)),
            interval: interval.clone(),
        };
        let unnamed =
            |Listed { name, bytes }: &Listed| StoredSet { name: name.clone(), bytes: *bytes };
        Ok(StorageReport {
            name: info.name,
            id: info.id,
            epoch: catalog.epoch,
            catalog_version: catalog.version,
            sets: catalog.files().map(FileEntry::listed).collect(),
            unnamed_sets: survey.unnamed.iter().map(unnamed).collect(),
            log_objects: survey.log.len() as u64,
            log_bytes: survey.log.iter().map(|&(_, bytes)| bytes).sum(),
            retained_bytes: bytes_of(&|set| survey.is_held(set)),
            readers: survey.readers.iter().map(retainer).collect(),
        })
    }
}
