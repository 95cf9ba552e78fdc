//! What a read shows of each row, and how a page of rows is ordered and summed up.

use clap::Args;
use esker_client::{Read, Result, Scan};
use esker_json::{Names, PagingJson, ProjectionJson};

#[derive(Args)]
pub struct Projection {
    /// Show only these members of each body; dots lead into nested objects
    #[arg(long, value_name = "F,G", value_delimiter = ',')]
    select: Vec<String>,

    /// Show each row's vector too
    #[arg(long)]
    with_vector: bool,

    /// Show the whole state of each counter and set, which a "join" in `esker write` takes
    #[arg(long)]
    with_state: bool,
}

impl Projection {
    pub fn json(&self) -> ProjectionJson {
        let Self { with_vector, with_state, .. } = *self;
        ProjectionJson { select: Names::Many(self.select.clone()), with_vector, with_state }
    }

    pub fn apply(&self, read: Read) -> Read {
        self.json().apply(read)
    }
}

#[derive(Args, Clone)]
pub struct Paging {
    /// Order the rows by a field, with NULL last, or by _score, _key or 'distance(FIELD, LAT, LON)'; repeats
    #[arg(long, value_name = "FIELD[:desc]")]
    sort: Vec<String>,
    /// Count the values of a field over all matching rows; FIELD:..10,10.. counts ranges, FIELD:month periods, and FIELD:unfiltered ignores the field's own filter; repeats
    #[arg(long, value_name = "FIELD")]
    facet: Vec<String>,
    /// Give the count, min, max, sum and mean of a field over all matching rows; repeats
    #[arg(long, value_name = "FIELD")]
    stats: Vec<String>,
    /// Count all matching rows
    #[arg(long)]
    total: bool,
    /// Pass over the first rows
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,
    /// Give the first rows of each value of a field; --limit and --offset then count values
    #[arg(long, value_name = "FIELD")]
    group_by: Option<String>,
    /// The most rows of each value [default: 1]
    #[arg(long, value_name = "N", requires = "group_by")]
    group_size: Option<usize>,
    /// The most values in each facet, up to 10,000
    #[arg(long, value_name = "N", default_value_t = 100)]
    facet_limit: usize,

    /// Go on after the page that gave this token, at its snapshot; repeat that page's flags
    #[arg(long = "continue", value_name = "TOKEN", allow_hyphen_values = true)]
    continuation: Option<String>,
}

impl Paging {
    pub fn json(&self) -> PagingJson {
        let Self {
            sort,
            facet,
            stats,
            total,
            offset,
            group_by,
            group_size,
            facet_limit,
            continuation,
        } = self.clone();
        let [sort, facet, stats] = [sort, facet, stats].map(Names::Many);
        PagingJson {
            sort,
            facet,
            stats,
            total,
            offset,
            group_by,
            group_size,
            facet_limit: Some(facet_limit),
            continuation,
        }
    }

    pub fn apply(&self, scan: Scan) -> Result<Scan> {
        self.json().apply(scan)
    }
}
