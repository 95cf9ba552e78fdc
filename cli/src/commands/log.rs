//! `esker log`.

use clap::Args;
use esker_client::{LogEntry, LogQuery, Moment, limits::MAX_PAGE_ROWS};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Target, moment},
    output::{Show, text},
};

/// List the commits of a collection, newest first, with who made each and why
///
/// It reaches back as far as the retention. Erasures are listed however old they are.
#[derive(Args)]
pub struct Log {
    #[command(flatten)]
    target: Target,
    /// Only commits at or after T
    #[arg(long, value_name = "T", value_parser = moment)]
    from: Option<Moment>,
    /// Only commits at or before T
    #[arg(long, value_name = "T", value_parser = moment)]
    to: Option<Moment>,
    /// Only the audit records of `esker erase`
    #[arg(long)]
    erasures: bool,
    /// The most commits to list [default: all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

impl Log {
    pub fn run(self, context: Context) -> Outcome {
        let (mut collection, mut query) =
            (context.collection(&self.target.name)?, LogQuery::default());
        (query.from, query.to, query.erasures) = (self.from, self.to, self.erasures);
        let mut left = self.limit.unwrap_or(usize::MAX);
        while left > 0 {
            query.limit = left.min(MAX_PAGE_ROWS / 10);
            let page = collection.log(&query)?;
            page.commits.iter().try_for_each(|commit| context.output.print(commit))?;
            left = if page.continuation.is_some() { left - page.commits.len() } else { 0 };
            query.continuation = page.continuation;
        }
        Ok(())
    }
}

impl Show for LogEntry {
    fn show(&self) -> String {
        let time = self.time.map(|at| format!("{}  ", text::time(at))).unwrap_or_default();
        let deed = match self.erased {
            Some(keys) => format!("erased {}", text::plural(keys, "key")),
            None => format!("{} put, {} deleted", self.puts, self.deletes),
        };
        format!("{time}{}  {deed}{}", self.commit_ts, text::attribution(&self.attribution))
    }
}
