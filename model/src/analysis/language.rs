//! What differs between languages.

use std::{collections::HashSet, ops::Range, sync::OnceLock};

use rust_stemmers::Algorithm;

use super::Analyzer;
use crate::{Field, Language};

pub const APOSTROPHES: [char; 3] = ['\'', '’', 'ʼ'];

const FRENCH_ELISIONS: &[&str] =
    &["c", "d", "j", "l", "m", "n", "s", "t", "qu", "jusqu", "lorsqu", "puisqu", "quoiqu"];
const ITALIAN_ELISIONS: &[&str] = &[
    "c", "d", "l", "m", "n", "s", "t", "v", "un", "all", "coll", "dall", "dell", "nell", "sull",
    "gl", "agl", "dagl", "degl", "negl", "sugl", "quell", "quest", "nessun",
];

impl Language {
    fn parts(self) -> (Algorithm, &'static str) {
        match self {
            Self::Arabic => (Algorithm::Arabic, "ar"),
            Self::Danish => (Algorithm::Danish, "da"),
            Self::Dutch => (Algorithm::Dutch, "nl"),
            Self::English => (Algorithm::English, "en"),
            Self::Finnish => (Algorithm::Finnish, "fi"),
            Self::French => (Algorithm::French, "fr"),
            Self::German => (Algorithm::German, "de"),
            Self::Greek => (Algorithm::Greek, "el"),
            Self::Hungarian => (Algorithm::Hungarian, "hu"),
            Self::Italian => (Algorithm::Italian, "it"),
            Self::Norwegian => (Algorithm::Norwegian, "no"),
            Self::Portuguese => (Algorithm::Portuguese, "pt"),
            Self::Romanian => (Algorithm::Romanian, "ro"),
            Self::Russian => (Algorithm::Russian, "ru"),
            Self::Spanish => (Algorithm::Spanish, "es"),
            Self::Swedish => (Algorithm::Swedish, "sv"),
            Self::Tamil => (Algorithm::Tamil, "ta"),
            Self::Turkish => (Algorithm::Turkish, "tr"),
        }
    }

    pub(super) fn algorithm(self) -> Algorithm {
        self.parts().0
    }

    /// Those that look accented, and are letters of their own in its alphabet.
    pub(super) fn own_letters(self) -> &'static str {
        match self {
            Self::Danish | Self::Norwegian => "æøå",
            Self::Finnish | Self::Swedish => "åäö",
            Self::Hungarian => "áéíóöőúüű",
            Self::Spanish => "ñ",
            Self::Turkish => "çğıöşü",
            _ => "",
        }
    }

    /// Elsewhere an apostrophe parts two words.
    #[inline]
    pub(super) fn has_apostrophes(self) -> bool {
        matches!(
            self,
            Self::Dutch
                | Self::English
                | Self::French
                | Self::German
                | Self::Italian
                | Self::Turkish
        )
    }

    /// What is left of a word with apostrophes without its elided article, or its clitic.
    pub(super) fn stem_of(self, word: &str) -> Range<usize> {
        let is_among =
            |part: &str, list: &[&str]| list.iter().any(|it| it.eq_ignore_ascii_case(part));
        let without_first = |list| {
            word.split_once(APOSTROPHES)
                .filter(|it| is_among(it.0, list))
                .map(|it| word.len() - it.1.len()..word.len())
        };
        let without_last = |list| {
            word.rsplit_once(APOSTROPHES).filter(|it| is_among(it.1, list)).map(|it| 0..it.0.len())
        };
        let kept = match self {
            Self::French => without_first(FRENCH_ELISIONS),
            Self::Italian => without_first(ITALIAN_ELISIONS),
            Self::English => without_last(&["s", "d", "m", "ll", "re", "ve"]),
            Self::Turkish => word.find(APOSTROPHES).map(|end| 0..end),
            _ => without_last(&["s"]),
        };
        kept.unwrap_or(0..word.len())
    }

    pub(super) fn has_stop_word(self, written: &str) -> bool {
        static LISTS: [OnceLock<HashSet<String>>; Language::ALL.len()] =
            [const { OnceLock::new() }; _];
        let list = || {
            let (analyzer, mut words) = (Analyzer::new(&Field::stemmed("", self)), HashSet::new());
            for word in stop_words::lookup(self.parts().1).unwrap_or_default() {
                analyzer.query_words(word, |word, terms| {
                    words.extend([word.text.to_owned(), terms.surface.into_owned()])
                });
            }
            words
        };
        LISTS[self as usize].get_or_init(list).contains(written)
    }
}
