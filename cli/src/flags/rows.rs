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
    /// Order the rows by a declared field, with NULL last
    #[arg(long, value_name = "FIELD[:desc]")]
    sort: Option<String>,

    /// Count the values of a declared field over all matching rows; repeats
    #[arg(long, value_name = "FIELD")]
    facet: Vec<String>,

    /// The most values in each facet, up to 10,000
    #[arg(long, value_name = "N", default_value_t = 100)]
    facet_limit: usize,

    /// Go on after the page that gave this token, at its snapshot; repeat that page's flags
    #[arg(long = "continue", value_name = "TOKEN", allow_hyphen_values = true)]
    continuation: Option<String>,
}

impl Paging {
    pub fn json(&self) -> PagingJson {
        let Self { sort, facet, facet_limit, continuation } = self.clone();
        PagingJson { sort, facet: Names::Many(facet), facet_limit: Some(facet_limit), continuation }
    }

    pub fn apply(&self, scan: Scan) -> Result<Scan> {
        self.json().apply(scan)
    }
}
