//! Writes a set, from one delta or from neighbouring sets, in one sequential pass over the file.
//!
//! The output is never larger than its input sets together, which is what lets the merge policy
//! keep to its cap by adding sizes. Search indexes are built anew, and may grow a little.

mod file;
mod input;
mod past;
mod renumbering;
mod segments;

use std::io::Write;

use esker_model::{COMMIT_NOTE_KEY, FieldReader, KeyRange, Result, Timestamp};
use zerocopy::little_endian::{U32, U64};

use self::{
    file::SetFile,
    input::Origin,
    past::{KeyWithPast, PastWriter},
    renumbering::{DROPPED, Renumbering},
    segments::Output,
};
pub use self::{input::Input, segments::build_segment};
use crate::{
    Access, Erasure, HashedKey, KeyMerge, Read, Run, Stored, Supersession, Window, on_helper, row,
    set::{
        filter,
        format::{
            CommitEntry, KEY_SAMPLE_SPACING, KeySample, Section, SupersessionEntry, key_sample,
        },
        key_table,
    },
};

pub struct Build<'a> {
    /// Oldest first, and at least one.
    pub inputs: Vec<Input<'a>>,
    /// In any order.
    pub supersessions: Vec<Supersession>,
    pub reader: &'a FieldReader,
    pub salt: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct SetSummary {
    pub bytes: u64,
    /// The set holds neither a version nor a record, so the chain is the same without it.
    pub is_empty: bool,
    /// See [`Garbage::reaped`](crate::Garbage::reaped).
    pub reaped: Timestamp,
}

#[derive(Default)]
struct CurrentRows {
    offsets: Vec<U64>,
    hashes: Vec<u64>,
    key_samples: Vec<KeySample>,
    keys_with_past: Vec<KeyWithPast>,
    past: Vec<Origin>,
}

impl<'a> Build<'a> {
    /// For helper threads.
    pub fn write(self, out: &mut dyn Write) -> Result<SetSummary> {
        let file = SetFile::new(out, self.salt);
        on_helper(|_| self.write_sections(file))
    }

    fn write_sections(mut self, mut file: SetFile<'_>) -> Read<SetSummary> {
        let mut renumbering = Renumbering::new(&self.inputs);
        file.begin(Section::Rows);
        let current = self.write_current_rows(&mut file, &mut renumbering)?;
        file.begin(Section::PastRows);
        let mut past = PastWriter::default();
        let mut versions = Vec::new();
        for key in &current.keys_with_past {
            versions.clear();
            for &origin in &current.past[key.past.start as usize..key.past.end as usize] {
                versions.push(renumbering.assign(origin, self.stored(origin)?));
            }
            past.write_key(&mut file, key, self.stored(key.current)?.body, &versions)?;
        }

        file.put_section(Section::RowOffsets, &current.offsets)?;
        file.put_section(Section::PastIndex, &past.into_index())?;
        file.put_section(Section::KeySamples, &current.key_samples)?;
        file.put_section(Section::KeyFilter, &filter::build(&current.hashes))?;
        file.put_section(Section::KeyTable, &key_table::build(&current.hashes, &current.offsets))?;
        let current_count = current.offsets.len() as u32;
        file.put_section(Section::Erasures, &self.erasing_commit_notes(&renumbering)?)?;
        drop(current);
        if !self.reader.schema().is_empty() {
            let output = Output { inputs: &self.inputs, origins: renumbering.origins() };
            output.write_segments(&mut file, self.reader, current_count)?;
        }

        self.write_commits(&mut file, &renumbering)?;
        self.supersessions.sort_unstable();
        file.begin(Section::Supersessions);
        for record in &self.supersessions {
            file.put(&SupersessionEntry { target: record.target.into(), at: record.at.0.into() })?;
        }
        renumbering.expiries.sort_unstable_by_key(|put| (put.expires_at.get(), put.ordinal.get()));
        file.put_section(Section::Expiries, &renumbering.expiries)?;
        file.put_section(Section::Tombstones, &renumbering.tombstones)?;

        let newest = &self.inputs[self.inputs.len() - 1];
        let window = Window {
            first: self.inputs[0].source.window().first,
            last: newest.garbage.end.unwrap_or(newest.source.window().last),
        };
        let is_empty = renumbering.next_ordinal == 0 && self.supersessions.is_empty();
        let reaped = self.inputs.iter().map(|input| input.garbage.reaped).max().unwrap_or_default();
        Ok(SetSummary { bytes: file.finish(window)?, is_empty, reaped })
    }

