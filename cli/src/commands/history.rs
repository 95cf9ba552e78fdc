//! `esker history`.

use bytesize::ByteSize;
use clap::Args;
use esker_client::{HistoryQuery, HistorySource, Moment, limits::MAX_BODY_BYTES};
use esker_json::{HistoryJson, RowFormat, parse_token};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Bytes, SnapshotFlags, Target, moment},
};

/// List the revisions of one key, oldest first
///
/// A history view answers if the collection has one. Otherwise the collection does, as far back as
/// its retention reaches. Bodies are shown as its --history-mode allows.
#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct History {
    #[command(flatten)]
    target: Target,

    /// It need not exist any more
    key: Bytes,

    /// Only revisions at or after T
    #[arg(long, value_name = "T", value_parser = moment)]
    from: Option<Moment>,

    /// Only revisions at or before T
    #[arg(long, value_name = "T", value_parser = moment)]
    to: Option<Moment>,

    /// Show what each revision changed in the one before it
    #[arg(long)]
    diff: bool,

    /// Cut bodies and deltas to this size, up to 16MiB [default: 4KiB, and with --diff 16MiB]
    #[arg(long, value_name = "SIZE")]
    preview: Option<ByteSize>,

    /// The most revisions in the page, up to 10,000; a page also ends at about 4 MiB
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,

    /// Go on after the page that gave this token
    #[arg(long = "continue", value_name = "TOKEN", allow_hyphen_values = true)]
    continuation: Option<String>,

    #[command(flatten)]
    snapshot: SnapshotFlags,
}

impl History {
    pub fn run(self, context: Context) -> Outcome {
        let mut query = HistoryQuery::new(self.key.0);
        (query.from, query.to, query.limit) = (self.from, self.to, self.limit);
        query.continuation = self.continuation.as_deref().map(parse_token).transpose()?;
        let preview = self.preview.map(|size| size.0 as usize);
        query.preview_bytes =
            preview.or(self.diff.then_some(MAX_BODY_BYTES)).unwrap_or(query.preview_bytes);

        let context = context.with_timeout(self.snapshot.timeout);
        let mut collection = context.collection(&self.target.name)?;
        let page = collection.history(&query, self.snapshot.read())?;
        let format = match page.source {
            HistorySource::None => RowFormat::default(),
            _ => RowFormat::of(&collection.status()?),
        };
        let json = HistoryJson::new(&page, format);
        context.output.print(&if self.diff { json.with_differences() } else { json })
    }
}
