//! Cuts text into words. It is cut before it is normalised, so that each word knows its place.

use std::{ops::Range, sync::LazyLock};

use icu_properties::{
    CodePointMapData, CodePointSetData,
    props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup, Script},
};
use icu_segmenter::{WordSegmenter, WordSegmenterBorrowed};

use super::{Analyzer, Role, Word, folding::normalize, language::APOSTROPHES};
use crate::Language;

static DICTIONARIES: LazyLock<WordSegmenterBorrowed<'static>> =
    LazyLock::new(|| WordSegmenter::new_dictionary(Default::default()));

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Or a digit.
    Letter,
    /// Of Chinese, Japanese or Korean.
    Syllable,
    /// Of Thai, Lao, Khmer or Burmese, whose words a dictionary finds.
    Unspaced,
    /// It belongs to the character before it.
    Mark,
    /// Such as a soft hyphen. It neither ends a word nor is part of its term.
    Invisible,
    Symbol,
    Separator,
}

impl Class {
    #[inline]
    fn of(character: char) -> Self {
        match character {
            _ if character.is_ascii_alphanumeric() => Self::Letter,
            '$' | '%' | '&' | '@' => Self::Symbol,
            _ if character.is_ascii() => Self::Separator,
            _ => Self::beyond_ascii(character),
        }
    }

    fn beyond_ascii(character: char) -> Self {
        let category = CodePointMapData::<GeneralCategory>::new().get(character);
        match character {
            'ʼ' | '\u{200B}' => Self::Separator,
            _ if CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character) => {
                Self::Invisible
            }
            // The later parts of a decomposed Korean syllable, and the voicing of half-width kana.
            '\u{1161}'..='\u{11FF}' | 'ﾞ' | 'ﾟ' => Self::Mark,
            'ー' | 'ｰ' => Self::Syllable,
            _ if GeneralCategoryGroup::Mark.contains(category) => Self::Mark,
            _ if GeneralCategoryGroup::Symbol.contains(category) => Self::Symbol,
            _ if category == GeneralCategory::DecimalNumber => Self::Letter,
            _ if !GeneralCategoryGroup::Letter
                .union(GeneralCategoryGroup::Number)
                .contains(category) =>
            {
                Self::Separator
            }
            _ => match CodePointMapData::<Script>::new().get(character) {
                Script::Han | Script::Hiragana | Script::Katakana | Script::Hangul => {
                    Self::Syllable
                }
                Script::Thai | Script::Lao | Script::Khmer | Script::Myanmar => Self::Unspaced,
                _ => Self::Letter,
            },
        }
    }
}

struct Cutter<'a, V> {
    analyzer: &'a Analyzer,
    text: &'a str,
    visit: V,
    /// Of the next word.
    position: u32,
    spelling: String,
}

