//! The documents that have a term, and how often each has it.
//!
//! A header, then the documents, then a frequency for each, and then any peaks and positions. A rare
//! term lists its documents. A common one has a bitmap, and for each word of it the number of
//! documents before. So a common term is counted by words, and asked about one document in constant
//! time.

use std::{ops::Range, sync::Arc};

use esker_model::{Result, pace::give_way};
use zerocopy::{FromBytes, IntoBytes, little_endian::U32};

use super::{
    format::{DocumentNumber, Posting},
    peaks::{self, Peak, Peaks},
    positions::{self, Positions, SAMPLED},
};
use crate::{
    Workspace,
    file::Sink,
    layout::{array, layout},
    row::flag,
    scratch::Scratch,
    segment::{WORD_BITS, Word, has_bit, ones, set_bit},
    simd,
};

const BITMAP: u8 = 1;
/// Frequencies take four bytes rather than one.
const WIDE: u8 = 2;
/// The next three bits of the form byte are the width of a position, or zero if there are none.
const WIDTH_SHIFT: u32 = 2;
const PEAKS: u8 = 32;
/// A term has a bitmap if it has more documents than this for each word.
const MAX_LISTED_A_WORD: usize = 2;

layout! {
    Header {
        form: u8,
        count: DocumentNumber,
    }
}

impl Header {
    /// The bytes from its own start to the end of the peaks. Most searches read no further.
    #[inline]
    pub fn list_bytes(self, word_count: usize) -> usize {
        let (count, number) = (self.count.get(), size_of::<DocumentNumber>());
        let documents = if self.form & BITMAP == 0 {
            count * number
        } else {
            word_count * (size_of::<Word>() + number)
        };
        size_of::<Self>()
            + documents
            + count * if self.form & WIDE == 0 { 1 } else { size_of::<U32>() }
            + self.peak_bytes(word_count)
    }

    #[inline]
    fn peak_bytes(self, word_count: usize) -> usize {
        if self.form & PEAKS == 0 {
            0
        } else {
            peaks::count(self.count.get(), word_count) * size_of::<Peak>()
        }
    }

    pub fn position_width(self) -> usize {
        (self.form >> WIDTH_SHIFT & 7).into()
    }
}

#[derive(Clone, Copy)]
pub struct Postings<'a> {
    documents: Holders<'a>,
    frequencies: Frequencies<'a>,
    pub peaks: Peaks<'a>,
}

#[derive(Clone, Copy)]
enum Holders<'a> {
    Listed(&'a [DocumentNumber]),
    Mapped { words: &'a [Word], before: &'a [DocumentNumber] },
}

