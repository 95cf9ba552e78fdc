//! Answers to reads, encoded straight from storage into the output.

use esker_engine::{Access, PageEnd, Read, Snapshot};
use esker_model::{
    Annotation, Error, ErrorCode, Moment, Note, ReadOptions, Result, Version, select,
};
use esker_proto::{Command, Reply, Row, RowsWriter};

// What a core may do for one get.
const MAX_CORE_KEYS: usize = 256;
const MAX_CORE_BYTES: usize = 256 << 10;

/// How a read chooses its snapshot: its options, and its continuation token. `None` for any
/// command that is not a read.
#[inline]
pub fn snapshot_choice<'a>(
    command: &'a Command<'_>,
) -> Option<(&'a ReadOptions, Option<&'a [u8]>)> {
    match command {
        Command::Get { read, .. } | Command::Count { read, .. } => Some((read, None)),
        Command::Scan { scan, read } => Some((read, scan.continuation.as_deref())),
        _ => None,
    }
}

/// The past snapshot that a command reads or pins, if it names one.
#[inline]
pub fn exact_moment<'a>(command: &'a Command<'_>) -> Option<&'a Moment> {
    match command {
        Command::AddPin { at, .. } => at.as_ref(),
        Command::History { read, .. } => read.as_of.as_ref(),
        _ => snapshot_choice(command)?.0.as_of.as_ref(),
    }
}

/// Whether a read may have been refused because its snapshot is that of an inherited pin.
pub fn may_be_elsewhere(refusal: &Error) -> bool {
    use ErrorCode::{InvalidToken, NotFound, SnapshotTooOld};
    matches!(refusal.code(), NotFound | InvalidToken | SnapshotTooOld)
}

/// Appends the whole reply to `out`, or nothing.
#[inline]
pub fn read(
    snapshot: &Snapshot,
    command: &Command<'_>,
    id: u32,
    access: Access,
    out: &mut Vec<u8>,
) -> Read<()> {
    match command {
        Command::Get { keys, read } => {
            access.defer_if(keys.len() > MAX_CORE_KEYS)?;
            let (mut rows, mut bytes) = (RowsWriter::begin(out, id, snapshot.at()), 0);
            for key in keys {
                let Some(version) = snapshot.get(key, access)? else {
                    rows.push(None)?;
                    continue;
                };
                bytes += version.content_bytes();
                access.defer_if(bytes > MAX_CORE_BYTES)?;
                push(&mut rows, &version, None, read)?;
            }
            rows.finish(None, None)?;
        }
        Command::Scan { scan, read } => {
            let mut rows = RowsWriter::begin(out, id, snapshot.at());
            let PageEnd { continuation, facets } =
                snapshot
                    .scan(scan, access, |version, score| push(&mut rows, &version, score, read))?;
            let as_json = || serde_json::to_vec(&facets).expect("facets have only string keys");
            rows.finish(continuation.as_deref(), (!facets.is_empty()).then(as_json).as_deref())?;
        }
        Command::Count { range, filter, .. } => {
            let count = snapshot.count(range, filter.as_ref(), access)?;
            Reply::Count { snapshot: snapshot.at(), count }.encode(id, out);
        }
        _ => unreachable!("only reads choose a snapshot"),
    }
    Ok(())
}

#[inline]
fn push(
    rows: &mut RowsWriter<'_>,
    version: &Version<'_>,
    score: Option<f32>,
    read: &ReadOptions,
) -> Result<()> {
    let body = version.body.as_deref().unwrap_or_default();
    let selected = (!read.select.is_empty()).then(|| select(body, &read.select)).transpose()?;
    let crdt = if read.with_state { Note::decode(version.note.as_deref())?.crdt } else { None };
    let state =
        crdt.map(|crdt| serde_json::to_vec(&crdt.state).expect("its maps have string keys"));
    rows.push(Some(Row {
        key: version.key,
        commit_ts: version.id.commit_ts,
        body: selected.as_deref().unwrap_or(body),
        expires_at: version.expiry(),
        vector: version.vector.as_deref().filter(|_| read.with_vector),
        score,
        state: state.as_deref(),
    }))
}
