//! `import --format changes`: copies commits, each with its author, in order and with no gap.

use esker_client::{
    Ack, CollectionStatus, Error, Follows, Source as Place, Timestamp, blocking::Collection,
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
    /// Labelled by their lines, and by the commits that they end.
    pipeline: Pipeline<(u64, Option<Timestamp>), Ack>,
    /// With `--stream`: the last commit that is stored or has been sent. It is only a bookmark, since
    /// authors settle what is a repeat.
    bookmark: Option<(String, Option<Timestamp>)>,
    until_visible: bool,
    /// Whether a piece of the commit whose answers are coming has changed something.
    has_news: bool,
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
            has_news: false,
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
        let Err((line, error)) = outcome else { return Ok(self.stored) };
        let copied = text::plural(self.stored.imported, "commit");
        let message =
            format!("{name}, line {line}: {}; copied {copied} before it", error.message());
        let stored = Stored { line: Some(line), ..self.stored };
        Err(Failure::Detailed(error.code().with(message), Box::new(Details::Stored(stored))))
    }

    fn send_all(&mut self, feed: &Feed<Piece>, notes: &Notes) -> Result<(), (u64, Error)> {
        let mut split_line = None;
        while let Some(entries) = feed.take() {
            for Entry { line, parsed, .. } in entries {
                match parsed {
                    Ok(piece) => {
                        if piece.ends.is_none() && split_line.replace(line) != Some(line) {
                            notes.note(format!(
                                "line {line} is too large for one commit, and appears in several"
                            ));
                        }
                        self.send(line, piece)
                    }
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

    fn send(&mut self, line: u64, Piece { mut batch, ends, .. }: Piece) {
        if let (Some((stream, last)), Some(commit_ts)) = (&mut self.bookmark, ends)
            && ends > *last
        {
            let follows = last.replace(commit_ts).map_or(Follows::Nothing, |it| Follows::Seq(it.0));
            batch.source(Place::new(&*stream, 0, 0, commit_ts.0).follows(follows));
        }
        batch.until_visible(self.until_visible);
        // A failure to start comes back in its turn, after the answers before it.
        let _ = self.pipeline.push((line, ends), |to| to.start_chained(&batch));
    }

    fn take_answers(&mut self, waits: bool) -> Result<(), (u64, Error)> {
        while let Some(((line, ends), answer)) = self.pipeline.pop_due(waits) {
            let (ack, stored) = (answer.map_err(|error| (line, error))?, &mut self.stored);
            stored.commit_ts = ack.commit_ts.max(stored.commit_ts);
            self.has_news |= !ack.duplicate;
            if ends.is_some() {
                stored.through = ends.max(stored.through);
                match std::mem::take(&mut self.has_news) {
                    true => stored.imported += 1,
                    false => *stored.duplicates.get_or_insert(0) += 1,
                }
            }
        }
        Ok(())
    }
}