#[derive(Clone, Copy)]
enum Frequencies<'a> {
    Narrow(&'a [u8]),
    Wide(&'a [U32]),
}

/// Takes postings in any order. A bitmap sorts the many, so only the few are compared.
pub struct PostingsWriter {
    word_count: usize,
    words: Scratch<Word>,
    before: Scratch<DocumentNumber>,
    bytes: Scratch<u8>,
    sorted: Scratch<Posting>,
}

impl PostingsWriter {
    pub fn new(word_count: usize, workspace: &Arc<dyn Workspace>) -> Self {
        let (words, before) = (Scratch::new(workspace), Scratch::new(workspace));
        Self {
            word_count,
            words,
            before,
            bytes: Scratch::new(workspace),
            sorted: Scratch::new(workspace),
        }
    }

    /// `positions` is empty for a term that has none. With no `lengths`, it gets no peaks.
    pub fn write(
        &mut self,
        postings: &mut [Posting],
        (positions, lengths): (&[u32], &[U32]),
        out: &mut impl Sink,
    ) -> Result<()> {
        let is_wide = postings.iter().any(|it| it.frequency > u8::MAX.into());
        let (is_mapped, width) = (self.are_many(postings), positions::width(positions));
        let has_peaks = !lengths.is_empty() && peaks::are_worthwhile(postings.len());
        let form = flag(BITMAP, is_mapped)
            | flag(WIDE, is_wide)
            | flag(PEAKS, has_peaks)
            | (width as u8) << WIDTH_SHIFT;
        let header = Header { form, count: DocumentNumber::new(postings.len()) };
        out.put(header.as_bytes())?;
        if is_mapped {
            self.map(postings)?;
            out.put(self.words.as_bytes())?;
            out.put(self.before.as_bytes())?;
            self.sort_by_map(postings)?;
        } else {
            self.write_documents(postings, out)?;
        }
        self.bytes.resize(postings.len() * if is_wide { size_of::<U32>() } else { 1 }, 0)?;
        match is_wide {
            true => (self.bytes.as_chunks_mut().0.iter_mut().zip(&*postings))
                .for_each(|(bytes, it)| *bytes = it.frequency.to_le_bytes()),
            false => self
                .bytes
                .iter_mut()
                .zip(&*postings)
                .for_each(|(byte, it)| *byte = it.frequency as u8),
        }
        out.put(&self.bytes)?;
        if has_peaks {
            self.bytes.resize(header.peak_bytes(self.word_count), 0)?;
            let Ok(room) = <[Peak]>::mut_from_bytes(&mut self.bytes) else {
                unreachable!("it is sized")
            };
            peaks::fill(room, postings, lengths, self.word_count);
            out.put(&self.bytes)?;
        }
        positions::write(postings, positions, width, &mut self.bytes, out)
    }

    /// Writes the documents whose bits are set, each with a frequency of one.
    pub fn write_bitmap(words: &[usize], out: &mut impl Sink) -> Result<()> {
        let mut count = 0;
        let before = Vec::from_iter(words.iter().map(|word| {
            let earlier = DocumentNumber::new(count);
            count += word.count_ones() as usize;
            earlier
        }));
        out.put(Header { form: BITMAP, count: DocumentNumber::new(count) }.as_bytes())?;
        out.put(Vec::from_iter(words.iter().map(|word| word.to_le_bytes())).as_flattened())?;
        out.put(before.as_bytes())?;
        out.put(&vec![1; count])
    }

    fn sort_by_map(&mut self, postings: &mut [Posting]) -> Result<()> {
        if !postings.is_sorted_by_key(|it| it.document) {
            self.sorted.truncate(0);
            self.sorted.extend(postings)?;
            let (words, before) = (&*self.words, &*self.before);
            self.sorted.iter().for_each(|it| postings[rank(words, before, it.document)] = *it);
        }
        Ok(())
    }

    /// The list of a value, which has no form byte and no frequencies.
    pub fn write_documents(&mut self, postings: &mut [Posting], out: &mut impl Sink) -> Result<()> {
        self.bytes.resize(postings.len() * size_of::<DocumentNumber>(), 0)?;
        let is_mapped = self.are_many(postings);
        match is_mapped {
            true => self.map(postings)?,
            false => postings.sort_unstable_by_key(|it| it.document),
        }
        let Ok(list) = <[DocumentNumber]>::mut_from_bytes(&mut self.bytes) else {
            unreachable!("it is sized")
        };
        let mut list = list.iter_mut();
        let mut add =
            |it: u32| *list.next().expect("it is sized") = DocumentNumber::new(it as usize);
        match is_mapped {
            true => ones(self.words.iter().map(|&word| usize::from_le_bytes(word))).for_each(add),
            false => postings.iter().for_each(|it| add(it.document)),
        }
        out.put(&self.bytes)
    }

    fn are_many(&self, postings: &[Posting]) -> bool {
        postings.len() > MAX_LISTED_A_WORD * self.word_count
    }

    fn map(&mut self, postings: &[Posting]) -> Result<()> {
        self.words.truncate(0);
        self.words.resize(self.word_count, Word::default())?;
        self.before.resize(self.word_count, DocumentNumber::new(0))?;
        let (words, mut count) = (&mut *self.words, 0);
        for some in postings.chunks(1 << 14) {
            give_way();
            some.iter().for_each(|it| set_bit(words, it.document));
        }
        for (before, &word) in self.before.iter_mut().zip(&*words) {
            *before = DocumentNumber::new(count);
            count += u64::from_le_bytes(word).count_ones() as usize;
        }
        Ok(())
    }
}

/// How many documents of a bitmap come before this one.
#[inline]
fn rank(words: &[Word], before: &[DocumentNumber], document: u32) -> usize {
    let index = (document / WORD_BITS) as usize;
    let earlier = u64::from_le_bytes(words[index]) & !(!0 << (document % WORD_BITS));
    before[index].get() + earlier.count_ones() as usize
}

impl<'a> Postings<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], word_count: usize) -> Self {
        const NUMBER_BYTES: usize = size_of::<DocumentNumber>();
        let header = array::<Header>(&bytes[..size_of::<Header>()])[0];
        let bytes = &bytes[size_of::<Header>()..header.list_bytes(word_count)];
        let (bytes, peaks) = bytes.split_at(bytes.len() - header.peak_bytes(word_count));
        let (documents, rest) = if header.form & BITMAP == 0 {
            let (listed, rest) = bytes.split_at(header.count.get() * NUMBER_BYTES);
            (Holders::Listed(array(listed)), rest)
        } else {
            let (words, rest) = bytes.split_at(word_count * size_of::<Word>());
            let (before, rest) = rest.split_at(word_count * NUMBER_BYTES);
            (Holders::Mapped { words: array(words), before: array(before) }, rest)
        };
        let frequencies = if header.form & WIDE == 0 {
            Frequencies::Narrow(rest)
        } else {
            Frequencies::Wide(array(rest))
        };
        Self {
            documents,
            frequencies,
            peaks: Peaks::new(array(peaks), header.count.get(), word_count),
        }
    }

    pub fn len(self) -> usize {
        match self.frequencies {
            Frequencies::Narrow(each) => each.len(),
            Frequencies::Wide(each) => each.len(),
        }
    }

    /// How many of the documents are among `bits`, and about how many steps it took to tell.
    pub fn count_among(self, bits: &[usize]) -> (usize, usize) {
        match self.documents {
            Holders::Listed(listed) => {
                (listed.iter().filter(|it| has_bit(bits, it.get() as u32)).count(), listed.len())
            }
            Holders::Mapped { words, .. } => (simd::common_ones(bits, words), words.len()),
        }
    }

    /// Sets their bits, and gives about how many steps that took. It leaves out any past the end.
    pub fn mark(self, bits: &mut [usize]) -> usize {
        match self.documents {
            Holders::Listed(listed) => {
                for document in listed.iter().map(|it| it.get() as u32) {
                    if let Some(word) = bits.get_mut((document / WORD_BITS) as usize) {
                        *word |= 1 << (document % WORD_BITS);
                    }
                }
                listed.len()
            }
            Holders::Mapped { words, .. } => {
                bits.iter_mut()
                    .zip(words)
                    .for_each(|(bits, &word)| *bits |= usize::from_le_bytes(word));
                words.len()
            }
        }
    }

    /// Visits each document with its frequency, ascending.
    #[inline]
    pub fn for_each(self, visit: impl FnMut(u32, u32)) {
        self.cursor().for_each_in(0..u32::MAX, visit);
    }

    pub fn cursor(self) -> Cursor<'a> {
        Cursor { postings: self, index: 0 }
    }

    /// Which of the term's positions are those of its document at `index`.
    #[inline]
    pub fn own_positions(self, positions: Positions<'_>, index: usize) -> Range<usize> {
        let start = positions.sample(index) + self.occurrences(index / SAMPLED * SAMPLED..index);
        start..start + self.frequency(index) as usize
    }

    /// The sum of at most [`SAMPLED`] frequencies.
    #[inline]
    fn occurrences(self, indexes: Range<usize>) -> usize {
        // With a fixed length it takes a few instructions, and no branch.
        if let Frequencies::Narrow(each) = self.frequencies
            && let Some(some) = each[indexes.start..].first_chunk::<SAMPLED>()
        {
            let count = indexes.len() as u8;
            let wanted = (0..SAMPLED).map(|at| if (at as u8) < count { some[at] } else { 0 });
            return wanted.map(u32::from).sum::<u32>() as usize;
        }
        indexes.map(|index| self.frequency(index) as usize).sum()
    }

    #[inline]
    fn frequency(self, index: usize) -> u32 {
        match self.frequencies {
            Frequencies::Narrow(each) => each[index].into(),
            Frequencies::Wide(each) => each[index].get(),
        }
    }
}

