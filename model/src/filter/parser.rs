//! Recursive descent over the grammar in docs/reference/search.md.

use std::ops::{
    Bound::{Excluded, Included, Unbounded},
    Range,
};

use serde_json::Value;

use super::{
    Condition, Filter, ValueRange,
    tokens::{self, Token},
};
use crate::{
    Column, Error, ErrorCode, FieldKind, FieldReader, KeyRange, Result, limits,
    schema::{VECTOR_NAME, invalid},
    value::Scalar,
};

struct Parser<'a> {
    filter: &'a Filter,
    reader: &'a FieldReader,
    next: Token<'a>,
    /// Where `next` is in the text.
    span: Range<usize>,
    comparisons: usize,
    values: usize,
}

/// What a comparison is about.
struct Subject {
    name: String,
    column: Column,
}

impl Condition {
    pub fn new(filter: &Filter, reader: &FieldReader) -> Result<Self> {
        limits::check("bytes in a filter", filter.text.len(), limits::MAX_FILTER_BYTES)?;
        let mut parser =
            Parser { filter, reader, next: Token::End, span: 0..0, comparisons: 0, values: 0 };
        parser.advance()?;
        let condition = parser.any(0)?;
        if parser.next != Token::End {
            return Err(parser.expected("AND, OR or the end"));
        }
        Ok(condition)
    }
}

