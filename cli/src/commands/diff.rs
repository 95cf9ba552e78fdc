//! `esker diff`.

use clap::Args;
use esker_client::{DiffQuery, Moment, Read};
use esker_json::{DiffTotalsJson, DifferenceJson, diff_lines};

use crate::{
    context::Context,
    failure::Outcome,
    flags::{Selection, Target, moment},
    output::{Show, text},
};

/// List the keys whose bodies or vectors differ between two snapshots, in key order
///
/// With --where, a key is listed if its document passes in either snapshot. The snapshots and the
/// counts go to standard error.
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
    selection: Selection,
}

impl Diff {
    pub fn run(self, context: Context) -> Outcome {
        let mut collection = context.collection(&self.target.name)?;
        // The later comes first, so that whatever is kept for the earlier has both.
        let to = collection.hold(self.to.map_or_else(Read::latest, Read::as_of))?;
        let from = collection.hold(Read::as_of(self.from))?;
        let (mut query, mut totals) = (DiffQuery::new(from, to), DiffTotalsJson::default());
        (query.range, query.filter) =
            (self.selection.keys.range(), self.selection.condition.filter());
        loop {
            let page = collection.diff(&query)?;
            (totals.from, totals.to) = (page.from, page.to);
            for difference in &page.differences {
                let mut json = DifferenceJson::new(difference);
                totals.count(json.change);
                if self.bodies {
                    let mut body = |at| {
                        collection.get_at(&difference.key, Read::as_of(at)).map(|it| Some(it?.body))
                    };
                    json.diff =
                        Some(diff_lines(body(page.from)?.as_deref(), body(page.to)?.as_deref()));
                }
                context.output.print(&json)?;
            }
            query.continuation = page.continuation;
            if query.continuation.is_none() {
                context.output.remark(&totals);
                return Ok(());
            }
        }
    }
}

impl Show for DifferenceJson<'_> {
    fn show(&self) -> String {
        let sign = ['+', '-', '~'][self.change as usize];
        let mut shown = text::diff_line(&format!("{sign} {}", text::printable(self.bytes)));
        shown.extend(self.diff.iter().flatten().map(|it| format!("\n    {}", text::diff_line(it))));
        shown
    }
}

impl Show for DiffTotalsJson {
    fn show(&self) -> String {
        let Self { added, removed, changed, .. } = self;
        let (from, to) = (text::time(self.from), text::time(self.to));
        format!("{added} added, {removed} removed and {changed} changed from {from} to {to}")
    }
}
