//! What all kinds of scan share: the limits of a page, and the hash that ties a token to its query.

use esker_index::{Access, Read, Work};
use esker_model::{
    Details, ErrorCode, Facets, Matching, Result, Scan, SearchOptions, Summary, Version, limits,
};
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
    pub summary: Summary,
    /// For each row, unless none has any.
    pub details: Vec<Details>,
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
        self.rows_left == 0 || self.is_full_of_bytes()
    }

    #[inline]
    pub fn is_full_of_bytes(&self) -> bool {
        self.bytes >= PAGE_BYTES
    }

    #[inline]
    pub fn push(&mut self, row: Version<'_>, score: Option<f32>) -> Read<()> {
        let row = self.state.with_body(row, self.access)?;
        self.rows_left = self.rows_left.saturating_sub(1);
        self.bytes += row.key.len() + row.content_bytes();
        self.access.allow(Work::Bytes(self.bytes))?;
        Ok((self.visit)(row, score)?)
    }
}

pub fn check(scan: &Scan) -> Result<()> {
    let SearchOptions {
        boosts,
        candidates,
        group_by,
        group_size,
        offset,
        total,
        stats,
        highlights,
        ..
    } = &scan.options;
    let refuse = |why| Err(ErrorCode::InvalidArgument.with(why));
    if scan.limit > 0 || !(*total || !scan.facets.is_empty() || !stats.is_empty()) {
        limits::check_page(scan.limit.saturating_mul(group_size.unwrap_or(1).max(1)))?;
    }
    if scan.reverse
        && (!scan.sort.is_empty() || scan.is_ranked() || !boosts.is_empty() || group_by.is_some())
    {
        return refuse("only the order of keys can be reversed; a sort has its own direction");
    }
    if group_size.is_some_and(|size| size == 0 || group_by.is_none()) {
        return refuse("the size of a group needs a field to group by, and must be at least 1");
    }
    if candidates.is_some_and(|count| count == 0 || !scan.is_ranked()) {
        return refuse("candidates need a text or a vector to rank by, and must be at least 1");
    }
    limits::check("candidates", candidates.unwrap_or_default(), limits::MAX_SEARCH_DEPTH)?;
    limits::check("rows of an offset", *offset, limits::MAX_SEARCH_DEPTH - 1)?;
    limits::check(
        "texts and vectors in a search",
        scan.texts.len() + scan.vectors.len(),
        limits::MAX_RANKINGS,
    )?;
    let clauses = scan.sort.len().max(boosts.len()).max(highlights.len());
    limits::check(
        "keys of a sort, boosts or highlighted fields",
        clauses,
        limits::MAX_SEARCH_CLAUSES,
    )?;
    limits::check("fields to sum up", stats.len(), limits::MAX_FIELDS)?;
    limits::check("facets", scan.facets.len(), limits::MAX_FIELDS)?;
    limits::check("values of a facet", scan.facet_limit, limits::MAX_PAGE_ROWS)?;
    scan.range.check_limits()
}

/// Covers all that decides which rows come, and in which order. What a query does not use adds
/// nothing, so a token outlives an upgrade.
pub fn query_hash(scan: &Scan) -> u64 {
    let Scan { range, reverse, filter, sort, texts, vectors, options, .. } = scan;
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
    for it in texts {
        add(
            5,
            &[
                it.text.as_bytes(),
                it.fields.join("\0").as_bytes(),
                &[it.all_terms.into(), scan.range_statistics.into()],
            ],
        );
        if it.matching != Matching::default() {
            add(9, &[&encode(&it.matching)]);
        }
    }
    for it in vectors {
        add(6, &[it.vector.as_bytes(), &[it.exact.into()]]);
        it.using.iter().for_each(|name| add(7, &[name.as_bytes()]));
        it.sparse.iter().for_each(|sparse| {
            add(8, &[sparse.indices.as_bytes(), sparse.values.as_bytes(), &[it.idf.into()]])
        });
    }
    let (offset, total, stats, highlights, explain) = Default::default();
    let order = SearchOptions { offset, total, stats, highlights, explain, ..options.clone() };
    if order != SearchOptions::default() {
        add(10, &[&encode(&order)]);
    }
    hasher.digest()
}

fn encode(part: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_stdvec(part).expect("a vector grows")
}
