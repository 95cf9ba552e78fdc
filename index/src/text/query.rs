//! What a text query asks of each field. Nothing here looks at an index.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use esker_model::{
    ErrorCode, Field, FieldReader, Phrase, Result, TextQuery,
    analysis::{Analyzer, Role, Terms},
    limits,
};

use super::syntax::{self, Occur, Piece};

/// A document is likened by this many of its terms, which are chosen among its commonest.
const LIKENED_TERMS: usize = 25;
const LIKENED_CANDIDATES: usize = 256;
const MAX_TYPO_LETTERS: usize = 40;

pub struct ParsedQuery {
    pub(super) fields: Vec<Searched>,
    /// In an order that depends only on what they are.
    pub(super) clauses: Vec<Clause>,
    pub(super) min_terms: usize,
    /// If it is set, only so many clauses are kept, by their weights and repeats.
    pub(super) most_terms: Option<usize>,
}

pub(super) struct Searched {
    pub field: Field,
    pub analyzer: Analyzer,
    pub weight: f64,
    /// False for one that only `FIELD:` names.
    is_default: bool,
}

/// A word or a phrase. A document has it if any of its fields has that field's form.
#[derive(Default)]
pub(super) struct Clause {
    pub label: String,
    pub occur: Occur,
    pub forms: Vec<Form>,
    pub is_prefix: bool,
    pub edits: u8,
    pub repeats: usize,
    is_stop_word: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Form {
    pub field: usize,
    /// Any of them. Most are one term.
    pub phrases: Vec<Phrase>,
    /// What prefixes and typos start from.
    pub surface: String,
}

/// One field's reading of a word.
struct Token {
    span: Range<usize>,
    position: u32,
    role: Role,
    terms: Terms<'static>,
}

impl ParsedQuery {
    pub fn new(reader: &FieldReader, asked: &TextQuery) -> Result<Self> {
        let (text, matching) = (&asked.text, asked.matching);
        let mut query =
            Self { min_terms: matching.min_terms, ..Self::over(reader, &asked.fields)? };
        let mut pieces = match matching.syntax {
            true => syntax::parse(text, |name| reader.text_field(name).is_ok()),
            false => vec![Piece { text, ..Piece::default() }],
        };
        // A word that something follows is whole.
        if let Some(last) =
            pieces.last_mut().filter(|it| it.occur != Occur::MustNot && !it.is_phrase)
        {
            last.is_prefix |= matching.type_ahead
                && !text.ends_with(|it: char| it.is_whitespace() || it.is_ascii_punctuation());
        }
        let mut clauses = Vec::new();
        for piece in &pieces {
            clauses.extend(query.clauses_of(reader, piece)?);
        }
        let has_other_words =
            clauses.iter().any(|it| !it.is_stop_word && it.occur != Occur::MustNot);
        let (mut prefixes, mut fuzzy) = (0, 0);
        for clause in &mut clauses {
            prefixes += usize::from(clause.is_prefix);
            fuzzy += usize::from(clause.edits > 0);
            clause.is_prefix &= prefixes <= limits::MAX_PREFIXES;
            clause.edits *= u8::from(
                matching.typos
                    && fuzzy <= limits::MAX_FUZZY_WORDS
                    && clause.occur != Occur::MustNot,
            );
            if asked.all_terms && !(clause.is_stop_word && has_other_words) {
                clause.occur = clause.occur.max(Occur::Must);
            }
        }
        query.clauses = distinct(clauses);
        limits::check("distinct terms in a search", query.clauses.len(), limits::MAX_QUERY_TERMS)
            .map(|()| query)
    }

    /// For the documents that share the most telling words of this body.
    pub fn like(reader: &FieldReader, fields: &[String], body: &[u8]) -> Result<Self> {
        let (mut query, mut text) = (Self::over(reader, fields)?, String::new());
        reader.read(body, &mut |place, value| {
            if query.fields.iter().any(|it| it.field.index() == reader.fields()[place].id) {
                text.extend([&*String::from_utf8_lossy(value), "\n"]);
            }
        });
        let text = &text[..text.floor_char_boundary(limits::MAX_FILTER_BYTES / 16)];
        let mut clauses = query.clauses_of(reader, &Piece { text, ..Piece::default() })?;
        clauses.iter_mut().for_each(|it| it.edits = 0);
        let mut clauses = distinct(clauses);
        clauses.retain(|it| !it.is_stop_word);
        clauses.sort_by_key(|it| (Reverse(it.repeats), Reverse(it.label.len())));
        clauses.truncate(LIKENED_CANDIDATES);
        Ok(Self { clauses, most_terms: Some(LIKENED_TERMS), ..query })
    }

    fn over(reader: &FieldReader, names: &[String]) -> Result<Self> {
        let mut query =
            Self { fields: Vec::new(), clauses: Vec::new(), min_terms: 0, most_terms: None };
        let mut weighted =
            names.iter().map(|name| weighted(reader, name)).collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            weighted.extend(reader.text_fields()?.into_iter().map(|field| (field, 1.0)));
        }
        for (field, weight) in weighted {
            let place = query.place_of(field);
            (query.fields[place].weight, query.fields[place].is_default) = (weight, true);
        }
        Ok(query)
    }

    fn place_of(&mut self, field: &Field) -> usize {
        self.fields.iter().position(|it| it.field == *field).unwrap_or_else(|| {
            self.fields.push(Searched {
                field: field.clone(),
                analyzer: Analyzer::new(field),
                weight: 1.0,
                is_default: false,
            });
            self.fields.len() - 1
        })
    }

