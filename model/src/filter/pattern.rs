//! The patterns of `LIKE` and `ILIKE`.

use crate::{Result, analysis::fold_case, schema::invalid};

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    parts: Vec<Part>,
    ignores_case: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Literal(char),
    AnyOne,
    AnyRun,
}

impl Pattern {
    pub(super) fn new(text: &str, escape: Option<char>, ignores_case: bool) -> Result<Self> {
        let (mut characters, mut parts, mut literal) = (text.chars(), Vec::new(), String::new());
        loop {
            let wildcard =
                match characters.next() {
                    Some(next) if Some(next) == escape => {
                        literal.push(characters.next().ok_or_else(|| {
                            invalid("the pattern ends with its escape character")
                        })?);
                        continue;
                    }
                    Some('%') => Some(Part::AnyRun),
                    Some('_') => Some(Part::AnyOne),
                    Some(next) => {
                        literal.push(next);
                        continue;
                    }
                    None => None,
                };
            parts.extend(
                if ignores_case { fold_case(&literal) } else { (&literal).into() }
                    .chars()
                    .map(Part::Literal),
            );
            literal.clear();
            let Some(wildcard) = wildcard else { return Ok(Self { parts, ignores_case }) };
            parts.push(wildcard);
        }
    }

    /// What all its matches start with, and whether it asks for no more.
    pub(super) fn prefix(&self) -> (String, bool) {
        let literal = |part: &Part| match *part {
            Part::Literal(character) if !self.ignores_case => Some(character),
            _ => None,
        };
        let prefix = String::from_iter(self.parts.iter().map_while(literal));
        let is_all = self.parts[prefix.chars().count()..] == [Part::AnyRun];
        (prefix, is_all)
    }

    /// After a mismatch only the last `%` takes one more character, so it never takes more steps than
    /// the two lengths multiplied.
    pub fn matches(&self, text: &str) -> bool {
        let text = if self.ignores_case { fold_case(text) } else { text.into() };
        let (mut parts, mut rest, mut retry) = (&self.parts[..], text.chars(), None);
        loop {
            let before = rest.clone();
            match (parts.split_first(), rest.next()) {
                (None, None) | (Some((Part::AnyRun, [])), _) => return true,
                (Some((Part::AnyRun, after)), _) => {
                    (parts, retry, rest) = (after, Some((after, before.clone())), before)
                }
                (Some((&part, after)), Some(next))
                    if part == Part::AnyOne || part == Part::Literal(next) =>
                {
                    parts = after
                }
                _ => {
                    let Some((after, start)) = &mut retry else { return false };
                    if start.next().is_none() {
                        return false;
                    }
                    (parts, rest) = (after, start.clone());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn by_definition(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            ([b'%', rest @ ..], _) => {
                (0..=text.len()).any(|skip| by_definition(rest, &text[skip..]))
            }
            ([part, rest @ ..], [next, after @ ..]) => {
                [b'_', *next].contains(part) && by_definition(rest, after)
            }
            (_, []) => false,
        }
    }

    proptest! {
        #[test]
        fn it_matches_as_sql_does(pattern in "[ab%_]{0,6}", text in "[ab]{0,7}") {
            let matches = Pattern::new(&pattern, None, false).unwrap().matches(&text);
            prop_assert_eq!(matches, by_definition(pattern.as_bytes(), text.as_bytes()));
        }
    }
}
