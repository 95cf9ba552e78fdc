//! Checks every checksum and every reference of a store, a backup or a data directory.

use std::{collections::BTreeSet, io, ops::Range, path::Path, pin::pin, rc::Rc};

use bytes::Bytes;
use esker_index::{FORMAT, Window, copy_verified};
use esker_io::{
    Env, Lane, LocalStore, MappedFile, Remote,
    wal::{Segments, WalReader},
};
use esker_model::{
    CollectionId, CollectionInfo, CollectionName, Error, ErrorCode, Result, Timestamp, VerifyReport,
};
use futures_util::{StreamExt, stream};

use crate::{
    backup::Repository,
    cas::Epochal,
    catalog::{Catalog, FileEntry, Root},
    store::{
        Announcer, Identity, Layout, PARALLEL_REQUESTS, Place, RootKeeper, StoredFile,
        check_journal, check_lease, check_release, record,
    },
};

#[derive(Default)]
struct Verifier(VerifyReport);

impl Verifier {
    /// Notes damage and goes on. Any other error means that the check could not be made.
    fn note<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error)
                if matches!(error.code(), ErrorCode::Corruption | ErrorCode::UnsupportedFormat) =>
            {
                self.0.problems.push(error.to_string());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// `check` is given a file and its format, and must read every block.
    async fn check_sets(
        &mut self,
        catalog: &Catalog,
        place: &str,
        check: impl AsyncFn(&FileEntry, u32) -> Result<Window>,
    ) -> Result<()> {
        let mut reached = Timestamp::ZERO;
        if let Some(file) = &catalog.erasures.file {
            self.0.bytes += self.note(check(file, FORMAT).await)?.map_or(0, |_| file.bytes);
        }
        for (index, entry) in catalog.entries().enumerate() {
            for file in entry.files().skip(1) {
                let checked = self.note(check(file, entry.format).await)?;
                self.0.bytes += checked.map_or(0, |_| file.bytes);
            }
            let Some(window) = self.note(check(&entry.file, entry.format).await)? else { continue };
            (self.0.sets, self.0.bytes) = (self.0.sets + 1, self.0.bytes + entry.file.bytes);
            let window = entry.commit_ts.map_or(window, |at| Window { first: at, last: at });
            let window = Window { last: entry.end.unwrap_or(window.last), ..window };
            // The runs of an import follow the sets, and have no timestamps yet.
            if index < catalog.sets.len()
                && (window.first < reached || window.last > catalog.flushed_ts)
            {
                let what = format!("the commits of {} are out of order", entry.file.name);
                self.note::<()>(Err(Error::corruption(place, 0, what)))?;
            }
            reached = window.last;
        }
        Ok(())
    }

    /// Reads the files that are not `checked` yet.
    async fn check_backups(
        &mut self,
        repository: &Repository<'_, impl Env>,
        name: &CollectionName,
        checked: &mut BTreeSet<(CollectionId, String)>,
    ) -> Result<()> {
        for (id, backup) in repository.read_all(name).await? {
            let Some(backup) = self.note(backup)?.filter(|it| !it.is_removed) else { continue };
            for catalog in backup.catalogs() {
                let files =
                    catalog.sets.iter().flat_map(|set| set.files().map(move |it| (set, it)));
                for (set, file) in
                    files.filter(|it| checked.insert((catalog.id, it.1.name.clone())))
                {
                    let read =
                        repository.file(catalog.id, file).check(repository.env, set.format).await;
                    // It may have been removed meanwhile.
                    if read.is_err()
                        && repository.read(name, id).await?.is_none_or(|it| it.is_removed)
                    {
                        continue;
                    }
                    if self.note(read)?.is_some() {
                        self.0.sets += u64::from(*file == set.file);
                        self.0.bytes += file.bytes;
                    }
                }
            }
        }
        Ok(())
    }

    async fn check_log(&mut self, place: &Place<impl Env>, catalog: &Catalog) -> Result<()> {
        let (log, first) = (&place.log, catalog.store.first_chunk);
        let listed: Vec<_> = log.list().await?.into_iter().map(|(number, _)| number).collect();
        let needed = first..listed.last().map_or(first, |last| last + 1);
        let numbers = listed.iter().copied().filter(|&number| number < first).chain(needed);
        let reads = stream::iter(numbers).map(async |number| (number, log.read(number).await));
        let (mut reads, mut absent) = (pin!(reads.buffered(PARALLEL_REQUESTS)), Vec::new());
        while let Some((number, outcome)) = reads.next().await {
            match self.note(outcome)? {
                Some(Some(chunk)) => {
                    (self.0.log_entries, self.0.bytes) =
                        (self.0.log_entries + 1, self.0.bytes + chunk.bytes());
                }
                Some(None) => absent.push(number),
                None => {}
            }
        }
        // The writer may have flushed them meanwhile.
        let first = place.read_catalog().await?.1.store.first_chunk;
        for number in absent.into_iter().filter(|&number| number >= first) {
            self.note::<()>(Err(log.missing(number)))?;
        }
        Ok(())
    }

    async fn check_wal(
        &mut self,
        env: &impl Env,
        layout: &Layout,
        catalog: &Catalog,
    ) -> Result<()> {
        let read = async {
            let segments =
                Segments::open(env.clone(), layout.wal(catalog.id), catalog.anchor).await?;
            let mut reader = WalReader::new(Rc::new(segments));
            while let Some(group) = reader.next_group().await? {
                (self.0.log_entries, self.0.bytes) =
                    (self.0.log_entries + 1, self.0.bytes + group.payload.len() as u64);
            }
            reader.check_end(catalog.known_frames).await
        };
        let outcome = read.await;
        self.note(outcome).map(drop)
    }
}

