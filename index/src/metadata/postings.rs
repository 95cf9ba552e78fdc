//! The documents that have a term, and how often each has it.
//!
//! A form byte, then the documents, then a frequency for each. A rare term lists its documents. A
//! common one has a bitmap, and for each word of it the number of documents before. So a common
//! term is counted by words, and asked about one document in constant time.

use zerocopy::{
    IntoBytes,
    little_endian::{U16, U32},
};

use crate::{
    layout::array,
    row::flag,
    segment::{WORD_BITS, Word, has_bit, ones, set_bit},
    simd,
};

const BITMAP: u8 = 1;
/// Frequencies take four bytes rather than one.
const WIDE: u8 = 2;
/// A term has a bitmap if it has more documents than this for each word.
const MAX_LISTED_A_WORD: usize = 2;

#[derive(Clone, Copy)]
pub struct Postings<'a> {
    documents: Holders<'a>,
    frequencies: Frequencies<'a>,
}

#[derive(Clone, Copy)]
enum Holders<'a> {
    Listed(&'a [U16]),
    Mapped { words: &'a [Word], before: &'a [U16] },
}

#[derive(Clone, Copy)]
enum Frequencies<'a> {
    Narrow(&'a [u8]),
    Wide(&'a [U32]),
}

/// `occurrences` are ascending, and hold a document once for each time that it has the term.
pub fn write(occurrences: &[u16], word_count: usize, out: &mut Vec<u8>) {
    let runs = || occurrences.chunk_by(|a, b| a == b);
    let (count, most) = runs().fold((0, 0), |(count, most), run| (count + 1, run.len().max(most)));
    let (is_mapped, is_wide) = (count > MAX_LISTED_A_WORD * word_count, most > u8::MAX.into());
    out.push(flag(BITMAP, is_mapped) | flag(WIDE, is_wide));
    if is_mapped {
        let mut words = vec![Word::default(); word_count];
        runs().for_each(|run| set_bit(&mut words, run[0].into()));
        out.extend_from_slice(words.as_bytes());
        let mut before = 0;
        for word in words {
            out.extend((before as u16).to_le_bytes());
            before += u64::from_le_bytes(word).count_ones();
        }
    } else {
        out.extend(runs().flat_map(|run| run[0].to_le_bytes()));
    }
    if is_wide {
        out.extend(runs().flat_map(|run| (run.len() as u32).to_le_bytes()));
    } else {
        out.extend(runs().map(|run| run.len() as u8));
    }
}

impl<'a> Postings<'a> {
    pub(super) fn new(bytes: &'a [u8], word_count: usize) -> Self {
        let (form, bytes) = (bytes[0], &bytes[1..]);
        let width = if form & WIDE == 0 { 1 } else { size_of::<U32>() };
        let (documents, rest) = if form & BITMAP == 0 {
            let (listed, rest) = bytes.split_at(bytes.len() / (2 + width) * 2);
            (Holders::Listed(array(listed)), rest)
        } else {
            let (words, rest) = bytes.split_at(word_count * size_of::<Word>());
            let (before, rest) = rest.split_at(word_count * size_of::<U16>());
            (Holders::Mapped { words: array(words), before: array(before) }, rest)
        };
        let frequencies =
            if width == 1 { Frequencies::Narrow(rest) } else { Frequencies::Wide(array(rest)) };
        Self { documents, frequencies }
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
                (listed.iter().filter(|it| has_bit(bits, it.get().into())).count(), listed.len())
            }
            Holders::Mapped { words, .. } => (simd::common_ones(bits, words), words.len()),
        }
    }

    /// Visits each document with its frequency, ascending.
    #[inline]
    pub fn for_each(self, mut visit: impl FnMut(u32, u32)) {
        let visit = |(index, document)| visit(document, self.frequency(index));
        match self.documents {
            Holders::Listed(listed) => {
                listed.iter().map(|it| it.get().into()).enumerate().for_each(visit)
            }
            Holders::Mapped { words, .. } => {
                ones(words.iter().map(|&word| usize::from_le_bytes(word)))
                    .enumerate()
                    .for_each(visit);
            }
        }
    }

    pub fn cursor(self) -> Cursor<'a> {
        Cursor { postings: self, index: 0 }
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
        const STRIDE: usize = 16;
        match self.postings.documents {
            Holders::Listed(listed) => {
                let is_before = |it: &U16| u32::from(it.get()) < document;
                while listed.get(self.index + STRIDE).is_some_and(is_before) {
                    self.index += STRIDE;
                }
                self.index += listed[self.index..].iter().take_while(|it| is_before(it)).count();
                let is_here = u32::from(listed.get(self.index)?.get()) == document;
                is_here.then(|| self.postings.frequency(self.index))
            }
            Holders::Mapped { words, before } => {
                let (index, bit) = ((document / WORD_BITS) as usize, 1 << (document % WORD_BITS));
                let word = u64::from_le_bytes(words[index]);
                let rank =
                    || usize::from(before[index].get()) + (word & (bit - 1)).count_ones() as usize;
                (word & bit != 0).then(|| self.postings.frequency(rank()))
            }
        }
    }
}
