//! What to read, and at which snapshot.

use esker_model::{
    Consistency, Filter, KeyRange, Moment, ReadOptions, Sort, SparseVector, TextQuery, VectorQuery,
};
use esker_proto::Command;

/// Chooses the snapshot of a read, and what it shows of each row.
///
/// ```
/// # use esker_client::{Consistency, Moment, Read, Timestamp};
/// # let my_last_write = Timestamp(70);
/// let at_release = Read::as_of(Moment::Pin("release".into()));
/// let fresh_enough = Read::latest().consistency(Consistency::BestEffort).at_least(my_last_write);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Read(pub(crate) ReadOptions);

impl Read {
    /// Sees every write that was acknowledged before the read arrived.
    pub fn latest() -> Self {
        Self::default()
    }

    /// Runs at exactly this snapshot.
    pub fn as_of(moment: impl Into<Moment>) -> Self {
        Self(ReadOptions::as_of(moment))
    }

    /// Waits, if need be, for this snapshot or a later one.
    pub fn at_least(mut self, moment: impl Into<Moment>) -> Self {
        self.0.at_least = Some(moment.into());
        self
    }

    pub fn consistency(mut self, consistency: Consistency) -> Self {
        self.0.consistency = consistency;
        self
    }

    /// Whether rows come with their vectors.
    pub fn with_vector(mut self, with_vector: bool) -> Self {
        self.0.with_vector = with_vector;
        self
    }

    /// Whether a CRDT key comes with its whole state, which another cluster can resync from.
    pub fn with_state(mut self, with_state: bool) -> Self {
        self.0.with_state = with_state;
        self
    }

    /// Cuts each body, which must be a JSON object, down to these members. Dots lead inward.
    pub fn select(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.select = paths.into_iter().map(Into::into).collect();
        self
    }

    /// For a later page, whose token alone names the snapshot: a pin might be moved or dropped.
    pub(crate) fn continued(self) -> Self {
        Self(ReadOptions { as_of: None, at_least: None, ..self.0 })
    }

    pub(crate) fn count(self, range: KeyRange, filter: Option<Filter>) -> Command<'static> {
        Command::Count { range, filter, read: self.0 }
    }

    pub(crate) fn get<'a>(self, keys: impl IntoIterator<Item = &'a [u8]>) -> Command<'a> {
        Command::Get { keys: keys.into_iter().collect(), read: self.0 }
    }
}

/// Which rows to scan, in which order, and how many to a page.
///
/// ```
/// # use esker_client::{Filter, Scan};
/// let last_ten = Scan::prefix("order/").reverse(true).limit(10);
/// let dearest = Scan::all().filter(Filter::new("city = :c").bind("c", "Oslo")).sort_descending("price");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Scan(Box<esker_model::Scan>);

/// Rows ranked by text, by a vector, or by both, fused by reciprocal rank. Best first, and 10 to a
/// page unless told otherwise.
///
/// ```
/// # use esker_client::Search;
/// let hybrid = Search::new().text("desert planet").vector([0.6, 0.8]).filter("year < 1970");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Search {
    scan: Scan,
    text: TextQuery,
    vector: VectorQuery,
}

