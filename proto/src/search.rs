//! The fields of a request that filter, rank, sort and sum up.

use esker_model::{
    ErrorCode, Filter, Matching, Result, Scan, SearchOptions, Sort, TextQuery, VectorQuery, bundle,
    limits, vector,
};

use crate::field::{Field, PutField, malformed, required};

mod tag {
    pub const FILTER: u8 = 0x50;
    pub const TEXT: u8 = 0x52;
    pub const NEAR: u8 = 0x55;
    pub const NEAR_SPARSE: u8 = 0x5C;
    pub const SIMILAR: u8 = 0x5E;
    pub const SORT: u8 = 0x58;
    pub const FACET: u8 = 0x5A;
    pub const FACET_LIMIT: u8 = 0x5B;
    pub const OPTIONS: u8 = 0x4D;
    pub const RANGE_STATISTICS: u8 = 0x5F;
    // Each of these follows the field that it belongs to.
    pub const PARAMETERS: u8 = 0x51;
    pub const TEXT_FIELD: u8 = 0x53;
    pub const ALL_TERMS: u8 = 0x54;
    pub const EXACT: u8 = 0x56;
    pub const EFFORT: u8 = 0x57;
    pub const DESCENDING: u8 = 0x59;
    pub const USING: u8 = 0x5D;
    pub const MATCHING: u8 = 0x4E;
    pub const IDF: u8 = 0x4F;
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
    for TextQuery { text, fields, all_terms, matching } in &scan.texts {
        out.put_bytes(tag::TEXT, text.as_bytes());
        if *matching != Matching::default() {
            out.put_json(tag::MATCHING, matching);
        }
        fields.iter().for_each(|name| out.put_bytes(tag::TEXT_FIELD, name.as_bytes()));
        out.put_flag(tag::ALL_TERMS, *all_terms);
    }
    out.put_flag(tag::RANGE_STATISTICS, scan.range_statistics);
    for query in &scan.vectors {
        match (&query.similar, &query.sparse) {
            (Some(text), _) => out.put_bytes(tag::SIMILAR, text.as_bytes()),
            (_, Some(sparse)) => out.put_json(tag::NEAR_SPARSE, sparse),
            _ => out.put_bytes(tag::NEAR, &vector::to_bytes(&query.vector)),
        }
        query.using.iter().for_each(|name| out.put_bytes(tag::USING, name.as_bytes()));
        out.put_flag(tag::EXACT, query.exact);
        out.put_flag(tag::IDF, query.idf);
        query.effort.iter().for_each(|&effort| out.put_uint(tag::EFFORT, effort.into()));
    }
    if scan.options != SearchOptions::default() {
        out.put_json(tag::OPTIONS, &scan.options);
    }
    for Sort { field, descending } in &scan.sort {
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
    let Scan { filter, texts, vectors, sort, facets, facet_limit, .. } = scan;
    limits::check(
        "texts and vectors in a search",
        texts.len() + vectors.len(),
        limits::MAX_RANKINGS,
    )?;
    let (text, vector) = (texts.last_mut(), vectors.last_mut());
    match field.tag {
        tag::TEXT => {
            let words = long_text(field, "bytes in a search's text")?.to_owned();
            texts.push(TextQuery { text: words, ..TextQuery::default() });
        }
        tag::TEXT_FIELD => {
            push(&mut required(text, "text")?.fields, "text fields", clause(field)?)?
        }
        tag::ALL_TERMS => required(text, "text")?.all_terms = field.uint()? != 0,
        tag::MATCHING => required(text, "text")?.matching = field.json("the options of a text")?,
        tag::NEAR => {
            let numbers = vector::numbers(take_vector(field)?).collect();
            vectors.push(VectorQuery { vector: numbers, ..VectorQuery::default() });
        }
        tag::NEAR_SPARSE => {
            let sparse = field.long_json("a sparse vector", 32 * limits::MAX_SPARSE_VALUES)?;
            vectors.push(VectorQuery { sparse: Some(sparse), ..VectorQuery::default() });
        }
        tag::SIMILAR => {
            let text = long_text(field, "bytes in a search's text")?.to_owned();
            vectors.push(VectorQuery { similar: Some(text), ..VectorQuery::default() });
        }
        tag::USING => required(vector, "near")?.using = Some(field.name()?),
        tag::EXACT => required(vector, "near")?.exact = field.uint()? != 0,
        tag::IDF => required(vector, "near")?.idf = field.uint()? != 0,
        tag::EFFORT => {
            required(vector, "near")?.effort = Some(field.uint()?.try_into().unwrap_or(u32::MAX))
        }
        tag::SORT => {
            push(sort, "keys of a sort", Sort { field: clause(field)?, descending: false })?
        }
        tag::DESCENDING => required(sort.last_mut(), "sort")?.descending = field.uint()? != 0,
        tag::FACET => push(facets, "facets", clause(field)?)?,
        tag::OPTIONS => scan.options = field.json("the options of a search")?,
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

fn push<T>(list: &mut Vec<T>, what: &str, item: T) -> Result<()> {
    limits::check(what, list.len() + 1, limits::MAX_FIELDS).map(|()| list.push(item))
}

/// A field's name, with whatever a search says of it.
fn clause(field: Field<'_>) -> Result<String> {
    limits::check("bytes in a name and its options", field.bytes.len(), 16 << 10)?;
    field.text().map(str::to_owned)
}

fn long_text<'a>(field: Field<'a>, what: &str) -> Result<&'a str> {
    limits::check(what, field.bytes.len(), limits::MAX_FILTER_BYTES)?;
    field.text()
}
