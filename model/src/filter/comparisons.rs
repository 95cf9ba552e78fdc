//! The part of a filter's grammar that is about one field.

use std::{
    ops::Bound::{Excluded, Included, Unbounded},
    sync::Arc,
};

use serde_json::Value;

use super::{
    condition::{Condition, Element, Test, ValueRange},
    parser::Parser,
    pattern::Pattern,
    tokens::Token,
};
use crate::{
    Column, ErrorCode, Field, FieldKind, FieldReader, KeyRange, Result, Schema, VECTOR_NAME,
    analysis::Analyzer,
    geo::{Area, Point},
    limits,
    schema::invalid,
    value::{Scalar, sortable},
};

/// What filters and sorts call the key, unless a field has that name.
pub const KEY_NAME: &str = "_key";

/// What a comparison is about.
struct Subject {
    name: String,
    column: Column,
}

impl Parser<'_> {
    pub fn comparison(&mut self, depth: usize) -> Result<Condition> {
        let start = self.span.start;
        let name = match &self.next {
            Token::Word(name) => *name,
            Token::Name(name) => name,
            _ => return Err(self.expected("a field")),
        };
        let name = self.inside.clone() + name;
        let is_field = self.reader.schema().find(&name).is_ok();
        let vector =
            name.strip_prefix("vectors.").filter(|it| !is_field && self.reader.vector(it).is_ok());
        if let Some(vector) = vector.or((name == VECTOR_NAME).then_some(VECTOR_NAME)) {
            let index = self.reader.vector(vector).map_err(|error| self.at(start, error))?.id;
            self.advance()?;
            let holds = self.nullness()?.ok_or_else(|| self.expected("IS NULL or IS NOT NULL"))?;
            return Ok(Condition::HasVector { index, holds });
        }
        self.advance()?;
        if self.take("HAS")? {
            return self.element(name, depth);
        }
        let holds = !self.take("NOT")?;
        if self.take("MATCHES")? {
            let field = self.reader.text_field(&name).map_err(|error| self.at(start, error))?;
            let mut condition = self.words(field)?;
            if !holds {
                condition.negate();
            }
            return Ok(condition);
        }
        if name == KEY_NAME && !is_field {
            let subject =
                Subject { column: Column::from(&Field::new(&name, FieldKind::Keyword)), name };
            let (ranges, test, holds) = self.predicate(&subject, start, holds)?;
            return Ok(Condition::Key { ranges, test, holds });
        }
        let column = match self.reader.text_field(&name) {
            // So the answer is the same whatever index of its values there is, or is being built.
            Ok(field) if self.is("IS") => field.into(),
            _ => self.reader.column(&name).map_err(|error| self.at(start, error))?,
        };
        if holds && self.is("WITHIN") {
            return self.area(Subject { name, column }, start);
        }
        if holds && let Some(holds) = self.nullness()? {
            let objects = column.objects().map(|column| Condition::HasValue { column, holds });
            let values = Condition::HasValue { column, holds };
            let join = if holds { Condition::Any } else { Condition::All };
            return Ok(objects.map_or(values.clone(), |objects| join(vec![values, objects])));
        }

        let subject = Subject { name, column };
        let (ranges, test, holds) = self.predicate(&subject, start, holds)?;
        Ok(Condition::Within { column: subject.column, ranges, test, holds })
    }

    /// The ranges, the test, and whether they are to hold.
    fn predicate(
        &mut self,
        subject: &Subject,
        start: usize,
        holds: bool,
    ) -> Result<(Vec<ValueRange>, Option<Test>, bool)> {
        let refuse = |parser: &Self, why| {
            parser.at(start, invalid(format!("field {:?} {why}", subject.name)))
        };
        if subject.column.is_text() {
            return Err(refuse(
                self,
                "is text, which is searched by its words and not compared; MATCHES asks for words",
            ));
        }
        if subject.column.kind == Some(FieldKind::Geo) {
            return Err(refuse(self, "is a point, which is not compared; WITHIN asks for an area"));
        }
        let mut test = None;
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
        } else if self.is("STARTS") || self.is("LIKE") || self.is("ILIKE") {
            if subject.column.kind.is_some_and(|kind| kind != FieldKind::Keyword) {
                return Err(refuse(self, "is not a keyword, so it has no prefixes"));
            }
            let prefix;
            (prefix, test) = self.prefix(subject)?;
            let KeyRange { start, end } = KeyRange::prefix(prefix);
            vec![(Included(start), end.map_or(Unbounded, Excluded))]
        } else if holds {
            self.operator(subject)?
        } else {
            return Err(self.expected("IN, BETWEEN, STARTS WITH, LIKE or ILIKE"));
        };
        Ok((ranges, test, holds))
    }

    fn words(&mut self, field: &Field) -> Result<Condition> {
        let (text, mut words) = (self.string("the words")?, Vec::new());
        let has_any =
            |ranges| Condition::Within { column: field.into(), ranges, test: None, holds: true };
        Analyzer::new(field).query_words(&text, |_, terms| {
            words.push(has_any(terms.all().map(|it| exactly(it.into())).collect()))
        });
        self.values += words.len();
        limits::check("values in a filter", self.values, limits::MAX_FILTER_VALUES)?;
        Ok(if words.is_empty() { has_any(Vec::new()) } else { Condition::All(words) })
    }

    fn element(&mut self, path: String, depth: usize) -> Result<Condition> {
        self.expect("(")?;
        let outer = std::mem::replace(&mut self.inside, format!("{path}."));
        let condition = self.any(depth + 1)?;
        self.inside = outer;
        self.expect(")")?;
        let Schema { fields, dynamic, .. } = self.reader.schema();
        let fields = fields.iter().filter(|it| it.name.starts_with(&path)).cloned().collect();
        let reader = FieldReader::new(Schema { fields, dynamic: *dynamic, ..Schema::default() });
        let element = Element { candidates: condition.loosened(), path, condition, reader };
        Ok(Condition::Element { element: Arc::new(element), holds: true })
    }

    fn area(&mut self, Subject { name, column }: Subject, start: usize) -> Result<Condition> {
        if column.kind.is_some_and(|kind| kind != FieldKind::Geo) {
            return Err(self.at(
                start,
                invalid(format!("field {name:?} is not geo, so it lies within no area")),
            ));
        }
        self.advance()?;
        let point =
            |parser: &Self, lat, lon| Point::new(lat, lon).map_err(|error| parser.at(start, error));
        let area = if self.take("BOX")? {
            let [south, west, north, east] = self.numbers()?;
            if south > north {
                return Err(self.at(
                    start,
                    invalid("a box is (south, west, north, east), and its south is past its north"),
                ));
            }
            Area::Box {
                south_west: point(self, south, west)?,
                north_east: point(self, north, east)?,
            }
        } else {
            let radius = self.number()?;
            let unit =
                [("m", 1.0), ("km", 1000.0), ("mi", 1609.344)].into_iter().find(|it| self.is(it.0));
            let metres = radius * unit.ok_or_else(|| self.expected("m, km or mi"))?.1;
            self.advance().and_then(|()| self.expect("OF"))?;
            let [lat, lon] = self.numbers()?;
            Area::Circle { centre: point(self, lat, lon)?, metres }
        };
        let ([south, north], field) =
            (area.latitudes().map(|it| sortable(it).to_vec()), Field::new(&name, FieldKind::Geo));
        let (ranges, test) = (vec![(Included(south), Excluded(north))], Some(Test::Inside(area)));
        let condition =
            Condition::Within { column: Column::from(&field), ranges, test, holds: true };
        if column.kind.is_some() {
            return Ok(condition);
        }
        // An undeclared point is an object like any other, whose two numbers only a body joins.
        let candidates =
            Condition::HasValue { column: column.objects().expect("it is a member"), holds: true };
        let reader = FieldReader::new(Schema { fields: vec![field], ..Schema::default() });
        Ok(Condition::Element {
            element: Arc::new(Element { path: name, condition, reader, candidates }),
            holds: true,
        })
    }

    fn numbers<const N: usize>(&mut self) -> Result<[f64; N]> {
        let mut numbers = [0.0; N];
        for (index, number) in numbers.iter_mut().enumerate() {
            self.expect(if index == 0 { "(" } else { "," })?;
            *number = self.number()?;
        }
        self.expect(")").map(|()| numbers)
    }

    fn number(&mut self) -> Result<f64> {
        let number = self.literal()?.as_f64().ok_or_else(|| self.expected("a number"))?;
        self.advance().map(|()| number)
    }

    fn string(&mut self, what: &str) -> Result<String> {
        let Value::String(text) = self.literal()? else {
            return Err(self.at(self.span.start, invalid(format!("{what} must be a string"))));
        };
        self.advance().map(|()| text)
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

    /// The form that all matches start with, and what else they must pass.
    fn prefix(&mut self, subject: &Subject) -> Result<(Vec<u8>, Option<Test>)> {
        if self.take("STARTS")? {
            self.expect("WITH")?;
            if !self.literal()?.is_string() {
                return Err(self.at(self.span.start, invalid("a prefix must be a string")));
            }
            return self.bound(subject).map(|prefix| (prefix, None));
        }
        let ignores_case = self.is("ILIKE");
        self.advance()?;
        let (start, text) = (self.span.start, self.string("a pattern")?);
        let escape = self.take("ESCAPE")?.then(|| self.string("an escape")).transpose()?;
        let form = || {
            let escape =
                escape.map(|it| it.parse().map_err(|_| invalid("an escape is one character")));
            let pattern = Pattern::new(&text, escape.transpose()?, ignores_case)?;
            let (prefix, is_all) = pattern.prefix();
            let form = subject.column.encode(Scalar::String(&prefix))?;
            if is_all && !subject.column.is_cut(&form) {
                return Ok((form, None));
            }
            limits::check("bytes in a pattern", text.len(), limits::MAX_PATTERN_BYTES)?;
            Ok((form, Some(Test::Like(pattern))))
        };
        form().map_err(|error| self.at(start, error))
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
}

fn exactly(value: Vec<u8>) -> ValueRange {
    (Included(value.clone()), Included(value))
}
