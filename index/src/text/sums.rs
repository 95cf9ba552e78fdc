//! The scores of a window of documents, added up term by term.

use std::{mem, ops::Range};

use super::plan::{Frequencies, List, Term};
use crate::{
    metadata::Cursor,
    segment::{WORD_BITS, ones},
};

pub(super) struct Sums {
    /// By slot, the score so far.
    each: Vec<f64>,
    /// The slots that have any term.
    touched: Vec<usize>,
    /// For a term with several lists: the frequencies by slot, and the slots that have some.
    gathered: Vec<Frequencies>,
    met: Vec<u32>,
}

impl Sums {
    pub fn new(slots: usize) -> Self {
        let touched = vec![0; slots.div_ceil(WORD_BITS as usize)];
        Self { each: vec![0.0; slots], touched, gathered: Vec::new(), met: Vec::new() }
    }

    /// Gives the number of documents that have the term. If it is required, the others are dropped.
    /// `window` starts at a word of the bitmaps.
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
        let earlier = term.is_required.then(|| Vec::from_iter(touched.iter_mut().map(mem::take)));
        let mut add = |slot: u32, frequencies| {
            each[slot as usize] += term.share(frequencies, damping(window.start + slot));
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
                list.add_to(frequencies, frequency);
            });
        }
        met.drain(..).for_each(|slot| add(slot, mem::take(&mut gathered[slot as usize])));
        let lacking = earlier.iter().flatten().zip(&*touched).map(|(earlier, now)| earlier & !now);
        ones(lacking).for_each(|slot| each[slot as usize] = 0.0);
        count
    }

    /// Moves the scores to `rows`, each with its ordinal, in order.
    #[inline]
    pub fn drain(&mut self, start: u32, rows: &mut Vec<(u32, f64)>) {
        rows.clear();
        ones(self.touched.iter_mut().map(mem::take))
            .for_each(|slot| rows.push((start + slot, mem::take(&mut self.each[slot as usize]))));
    }
}
