//! The scores of a window of documents, added up term by term.

use std::{mem, ops::Range};

use super::plan::{Frequencies, List, Term};
use crate::{
    metadata::Cursor,
    segment::{WORD_BITS, ones},
};

pub(super) struct Sums {
    /// By slot: the score so far, and how many required terms it has.
    each: Vec<(f64, usize)>,
    /// The slots that have any term.
    touched: Vec<usize>,
    /// For a term with several lists: the frequencies by slot, and the slots that have some.
    gathered: Vec<Frequencies>,
    met: Vec<u32>,
}

impl Sums {
    pub fn new(slots: usize) -> Self {
        let touched = vec![0; slots.div_ceil(WORD_BITS as usize)];
        Self { each: vec![(0.0, 0); slots], touched, gathered: Vec::new(), met: Vec::new() }
    }

    /// Gives the number of documents that have the term. `window` starts at a word of the bitmaps.
    #[inline]
    pub fn add(
        &mut self,
        term: &Term,
        cursors: &mut [(&List<'_>, Cursor<'_>)],
        window: &Range<u32>,
        damping: impl Fn(u32) -> f64,
    ) -> usize {
        let (Self { each, touched, gathered, met }, mut count) = (self, 0);
        let slots = each.len();
        let mut add = |slot: u32, frequencies| {
            let (score, found) = &mut each[slot as usize];
            *score += term.share(frequencies, damping(window.start + slot));
            *found += usize::from(term.is_required);
            touched[(slot / WORD_BITS) as usize] |= 1 << (slot % WORD_BITS);
            count += 1;
        };
        let is_alone = cursors.len() == 1;
        for (list, cursor) in cursors {
            let documents = window.start - list.origin..window.end - list.origin;
            gathered.resize(if is_alone { gathered.len() } else { slots }, [0.0; 2]);
            cursor.for_each_in(documents.clone(), |document, frequency| {
                let slot = document - documents.start;
                // A bitmap gives whole words, and so may go on past the part.
                if document >= documents.end {
                    return;
                }
                if is_alone {
                    return add(slot, list.alone(frequency));
                }
                let frequencies = &mut gathered[slot as usize];
                met.extend((*frequencies == [0.0; 2]).then_some(slot));
                frequencies[usize::from(list.is_further)] += list.weight * f64::from(frequency);
            });
        }
        met.drain(..).for_each(|slot| add(slot, mem::take(&mut gathered[slot as usize])));
        count
    }

    /// Visits each slot that has a term, in order, and clears it.
    #[inline]
    pub fn drain(&mut self, mut visit: impl FnMut(u32, f64, usize)) {
        ones(self.touched.iter_mut().map(mem::take)).for_each(|slot| {
            let (score, found) = mem::take(&mut self.each[slot as usize]);
            visit(slot, score, found);
        });
    }
}
