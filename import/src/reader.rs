//! Reads a file's records, on a thread of its own, into the changes that they stand for.

use std::sync::Arc;

use esker_client::{Error, Result};
use esker_json::{self as json, Document, ExportMarks, invalid};
use esker_model::bundle;

use crate::{
    checkpoint::Checkpoint,
    csv,
    debezium::{Change, Event, Events},
    format::Format,
    input::{Input, ReadAhead, Sink, SplitResult, Vectors, lines, values},
    mapping::Mapping,
    names::is_like,
    parquet,
    reporter::{Reporter, Silent},
};

pub struct Record {
    pub content: Content,
    /// See [`Checkpoint`].
    pub seq: u64,
}

pub enum Content {
    Document(Document),
    Event(Box<Event>),
}

impl Record {
    pub fn change(&self) -> Option<&Change> {
        match &self.content {
            Content::Event(event) => event.change.as_ref().ok()?.as_ref(),
            Content::Document(_) => None,
        }
    }
}

/// Hands `sink` the JSON text of each record.
pub fn split(
    input: Input,
    mapping: &Mapping,
    reporter: &dyn Reporter,
    sink: &mut Sink<'_>,
) -> SplitResult {
    if mapping.format == Format::Parquet {
        return parquet::split(input, mapping, reporter, sink);
    }
    let text = input.text(reporter, mapping.options.encoding).map_err(|error| (1, error))?;
    match mapping.format {
        Format::Json => values::split(text, sink),
        Format::Csv => csv::split(text, mapping, reporter, sink),
        _ => lines::split(text, sink),
    }
}

pub struct Reader {
    mapping: Arc<Mapping>,
    reporter: Arc<dyn Reporter>,
    vectors: Option<Vectors>,
    events: Events,
    documents: u64,
    has_seen_vector: bool,
    marks: ExportMarks,
    /// Whether an export that was cut short is an error.
    pub needs_whole_export: bool,
}

impl Reader {
    /// Refuses what can be known to be wrong before anything is stored.
    pub fn new(mapping: Arc<Mapping>, reporter: Arc<dyn Reporter>, input: &Input) -> Result<Self> {
        let space = mapping.filled_vector().map(|it| it.1);
        if mapping.options.vector_field.is_some() && space.is_none() {
            return Err(invalid(
                "--vector-field fills the unnamed vector or the only dense one, and the collection has neither",
            ));
        }
        let vectors = mapping.options.vectors.as_deref().map(Vectors::open).transpose()?;
        if let Some(vectors) = &vectors {
            vectors.check_fits(space)?;
            if let Some(again) = input.reopen()? {
                let mut records = 0;
                // A file that cannot be read to its end gets that error, in its place.
                if split(again, &mapping, &Silent, &mut |_, _| records += 1).is_ok() {
                    vectors.check_count(records)?;
                }
            }
        }
        Ok(Self {
            mapping,
            reporter,
            vectors,
            events: Events::default(),
            documents: 0,
            has_seen_vector: false,
            marks: ExportMarks::default(),
            needs_whole_export: false,
        })
    }

    pub fn spawn(mut self, input: Input, mut checkpoint: Option<Checkpoint>) -> ReadAhead<Record> {
        let (mapping, reporter) = (Arc::clone(&self.mapping), Arc::clone(&self.reporter));
        ReadAhead::spawn(input.length.is_none(), move |producer| {
            let mut last_line = 0;
            split(input, &mapping, &*reporter, &mut |line, record| {
                last_line = line;
                if mapping.format == Format::Rows {
                    self.marks.add(record.as_ref().ok().copied());
                }
                // A bad record uses up its vector and its place too.
                let placed = self.vectors.as_mut().map(Vectors::next_vector).transpose().and_then(
                    |vector| {
                        let text = record.as_ref().ok().copied();
                        let seq = checkpoint.as_mut().map(|it| it.advance(text, vector.as_deref()));
                        Ok((seq.unwrap_or(Ok(Some(0)))?, vector))
                    },
                );
                match placed {
                    Ok((Some(seq), vector)) => {
                        let more_bytes = vector.as_deref().map_or(0, size_of_val);
                        producer.push(line, record, more_bytes, |record| {
                            Ok(Record { content: self.content(line, record, vector)?, seq })
                        });
                    }
                    Ok((None, _)) => {
                        if let (Format::Debezium, Ok(record)) = (mapping.format, record) {
                            self.events.pass_over(record, &mapping);
                        }
                    }
                    Err(error) => producer.fail(line, error),
                }
            })?;
            let finished =
                checkpoint.iter().try_for_each(Checkpoint::finish).and_then(|()| self.finish());
            finished.map_err(|error| (last_line + 1, error))
        })
    }