pub async fn verify_store(
    env: &impl Env,
    remote: &Remote,
    root: &Root,
    name: Option<&CollectionName>,
    is_announced: bool,
) -> Result<VerifyReport> {
    let mut verifier = Verifier::default();
    verifier.note(check_release(env, remote).await)?;
    verifier.note(check_lease(env, remote).await)?;
    for outcome in check_journal(env, remote).await? {
        verifier.note(outcome)?;
    }
    let mut checked = BTreeSet::new();
    let reader = format!("{:016x}-verify", env.random());
    for info in chosen(root, name)? {
        let place = Place::new(env, remote, info.id);
        verifier.0.collections += 1;
        let Some((_, mut catalog)) = verifier.note(place.read_catalog().await)? else {
            continue;
        };
        let mut announcer = Announcer::new(env, &place.readers, reader.clone(), env.random());
        let outcome = async {
            if is_announced {
                catalog = announcer.secure(&place, None, catalog).await?;
                for outcome in record::check_all(&place.readers).await? {
                    verifier.note(outcome)?;
                }
            }
            checked.extend(catalog.files().map(|file| (info.id, file.name.clone())));
            verifier.check_log(&place, &catalog).await?;
            let check = async |file: &FileEntry, format| {
                StoredFile::new(&place, file, Some(is_announced))
                    .lent_by(&place, catalog.store.borrowed.get(&file.name))
                    .check(env, format)
                    .await
            };
            verifier.check_sets(&catalog, &place.locate_catalog(), check).await
        };
        let outcome = outcome.await;
        announcer.withdraw(true).await;
        outcome?;
    }
    if root.head.term.as_ref().is_some_and(|term| term.keeps_backups) {
        let repository = Repository { env, remote: remote.clone() };
        for name in name.map_or_else(|| root.head.names.keys().collect(), |name| vec![name]) {
            verifier.check_backups(&repository, name, &mut checked).await?;
        }
    }
    Ok(verifier.0)
}

/// For a data directory that no daemon is using. Of one whose writer has a store, only the WALs.
pub async fn verify_data(
    env: &impl Env,
    data: &Path,
    settings: &esker_config::Store,
    name: Option<&CollectionName>,
) -> Result<VerifyReport> {
    let mut verifier = Verifier::default();
    let Some(identity) = verifier.note(Identity::read(env, data).await)? else {
        return Ok(verifier.0);
    };
    let (url, claims) = identity.map(|it| (it.store, it.claims)).unwrap_or_default();
    let remote = match &url {
        Some(url) => Some(Remote::connect(env, settings.address(url)?).await?),
        None => None,
    };
    let layout = Layout::new(data, remote);
    let Some(found) = verifier.note(RootKeeper::read(&layout.store(env), &[]).await)? else {
        return Ok(verifier.0);
    };
    if found.is_none()
        && url.is_none()
        && let Err(lost) = layout.check_unused(env).await
        && lost.code() == ErrorCode::Corruption
    {
        return verifier.note::<()>(Err(lost)).map(|_| verifier.0);
    }
    let found = found.map(|keeper| keeper.root);
    let Some(root) = found.filter(|it| it.head.term.iter().all(|it| claims.contains(&it.claim)))
    else {
        let why = format!("{} is not the data directory of a writer", data.display());
        return Err(ErrorCode::NotFound.with(why));
    };
    for ref info @ CollectionInfo { id, .. } in chosen(&root, name)? {
        verifier.0.collections += 1;
        if root.is_unopened(info) {
            continue;
        }
        let Some((_, catalog)) =
            verifier.note(Catalog::read(&layout.collection(env, id), id).await)?
        else {
            continue;
        };
        if root.head.term.iter().all(|term| term.since == catalog.store.term) {
            verifier.check_wal(env, &layout, &catalog).await?;
        }
        if url.is_none() {
            let store = layout.local_collection(env, id);
            let check =
                async |file: &FileEntry, format| check_local(env, &store, file, format).await;
            verifier.check_sets(&catalog, &store.locate(Catalog::NAME), check).await?;
        }
    }
    Ok(verifier.0)
}

async fn check_local<E: Env>(
    env: &E,
    store: &LocalStore<E>,
    entry: &FileEntry,
    format: u32,
) -> Result<Window> {
    let (place, salt, length) = (store.locate(&entry.name), entry.salt, entry.bytes);
    let MappedFile { bytes, pages } = store.map(&entry.name).await?;
    let read = move |range: Range<u64>| {
        let [start, end] = [range.start, range.end].map(|it| bytes.length().min(it as usize));
        pages.fetch(start..end)?;
        Ok(bytes.inspect(|file| Bytes::copy_from_slice(&file[start..end])))
    };
    let check = move || copy_verified((&place, length), (salt, format), read, &mut io::sink());
    env.offload(Lane::Bulk, check).await
}

fn chosen(root: &Root, name: Option<&CollectionName>) -> Result<Vec<CollectionInfo>> {
    Ok(match name {
        Some(name) => vec![CollectionInfo { name: name.clone(), id: root.resolve(name)? }],
        None => root.collections().collect(),
    })
}
