//! A batch on the wire: its operations, and where it comes from.

use std::time::Duration;

use esker_model::{
    Action, Author, Expiry, Follows, Op, Provenance, Result, Retry, Source, Timestamp, WriteId,
    bundle, limits,
};
use smallvec::SmallVec;

use crate::{
    field::{Field, PutField, malformed, required, saturate},
    numbers::tag,
    search,
};

pub type Ops<'a> = SmallVec<[Op<'a>; 1]>;

pub fn put_op(out: &mut Vec<u8>, op: &Op<'_>) {
    match op.action {
        Action::Put { .. } => out.put_bytes(tag::PUT, op.key),
        Action::Delete => out.put_bytes(tag::DELETE, op.key),
        Action::Crdt { .. } => out.put_bytes(tag::CRDT, op.key),
        Action::Patch { must_exist, .. } => {
            out.put_bytes(tag::PATCH, op.key);
            out.put_flag(tag::MUST_EXIST, must_exist);
        }
        Action::DeleteRange { end } => {
            out.put_bytes(tag::DELETE_RANGE, op.key);
            end.iter().for_each(|end| out.put_bytes(tag::RANGE_END, end));
        }
        Action::Erase { end } => {
            out.put_bytes(tag::ERASE_RANGE, op.key);
            end.iter().for_each(|end| out.put_bytes(tag::RANGE_END, end));
        }
        Action::DeleteWhere { filter, parameters } => {
            out.put_bytes(tag::DELETE_WHERE, filter.as_bytes());
            if !parameters.is_empty() {
                out.put_bytes(tag::PARAMETERS, parameters);
            }
        }
    }
    op.body().iter().for_each(|body| out.put_bytes(tag::BODY, body));
    if let Some(vectors) = op.vector() {
        out.put_bytes(if bundle::is_bundle(vectors) { tag::VECTORS } else { tag::VECTOR }, vectors);
    }
    match op.expiry() {
        Expiry::Never => {}
        Expiry::After(ttl) => out.put_uint(tag::TTL_NS, saturate(ttl.as_nanos())),
        Expiry::At(at) => out.put_uint(tag::EXPIRES_AT, at.0),
    }
    op.if_version.iter().for_each(|version| out.put_uint(tag::IF_VERSION, version.0));
}

#[inline]
pub fn take_op_field<'a>(ops: &mut Ops<'a>, field: Field<'a>) -> Result<()> {
    let op = match field.tag {
        tag::PUT => Op::put(field.bytes, &[]),
        tag::DELETE => Op::delete(field.bytes),
        tag::PATCH => Op::patch(field.bytes, &[]),
        tag::CRDT => Op::crdt(field.bytes, &[]),
        tag::DELETE_RANGE => Op::new(field.bytes, Action::DeleteRange { end: None }),
        tag::ERASE_RANGE => Op::new(field.bytes, Action::Erase { end: None }),
        tag::DELETE_WHERE => Op::delete_where(field.text()?),
        tag::BODY..=tag::VECTORS => {
            return take_part(required(ops.last_mut(), "operation")?, field);
        }
        _ => return field.skip_if_ignorable(),
    };
    limits::check("operations in a batch", ops.len() + 1, limits::MAX_BATCH_OPS)?;
    if ops.len() == ops.capacity() {
        ops.reserve_exact(ops.len().min(limits::MAX_BATCH_OPS - ops.len()));
    }
    ops.push(op);
    Ok(())
}

#[inline]
fn take_part<'a>(op: &mut Op<'a>, field: Field<'a>) -> Result<()> {
    use Action::{Crdt, DeleteRange, DeleteWhere, Erase, Patch, Put};
    match (field.tag, &mut op.action) {
        (tag::BODY, Put { body, .. } | Patch { patch: body, .. } | Crdt { op: body, .. }) => {
            *body = field.bytes
        }
        (tag::VECTOR, Put { vector, .. } | Patch { vector, .. }) => {
            *vector = Some(search::take_vector(field)?)
        }
        (tag::VECTORS, Put { vector, .. } | Patch { vector, .. })
            if bundle::is_bundle(field.bytes) =>
        {
            *vector = Some(field.bytes)
        }
        (tag::TTL_NS, Put { expiry, .. } | Patch { expiry, .. } | Crdt { expiry, .. }) => {
            *expiry = Expiry::After(Duration::from_nanos(field.uint()?));
        }
        (tag::EXPIRES_AT, Put { expiry, .. } | Patch { expiry, .. } | Crdt { expiry, .. }) => {
            *expiry = Expiry::At(Timestamp(field.uint()?));
        }
        (tag::IF_VERSION, _) => op.if_version = Some(Timestamp(field.uint()?)),
        (tag::MUST_EXIST, Patch { must_exist, .. }) => *must_exist = field.uint()? != 0,
        (tag::RANGE_END, DeleteRange { end } | Erase { end }) => *end = Some(field.bytes),
        (tag::PARAMETERS, DeleteWhere { parameters, .. }) => *parameters = field.bytes,
        (tag, _) => {
            return Err(malformed(format!(
                "field {tag:#04x} does not suit the operation before it"
            )));
        }
    }
    Ok(())
}

