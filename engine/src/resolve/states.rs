//! Counters and sets in a snapshot import. Its collection is new, so a state has nothing to join.

use esker_model::{
    Action, CrdtNote, CrdtOp, ErrorCode, FieldReader, Note, Op, Result, Timestamp, limits,
};

use super::{
    batch::in_key,
    draft::{Change, Draft},
};

/// The versions of a chunk of puts, deletes and whole states. A TTL counts from `now`.
pub fn draft_with_states(ops: &[Op<'_>], reader: &FieldReader, now: Timestamp) -> Result<Draft> {
    let mut draft = Draft::default();
    for op in ops.iter().rev() {
        let change = match op.is_plain() {
            true => Change::plain(op, now),
            false => whole_state(op, reader, now).map_err(|error| in_key(op.key, error))?,
        };
        if draft.get(op.key).is_none() {
            draft.put(op.key, change);
        }
    }
    Ok(draft)
}

fn whole_state(op: &Op<'_>, reader: &FieldReader, now: Timestamp) -> Result<Change> {
    let asked = match op.action {
        Action::Crdt { op: json, .. } if op.if_version.is_none() => Some(CrdtOp::parse(json)?),
        _ => None,
    };
    let Some(resync @ CrdtOp::Resync(_)) = asked else {
        let why = "a snapshot import takes only puts, deletes and whole states, without conditions";
        return Err(ErrorCode::InvalidArgument.with(why));
    };
    let state = resync.into_delta(None, "")?;
    let body = state.body();
    limits::check("bytes in a body", body.len(), limits::MAX_BODY_BYTES)?;
    reader.check(&body, None)?;
    reader.check_terms(&body)?;
    let crdt = Some(CrdtNote { state, delta: None, restarts: false, since: None });
    Ok(Change {
        body: Some(body),
        note: Note { crdt, ..Note::default() },
        ..Change::plain(op, now)
    })
}
