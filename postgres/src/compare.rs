//! The difference between a table's rows and a collection's documents, in bounded memory.

use esker_client::{
    Error, ErrorCode, KeyRange, Read, Result, Scan, Timestamp, blocking::Collection, limits,
};
use esker_import::{Transaction, Write};
use esker_json::{Document, invalid};

use crate::{mapping::Mapping, pgoutput::Cell};

const GROUP_ROWS: usize = 1000;
const GROUP_BYTES: usize = 4 << 20;

pub enum Difference<'a> {
    Missing(Document),
    Changed(Document),
    /// A document with no row, or whose row cannot be stored.
    Extra(Vec<u8>),
    Unstorable {
        key: Vec<u8>,
        row: &'a [Cell],
        cause: Error,
    },
}

type Visit<'a> = &'a mut dyn FnMut(Difference<'_>) -> Result<()>;

pub struct Comparison<'a> {
    mapping: &'a Mapping,
    collection: &'a mut Collection,
    at: Timestamp,
    group: Vec<Document>,
    group_bytes: usize,
    /// The keys that both have. It serves as a set that moves to a file when it grows.
    shared: Transaction,
    /// How many documents no row has been found for.
    pub unmatched: u64,
}

impl<'a> Comparison<'a> {
    /// The snapshot `at` must stay readable.
    pub fn new(
        mapping: &'a Mapping,
        collection: &'a mut Collection,
        at: Timestamp,
    ) -> Result<Self> {
        let unmatched = collection.count(KeyRange::all(), Read::as_of(at))?.count;
        Ok(Self {
            mapping,
            collection,
            at,
            group: Vec::new(),
            group_bytes: 0,
            shared: Transaction::default(),
            unmatched,
        })
    }

    pub fn add(&mut self, row: &[Cell], visit: Visit<'_>) -> Result<()> {
        let key = self
            .mapping
            .key(row)
            .ok_or_else(|| invalid("a row has a key that cannot be spelled"))?;
        match self.mapping.document(key.clone(), row, None) {
            Ok(document) => self.group.push(document),
            Err(cause) => return visit(Difference::Unstorable { key, row, cause }),
        }
        self.group_bytes += row.iter().map(Cell::bytes).sum::<usize>();
        if self.group.len() < GROUP_ROWS && self.group_bytes < GROUP_BYTES {
            Ok(())
        } else {
            self.compare_group(visit)
        }
    }

    pub fn finish(mut self, visit: Visit<'_>) -> Result<()> {
        self.compare_group(visit)?;
        let scan = Scan::all().limit(limits::MAX_PAGE_ROWS);
        let mut rows = self.collection.rows(scan, Read::as_of(self.at));
        while self.unmatched > 0
            && let Some(row) = rows.next().transpose()?
        {
            if self.shared.written(&row.key)?.is_none() {
                self.unmatched -= 1;
                visit(Difference::Extra(row.key))?;
            }
        }
        Ok(())
    }

    fn compare_group(&mut self, visit: Visit<'_>) -> Result<()> {
        let group = std::mem::take(&mut self.group);
        let keys = Vec::from_iter(group.iter().map(|it| &*it.key));
        let mut stored =
            if self.unmatched == 0 { Vec::new() } else { self.get(&keys)? }.into_iter();
        self.group_bytes = 0;
        for new in group {
            let Some(old) = stored.next().flatten() else {
                visit(Difference::Missing(new))?;
                continue;
            };
            self.unmatched = self.unmatched.saturating_sub(1);
            self.shared.push(Write::Delete(new.key.clone()))?;
            if !self.mapping.is_stored_as(&new, &old) {
                visit(Difference::Changed(new))?;
            }
        }
        Ok(())
    }

    /// The stored documents may be far larger than the rows are now, and too large for one answer.
    fn get(&mut self, keys: &[&[u8]]) -> Result<Vec<Option<Document>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        match self.collection.get_many(keys, Read::as_of(self.at).with_vector(true)) {
            Err(error) if error.code() == ErrorCode::LimitExceeded && keys.len() > 1 => {
                let (first, second) = keys.split_at(keys.len() / 2);
                Ok([self.get(first)?, self.get(second)?].concat())
            }
            lookup => Ok(lookup?.rows.into_iter().map(|row| row.map(Document::from)).collect()),
        }
    }
}