/// Asks about documents in ascending order.
pub struct Cursor<'a> {
    postings: Postings<'a>,
    index: usize,
}

impl Cursor<'_> {
    #[inline]
    pub fn frequency_in(&mut self, document: u32) -> Option<u32> {
        self.index_of(document).map(|index| self.postings.frequency(index))
    }

    #[inline(always)]
    pub fn has(&mut self, document: u32) -> bool {
        match self.postings.documents {
            Holders::Listed(_) => self.index_of(document).is_some(),
            Holders::Mapped { words, .. } => {
                words.as_flattened()[document as usize / 8] >> (document % 8) & 1 != 0
            }
        }
    }

    /// How many of the term's documents come before this one, if it is among them.
    #[inline(always)]
    pub fn index_of(&mut self, document: u32) -> Option<usize> {
        match self.postings.documents {
            Holders::Listed(listed) => {
                self.seek(listed, document);
                (listed.get(self.index)?.get() == document as usize).then_some(self.index)
            }
            Holders::Mapped { words, before } => {
                let word = u64::from_le_bytes(words[(document / WORD_BITS) as usize]);
                (word >> (document % WORD_BITS) & 1 != 0).then(|| rank(words, before, document))
            }
        }
    }

    /// Visits those of `documents` that have the term. They must start at a word of a bitmap.
    #[inline]
    pub fn for_each_in(&mut self, documents: Range<u32>, mut visit: impl FnMut(u32, u32)) {
        match self.postings.documents {
            Holders::Listed(listed) => {
                self.seek(listed, documents.start);
                let ahead = listed[self.index..].iter().map(|it| it.get() as u32);
                for document in ahead.take_while(|&it| it < documents.end) {
                    visit(document, self.postings.frequency(self.index));
                    self.index += 1;
                }
            }
            Holders::Mapped { words, before } => {
                let first = (documents.start / WORD_BITS) as usize;
                let Some(before) = before.get(first) else { return };
                let within =
                    words[first..].iter().take(documents.len().div_ceil(WORD_BITS as usize));
                ones(within.map(|&word| usize::from_le_bytes(word))).zip(before.get()..).for_each(
                    |(bit, index)| visit(documents.start + bit, self.postings.frequency(index)),
                );
            }
        }
    }

    #[inline]
    fn seek(&mut self, listed: &[DocumentNumber], document: u32) {
        const NEAR: usize = 8;
        let (is_before, mut stride) = (|it: &DocumentNumber| it.get() < document as usize, NEAR);
        while listed.get(self.index + stride).is_some_and(is_before) {
            (self.index, stride) = (self.index + stride, 2 * stride);
        }
        let ahead = &listed[self.index..listed.len().min(self.index + stride)];
        self.index += match stride {
            NEAR => ahead.iter().take_while(|it| is_before(it)).count(),
            _ => ahead.partition_point(is_before),
        };
    }
}
