//! The fields of the requests that list commits, and that take them back.

use esker_model::{Erase, KeyRange, LogQuery, Result, Revert, Timestamp, Undo, limits};

use crate::{
    batch::{put_message, take_message},
    field::{Field, PutField},
    numbers::tag,
    read::{put_moment, put_range, take_bound, take_moment},
    search::{put_filter, take_filter},
};

pub fn put_log(out: &mut Vec<u8>, query: &LogQuery) {
    put_moment(out, tag::FROM, &query.from);
    put_moment(out, tag::TO, &query.to);
    out.put_flag(tag::ERASURES, query.erasures);
    out.put_uint(tag::LIMIT, query.limit as u64);
    query.continuation.iter().for_each(|token| out.put_bytes(tag::CONTINUATION, token));
}

pub fn take_log(query: &mut LogQuery, field: Field<'_>) -> Result<()> {
    match field.tag {
        tag::FROM => query.from = Some(take_moment(field)?),
        tag::TO => query.to = Some(take_moment(field)?),
        tag::ERASURES => query.erasures = field.uint()? != 0,
        tag::LIMIT => query.limit = field.uint()? as usize,
        tag::CONTINUATION => query.continuation = Some(field.short()?),
        _ => field.skip_if_ignorable()?,
    }
    Ok(())
}

pub fn put_revert(out: &mut Vec<u8>, request: &Revert) {
    match &request.undo {
        Undo::To(moment) => put_moment(out, tag::TO, &Some(moment.clone())),
        Undo::Commit(at) => out.put_uint(tag::UNDONE_COMMIT, at.0),
    }
    put_range(out, &request.range);
    put_filter(out, &request.filter);
    out.put_flag(tag::DRY_RUN, request.dry_run);
    put_message(out, &request.message);
}

pub fn take_revert(request: &mut Revert, field: Field<'_>) -> Result<()> {
    match field.tag {
        tag::TO => request.undo = Undo::To(take_moment(field)?),
        tag::UNDONE_COMMIT => request.undo = Undo::Commit(Timestamp(field.uint()?)),
        tag::DRY_RUN => request.dry_run = field.uint()? != 0,
        tag::MESSAGE => request.message = take_message(field)?,
        _ if take_bound(&mut request.range, field)? || take_filter(&mut request.filter, field)? => {
        }
        _ => field.skip_if_ignorable()?,
    }
    Ok(())
}

pub fn put_erase(out: &mut Vec<u8>, request: &Erase) {
    request.keys.iter().for_each(|key| out.put_bytes(tag::KEY, key));
    if let Some(KeyRange { start, end }) = &request.range {
        // Even an empty start is sent: without any bound, the request has no range.
        out.put_bytes(tag::START, start);
        end.iter().for_each(|end| out.put_bytes(tag::END, end));
    }
    put_filter(out, &request.filter);
    out.put_flag(tag::DRY_RUN, request.dry_run);
    put_message(out, &request.message);
}

pub fn take_erase(request: &mut Erase, field: Field<'_>) -> Result<()> {
    match field.tag {
        tag::KEY => {
            limits::check("keys to erase", request.keys.len() + 1, limits::MAX_ERASED_KEYS)?;
            limits::check_key(field.bytes)?;
            request.keys.push(field.bytes.to_vec());
        }
        tag::START | tag::END => {
            _ = take_bound(request.range.get_or_insert_with(KeyRange::all), field)?
        }
        tag::DRY_RUN => request.dry_run = field.uint()? != 0,
        tag::MESSAGE => request.message = take_message(field)?,
        _ if take_filter(&mut request.filter, field)? => {}
        _ => field.skip_if_ignorable()?,
    }
    Ok(())
}
