//! Answers queries: prefetches first, and then the query over what they have found.

use std::collections::{BTreeSet, HashMap, HashSet};

use esker_client::{ErrorCode, Result, Vector, limits};
use esker_json::invalid;
use serde_json::Value;

use crate::{
    filter::Condition,
    id::Id,
    nearest::Nearest,
    point::{Point, as_qdrant_has_it},
    query::{Example, Grouping, Query, Stage},
    reader::Reader,
    rescoring,
    value::Test,
};

/// The vectors of the points that a query names: by the collection that they are looked up in, unless
/// that is the query's own, by the vector's name, and by the id.
pub type Examples = HashMap<(Option<String>, String, Id), Vector>;

pub struct Run<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub examples: Examples,
    /// Groups need more of each prefetch.
    pub prefetch_factor: usize,
}

impl Stage {
    /// The points that it names, as [`Examples`] has them.
    pub fn named_points(&self) -> Vec<(Option<String>, String, Id)> {
        let id = |example: &Example| {
            if let Example::Point(id) = example { Some(self.place_of(id)) } else { None }
        };
        self.examples().into_iter().filter_map(id).collect()
    }

    fn place_of(&self, id: &Id) -> (Option<String>, String, Id) {
        let (collection, vector) = self.lookup_from.clone().unzip();
        (collection, vector.flatten().unwrap_or_else(|| self.using.clone()), id.clone())
    }
}

impl Reader<'_> {
    pub async fn vector_of(&mut self, id: &Id, name: &str) -> Result<Vector> {
        let (slot, point) =
            (self.layout.slot(name)?, self.get(std::slice::from_ref(id), true).await?.remove(0));
        let point = point.ok_or_else(|| {
            ErrorCode::NotFound.with(format!("No point with id {} found", id.key()))
        })?;
        point
            .vector(slot)
            .ok_or_else(|| invalid(format!("point {} has no vector {name:?}", id.key())))
    }
}

impl Run<'_, '_> {
    /// The filters of a stage hold for its prefetches too.
    pub async fn points(
        &mut self,
        stage: &Stage,
        outer: &[&Condition],
        wanted: usize,
    ) -> Result<Vec<Point>> {
        let (mut conditions, mut sources) =
            (Vec::from_iter(outer.iter().copied().chain(&stage.filter)), Vec::new());
        for prefetch in &stage.prefetches {
            sources.push(
                Box::pin(self.points(
                    prefetch,
                    &conditions,
                    prefetch.limit.saturating_mul(self.prefetch_factor),
                ))
                .await?,
            );
        }
        let fetched = Condition::HasId(sources.iter().flatten().map(|it| it.id.clone()).collect());
        conditions.extend((!sources.is_empty()).then_some(&fetched));
        let vector = |example: &Example| match example {
            Example::Vector(vector) => vector.clone(),
            Example::Point(id) => self.examples[&stage.place_of(id)].clone(),
        };
        let (vector, diversity) = match &stage.query {
            Query::Nearest(example, diversity) => (vector(example), *diversity),
            Query::Recommend(sides) => {
                let [positive, negative] =
                    sides.each_ref().map(|side| Vec::from_iter(side.iter().map(vector)));
                (rescoring::recommended(&positive, &negative)?, None)
            }
            Query::Fusion(fusion, weights) => {
                let fused = rescoring::fuse(*fusion, weights, sources).into_iter();
                return Ok(fused.filter(|it| it.score >= stage.threshold).take(wanted).collect());
            }
            Query::ById => return self.reader.by_id(&conditions, None, wanted).await.map(unranked),
            Query::OrderBy(order) => {
                return self.reader.by_member(&conditions, order, wanted).await.map(unranked);
            }
        };
        let slot = self.reader.layout.slot(&stage.using)?;
        let query = Nearest {
            slot,
            vector,
            is_exact: stage.is_exact || !sources.is_empty(),
            threshold: stage.threshold,
        };
        let Some((diversity, among)) = diversity else {
            return self.reader.nearest(&query, &conditions, wanted).await;
        };
        self.reader.with_vectors = true;
        let candidates =
            self.reader.nearest(&query, &conditions, among.unwrap_or(stage.limit).max(1)).await?;
        Ok(rescoring::diversify(
            slot,
            &as_qdrant_has_it(query.vector, slot),
            candidates,
            diversity,
            wanted,
        ))
    }

    /// A point is in the group of each of its values, if those are all strings or integers.
    pub async fn groups(
        &mut self,
        stage: &Stage,
        outer: &[&Condition],
        grouping: &Grouping,
    ) -> Result<Vec<(Value, Vec<Point>)>> {
        let ids_of = |point: &Point| {
            let mut values =
                Vec::from_iter(grouping.path.values(point.payload()).into_iter().cloned());
            let (are_ids, mut seen) = (
                values.iter().all(|it| it.is_string() || it.is_i64() || it.is_u64()),
                HashSet::new(),
            );
            values.retain(|it| are_ids && seen.insert(it.clone()));
            values
        };
        self.prefetch_factor = grouping.size;
        // Without prefetches, a search within one group gives its points the scores that they had.
        let can_refill =
            stage.prefetches.is_empty() && !matches!(stage.query, Query::Nearest(_, Some(_)));
        let mut depth = stage.limit.saturating_mul(grouping.size).min(limits::MAX_SEARCH_DEPTH);
        loop {
            let (points, mut groups) =
                (self.points(stage, outer, depth).await?, Vec::<(Value, Vec<Point>)>::new());
            let mut places = HashMap::new();
            for (id, point) in
                points.iter().flat_map(|point| ids_of(point).into_iter().map(move |id| (id, point)))
            {
                if groups.len() < stage.limit && !places.contains_key(&id) {
                    places.insert(id.clone(), groups.len());
                    groups.push((id.clone(), Vec::new()));
                }
                if let Some(hits) = places
                    .get(&id)
                    .map(|&place| &mut groups[place].1)
                    .filter(|it| it.len() < grouping.size)
                {
                    hits.push(point.clone());
                }
            }
            let is_full = |group: &(Value, Vec<Point>)| group.1.len() == grouping.size;
            if points.len() < depth || groups.len() == stage.limit && groups.iter().all(is_full) {
                return Ok(groups);
            }
            if groups.len() == stage.limit && can_refill {
                for (id, hits) in groups.iter_mut().filter(|it| !is_full(it)) {
                    let (own, mut wanted) = (
                        Condition::Value(grouping.path.clone(), Test::Among([id.clone()].into())),
                        grouping.size,
                    );
                    loop {
                        let found = self.points(stage, &[outer, &[&own]].concat(), wanted).await?;
                        let is_all = found.len() < wanted;
                        *hits = found
                            .into_iter()
                            .filter(|it| ids_of(it).contains(id))
                            .take(grouping.size)
                            .collect();
                        if is_all || hits.len() == grouping.size {
                            break;
                        }
                        wanted *= 4;
                    }
                }
                return Ok(groups);
            }
            depth *= 4;
        }
    }

    /// A query does not find the points that it names.
    pub fn unnamed(&self) -> Option<Condition> {
        let ids = BTreeSet::from_iter(
            self.examples.keys().filter(|it| it.0.is_none()).map(|it| it.2.clone()),
        );
        (!ids.is_empty()).then(|| Condition::Not(Condition::HasId(ids).into()))
    }
}

fn unranked(mut points: Vec<Point>) -> Vec<Point> {
    points.iter_mut().for_each(|it| it.score = Some(1.0));
    points
}