/// The methods that a scan and a search share.
macro_rules! page_methods {
    ($($path:tt).*) => {
        /// Only the rows for which `filter` is true.
        pub fn filter(mut self, filter: impl Into<Filter>) -> Self {
            self.$($path).*.filter = Some(filter.into());
            self
        }

        /// Orders the rows by a declared field, with NULL last and equal values in key order. With
        /// a vector, it orders each page of nearest rows.
        pub fn sort(mut self, field: impl Into<String>) -> Self {
            self.$($path).*.sort = Some(Sort { field: field.into(), descending: false });
            self
        }

        /// As [`sort`](Self::sort), with the highest values first.
        pub fn sort_descending(mut self, field: impl Into<String>) -> Self {
            self.$($path).*.sort = Some(Sort { field: field.into(), descending: true });
            self
        }

        /// Counts the values of a declared field over all matching rows, on this page or not.
        pub fn facet(mut self, field: impl Into<String>) -> Self {
            self.$($path).*.facets.push(field.into());
            self
        }

        /// The most values in each facet, up to 10,000. The default is 100.
        pub fn facet_limit(mut self, values: usize) -> Self {
            self.$($path).*.facet_limit = values;
            self
        }

        /// The most rows in a page, from 1 to 10,000. A page also ends at about 4 MiB.
        pub fn limit(mut self, rows: usize) -> Self {
            self.$($path).*.limit = rows;
            self
        }

        /// Goes on, at the same snapshot, after the page that gave this token. That page must have
        /// asked for the same rows in the same order.
        pub fn continuation(mut self, token: impl Into<Vec<u8>>) -> Self {
            self.$($path).*.continuation = Some(token.into());
            self
        }
    };
}

impl Scan {
    /// Every row, 100 to a page.
    pub fn all() -> Self {
        Self::default()
    }

    pub fn prefix(prefix: impl Into<Vec<u8>>) -> Self {
        Self::range(KeyRange::prefix(prefix))
    }

    pub fn range(range: KeyRange) -> Self {
        Self(Box::new(esker_model::Scan { range, ..Default::default() }))
    }

    /// Whether to go from the highest key down.
    pub fn reverse(mut self, reverse: bool) -> Self {
        self.0.reverse = reverse;
        self
    }

    page_methods!(0);

    pub(crate) fn command(self, read: Read) -> Command<'static> {
        Command::Scan { scan: self.0, read: read.0 }
    }
}

impl Default for Search {
    fn default() -> Self {
        Self {
            scan: Scan::all().limit(10),
            text: TextQuery::default(),
            vector: VectorQuery::default(),
        }
    }
}

impl Search {
    /// With neither text nor a vector, it gives rows in key order and without scores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ranks by BM25.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.scan.0.text = Some(TextQuery { text: text.into(), ..TextQuery::default() });
        self
    }

    /// The field that the text is looked for in. Needed if there are several text fields.
    pub fn text_field(mut self, field: impl Into<String>) -> Self {
        self.text.field = Some(field.into());
        self
    }

    /// Whether a row must have every term of the text, rather than any.
    pub fn all_terms(mut self, all_terms: bool) -> Self {
        self.text.all_terms = all_terms;
        self
    }

    /// Ranks by the collection's metric.
    pub fn vector(mut self, vector: impl Into<Vec<f32>>) -> Self {
        self.scan.0.vector = Some(VectorQuery { vector: vector.into(), ..VectorQuery::default() });
        self
    }

    /// Ranks by the dot product with a sparse vector, exactly.
    pub fn sparse_vector(mut self, vector: SparseVector) -> Self {
        self.scan.0.vector = Some(VectorQuery { sparse: Some(vector), ..VectorQuery::default() });
        self
    }

    /// The name of the vector to rank by. Needed if there are several, and none is the unnamed one.
    pub fn using(mut self, name: impl Into<String>) -> Self {
        self.vector.using = Some(name.into());
        self
    }

    /// Whether to score every vector, so that no neighbour is missed.
    pub fn exact(mut self, exact: bool) -> Self {
        self.vector.exact = exact;
        self
    }

    /// How hard an approximate search looks, from 1 to 1,000. The default is 10.
    pub fn effort(mut self, effort: u32) -> Self {
        self.vector.effort = Some(effort);
        self
    }

    /// Only these keys.
    pub fn range(mut self, range: KeyRange) -> Self {
        self.scan.0.range = range;
        self
    }

    page_methods!(scan.0);
}

impl From<Search> for Scan {
    fn from(Search { mut scan, text, vector }: Search) -> Self {
        scan.0.text = scan.0.text.take().map(|it| TextQuery { text: it.text, ..text });
        scan.0.vector = scan.0.vector.take().map(|it| VectorQuery {
            vector: it.vector,
            sparse: it.sparse,
            ..vector
        });
        scan
    }
}
