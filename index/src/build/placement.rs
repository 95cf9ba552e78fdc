//! Which row files a new set takes over from its inputs, and which rows it has to write.

use std::{cmp::Reverse, mem, sync::Arc};

use esker_model::pace::give_way_at;

use super::{
    input::{Input, Recipe, RowPolicy},
    order::{DROPPED, Order, Picked},
};
use crate::{
    Access, Head, Read, Workspace,
    rows::{Location, RowFileEntry},
    scratch::Scratch,
    set::contents::dead_hash,
};

/// A row file that is less than one part in this many of its set's is tiny too. So a set has about
/// so many at most.
const MAX_FILES: u64 = 1024;

pub struct Placement {
    /// Those of the new set, so far.
    pub row_files: Vec<RowFileEntry>,
    /// For each row file of each input, its number in the new set, or zero.
    kept: Vec<Vec<u32>>,
    /// Of the rows that are still to be written, as their inputs store them.
    pub moved_bytes: u64,
    /// How many there are in all. One may have no bytes.
    pub moved_rows: usize,
}

impl Placement {
    pub fn new(order: &Order, Recipe { rows: policy, reader, .. }: &Recipe) -> Read<Self> {
        let unused = |entry: &RowFileEntry| (RowFileEntry { live_bytes: 0, ..*entry }, 0);
        let files =
            order.inputs.iter().map(|it| it.source.row_files().iter().map(unused).collect());
        let (mut files, mut moved_bytes): (Vec<Vec<_>>, _) = (files.collect(), 0);
        let mut moved_rows = 0;
        for version in order.versions(order.ordinals()) {
            match version.located()? {
                (_, Some(at)) => {
                    let (entry, rows) =
                        &mut files[version.origin.input as usize][at.file as usize - 1];
                    (entry.live_bytes, *rows) = (entry.live_bytes + at.content_bytes(), *rows + 1);
                }
                (head, None) => {
                    moved_bytes += head.content_bytes;
                    moved_rows += usize::from(head.has_content());
                }
            }
        }

        let total_bytes: u64 = files.iter().flatten().map(|it| it.0.live_bytes).sum();
        let tiny_bytes =
            policy.min_file_bytes.max((total_bytes / MAX_FILES).min(policy.max_file_bytes / 4));
        let dead = |it: &RowFileEntry| it.content_bytes.saturating_sub(it.live_bytes);
        let is_worth_moving = |it: &RowFileEntry| {
            let counted_bytes = it.content_bytes.saturating_sub(RowPolicy::OVERHEAD_BYTES);
            it.live_bytes < tiny_bytes || dead(it) > counted_bytes / 100 * policy.max_dead_percent
        };
        let mut doomed = Vec::new();
        for (Input { source, garbage }, files) in order.inputs.iter().zip(&mut files) {
            let has_dropped_vectors = source.has_dropped_vectors(reader);
            for (number, file) in (1..).zip(files) {
                if garbage.tainted.as_ref().is_some_and(|tainted| tainted.contains(&number)) {
                    moved_bytes += file.0.live_bytes;
                    moved_rows += mem::take(&mut file.1);
                } else if has_dropped_vectors || is_worth_moving(&file.0) {
                    doomed.push(file);
                }
            }
        }
        doomed.sort_by_key(|(it, _)| Reverse(100 * dead(it) / it.content_bytes.max(1)));
        let mut room = policy.max_moved_bytes;
        for (entry, rows) in doomed {
            if let Some(left) = room.checked_sub(entry.live_bytes) {
                (room, moved_bytes) = (left, moved_bytes + entry.live_bytes);
                moved_rows += mem::take(rows);
            }
        }

        let mut row_files = Vec::new();
        let mut number = |(entry, rows): (RowFileEntry, usize)| {
            row_files.extend((rows > 0).then_some(entry));
            if rows > 0 { row_files.len() as u32 } else { 0 }
        };
        let kept =
            files.into_iter().map(|of_input| of_input.into_iter().map(&mut number).collect());
        Ok(Self { kept: kept.collect(), row_files, moved_bytes, moved_rows })
    }

    /// The rows that are dropped from the files that it passes on, now or before: each one's new file
    /// and the hash of its key, in order.
    pub fn dead_rows(
        &self,
        order: &Order,
        workspace: &Arc<dyn Workspace>,
    ) -> Read<Scratch<[u64; 2]>> {
        let mut dead = Scratch::new(workspace);
        for ((input, renumbered), numbers) in
            order.inputs.iter().zip(&order.renumbered).zip(&self.kept)
        {
            let (source, emptied) = (&input.source, &input.garbage.emptied);
            let kept = |file: u64| {
                numbers.get(file as usize - 1).map(|&it| u64::from(it)).filter(|&it| it > 0)
            };
            for [file, hash] in source.dead_rows()? {
                kept(file).map_or(Ok(()), |file| dead.push([file, hash]))?;
            }
            let dropped =
                renumbered.iter().enumerate().filter(|it| *it.1 == DROPPED).map(|it| it.0);
            for ordinal in dropped.chain(emptied.ones()).take_while(|_| !numbers.is_empty()) {
                give_way_at(ordinal);
                let location = source.located(ordinal as u32)?.1.filter(|at| at.form != 0);
                if let Some(file) = location.and_then(|at| kept(at.file.into())) {
                    dead.push([
                        file,
                        dead_hash(&source.key_at(ordinal as u32, Access::Helper)?.joined()),
                    ])?;
                }
            }
        }
        dead.sort_unstable();
        Ok(dead)
    }

    /// With where the version's content is in the new set, if it stays where it is.
    #[inline(always)]
    pub fn kept(&self, version: Picked<'_>) -> Read<(Head, Option<Location>)> {
        let ((head, old), numbers) =
            (version.located()?, &self.kept[version.origin.input as usize]);
        let new = old.map(|at| Location { file: numbers[at.file as usize - 1], ..at });
        Ok((head, new.filter(|at| at.file > 0)))
    }
}
