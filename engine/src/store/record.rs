//! Reader records: each says which catalog versions one reader holds.
//!
//! Stores have no conditional delete. So a record is withdrawn by a conditional write of one that
//! holds nothing, which anyone may then replace.

use esker_io::{Bucket, Env, Tag};
use esker_model::{Error, ErrorCode, ReaderInterval, Result, envelope::Enveloped};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{MAX_ROUNDS, PARALLEL_REQUESTS, place::Place};
use crate::catalog::Catalog;

/// Above every version. JSON still keeps it exact.
pub const ALL_VERSIONS: u64 = (1 << 53) - 1;
const WRITE_ATTEMPTS: usize = 3;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Versions {
    pub oldest: u64,
    pub newest: u64,
}

#[derive(Serialize, Deserialize)]
struct Record {
    /// Of the data directory that wrote it.
    nonce: u64,
    /// Random, so that no two writes have the same bytes.
    write: u64,
    holds: Option<Versions>,
}

impl Enveloped for Record {
    const MAGIC: [u8; 8] = *b"ESKRREAD";
    const FORMAT: u32 = 1;
}

impl Record {
    /// One that cannot be understood holds everything, and is nobody's.
    fn parse(bytes: &[u8]) -> (Option<u64>, Option<Versions>) {
        let everything = Versions { oldest: 0, newest: ALL_VERSIONS };
        Self::unseal(bytes, "").map_or((None, Some(everything)), |it| (Some(it.nonce), it.holds))
    }

    /// It may be another's, so only the operator can say that nobody relies on it.
    fn check(bytes: &[u8], place: &str) -> Result<()> {
        Self::unseal(bytes, place).map(drop).map_err(|error| {
            let remedy = "if its reader has stopped, run `esker storage readers forget`";
            error.code().with(format!("{}; {remedy}", error.message()))
        })
    }
}

/// The one owner of a record.
pub struct Announcer<E> {
    env: E,
    readers: Bucket<E>,
    name: String,
    nonce: u64,
    tag: Option<Tag>,
    /// What the record holds, unless a write is in doubt.
    settled: Option<Option<Versions>>,
}

impl<E: Env> Announcer<E> {
    pub fn new(env: &E, readers: &Bucket<E>, name: String, nonce: u64) -> Self {
        Self {
            env: env.clone(),
            readers: readers.clone(),
            name,
            nonce,
            tag: None,
            settled: Some(None),
        }
    }

    /// `holds` must cover all that is in use, since the write may take effect even if it fails.
    pub async fn announce(&mut self, holds: Versions) -> Result<()> {
        self.write(Some(holds)).await
    }

    /// Announces `catalog`, or a later one, and gives it once none of its sets can be deleted: they
    /// were still named after the record was written, so whoever unnames them will see that.
    pub async fn secure(
        &mut self,
        place: &Place<E>,
        oldest: Option<u64>,
        mut catalog: Catalog,
    ) -> Result<Catalog> {
        for _ in 0..MAX_ROUNDS {
            let newest = catalog.version;
            self.announce(Versions { oldest: oldest.unwrap_or(newest), newest }).await?;
            let (_, latest) = place.read_catalog().await?;
            if latest.version == newest || catalog.file_names().is_subset(&latest.file_names()) {
                return Ok(catalog);
            }
            catalog = latest;
        }
        Err(place.contended())
    }

    /// A delete could come late and take a later record with it, so only the last use deletes.
    pub async fn withdraw(&mut self, is_last_use: bool) {
        if self.settled == Some(None) {
            return;
        }
        let outcome = match self.write(None).await {
            Ok(()) if is_last_use => self.readers.delete([&self.name]).await,
            outcome => outcome,
        };
        match outcome {
            Err(error)
                if !matches!(error.code(), ErrorCode::InUse | ErrorCode::PermissionDenied) =>
            {
                tracing::warn!(%error, "a reader record stays until it is reclaimed or forgotten");
            }
            _ => {}
        }
    }

    /// Withdraws the record if an earlier process of this data directory has left it.
    pub async fn reclaim(mut self) -> Result<()> {
        let Some((bytes, tag)) = self.readers.get(&self.name).await? else { return Ok(()) };
        if let (Some(nonce), holds @ Some(_)) = Record::parse(&bytes)
            && nonce == self.nonce
        {
            (self.tag, self.settled) = (Some(tag), Some(holds));
            self.write(None).await?;
        }
        Ok(())
    }

