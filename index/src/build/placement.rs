//! Which row files a new set takes over from its inputs, and which rows it has to write.

use std::{cmp::Reverse, mem};

use super::{
    input::RowPolicy,
    order::{Order, Picked},
};
use crate::{
    Read,
    rows::{Location, RowFileEntry},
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
    pub fn new(order: &Order, policy: RowPolicy) -> Read<Self> {
        let unused = |entry: &RowFileEntry| (RowFileEntry { live_bytes: 0, ..*entry }, 0);
        let files =
            order.inputs.iter().map(|it| it.source.row_files().iter().map(unused).collect());
        let (mut files, mut moved_bytes): (Vec<Vec<_>>, _) = (files.collect(), 0);
        let mut moved_rows = 0;
        for version in order.versions(order.ordinals()) {
            match old_location(version)? {
                Some(at) => {
                    let (entry, rows) =
                        &mut files[version.origin.input as usize][at.file as usize - 1];
                    (entry.live_bytes, *rows) = (entry.live_bytes + at.content_bytes(), *rows + 1);
                }
                None => {
                    let head = version.head()?;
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
        let mut doomed: Vec<_> =
            files.iter_mut().flatten().filter(|it| is_worth_moving(&it.0)).collect();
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

    /// Where the version's content is in the new set, if it stays where it is.
    #[inline]
    pub fn kept(&self, version: Picked<'_>) -> Read<Option<Location>> {
        let numbers = &self.kept[version.origin.input as usize];
        let old = if numbers.is_empty() { None } else { old_location(version)? };
        Ok(old
            .map(|at| Location { file: numbers[at.file as usize - 1], ..at })
            .filter(|at| at.file > 0))
    }
}

/// `None` unless there is content, and that is in a row file.
#[inline]
fn old_location(version: Picked<'_>) -> Read<Option<Location>> {
    let location = version.source.location(version.origin.ordinal)?;
    let location = location.map(|at| if version.is_emptied { at.emptied() } else { at });
    Ok(location.filter(|at| at.form != 0))
}
