//! Writes the content of the versions that are not in a row file which the new set takes over.

use std::{ops::Range, sync::Arc};

use esker_model::{FieldReader, Result, Version};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{
    input::Recipe,
    order::{Order, Picked},
    placement::Placement,
};
use crate::{
    Access, Columns, Read,
    file::Sink,
    rows::{BodyWriter, Location, put_vectors},
    scratch::Scratch,
};

const MAX_DICTIONARY_BYTES: usize = 32 << 10;
/// The most that one body gives to it.
const MAX_SAMPLE_BYTES: usize = 2 << 10;
/// It takes at most one part in this many of the rows.
const DICTIONARY_SHARE: u64 = 8;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Moved {
    pub ordinal: u64,
    pub location: Location,
}

pub struct RowMover {
    pub placement: Placement,
    /// In the order of their ordinals.
    pub moved: Scratch<Moved>,
    /// The versions that have not been looked at.
    pub rest: Range<u32>,
    reader: Arc<FieldReader>,
    compresses: bool,
}

impl RowMover {
    pub fn new(order: &Order, placement: Placement, recipe: &Recipe) -> Result<Self> {
        Ok(Self {
            moved: Scratch::with_capacity(&recipe.workspace, placement.moved_rows)?,
            placement,
            rest: order.ordinals(),
            reader: Arc::clone(&recipe.reader),
            compresses: recipe.rows.compresses,
        })
    }

    /// Writes the next rows, about `bytes` of them, as the file with that number. Gives their length.
    pub fn write(
        &mut self,
        order: &Order,
        bytes: u64,
        file: u32,
        out: &mut impl Sink,
    ) -> Read<u64> {
        let first = self.moved.len();
        let taken_bytes = self.take(order, bytes)?;
        let moved = &mut self.moved[first..];
        let dictionary = self.compresses.then(|| dictionary(order, moved, taken_bytes));
        let mut writer = BodyWriter::new(out, dictionary.transpose()?)?;
        let (start, mut has_vectors) = (out.offset(), false);
        let ordinals = moved.first().map_or(0..0, |it| it.ordinal as u32..self.rest.start);

        // The row that the next older one of its key may be packed against.
        let (mut base, mut index) = (None::<(u32, Moved)>, 0);
        for picked in order.versions(ordinals) {
            if moved.get(index).is_none_or(|it| it.ordinal != u64::from(picked.ordinal)) {
                continue;
            }
            order.read_ahead(picked.ordinal);
            let (version, rank) = (content(picked)?, picked.origin.link);
            let is_past = picked.ordinal >= order.key_count;
            let mut newer = None;
            if is_past && version.body.as_ref().is_some_and(|body| writer.wants_newer(body)) {
                let current = moved[..index].binary_search_by_key(&rank.into(), |it| it.ordinal);
                newer = base
                    .filter(|it| it.0 == rank)
                    .map(|it| it.1)
                    .or(current.ok().map(|it| moved[it]));
            }
            let newer = newer.filter(|it| it.location.is_whole_body());
            let body = newer.map(|it| content(order.get(it.ordinal as u32))).transpose()?;
            let newer =
                newer.map(|it| it.location).zip(body.as_ref().and_then(|it| it.body.as_deref()));

            let location = writer.put(out, &version, newer)?;
            moved[index].location = Location { file, ..location };
            if is_past && location.is_whole_body() {
                base = Some((rank, moved[index]));
            }
            has_vectors |= picked.head()?.has_vector;
            index += 1;
        }
        for Moved { ordinal, location } in moved.iter_mut().filter(|_| has_vectors) {
            order.read_ahead(*ordinal as u32);
            let picked @ Picked { source, origin, is_emptied, .. } = order.get(*ordinal as u32);
            let vectors = source.vector_at(origin.ordinal, Access::Helper)?.filter(|_| !is_emptied);
            if let Some(vectors) = self.reader.shown(vectors, picked.head()?.id.commit_ts) {
                put_vectors(out, &vectors, &self.reader, location)?;
            }
        }
        Ok((out.offset() - start) as u64)
    }

    fn take(&mut self, order: &Order, bytes: u64) -> Read<u64> {
        let mut taken_bytes = 0;
        for version in order.versions(self.rest.clone()) {
            if taken_bytes >= bytes || self.moved.len() == self.placement.moved_rows {
                break;
            }
            self.rest.start += 1;
            if let (head, None) = self.placement.kept(version)?
                && head.has_content()
            {
                taken_bytes += head.content_bytes;
                self.moved.push(Moved {
                    ordinal: version.ordinal.into(),
                    location: Location::default(),
                })?;
            }
        }
        self.placement.moved_bytes = self.placement.moved_bytes.saturating_sub(taken_bytes);
        Ok(taken_bytes)
    }
}

fn content(picked: Picked<'_>) -> Read<Version<'_>> {
    let version = picked.source.version_at(picked.origin.ordinal, Columns::Body, Access::Helper)?;
    Ok(match picked.garbage.rewritten.get(&picked.origin.ordinal) {
        Some(note) => Version { note: Some(note.into()), ..version },
        None if picked.is_emptied => Version { body: None, vector: None, ..version },
        None => version,
    })
}

/// Bodies from all over the file. It holds nothing of any other row, so it goes when they do.
fn dictionary(order: &Order, moved: &[Moved], bytes: u64) -> Read<Vec<u8>> {
    let (wanted, mut dictionary) =
        (MAX_DICTIONARY_BYTES.min((bytes / DICTIONARY_SHARE) as usize), Vec::new());
    // With their bits reversed, however many indexes it takes are spread evenly.
    let (bits, count) = (moved.len().next_power_of_two().ilog2(), moved.len().next_power_of_two());
    let indexes =
        (0..count).map(|it| it.reverse_bits().checked_shr(usize::BITS - bits).unwrap_or(0));
    for row in indexes.filter_map(|index| moved.get(index)).take(MAX_DICTIONARY_BYTES / 32) {
        let body = content(order.get(row.ordinal as u32))?.body.unwrap_or_default();
        let sample = &body[..body.len().min(MAX_SAMPLE_BYTES)];
        if dictionary.len() + sample.len() > wanted {
            break;
        }
        dictionary.extend_from_slice(sample);
    }
    Ok(dictionary)
}
