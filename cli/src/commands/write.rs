//! `esker write`: a batch a line in, an answer a line out.

use std::path::Path;

use clap::Args;
use esker_client::{Ack, Error, ErrorCode, Result, Source, blocking::Collection};
use esker_import::{Entry, Input, Pipeline, Predecessors, ReadAhead};
use esker_json::{AckJson, BatchLine, ErrorJson, LineJson, parse_batch};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Message, Target, Visibility, WriteTimeout},
    output::Output,
};

const BATCHES_IN_FLIGHT: usize = 256;

const EXAMPLE: &str = r#"Lines look like these:
  {"ops":[{"put":"a","value":{"n":1},"vector":[1,0],"ttl":"5s"},{"delete":"b","if_version":"70"}]}
  {"ops":[{"patch":"c","value":{"n":2}},{"delete_range":["d","f"]},{"delete_where":"n < 0"}]}
  {"ops":[{"increment":"visits","by":2},{"add":"tags","members":["x"]}],"source":{"seq":12}}
  {"ops":[],"commit_ts":"70","source":{"stream":"s","partition":1,"epoch":1,"seq":12},"more":false}

A put has a body as "value" (JSON), "text" or "base64". A batch with a "source" is stored once however
often it is sent, and not before the one that precedes it. "commit_ts" is for a source clock."#;

/// Commit atomic batches, one for each line of standard input
///
/// Batches commit in order, many in flight together. Each gets one line of output, in order: its
/// acknowledgement or its error. The exit status is 1 if any failed.
#[derive(Args)]
#[command(after_help = EXAMPLE)]
pub struct Write {
    #[command(flatten)]
    target: Target,

    /// Commit nothing after a batch that fails
    #[arg(long)]
    stop_on_error: bool,
    #[command(flatten)]
    reason: Message,
    #[command(flatten)]
    visibility: Visibility,
    #[command(flatten)]
    wait: WriteTimeout,
}

impl Write {
    pub fn run(self, context: Context) -> Outcome {
        let Self { target, stop_on_error, reason, visibility, wait } = self;
        let context = context.with_timeout(wait.timeout).with_message(reason.message);
        let lines = ReadAhead::of_lines(Input::open(Path::new("-"))?, move |text| {
            let mut line = parse_batch(text)?;
            line.batch
                .iter_mut()
                .for_each(|batch| _ = batch.until_visible(visibility.until_visible));
            Ok(line)
        });
        let collection = context.collection(&target.name)?;
        let mut pipeline = Pipeline::new(collection, BATCHES_IN_FLIGHT);
        let mut answers = Answers {
            output: context.output,
            stop_on_error,
            failed: 0,
            first_error: None,
            predecessors: Predecessors::default(),
        };

        send(&lines, &mut pipeline, &mut answers)?;
        while let Some(answer) = pipeline.pop() {
            answers.print(answer)?;
        }
        answers.finish()
    }
}

/// A batch's line, and its place in its stream.
type Label = (u64, Option<Source>);

/// Returns at the end of the input, or when no more may be sent.
fn send(
    lines: &ReadAhead<BatchLine>,
    pipeline: &mut Pipeline<Label, Ack>,
    answers: &mut Answers,
) -> Outcome {
    while let Some(entries) = lines.take() {
        let last = entries.len() - 1;
        for (index, Entry { line, parsed, .. }) in entries.into_iter().enumerate() {
            let start = match answers.stop_on_error {
                true => Collection::start_chained,
                false => Collection::start_write,
            };
            let source = parsed.as_ref().ok().and_then(|it| it.source.clone());
            let start = |to: &mut Collection| {
                let BatchLine { source, batch } = parsed?;
                let source = source.map(|it| answers.predecessors.name(it, to)).transpose()?;
                let mut batch = batch?;
                source.into_iter().for_each(|source| _ = batch.source(source));
                start(to, &batch)
            };
            match pipeline.push((line, source), start) {
                Err(ErrorCode::Unavailable | ErrorCode::Timeout) => return Ok(()),
                Err(_) if answers.stop_on_error => return Ok(()),
                _ => {}
            }
            while let Some(answer) = pipeline.pop_due(index == last && lines.is_dry()) {
                answers.print(answer)?;
            }
            if answers.has_stopped() {
                return Ok(());
            }
        }
    }
    Ok(())
}

struct Answers {
    output: Output,
    stop_on_error: bool,
    failed: u64,
    first_error: Option<Error>,
    predecessors: Predecessors,
}

impl Answers {
    fn has_stopped(&self) -> bool {
        self.stop_on_error && self.failed > 0
    }

    fn print(&mut self, ((line, source), answer): (Label, Result<Ack>)) -> Outcome {
        if let Some(source) = source {
            self.predecessors.note_answer(&source, answer.as_ref().err().map(Error::code));
        }
        let error = match answer {
            Ok(ack) => return self.output.print(&AckJson::from(ack)),
            Err(error) => error.context(format_args!("line {line}")),
        };
        // How many batches were in flight behind the failure is chance, so they are left out,
        // unless they may have committed.
        if self.has_stopped()
            && !matches!(error.code(), ErrorCode::OutcomeUnknown | ErrorCode::NotYetVisible)
        {
            return Ok(());
        }
        self.output.print(&ErrorJson::with(&error, LineJson { line }))?;
        self.failed += 1;
        self.first_error.get_or_insert(error);
        Ok(())
    }

    fn finish(self) -> Outcome {
        match self.first_error {
            None => Ok(()),
            // The terminal has shown each already.
            Some(error) if !self.output.is_json() => {
                let batches = if self.failed == 1 { "batch" } else { "batches" };
                Err(error.code().with(format!("{} {batches} failed", self.failed)).into())
            }
            Some(error) if self.failed == 1 => Err(error.into()),
            Some(error) => {
                Err(error.context(format_args!("{} batches failed; the first", self.failed)).into())
            }
        }
    }
}