    fn clauses_of(&mut self, reader: &FieldReader, piece: &Piece<'_>) -> Result<Vec<Clause>> {
        let places = match piece.field {
            Some(name) => vec![self.place_of(reader.text_field(name)?)],
            None => (0..self.fields.len()).filter(|&it| self.fields[it].is_default).collect(),
        };
        let readings = Vec::from_iter(
            places.into_iter().map(|field| (field, self.fields[field].tokens(piece.text))),
        );
        // A sign before `e-mail` is for the two words together.
        let is_several = |tokens: &[Token]| tokens.last().is_some_and(|it| it.position > 0);
        let is_phrase = piece.is_phrase
            || piece.occur != Occur::Should
                && !piece.is_prefix
                && readings.iter().any(|it| is_several(&it.1));
        Ok(if is_phrase { phrase(piece, readings) } else { self.words(reader, piece, readings) })
    }

    /// Fields may cut a text differently. Their words are one clause if they start at one place.
    fn words(
        &self,
        reader: &FieldReader,
        piece: &Piece<'_>,
        readings: Vec<(usize, Vec<Token>)>,
    ) -> Vec<Clause> {
        let (mut clauses, fields) = (BTreeMap::<_, Clause>::new(), readings.len());
        for (field, tokens) in readings {
            let Searched { field: declared, analyzer, .. } = &self.fields[field];
            let terms = || Vec::from_iter(tokens.iter().map(|it| &*it.terms.term));
            let mut synonyms =
                reader.synonyms(declared).map(|it| it.of(&terms())).unwrap_or_default().into_iter();
            for Token { span, role, terms, .. } in tokens {
                let mut phrases =
                    Vec::from_iter(terms.all().map(|term| vec![(0, term.to_owned())]));
                phrases.extend(synonyms.next().into_iter().flatten().cloned());
                phrases.sort();
                phrases.dedup();
                let new = || Clause {
                    label: piece.text[span.clone()].to_owned(),
                    occur: piece.occur,
                    edits: edits(&terms.surface),
                    ..Clause::default()
                };
                let clause = clauses.entry((span.start, role)).or_insert_with(new);
                clause.is_stop_word |= analyzer.is_stop_word(&terms.surface);
                clause.forms.push(Form { field, phrases, surface: terms.surface.into_owned() });
            }
        }
        // What some field does not take for a word cannot be asked of every document.
        clauses.values_mut().for_each(|it| it.is_stop_word |= it.forms.len() < fields);
        clauses
            .values_mut()
            .next_back()
            .into_iter()
            .for_each(|last| last.is_prefix = piece.is_prefix);
        clauses.into_values().collect()
    }
}

impl Searched {
    fn tokens(&self, text: &str) -> Vec<Token> {
        let mut tokens = Vec::new();
        self.analyzer.query_words(text, |word, terms| {
            tokens.push(Token {
                span: word.span,
                position: word.position,
                role: word.role,
                terms: terms.into_owned(),
            })
        });
        tokens
    }
}

fn phrase(piece: &Piece<'_>, readings: Vec<(usize, Vec<Token>)>) -> Vec<Clause> {
    let form = |(field, tokens): (usize, Vec<Token>)| {
        let phrase = Phrase::from_iter(
            tokens.into_iter().map(|it| (it.position, it.terms.term.into_owned())),
        );
        (!phrase.is_empty()).then(|| Form { field, phrases: vec![phrase], surface: String::new() })
    };
    let forms = Vec::from_iter(readings.into_iter().filter_map(form));
    let clause =
        Clause { label: piece.text.to_owned(), occur: piece.occur, forms, ..Clause::default() };
    Vec::from_iter((!clause.forms.is_empty()).then_some(clause))
}

/// Two spellings of one stem are one clause, unless they lead to other words.
fn distinct(clauses: Vec<Clause>) -> Vec<Clause> {
    let mut distinct = BTreeMap::<_, Clause>::new();
    for clause in clauses {
        let (mut forms, occur) = (clause.forms.clone(), clause.occur);
        forms
            .iter_mut()
            .filter(|_| !clause.is_prefix && clause.edits == 0)
            .for_each(|it| it.surface.clear());
        let first = distinct.entry((forms, clause.is_prefix, clause.edits)).or_insert(clause);
        (first.occur, first.repeats) = (first.occur.max(occur), first.repeats + 1);
    }
    distinct.into_values().collect()
}

fn edits(word: &str) -> u8 {
    match word.chars().count() {
        _ if word.contains(char::is_numeric) => 0,
        5..=8 => 1,
        9..=MAX_TYPO_LETTERS => 2,
        _ => 0,
    }
}

fn weighted<'a>(reader: &'a FieldReader, spelling: &str) -> Result<(&'a Field, f64)> {
    let Some((name, weight)) =
        spelling.rsplit_once('^').filter(|_| reader.schema().find(spelling).is_err())
    else {
        return reader.text_field(spelling).map(|field| (field, 1.0));
    };
    let refusal = || {
        ErrorCode::InvalidArgument
            .with(format!("the weight in {spelling:?} must be from 0.001 to 1,000"))
    };
    Ok((
        reader.text_field(name)?,
        weight.parse().ok().filter(|it| (1e-3..=1e3).contains(it)).ok_or_else(refusal)?,
    ))
}
