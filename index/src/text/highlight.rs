//! Finds what a search matched in a text, and cuts snippets around it.

use std::{cmp::Reverse, collections::HashSet, ops::Range};

use esker_model::{Field, Snippet};

use super::{plan::TextSearch, syntax::Occur, typos::Fuzzy};

const MAX_SNIPPETS: usize = 3;
/// A text of up to this many characters is shown whole. A longer one is cut to about as many.
const SNIPPET_CHARACTERS: usize = 200;
/// Of those, before the first match.
const LEAD_CHARACTERS: usize = 40;

/// The bytes of a match, and the clause that it is for.
pub type Match = (Range<usize>, usize);

impl TextSearch<'_> {
    /// In one string of a field. There are none if the search does not look there.
    pub fn matches_in(&self, field: &Field, text: &str) -> Vec<Match> {
        let Some(place) = self.query.fields.iter().position(|it| it.field == *field) else {
            return Vec::new();
        };
        let (analyzer, mut words) = (&self.query.fields[place].analyzer, Vec::new());
        analyzer.for_each_word(text, |word| {
            words.push((word.position, word.span, analyzer.terms(word.text).into_owned()))
        });
        let find = |position: u32, term: &str| {
            let there = words[words.partition_point(|it| it.0 < position)..]
                .iter()
                .take_while(move |it| it.0 == position);
            there.into_iter().find(|it| it.2.all().any(|own| own == term)).map(|it| it.1.end)
        };
        let (present, mut found) =
            (HashSet::<_>::from_iter(words.iter().flat_map(|it| it.2.all())), Vec::new());
        for (at, clause) in self.terms.iter().map(|it| &self.query.clauses[it.clause]).enumerate() {
            let Some(form) =
                clause.forms.iter().find(|it| it.field == place && clause.occur != Occur::MustNot)
            else {
                continue;
            };
            for phrase in form.phrases.iter().filter(|it| present.contains(&*it[0].1)) {
                for (position, span, _) in
                    words.iter().filter(|it| it.2.all().any(|term| term == phrase[0].1))
                {
                    let end = phrase[1..].iter().try_fold(span.end, |end, (offset, term)| {
                        find(position + offset, term).map(|it| it.max(end))
                    });
                    found.extend(end.map(|end| (span.start..end, at)));
                }
            }
            let wholes = words
                .iter()
                .filter(|it| form.wholes.iter().any(|start| it.2.surface.starts_with(start)));
            found.extend(wholes.map(|it| (it.1.clone(), at)));
            if clause.is_prefix {
                let fuzzy =
                    (clause.edits > 0).then(|| Fuzzy::new(&form.surface, clause.edits, true));
                let completes = |word: &str| {
                    word.starts_with(&form.surface)
                        || fuzzy.as_ref().is_some_and(|it| it.matches(word))
                };
                let completions =
                    words.iter().filter(|it| completes(&it.2.surface) || it.2.all().any(completes));
                found.extend(completions.map(|it| (it.1.clone(), at)));
            }
        }
        for (at, (_, term)) in (self.terms.len()..)
            .zip(self.corrections.iter().filter(|it| it.0 == place && present.contains(&*it.1)))
        {
            found.extend(
                words
                    .iter()
                    .filter(|it| it.2.all().any(|own| own == term))
                    .map(|it| (it.1.clone(), at)),
            );
        }
        found
    }
}

/// Of the strings of one field: those that show the most of a query, in the order of the text.
pub fn snippets(texts: Vec<(String, Vec<Match>)>) -> Vec<Snippet> {
    let mut all = Vec::new();
    for (text, mut matches) in texts {
        matches.sort_by_key(|it| it.0.start);
        let (mut rest, mut earliest) = (&matches[..], 0);
        while let Some((first, _)) = rest.first() {
            let mut window = window(&text, first.start, earliest);
            let mut inside = 0;
            while let Some((span, _)) = rest.get(inside).filter(|it| it.0.start < window.end) {
                // Matches that overlap without end, as pairs of characters can, are cut short.
                window.end = window
                    .end
                    .max(span.end)
                    .min(text.ceil_char_boundary(window.start + 8 * SNIPPET_CHARACTERS));
                inside += 1;
            }
            let shown = rest.split_off(..inside.max(1)).expect("they were counted");
            let clauses = HashSet::<_>::from_iter(shown.iter().map(|it| it.1)).len();
            earliest = window.end;
            all.push((Reverse(clauses), all.len(), snippet(&text, window, shown)));
        }
    }
    all.sort_by_key(|it| (it.0, it.1));
    all.truncate(MAX_SNIPPETS);
    all.sort_by_key(|it| it.1);
    all.into_iter().map(|it| it.2).collect()
}

/// It starts and ends between words, where the script has spaces.
fn window(text: &str, first_match: usize, earliest: usize) -> Range<usize> {
    let after = |from: usize, characters| {
        text[from..].char_indices().nth(characters).map_or(text.len(), |it| from + it.0)
    };
    if earliest == 0 && after(0, SNIPPET_CHARACTERS) == text.len() {
        return 0..text.len();
    }
    let lead = &text[earliest..first_match];
    let lead = match lead.char_indices().nth_back(LEAD_CHARACTERS) {
        Some((cut, _)) => {
            lead[cut..].split_once(char::is_whitespace).map_or(&lead[cut..], |it| it.1)
        }
        None => lead,
    };
    let start = first_match - lead.trim_start().len();
    let end = after(start, SNIPPET_CHARACTERS);
    let space = text[first_match..end]
        .rfind(char::is_whitespace)
        .filter(|&it| end < text.len() && end - first_match - it < LEAD_CHARACTERS);
    start..space.map_or(end, |it| first_match + it)
}

fn snippet(text: &str, window: Range<usize>, shown: &[Match]) -> Snippet {
    let mut matches = Vec::<[usize; 2]>::new();
    for (span, _) in shown {
        let [start, end] =
            [span.start, span.end].map(|it| text[window.start..it.min(window.end)].chars().count());
        match matches.last_mut().filter(|last| start < last[1]) {
            Some(last) => last[1] = last[1].max(end),
            None => matches.push([start, end]),
        }
    }
    Snippet { text: text[window].to_owned(), matches }
}
