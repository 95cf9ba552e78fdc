//! Reads a file's records, on a thread of its own, into the changes that they stand for.

use std::{path::Path, sync::Arc};

use esker_client::{Error, Result};

use super::{
    Format, Notes, Progress, Shape,
    debezium::{Change, Event, Events},
    loader::{Content, Record},
    names::is_like,
    parquet, table,
};
use crate::{
    failure::invalid,
    input::{Ending, Feed, Sink, Source, Vectors, lines, values},
    json::{self, Document, Parts},
};

/// Hands `sink` the JSON text of each record.
pub fn split(source: Source, shape: &Shape, notes: &Notes, sink: &mut Sink<'_>) -> Ending {
    let at_start = |error| (1, error);
    if shape.format == Format::Parquet {
        return parquet::split(source.seekable().map_err(at_start)?, shape, notes, sink);
    }
    let text = source.text(&notes.bar, shape.rules.encoding).map_err(at_start)?;
    match shape.format {
        Format::Json => values::split(text, sink),
        Format::Csv => table::split(text, shape, notes, sink),
        _ => lines::split(text, sink),
    }
}

pub struct Reader {
    shape: Arc<Shape>,
    notes: Notes,
    vectors: Option<Vectors>,
    events: Events,
    documents: u64,
    has_seen_vector: bool,
    parts: Parts,
    /// Whether an export that was cut short is an error.
    pub needs_whole_export: bool,
}

impl Reader {
    /// Refuses what can be known to be wrong before anything is stored.
    pub fn new(shape: Arc<Shape>, notes: Notes, path: &Path, source: &Source) -> Result<Self> {
        let space = shape.schema().and_then(|schema| schema.vector);
        if shape.rules.vector_field.is_some() && space.is_none() {
            return Err(invalid("the collection declares no vector for --vector-field to fill"));
        }
        let vectors = shape.rules.vectors.as_deref().map(Vectors::open).transpose()?;
        if let Some(vectors) = &vectors {
            vectors.check_fits(space)?;
            if source.length.is_some() && path != "-" {
                let mut records = 0;
                // A file that cannot be read to its end gets that error, in its place.
                if split(Source::open(path)?, &shape, &Notes::silent(), &mut |_, _| records += 1)
                    .is_ok()
                {
                    vectors.check_count(records)?;
                }
            }
        }
        Ok(Self {
            shape,
            notes,
            vectors,
            events: Events::default(),
            documents: 0,
            has_seen_vector: false,
            parts: Parts::default(),
            needs_whole_export: false,
        })
    }

    pub fn spawn(mut self, source: Source, mut progress: Option<Progress>) -> Feed<Record> {
        let (shape, notes) = (Arc::clone(&self.shape), self.notes.clone());
        Feed::spawn(source.length.is_none(), move |outlet| {
            let mut last_line = 0;
            split(source, &shape, &notes, &mut |line, record| {
                last_line = line;
                if shape.format == Format::Rows {
                    self.parts.add(record.as_ref().ok().copied());
                }
                // A bad record uses up its vector and its place too.
                let placed =
                    self.vectors.as_mut().map(Vectors::next).transpose().and_then(|vector| {
                        let text = record.as_ref().ok().copied();
                        let seq = progress.as_mut().map(|it| it.advance(text, vector.as_deref()));
                        Ok((seq.unwrap_or(Ok(Some(0)))?, vector))
                    });
                match placed {
                    Ok((Some(seq), vector)) => {
                        let more_bytes = vector.as_deref().map_or(0, size_of_val);
                        outlet.push(line, record, more_bytes, |record| {
                            Ok(Record { content: self.content(line, record, vector)?, seq })
                        });
                    }
                    Ok((None, _)) => {
                        if let (Format::Debezium, Ok(record)) = (shape.format, record) {
                            self.events.pass_over(record, &shape);
                        }
                    }
                    Err(error) => outlet.fail(line, error),
                }
            })?;
            let finished =
                progress.iter().try_for_each(Progress::finish).and_then(|()| self.finish());
            finished.map_err(|error| (last_line + 1, error))
        })
    }

    fn content(&mut self, line: u64, record: &str, vector: Option<Vec<f32>>) -> Result<Content> {
        let shape = &*self.shape;
        let document = match shape.format {
            Format::Debezium => return Ok(Content::Event(self.event(line, record)?.into())),
            Format::Rows => shape.row(record)?,
            Format::Jsonl => {
                shape.document(record).map_err(|error| suggest_format(record, error))?
            }
            _ => shape.document(record)?,
        };
        let document = shape.check(Document { vector: vector.or(document.vector), ..document })?;
        if shape.rules.patch && shape.format == Format::Rows {
            json::members(&String::from_utf8_lossy(&document.body))?;
        }
        self.documents += 1;
        self.has_seen_vector |= document.vector.is_some();
        if self.documents == 1 && matches!(shape.format, Format::Json | Format::Jsonl) {
            self.note_near_names(line, record)?;
        }
        Ok(Content::Document(document))
    }

    fn event(&mut self, line: u64, record: &str) -> Result<Event> {
        let event = self.events.read(record, &self.shape)?;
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
                self.has_seen_vector |= self.shape.rules.vector_field.is_some();
            }
            _ => {}
        }
        Ok(event)
    }

    /// A member's name is data, so it is not changed as a column's is.
    fn note_near_names(&self, line: u64, record: &str) -> Result<()> {
        let members = json::members(record)?;
        for (field, _) in self.shape.declared().filter(|it| json::find(&members, it.0).is_none()) {
            if let Some(name) = members.keys().find(|name| is_like(name, field)) {
                self.notes.note(format!(
                    "line {line} has {name:?}, which is not the field {field:?} and is not indexed"
                ));
            }
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        self.events.finish(&self.shape)?;
        if self.parts.are_cut_short() {
            let why = "the export is cut short: its last row is missing";
            if self.needs_whole_export {
                let advice = "--allow-partial replaces the collection all the same";
                return Err(invalid(format!("{why} ({advice})")));
            }
            self.notes.note(why.to_owned());
        }
        let has_space = self.shape.schema().is_some_and(|schema| schema.vector.is_some());
        if has_space && !self.shape.rules.patch && self.documents > 0 && !self.has_seen_vector {
            self.notes.note(match &self.shape.rules.vector_field {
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
