//! The objects of the simulated stores, and the client through which a process reaches them.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use esker_io::{Listed, Part, Service, Tag, Verb};
use esker_model::{Error, ErrorCode, Result};

/// So small that many sets of a test are uploaded in parts.
const PART_BYTES: usize = 64 << 10;

/// Every object of every store, by its URL.
pub struct Objects {
    pub by_url: BTreeMap<String, Bytes>,
    /// Those that are neither finished nor aborted, by id, each with its parts by index.
    pub uploads: BTreeMap<String, BTreeMap<usize, Bytes>>,
    /// The names of the sets and chunks that a request has put after it had failed.
    pub late: Vec<String>,
    /// What the files of sets held, by URL.
    pub deleted: BTreeMap<String, Bytes>,
    uploads_begun: u64,
    pub part_bytes: usize,
    pub ignores_conditions: bool,
}

impl Default for Objects {
    fn default() -> Self {
        Self {
            by_url: BTreeMap::new(),
            uploads: BTreeMap::new(),
            late: Vec::new(),
            deleted: BTreeMap::new(),
            uploads_begun: 0,
            part_bytes: PART_BYTES,
            ignores_conditions: false,
        }
    }
}

#[derive(Default)]
pub struct Link {
    pub is_cut: AtomicBool,
    pub is_paused: AtomicBool,
    pub is_root_hidden: AtomicBool,
    pub is_read_only: AtomicBool,
    pub delay_micros: AtomicU64,
}

pub struct Client {
    pub objects: Arc<Mutex<Objects>>,
    pub link: Arc<Link>,
    pub root: String,
}

impl Client {
    fn reach(&self, verb: Verb) -> Result<MutexGuard<'_, Objects>> {
        if self.link.is_cut.load(Relaxed) {
            return Err(ErrorCode::StoreUnavailable.with(format!("cannot reach {}", self.root)));
        }
        if self.link.is_read_only.load(Relaxed) && matches!(verb, Verb::Put | Verb::Delete) {
            return Err(ErrorCode::PermissionDenied.with(format!("cannot write to {}", self.root)));
        }
        Ok(self.objects.lock().unwrap())
    }

    fn url(&self, name: &str) -> String {
        format!("{}{name}", self.root)
    }
}

impl Service for Client {
    fn get(&self, name: &str) -> Result<Option<(Bytes, Tag)>> {
        Ok(self.reach(Verb::Get)?.by_url.get(&self.url(name)).map(|it| (it.clone(), Tag::of(it))))
    }

    fn get_range(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let part = |it: &Bytes| {
            it.slice(it.len().min(range.start as usize)..it.len().min(range.end as usize))
        };
        Ok(self.reach(Verb::Get)?.by_url.get(&self.url(name)).map(part))
    }

    fn put(&self, name: &str, expected: Option<&Tag>, bytes: Bytes) -> Result<Option<Tag>> {
        let mut objects = self.reach(Verb::Put)?;
        let present = objects.by_url.get(&self.url(name)).map(|it| Tag::of(it));
        if present.as_ref() != expected && !objects.ignores_conditions {
            return Ok(None);
        }
        objects.by_url.insert(self.url(name), Bytes::copy_from_slice(&bytes));
        Ok(Some(Tag::of(&bytes)))
    }

    fn list(&self, prefix: &str) -> Result<Vec<Listed>> {
        let (objects, prefix) = (self.reach(Verb::List)?, self.url(prefix));
        let listed = |(url, bytes): (&String, &Bytes)| {
            Some(Listed { name: url.strip_prefix(&prefix)?.to_owned(), bytes: bytes.len() as u64 })
        };
        Ok(objects.by_url.range(prefix.clone()..).map_while(listed).collect())
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        let mut objects = self.reach(Verb::Delete)?;
        for name in names {
            let gone = objects.by_url.remove_entry(&self.url(name));
            objects.deleted.extend(gone.filter(|it| it.0.contains("/sets/")));
        }
        Ok(())
    }

    fn begin_parts(&self, name: &str) -> Result<String> {
        let mut objects = self.reach(Verb::Put)?;
        objects.uploads_begun += 1;
        let upload = format!("{}#{}", self.url(name), objects.uploads_begun);
        objects.uploads.insert(upload.clone(), BTreeMap::new());
        Ok(upload)
    }

    fn put_part(&self, _: &str, upload: &str, part: Part) -> Result<String> {
        let mut objects = self.reach(Verb::Put)?;
        let parts = objects.uploads.get_mut(upload).ok_or_else(no_such_upload)?;
        parts.insert(part.index, Bytes::copy_from_slice(&part.bytes));
        Ok(part.index.to_string())
    }

    /// As in S3, it replaces whatever has the name.
    fn finish_parts(&self, name: &str, upload: &str, receipts: Vec<String>) -> Result<()> {
        let mut objects = self.reach(Verb::Put)?;
        let parts = objects.uploads.remove(upload).ok_or_else(no_such_upload)?;
        let part = |receipt: &String| &parts[&receipt.parse().expect("it is an index")][..];
        let whole = receipts.iter().map(part).collect::<Vec<_>>().concat();
        objects.by_url.insert(self.url(name), whole.into());
        Ok(())
    }

    fn abort_parts(&self, _: &str, upload: &str) -> Result<()> {
        self.reach(Verb::Delete)?.uploads.remove(upload);
        Ok(())
    }

    fn part_bytes(&self) -> usize {
        self.objects.lock().unwrap().part_bytes
    }
}

fn no_such_upload() -> Error {
    ErrorCode::StoreUnavailable.with("there is no such upload")
}
