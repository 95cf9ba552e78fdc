//! What Qdrant computes from a few points or vectors: fusions, averages and diversity.

use std::collections::{BTreeMap, HashMap};

use esker_client::{Metric, Result, SparseVector, Vector};
use esker_json::invalid;

use crate::{layout::Slot, point::Point};

#[derive(Clone, Copy)]
pub enum Fusion {
    /// Reciprocal ranks, with this constant.
    Ranks(f64),
    /// Scores, scaled so that three standard deviations to either side of their mean are 0 and 1.
    Distributions,
}

/// Best first. Equal scores stay in the order in which the points were met.
pub fn fuse(fusion: Fusion, weights: &[f64], sources: Vec<Vec<Point>>) -> Vec<Point> {
    let (mut places, mut fused) = (HashMap::<_, usize>::new(), Vec::<(f64, Point)>::new());
    for (at, source) in sources.into_iter().enumerate() {
        let scores =
            Vec::from_iter(source.iter().map(|it| f64::from(it.score.unwrap_or_default())));
        let (weight, mean) = (
            weights.get(at).copied().unwrap_or(1.0),
            scores.iter().sum::<f64>() / scores.len() as f64,
        );
        let deviation = (scores.iter().map(|it| (it - mean).powi(2)).sum::<f64>()
            / (scores.len().max(2) - 1) as f64)
            .sqrt();
        for ((rank, point), score) in (1..).zip(source).zip(scores) {
            let share = match fusion {
                Fusion::Ranks(_) if weight <= 0.0 => 0.0,
                Fusion::Ranks(constant) => 1.0 / (f64::from(rank) / weight + constant - 1.0),
                Fusion::Distributions if deviation == 0.0 => weight / 2.0,
                Fusion::Distributions => weight * (0.5 + (score - mean) / (6.0 * deviation)),
            };
            match places.get(&point.id) {
                Some(&place) => fused[place].0 += share,
                None => {
                    places.insert(point.id.clone(), fused.len());
                    fused.push((share, point));
                }
            }
        }
    }
    fused.sort_by(|a, b| b.0.total_cmp(&a.0));
    fused.iter_mut().for_each(|(score, point)| point.score = Some(*score as f32));
    fused.into_iter().map(|it| it.1).collect()
}

/// The mean of the positive ones, moved as far again away from the mean of any negative ones.
pub fn recommended(positive: &[Vector], negative: &[Vector]) -> Result<Vector> {
    let first =
        positive.first().ok_or_else(|| invalid("a recommendation needs a positive example"))?;
    let size =
        |it: &Vector| if let Vector::Dense(numbers) = it { Some(numbers.len()) } else { None };
    if positive.iter().chain(negative).any(|it| size(it) != size(first)) {
        return Err(invalid("the examples of a recommendation are not all of one kind and size"));
    }
    let mut sums = BTreeMap::<u32, f64>::new();
    for (vectors, factor) in
        [(positive, if negative.is_empty() { 1.0 } else { 2.0 }), (negative, -1.0)]
    {
        for (index, value) in vectors.iter().flat_map(pairs) {
            *sums.entry(index).or_default() += factor * f64::from(value) / vectors.len() as f64;
        }
    }
    let sums = sums.into_iter().map(|(index, sum)| (index, sum as f32));
    Ok(if size(first).is_some() {
        Vector::Dense(sums.map(|it| it.1).collect())
    } else {
        SparseVector::new(sums).into()
    })
}

/// Maximal marginal relevance: each next point is near the query, and far from those before it.
pub fn diversify(
    slot: &Slot,
    query: &Vector,
    points: Vec<Point>,
    diversity: f64,
    wanted: usize,
) -> Vec<Point> {
    let with_vector = |point: Point| Some((point.vector(slot)?, point));
    let entry =
        |(vector, point)| (similarity(slot, query, &vector), f64::NEG_INFINITY, vector, point);
    let (mut left, mut chosen) =
        (Vec::from_iter(points.into_iter().filter_map(with_vector).map(entry)), Vec::new());
    while chosen.len() < wanted {
        let worth = |at: &usize| {
            if chosen.is_empty() {
                left[*at].0
            } else {
                (1.0 - diversity) * left[*at].0 - diversity * left[*at].1
            }
        };
        let Some(best) = (0..left.len()).max_by(|a, b| worth(a).total_cmp(&worth(b))) else {
            break;
        };
        let (.., vector, point) = left.swap_remove(best);
        left.iter_mut().for_each(|it| it.1 = it.1.max(similarity(slot, &vector, &it.2)));
        chosen.push(point);
    }
    chosen
}

/// Under Cosine, both must have unit length.
fn similarity(slot: &Slot, a: &Vector, b: &Vector) -> f64 {
    let term = |a: f32, b: f32| {
        f64::from(if slot.metric() == Metric::L2 { -(a - b).powi(2) } else { a * b })
    };
    match (a, b) {
        (Vector::Dense(a), Vector::Dense(b)) => a.iter().zip(b).map(|(&a, &b)| term(a, b)).sum(),
        _ => {
            let theirs = HashMap::<_, _>::from_iter(pairs(b));
            pairs(a)
                .into_iter()
                .filter_map(|(index, value)| Some(term(value, *theirs.get(&index)?)))
                .sum()
        }
    }
}

fn pairs(vector: &Vector) -> Vec<(u32, f32)> {
    match vector {
        Vector::Dense(numbers) => (0..).zip(numbers.iter().copied()).collect(),
        Vector::Sparse(sparse) => {
            sparse.indices.iter().copied().zip(sparse.values.iter().copied()).collect()
        }
    }
}
