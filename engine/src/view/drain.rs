//! Moves a source's versions into a view, a piece at a time.
//!
//! Each piece is read from the source's layers as they are then. A state that was held for longer
//! would keep flushed deltas in memory, and so hold back the very writes that the view needs.

use std::{sync::Arc, time::Duration};

use esker_index::{Access, Read, on_helper};
use esker_io::{Env, Lane};
use esker_model::{KeyRange, ReadOptions, RebuildReason, Result, Span, Timestamp, VersionId};
use futures_lite::future::yield_now;

use super::{
    piece::{LARGE_PIECE, Piece, SMALL_PIECE, Size},
    projection::{Projection, Recording, Selection},
    sink::Sink,
};
use crate::{collection::Collection, snapshot::Snapshot};

/// After this many pieces the view is far behind, and a helper thread reads large ones.
const SMALL_PIECES: usize = 16;

pub enum Output {
    Rows(Arc<Selection>),
    /// Under this window, unless it is zero.
    History(Span),
}

/// Asked between pieces whether the view should give up following the log.
pub type Objection<'a> = &'a dyn Fn() -> Option<RebuildReason>;

pub struct Drain<'a, E: Env> {
    pub env: &'a E,
    source: &'a Collection<E>,
    output: Output,
    pub sink: Sink<'a, E>,
    objection: Objection<'a>,
    pieces: usize,
}

impl<'a, E: Env> Drain<'a, E> {
    pub fn new(
        env: &'a E,
        source: &'a Collection<E>,
        output: Output,
        sink: Sink<'a, E>,
        objection: Objection<'a>,
    ) -> Self {
        Self { env, source, output, sink, objection, pieces: 0 }
    }

    /// Takes every document that is live at `base`. It may start over after a failure, since a
    /// document that is taken twice gives the same keys.
    pub async fn fill(&mut self, base: Timestamp, mut last_piece: u32) -> Result<()> {
        let mut rest = Some(KeyRange::all());
        while let Some(range) = rest {
            let read = move |snapshot: &Snapshot, projection: &Projection, size, access| {
                let (mut piece, mut rest) = (Piece::default(), None);
                snapshot.walk(&range, false, access, |version| {
                    if piece.is_full(size) {
                        rest = Some(KeyRange { start: version.key.to_vec(), end: None });
                        return Ok(false);
                    }
                    piece.count(&version, access)?;
                    projection.fill(snapshot.log(access), &version, &mut |row| {
                        piece.rows.push((base, row))
                    })?;
                    Ok(true)
                })?;
                Ok((piece, rest))
            };
            let piece;
            (piece, rest) = self.read(base, read).await?;
            last_piece += 1;
            let position = if rest.is_some() { last_piece } else { u32::MAX };
            self.sink.take(piece, VersionId { commit_ts: base, position }).await?;
        }
        Ok(())
    }

    /// Takes the log from `first` up to `through`, unless it finds a reason to rebuild.
    pub async fn follow(
        &mut self,
        mut first: VersionId,
        through: Timestamp,
    ) -> Result<Option<RebuildReason>> {
        while first < VersionId::after(through) {
            if let Some(reason) = (self.objection)() {
                return Ok(Some(reason));
            }
            let read = move |snapshot: &Snapshot, projection: &Projection, size, access| {
                next_piece(snapshot, projection, first, size, access)
            };
            let Some((piece, last)) = self.read(through, read).await? else {
                return Ok(Some(RebuildReason::RangeDelete));
            };
            self.sink.take(piece, last).await?;
            first = VersionId { position: last.position.saturating_add(1), ..last };
        }
        Ok(None)
    }

    /// Reads a piece of a history on a helper thread, where it may look up the view's rows too.
    pub async fn compare<T: Send + 'static>(
        &self,
        at: Timestamp,
        read: impl Fn(&Snapshot, Recording, Size) -> Read<T> + Send + 'static,
    ) -> Result<T> {
        let Projection::History(recording) = self.projection().await? else {
            unreachable!("only a history compares");
        };
        let snapshot = self.source.rows(&ReadOptions::as_of(at), Duration::ZERO).await?;
        let job = move || on_helper(|_| read(&snapshot, recording, LARGE_PIECE));
        self.env.offload(Lane::Query, job).await
    }

    async fn read<T: Send + 'static>(
        &mut self,
        at: Timestamp,
        read: impl Fn(&Snapshot, &Projection, Size, Access) -> Read<T> + Send + 'static,
    ) -> Result<T> {
        if self.pieces > 0 {
            yield_now().await;
        }
        self.pieces += 1;
        let projection = self.projection().await?;
        let snapshot = self.source.rows(&ReadOptions::as_of(at), Duration::ZERO).await?;
        if self.pieces <= SMALL_PIECES {
            return self.source.read(move |it| read(&snapshot, &projection, SMALL_PIECE, it)).await;
        }
        let job = move || on_helper(|access| read(&snapshot, &projection, LARGE_PIECE, access));
        self.env.offload(Lane::Query, job).await
    }

    /// In the history mode that is in force now.
    async fn projection(&self) -> Result<Projection> {
        Ok(match self.output {
            Output::Rows(ref selection) => Projection::Ordinary(Arc::clone(selection)),
            Output::History(Span(window)) => Projection::History(Recording {
                era: self.sink.era,
                shape: self.source.history_shape(usize::MAX).await?,
                expires_at: (!window.is_zero())
                    .then(|| self.env.wall_clock().saturating_add(window)),
            }),
        })
    }
}

/// Gives the piece and how far it reaches, or `None` if only a rebuild can follow the log. A piece
/// that begins inside a commit ends with it, so that checkpoints are whole as often as can be.
fn next_piece(
    snapshot: &Snapshot,
    projection: &Projection,
    first: VersionId,
    size: Size,
    access: Access,
) -> Read<Option<(Piece, VersionId)>> {
    let (log, is_inside) = (snapshot.log(access), first != VersionId::after(first.commit_ts));
    let (mut piece, mut taken) = (Piece::default(), first);
    let mut last = Some(VersionId::after(snapshot.at()));
    log.walk(first, |version| {
        let commit_ts = version.id.commit_ts;
        let is_new = commit_ts > taken.commit_ts;
        if piece.is_full(size) || (is_new && is_inside) {
            last = Some(if is_new { VersionId::after(taken.commit_ts) } else { taken });
            return Ok(false);
        }
        piece.count(&version, access)?;
        taken = version.id;
        if !projection.apply(log, &version, &mut |row| piece.rows.push((commit_ts, row)))? {
            last = None;
        }
        Ok(last.is_some())
    })?;
    Ok(last.map(|last| (piece, last)))
}
