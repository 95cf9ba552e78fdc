//! `import --format changes`: copies commits, each with its author, in order and with no gap.
//!
//! A commit that fits a batch is sent as one, with many in flight. A larger one is staged as a bulk
//! load, so that none of it shows until all of it has come.

use std::{cmp::Ordering, sync::Arc};

use esker_client::{
    Ack, Author, Batch, CollectionStatus, Error, ErrorCode, Follows, Result, Source, Timestamp,
    blocking::{Collection, Load},
};
use esker_json::{ImportSummary, plural};

use crate::{
    commits::{self, CommitChunk},
    error::ImportError,
    input::{Entry, Input, ReadAhead},
    pipeline::Pipeline,
    reporter::{Progress, Reporter},
};

const BATCHES_IN_FLIGHT: usize = 256;

pub struct Replica {
    /// Labelled by their lines, and by their timestamps at the source.
    pipeline: Pipeline<(u64, Timestamp), Ack>,
    /// The target's id. Its own commits come back as echoes.
    origin: String,
    /// Of the commit that has begun and not ended.
    load: Option<Load>,
    /// With `--stream`: the last commit that is stored or has been sent. It is only a bookmark, since
    /// authors settle what is a repeat.
    bookmark: Option<(String, Option<Timestamp>)>,
    until_visible: bool,
    /// Whether the next batch must follow the one before it. Not after one that went as a load.
    is_chained: bool,
    /// A snapshot that the bookmark has passed, and that must prove to have been stored before.
    old_seed: Option<Timestamp>,
    summary: ImportSummary,
}

impl Replica {
    pub fn new(
        collection: Collection,
        status: &CollectionStatus,
        stream: Option<String>,
        until_visible: bool,
    ) -> Self {
        let position = status.sources.iter().find(|it| Some(&it.stream) == stream.as_ref());
        let through = position.map(|it| Timestamp(it.seq));
        Self {
            pipeline: Pipeline::new(collection, BATCHES_IN_FLIGHT),
            bookmark: stream.map(|name| (name, through)),
            until_visible,
            origin: status.id.to_string(),
            load: None,
            is_chained: false,
            old_seed: None,
            summary: ImportSummary {
                commit_ts: status.safe_ts,
                through,
                ..ImportSummary::default()
            },
        }
    }

    pub fn copy(
        mut self,
        input: Input,
        reporter: &Arc<dyn Reporter>,
    ) -> Result<ImportSummary, ImportError> {
        let (name, for_reader) = (input.name.clone(), Arc::clone(reporter));
        let chunks = ReadAhead::spawn(input.length.is_none(), move |producer| {
            let text = input.text(&*for_reader, None).map_err(|error| (1, error))?;
            commits::split(text, &mut |line, chunk| {
                producer.push(line, Ok(""), chunk.bytes, |_| Ok(chunk))
            })
        });
        let outcome = self.send_all(&chunks, &**reporter);
        // The daemon drops a load that is left idle, so a failure to abort needs no report.
        let _ = self.load.take().map(Load::abort);
        let Err((line, error)) = outcome else { return Ok(self.summary) };
        let copied = plural(self.summary.imported, "commit");
        let message =
            format!("{name}, line {line}: {}; copied {copied} before it", error.message());
        Err(ImportError::at_line(line, error.code().with(message), self.summary))
    }

    fn send_all(
        &mut self,
        chunks: &ReadAhead<CommitChunk>,
        reporter: &dyn Reporter,
    ) -> Result<(), (u64, Error)> {
        while let Some(entries) = chunks.take() {
            for Entry { line, parsed, .. } in entries {
                match parsed {
                    Ok(chunk) => self.send(line, chunk)?,
                    Err(error) => return self.take_answers(true).and(Err((line, error))),
                }
                self.take_answers(self.old_seed.is_some())?;
            }
            self.take_answers(chunks.is_dry())?;
            reporter.progress(Progress::Copied(self.summary.imported));
        }
        self.take_answers(true)
    }

