//! The collection's documents as the import's commits leave them, acknowledged yet or not.

use esker_client::{Read, Result, blocking::Collection};
use esker_json::Document;
use foldhash::HashMap;

use super::write::{Write, bytes_of};

const MAX_BYTES: usize = 16 << 20;
/// About what an entry of the map takes.
const ENTRY_BYTES: usize = 160;

pub struct DocumentCache {
    pub collection: Collection,
    /// Whether the import makes a new collection, so that the old one's documents do not count.
    pub are_replaced: bool,
    /// Has every key whose latest write is in flight. So the daemon is right about any other.
    known: HashMap<Vec<u8>, Option<Document>>,
    bytes: usize,
}

impl DocumentCache {
    pub fn new(collection: Collection, are_replaced: bool) -> Self {
        Self { collection, are_replaced, known: HashMap::default(), bytes: 0 }
    }

    /// Saves a round trip for each key. If it fails, as when the documents are too large for one
    /// answer, [`get`](Self::get) asks for them one by one.
    pub fn prefetch<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]>) {
        let mut keys = Vec::from_iter(keys.filter(|key| !self.known.contains_key(*key)));
        keys.sort_unstable();
        keys.dedup();
        if keys.is_empty() || self.are_replaced {
            return;
        }
        if let Ok(lookup) = self.collection.get_many(&keys, Read::latest().with_vector(true)) {
            for (key, row) in keys.into_iter().zip(lookup.rows) {
                self.insert(key, row.map(Document::from));
            }
        }
    }

    pub fn get(&mut self, key: &[u8]) -> Result<Option<Document>> {
        match self.known.get(key) {
            Some(known) => Ok(known.clone()),
            None if self.are_replaced => Ok(None),
            None => Ok(self
                .collection
                .get_at(key, Read::latest().with_vector(true))?
                .map(Document::from)),
        }
    }

    pub fn remember(&mut self, write: &Write) {
        self.insert(write.key(), write.document().cloned());
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    /// No write may be in flight.
    pub fn forget(&mut self) {
        self.known.clear();
        self.bytes = 0;
    }

    fn insert(&mut self, key: &[u8], document: Option<Document>) {
        self.bytes += ENTRY_BYTES + key.len() + document.as_ref().map_or(0, bytes_of);
        self.known.insert(key.to_vec(), document);
    }
}
