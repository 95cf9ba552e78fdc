//! A collection's synonyms, in the terms of one field.

use std::{collections::HashMap, sync::Arc};

use crate::{Field, analysis::Analyzer, limits, schema::synonym_rule};

/// Terms, each with its position from the first.
pub type Phrase = Vec<(u32, String)>;

/// By the first term of what they apply to.
#[derive(Debug, Default)]
pub struct Synonyms(HashMap<String, Vec<Rule>>);

#[derive(Debug)]
struct Rule {
    from: Phrase,
    to: Arc<[Phrase]>,
}

impl Synonyms {
    pub(crate) fn new(rules: &[String], field: &Field) -> Self {
        let (analyzer, mut synonyms) = (Analyzer::new(field), Self::default());
        let phrase = |text: &&str| {
            let mut phrase = Phrase::new();
            analyzer.query_words(text, |word, terms| {
                phrase.push((word.position, terms.term.into_owned()))
            });
            (!phrase.is_empty()).then_some(phrase)
        };
        for sides in rules.iter().filter_map(|rule| synonym_rule(rule).ok()) {
            let [sources, targets] =
                sides.map(|side| Vec::from_iter(side.iter().filter_map(phrase)));
            let targets = Arc::<[_]>::from(targets);
            for from in sources {
                let to = Arc::clone(&targets);
                synonyms.0.entry(from[0].1.clone()).or_default().push(Rule { from, to });
            }
        }
        synonyms
    }

    /// For each of a query's terms, what else may stand for it. Each term of `new york` gets `nyc`.
    pub fn of(&self, terms: &[&str]) -> Vec<Vec<&Phrase>> {
        let mut found = vec![Vec::new(); terms.len()];
        for (start, &term) in terms.iter().enumerate() {
            for Rule { from, to } in self.0.get(term).into_iter().flatten() {
                let span = start..terms.len().min(start + from.len());
                if from.iter().map(|it| &*it.1).eq(terms[span.clone()].iter().copied()) {
                    for synonyms in &mut found[span] {
                        synonyms.extend(to.iter().take(limits::MAX_SYNONYMS - synonyms.len()));
                    }
                }
            }
        }
        found
    }
}
