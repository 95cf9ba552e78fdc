//! Standard output and standard error: text for a person, or JSON lines for a program.

pub mod changes;
mod details;
pub mod file;
mod grid;
mod history;
pub mod import;
mod replies;
mod rows;
pub mod sync;
pub mod text;

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
    time::Duration,
};

use esker_client::Error;
use esker_json::ErrorJson;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::failure::{Failure, Outcome};

/// Something that a command prints. Its JSON is its serialised form.
pub trait Show: Serialize {
    /// For a terminal. Whatever a user stored must have gone through [`text::printable`].
    fn show(&self) -> String;
}

#[derive(Clone, Copy)]
pub struct Output {
    json_was_asked: bool,
    is_terminal: bool,
}

impl Output {
    pub fn new(json_was_asked: bool) -> Self {
        Self { json_was_asked, is_terminal: io::stdout().is_terminal() }
    }

    pub fn is_json(self) -> bool {
        self.json_was_asked || !self.is_terminal
    }

    pub fn is_terminal(self) -> bool {
        self.is_terminal
    }

    pub fn print(self, item: &impl Show) -> Outcome {
        print_bytes(&self.line(item))
    }

    /// One table, or one JSON object an item.
    pub fn print_list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        header: [&str; N],
        cells: impl Fn(&T) -> [String; N],
    ) -> Outcome {
        if self.is_json() {
            print_json_lines(items)
        } else {
            print_bytes(text::table(header, items.iter().map(cells)).as_bytes())
        }
    }

    /// Prints on standard error. If that fails there is nowhere left to say so.
    pub fn remark(self, item: &impl Show) {
        let _ = io::stderr().write_all(&self.line(item));
    }

    pub fn report(self, failure: Failure) -> ExitCode {
        /// What a shell reports of a program that SIGPIPE ended.
        const BROKEN_PIPE: u8 = 141;
        let (error, details, status) = match &failure {
            Failure::Error(error) => (error, None, 1),
            Failure::Detailed(error, details) => (error, Some(details), 1),
            Failure::Usage(error) => (error, None, 2),
            Failure::OutputClosed => return BROKEN_PIPE.into(),
        };
        self.remark(&ErrorJson::with(error, details));
        status.into()
    }

    /// A bar on standard error, if that is a terminal and `--json` was not given. It clears itself
    /// when dropped.
    pub fn progress(self, template: &str) -> ProgressBar {
        if self.json_was_asked || !io::stderr().is_terminal() {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template(template).expect("templates are constants");
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        bar
    }

    fn line(self, item: &impl Show) -> Vec<u8> {
        if self.is_json() {
            json_lines([item])
        } else {
            format!("{}\n", item.show().trim_end_matches('\n')).into_bytes()
        }
    }
}

pub fn print_json_lines(items: impl IntoIterator<Item = impl Serialize>) -> Outcome {
    print_bytes(&json_lines(items))
}

pub fn print_bytes(bytes: &[u8]) -> Outcome {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Error::from(cause).context("standard output").into(),
    })
}

pub fn json_lines(items: impl IntoIterator<Item = impl Serialize>) -> Vec<u8> {
    let mut lines = Vec::new();
    for item in items {
        serde_json::to_writer(&mut lines, &item).expect("output has only string keys");
        lines.push(b'\n');
    }
    lines
}
