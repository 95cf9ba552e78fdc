//! Turns text into words, and words into terms. Indexes store the result, so all of it is format.

mod cutting;
mod folding;
mod language;

use std::{borrow::Cow, ops::Range};

use rust_stemmers::Stemmer;

pub use self::folding::fold_case;
use crate::{Field, Language};

/// No language has longer words, and a stemmer may take quadratic time over one.
const MAX_STEMMED_BYTES: usize = 128;

pub struct Analyzer {
    language: Option<Language>,
    stemmer: Option<Stemmer>,
    keeps_accents: bool,
    keeps_symbols: bool,
}

#[derive(Clone, Debug)]
pub struct Word<'a> {
    /// Normalised and case-folded, with its accents.
    pub text: &'a str,
    /// Its bytes in the text.
    pub span: Range<usize>,
    pub position: u32,
    pub role: Role,
}

/// Chinese, Japanese and Korean are indexed by each character and each pair of neighbours. So a word
/// is found wherever it stands, whether or not a dictionary knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Plain,
    /// The word before it with the signs that follow, as in `c++`.
    WithSigns,
    /// One of a run. A query looks for the pairs instead.
    Character,
    Pair,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Terms<'a> {
    /// The word with its accents folded. Prefixes and typos are judged by it.
    pub surface: Cow<'a, str>,
    /// The stem of that.
    pub term: Cow<'a, str>,
    /// A stemmer knows some endings only by their accents. So if the word as it was written has
    /// another stem, it is found under both.
    pub other: Option<String>,
}

impl Role {
    /// Whether it counts towards the length of a text.
    #[inline]
    pub fn takes_position(self) -> bool {
        matches!(self, Self::Plain | Self::Character)
    }
}

impl Terms<'_> {
    pub fn all(&self) -> impl Iterator<Item = &str> {
        [&*self.term].into_iter().chain(self.other.as_deref())
    }

    pub fn into_owned(self) -> Terms<'static> {
        Terms {
            surface: self.surface.into_owned().into(),
            term: self.term.into_owned().into(),
            other: self.other,
        }
    }
}

impl Analyzer {
    pub fn new(field: &Field) -> Self {
        Self {
            language: field.stemming,
            stemmer: field.stemming.map(|it| Stemmer::create(it.algorithm())),
            keeps_accents: field.exact,
            keeps_symbols: field.symbols,
        }
    }

    /// `word` is the text of a [`Word`].
    #[inline]
    pub fn terms<'a>(&self, word: &'a str) -> Terms<'a> {
        let surface = self.without_accents(word);
        let term = match &surface {
            Cow::Borrowed(surface) => self.stem(surface),
            Cow::Owned(surface) => self.stem(surface).into_owned().into(),
        };
        let other = (self.stemmer.is_some() && surface != word)
            .then(|| self.without_accents(&self.stem(word)).into_owned());
        Terms { other: other.filter(|other| *other != term), surface, term }
    }

    #[inline]
    pub fn stem<'a>(&self, word: &'a str) -> Cow<'a, str> {
        match self
            .stemmer
            .as_ref()
            .filter(|_| word.len() <= MAX_STEMMED_BYTES)
            .map(|it| it.stem(word))
        {
            Some(stem) if !stem.is_empty() => stem,
            _ => word.into(),
        }
    }

    /// The words that a query looks for.
    pub fn query_words(&self, text: &str, mut visit: impl FnMut(Word<'_>, Terms<'_>)) {
        self.for_each_word(text, |word| {
            if word.role != Role::Character {
                visit(word.clone(), self.terms(word.text));
            }
        });
    }

    /// Whether the language uses the word too much for a search to insist on it. `word` is the text of
    /// a [`Word`], since an accent may make it another: `té` is not `te`.
    pub fn is_stop_word(&self, word: &str) -> bool {
        self.language.is_some_and(|language| language.has_stop_word(word))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn terms(kind: &str, text: &str) -> String {
        let mut terms = Vec::new();
        let analyzer = Analyzer::new(&format!("t:{kind}").parse().unwrap());
        analyzer.query_words(text, |_, it| terms.push(Vec::from_iter(it.all()).join("|")));
        terms.join(" ")
    }

    #[test]
    fn text_is_cut_and_folded_as_its_language_has_it() {
        for (kind, text, expected) in [
            ("text", "Lib-SSL_1.1, x86-64!", "lib ssl 1 1 x86 64"),
            (
                "text",
                "crème cre\u{300}me Fußball İzmir IŞIK ışık Łódź",
                "creme creme fussball izmir isik isik lodz",
            ),
            ("text:exact", "Crème cre\u{300}me", "crème crème"),
            (
                "text",
                "ＵＳＢ ｶﾞｽ oﬃce main\u{ad}tenance a\u{200b}b",
                "usb ガス office maintenance a b",
            ),
            ("text", "पत्र आया", "पत्र आया"),
            ("text", "мой ёж", "мой еж"),
            ("text", "请用USB连接机 猫", "请用 usb 连接 接机 猫"),
            ("text", "\u{1112}\u{1161}\u{11ab}국", "한국"),
            ("text", "ฉันชอบกาแฟ", "ฉัน ชอบ กาแฟ"),
            ("text", "baker's l’eau", "baker s l eau"),
            ("text:english", "Baker’s don't we'll 'quoted' 5'10", "baker dont we quot 5 10"),
            ("text:french", "l'hôtel aujourd'hui réalisées", "hotel aujourdhui realise|realis"),
            ("text:italian", "dell'arte", "arte"),
            ("text:turkish", "IRMAK İzmir'de", "ırmak izmir"),
            ("text:swedish", "får far café", "får far caf|cafe"),
            ("text:spanish", "año", "año"),
            ("text", "C++ C# 🍋", "c c"),
            ("text:symbols", "C++ C# 🍋❤️ a+b", "c c++ c c# 🍋 ❤ a b"),
        ] {
            assert_eq!(terms(kind, text), expected, "{kind} {text}");
        }
    }

    proptest! {
        #[test]
        fn any_text_gives_words_in_order(
            language in proptest::sample::select(Language::ALL),
            text in "([a-z'’ +#]|[à-žα-ωа-я\u{300}-\u{30f}]|[ء-ْஅ-்ก-๙ぁ-ヾ]|\\PC){0,40}",
        ) {
            let mut field = Field::stemmed("t", language);
            field.symbols = true;
            let (analyzer, mut last) = (Analyzer::new(&field), 0);
            let count = analyzer.for_each_word(&text, |word| {
                assert!(!text[word.span].is_empty() && word.position >= last);
                assert!(analyzer.terms(word.text).all().all(|term| !term.is_empty()));
                last = word.position;
            });
            prop_assert!(last <= count);
        }
    }
}