impl Analyzer {
    /// In the order of their positions. Gives the number of those.
    #[inline]
    pub fn for_each_word(&self, text: &str, visit: impl FnMut(Word<'_>)) -> u32 {
        let mut cutter =
            Cutter { analyzer: self, text, visit, position: 0, spelling: String::new() };
        let mut at = 0;
        while let Some(first) = text[at..].chars().next() {
            at = match Class::of(first) {
                Class::Letter => cutter.word(at),
                Class::Syllable => cutter.syllables(at),
                Class::Unspaced => cutter.unspaced(at),
                Class::Symbol if self.keeps_symbols => cutter.symbol(at..at + first.len_utf8()),
                _ => at + first.len_utf8(),
            };
        }
        cutter.position
    }
}

/// Each method takes what starts at a byte, and gives the byte after it.
impl<V: FnMut(Word<'_>)> Cutter<'_, V> {
    #[inline]
    fn word(&mut self, start: usize) -> usize {
        let mut span = start..self.end_of(start, Class::Letter);
        let mut end = span.end;
        if let Some(language) = self.analyzer.language.filter(|it| it.has_apostrophes()) {
            let is_letter = |it: char| it.is_alphabetic() && Class::of(it) == Class::Letter;
            while let Some(rest) =
                self.text[end..].strip_prefix(APOSTROPHES).filter(|it| it.starts_with(is_letter))
            {
                end = self.end_of(self.text.len() - rest.len(), Class::Letter);
            }
            if end > span.end {
                let kept = language.stem_of(&self.text[start..end]);
                span = start + kept.start..start + kept.end;
            }
        }
        self.emit(span.clone(), Role::Plain);
        if self.analyzer.keeps_symbols {
            let rest = self.text[end..].trim_start_matches(['+', '#']);
            let signs = &self.text[end..self.text.len() - rest.len()];
            // Between two words they are operators.
            if !signs.is_empty() && !rest.starts_with(char::is_alphabetic) {
                let text = &[self.spell(span.clone()), signs].concat();
                let (span, position) =
                    (span.start..end + signs.len(), self.position.saturating_sub(1));
                (self.visit)(Word { text, span, position, role: Role::WithSigns });
            }
        }
        end
    }

    fn syllables(&mut self, start: usize) -> usize {
        let (text, end) = (self.text, self.end_of(start, Class::Syllable));
        let starts =
            text[start..end].char_indices().filter(|it| Class::of(it.1) == Class::Syllable);
        let bounds = Vec::from_iter(starts.map(|it| start + it.0).chain([end]));
        for (index, &[from, to]) in bounds.array_windows().enumerate() {
            bounds.get(index + 2).into_iter().for_each(|&next| self.emit(from..next, Role::Pair));
            self.emit(from..to, if bounds.len() == 2 { Role::Plain } else { Role::Character });
        }
        end
    }

    fn unspaced(&mut self, start: usize) -> usize {
        let end = self.end_of(start, Class::Unspaced);
        let bounds = Vec::from_iter(DICTIONARIES.segment_str(&self.text[start..end]));
        bounds
            .array_windows()
            .for_each(|[from, to]| self.emit(start + from..start + to, Role::Plain));
        end
    }

    fn symbol(&mut self, span: Range<usize>) -> usize {
        let (text, end, position) = (&self.text[span.clone()], span.end, self.position);
        (self.visit)(Word { text, span, position, role: Role::Plain });
        self.position += 1;
        end
    }

    #[inline]
    fn end_of(&self, start: usize, class: Class) -> usize {
        let is_plain = |byte: &u8| class == Class::Letter && byte.is_ascii_alphanumeric();
        let start =
            start + self.text.as_bytes()[start..].iter().take_while(|it| is_plain(it)).count();
        let ends = |it| ![class, Class::Mark, Class::Invisible].contains(&Class::of(it));
        self.text[start..].find(ends).map_or(self.text.len(), |length| start + length)
    }

    #[inline]
    fn emit(&mut self, span: Range<usize>, role: Role) {
        let mut text = &self.text[span.clone()];
        if !text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) {
            self.spell(span.clone());
            text = &self.spelling;
        }
        if !text.is_empty() {
            (self.visit)(Word { text, span, position: self.position, role });
            self.position += u32::from(role.takes_position());
        }
    }

    fn spell(&mut self, span: Range<usize>) -> &str {
        let (written, is_turkic) =
            (&self.text[span], self.analyzer.language == Some(Language::Turkish));
        let is_kept = |it: &char| !matches!(Class::of(*it), Class::Invisible | Class::Separator);
        self.spelling.clear();
        match written.is_ascii() && !is_turkic {
            true => self
                .spelling
                .extend(written.chars().filter(is_kept).map(|it| it.to_ascii_lowercase())),
            false => {
                let visible = String::from_iter(written.chars().filter(is_kept));
                self.spelling.extend(normalize(&visible, is_turkic).chars().filter(is_kept));
            }
        }
        &self.spelling
    }
}
