//! Ranks matches by texts and vectors, and fuses the rankings.

use std::{borrow::Cow, collections::HashMap};

use esker_index::{
    Arena, Columns, Document, Effort, Hit, Matches, ParsedQuery, Read, TextSearch, Work,
};
use esker_model::{
    Condition, ErrorCode, FieldReader, KeyRange, Like, Result, Scan, SparseVector, VECTOR_NAME,
    VectorIndex, VectorKind, VectorQuery, VectorSpace, bundle, limits, vector,
};
use smallvec::SmallVec;

/// The constant of reciprocal rank fusion.
const FUSION_K: f64 = 60.0;
/// Each side of a fusion ranks at least this many rows.
const MIN_FUSION_DEPTH: usize = 100;

pub struct Ranker<'a> {
    pub rankings: Vec<Ranking<'a>>,
    /// The document that the rows are likened to, and that is not one of them.
    pub likened: Option<Document>,
}

pub struct Ranking<'a> {
    pub name: String,
    pub by: Scorer<'a>,
    weight: f64,
    pub min_score: f32,
}

pub enum Scorer<'a> {
    Text(TextSearch<'a>),
    Dense(VectorIndex, VectorSpace, Cow<'a, [f32]>, Effort),
    /// As a bundle has it.
    Sparse(VectorIndex, Vec<u8>),
}

/// A row's place in one ranking.
#[derive(Clone, Copy)]
pub struct Place {
    pub ranking: usize,
    pub rank: usize,
    pub score: f32,
}

/// Of the rows of a fusion.
pub type Places = HashMap<Document, SmallVec<[Place; 2]>, foldhash::fast::RandomState>;

impl<'a> Ranker<'a> {
    /// `snapshot` has all the rows that may be read, whatever the filter.
    pub fn new(
        reader: &FieldReader,
        snapshot: &Matches<'a>,
        scan: &'a Scan,
        arena: &'a Arena,
    ) -> Read<Self> {
        let mut ranker = Self { rankings: Vec::new(), likened: None };
        for query in &scan.texts {
            limits::check("bytes in a search's text", query.text.len(), limits::MAX_FILTER_BYTES)?;
            snapshot.spend(Work::QueryBytes(query.text.len() * query.fields.len().max(2)))?;
            ranker.add(
                "text",
                Scorer::Text(TextSearch::new(snapshot, ParsedQuery::new(reader, query)?, arena)?),
            );
        }
        for query in &scan.vectors {
            let index = usual_vector(reader, query.using.as_deref())?;
            ranker.add(&index.name, probe(snapshot, index, query, query.vector[..].into())?);
        }
        if let Some(like) = &scan.options.like {
            let (document, scorer) = likeness(reader, snapshot, like, arena)?;
            ranker.add("like", scorer);
            ranker.likened = Some(document);
        }
        for (name, &weight) in &scan.options.weights {
            if !(weight > 0.0 && weight <= 1e6) {
                return Err(invalid(format!(
                    "the weight of {name:?} must be above 0, and at most a million"
                ))
                .into());
            }
            ranker.named(name)?.weight = weight;
        }
        for (name, &score) in &scan.options.min_scores {
            ranker.named(name)?.min_score = score;
        }
        Ok(ranker)
    }

    fn add(&mut self, name: &str, by: Scorer<'a>) {
        let names = (1..)
            .map(|number| if number == 1 { name.to_owned() } else { format!("{name}.{number}") });
        let name = names
            .into_iter()
            .find(|name| self.rankings.iter().all(|it| it.name != *name))
            .expect("there is no end");
        self.rankings.push(Ranking { name, by, weight: 1.0, min_score: f32::NEG_INFINITY });
    }

    fn named(&mut self, name: &str) -> Result<&mut Ranking<'a>> {
        let names = Vec::from_iter(self.rankings.iter().map(|it| &*it.name)).join(", ");
        let found = self.rankings.iter_mut().find(|it| it.name == name);
        found
            .ok_or_else(|| invalid(format!("the search has no ranking {name:?}; it has [{names}]")))
    }

    /// If a text is all that it ranks by. Then it can score every row that matches.
    pub fn only_text(&self) -> Option<&TextSearch<'a>> {
        match &self.rankings[..] {
            [Ranking { by: Scorer::Text(text), .. }] => Some(text),
            _ => None,
        }
    }

    pub fn best(&self, matches: &Matches<'a>, depth: usize) -> Read<(Vec<Hit<'a>>, Places)> {
        if let [only] = &self.rankings[..] {
            return Ok((only.best(matches, depth)?, Places::default()));
        }
        let (mut hits, mut places) = (Vec::new(), Places::default());
        for (ranking, it) in self.rankings.iter().enumerate() {
            for (rank, hit) in (1..).zip(it.best(matches, depth.max(MIN_FUSION_DEPTH))?) {
                let own = places.entry(hit.document).or_default();
                own.push(Place { ranking, rank, score: hit.score });
                hits.extend((own.len() == 1).then_some(hit));
            }
        }
        hits.iter_mut().for_each(|hit| {
            hit.score = places[&hit.document].iter().map(|it| self.share(it)).sum::<f64>() as f32
        });
        Hit::sort(&mut hits);
        Ok((hits, places))
    }

    /// Of a fused score.
    pub fn share(&self, place: &Place) -> f64 {
        self.rankings[place.ranking].weight / (FUSION_K + place.rank as f64)
    }

    /// Keeps the rows that any ranking could have, however deep it went.
    pub fn narrow(&self, matches: &mut Matches<'a>) -> Read<()> {
        let all = matches.clone();
        for (at, ranking) in self.rankings.iter().enumerate() {
            let mut own = all.clone();
            match &ranking.by {
                Scorer::Text(text) => text.narrow(&mut own)?,
                Scorer::Sparse(index, query) => own.retain_sparse(index.id, query)?,
                Scorer::Dense(index, ..) => {
                    own.retain(&Condition::HasVector { index: index.id, holds: true })?
                }
            }
            if at == 0 { *matches = own } else { matches.include(&own) }
        }
        Ok(())
    }

    /// Whether a deeper ranking at the same snapshot always starts with the shallower one.
    pub fn is_stable(&self) -> bool {
        !matches!(
            self.rankings[..],
            [Ranking { by: Scorer::Dense(.., Effort::Approximate(_)), .. }] | [_, _, ..]
        )
    }
}

