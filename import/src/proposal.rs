//! Proposes the collection that fits a file, from its first records.

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use esker_client::{CollectionName, Field, FieldKind, Result, limits};
use esker_json::{self as json, Proposal};
use esker_model::{Schema, bundle};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{
    csv::{has_leading_zero, is_floated},
    debezium::Events,
    format::Format,
    input::{Input, ReadAhead, Vectors},
    mapping::Mapping,
    reader::split,
    reporter::Silent,
    spelling::ValueError,
};

const SAMPLED_RECORDS: usize = 5000;
const EXAMPLE_CHARACTERS: usize = 100;
/// Shorter lists of numbers are taken for vectors only by their names.
const MIN_DIMENSIONS: usize = 16;
/// Strings with more words than this, on average, are taken for prose.
const MAX_KEYWORD_WORDS: f64 = 2.5;

/// The collection that fits a file's first records.
#[derive(Serialize, JsonSchema)]
pub struct Fit {
    /// How many records were looked at
    records: usize,
    /// As a collection is created with them
    fields: Vec<Field>,
    /// The members that could each be the key, since no record lacks them and no two share a value
    keys: Vec<String>,
    /// The dimensions of the records' vectors
    vector: Option<usize>,
    /// The member that holds those
    vector_field: Option<String>,
    /// The first value of each member, as text of up to 100 characters
    examples: IndexMap<String, String>,
}

/// `None` if the file has no record that can be read.
pub fn propose(name: &CollectionName, input: Input, mapping: Mapping) -> Option<Proposal> {
    let is_flagged = mapping.options.vector_field.is_some();
    let Fit { fields, vector, vector_field, .. } = fit(input, mapping).ok()?;
    let mut words = vec![format!("esker create {}", name.as_str().trim_start_matches("default/"))];
    for field in &fields {
        let field = quote(&field.to_string());
        words.push(format!(
            "--field{}{field}",
            if field.trim_start_matches('\'').starts_with('-') { "=" } else { " " }
        ));
    }
    words.extend(vector.map(|size| format!("--vector {size}")));
    let unflagged = vector_field.filter(|_| !is_flagged).map(|path| quote(&path));
    let import_flags = unflagged.map(|path| format!("--vector-field {path} --omit {path}"));
    Some(Proposal { create: words.join(" "), import_flags })
}

/// If no record can be read, the error is that of the first.
pub fn fit(input: Input, mapping: Mapping) -> Result<Fit> {
    let mapping = Arc::new(mapping);
    let (read_ahead, mut sample) = (bodies(input, Arc::clone(&mapping)), Sample::default());
    let (mut dimensions, mut first_error) = (None, None);
    for entry in std::iter::from_fn(|| read_ahead.take()).flatten().take(SAMPLED_RECORDS) {
        match entry.parsed {
            Ok((body, vector)) => {
                sample.records += 1;
                dimensions = dimensions.or(vector);
                sample.add("", &body, &mapping);
            }
            Err(error) => _ = first_error.get_or_insert(error),
        }
    }
    if sample.records == 0 {
        return Err(first_error.unwrap_or_else(|| json::invalid("the file has no records")));
    }

    let options = &mapping.options;
    let array = options.vectors.as_deref().and_then(|path| Vectors::open(path).ok());
    dimensions = array.map(|array| array.dimensions).or(dimensions);
    let is_vector = |path: &String, seen: &FieldSample| match &options.vector_field {
        Some(field) => field == path,
        None => dimensions.is_none() && seen.is_like_a_vector(path),
    };
    let vector = sample.paths.iter().find(|(path, seen)| is_vector(path, seen));
    let mut schema = Schema::default();
    for (path, seen) in &sample.paths {
        let is_used = !options.omitted.contains(path)
            && !seen.is_like_a_vector(path)
            && vector.is_none_or(|it| it.0 != path);
        let Some(kind) = seen.kind().filter(|_| is_used) else { continue };
        schema.fields.push(Field::new(path, kind));
        if schema.check().is_err() {
            schema.fields.pop();
        }
    }
    let keys = sample.paths.iter().filter(|(_, seen)| seen.could_be_key(sample.records));
    let examples = sample.paths.iter();
    Ok(Fit {
        records: sample.records,
        fields: schema.fields,
        keys: keys.map(|(path, _)| path.clone()).collect(),
        vector: dimensions.or(vector.and_then(|it| it.1.list_length)),
        vector_field: vector.map(|it| it.0.clone()),
        examples: examples
            .filter_map(|(path, it)| Some((path.clone(), it.example.clone()?)))
            .collect(),
    })
}

/// Each with the size of the vector that came beside it.
fn bodies(input: Input, mapping: Arc<Mapping>) -> ReadAhead<(Value, Option<usize>)> {
    ReadAhead::spawn(false, move |producer| {
        let mut events = Events::default();
        let mut body = |record: &str| -> Result<_> {
            let (body, vector) = match mapping.format {
                Format::Rows => json::parse_row(record)
                    .map(|row| (row.body, row.vector.and_then(|it| bundle::decode(&it).0)))?,
                Format::Debezium => {
                    (events.sample(record, &mapping)?.unwrap_or("{}".into()).into_bytes(), None)
                }
                _ => json::members(record).map(|_| (record.into(), None))?,
            };
            Ok((in_order(&body), vector.map(|it| it.len())))
        };
        split(input, &mapping, &Silent, &mut |line, record| {
            producer.push(line, record, 0, &mut body)
        })
    })
}

/// An object as a list of objects of one member each, since a `Value` sorts its members.
fn in_order(body: &[u8]) -> Value {
    let members: IndexMap<String, Value> = serde_json::from_slice(body).unwrap_or_default();
    members.into_iter().map(|member| Value::from_iter([member])).collect()
}

