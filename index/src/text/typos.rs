//! Finds the terms within a few edits of a word. An edit adds, drops or changes a letter, or swaps
//! two neighbours.
//!
//! The sorted names are walked as a trie, with one row of the table of distances for each letter. Once
//! the edits are spent, only letters of the word itself can follow, and it seeks straight to those.

use std::ops::Range;

use smallvec::SmallVec;

use crate::metadata::{Names, SURFACE_MARK};

/// The edits between what has been read and each start of the word.
type Row = SmallVec<[u8; 24]>;

pub struct Fuzzy {
    word: Vec<char>,
    edits: u8,
    /// Whether a term need only start so.
    is_prefix: bool,
}

/// The names that start with the same bytes.
struct Node<'r> {
    places: Range<usize>,
    bytes: usize,
    /// The row before its last letter, and that letter.
    earlier: Option<(&'r Row, char)>,
    row: &'r Row,
}

impl Fuzzy {
    pub fn new(word: &str, edits: u8, is_prefix: bool) -> Self {
        Self { word: word.chars().collect(), edits, is_prefix }
    }

    /// Visits places in the dictionary, with the edits that lead there. Gives the nodes that it met.
    pub fn search(
        &self,
        names: &Names<'_>,
        count: usize,
        visit: &mut dyn FnMut(Range<usize>, u8),
    ) -> usize {
        let (surfaces, row) = (narrow(names, 0..count, 0, SURFACE_MARK), &self.first_row());
        let roots = [(surfaces.end..count, 0), (surfaces, 1)];
        roots
            .into_iter()
            .map(|(places, bytes)| {
                self.descend(names, Node { places, bytes, earlier: None, row }, visit)
            })
            .sum()
    }

    pub fn matches(&self, term: &str) -> bool {
        let (mut row, mut earlier) = (self.first_row(), None::<(Row, char)>);
        for letter in term.chars() {
            if self.is_prefix && row[self.word.len()] <= self.edits {
                return true;
            }
            let Some(next) = self.step(&row, earlier.as_ref().map(|it| (&it.0, it.1)), letter)
            else {
                return false;
            };
            earlier = Some((std::mem::replace(&mut row, next), letter));
        }
        row[self.word.len()] <= self.edits
    }

    fn first_row(&self) -> Row {
        (0..=self.word.len()).map(|length| length.min(u8::MAX.into()) as u8).collect()
    }

    /// `None` if nothing that goes on so can match. The word has no digit if it may have edits.
    #[inline]
    fn step(&self, row: &Row, earlier: Option<(&Row, char)>, letter: char) -> Option<Row> {
        if self.edits > 0 && letter.is_numeric() {
            return None;
        }
        let mut next = row.clone();
        let (above, cells) = (&row[..], &mut next[..]);
        cells[0] = above[0].saturating_add(1);
        for (at, &own) in self.word.iter().enumerate() {
            let mut edits = above[at]
                .saturating_add((own != letter).into())
                .min(above[at + 1].min(cells[at]).saturating_add(1));
            if let Some((earlier, _)) =
                earlier.filter(|it| at > 0 && it.1 == own && self.word[at - 1] == letter)
            {
                edits = edits.min(earlier[at - 1].saturating_add(1));
            }
            cells[at + 1] = edits;
        }
        cells.iter().any(|&it| it <= self.edits).then_some(next)
    }

    fn descend(
        &self,
        names: &Names<'_>,
        node: Node<'_>,
        visit: &mut dyn FnMut(Range<usize>, u8),
    ) -> usize {
        let Node { mut places, bytes, earlier, row } = node;
        if places.is_empty() {
            return 0;
        }
        let (edits, least) = (row[self.word.len()], *row.iter().min().expect("it is never empty"));
        let is_whole = names.byte(places.start, bytes) == 0;
        if edits <= self.edits && (self.is_prefix || is_whole) {
            visit(places.start..if self.is_prefix { places.end } else { places.start + 1 }, edits);
            if self.is_prefix && edits == least {
                return 1;
            }
        }
        places.start += usize::from(is_whole);

        let mut nodes = 1;
        let mut enter = |letter: char, places: Range<usize>| {
            let Some(next) = self.step(row, earlier, letter) else { return };
            let child = Node {
                places,
                bytes: bytes + letter.len_utf8(),
                earlier: Some((row, letter)),
                row: &next,
            };
            nodes += self.descend(names, child, visit);
        };
        let under = |places, letter: char| {
            let narrow = |places, (at, byte)| narrow(names, places, at, byte);
            (bytes..).zip(letter.encode_utf8(&mut [0; 4]).bytes()).fold(places, narrow)
        };
        if least < self.edits || places.len() == 1 {
            while !places.is_empty() {
                let letter = first_letter(&names.get(places.start)[bytes..]);
                let end = under(places.clone(), letter).end.max(places.start + 1);
                enter(letter, std::mem::replace(&mut places.start, end)..end);
            }
        } else {
            let may_follow = |at: usize| {
                row[at] <= self.edits || earlier.is_some_and(|it| it.0[at] < self.edits)
            };
            let mut letters = SmallVec::<[char; 8]>::from_iter(
                (0..self.word.len()).filter(|&at| may_follow(at)).map(|at| self.word[at]),
            );
            letters.sort_unstable();
            letters.dedup();
            for letter in letters {
                let child = under(places.clone(), letter);
                places.start = child.end;
                if !child.is_empty() {
                    enter(letter, child);
                }
            }
        }
        nodes
    }
}

#[inline]
fn first_letter(bytes: &[u8]) -> char {
    match bytes[0] {
        byte if byte.is_ascii() => byte.into(),
        _ => {
            bytes.utf8_chunks().next().and_then(|it| it.valid().chars().next()).unwrap_or_default()
        }
    }
}

/// Of names that agree before the byte at `index`, those that have this one there.
#[inline]
fn narrow(names: &Names<'_>, places: Range<usize>, index: usize, byte: u8) -> Range<usize> {
    let first = |mut low: usize, mut high: usize, least: u16| {
        while low < high {
            let middle = low.midpoint(high);
            if u16::from(names.byte(middle, index)) < least {
                low = middle + 1
            } else {
                high = middle
            }
        }
        low
    };
    let start = first(places.start, places.end, byte.into());
    match start < places.end && names.byte(start, index) == byte {
        true => start..first(start + 1, places.end, u16::from(byte) + 1),
        false => start..start,
    }
}
