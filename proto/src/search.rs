//! The fields of a request that filter, rank, sort and sum up.

use esker_model::{
    ErrorCode, Filter, Result, Scan, Sort, TextQuery, VectorQuery, bundle, limits, vector,
};

use crate::field::{Field, PutField, malformed, required};

mod tag {
    pub const FILTER: u8 = 0x50;
    pub const TEXT: u8 = 0x52;
    pub const NEAR: u8 = 0x55;
    pub const NEAR_SPARSE: u8 = 0x5C;
    pub const SORT: u8 = 0x58;
    pub const FACET: u8 = 0x5A;
    pub const FACET_LIMIT: u8 = 0x5B;
    pub const RANGE_STATISTICS: u8 = 0x5F;
    // Each of these follows the field that it belongs to.
    pub const PARAMETERS: u8 = 0x51;
    pub const TEXT_FIELD: u8 = 0x53;
    pub const ALL_TERMS: u8 = 0x54;
    pub const EXACT: u8 = 0x56;
    pub const EFFORT: u8 = 0x57;
    pub const DESCENDING: u8 = 0x59;
    pub const USING: u8 = 0x5D;
}

pub fn put_filter(out: &mut Vec<u8>, filter: &Option<Filter>) {
    let Some(filter) = filter else { return };
    out.put_bytes(tag::FILTER, filter.text.as_bytes());
    if !filter.parameters.is_empty() {
        out.put_bytes(tag::PARAMETERS, &filter.parameters_json());
    }
}

pub fn put_search(out: &mut Vec<u8>, scan: &Scan) {
    put_filter(out, &scan.filter);
    if let Some(TextQuery { text, field, all_terms }) = &scan.text {
        out.put_bytes(tag::TEXT, text.as_bytes());
        field.iter().for_each(|name| out.put_bytes(tag::TEXT_FIELD, name.as_bytes()));
        out.put_flag(tag::ALL_TERMS, *all_terms);
    }
    out.put_flag(tag::RANGE_STATISTICS, scan.range_statistics);
    if let Some(query) = &scan.vector {
        match &query.sparse {
            Some(sparse) => out.put_json(tag::NEAR_SPARSE, sparse),
            None => out.put_bytes(tag::NEAR, &vector::to_bytes(&query.vector)),
        }
        query.using.iter().for_each(|name| out.put_bytes(tag::USING, name.as_bytes()));
        out.put_flag(tag::EXACT, query.exact);
        query.effort.iter().for_each(|&effort| out.put_uint(tag::EFFORT, effort.into()));
    }
    if let Some(Sort { field, descending }) = &scan.sort {
        out.put_bytes(tag::SORT, field.as_bytes());
        out.put_flag(tag::DESCENDING, *descending);
    }
    scan.facets.iter().for_each(|name| out.put_bytes(tag::FACET, name.as_bytes()));
    if scan.facet_limit != Scan::default().facet_limit {
        out.put_uint(tag::FACET_LIMIT, scan.facet_limit as u64);
    }
}

/// False if the field is not one of a filter.
pub fn take_filter(filter: &mut Option<Filter>, field: Field<'_>) -> Result<bool> {
    match field.tag {
        tag::FILTER => *filter = Some(Filter::new(long_text(field, "bytes in a filter")?)),
        tag::PARAMETERS => {
            *filter = Some(required(filter.take(), "filter")?.bind_all(field.bytes)?);
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// False if the field is not one of a search.
pub fn take_search(scan: &mut Scan, field: Field<'_>) -> Result<bool> {
    let Scan { filter, text, vector, sort, facets, facet_limit, .. } = scan;
    match field.tag {
        tag::TEXT => {
            let words = long_text(field, "bytes in a search's text")?.to_owned();
            *text = Some(TextQuery { text: words, ..TextQuery::default() });
        }
        tag::TEXT_FIELD => required(text.as_mut(), "text")?.field = Some(field.name()?),
        tag::ALL_TERMS => required(text.as_mut(), "text")?.all_terms = field.uint()? != 0,
        tag::NEAR => {
            let numbers = vector::numbers(take_vector(field)?).collect();
            *vector = Some(VectorQuery { vector: numbers, ..VectorQuery::default() });
        }
        tag::NEAR_SPARSE => {
            let sparse = field.long_json("a sparse vector", 32 * limits::MAX_SPARSE_VALUES)?;
            *vector = Some(VectorQuery { sparse: Some(sparse), ..VectorQuery::default() });
        }
        tag::USING => required(vector.as_mut(), "near")?.using = Some(field.name()?),
        tag::EXACT => required(vector.as_mut(), "near")?.exact = field.uint()? != 0,
        tag::EFFORT => {
            let effort = field.uint()?.try_into().unwrap_or(u32::MAX);
            required(vector.as_mut(), "near")?.effort = Some(effort);
        }
        tag::SORT => *sort = Some(Sort { field: field.name()?, descending: false }),
        tag::DESCENDING => required(sort.as_mut(), "sort")?.descending = field.uint()? != 0,
        tag::FACET => {
            limits::check("facets", facets.len() + 1, limits::MAX_FIELDS)?;
            facets.push(field.name()?);
        }
        tag::RANGE_STATISTICS => scan.range_statistics = field.uint()? != 0,
        tag::FACET_LIMIT => *facet_limit = field.uint()? as usize,
        _ => return take_filter(filter, field),
    }
    Ok(true)
}

#[inline]
pub fn take_vector(field: Field<'_>) -> Result<&[u8]> {
    let (numbers, rest) = field.bytes.as_chunks::<4>();
    if !rest.is_empty() {
        return Err(malformed(format!(
            "a vector of {} bytes is not whole floats",
            field.bytes.len()
        )));
    }
    if bundle::is_bundle(field.bytes) {
        return Err(ErrorCode::InvalidArgument.with("a vector must have only finite numbers"));
    }
    limits::check("dimensions in a vector", numbers.len(), limits::MAX_DIMENSIONS)?;
    Ok(field.bytes)
}

fn long_text<'a>(field: Field<'a>, what: &str) -> Result<&'a str> {
    limits::check(what, field.bytes.len(), limits::MAX_FILTER_BYTES)?;
    field.text()
}
