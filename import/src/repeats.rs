//! Counts the records of a bulk lane that a later one replaces. One commit has one revision of a
//! key, so a history never sees them.

use esker_json::plural;
use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

#[derive(Default)]
pub struct Repeats {
    /// Hashes of keys. A collision only counts one too many.
    seen: HashSet<u64>,
    count: u64,
}

impl Repeats {
    pub fn add(&mut self, key: &[u8]) {
        self.count += u64::from(!self.seen.insert(xxh3_64(key)));
    }

    pub fn note(&self) -> Option<String> {
        (self.count > 0).then(|| {
            format!(
                "the history lacks {} that a later one with the same key replaced in this one \
                 commit; --lane stream makes a revision of each",
                plural(self.count, "record")
            )
        })
    }
}
