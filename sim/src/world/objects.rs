//! The objects of the simulated stores, and the client through which a process reaches them.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use esker_io::{Listed, Service, Tag, Verb};
use esker_model::{ErrorCode, Result};

/// Every object of every store, by its URL.
pub struct Objects {
    pub by_url: BTreeMap<String, Bytes>,
    pub max_object_bytes: u64,
    pub ignores_conditions: bool,
}

impl Default for Objects {
    fn default() -> Self {
        Self { by_url: BTreeMap::new(), max_object_bytes: u64::MAX, ignores_conditions: false }
    }
}

#[derive(Default)]
pub struct Link {
    pub is_cut: AtomicBool,
    pub is_paused: AtomicBool,
    pub is_root_hidden: AtomicBool,
    pub is_read_only: AtomicBool,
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
        assert!(
            bytes.len() as u64 <= objects.max_object_bytes,
            "{name} is too long for one upload"
        );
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
        names.iter().for_each(|name| _ = objects.by_url.remove(&self.url(name)));
        Ok(())
    }

    fn max_object_bytes(&self) -> u64 {
        self.objects.lock().unwrap().max_object_bytes
    }
}