    fn send(&mut self, line: u64, chunk: CommitChunk) -> Result<(), (u64, Error)> {
        if let Err(error) = self.check_seed(&chunk) {
            return self.take_answers(true).and(Err((line, error)));
        }
        let (CommitChunk { mut batch, author, message, has_ranges, ends, .. }, at_line) =
            (chunk, |it| (line, it));
        let Some(commit_ts) = ends else {
            if author.origin == self.origin {
                return Ok(());
            }
            self.take_answers(true)?;
            return self.stage(batch).map_err(at_line);
        };
        let source = self.advance_bookmark(commit_ts);
        if self.load.is_some() {
            let ack = self.publish(batch, author, source, message).map_err(at_line)?;
            return self.count(commit_ts, ack).map_err(at_line);
        }
        message.iter().for_each(|text| _ = batch.message(text));
        batch.author(author.clone()).until_visible(self.until_visible);
        source.iter().for_each(|source| _ = batch.source(source.clone()));
        if !has_ranges {
            // A failure to start comes back in its turn, after the answers before it.
            let is_chained = std::mem::replace(&mut self.is_chained, true);
            let _ = self.pipeline.push((line, commit_ts), |to| match is_chained {
                true => to.start_chained(&batch),
                false => to.start_write(&batch),
            });
            return Ok(());
        }
        // What a range delete must spare may be more than a batch can hold.
        self.take_answers(true)?;
        let ack = match self.pipeline.collection().write(&batch) {
            Err(error) if error.code() == ErrorCode::LimitExceeded => {
                self.publish(batch, author, source, message)
            }
            answer => answer,
        };
        ack.and_then(|ack| self.count(commit_ts, ack)).map_err(at_line)
    }

    /// A snapshot deletes nothing, so only a stream's first may be taken, or a repeat of that.
    fn check_seed(&mut self, chunk: &CommitChunk) -> Result<()> {
        let through = self.bookmark.as_ref().and_then(|it| it.1).filter(|_| chunk.is_snapshot);
        match through.map(|through| chunk.author.clock.cmp(&through)) {
            Some(Ordering::Greater) => return Err(second_seed()),
            Some(Ordering::Less) => self.old_seed = Some(chunk.author.clock),
            Some(Ordering::Equal) | None => {}
        }
        Ok(())
    }

    /// Moves the bookmark, unless it has passed the commit.
    fn advance_bookmark(&mut self, commit_ts: Timestamp) -> Option<Source> {
        let (stream, last) = self.bookmark.as_mut().filter(|(_, last)| Some(commit_ts) > *last)?;
        let follows = last.replace(commit_ts).map_or(Follows::Nothing, |it| Follows::Seq(it.0));
        Some(Source::new(&*stream, 0, 0, commit_ts.0).follows(follows))
    }

    fn stage(&mut self, chunk: Batch) -> Result<()> {
        match &mut self.load {
            Some(load) => load.add(chunk),
            None => self.load.insert(self.pipeline.collection().begin_load()?).add(chunk),
        }
    }

    fn publish(
        &mut self,
        last: Batch,
        author: Author,
        source: Option<Source>,
        message: Option<String>,
    ) -> Result<Ack> {
        self.stage(last)?;
        let load = self.load.as_mut().expect("it has a chunk");
        message.into_iter().for_each(|text| load.message(text));
        let ack = load.publish_copy(author, source)?;
        (self.load, self.is_chained) = (None, false);
        Ok(ack)
    }

    fn take_answers(&mut self, waits: bool) -> Result<(), (u64, Error)> {
        while let Some(((line, commit_ts), answer)) = self.pipeline.pop_due(waits) {
            answer.and_then(|ack| self.count(commit_ts, ack)).map_err(|error| (line, error))?;
        }
        Ok(())
    }

    fn count(&mut self, copied: Timestamp, ack: Ack) -> Result<()> {
        if self.old_seed.take_if(|it| *it == copied).is_some() && !ack.duplicate {
            return Err(second_seed());
        }
        let summary = &mut self.summary;
        summary.commit_ts = ack.commit_ts.max(summary.commit_ts);
        summary.through = summary.through.max(Some(copied));
        match ack.duplicate {
            true => *summary.duplicates.get_or_insert(0) += 1,
            false => summary.imported += 1,
        }
        Ok(())
    }
}

fn second_seed() -> Error {
    ErrorCode::OutOfOrder.with(
        "this --stream has copied other commits, and a snapshot would keep documents that its \
         source no longer has: go on with `changes --after`, or drop this collection, create it \
         again and seed it",
    )
}