fn quote(word: &str) -> String {
    match word.chars().all(|it| it.is_ascii_alphanumeric() || "_-.:/".contains(it)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

#[derive(Default)]
struct Sample {
    records: usize,
    paths: IndexMap<String, FieldSample>,
}

/// The values at one path.
#[derive(Default)]
struct FieldSample {
    kinds: Vec<FieldKind>,
    has_objects: bool,
    /// Whether they came as cells, any of which can be a keyword.
    are_cells: bool,
    strings: usize,
    words: usize,
    longest: usize,
    list_length: Option<usize>,
    lengths_differ: bool,
    example: Option<String>,
    /// Of its distinct values, unless it has lists.
    hashes: HashSet<u64>,
}

impl Sample {
    fn add(&mut self, path: &str, value: &Value, mapping: &Mapping) {
        if self.paths.len() >= 4 * limits::MAX_FIELDS && !self.paths.contains_key(path) {
            return;
        }
        let seen = self.paths.entry(path.to_owned()).or_default();
        let kind = match value {
            Value::Null => return,
            Value::Object(members) => {
                seen.has_objects = true;
                let inner = |name| {
                    if path.is_empty() { String::clone(name) } else { format!("{path}.{name}") }
                };
                return members
                    .iter()
                    .for_each(|(name, value)| self.add(&inner(name), value, mapping));
            }
            Value::Array(elements) => {
                seen.lengths_differ |=
                    *seen.list_length.get_or_insert(elements.len()) != elements.len();
                return elements.iter().for_each(|element| self.add(path, element, mapping));
            }
            Value::Bool(_) => FieldKind::Bool,
            Value::Number(number) if number.is_i64() => FieldKind::Int,
            Value::Number(_) => FieldKind::Float,
            Value::String(text) => {
                let is_cell =
                    mapping.format == Format::Csv && !mapping.keys().iter().any(|key| key == path);
                let may_be_list = is_cell || mapping.options.vector_field.as_deref() == Some(path);
                if may_be_list && let Ok(list @ Value::Array(_)) = serde_json::from_str(text) {
                    return self.add(path, &list, mapping);
                }
                seen.are_cells |= is_cell;
                seen.strings += 1;
                seen.words += text.split_whitespace().count();
                seen.longest = seen.longest.max(text.len());
                kind_of(text.trim(), is_cell, mapping)
            }
        };
        seen.note(kind, value);
    }
}

fn kind_of(text: &str, is_cell: bool, mapping: &Mapping) -> FieldKind {
    let could_be =
        |kind| !matches!(mapping.options.spelling.json(kind, text), Err(ValueError::Invalid(_)));
    let has_leading_zero = has_leading_zero(text);
    // PostgreSQL writes a time's infinity in lower case, and a number's with a capital.
    let is_number = text.parse::<f64>().is_ok() && !text.ends_with("infinity");
    let is_only_key = mapping.format == Format::Csv && !is_cell && mapping.keys().len() == 1;
    if is_only_key && is_floated(text)
        || is_cell && !has_leading_zero && text.parse::<i64>().is_ok()
    {
        FieldKind::Int
    } else if !is_number && could_be(FieldKind::Time) {
        FieldKind::Time
    } else if is_cell
        && !has_leading_zero
        && text.contains(['.', ','])
        && could_be(FieldKind::Float)
    {
        FieldKind::Float
    } else if is_cell && ["true", "false"].iter().any(|it| text.eq_ignore_ascii_case(it)) {
        FieldKind::Bool
    } else {
        FieldKind::Keyword
    }
}

impl FieldSample {
    fn note(&mut self, kind: FieldKind, value: &Value) {
        if !self.kinds.contains(&kind) {
            self.kinds.push(kind);
        }
        self.example.get_or_insert_with(|| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            text.chars().take(EXAMPLE_CHARACTERS).collect()
        });
        if self.list_length.is_none() {
            self.hashes.insert(BuildHasherDefault::<DefaultHasher>::new().hash_one(value));
        }
    }

    fn could_be_key(&self, records: usize) -> bool {
        self.hashes.len() == records
            && self.list_length.is_none()
            && self.longest <= limits::MAX_KEY_BYTES
            && self.kind().is_some_and(|kind| kind != FieldKind::Bool)
    }

    /// `None` if no one type takes them all.
    fn kind(&self) -> Option<FieldKind> {
        use FieldKind::{Float, Int, Keyword, Text, Time};
        let are_all = |kinds: [FieldKind; 2]| self.kinds.iter().all(|kind| kinds.contains(kind));
        let is_prose = self.longest > limits::MAX_KEYWORD_BYTES
            || self.words as f64 > MAX_KEYWORD_WORDS * self.strings as f64;
        match self.kinds[..] {
            _ if self.has_objects || self.kinds.is_empty() => None,
            [only] if only != Keyword => Some(only),
            _ if are_all([Int, Float]) => Some(Float),
            _ if self.are_cells || are_all([Keyword, Time]) => {
                Some(if is_prose { Text } else { Keyword })
            }
            _ => None,
        }
    }

    fn is_like_a_vector(&self, path: &str) -> bool {
        let name = path.to_lowercase();
        let is_named = name.contains("vec") || name.contains("emb");
        let fits = |length: usize| match self.kind() {
            Some(FieldKind::Float) if length >= MIN_DIMENSIONS => true,
            Some(FieldKind::Float | FieldKind::Int) => is_named,
            _ => false,
        };
        !self.lengths_differ
            && self.list_length.is_some_and(|it| it <= limits::MAX_DIMENSIONS && fits(it))
    }
}
