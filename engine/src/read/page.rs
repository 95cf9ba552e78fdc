//! What all kinds of scan share: the limits of a page, and the hash that ties a token to its query.

use esker_index::{Access, Read, Work};
use esker_model::{ErrorCode, Facets, Result, Scan, Version, limits};
use xxhash_rust::xxh3::Xxh3;
use zerocopy::IntoBytes;

use super::state::ReadState;

/// A page ends with the row that takes it past this.
const PAGE_BYTES: usize = 4 << 20;

/// Is given each row of a page, with its score if the scan ranks.
pub type Visit<'a> = &'a mut dyn FnMut(Version<'_>, Option<f32>) -> Result<()>;

/// What follows the rows of a page.
#[derive(Default)]
pub struct PageEnd {
    pub continuation: Option<Vec<u8>>,
    pub facets: Facets,
}

pub struct PageWriter<'a> {
    state: &'a ReadState,
    visit: Visit<'a>,
    rows_left: usize,
    bytes: usize,
    access: Access,
}

impl<'a> PageWriter<'a> {
    pub fn new(state: &'a ReadState, limit: usize, access: Access, visit: Visit<'a>) -> Self {
        Self { state, visit, rows_left: limit, bytes: 0, access }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows_left == 0 || self.bytes >= PAGE_BYTES
    }

    #[inline]
    pub fn push(&mut self, row: Version<'_>, score: Option<f32>) -> Read<()> {
        let row = self.state.with_body(row, self.access)?;
        self.rows_left -= 1;
        self.bytes += row.key.len() + row.content_bytes();
        self.access.allow(Work::Bytes(self.bytes))?;
        Ok((self.visit)(row, score)?)
    }
}

pub fn check(scan: &Scan) -> Result<()> {
    limits::check_page(scan.limit)?;
    if scan.reverse && (scan.sort.is_some() || scan.is_ranked()) {
        return Err(ErrorCode::InvalidArgument
            .with("only the order of keys can be reversed; a sort has its own direction"));
    }
    limits::check("facets", scan.facets.len(), limits::MAX_FIELDS)?;
    limits::check("values of a facet", scan.facet_limit, limits::MAX_PAGE_ROWS)?;
    scan.range.check_limits()
}

/// Covers all that decides which rows come, and in which order.
pub fn query_hash(scan: &Scan) -> u64 {
    let Scan { range, reverse, filter, sort, text, vector, .. } = scan;
    let mut hasher = Xxh3::new();
    let mut add = |tag: u8, parts: &[&[u8]]| {
        for part in parts {
            hasher.update(&[tag]);
            hasher.update(&(part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
    };
    add(0, &[&[u8::from(*reverse)], &range.start]);
    range.end.iter().for_each(|end| add(1, &[end]));
    if let Some(filter) = filter {
        add(2, &[filter.text.as_bytes()]);
        for (name, value) in &filter.parameters {
            add(3, &[name.as_bytes(), value.to_string().as_bytes()]);
        }
    }
    sort.iter().for_each(|it| add(4, &[it.field.as_bytes(), &[it.descending.into()]]));
    if let Some(it) = text {
        let field = it.field.as_deref().unwrap_or_default();
        add(
            5,
            &[
                it.text.as_bytes(),
                field.as_bytes(),
                &[it.all_terms.into(), scan.range_statistics.into()],
            ],
        );
    }
    if let Some(it) = vector {
        add(6, &[it.vector.as_bytes(), &[it.exact.into()]]);
        it.using.iter().for_each(|name| add(7, &[name.as_bytes()]));
        it.sparse.iter().for_each(|it| add(8, &[it.indices.as_bytes(), it.values.as_bytes()]));
    }
    hasher.digest()
}
