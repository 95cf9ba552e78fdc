//! Ranks matches by text, by vector or by both, and says where a ranked page got to.

use std::collections::{HashMap, HashSet};

use esker_index::{Effort, Hit, Matches, Read, TextSearch};
use esker_model::{
    ErrorCode, FieldReader, Result, TextQuery, VECTOR_NAME, VectorIndex, VectorKind, VectorQuery,
    VectorSpace, bundle, limits, vector,
};
use xxhash_rust::xxh3::xxh3_64;

/// The constant of reciprocal rank fusion.
const FUSION_K: f64 = 60.0;
/// Each side of a fusion ranks at least this many rows.
const MIN_FUSION_DEPTH: usize = 100;

pub struct Ranker<'a> {
    pub text: Option<TextSearch<'a>>,
    pub vector: Option<(VectorIndex, Probe<'a>)>,
}

pub enum Probe<'a> {
    Dense(VectorSpace, &'a [f32], Effort),
    /// As a bundle has it.
    Sparse(Vec<u8>),
}

impl<'a> Ranker<'a> {
    pub fn new(
        reader: &FieldReader,
        matches: &Matches<'a>,
        text: Option<&TextQuery>,
        vector: Option<&'a VectorQuery>,
    ) -> Read<Self> {
        let vector = vector.map(|query| vector_side(reader, query)).transpose()?;
        let text = text.map(|query| {
            limits::check("bytes in a search's text", query.text.len(), limits::MAX_FILTER_BYTES)?;
            let field = reader.text_field(query.field.as_deref())?;
            TextSearch::new(matches, field, &query.text, query.all_terms)
        });
        Ok(Self { text: text.transpose()?, vector })
    }

    pub fn best(&self, matches: &Matches<'a>, depth: usize) -> Read<Vec<Hit<'a>>> {
        let nearest = |(index, probe): &(VectorIndex, Probe<'_>), depth| match *probe {
            Probe::Dense(space, query, effort) => {
                matches.nearest((index, space), query, effort, depth)
            }
            Probe::Sparse(ref query) => matches.nearest_sparse(index.id, query, depth),
        };
        match (&self.text, &self.vector) {
            (Some(text), None) => text.best(matches, depth),
            (None, Some(vector)) => nearest(vector, depth),
            (Some(text), Some(vector)) => {
                let each = depth.max(MIN_FUSION_DEPTH);
                Ok(fuse([text.best(matches, each)?, nearest(vector, each)?]))
            }
            (None, None) => Ok(Vec::new()),
        }
    }

    /// Whether a deeper ranking at the same snapshot always starts with the shallower one.
    pub fn is_stable(&self) -> bool {
        match self.vector {
            Some((_, Probe::Dense(_, _, Effort::Approximate(_)))) => false,
            Some(_) => self.text.is_none(),
            None => true,
        }
    }
}

fn fuse<'a>(rankings: [Vec<Hit<'a>>; 2]) -> Vec<Hit<'a>> {
    let mut sums = HashMap::with_capacity(rankings.iter().map(Vec::len).sum());
    for (rank, hit) in rankings.into_iter().flat_map(|hits| (1..).zip(hits)) {
        sums.entry(hit.document).or_insert((hit, 0.0)).1 += 1.0 / (FUSION_K + f64::from(rank));
    }
    let mut hits: Vec<_> =
        sums.into_values().map(|(hit, sum)| Hit { score: sum as f32, ..hit }).collect();
    Hit::sort(&mut hits);
    hits
}

fn vector_side<'a>(
    reader: &FieldReader,
    query: &'a VectorQuery,
) -> Result<(VectorIndex, Probe<'a>)> {
    let refuse = |why: String| Err(ErrorCode::InvalidArgument.with(why));
    let index = match (query.using.as_deref(), reader.vectors()) {
        (None, [only]) => only,
        (name, _) => reader.vector(name.unwrap_or(VECTOR_NAME))?,
    };
    let effort = query.effort.unwrap_or(VectorQuery::DEFAULT_EFFORT);
    if effort == 0 {
        return refuse("a search needs an effort of at least 1".into());
    }
    limits::check("units of effort", effort as usize, limits::MAX_EFFORT)?;
    let probe = match (index.kind, &query.sparse) {
        (VectorKind::Dense(space), None) => {
            space.check_query(&vector::to_bytes(&query.vector))?;
            let relative = Effort::Approximate(effort as f32 / VectorQuery::DEFAULT_EFFORT as f32);
            Probe::Dense(space, &query.vector, if query.exact { Effort::Exact } else { relative })
        }
        (VectorKind::Sparse, Some(sparse)) => {
            let pairs = sparse.to_bytes()?;
            bundle::check_sparse(&pairs).map(|()| Probe::Sparse(pairs))?
        }
        (VectorKind::Sparse, None) => {
            return refuse(format!(
                "vector {:?} is sparse, so the query needs indices and values",
                index.name
            ));
        }
        (_, Some(_)) => {
            return refuse(format!(
                "vector {:?} is dense, so the query must be a list of numbers",
                index.name
            ));
        }
    };
    Ok((index.clone(), probe))
}

type KeyMark = [u8; 6];

/// The hits that earlier pages gave.
///
/// A stable ranking needs only their number. Any other may come out a little differently when it
/// goes deeper or after a merge, so its token names them: no key is repeated, and none is lost.
#[derive(Default)]
pub struct Given {
    count: usize,
    marks: Vec<KeyMark>,
}

impl Given {
    pub fn decode(position: &[u8]) -> Self {
        let (count, marks) = position.split_first_chunk().unwrap_or((&[0; 2], &[]));
        Self { count: u16::from_le_bytes(*count).into(), marks: marks.as_chunks().0.to_vec() }
    }

    pub fn encode(&self) -> Vec<u8> {
        [&(self.count as u16).to_le_bytes(), self.marks.as_flattened()].concat()
    }

    /// How many rows the next page may have.
    pub fn room_for(&self, limit: usize) -> Result<usize> {
        limits::check("hits of a search", self.count + 1, limits::MAX_SEARCH_DEPTH)?;
        Ok(limit.min(limits::MAX_SEARCH_DEPTH - self.count))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn remove_from(&self, hits: &mut Vec<Hit<'_>>) {
        if self.marks.is_empty() {
            hits.drain(..self.count.min(hits.len()));
        } else {
            let marks: HashSet<_> = self.marks.iter().collect();
            hits.retain(|hit| !marks.contains(&mark(&hit.key)));
        }
    }

    pub fn add(&mut self, key: &[u8], is_stable: bool) {
        self.count += 1;
        self.marks.extend((!is_stable).then(|| mark(key)));
    }
}

fn mark(key: &[u8]) -> KeyMark {
    let [mark @ .., _, _] = xxh3_64(key).to_le_bytes();
    mark
}