pub fn put_provenance(out: &mut Vec<u8>, provenance: &Option<Box<Provenance>>) {
    let Some(Provenance { source, commit_ts, more, author, id, message }) = provenance.as_deref()
    else {
        return;
    };
    if let Some(source) = source {
        out.put_bytes(tag::STREAM, source.stream.as_bytes());
        out.put_uint(tag::PARTITION, source.partition.into());
        out.put_uint(tag::EPOCH, source.epoch);
        out.put_uint(tag::SEQ, source.seq);
        match source.follows {
            Follows::Anything => {}
            Follows::Nothing => out.put_flag(tag::IS_FIRST, true),
            Follows::Seq(seq) => out.put_uint(tag::FOLLOWS, seq),
        }
    }
    commit_ts.iter().for_each(|at| out.put_uint(tag::COMMIT_TS, at.0));
    out.put_flag(tag::MORE, *more);
    if let Some(Author { clock, origin }) = author {
        out.put_bytes(tag::ORIGIN, origin.as_bytes());
        out.put_uint(tag::AUTHOR_CLOCK, clock.0);
    }
    put_message(out, message);
    put_write_id(out, id);
}

pub fn put_message(out: &mut Vec<u8>, message: &Option<String>) {
    message.iter().for_each(|text| out.put_bytes(tag::MESSAGE, text.as_bytes()));
}

pub fn take_message(field: Field<'_>) -> Result<Option<String>> {
    limits::check("bytes in a message", field.bytes.len(), limits::MAX_MESSAGE_BYTES)?;
    field.text().map(|text| Some(text.to_owned()))
}

pub fn put_write_id(out: &mut Vec<u8>, id: &Option<WriteId>) {
    if let &Some(WriteId { client, number, awaited_from, sent_at, retry }) = id {
        let words = [client, number, awaited_from, sent_at.0].map(u64::to_le_bytes);
        out.put_bytes(tag::WRITE_ID, words.as_flattened());
        if let Some(Retry { count, collection }) = retry {
            out.put_uint(tag::RETRY, count);
            collection
                .iter()
                .for_each(|id| out.put_bytes(tag::FIRST_SENT_TO, id.to_string().as_bytes()));
        }
    }
}

/// For the tags from `STREAM` to `AUTHOR_CLOCK`, and from `WRITE_ID` to `MESSAGE`.
#[inline]
pub fn take_provenance(provenance: &mut Option<Box<Provenance>>, field: Field<'_>) -> Result<()> {
    let Provenance { source, commit_ts, more, author, id, message } =
        &mut **provenance.get_or_insert_default();
    match field.tag {
        tag::WRITE_ID..=tag::FIRST_SENT_TO => take_write_id(id, field)?,
        tag::MESSAGE => *message = take_message(field)?,
        tag::STREAM => *source = Some(Source::new(field.name()?, 0, 0, 0)),
        tag::COMMIT_TS => *commit_ts = Some(Timestamp(field.uint()?)),
        tag::MORE => *more = field.uint()? != 0,
        tag::ORIGIN => *author = Some(Author { clock: Timestamp::ZERO, origin: field.name()? }),
        tag::AUTHOR_CLOCK => required(author.as_mut(), "origin")?.clock = Timestamp(field.uint()?),
        _ => {
            let (source, number) = (required(source.as_mut(), "stream")?, field.uint()?);
            match field.tag {
                tag::PARTITION => source.partition = field.uint32()?,
                tag::EPOCH => source.epoch = number,
                tag::SEQ => source.seq = number,
                tag::FOLLOWS => source.follows = Follows::Seq(number),
                _ if number != 0 => source.follows = Follows::Nothing,
                _ => {}
            }
        }
    }
    Ok(())
}

/// For the tags from `WRITE_ID` to `FIRST_SENT_TO`.
#[inline]
pub fn take_write_id(id: &mut Option<WriteId>, field: Field<'_>) -> Result<()> {
    match field.tag {
        tag::WRITE_ID => *id = Some(first_try(field)?),
        tag::RETRY => {
            let retry = Retry { count: field.uint()?, collection: None };
            required(id.as_mut(), "write_id")?.retry = Some(retry);
        }
        _ => {
            let retry = required(id.as_mut().and_then(|id| id.retry.as_mut()), "retry")?;
            retry.collection = Some(field.name()?.parse()?);
        }
    }
    Ok(())
}

#[inline]
fn first_try(field: Field<'_>) -> Result<WriteId> {
    let (&[client, number, awaited_from, sent_at], []) = field.bytes.as_chunks() else {
        return Err(malformed("a write_id has 32 bytes"));
    };
    let [client, number, awaited_from, sent_at] =
        [client, number, awaited_from, sent_at].map(u64::from_le_bytes);
    Ok(WriteId { client, number, awaited_from, sent_at: Timestamp(sent_at), retry: None })
}