    fn write_current_rows(
        &self,
        file: &mut SetFile<'_>,
        renumbering: &mut Renumbering,
    ) -> Read<CurrentRows> {
        let runs = self.inputs.iter().map(|input| input.source as &dyn Run);
        let mut keys = KeyMerge::new(runs, &KeyRange::all(), false, Access::Helper)?;
        let mut rows = CurrentRows::default();
        while let Some(key) = keys.next_key()? {
            let first_past = rows.past.len() as u32;
            let mut current = None;
            for &(input, rank) in keys.holders() {
                let Input { source, garbage } = &self.inputs[input];
                source.ordinals(rank, &mut |ordinal| {
                    let origin = Origin { input: input as u32, ordinal };
                    match current {
                        _ if garbage.dropped.contains(ordinal as usize) => {}
                        None => current = Some(origin),
                        Some(_) => rows.past.push(origin),
                    }
                })?;
            }
            let Some(current) = current else { continue };

            let rank = renumbering.next_ordinal;
            let stored = renumbering.assign(current, self.stored(current)?);
            if rank.is_multiple_of(KEY_SAMPLE_SPACING) {
                rows.key_samples.push(key_sample(key));
            }
            rows.hashes.push(HashedKey::new(key).hash);
            rows.offsets.push(file.offset().into());
            let past = first_past..rows.past.len() as u32;
            file.put_with(|out| row::encode_stored(key, stored, past.clone(), 0, out))?;
            if !past.is_empty() {
                let (current_ts, current_end) = (stored.id.commit_ts, file.offset());
                rows.keys_with_past.push(KeyWithPast {
                    rank,
                    current_ts,
                    current,
                    current_end,
                    past,
                });
            }
        }
        Ok(rows)
    }

    /// Commit notes have the lowest key of all.
    fn erasing_commit_notes(&self, renumbering: &Renumbering) -> Read<Vec<U32>> {
        let mut erasing = Vec::new();
        for (Input { source, .. }, renumbered) in self.inputs.iter().zip(&renumbering.ordinals) {
            let mut commit_notes = Vec::new();
            if source.key_count() > 0 && source.key(0, Access::Helper)? == COMMIT_NOTE_KEY {
                source.ordinals(0, &mut |ordinal| commit_notes.push(ordinal))?;
            }
            for ordinal in commit_notes.into_iter().filter(|&it| renumbered[it as usize] != DROPPED)
            {
                if !Erasure::of(&source.version_at(ordinal, Access::Helper)?)?.is_empty() {
                    erasing.push(renumbered[ordinal as usize].into());
                }
            }
        }
        Ok(erasing)
    }

    /// The inputs' windows are in order, so their commit orders need only be joined end to end.
    fn write_commits(&self, file: &mut SetFile<'_>, renumbering: &Renumbering) -> Read<()> {
        file.begin(Section::Commits);
        for (input, ordinals) in self.inputs.iter().zip(&renumbering.ordinals) {
            for index in 0..input.source.version_count() {
                let (id, old_ordinal) = input.source.committed(index)?;
                let ordinal = ordinals[old_ordinal as usize];
                if ordinal != DROPPED {
                    file.put(&CommitEntry { id: id.into(), ordinal: ordinal.into() })?;
                }
            }
        }
        Ok(())
    }

    fn stored(&self, origin: Origin) -> Read<Stored<'a>> {
        let Input { source, garbage } = &self.inputs[origin.input as usize];
        let stored = source.stored(origin.ordinal)?;
        Ok(if garbage.emptied.contains(origin.ordinal as usize) {
            stored.emptied()
        } else {
            stored
        })
    }
}
