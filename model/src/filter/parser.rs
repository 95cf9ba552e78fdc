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
    Error, Field, FieldKind, KeyRange, Result, Schema, limits,
    schema::{VECTOR_NAME, invalid},
    value::Scalar,
};

struct Parser<'a> {
    filter: &'a Filter,
    schema: &'a Schema,
    next: Token<'a>,
    /// Where `next` is in the text.
    span: Range<usize>,
    comparisons: usize,
    values: usize,
}

impl Condition {
    pub fn new(filter: &Filter, schema: &Schema) -> Result<Self> {
        limits::check("bytes in a filter", filter.text.len(), limits::MAX_FILTER_BYTES)?;
        let mut parser =
            Parser { filter, schema, next: Token::End, span: 0..0, comparisons: 0, values: 0 };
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
        let field = match name {
            VECTOR_NAME => self.schema.vector_space().map(|_| None),
            _ => self.schema.find(name).map(Some),
        };
        let field = field.map_err(|error| self.at(start, error))?;
        self.advance()?;

        if self.take("IS")? {
            let holds = self.take("NOT")?;
            self.expect("NULL")?;
            return Ok(match field {
                Some(field) => Condition::HasValue { field, holds },
                None => Condition::HasVector { holds },
            });
        }
        let Some(field) = field else { return Err(self.expected("IS NULL or IS NOT NULL")) };
        let Field { name, kind, .. } = &self.schema.fields[field];
        let refuse =
            |parser: &Self, why| parser.at(start, invalid(format!("field {name:?} {why}")));
        if *kind == FieldKind::Text {
            return Err(refuse(self, "is text, which is searched by its words and not compared"));
        }

        let holds = !self.take("NOT")?;
        let ranges = if self.take("IN")? {
            self.list(field)?.into_iter().map(exactly).collect()
        } else if self.take("BETWEEN")? {
            let low = self.value(field)?;
            self.expect("AND")?;
            vec![(Included(low), Included(self.value(field)?))]
        } else if self.is("STARTS") || self.is("LIKE") {
            if *kind != FieldKind::Keyword {
                return Err(refuse(self, "is not a keyword, so it has no prefixes"));
            }
            let KeyRange { start, end } = KeyRange::prefix(self.prefix(field)?);
            vec![(Included(start), end.map_or(Unbounded, Excluded))]
        } else if holds {
            self.operator(field)?
        } else {
            return Err(self.expected("IN, BETWEEN, STARTS WITH or LIKE"));
        };
        Ok(Condition::Within { field, ranges, holds })
    }

    fn operator(&mut self, field: usize) -> Result<Vec<ValueRange>> {
        let ranges: fn(Vec<u8>) -> Vec<ValueRange> = match self.next {
            Token::Symbol("=" | "==") => |value| vec![exactly(value)],
            Token::Symbol("!=" | "<>") => {
                |value| vec![(Unbounded, Excluded(value.clone())), (Excluded(value), Unbounded)]
            }
            Token::Symbol("<") => |value| vec![(Unbounded, Excluded(value))],
            Token::Symbol("<=") => |value| vec![(Unbounded, Included(value))],
            Token::Symbol(">") => |value| vec![(Excluded(value), Unbounded)],
            Token::Symbol(">=") => |value| vec![(Included(value), Unbounded)],
            _ => return Err(self.expected("a comparison, IN, BETWEEN, STARTS WITH or IS")),
        };
        self.advance()?;
        self.value(field).map(ranges)
    }

    fn prefix(&mut self, field: usize) -> Result<Vec<u8>> {
        if self.take("STARTS")? {
            self.expect("WITH")?;
            return self.value(field);
        }
        self.expect("LIKE")?;
        let (start, mut pattern) = (self.span.start, self.value(field)?);
        if pattern.pop() != Some(b'%') || pattern.iter().any(|byte| b"%_".contains(byte)) {
            let why = "LIKE takes only a prefix and one final %; STARTS WITH takes any prefix";
            return Err(self.at(start, invalid(why)));
        }
        Ok(pattern)
    }

    /// A parameter that holds a list stands for its elements.
    fn list(&mut self, field: usize) -> Result<Vec<Vec<u8>>> {
        let is_bare = matches!(self.next, Token::Parameter(_));
        if !is_bare {
            self.expect("(")?;
        }
        let mut values = Vec::new();
        loop {
            match self.literal()? {
                Value::Array(elements) => {
                    for element in &elements {
                        values.push(self.encode(field, element)?);
                    }
                }
                value => values.push(self.encode(field, &value)?),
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

    fn value(&mut self, field: usize) -> Result<Vec<u8>> {
        let value = self.encode(field, &self.literal()?)?;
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

    fn encode(&mut self, field: usize, value: &Value) -> Result<Vec<u8>> {
        self.values += 1;
        limits::check("values in a filter", self.values, limits::MAX_FILTER_VALUES)?;
        let Field { name, kind, .. } = &self.schema.fields[field];
        let scalar = match value {
            Value::String(text) => Ok(Scalar::String(text)),
            Value::Number(number) => Ok(Scalar::Number(number.clone())),
            Value::Bool(truth) => Ok(Scalar::Bool(*truth)),
            Value::Null => Err(invalid("nothing equals NULL; use IS NULL")),
            Value::Array(_) => Err(kind.refuse("a list")),
            Value::Object(_) => Err(kind.refuse("an object")),
        };
        scalar.and_then(|scalar| kind.encode(scalar, <[u8]>::to_vec)).map_err(|error| {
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
