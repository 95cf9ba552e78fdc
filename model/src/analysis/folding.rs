//! Gives one spelling to the ways in which a word can be written.

use std::borrow::Cow;

use icu_casemap::CaseMapper;
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};

use super::Analyzer;

/// NFKC, with full case folding.
pub fn normalize(text: &str, is_turkic: bool) -> Cow<'_, str> {
    if text.is_ascii() && !is_turkic {
        return text.to_ascii_lowercase().into();
    }
    let (nfkc, cases) = (ComposingNormalizer::new_nfkc(), CaseMapper::new());
    let plain = nfkc.normalize(text);
    let folded =
        if is_turkic { cases.fold_turkic_string(&plain) } else { cases.fold_string(&plain) };
    nfkc.normalize(&folded).into_owned().into()
}

/// For comparing whole strings whatever their letter case.
pub fn fold_case(text: &str) -> Cow<'_, str> {
    normalize(text, false)
}

impl Analyzer {
    #[inline]
    pub(super) fn without_accents<'a>(&self, word: &'a str) -> Cow<'a, str> {
        if self.keeps_accents || word.is_ascii() {
            return word.into();
        }
        let (own, mut folded) = (self.language.map_or("", |it| it.own_letters()), String::new());
        for letter in word.chars() {
            match letter {
                // These are letters of their own wherever they are used.
                'й' | 'ї' | 'ў' | 'ѓ' | 'ќ' => folded.push(letter),
                _ if own.contains(letter) => folded.push(letter),
                _ if is_accent(letter) => {}
                // Latin, Greek, Cyrillic, Hebrew and Arabic. Elsewhere a mark makes another sound.
                '\u{C0}'..='\u{6FF}' | '\u{1E00}'..='\u{1FFF}' => {
                    let parts =
                        DecomposingNormalizer::new_nfd().normalize_iter([letter].into_iter());
                    parts
                        .filter(|&part| !is_accent(part))
                        .for_each(|part| push_plain(part, &mut folded));
                }
                _ => folded.push(letter),
            }
        }
        if folded.is_empty() || folded == word { word.into() } else { folded.into() }
    }
}

/// With the vowel points of Hebrew and Arabic, and the Arabic filler.
fn is_accent(letter: char) -> bool {
    matches!(letter, '\u{300}'..='\u{36F}' | '\u{591}'..='\u{5C7}' | '\u{640}' | '\u{64B}'..='\u{65F}' | '\u{670}')
}

/// Unicode has no decomposition for these.
fn push_plain(letter: char, out: &mut String) {
    match letter {
        'æ' => out.push_str("ae"),
        'œ' => out.push_str("oe"),
        'þ' => out.push_str("th"),
        'đ' | 'ð' => out.push('d'),
        'ħ' => out.push('h'),
        'ı' => out.push('i'),
        'ł' => out.push('l'),
        'ø' => out.push('o'),
        _ => out.push(letter),
    }
}
