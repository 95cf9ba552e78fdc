//! What a text query asks of each field. Nothing here looks at an index.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use esker_model::{
    ErrorCode, Field, FieldReader, Phrase, Result, TextQuery,
    analysis::{Analyzer, Role, Terms},
    limits,
};

use super::{
    syntax::{self, Occur, Piece},
    typos,
};

/// A document is likened by this many of its terms, which are chosen among its commonest.
const LIKENED_TERMS: usize = 25;
const LIKENED_CANDIDATES: usize = 256;
/// The most ways in which a phrase is looked for, if its words have two stems.
const MAX_PHRASE_READINGS: usize = 16;
/// The most pieces that an unfinished word is taken to be cut into.
const MAX_PIECES: usize = 6;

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
    /// Whether all the fields' languages have it for a stop word, if there are any.
    is_stop_word: Option<bool>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Form {
    pub field: usize,
    /// Any of them. Most are one term.
    pub phrases: Vec<Phrase>,
    /// What prefixes and typos start from.
    pub surface: String,
    /// Starts of words that it may be a piece of. A dictionary cuts an unfinished Thai word into such.
    pub wholes: Vec<String>,
}

/// One field's reading of a word.
struct Token {
    span: Range<usize>,
    position: u32,
    role: Role,
    terms: Terms<'static>,
    /// `None` in a field with no language.
    is_stop_word: Option<bool>,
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
            let ends_in_word =
                |it: &Searched| it.tokens(text).iter().any(|it| it.span.end == text.len());
            last.is_prefix |= matching.type_ahead && query.fields.iter().any(ends_in_word);
        }
        let mut clauses = Vec::new();
        for piece in &pieces {
            clauses.extend(query.clauses_of(reader, piece)?);
        }
        let has_other_words =
            clauses.iter().any(|it| !it.is_optional() && it.occur != Occur::MustNot);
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
            if asked.all_terms && !(clause.is_optional() && has_other_words) {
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
        clauses.retain(|it| !it.is_optional());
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
            || (piece.occur == Occur::MustNot || piece.occur == Occur::Must && !piece.is_prefix)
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
            let declared = &self.fields[field].field;
            let terms = || Vec::from_iter(tokens.iter().map(|it| &*it.terms.term));
            let mut synonyms =
                reader.synonyms(declared).map(|it| it.of(&terms())).unwrap_or_default().into_iter();
            let wholes = wholes(if piece.is_prefix { &tokens } else { &[] });
            for Token { span, role, terms, is_stop_word, .. } in tokens {
                let mut phrases =
                    Vec::from_iter(terms.all().map(|term| vec![(0, term.to_owned())]));
                phrases.extend(synonyms.next().into_iter().flatten().cloned());
                phrases.sort();
                phrases.dedup();
                let new = || Clause {
                    label: piece.text[span.clone()].to_owned(),
                    occur: piece.occur,
                    edits: u8::MAX,
                    ..Clause::default()
                };
                let clause = clauses.entry((span.start, role)).or_insert_with(new);
                clause.edits = clause.edits.min(edits(&terms.surface));
                clause.is_stop_word = clause.is_stop_word.into_iter().chain(is_stop_word).min();
                let wholes =
                    wholes.iter().filter(|it| it.0 <= span.start).map(|it| it.1.clone()).collect();
                clause.forms.push(Form {
                    field,
                    phrases,
                    surface: terms.surface.into_owned(),
                    wholes,
                });
            }
        }
        for &(start, _) in
            &Vec::from_iter(clauses.keys().copied().filter(|it| it.1 == Role::WithSigns))
        {
            // A field that keeps no signs has `c++` as `c`. To deny `c++` is not to deny `c` elsewhere.
            let mut bare =
                clauses.get(&(start, Role::Plain)).map_or(Vec::new(), |it| it.forms.clone());
            let signed =
                &mut clauses.get_mut(&(start, Role::WithSigns)).expect("it is there").forms;
            bare.retain(|it| signed.iter().all(|own| own.field != it.field));
            signed.extend(bare);
            if piece.occur == Occur::MustNot {
                clauses.remove(&(start, Role::Plain));
            }
        }
        // What some field does not take for a word cannot be asked of every document.
        clauses
            .values_mut()
            .filter(|it| it.forms.len() < fields)
            .for_each(|it| it.is_stop_word = Some(true));
        clauses
            .values_mut()
            .next_back()
            .into_iter()
            .for_each(|last| last.is_prefix = piece.is_prefix);
        clauses.into_values().collect()
    }
}

impl Clause {
    /// Whether a search for all terms does without it.
    fn is_optional(&self) -> bool {
        self.is_stop_word == Some(true)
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
                is_stop_word: self.field.stemming.map(|_| self.analyzer.is_stop_word(word.text)),
                terms: terms.into_owned(),
            })
        });
        tokens
    }
}

fn phrase(piece: &Piece<'_>, readings: Vec<(usize, Vec<Token>)>) -> Vec<Clause> {
    let form = |(field, tokens): (usize, Vec<Token>)| {
        let mut phrases = vec![Phrase::new()];
        for Token { position, terms, .. } in &tokens {
            let stems = terms.all().take(if phrases.len() < MAX_PHRASE_READINGS { 2 } else { 1 });
            let (stems, count) = (Vec::from_iter(stems), phrases.len());
            phrases.extend_from_within(..count * (stems.len() - 1));
            for (at, phrase) in phrases.iter_mut().enumerate() {
                phrase.push((*position, stems[at / count].to_owned()));
            }
        }
        (!tokens.is_empty()).then(|| Form {
            field,
            phrases,
            surface: String::new(),
            wholes: Vec::new(),
        })
    };
    let forms = Vec::from_iter(readings.into_iter().filter_map(form));
    let clause =
        Clause { label: piece.text.to_owned(), occur: piece.occur, forms, ..Clause::default() };
    Vec::from_iter((!clause.forms.is_empty()).then_some(clause))
}

/// Where nothing parts the last words, the text from each of them on, with its place.
fn wholes(tokens: &[Token]) -> Vec<(usize, String)> {
    let mut whole = tokens.last().map_or(String::new(), |it| it.terms.surface.to_string());
    let pairs = tokens.array_windows().rev().take(MAX_PIECES - 1);
    let joined = pairs.take_while(|[a, b]| a.span.end == b.span.start).map(|[earlier, _]| {
        whole.insert_str(0, &earlier.terms.surface);
        (earlier.span.start, whole.clone())
    });
    joined.collect()
}

/// Two spellings of one stem are one clause, unless they lead to other words or only one is denied.
fn distinct(clauses: Vec<Clause>) -> Vec<Clause> {
    let mut distinct = BTreeMap::<_, Clause>::new();
    for clause in clauses {
        let (mut forms, occur) = (clause.forms.clone(), clause.occur);
        forms
            .iter_mut()
            .filter(|_| !clause.is_prefix && clause.edits == 0)
            .for_each(|it| it.surface.clear());
        let first = distinct
            .entry((forms, clause.is_prefix, clause.edits, occur == Occur::MustNot))
            .or_insert(clause);
        (first.occur, first.repeats) = (first.occur.max(occur), first.repeats + 1);
    }
    distinct.into_values().collect()
}

fn edits(word: &str) -> u8 {
    match word.chars().count() {
        _ if word.contains(char::is_numeric) => 0,
        5..=8 => 1,
        9..=typos::MAX_LETTERS => 2,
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
