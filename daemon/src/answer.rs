//! Answers to reads, encoded straight from storage into the output.

use esker_engine::{Access, Columns, PageEnd, Read, Snapshot, Work};
use esker_model::{Filter, Indexes, KeyRange, ReadOptions, Result, Scan, Version, bundle, select};
use esker_proto::{Command, Extras, Reply, Row, RowsWriter};

/// A read of documents at one snapshot.
#[derive(Clone, Copy)]
pub enum Query<'a> {
    Get { keys: &'a [&'a [u8]], read: &'a ReadOptions },
    Scan { scan: &'a Scan, read: &'a ReadOptions },
    Count { range: &'a KeyRange, filter: Option<&'a Filter>, read: &'a ReadOptions },
}

impl<'a> Query<'a> {
    #[inline]
    pub fn of(command: &'a Command<'_>) -> Option<Self> {
        match command {
            Command::Get { keys, read } => Some(Self::Get { keys, read }),
            Command::Scan { scan, read } => Some(Self::Scan { scan, read }),
            Command::Count { range, filter, read } => {
                Some(Self::Count { range, filter: filter.as_ref(), read })
            }
            _ => None,
        }
    }

    #[inline]
    pub fn options(self) -> &'a ReadOptions {
        let (Self::Get { read, .. } | Self::Scan { read, .. } | Self::Count { read, .. }) = self;
        read
    }

    #[inline]
    pub fn indexes(self, is_scoped: bool) -> Indexes {
        let own = match self {
            Self::Get { .. } => return Indexes::NONE,
            Self::Scan { scan, .. } => scan.indexes(),
            Self::Count { filter, .. } => Indexes::of_filter(filter),
        };
        Indexes { metadata: own.metadata || is_scoped, ..own }
    }

    #[inline]
    pub fn columns(self) -> Columns {
        if self.options().with_vector { Columns::All } else { Columns::Body }
    }

    #[inline]
    pub fn needs_embedding(self) -> bool {
        matches!(self, Self::Scan { scan, .. } if scan.vectors.iter().any(|it| it.similar.is_some()))
    }

    #[inline]
    pub fn continuation(self) -> Option<&'a [u8]> {
        if let Self::Scan { scan, .. } = self { scan.continuation.as_deref() } else { None }
    }

    /// Appends the whole reply to `out`, or nothing.
    #[inline]
    pub fn answer(
        self,
        snapshot: &Snapshot,
        id: u32,
        access: Access,
        out: &mut Vec<u8>,
    ) -> Read<()> {
        let has_fields = snapshot.has_fields();
        match self {
            Self::Get { keys, read } => {
                access.allow(Work::LookedUpKeys(keys.len()))?;
                let (mut rows, mut bytes) = (RowsWriter::begin(out, id, snapshot.at()), 0);
                for key in keys {
                    let Some(version) = snapshot.get(key, access)? else {
                        rows.push(None)?;
                        continue;
                    };
                    bytes += version.content_bytes();
                    access.allow(Work::Bytes(bytes))?;
                    push(&mut rows, snapshot, &version, None, read)?;
                }
                rows.finish(None, Extras { has_fields, ..Extras::default() })?;
            }
            Self::Scan { scan, read } => {
                let mut rows = RowsWriter::begin(out, id, snapshot.at());
                let PageEnd { continuation, facets, summary, details } =
                    snapshot.scan(scan, access, |version, score| {
                        push(&mut rows, snapshot, &version, score, read)
                    })?;
                let [facets, summary, details] =
                    [unless_empty(&facets), unless_empty(&summary), unless_empty(&details)];
                let extras = Extras {
                    facets: facets.as_deref(),
                    summary: summary.as_deref(),
                    details: details.as_deref(),
                    has_fields,
                };
                rows.finish(continuation.as_deref(), extras)?;
            }
            Self::Count { range, filter, .. } => {
                let count = snapshot.count(range, filter, access)?;
                Reply::Count { snapshot: snapshot.at(), count }.encode(id, out);
            }
        }
        Ok(())
    }
}

fn unless_empty<T: serde::Serialize + Default + PartialEq>(part: &T) -> Option<Vec<u8>> {
    (*part != T::default()).then(|| serde_json::to_vec(part).expect("it has only string keys"))
}

#[inline]
fn push(
    rows: &mut RowsWriter<'_>,
    snapshot: &Snapshot,
    version: &Version<'_>,
    score: Option<f32>,
    read: &ReadOptions,
) -> Result<()> {
    let body = version.body.as_deref().unwrap_or_default();
    let selected = (!read.select.is_empty()).then(|| select(body, &read.select)).transpose()?;
    let crdt = if read.with_state { snapshot.crdt_state(version)? } else { None };
    let state = crdt.map(|crdt| serde_json::to_vec(&crdt).expect("its maps have string keys"));
    let (vector, vectors) = version
        .vector
        .as_deref()
        .filter(|_| read.with_vector)
        .map(bundle::split)
        .unwrap_or_default();
    rows.push(Some(Row {
        key: &version.key,
        commit_ts: version.id.commit_ts,
        body: selected.as_deref().unwrap_or(body),
        expires_at: version.expiry(),
        vector: vector.as_deref(),
        vectors: vectors.as_deref(),
        score,
        state: state.as_deref(),
    }))
}
