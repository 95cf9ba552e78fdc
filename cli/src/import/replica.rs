//! `import --format changes`: copies commits, each with its author, in order and with no gap.
//!
//! A commit that fits a batch is sent as one, with many in flight. A larger one is staged as a bulk
//! load, so that none of it shows until all of it has come.

use esker_client::{
    Ack, Author, Batch, CollectionStatus, Error, ErrorCode, Follows, Result, Source as Place,
    Timestamp,
    blocking::{Collection, Load},
};

use super::{
    Notes, Stored,
    commits::{self, Piece},
};
use crate::{
    failure::{Details, Failure},
    input::{Entry, Feed, Source},
    output::text,
    pipeline::Pipeline,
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
    stored: Stored,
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
            stored: Stored { commit_ts: status.safe_ts, through, ..Stored::default() },
        }
    }

    pub fn copy(mut self, source: Source, notes: &Notes) -> Result<Stored, Failure> {
        let (name, progress) = (source.name.clone(), notes.bar.clone());
        let feed = Feed::spawn(source.length.is_none(), move |outlet| {
            let text = source.text(&progress, None).map_err(|error| (1, error))?;
            commits::split(text, &mut |line, piece| {
                outlet.push(line, Ok(""), piece.bytes, |_| Ok(piece))
            })
        });
        let outcome = self.send_all(&feed, notes);
        notes.bar.finish_and_clear();
        // The daemon drops a load that is left idle, so a failure to abort needs no report.
        let _ = self.load.take().map(Load::abort);
        let Err((line, error)) = outcome else { return Ok(self.stored) };
        let copied = text::plural(self.stored.imported, "commit");
        let message =
            format!("{name}, line {line}: {}; copied {copied} before it", error.message());
        let stored = Stored { line: Some(line), ..self.stored };
        Err(Failure::Detailed(error.code().with(message), Box::new(Details::Stored(stored))))
    }

    fn send_all(&mut self, feed: &Feed<Piece>, notes: &Notes) -> Result<(), (u64, Error)> {
        while let Some(entries) = feed.take() {
            for Entry { line, parsed, .. } in entries {
                match parsed {
                    Ok(piece) => self.send(line, piece)?,
                    Err(error) => return self.take_answers(true).and(Err((line, error))),
                }
                self.take_answers(false)?;
            }
            self.take_answers(feed.is_dry())?;
            notes
                .bar
                .set_message(format!("({} copied)", text::plural(self.stored.imported, "commit")));
        }
        self.take_answers(true)
    }

    fn send(&mut self, line: u64, piece: Piece) -> Result<(), (u64, Error)> {
        let (Piece { mut batch, author, has_ranges, ends, .. }, at_line) = (piece, |it| (line, it));
        let Some(commit_ts) = ends else {
            if author.origin == self.origin {
                return Ok(());
            }
            self.take_answers(true)?;
            return self.stage(batch).map_err(at_line);
        };
        let place = self.place(commit_ts);
        if self.load.is_some() {
            let ack = self.publish(batch, author, place).map_err(at_line)?;
            self.count(commit_ts, ack);
            return Ok(());
        }
        batch.author(author.clone()).until_visible(self.until_visible);
        place.iter().for_each(|place| _ = batch.source(place.clone()));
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
                self.publish(batch, author, place)
            }
            answer => answer,
        };
        self.count(commit_ts, ack.map_err(at_line)?);
        Ok(())
    }

    /// Moves the bookmark, unless it has passed the commit.
    fn place(&mut self, commit_ts: Timestamp) -> Option<Place> {
        let (stream, last) = self.bookmark.as_mut().filter(|(_, last)| Some(commit_ts) > *last)?;
        let follows = last.replace(commit_ts).map_or(Follows::Nothing, |it| Follows::Seq(it.0));
        Some(Place::new(&*stream, 0, 0, commit_ts.0).follows(follows))
    }

    fn stage(&mut self, chunk: Batch) -> Result<()> {
        match &mut self.load {
            Some(load) => load.add(chunk),
            None => self.load.insert(self.pipeline.collection().begin_load()?).add(chunk),
        }
    }

    fn publish(&mut self, last: Batch, author: Author, place: Option<Place>) -> Result<Ack> {
        self.stage(last)?;
        let ack = self.load.as_mut().expect("it has a chunk").publish_copy(author, place)?;
        (self.load, self.is_chained) = (None, false);
        Ok(ack)
    }

    fn take_answers(&mut self, waits: bool) -> Result<(), (u64, Error)> {
        while let Some(((line, commit_ts), answer)) = self.pipeline.pop_due(waits) {
            self.count(commit_ts, answer.map_err(|error| (line, error))?);
        }
        Ok(())
    }

    fn count(&mut self, copied: Timestamp, ack: Ack) {
        let stored = &mut self.stored;
        stored.commit_ts = ack.commit_ts.max(stored.commit_ts);
        stored.through = stored.through.max(Some(copied));
        match ack.duplicate {
            true => *stored.duplicates.get_or_insert(0) += 1,
            false => stored.imported += 1,
        }
    }
}