impl Parser<'_> {
    fn any(&mut self, depth: usize) -> Result<Condition> {
        self.joined("OR", Condition::Any, |parser| {
            parser.joined("AND", Condition::All, |parser| parser.term(depth))
        })
    }

    fn joined(
        &mut self,
        word: &str,
        join: fn(Vec<Condition>) -> Condition,
        part: impl Fn(&mut Self) -> Result<Condition>,
    ) -> Result<Condition> {
        let mut parts = vec![part(self)?];
        while self.take(word)? {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn term(&mut self, depth: usize) -> Result<Condition> {
        limits::check("levels of nesting in a filter", depth, limits::MAX_JSON_DEPTH)?;
        if self.take("NOT")? {
            let mut condition = self.term(depth + 1)?;
            condition.negate();
            return Ok(condition);
        }
        if self.take("(")? {
            let condition = self.any(depth + 1)?;
            return self.expect(")").map(|()| condition);
        }
        self.comparisons += 1;
        limits::check("comparisons in a filter", self.comparisons, limits::MAX_COMPARISONS)?;
        self.comparison()
    }

    fn comparison(&mut self) -> Result<Condition> {
        let start = self.span.start;
        let name = match &self.next {
            Token::Word(name) => *name,
            Token::Name(name) => name,
            _ => return Err(self.expected("a field")),
        };
        let name = name.to_owned();
        let is_field = self.reader.schema().find(&name).is_ok();
        let vector =
            name.strip_prefix("vectors.").filter(|it| !is_field && self.reader.vector(it).is_ok());
        if let Some(vector) = vector.or((name == VECTOR_NAME).then_some(VECTOR_NAME)) {
            let index = self.reader.vector(vector).map_err(|error| self.at(start, error))?.id;
            self.advance()?;
            let holds = self.nullness()?.ok_or_else(|| self.expected("IS NULL or IS NOT NULL"))?;
            return Ok(Condition::HasVector { index, holds });
        }
        let column = self.reader.column(&name).map_err(|error| self.at(start, error))?;
        self.advance()?;
        if let Some(holds) = self.nullness()? {
            let objects = column.objects().map(|column| Condition::HasValue { column, holds });
            let values = Condition::HasValue { column, holds };
            let join = if holds { Condition::Any } else { Condition::All };
            return Ok(objects.map_or(values.clone(), |objects| join(vec![values, objects])));
        }

        let subject = &Subject { name, column };
        let refuse = |parser: &Self, why| {
            parser.at(start, invalid(format!("field {:?} {why}", subject.name)))
        };
        if subject.column.is_text() {
            return Err(refuse(self, "is text, which is searched by its words and not compared"));
        }
        let holds = !self.take("NOT")?;
        let ranges = if self.take("IN")? {
            self.list(subject)?.into_iter().map(exactly).collect()
        } else if self.take("BETWEEN")? {
            let low = self.bound(subject)?;
            self.expect("AND")?;
            let high = self.bound(subject)?;
            if subject.column.comparable_with(&low) != subject.column.comparable_with(&high) {
                return Err(refuse(self, "needs bounds of one type"));
            }
            vec![(Included(low), Included(high))]
        } else if self.is("STARTS") || self.is("LIKE") {
            if subject.column.kind.is_some_and(|kind| kind != FieldKind::Keyword) {
                return Err(refuse(self, "is not a keyword, so it has no prefixes"));
            }
            let KeyRange { start, end } = KeyRange::prefix(self.prefix(subject)?);
            vec![(Included(start), end.map_or(Unbounded, Excluded))]
        } else if holds {
            self.operator(subject)?
        } else {
            return Err(self.expected("IN, BETWEEN, STARTS WITH or LIKE"));
        };
        Ok(Condition::Within { column: subject.column.clone(), ranges, holds })
    }

    /// True for `IS NOT NULL`, and false for `IS NULL`.
    fn nullness(&mut self) -> Result<Option<bool>> {
        if !self.take("IS")? {
            return Ok(None);
        }
        let holds = self.take("NOT")?;
        self.expect("NULL").map(|()| Some(holds))
    }

    fn operator(&mut self, subject: &Subject) -> Result<Vec<ValueRange>> {
        let Token::Symbol(symbol @ ("=" | "==" | "!=" | "<>" | "<" | "<=" | ">" | ">=")) =
            self.next
        else {
            return Err(self.expected("a comparison, IN, BETWEEN, STARTS WITH or IS"));
        };
        self.advance()?;
        let is_order = matches!(symbol, "<" | "<=" | ">" | ">=");
        let value = if is_order { self.bound(subject)? } else { self.value(subject)? };
        let (least, most) = subject.column.comparable_with(&value);
        Ok(match symbol {
            "=" | "==" => vec![exactly(value)],
            "<" => vec![(least, Excluded(value))],
            "<=" => vec![(least, Included(value))],
            ">" => vec![(Excluded(value), most)],
            ">=" => vec![(Included(value), most)],
            _ => vec![(Unbounded, Excluded(value.clone())), (Excluded(value), Unbounded)],
        })
    }

    fn prefix(&mut self, subject: &Subject) -> Result<Vec<u8>> {
        let is_pattern = self.take("LIKE")?;
        if !is_pattern {
            self.expect("STARTS")?;
            self.expect("WITH")?;
        }
        let (start, literal) = (self.span.start, self.literal()?);
        let mut prefix = self.bound(subject)?;
        let why = match literal.as_str().map(|text| text.strip_suffix('%')) {
            None => "a prefix must be a string",
            Some(_) if !is_pattern => return Ok(prefix),
            Some(Some(text)) if !text.contains(['%', '_']) => {
                prefix.pop();
                return Ok(prefix);
            }
            Some(_) => "LIKE takes only a prefix and one final %; STARTS WITH takes any prefix",
        };
        Err(self.at(start, invalid(why)))
    }

    /// A value that others are put in order with.
    fn bound(&mut self, subject: &Subject) -> Result<Vec<u8>> {
        let (start, value) = (self.span.start, self.value(subject)?);
        if !subject.column.is_cut(&value) {
            return Ok(value);
        }
        let most = limits::MAX_ORDERED_BYTES;
        let why = format!("a bound or a prefix of an undeclared field takes at most {most} bytes");
        Err(self.at(start, ErrorCode::LimitExceeded.with(why)))
    }

    /// A parameter that holds a list stands for its elements.
    fn list(&mut self, subject: &Subject) -> Result<Vec<Vec<u8>>> {
        let is_bare = matches!(self.next, Token::Parameter(_));
        if !is_bare {
            self.expect("(")?;
        }
        let mut values = Vec::new();
        loop {
            match self.literal()? {
                Value::Array(elements) => {
                    for element in &elements {
                        values.push(self.encode(subject, element)?);
                    }
                }
                value => values.push(self.encode(subject, &value)?),
            }
            self.advance()?;
            if is_bare {
                return Ok(values);
            }
            if !self.take(",")? {
                return self.expect(")").map(|()| values);
            }
        }
    }

    fn value(&mut self, subject: &Subject) -> Result<Vec<u8>> {
        let value = self.encode(subject, &self.literal()?)?;
        self.advance().map(|()| value)
    }

    fn literal(&self) -> Result<Value> {
        Ok(match &self.next {
            Token::String(text) => text.as_str().into(),
            Token::Number(number) => number.clone().into(),
            Token::Parameter(name) => match self.filter.parameters.get(*name) {
                Some(value) => value.clone(),
                None => {
                    let error = invalid(format!("parameter :{name} is not bound"));
                    return Err(self.at(self.span.start, error));
                }
            },
            _ if self.is("TRUE") || self.is("FALSE") => self.is("TRUE").into(),
            _ if self.is("NULL") => Value::Null,
            _ => return Err(self.expected("a value (a string takes single quotes)")),
        })
    }

    fn encode(&mut self, subject: &Subject, value: &Value) -> Result<Vec<u8>> {
        self.values += 1;
        limits::check("values in a filter", self.values, limits::MAX_FILTER_VALUES)?;
        let Subject { name, column } = subject;
        let refuse = |found| match column.kind {
            Some(kind) => kind.refuse(found),
            None => {
                invalid(format!("expected a string, a number, true or false, and found {found}"))
            }
        };
        let encoded = match (Scalar::of(value), value) {
            (Some(scalar), _) => column.encode(scalar),
            (None, Value::Null) => Err(invalid("nothing equals NULL; use IS NULL")),
            (None, Value::Array(_)) => Err(refuse("a list")),
            (None, _) => Err(refuse("an object")),
        };
        encoded.map_err(|error| {
            self.at(self.span.start, error.context(format_args!("field {name:?}")))
        })
    }

    fn is(&self, wanted: &str) -> bool {
        matches!(self.next, Token::Word(it) | Token::Symbol(it) if it.eq_ignore_ascii_case(wanted))
    }

    fn take(&mut self, wanted: &str) -> Result<bool> {
        if self.is(wanted) { self.advance().map(|()| true) } else { Ok(false) }
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.take(wanted)? { Ok(()) } else { Err(self.expected(wanted)) }
    }

    fn advance(&mut self) -> Result<()> {
        let rest = self.filter.text[self.span.end..].trim_start();
        let start = self.filter.text.len() - rest.len();
        let (token, length) = tokens::first(rest).map_err(|error| self.at(start, error))?;
        (self.next, self.span) = (token, start..start + length);
        Ok(())
    }

    fn expected(&self, wanted: &str) -> Error {
        let found = &self.filter.text[self.span.clone()];
        let found =
            if found.is_empty() { "the end" } else { &found[..found.floor_char_boundary(60)] };
        self.at(self.span.start, invalid(format!("expected {wanted}, and found {found}")))
    }

    /// Positions count characters, from 1.
    fn at(&self, offset: usize, error: Error) -> Error {
        let position = self.filter.text[..offset].chars().count() + 1;
        error.context(format_args!("filter, at position {position}"))
    }
}

fn exactly(value: Vec<u8>) -> ValueRange {
    (Included(value.clone()), Included(value))
}
