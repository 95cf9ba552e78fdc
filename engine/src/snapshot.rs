//! Gets, scans and counts at one timestamp.

use std::sync::Arc;

use esker_index::{Access, Columns, HashedKey, Matches, Read};
use esker_model::{Crdt, Filter, KeyRange, Result, Scan, Timestamp, Version};

use crate::{
    log::Log,
    read::{Origin, PageEnd, PageWriter, ReadState, Search, Token, Walk, page, search, too_old},
    scope::Scope,
};

/// Its answers never change. It holds memory and files back, so it should not be kept for long.
#[derive(Clone)]
pub struct Snapshot {
    state: Arc<ReadState>,
    at: Timestamp,
    columns: Columns,
    scope: Option<Arc<Filter>>,
}

impl Snapshot {
    /// `at` must not be above the frontier at which `state` was taken.
    #[inline]
    pub(crate) fn new(state: Arc<ReadState>, at: Timestamp) -> Result<Self> {
        if at < state.horizon {
            return Err(too_old(at, state.horizon));
        }
        Ok(Self { state, at, columns: Columns::All, scope: None })
    }

    /// For gets and scans that have no use for some columns.
    #[inline]
    pub fn reading(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    /// Its gets, scans and counts then show only the documents that pass. Each of them must ask
    /// [`scope`](Self::scope), or go through [`with_matches`](Self::with_matches).
    #[inline]
    pub fn within(self, scope: Option<Arc<Filter>>) -> Self {
        Self { scope, ..self }
    }

    #[inline]
    pub fn has_fields(&self) -> bool {
        let schema = self.state.reader.schema();
        schema.dynamic || !schema.fields.is_empty()
    }

    #[inline]
    fn scope(&self) -> Result<Option<Scope<'_>>> {
        Scope::new(self.scope.as_deref(), &self.state.reader)
    }

    /// With `is_scored`, no row outside the scope bears on the statistics of text.
    fn with_matches<T>(
        &self,
        rows: (&KeyRange, Option<&Filter>, bool),
        (access, is_scored): (Access, bool),
        read: impl FnOnce(Matches<'_>) -> Read<T>,
    ) -> Read<T> {
        match self.scope()? {
            None => search::with_matches(&self.state, self.at, rows, access, read),
            Some(scope) => {
                scope.with_matches(&self.state, self.at, rows, (access, is_scored), read)
            }
        }
    }

    #[inline]
    pub fn at(&self) -> Timestamp {
        self.at
    }

    pub(crate) fn horizon(&self) -> Timestamp {
        self.state.horizon
    }

    pub(crate) fn origin(&self) -> Origin {
        self.state.origin
    }

    pub(crate) fn log(&self, access: Access) -> Log<'_> {
        Log { state: &self.state, through: self.at, access }
    }

    /// An earlier snapshot of the same state, if `limit` is earlier.
    pub(crate) fn at_most(self, limit: Timestamp) -> Result<Self> {
        Self::new(self.state, self.at.min(limit))
    }

    #[inline]
    pub fn get<'a>(&'a self, key: &'a [u8], access: Access) -> Read<Option<Version<'a>>> {
        let winner = self.state.winner(HashedKey::new(key), self.at, self.columns, access)?;
        let shown = winner.filter(|winner| self.state.shows(winner, self.at));
        let shown = shown.map(|version| self.state.with_body(version, access)).transpose()?;
        match self.scope()? {
            None => Ok(shown),
            Some(scope) => scope.keep(shown, access),
        }
    }

    pub fn prefetch_gets(&self, keys: &[&[u8]]) {
        self.state.prefetch_gets(keys);
    }

    /// The state of a counter or a set that this snapshot has given.
    pub fn crdt_state(&self, version: &Version<'_>) -> Result<Option<Crdt>> {
        self.state.crdt_state(version)
    }

    pub fn count(&self, range: &KeyRange, filter: Option<&Filter>, access: Access) -> Read<u64> {
        range.check_limits()?;
        if filter.is_none()
            && self.scope.is_none()
            && !self.state.erasures.is_pending()
            && !self.state.deltas.iter().any(|delta| delta.has_range_tombstones(self.at))
        {
            return self.state.count(range, self.at, access);
        }
        self.with_matches((range, filter, false), (access, false), |it| Ok(it.count()))
    }

    /// Visits the rows of one page, each with its score if the scan ranks. After a stop, the rows
    /// that were visited are to be thrown away.
    pub fn scan(
        &self,
        scan: &Scan,
        access: Access,
        mut visit: impl FnMut(Version<'_>, Option<f32>) -> Result<()>,
    ) -> Read<PageEnd> {
        page::check(scan)?;
        let (query, origin) = (page::query_hash(scan), self.state.origin);
        let token = scan.continuation.as_ref().map(|token| Token::decode(token, origin.id));
        let position = token.map(|token| token?.0.position_in(query, self.at)).transpose()?;
        let page = PageWriter::new(&self.state, scan.limit, access, &mut visit);
        let end = if scan.needs_indexes() || self.scope.is_some() {
            let (reader, snapshot, columns) = (&*self.state.reader, self.at, self.columns);
            let search = |matches: Matches<'_>| {
                Search { scan, reader, matches, snapshot, position, page, columns }.run()
            };
            let readable = if scan.range_statistics { &scan.range } else { &KeyRange::all() };
            self.with_matches(
                (readable, None, scan.range_statistics),
                (access, scan.has_statistics()),
                search,
            )?
        } else {
            PageEnd {
                continuation: self.scan_keys(scan, position, page, access)?,
                ..PageEnd::default()
            }
        };
        let token = |position: Vec<u8>| {
            Token { snapshot: self.at, query, position: &position }.encode(origin)
        };
        Ok(PageEnd { continuation: end.continuation.map(token), ..end })
    }

    /// Gives the last key of the page, if others are left.
    fn scan_keys(
        &self,
        scan: &Scan,
        after: Option<&[u8]>,
        mut page: PageWriter<'_>,
        access: Access,
    ) -> Read<Option<Vec<u8>>> {
        let beyond = after.map(|last| KeyRange::beyond(last, scan.reverse));
        let range = beyond.unwrap_or_default().intersection(scan.range.clone());
        let (mut last, mut has_more) = (Vec::new(), false);
        self.walk(&range, scan.reverse, access, |row| {
            has_more = page.is_full();
            if !has_more {
                (*row.key).clone_into(&mut last);
                page.push(row, None)?;
            }
            Ok(!has_more)
        })?;
        Ok(has_more.then_some(last))
    }

    /// Visits the rows of a range in the order of their keys, for as long as `visit` says so.
    pub(crate) fn walk(
        &self,
        range: &KeyRange,
        reverse: bool,
        access: Access,
        mut visit: impl FnMut(Version<'_>) -> Read<bool>,
    ) -> Read<()> {
        let (state, snapshot, columns) = (&*self.state, self.at, self.columns);
        let walk = Walk { state, snapshot, columns, reverse, access };
        walk.run(range, &mut |row| visit(state.with_body(row, access)?))
    }
}