    fn content(&mut self, line: u64, record: &str, vector: Option<Vec<f32>>) -> Result<Content> {
        let mapping = &*self.mapping;
        let document = match mapping.format {
            Format::Debezium => return Ok(Content::Event(self.event(line, record)?.into())),
            Format::Rows => mapping.row(record)?,
            Format::Jsonl => {
                mapping.document(record).map_err(|error| suggest_format(record, error))?
            }
            _ => mapping.document(record)?,
        };
        let document = mapping.check(Document {
            vector: bundle::overlay(
                document.vector,
                vector.and_then(|it| mapping.bundle(esker_model::vector::to_bytes(&it).into())),
            ),
            ..document
        })?;
        if mapping.options.patch && mapping.format == Format::Rows {
            json::members(&String::from_utf8_lossy(&document.body))?;
        }
        self.documents += 1;
        self.has_seen_vector |= document.vector.is_some();
        if self.documents == 1 && matches!(mapping.format, Format::Json | Format::Jsonl) {
            self.note_near_names(line, record)?;
        }
        Ok(Content::Document(document))
    }

    fn event(&mut self, line: u64, record: &str) -> Result<Event> {
        let event = self.events.read(record, &self.mapping)?;
        match &event.change {
            Ok(Some(Change::Put(document))) => {
                self.documents += 1;
                self.has_seen_vector |= document.vector.is_some();
                if self.documents == 1 {
                    self.note_near_names(line, &String::from_utf8_lossy(&document.body))?;
                }
            }
            // It may keep a vector that is stored.
            Ok(Some(Change::Update(_))) => {
                self.has_seen_vector |= self.mapping.options.vector_field.is_some();
            }
            _ => {}
        }
        Ok(event)
    }

    /// A member's name is data, so it is not changed as a column's is.
    fn note_near_names(&self, line: u64, record: &str) -> Result<()> {
        let members = json::members(record)?;
        for (field, _) in self.mapping.declared().filter(|it| json::find(&members, it.0).is_none())
        {
            if let Some(name) = members.keys().find(|name| is_like(name, field)) {
                self.reporter.note(format!(
                    "line {line} has {name:?}, which is not the field {field:?} and is not indexed"
                ));
            }
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        self.events.finish(&self.mapping)?;
        if self.marks.are_cut_short() {
            let why = "the export is cut short: its last row is missing";
            if self.needs_whole_export {
                let advice = "--allow-partial replaces the collection all the same";
                return Err(invalid(format!("{why} ({advice})")));
            }
            self.reporter.note(why.to_owned());
        }
        let filled = self.mapping.filled_vector().zip(self.mapping.schema());
        let has_space = filled.is_some_and(|((name, _), schema)| !schema.embed.contains_key(name));
        if has_space && !self.mapping.options.patch && self.documents > 0 && !self.has_seen_vector {
            self.reporter.note(match &self.mapping.options.vector_field {
                Some(name) => format!("no record has a vector in {name:?}"),
                None => "no record has a vector; --vector-field or --vectors gives them".to_owned(),
            });
        }
        self.vectors.iter().try_for_each(Vectors::check_all_taken)
    }
}

fn suggest_format(line: &str, error: Error) -> Error {
    let advice = match line {
        _ if line == "{" || line.starts_with('[') => {
            "--format json reads arrays, and records of several lines"
        }
        _ if !line.starts_with('{') && line.contains([',', ';', '\t']) => {
            "--format csv reads tables"
        }
        _ => return error,
    };
    error.code().with(format!("{} ({advice})", error.message()))
}