    async fn write(&mut self, holds: Option<Versions>) -> Result<()> {
        if self.settled.take_if(|settled| *settled != holds).is_none() && self.settled.is_some() {
            return Ok(());
        }
        let place = self.readers.locate(&self.name);
        let bytes = Record { nonce: self.nonce, write: self.env.random(), holds }.seal();
        for _ in 0..WRITE_ATTEMPTS {
            let outcome =
                self.readers.put(&self.name, self.tag.as_ref(), bytes.clone().into()).await;
            let found = match &outcome {
                Ok(Some(tag)) => Some((bytes.clone().into(), tag.clone())),
                Err(error) if error.code() == ErrorCode::PermissionDenied => {
                    return Err(denied(error));
                }
                _ => self.readers.get(&self.name).await?,
            };
            let (found, tag) = found.unzip();
            found.as_deref().map_or(Ok(()), |found| Record::check(found, &place))?;
            if let Some((nonce, Some(_))) = found.as_deref().map(Record::parse)
                && nonce != Some(self.nonce)
            {
                return Err(ErrorCode::InUse.with(format!(
                    "{place} belongs to another process: give this one another reader id, or, if \
                     that one is gone, run `esker storage readers forget`"
                )));
            }
            self.tag = tag;
            if found.is_some_and(|found| found == bytes) {
                self.settled = Some(holds);
                return Ok(());
            }
            outcome?;
        }
        Err(ErrorCode::StoreUnavailable.with(format!("{place} was not written")))
    }
}

fn denied(cause: &Error) -> Error {
    ErrorCode::PermissionDenied.with(format!(
        "a reader must be allowed to write and delete under readers/ (s3:PutObject and \
         s3:DeleteObject, or blobs/write and blobs/delete on Azure), or else read --unannounced: {}",
        cause.message()
    ))
}

/// The records that hold anything, by name.
pub async fn read_all(readers: &Bucket<impl Env>) -> Result<Vec<ReaderInterval>> {
    let read = async |reader: String| -> Result<_> {
        let holds = readers.get(&reader).await?.and_then(|(bytes, _)| Record::parse(&bytes).1);
        Ok(holds.map(|Versions { oldest, newest }| ReaderInterval { reader, oldest, newest }))
    };
    let reads = stream::iter(readers.list().await?).map(|listed| read(listed.name));
    let found: Vec<_> = reads.buffered(PARALLEL_REQUESTS).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// What is wrong with each record, if anything is.
pub async fn check_all(readers: &Bucket<impl Env>) -> Result<Vec<Result<()>>> {
    let check = async |reader: String| -> Result<_> {
        let found = readers.get(&reader).await?;
        Ok(found.map_or(Ok(()), |(bytes, _)| Record::check(&bytes, &readers.locate(&reader))))
    };
    let checks = stream::iter(readers.list().await?).map(|listed| check(listed.name));
    checks.buffered(PARALLEL_REQUESTS).try_collect().await
}

/// Withdraws another's record, if it is still as `seen`.
pub async fn forget<E: Env>(env: &E, readers: &Bucket<E>, seen: &ReaderInterval) -> Result<()> {
    let ReaderInterval { reader, oldest, newest } = seen;
    let changed = |now: &str| {
        ErrorCode::VersionConflict
            .with(format!("the record of {reader} {now}; nothing was forgotten"))
    };
    let is_listed = readers.list().await?.iter().any(|listed| listed.name == *reader);
    let found = if is_listed { readers.get(reader).await? } else { None };
    let Some((holds, tag)) = found.and_then(|(bytes, tag)| Some((Record::parse(&bytes).1?, tag)))
    else {
        return Err(ErrorCode::NotFound.with(format!("there is no record of a reader {reader:?}")));
    };
    if (holds.oldest, holds.newest) != (*oldest, *newest) {
        return Err(changed(&format!("now holds {} to {}", holds.oldest, holds.newest)));
    }
    let bytes = Record { nonce: 0, write: env.random(), holds: None }.seal();
    let outcome = readers.put(reader, Some(&tag), bytes.clone().into()).await;
    if matches!(outcome, Ok(Some(_))) || readers.get(reader).await?.is_some_and(|it| it.0 == bytes)
    {
        return Ok(());
    }
    outcome.and(Err(changed("has just changed")))
}
