//! Finds the terms within a few edits of a word. An edit adds, drops or changes a letter, or swaps
//! two neighbours.
//!
//! The sorted names are walked as a trie, with the automaton of Wu and Manber, whose states are the
//! bits of a word. Once the edits are spent, only letters of the word itself can follow, and it seeks
//! straight to those.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{
    metadata::{Names, SURFACE_MARK},
    segment::ones,
};

pub const MAX_LETTERS: usize = 40;
const MAX_EDITS: usize = 2;

pub struct Fuzzy {
    word: Vec<char>,
    /// For each ASCII letter, its [`places`](Self::places).
    ascii: [usize; 128],
    edits: usize,
    /// Whether a term need only start so.
    is_prefix: bool,
}

/// In each, bit `n` stands for the first `n` letters of the word.
#[derive(Clone, Copy)]
struct State {
    /// By edits, the starts of the word that are so near to what has been read.
    within: [usize; MAX_EDITS + 1],
    /// By edits less one, those that would be after the second letter of a swap.
    swapping: [usize; MAX_EDITS],
}

impl State {
    /// The fewest edits that lead to any of these starts.
    #[inline]
    fn edits_to(&self, starts: usize) -> usize {
        self.within.iter().map(|it| usize::from(it & starts == 0)).sum()
    }
}

impl Fuzzy {
    /// `word` has no digit, and from 3 to [`MAX_LETTERS`] letters. `edits` is 1 or 2.
    pub fn new(word: &str, edits: u8, is_prefix: bool) -> Self {
        let (word, mut ascii) = (Vec::from_iter(word.chars()), [0; 128]);
        for (at, &letter) in word.iter().enumerate().filter(|it| it.1.is_ascii()) {
            ascii[letter as usize] |= 2 << at;
        }
        Self { word, ascii, edits: edits.into(), is_prefix }
    }

    /// Visits places in the dictionary, with the edits that lead there. Gives the nodes that it met.
    pub fn search(
        &self,
        names: &Names<'_>,
        count: usize,
        visit: &mut dyn FnMut(Range<usize>, u8),
    ) -> usize {
        let surfaces = names.narrow(0..count, 0, SURFACE_MARK);
        let roots = [(surfaces.end..count, 0), (surfaces, 1)];
        roots.into_iter().map(|root| self.descend(names, root, self.start(), visit)).sum()
    }

    pub fn matches(&self, term: &str) -> bool {
        let (mut state, is_near) =
            (self.start(), |it: &State| it.edits_to(self.whole()) <= self.edits);
        for letter in term.chars() {
            if self.is_prefix && is_near(&state) {
                return true;
            }
            let Some(next) = self.step(state, letter) else { return false };
            state = next;
        }
        is_near(&state)
    }

    fn start(&self) -> State {
        State { within: [0b1, 0b11, 0b111], swapping: [0; MAX_EDITS] }
    }

    #[inline]
    fn whole(&self) -> usize {
        1 << self.word.len()
    }

    /// The starts of the word that end with this letter.
    #[inline]
    fn places(&self, letter: char) -> usize {
        let find =
            || self.word.iter().rev().fold(0, |bits, &it| (bits | usize::from(it == letter)) << 1);
        self.ascii.get(letter as usize).copied().unwrap_or_else(find)
    }

    /// `None` if nothing that goes on so can match.
    #[inline]
    fn step(&self, State { within, swapping }: State, letter: char) -> Option<State> {
        let (places, any) = (self.places(letter), 2 * self.whole() - 1);
        let mut next = State { within: within.map(|it| it << 1 & places), swapping };
        for fewer in 0..MAX_EDITS {
            let (added, changed, dropped) =
                (within[fewer], within[fewer] << 1, next.within[fewer] << 1);
            next.within[fewer + 1] |=
                (added | changed | dropped | swapping[fewer] & places << 1) & any;
            next.swapping[fewer] = within[fewer] << 2 & places;
        }
        (next.within[self.edits] != 0 && !letter.is_numeric()).then_some(next)
    }

    /// `places` are of the names that start with the same so many `bytes`.
    fn descend(
        &self,
        names: &Names<'_>,
        (mut places, bytes): (Range<usize>, usize),
        state: State,
        visit: &mut dyn FnMut(Range<usize>, u8),
    ) -> usize {
        if places.is_empty() {
            return 0;
        }
        let (edits, least) = (state.edits_to(self.whole()), state.edits_to(!0));
        let is_whole = names.byte(places.start, bytes) == 0;
        if edits <= self.edits && (self.is_prefix || is_whole) {
            let end = if self.is_prefix { places.end } else { places.start + 1 };
            visit(places.start..end, edits as u8);
            if self.is_prefix && edits == least {
                return 1;
            }
        }
        places.start += usize::from(is_whole);

        let mut nodes = 1;
        let mut enter = |letter: char, places: Range<usize>| {
            if let Some(next) = self.step(state, letter) {
                nodes += self.descend(names, (places, bytes + letter.len_utf8()), next, visit);
            }
        };
        if least < self.edits || places.len() == 1 {
            while !places.is_empty() {
                let letter = names.letter(places.start, bytes);
                let end = (bytes..bytes + letter.len_utf8())
                    .fold(places.end, |end, index| names.end_of_run(places.start..end, index));
                enter(letter, std::mem::replace(&mut places.start, end)..end);
            }
        } else {
            let next = (state.within[self.edits] | state.swapping[self.edits - 1] >> 2)
                & (self.whole() - 1);
            let mut letters = SmallVec::<[char; 8]>::new();
            for letter in ones([next].into_iter()).map(|at| self.word[at as usize]) {
                if !letters.contains(&letter) {
                    letters.push(letter);
                    let narrow = |places, (index, byte)| names.narrow(places, index, byte);
                    let mut spelling = [0; 4];
                    let child = (bytes..)
                        .zip(letter.encode_utf8(&mut spelling).bytes())
                        .fold(places.clone(), narrow);
                    if !child.is_empty() {
                        enter(letter, child);
                    }
                }
            }
        }
        nodes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..<_>::default() })]

        #[test]
        fn the_automaton_agrees_with_the_distance(word in "[abé]{3,7}", term in "[abé]{0,9}", edits in 1..=2u8) {
            let is_near = |end| strsim::osa_distance(&word, &term[..end]) <= edits.into();
            prop_assert_eq!(Fuzzy::new(&word, edits, false).matches(&term), is_near(term.len()));
            let starts_near = (0..=term.len()).filter(|&it| term.is_char_boundary(it)).any(is_near);
            prop_assert_eq!(Fuzzy::new(&word, edits, true).matches(&term), starts_near);
        }
    }
}
