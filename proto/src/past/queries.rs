//! The fields of the requests.

use esker_model::{ChangeQuery, DiffQuery, HistoryQuery, KeyRange, Result};

use crate::{
    field::{Field, PutField},
    numbers::tag,
    read::{put_moment, put_range, take_bound, take_moment},
    search::{put_filter, take_filter},
};

pub fn put_history(out: &mut Vec<u8>, query: &HistoryQuery) {
    out.put_bytes(tag::KEY, &query.key);
    put_moment(out, tag::FROM, &query.from);
    put_moment(out, tag::TO, &query.to);
    out.put_uint(tag::PREVIEW_BYTES, query.preview_bytes as u64);
    put_paging(out, &query.within, query.limit, &query.continuation);
}

/// False if the field is not one of the query's.
pub fn take_history(query: &mut HistoryQuery, field: Field<'_>) -> Result<bool> {
    match field.tag {
        tag::KEY => query.key = field.short()?,
        tag::FROM => query.from = Some(take_moment(field)?),
        tag::TO => query.to = Some(take_moment(field)?),
        tag::PREVIEW_BYTES => query.preview_bytes = field.uint()? as usize,
        _ => {
            return take_paging(
                &mut query.within,
                &mut query.limit,
                &mut query.continuation,
                field,
            );
        }
    }
    Ok(true)
}

pub fn put_changes(out: &mut Vec<u8>, query: &ChangeQuery) {
    put_moment(out, tag::FROM, &query.after);
    out.put_flag(tag::WAIT, query.waits);
    put_paging(out, &query.range, query.limit, &query.continuation);
}

pub fn take_changes(query: &mut ChangeQuery, field: Field<'_>) -> Result<()> {
    match field.tag {
        tag::FROM => query.after = Some(take_moment(field)?),
        tag::WAIT => query.waits = field.uint()? != 0,
        _ if take_paging(&mut query.range, &mut query.limit, &mut query.continuation, field)? => {}
        _ => field.skip_if_ignorable()?,
    }
    Ok(())
}

pub fn put_diff(out: &mut Vec<u8>, query: &DiffQuery) {
    put_moment(out, tag::FROM, &Some(query.from.clone()));
    put_moment(out, tag::TO, &Some(query.to.clone()));
    put_filter(out, &query.filter);
    put_paging(out, &query.range, query.limit, &query.continuation);
}

pub fn take_diff(query: &mut DiffQuery, field: Field<'_>) -> Result<()> {
    match field.tag {
        tag::FROM => query.from = take_moment(field)?,
        tag::TO => query.to = take_moment(field)?,
        _ if take_filter(&mut query.filter, field)? => {}
        _ if take_paging(&mut query.range, &mut query.limit, &mut query.continuation, field)? => {}
        _ => field.skip_if_ignorable()?,
    }
    Ok(())
}

fn put_paging(out: &mut Vec<u8>, range: &KeyRange, limit: usize, token: &Option<Vec<u8>>) {
    put_range(out, range);
    out.put_uint(tag::LIMIT, limit as u64);
    token.iter().for_each(|token| out.put_bytes(tag::CONTINUATION, token));
}

fn take_paging(
    range: &mut KeyRange,
    limit: &mut usize,
    token: &mut Option<Vec<u8>>,
    field: Field<'_>,
) -> Result<bool> {
    match field.tag {
        tag::LIMIT => *limit = field.uint()? as usize,
        tag::CONTINUATION => *token = Some(field.short()?),
        _ => return take_bound(range, field),
    }
    Ok(true)
}
