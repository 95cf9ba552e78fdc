//! What to read, and at which snapshot.

use esker_model::{
    Consistency, Filter, KeyRange, Like, Moment, ReadOptions, Sort, SparseVector, TextQuery,
    Vector, VectorQuery,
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
    /// The settings of all texts, and of all vectors.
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
        /// a vector, it orders each page of nearest rows. A further call breaks ties. It also takes
        /// `_score`, `_key` and `distance(FIELD, LAT, LON)`.
        pub fn sort(mut self, field: impl Into<String>) -> Self {
            self.$($path).*.sort.push(Sort { field: field.into(), descending: false });
            self
        }

        /// As [`sort`](Self::sort), with the highest values first.
        pub fn sort_descending(mut self, field: impl Into<String>) -> Self {
            self.$($path).*.sort.push(Sort { field: field.into(), descending: true });
            self
        }

        /// Counts the values of a declared field over all matching rows, on this page or not.
        /// `price:..10,10..` counts ranges, `added:month` periods, and `brand:unfiltered` ignores
        /// what the filter says of that field.
        pub fn facet(mut self, field: impl Into<String>) -> Self {
            self.$($path).*.facets.push(field.into());
            self
        }

        /// The most values in each facet, up to 10,000. The default is 100.
        pub fn facet_limit(mut self, values: usize) -> Self {
            self.$($path).*.facet_limit = values;
            self
        }

        /// Gives the count, least, greatest, sum and mean of a field over all matching rows.
        pub fn stats(mut self, field: impl Into<String>) -> Self {
            self.$($path).*.options.stats.push(field.into());
            self
        }

        /// Whether to count all matching rows.
        pub fn total(mut self, total: bool) -> Self {
            self.$($path).*.options.total = total;
            self
        }

        /// Passes over the first rows, up to 9,999.
        pub fn offset(mut self, rows: usize) -> Self {
            self.$($path).*.options.offset = rows;
            self
        }

        /// Gives the first `size` rows of each value. The limit and the offset then count values.
        pub fn group_by(mut self, field: impl Into<String>, size: usize) -> Self {
            (self.$($path).*.options.group_by, self.$($path).*.options.group_size) = (Some(field.into()), Some(size));
            self
        }

        /// The most rows in a page, up to 10,000, and 0 for aggregates alone. A page also ends at about 4 MiB.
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

    /// Ranks by BM25. Each call adds a ranking, and all are fused.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.scan.0.texts.push(TextQuery { text: text.into(), ..TextQuery::default() });
        self
    }

    /// Adds a field to look in, as `title` or `title^3`. By default it is all text fields.
    pub fn text_field(mut self, field: impl Into<String>) -> Self {
        self.text.fields.push(field.into());
        self
    }

    /// Whether a row must have every term of the text, rather than any.
    pub fn all_terms(mut self, all_terms: bool) -> Self {
        self.text.all_terms = all_terms;
        self
    }

    /// Ranks by the collection's metric.
    pub fn vector(mut self, vector: impl Into<Vec<f32>>) -> Self {
        self.scan.0.vectors.push(VectorQuery { vector: vector.into(), ..VectorQuery::default() });
        self
    }

    /// Ranks by the dot product with a sparse vector, exactly.
    pub fn sparse_vector(mut self, vector: SparseVector) -> Self {
        self.scan.0.vectors.push(VectorQuery { sparse: Some(vector), ..VectorQuery::default() });
        self
    }

    /// Ranks by the vector that the collection's embedder makes of this text.
    pub fn similar(mut self, text: impl Into<String>) -> Self {
        self.scan
            .0
            .vectors
            .push(VectorQuery { similar: Some(text.into()), ..VectorQuery::default() });
        self
    }

    /// The name of the vector to rank by. Needed if there are several, and none is the unnamed one.
    pub fn using(mut self, name: impl Into<String>) -> Self {
        self.vector.using = Some(name.into());
        self
    }

    /// Ranks by the vector of that name, whatever [`using`](Self::using) says.
    pub fn named_vector(mut self, name: impl Into<String>, vector: Vector) -> Self {
        let query = VectorQuery { using: Some(name.into()), ..VectorQuery::default() };
        self.scan.0.vectors.push(match vector {
            Vector::Dense(vector) => VectorQuery { vector, ..query },
            Vector::Sparse(sparse) => VectorQuery { sparse: Some(sparse), ..query },
        });
        self
    }

    /// Whether a sparse query is weighed by the inverse document frequency of each index.
    pub fn idf(mut self, idf: bool) -> Self {
        self.vector.idf = idf;
        self
    }

    /// Whether `"a phrase"`, `+must`, `-not`, `prefix*` and `field:word` mean something.
    pub fn syntax(mut self, syntax: bool) -> Self {
        self.text.matching.syntax = syntax;
        self
    }

    /// Whether the last word is a prefix.
    pub fn type_ahead(mut self, type_ahead: bool) -> Self {
        self.text.matching.type_ahead = type_ahead;
        self
    }

    /// Whether a word of 5 letters may have one edit, and one of 9 two.
    pub fn typos(mut self, typos: bool) -> Self {
        self.text.matching.typos = typos;
        self
    }

    /// How many of the words a row needs.
    pub fn min_terms(mut self, terms: usize) -> Self {
        self.text.matching.min_terms = terms;
        self
    }

    /// Ranks by likeness to a document: by its vector, or else by its words.
    pub fn like(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.scan.0.options.like = Some(Like { key: key.into(), ..Like::default() });
        self
    }

    /// Of a ranking in the fusion: `text`, `like`, or the name of a vector.
    pub fn weight(mut self, ranking: impl Into<String>, weight: f64) -> Self {
        self.scan.0.options.weights.insert(ranking.into(), weight);
        self
    }

    /// Leaves out the rows that score less in the end.
    pub fn min_score(mut self, score: f32) -> Self {
        self.scan.0.options.min_score = Some(score);
        self
    }

    /// Leaves out of one ranking the rows that score less there.
    pub fn min_score_in(mut self, ranking: impl Into<String>, score: f32) -> Self {
        self.scan.0.options.min_scores.insert(ranking.into(), score);
        self
    }

    /// Lifts scores by a number, as `sales:0.5`, or by recency, as `added:30d`.
    pub fn boost(mut self, boost: impl Into<String>) -> Self {
        self.scan.0.options.boosts.push(boost.into());
        self
    }

    /// Boosts, sorts, groups and counts only so many of the best rows, across all pages.
    pub fn candidates(mut self, rows: usize) -> Self {
        self.scan.0.options.candidates = Some(rows);
        self
    }

    /// Gives snippets of a text field with each row.
    pub fn highlight(mut self, field: impl Into<String>) -> Self {
        self.scan.0.options.highlights.push(field.into());
        self
    }

    /// Whether each row tells how its score came about.
    pub fn explain(mut self, explain: bool) -> Self {
        self.scan.0.options.explain = explain;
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
        for it in &mut scan.0.texts {
            *it = TextQuery { text: std::mem::take(&mut it.text), ..text.clone() };
        }
        for it in &mut scan.0.vectors {
            it.using = it.using.take().or_else(|| vector.using.clone());
            (it.exact, it.effort, it.idf) =
                (vector.exact, vector.effort, vector.idf && it.sparse.is_some());
        }
        if let Some(like) = &mut scan.0.options.like {
            (like.exact, like.effort, like.idf) = (vector.exact, vector.effort, vector.idf);
            (like.using, like.fields) =
                (vector.using, if scan.0.texts.is_empty() { text.fields } else { Vec::new() });
        }
        scan
    }
}
