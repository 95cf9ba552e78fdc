//! Turns one table's changes within a transaction into the writes of one commit.
//!
//! Every write is a whole document, so a transaction of any size can be a bulk load. What an update
//! leaves out comes from the old row, else from the stored document, else from the table itself.
//! The table will do only if nothing has changed the row since. If not, the collection is stale.

use std::{mem, thread, time::Duration};

use esker_client::{Error, Read, Result, Scan, Timestamp, limits};
use esker_import::{Transaction, Write};
use esker_json::{self as json, Document};
use esker_model::Lsn;
use indexmap::IndexMap;

use crate::{
    bad_rows::{self, BadRows},
    mapping::Mapping,
    pgoutput::{Cell, Change},
    target::{self, Target},
    wire::Connection,
};

/// Changes are taken in groups, which share their queries of PostgreSQL and of the collection.
const GROUP_CHANGES: usize = 256;
const GROUP_BYTES: usize = 4 << 20;
/// That the rest of their transaction may yet mend.
const MAX_REFUSED: usize = 10_000;

pub enum Halt {
    /// The stream cannot tell what the table holds, for this reason. Only a snapshot can.
    Stale(String),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What all tables of a transaction share.
pub struct Context<'a> {
    pub control: &'a mut Connection,
    pub bad_rows: Option<&'a mut BadRows>,
    pub xid: u32,
    /// Where its commit starts.
    pub commit: Lsn,
}

pub struct Applier {
    pub mapping: Mapping,
    pub target: Target,
    /// Whether documents lack some rows or columns, so that a change may not concern them.
    is_partial: bool,
    open: Open,
    pub transactions: u64,
    pub skipped: u64,
}

#[derive(Default)]
struct Open {
    group: Vec<Change>,
    group_bytes: usize,
    writes: Transaction,
    has_writes: bool,
    /// Each alias that the transaction has given or taken, as a document whose body is the key.
    aliases: Transaction,
    refused: IndexMap<Vec<u8>, Error>,
}

impl Applier {
    pub fn new(mapping: Mapping, target: Target, is_partial: bool) -> Self {
        Self { mapping, target, is_partial, open: Open::default(), transactions: 0, skipped: 0 }
    }

    pub fn push(&mut self, mut change: Change, context: &mut Context<'_>) -> Result<(), Halt> {
        if let (Some(old), Some(new)) = (&change.old, &mut change.new) {
            let unknown = new.iter_mut().zip(old).filter(|it| *it.0 == Cell::Unknown);
            unknown.for_each(|(new, old)| new.clone_from(old));
        }
        let open = &mut self.open;
        open.group_bytes +=
            change.old.iter().chain(&change.new).flatten().map(Cell::bytes).sum::<usize>();
        open.group.push(change);
        if open.group.len() < GROUP_CHANGES && open.group_bytes < GROUP_BYTES {
            Ok(())
        } else {
            self.apply_group(context)
        }
    }

    pub fn truncate(&mut self) {
        self.open = Open { has_writes: true, ..Open::default() };
        self.open.writes.truncate();
    }

    pub fn commit(
        &mut self,
        end: Lsn,
        time: Timestamp,
        context: &mut Context<'_>,
    ) -> Result<(), Halt> {
        self.apply_group(context)?;
        self.check_refused(0)?;
        context.bad_rows.iter_mut().try_for_each(|it| it.sync())?;
        let Open { writes, has_writes: true, .. } = mem::take(&mut self.open) else {
            return Ok(());
        };
        let what = format!("transaction {} committed", context.xid);
        self.target.commit(writes, end, target::message(end, &what, time))?;
        self.transactions += 1;
        Ok(())
    }

    fn apply_group(&mut self, context: &mut Context<'_>) -> Result<(), Halt> {
        let mut group = mem::take(&mut self.open.group);
        self.open.group_bytes = 0;
        let table = &self.mapping.table;
        let is_untestable = |row: &&mut Vec<Cell>| {
            table.columns.iter().zip(&**row).any(|it| it.0.is_tested && *it.1 == Cell::Unknown)
        };
        for row in group.iter_mut().filter_map(|it| it.new.as_mut()).filter(is_untestable) {
            *row = self.fetch(row, context)?;
        }
        let rows = Vec::from_iter(group.iter().filter_map(|it| it.new.as_deref()));
        let mut verdicts = table.test(context.control, &rows)?.into_iter();
        if self.target.documents.is_full() {
            self.target.settle()?;
        }
        let needy = group.iter().filter(|it| group.len() > 1 && self.needs_earlier(it));
        let keys = Vec::from_iter(
            needy.filter_map(|it| self.mapping.key(it.old.as_ref().or(it.new.as_ref())?)),
        );
        self.target.documents.prefetch(keys.iter().map(|key| &**key));
        for change in group {
            let is_chosen = change.new.is_some() && verdicts.next() == Some(true);
            self.apply(change, is_chosen, context)?;
        }
        Ok(self.check_refused(MAX_REFUSED)?)
    }

    fn needs_earlier(&self, change: &Change) -> bool {
        !change.is_insert
            && (self.is_partial
                || change.new.as_ref().is_some_and(|row| row.contains(&Cell::Unknown)))
    }

