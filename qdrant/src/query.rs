//! Queries, in the form of the `query` routes and in those of the older `search` and `recommend`.

use esker_client::{Result, Vector, limits};
use esker_json::{invalid, members, parse};

use crate::{
    filter::Condition,
    id::Id,
    object::{MAX_DEPTH, Object, missing, unsupported},
    path::Path,
    point::{Shown, parse_vector},
    rescoring::Fusion,
    scroll::OrderBy,
};

/// Diversity compares each candidate with each that it has chosen, on a thread that others share.
const MAX_DIVERSIFIED: usize = 1000;
const MAX_PREFETCHES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Query,
    Search,
    Recommend,
}

pub struct Request {
    pub stage: Stage,
    pub offset: usize,
    pub shown: Shown,
    pub grouping: Option<Grouping>,
}

/// A query, or one of its prefetches.
pub struct Stage {
    pub prefetches: Vec<Stage>,
    pub query: Query,
    pub using: String,
    pub filter: Option<Condition>,
    pub is_exact: bool,
    pub threshold: Option<f32>,
    pub limit: usize,
    /// The collection that has the points of the query's ids, and their vector there.
    pub lookup_from: Option<(String, Option<String>)>,
}

pub enum Query {
    ById,
    /// With a diversity, and among how many candidates.
    Nearest(Example, Option<(f64, Option<usize>)>),
    /// The positive examples, and the negative ones.
    Recommend([Vec<Example>; 2]),
    OrderBy(OrderBy),
    /// With the weights of the prefetches, if it has any.
    Fusion(Fusion, Vec<f64>),
}

pub enum Example {
    Vector(Vector),
    Point(Id),
}

pub struct Grouping {
    pub path: Path,
    pub size: usize,
    /// The collection that has a point for each group.
    pub lookup: Option<(String, Shown)>,
}

impl Request {
    pub fn parse(json: &str, form: Form, is_grouped: bool) -> Result<Self> {
        let lookup = |json: &str| match json.starts_with('"') {
            true => Ok((parse(json)?, Object::read("{}", |it| Shown::take(it, true))?)),
            false => Object::read(json, |it| Ok((it.need("collection")?, Shown::take(it, true)?))),
        };
        Object::read(json, |it| {
            let (stage, shown) = (Stage::take(it, form, 0)?, Shown::take(it, false)?);
            if !is_grouped {
                return Ok(Self {
                    stage,
                    shown,
                    offset: it.take::<u32>("offset")?.unwrap_or_default() as usize,
                    grouping: None,
                });
            }
            let grouping = Grouping {
                path: it.need("group_by")?,
                size: it.count("group_size", 3)?,
                lookup: it.with("with_lookup", lookup)?,
            };
            Ok(Self { stage, shown, offset: 0, grouping: Some(grouping) })
        })
    }
}

impl Stage {
    fn take(request: &mut Object<'_>, form: Form, depth: usize) -> Result<Self> {
        limits::check("levels of prefetches", depth, MAX_DEPTH)?;
        let mut using = request.take("using")?;
        let query = match form {
            Form::Query => request.with("query", Query::parse)?.unwrap_or(Query::ById),
            Form::Recommend => Query::of_examples(request)?,
            Form::Search => {
                let vector = |json: &str| match json.starts_with('{')
                    && members(json)?.contains_key("name")
                {
                    true => Object::read(json, |it| {
                        Ok((
                            it.take("name")?,
                            it.with("vector", parse_vector)?.ok_or_else(|| missing("vector"))?,
                        ))
                    }),
                    false => Ok((None, parse_vector(json)?)),
                };
                let query;
                (using, query) =
                    request.with("vector", vector)?.ok_or_else(|| missing("vector"))?;
                Query::Nearest(Example::Vector(query), None)
            }
        };
        let is_exact = |json| {
            Object::read(json, |it| {
                it.tuning(&["hnsw_ef", "quantization", "indexed_only", "acorn"])?;
                Ok(it.take("exact")?.unwrap_or_default())
            })
        };
        let stage = Self {
            prefetches: request.each("prefetch", |json| {
                Object::read(json, |it| Self::take(it, Form::Query, depth + 1))
            })?,
            query,
            using: using.unwrap_or_default(),
            filter: request.with("filter", Condition::parse)?,
            is_exact: request.with("params", is_exact)?.unwrap_or_default(),
            threshold: request.take("score_threshold")?,
            limit: request.count("limit", 10)?,
            lookup_from: request.with("lookup_from", |json| {
                Object::read(json, |it| Ok((it.need("collection")?, it.take("vector")?)))
            })?,
        };
        limits::check("prefetches of a query", stage.all().len() - 1, MAX_PREFETCHES)?;
        match &stage.query {
            Query::Fusion(..) if stage.prefetches.is_empty() => {
                Err(invalid("a fusion needs prefetches"))
            }
            Query::Fusion(_, weights) if ![0, stage.prefetches.len()].contains(&weights.len()) => {
                Err(invalid("a fusion needs a weight for each prefetch"))
            }
            Query::ById | Query::OrderBy(_) if stage.threshold.is_some() => {
                Err(invalid("score_threshold needs a query that scores"))
            }
            Query::Nearest(_, Some((_, among))) => {
                limits::check("candidates of mmr", among.unwrap_or(stage.limit), MAX_DIVERSIFIED)
                    .map(|()| stage)
            }
            _ => Ok(stage),
        }
    }