impl<'a> Ranking<'a> {
    fn best(&self, matches: &Matches<'a>, depth: usize) -> Read<Vec<Hit<'a>>> {
        let mut hits = match &self.by {
            Scorer::Text(text) => text.best(matches, depth),
            Scorer::Dense(index, space, query, effort) => {
                matches.nearest((index, *space), query, *effort, depth)
            }
            Scorer::Sparse(index, query) => matches.nearest_sparse(index.id, query, depth),
        }?;
        hits.retain(|hit| hit.score >= self.min_score);
        Ok(hits)
    }
}

fn usual_vector<'r>(reader: &'r FieldReader, using: Option<&str>) -> Result<&'r VectorIndex> {
    match (using, reader.vectors()) {
        (None, [only]) => Ok(only),
        (name, _) => reader.vector(name.unwrap_or(VECTOR_NAME)),
    }
}

fn probe<'a>(
    snapshot: &Matches<'a>,
    index: &VectorIndex,
    query: &VectorQuery,
    floats: Cow<'a, [f32]>,
) -> Read<Scorer<'a>> {
    let effort = query.effort.unwrap_or(VectorQuery::DEFAULT_EFFORT);
    limits::check("units of effort", effort as usize, limits::MAX_EFFORT)?;
    let why = match (index.kind, &query.sparse) {
        _ if effort == 0 => "a search needs an effort of at least 1".into(),
        (VectorKind::Dense(space), None) if !query.idf => {
            space.check_query(&vector::to_bytes(&floats))?;
            let relative = Effort::Approximate(effort as f32 / VectorQuery::DEFAULT_EFFORT as f32);
            return Ok(Scorer::Dense(
                index.clone(),
                space,
                floats,
                if query.exact { Effort::Exact } else { relative },
            ));
        }
        (VectorKind::Sparse, Some(sparse)) => {
            let mut pairs = sparse.to_bytes()?;
            bundle::check_sparse(&pairs)?;
            if query.idf {
                let mut weighted = sparse.clone();
                snapshot.weigh_sparse(index.id, &mut weighted)?;
                pairs = weighted.to_bytes()?;
            }
            return Ok(Scorer::Sparse(index.clone(), pairs));
        }
        (VectorKind::Sparse, None) => {
            format!("vector {:?} is sparse, so the query needs indices and values", index.name)
        }
        _ => format!(
            "vector {:?} is dense, so the query must be a list of numbers, with no idf",
            index.name
        ),
    };
    Err(invalid(why).into())
}

fn likeness<'a>(
    reader: &FieldReader,
    snapshot: &Matches<'a>,
    like: &Like,
    arena: &'a Arena,
) -> Read<(Document, Scorer<'a>)> {
    let (mut own, key) = (snapshot.clone(), like.key.escape_ascii());
    limits::check_key(&like.key)?;
    own.retain_keys(&KeyRange {
        start: like.key.clone(),
        end: Some(KeyRange::beyond(&like.key, false).start),
    })?;
    let document = own.documents().next().ok_or_else(|| {
        ErrorCode::NotFound.with(format!("there is no document \"{key}\" to liken others to"))
    })?;
    let version = own.version(document, Columns::All)?;
    let (vectors, index) = (
        reader.shown(version.vector, version.id.commit_ts),
        usual_vector(reader, like.using.as_deref()),
    );
    let found =
        index.as_ref().ok().and_then(|&index| Some((index, bundle::find(vectors?, &index.name)?)));
    let how = VectorQuery { exact: like.exact, effort: like.effort, ..VectorQuery::default() };
    let scorer = match found.filter(|_| like.fields.is_empty() || like.using.is_some()) {
        Some((index, bytes)) if index.kind == VectorKind::Sparse => {
            let query = VectorQuery {
                sparse: Some(SparseVector::from_bytes(&bytes)),
                idf: like.idf,
                ..how
            };
            probe(snapshot, index, &query, Cow::default())?
        }
        Some((index, bytes)) => probe(snapshot, index, &how, vector::numbers(&bytes).collect())?,
        None if like.using.is_some() || index.is_ok() && reader.text_fields().is_err() => {
            return Err(
                invalid(format!("document \"{key}\" has no vector {:?}", index?.name)).into()
            );
        }
        None => {
            let body = version.body.unwrap_or_default();
            snapshot.spend(Work::QueryBytes(4 * body.len()))?;
            Scorer::Text(TextSearch::new(
                snapshot,
                ParsedQuery::like(reader, &like.fields, &body)?,
                arena,
            )?)
        }
    };
    Ok((document, scorer))
}

fn invalid(why: String) -> esker_model::Error {
    ErrorCode::InvalidArgument.with(why)
}
