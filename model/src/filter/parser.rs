//! Recursive descent over the grammar in docs/reference/search.md.

use std::ops::Range;

use serde_json::Value;

use super::{
    Condition, Filter,
    tokens::{self, Token},
};
use crate::{Error, FieldReader, Result, limits, schema::invalid};

pub struct Parser<'a> {
    pub filter: &'a Filter,
    pub reader: &'a FieldReader,
    pub next: Token<'a>,
    /// Where `next` is in the text.
    pub span: Range<usize>,
    comparisons: usize,
    pub values: usize,
    /// Within `HAS`, the path of the list and a dot.
    pub inside: String,
}

impl Condition {
    pub fn new(filter: &Filter, reader: &FieldReader) -> Result<Self> {
        limits::check("bytes in a filter", filter.text.len(), limits::MAX_FILTER_BYTES)?;
        let mut parser = Parser {
            filter,
            reader,
            next: Token::End,
            span: 0..0,
            comparisons: 0,
            values: 0,
            inside: String::new(),
        };
        parser.advance()?;
        let condition = parser.any(0)?;
        if parser.next != Token::End {
            return Err(parser.expected("AND, OR or the end"));
        }
        Ok(condition)
    }
}

impl Parser<'_> {
    pub fn any(&mut self, depth: usize) -> Result<Condition> {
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
        self.comparison(depth)
    }

    pub fn literal(&self) -> Result<Value> {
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

    pub fn is(&self, wanted: &str) -> bool {
        matches!(self.next, Token::Word(it) | Token::Symbol(it) if it.eq_ignore_ascii_case(wanted))
    }

    pub fn take(&mut self, wanted: &str) -> Result<bool> {
        if self.is(wanted) { self.advance().map(|()| true) } else { Ok(false) }
    }

    pub fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.take(wanted)? { Ok(()) } else { Err(self.expected(wanted)) }
    }

    pub fn advance(&mut self) -> Result<()> {
        let rest = self.filter.text[self.span.end..].trim_start();
        let start = self.filter.text.len() - rest.len();
        let (token, length) = tokens::first(rest).map_err(|error| self.at(start, error))?;
        (self.next, self.span) = (token, start..start + length);
        Ok(())
    }

    pub fn expected(&self, wanted: &str) -> Error {
        let found = &self.filter.text[self.span.clone()];
        let found =
            if found.is_empty() { "the end" } else { &found[..found.floor_char_boundary(60)] };
        self.at(self.span.start, invalid(format!("expected {wanted}, and found {found}")))
    }

    /// Positions count characters, from 1.
    pub fn at(&self, offset: usize, error: Error) -> Error {
        let position = self.filter.text[..offset].chars().count() + 1;
        error.context(format_args!("filter, at position {position}"))
    }
}
