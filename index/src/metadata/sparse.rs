//! Indexes sparse vectors as text is indexed. A term is an index, and its frequency is the bits of
//! the value there. So they merge as fields do.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use esker_model::{Result, bundle};
use zerocopy::little_endian::U32;

use super::{format::Posting, writer::FieldWriter};
use crate::{
    Workspace,
    file::Sink,
    segment::{Word, origin, set_bit, word_count},
};

#[derive(Default)]
pub struct SparseBuilder {
    lists: BTreeMap<u32, Vec<Posting>>,
    presence: Vec<Word>,
}

impl SparseBuilder {
    /// Gives about how much more memory it holds.
    pub fn add(&mut self, document: u32, pairs: &[u8]) -> usize {
        self.presence.resize(document as usize / 64 + 1, Word::default());
        set_bit(&mut self.presence, document);
        let lists_before = self.lists.len();
        for (index, value) in bundle::pairs(pairs) {
            self.lists.entry(index).or_default().push(Posting::new(document, value.to_bits()));
        }
        4 * pairs.len() + 64 * (self.lists.len() - lists_before)
    }

    /// Writes nothing if no document has the vector.
    pub fn write(
        mut self,
        ordinals: &Range<u32>,
        workspace: &Arc<dyn Workspace>,
        out: &mut impl Sink,
    ) -> Result<()> {
        if self.presence.is_empty() {
            return Ok(());
        }
        let lengths = vec![U32::ZERO; (ordinals.end - origin(ordinals)) as usize];
        let mut writer = FieldWriter::new(out, &lengths, ordinals, workspace);
        for (index, mut postings) in self.lists {
            writer.add(&index.to_be_bytes(), &mut postings, &[])?;
        }
        self.presence.resize(word_count(ordinals), Word::default());
        writer.finish(&self.presence)
    }
}