    /// With its prefetches, and theirs.
    pub fn all(&self) -> Vec<&Self> {
        self.prefetches.iter().flat_map(Self::all).chain([self]).collect()
    }

    pub fn examples(&self) -> Vec<&Example> {
        match &self.query {
            Query::Nearest(example, _) => vec![example],
            Query::Recommend(sides) => sides.iter().flatten().collect(),
            _ => Vec::new(),
        }
    }
}

impl Query {
    fn parse(json: &str) -> Result<Self> {
        if !json.starts_with('{')
            || ["indices", "model"]
                .iter()
                .any(|name| members(json).is_ok_and(|it| it.contains_key(*name)))
        {
            return Ok(Self::Nearest(Example::parse(json)?, None));
        }
        let diversity = |json| {
            Object::read(json, |it| {
                let diversity = Some(it.take("diversity")?.unwrap_or(0.5))
                    .filter(|it| (0.0..=1.0).contains(it));
                Ok((
                    diversity.ok_or_else(|| invalid("diversity is from 0 to 1"))?,
                    it.take("candidates_limit")?,
                ))
            })
        };
        let weights = |it: &mut Object<'_>| it.take("weights").map(Option::unwrap_or_default);
        let query = Object::read(json, |it| {
            Ok(match it.take("fusion")? {
                Some("rrf") => Some(Self::Fusion(Fusion::Ranks(2.0), Vec::new())),
                Some("dbsf") => Some(Self::Fusion(Fusion::Distributions, Vec::new())),
                Some(other) => return Err(unsupported(format_args!("the fusion {other:.60}"))),
                None if it.has("nearest") => {
                    let diversity = it.with("mmr", diversity)?;
                    it.with("nearest", Example::parse)?
                        .map(|example| Self::Nearest(example, diversity))
                }
                None if it.has("recommend") => {
                    it.with("recommend", |json| Object::read(json, Self::of_examples))?
                }
                None if it.has("rrf") => it.with("rrf", |json| {
                    Object::read(json, |it| {
                        Ok(Self::Fusion(Fusion::Ranks(it.count("k", 2)? as f64), weights(it)?))
                    })
                })?,
                None if it.has("dbsf") => it.with("dbsf", |json| {
                    Object::read(json, |it| Ok(Self::Fusion(Fusion::Distributions, weights(it)?)))
                })?,
                None => it.with("order_by", OrderBy::parse)?.map(Self::OrderBy),
            })
        });
        query?.ok_or_else(|| missing("nearest"))
    }

    fn of_examples(request: &mut Object<'_>) -> Result<Self> {
        match request.take("strategy")? {
            None | Some("average_vector") => Ok(Self::Recommend([
                request.each("positive", Example::parse)?,
                request.each("negative", Example::parse)?,
            ])),
            Some(other) => Err(unsupported(format_args!("the strategy {other:.60}"))),
        }
    }
}

impl Example {
    fn parse(json: &str) -> Result<Self> {
        if json.starts_with(['[', '{']) {
            parse_vector(json).map(Self::Vector)
        } else {
            parse(json).map(Self::Point)
        }
    }
}
