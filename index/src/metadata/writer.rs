//! Writes the index of a field in one pass, name after name.

use std::{ops::Range, sync::Arc};

use esker_model::{Result, pace::give_way_at};
use zerocopy::{IntoBytes, little_endian::U32};

use super::{
    format::{Entry, Offset, Posting, Tail, lead},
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
    /// One for each document of a text field, and none for any other.
    lengths: &'a [U32],
    names: Scratch<u8>,
    entries: Scratch<Entry>,
    postings: PostingsWriter,
}

impl<'a, S: Sink> FieldWriter<'a, S> {
    pub fn new(
        out: &'a mut S,
        lengths: &'a [U32],
        ordinals: &Range<u32>,
        workspace: &Arc<dyn Workspace>,
    ) -> Self {
        Self {
            start: out.offset(),
            out,
            lengths,
            names: Scratch::new(workspace),
            entries: Scratch::new(workspace),
            postings: PostingsWriter::new(word_count(ordinals), workspace),
        }
    }

    /// Names must come in order. The postings may be in any, with no document twice.
    pub fn add(&mut self, name: &[u8], postings: &mut [Posting], positions: &[u32]) -> Result<()> {
        give_way_at(self.entries.len());
        self.add_entry(name)?;
        match self.lengths {
            [] => self.postings.write_documents(postings, self.out),
            lengths => self.postings.write(postings, (positions, lengths), self.out),
        }
    }

    pub fn finish(mut self, presence: &[Word]) -> Result<()> {
        self.add_entry(&[])?;
        let lengths = self.lengths;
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
