//! `esker diff`.

use clap::Args;
use esker_client::{DiffQuery, Difference, Moment, Read, Timestamp};
use serde::Serialize;

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Keys, Target, moment},
    json::Key,
    output::{Show, difference, text},
};

/// List the keys whose bodies or vectors differ between two snapshots, in key order
///
/// The snapshots and the counts go to standard error.
#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    target: Target,

    /// A commit's timestamp, pin:NAME, an RFC 3339 time, or '10m ago'
    #[arg(value_name = "T1", value_parser = moment)]
    from: Moment,

    /// The same [default: the present]
    #[arg(value_name = "T2", value_parser = moment)]
    to: Option<Moment>,

    /// Show what differs within each body too
    #[arg(long)]
    bodies: bool,

    #[command(flatten)]
    keys: Keys,
}

impl Diff {
    pub fn run(self, context: Context) -> Outcome {
        let mut collection = context.collection(&self.target.name)?;
        // The later comes first, so that whatever is kept for the earlier has both.
        let to = collection.hold(self.to.map_or_else(Read::latest, Read::as_of))?;
        let from = collection.hold(Read::as_of(self.from))?;
        let (mut query, mut totals) = (DiffQuery::new(from, to), Totals::default());
        query.range = self.keys.range();
        loop {
            let page = collection.diff(&query)?;
            (totals.from, totals.to) = (page.from, page.to);
            for Difference { key, from, to } in &page.differences {
                let (change, total) = match (from, to) {
                    (None, _) => (Change::Added, &mut totals.added),
                    (_, None) => (Change::Removed, &mut totals.removed),
                    _ => (Change::Changed, &mut totals.changed),
                };
                *total += 1;
                let mut diff = None;
                if self.bodies {
                    let mut body =
                        |at| collection.get_at(key, Read::as_of(at)).map(|it| Some(it?.body));
                    diff = Some(difference::lines(
                        body(page.from)?.as_deref(),
                        body(page.to)?.as_deref(),
                    ));
                }
                let (from, to) = (*from, *to);
                context.output.print(&KeyJson {
                    key: Key::of(key),
                    change,
                    from,
                    to,
                    diff,
                    bytes: key,
                })?;
            }
            query.continuation = page.continuation;
            if query.continuation.is_none() {
                context.output.remark(&totals);
                return Ok(());
            }
        }
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Added,
    Removed,
    Changed,
}

#[derive(Serialize)]
struct KeyJson<'a> {
    key: Key,
    change: Change,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<Vec<String>>,
    #[serde(skip)]
    bytes: &'a [u8],
}

impl Show for KeyJson<'_> {
    fn show(&self) -> String {
        let sign = ['+', '-', '~'][self.change as usize];
        let mut shown = difference::show(&format!("{sign} {}", text::printable(self.bytes)));
        shown
            .extend(self.diff.iter().flatten().map(|it| format!("\n    {}", difference::show(it))));
        shown
    }
}

#[derive(Default, Serialize)]
struct Totals {
    from: Timestamp,
    to: Timestamp,
    added: u64,
    removed: u64,
    changed: u64,
}

impl Show for Totals {
    fn show(&self) -> String {
        let Self { added, removed, changed, .. } = self;
        let (from, to) = (text::time(self.from), text::time(self.to));
        format!("{added} added, {removed} removed and {changed} changed from {from} to {to}")
    }
}
