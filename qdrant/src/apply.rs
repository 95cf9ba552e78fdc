//! Carries out updates.
//!
//! What depends on a stored point is written on the condition that the point is still as it was read,
//! and is otherwise read again. So two requests that change one point lose nothing of each other's.

use esker_client::{Batch, ErrorCode, Put, Result, Timestamp};

use crate::{
    filter::Condition,
    id::Id,
    layout::Layout,
    path,
    point::Point,
    reader::Reader,
    update::{Change, NewPoint, Selector, Update},
};

/// A longer update takes several commits.
const BATCH_POINTS: usize = 10_000;
/// The same for one that reads its points, each of which may be large.
const READ_POINTS: usize = 500;
const MAX_TRIES: usize = 100;

impl Reader<'_> {
    /// Gives its last commit, or zero if it has changed nothing.
    pub async fn apply(&mut self, update: &Update) -> Result<Timestamp> {
        let (layout, mut absent) = (self.layout, None);
        let passes = |point: &Point, filter: &Option<Condition>| {
            point.passes(layout, &Vec::from_iter(filter))
        };
        let commit_ts = match update {
            Update::Upsert { points, filter: None, inserts: true, updates: true } => {
                self.write(points, |batch, point| point.put(layout, batch).map(drop)).await
            }
            Update::Each(Selector::Ids(ids), Change::Delete) => {
                self.write(ids, |batch, id| {
                    batch.delete(id.key());
                    Ok(())
                })
                .await
            }
            Update::Upsert { points, filter, inserts, updates } => {
                let edit = |batch: &mut Batch, point: &NewPoint, old: Option<&Point>| {
                    if old.map_or(*inserts, |old| *updates && passes(old, filter)) {
                        point
                            .put(layout, batch)?
                            .if_version(old.map_or(Timestamp::ZERO, |it| it.row.commit_ts));
                    }
                    Ok(())
                };
                self.rewrite(points, |it| it.id.clone(), edit).await
            }
            Update::Vectors { points, filter } => {
                let edit = |batch: &mut Batch, point: &NewPoint, old: Option<&Point>| match old {
                    Some(old) if passes(old, filter) => point.add_vectors(
                        layout,
                        batch.patch(point.id.key(), "{}").if_version(old.row.commit_ts),
                    ),
                    _ => {
                        absent = absent.take().or(old.is_none().then(|| point.id.clone()));
                        Ok(())
                    }
                };
                self.rewrite(points, |it| it.id.clone(), edit).await
            }
            Update::Each(Selector::Ids(ids), change) => {
                let edit = |batch: &mut Batch, id: &Id, old: Option<&Point>| {
                    absent = absent.take().or(old.is_none().then(|| id.clone()));
                    old.map_or(Ok(()), |old| change.add_to(layout, batch, old))
                };
                self.rewrite(ids, Id::clone, edit).await
            }
            Update::Each(Selector::Filter(filter), change) => {
                self.snapshot = None;
                let ids = self.ids(&[filter]).await?;
                let edit = |batch: &mut Batch, _: &Id, old: Option<&Point>| {
                    old.filter(|it| it.passes(layout, &[filter]))
                        .map_or(Ok(()), |old| change.add_to(layout, batch, old))
                };
                self.rewrite(&ids, Id::clone, edit).await
            }
        }?;
        // Qdrant, too, changes the points that it has.
        absent.map_or(Ok(commit_ts), |id: Id| {
            Err(ErrorCode::NotFound.with(format!("No point with id {} found", id.key())))
        })
    }

    async fn write<T>(
        &mut self,
        items: &[T],
        add: impl Fn(&mut Batch, &T) -> Result<()>,
    ) -> Result<Timestamp> {
        let (mut commit_ts, mut batches) = (Timestamp::ZERO, Vec::new());
        for items in items.chunks(BATCH_POINTS) {
            let batch = batches.push_mut(Batch::new());
            items.iter().try_for_each(|item| add(batch, item))?;
        }
        for batch in batches {
            commit_ts = self.collection.write(&batch).await?.commit_ts;
        }
        Ok(commit_ts)
    }

    async fn rewrite<T>(
        &mut self,
        items: &[T],
        id: impl Fn(&T) -> Id,
        mut edit: impl FnMut(&mut Batch, &T, Option<&Point>) -> Result<()>,
    ) -> Result<Timestamp> {
        let mut commit_ts = Timestamp::ZERO;
        let mut parts = Vec::from_iter(items.chunks(READ_POINTS).rev().map(|items| (items, 1)));
        while let Some((items, tries)) = parts.pop() {
            self.snapshot = None;
            let (stored, mut batch) =
                (self.get(&Vec::from_iter(items.iter().map(&id)), true).await?, Batch::new());
            items
                .iter()
                .zip(&stored)
                .try_for_each(|(item, old)| edit(&mut batch, item, old.as_ref()))?;
            if batch.is_empty() {
                continue;
            }
            match self.collection.write(&batch).await {
                Ok(ack) => commit_ts = ack.commit_ts,
                // A smaller part is less likely to be overtaken again.
                Err(error) if error.code() == ErrorCode::VersionConflict && tries < MAX_TRIES => {
                    parts.extend(
                        items.chunks(items.len().div_ceil(2)).rev().map(|items| (items, tries + 1)),
                    )
                }
                Err(error) => return Err(error),
            }
        }
        Ok(commit_ts)
    }
}

impl NewPoint {
    fn put<'b>(&self, layout: &Layout, batch: &'b mut Batch) -> Result<Put<'b>> {
        let mut put = batch.put(self.id.key(), &*self.payload);
        self.add_vectors(layout, &mut put).map(|()| put)
    }

    fn add_vectors(&self, layout: &Layout, put: &mut Put<'_>) -> Result<()> {
        self.vectors.iter().try_for_each(|(name, vector)| {
            layout.slot(name).map(|slot| _ = put.named_vector(&slot.stored_as, vector))
        })
    }
}

impl Change {
    fn add_to(&self, layout: &Layout, batch: &mut Batch, old: &Point) -> Result<()> {
        let (row, mut payload) = (&old.row, old.payload().clone());
        let body = match self {
            Self::Delete => {
                batch.delete(&*row.key).if_version(row.commit_ts);
                return Ok(());
            }
            Self::DeleteVectors(names) => {
                let mut patch = batch.patch(&*row.key, "{}");
                patch.if_version(row.commit_ts);
                return names.iter().try_for_each(|name| {
                    layout.slot(name).map(|slot| _ = patch.remove_vector(&slot.stored_as))
                });
            }
            Self::OverwritePayload(json) => json.clone(),
            Self::SetPayload(members, at) => {
                path::merge(&mut payload, at.as_ref().map_or(&[], |it| &it.0), members);
                payload.to_string()
            }
            Self::DeletePayload(paths) => {
                paths.iter().for_each(|it| path::remove(&mut payload, &it.0));
                payload.to_string()
            }
        };
        let mut put = batch.put(&*row.key, body);
        put.if_version(row.commit_ts);
        row.bundle().into_iter().for_each(|vectors| _ = put.bundle(vectors));
        row.expires_at.into_iter().for_each(|at| _ = put.expires_at(at));
        Ok(())
    }
}