    fn apply(
        &mut self,
        change: Change,
        is_chosen: bool,
        context: &mut Context<'_>,
    ) -> Result<(), Halt> {
        let old_key = match change.old.as_ref().or(change.new.as_ref()) {
            Some(row) if !change.is_insert => self.take_key(row)?,
            _ => None,
        };
        let earlier = match &old_key {
            Some(key) if self.needs_earlier(&change) => self.get(key)?,
            _ => None,
        };
        let mut new = None;
        if let Some(mut row) = change.new.filter(|_| is_chosen) {
            let key = self.mapping.key(&row).ok_or_else(unnamed_row)?;
            if earlier.is_none() && row.contains(&Cell::Unknown) {
                row = self.fetch(&row, context)?;
            }
            self.check_news(&key, &row, old_key.as_deref())?;
            self.give_alias(&row, &key)?;
            new = Some((self.mapping.document(key.clone(), &row, earlier.as_ref()), key, row));
        }
        let is_replaced = matches!(&new, Some((Ok(_), key, _)) if Some(key) == old_key.as_ref());
        if let Some(key) = old_key {
            self.open.refused.swap_remove(&key);
            let may_be_stored =
                limits::check_key(&key).is_ok() && (!self.is_partial || earlier.is_some());
            if may_be_stored && !is_replaced {
                self.write(Write::Delete(key))?;
            }
        }
        match (new, &mut context.bad_rows) {
            (Some((Ok(new), ..)), _)
                if self.is_partial
                    && is_replaced
                    && earlier.is_some_and(|it| self.mapping.is_stored_as(&new, &it)) => {}
            (Some((Ok(document), ..)), _) => self.write(Write::Put(document))?,
            (Some((Err(cause), key, row)), Some(file)) => {
                self.skipped += 1;
                file.add(&self.mapping, &key, &row, context.commit, &cause)?;
            }
            (Some((Err(cause), key, _)), None) => _ = self.open.refused.insert(key, cause),
            (None, _) => {}
        }
        Ok(())
    }

    fn check_news(&mut self, key: &[u8], row: &[Cell], old_key: Option<&[u8]>) -> Result<(), Halt> {
        if self.mapping.sizes_a_vector(row) {
            return Err(Halt::Stale("a vector column has got its first value".to_owned()));
        }
        // Until its check, a deferrable key may be that of two rows, and a document holds one.
        if self.mapping.table.root.has_deferrable_key
            && old_key != Some(key)
            && self.get(key)?.is_some()
        {
            return Err(Halt::Stale("two rows had one key within a transaction".to_owned()));
        }
        Ok(())
    }

    /// Of the row that a change names. `None` if it is known that no document has it.
    fn take_key(&mut self, row: &[Cell]) -> Result<Option<Vec<u8>>, Halt> {
        if self.mapping.table.alias.is_empty() {
            return self.mapping.key(row).ok_or_else(unnamed_row).map(Some);
        }
        let alias = self.mapping.alias(row).ok_or_else(unnamed_row)?;
        let key = match self.open.aliases.written(alias.as_bytes())? {
            Some(given) => given.map(|document| document.body),
            None if self.open.writes.truncates() => None,
            None => self.find_stored(&alias)?,
        };
        self.open.aliases.push(Write::Delete(alias.into_bytes()))?;
        Ok(key)
    }

    fn give_alias(&mut self, row: &[Cell], key: &[u8]) -> Result<(), Halt> {
        if !self.mapping.table.alias.is_empty() {
            let alias = self.mapping.alias(row).ok_or_else(unnamed_row)?.into_bytes();
            self.open.aliases.push(Write::Put(Document {
                key: alias,
                body: key.to_vec(),
                vector: None,
                expires_at: None,
                state: None,
            }))?;
        }
        Ok(())
    }

    fn find_stored(&mut self, alias: &str) -> Result<Option<Vec<u8>>> {
        self.target.settle()?;
        let wanted = json::members(alias)?;
        let scan = Scan::all().filter(Mapping::filter_for(&wanted));
        for row in self.target.collection.rows(scan, Read::latest()) {
            let row =
                row.map_err(|error| error.context("looking a row up by its replica identity"))?;
            let body = String::from_utf8_lossy(&row.body);
            let members = json::members(&body)?;
            if wanted
                .iter()
                .all(|(name, value)| members.get(name).is_some_and(|it| it.get() == value.get()))
            {
                return Ok(Some(row.key));
            }
        }
        Ok(None)
    }

    fn fetch(&self, row: &[Cell], context: &mut Context<'_>) -> Result<Vec<Cell>, Halt> {
        let mut fetch = || self.mapping.table.fetch(context.control, row, context.xid);
        if let Some(whole) = fetch()? {
            return Ok(whole);
        }
        // The stream may bring a commit an instant before queries see it.
        thread::sleep(Duration::from_millis(20));
        fetch()?.ok_or_else(|| {
            Halt::Stale(format!(
                "an update has left out a large value that no document holds, and the row has changed \
                 again (ALTER TABLE {} REPLICA IDENTITY FULL avoids this)",
                self.mapping.table.name()
            ))
        })
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<Document>> {
        match limits::check_key(key) {
            Ok(()) => self.open.writes.get(key, &mut self.target.documents),
            Err(_) => Ok(None),
        }
    }

    fn write(&mut self, write: Write) -> Result<()> {
        self.open.has_writes = true;
        self.open.writes.push(write)
    }

    fn check_refused(&self, allowed: usize) -> Result<()> {
        match self.open.refused.first().filter(|_| self.open.refused.len() > allowed) {
            Some((key, cause)) => Err(bad_rows::refusal(&self.mapping, key, cause)),
            None => Ok(()),
        }
    }
}

fn unnamed_row() -> Halt {
    Halt::Stale("a change does not say which row it concerns".to_owned())
}
