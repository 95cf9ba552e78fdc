//! Writes the index of a field in one pass, name after name.

use std::{ops::Range, sync::Arc};

use esker_model::{Result, pace::give_way_at};
use zerocopy::{IntoBytes, little_endian::U32};

use super::{
    format::Posting,
    format::{Entry, Offset, Tail, lead},
    postings::PostingsWriter,
};
use crate::{
    Workspace,
    file::Sink,
    scratch::Scratch,
    segment::{Word, word_count},
};

pub struct FieldWriter<'a, S> {
    out: &'a mut S,
    start: usize,
    is_text: bool,
    names: Scratch<u8>,
    entries: Scratch<Entry>,
    postings: PostingsWriter,
}

impl<'a, S: Sink> FieldWriter<'a, S> {
    pub fn new(
        out: &'a mut S,
        is_text: bool,
        ordinals: &Range<u32>,
        workspace: &Arc<dyn Workspace>,
    ) -> Self {
        Self {
            start: out.offset(),
            out,
            is_text,
            names: Scratch::new(workspace),
            entries: Scratch::new(workspace),
            postings: PostingsWriter::new(word_count(ordinals), workspace),
        }
    }

    /// Names must come in order. The postings may be in any, with no document twice.
    pub fn add(&mut self, name: &[u8], postings: &mut [Posting], positions: &[u32]) -> Result<()> {
        give_way_at(self.entries.len());
        self.add_entry(name)?;
        match self.is_text {
            true => self.postings.write(postings, positions, self.out),
            false => self.postings.write_documents(postings, self.out),
        }
    }

    /// `lengths` has one for each document of a text field.
    pub fn finish(mut self, presence: &[Word], lengths: &[U32]) -> Result<()> {
        self.add_entry(&[])?;
        let mut put = |part: &[u8]| {
            let offset = Offset::new(self.out.offset() - self.start);
            self.out.put(part).map(|()| offset)
        };
        let tail = Tail {
            names: put(&self.names)?,
            entries: put(self.entries.as_bytes())?,
            presence: put(presence.as_bytes())?,
            lengths: put(lengths.as_bytes())?,
            total_length: lengths.iter().map(|it| u64::from(it.get())).sum::<u64>().into(),
        };
        self.out.put(tail.as_bytes())
    }

    fn add_entry(&mut self, name: &[u8]) -> Result<()> {
        self.entries.push(Entry {
            lead: lead(name).into(),
            name: Offset::new(self.names.len()),
            list: Offset::new(self.out.offset() - self.start),
        })?;
        self.names.extend(name)
    }
}
