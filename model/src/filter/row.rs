//! Judges a condition on one document, where there is no index to ask.

use std::{collections::HashSet, ops::RangeBounds};

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::condition::{Condition, Element, Test, ValueRange};
use crate::{Column, FieldReader, IndexId, analysis::Analyzer, bundle};

/// What one document gives the indexes.
struct Row<'a> {
    reader: &'a FieldReader,
    key: &'a [u8],
    body: &'a [u8],
    /// By the place of their index.
    values: Vec<(usize, Vec<u8>)>,
    vectors: Vec<IndexId>,
}

impl Condition {
    /// `vectors` are those that the document [shows](FieldReader::shown).
    pub fn holds_for(
        &self,
        reader: &FieldReader,
        key: &[u8],
        body: &[u8],
        vectors: Option<&[u8]>,
    ) -> bool {
        let mut values = Vec::new();
        reader.read(body, &mut |place, value| values.push((place, value.to_vec())));
        let parts = vectors.into_iter().flat_map(bundle::parts);
        let vectors = parts.filter_map(|part| Some(reader.vector(part.name).ok()?.id)).collect();
        self.holds(&Row { reader, key, body, values, vectors })
    }

    fn holds(&self, row: &Row<'_>) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(row)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(row)),
            Self::Within { column, ranges, test, holds } => {
                let passes = |form: &Vec<u8>| {
                    test.as_ref().is_none_or(|it| it.passes_in(column, form, row.body))
                };
                let is_met = match column.is_text() {
                    true => row.terms(column).iter().any(|term| is_within(ranges, term)),
                    false => row.of(column).any(|form| is_within(ranges, form) && passes(form)),
                };
                row.of(column).next().is_some() && is_met == *holds
            }
            Self::HasValue { column, holds } => row.of(column).next().is_some() == *holds,
            Self::HasVector { index, holds } => row.vectors.contains(index) == *holds,
            Self::Key { ranges, test, holds } => {
                (is_within(ranges, row.key)
                    && test.as_ref().is_none_or(|it| it.passes_key(row.key)))
                    == *holds
            }
            Self::Element { element, holds } => element.is_in(row.body) == *holds,
        }
    }
}

pub fn is_within(ranges: &[ValueRange], form: &[u8]) -> bool {
    ranges.iter().any(|(start, end)| {
        RangeBounds::<[u8]>::contains(
            &(start.as_ref().map(Vec::as_slice), end.as_ref().map(Vec::as_slice)),
            form,
        )
    })
}

impl Test {
    /// The index may have only the start of a string. `body` has all of it.
    pub fn passes_in(&self, column: &Column, form: &[u8], body: &[u8]) -> bool {
        match self {
            Self::Like(pattern) if column.is_cut(form) => FieldReader::find_string(body, form)
                .is_some_and(|it| it.as_str().is_some_and(|text| pattern.matches(text))),
            _ => self.passes(column, form),
        }
    }
}

impl Element {
    pub fn is_in(&self, body: &[u8]) -> bool {
        let name = serde_json::Value::from(&*self.path);
        let meets = |element: &str| {
            self.condition.holds_for(
                &self.reader,
                &[],
                format!("{{{name}:{element}}}").as_bytes(),
                None,
            )
        };
        serde_json::from_slice(body).is_ok_and(|body| any_object(body, &self.path, &meets))
    }
}

/// The path leads where a field's does.
fn any_object(json: &RawValue, path: &str, meets: &dyn Fn(&str) -> bool) -> bool {
    let json = json.get();
    match json.as_bytes()[0] {
        b'[' => serde_json::from_str::<Vec<_>>(json)
            .is_ok_and(|all| all.into_iter().any(|it| any_object(it, path, meets))),
        b'{' if path.is_empty() => meets(json),
        b'{' => serde_json::from_str::<IndexMap<String, _>>(json).into_iter().flatten().any(
            |(name, value)| {
                let rest = path
                    .strip_prefix(&name)
                    .and_then(|rest| rest.strip_prefix('.').or(rest.is_empty().then_some("")));
                rest.is_some_and(|rest| any_object(value, rest, meets))
            },
        ),
        _ => false,
    }
}

impl Row<'_> {
    fn of(&self, column: &Column) -> impl Iterator<Item = &Vec<u8>> {
        let ours = self.values.iter().filter(|it| self.reader.fields()[it.0].id == column.index);
        ours.map(|it| &it.1).filter(|value| value.starts_with(&column.prefix))
    }

    fn terms(&self, column: &Column) -> HashSet<Vec<u8>> {
        let index = self.reader.fields().iter().find(|it| it.id == column.index);
        let Some(analyzer) = index.and_then(|it| it.field.as_ref()).map(Analyzer::new) else {
            return HashSet::new();
        };
        let mut terms = HashSet::new();
        for text in self.of(column) {
            analyzer.for_each_word(&String::from_utf8_lossy(text), |word| {
                terms.extend(analyzer.terms(word.text).all().map(Vec::from))
            });
        }
        terms
    }
}
