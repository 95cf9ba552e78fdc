//! The lists of a segment, in groups: how they are trained, and which two a vector goes in.

use std::{ops::Range, sync::Arc};

use esker_model::pace::give_way;

use super::{
    centroids::{Coarse, Codebook, least},
    rotation::dot,
};
use crate::{Read, Workspace, scratch::Scratch};

const SAMPLES_A_LIST: usize = 24;
const SAMPLES_A_GROUP: usize = 64;
/// Up to here, comparing a vector with every list costs less than choosing among groups.
const MAX_UNGROUPED_LISTS: usize = 128;
const MIN_LISTS_A_GROUP: usize = 12;
/// Bounds the sample that is in memory, where one group draws most of the vectors.
const MAX_LISTS_A_GROUP: usize = 512;
/// A vector's lists are chosen among those of its nearest groups.
const NEAREST_GROUPS: usize = 12;
/// In choosing a second list, how much more a shared error counts than distance does.
const SHARED_ERROR_WEIGHT: f32 = 3.0;

/// Fills a buffer with the vector at an index, rotated.
pub type Load<'a> = &'a dyn Fn(usize, &mut Vec<f32>) -> Read<()>;

pub struct Tree {
    pub lists: Codebook,
    /// Each says which lists it has. There are none if there are few lists.
    pub groups: Codebook,
    /// The lists that the last vector was compared with, and its dot product with each.
    candidates: Vec<Range<usize>>,
    dots: Vec<f32>,
    other_dots: Vec<f32>,
    ranked_groups: Vec<(f32, usize)>,
    bytes: Vec<i8>,
}

impl Tree {
    /// With about `list_count` lists for `count` vectors, of which there is at least one.
    pub fn train(
        (count, load): (usize, Load<'_>),
        list_count: usize,
        width: usize,
        workspace: &Arc<dyn Workspace>,
    ) -> Read<Self> {
        let evenly = |taken: usize| (0..taken).map(move |index| index * count / taken);
        let train = |codebook: &mut Codebook, indexes: &[usize], centroids| -> Read<_> {
            let (mut bytes, mut vector) =
                (Scratch::zeroed(workspace, indexes.len() * width)?, Vec::new());
            let mut sample = Vec::with_capacity(indexes.len());
            for (&index, room) in indexes.iter().zip(bytes.chunks_exact_mut(width)) {
                load(index, &mut vector)?;
                sample.push(Coarse::new(&vector, room));
            }
            Ok(codebook.train(&sample, centroids)?)
        };
        let [mut lists, mut groups] = [(); 2].map(|()| Codebook::new(width, workspace));
        let (sample, mut bytes) = (evenly(count.min(SAMPLES_A_LIST * list_count)), vec![0; width]);
        if list_count <= MAX_UNGROUPED_LISTS {
            train(&mut lists, &Vec::from_iter(sample), list_count)?;
        } else {
            // Few, large groups would say too little about which of their lists are near.
            let group_count = (4 * list_count.isqrt()).min(list_count / MIN_LISTS_A_GROUP);
            let all = train(
                &mut groups,
                &Vec::from_iter(evenly(SAMPLES_A_GROUP * group_count)),
                group_count,
            )?;
            let (mut members, mut dots, mut vector) =
                (vec![Vec::new(); group_count], vec![0.0; group_count], Vec::new());
            for index in sample {
                load(index, &mut vector)?;
                let coarse = Coarse::new(&vector, &mut bytes[..]);
                members[groups.nearest(&coarse, all.clone(), &mut dots)].push(index);
            }
            for (group, members) in groups.centroids.iter_mut().zip(members) {
                let step = members.len().div_ceil(SAMPLES_A_LIST * MAX_LISTS_A_GROUP).max(1);
                let members: Vec<_> = members.into_iter().step_by(step).collect();
                let places = train(&mut lists, &members, members.len().div_ceil(SAMPLES_A_LIST))?;
                (group.first, group.count) =
                    ((places.start as u32).into(), (places.len() as u32).into());
            }
        }
        let (candidates, dots, other_dots, ranked_groups) = Default::default();
        Ok(Self { lists, groups, candidates, dots, other_dots, ranked_groups, bytes })
    }

    /// The nearest list.
    pub fn home(&mut self, vector: &[f32]) -> usize {
        give_way();
        if self.lists.centroids.len() == 1 {
            return 0;
        }
        let (coarse, groups) = (Coarse::new(vector, &mut self.bytes[..]), &self.groups.centroids);
        self.candidates.clear();
        if groups.is_empty() {
            self.candidates.push(0..self.lists.centroids.len());
        } else {
            self.dots.resize(groups.len(), 0.0);
            coarse.dots(self.groups.get(0..groups.len()), &mut self.dots);
            let losses =
                groups.iter().zip(&self.dots).map(|(it, dot)| it.squared_length() - 2.0 * dot);
            self.ranked_groups.clear();
            self.ranked_groups.extend(losses.zip(0..).filter(|it| groups[it.1].count > 0));
            if self.ranked_groups.len() > NEAREST_GROUPS {
                self.ranked_groups
                    .select_nth_unstable_by(NEAREST_GROUPS, |a, b| a.0.total_cmp(&b.0));
            }
            let nearest = self.ranked_groups.iter().take(NEAREST_GROUPS);
            self.candidates.extend(nearest.map(|it| groups[it.1].lists()));
        }
        // From here on each is the squared distance, less the vector's own squared length.
        compare(&coarse, &self.lists, &self.candidates, &mut self.dots);
        let mut dots = &mut self.dots[..];
        for places in &self.candidates {
            let some = dots.split_off_mut(..places.len()).expect("each has one");
            for (dot, list) in some.iter_mut().zip(&self.lists.centroids[places.clone()]) {
                *dot = list.squared_length() - 2.0 * *dot;
            }
        }
        let best = least(self.dots.iter().copied());
        self.dots[best] = f32::INFINITY;
        self.candidate(best)
    }

    /// A second list for the vector whose [`home`](Self::home) was just found: one that is near,
    /// and from which it lies in another direction than `residual`.
    pub fn complement(&mut self, vector: &[f32], residual: &[f32]) -> usize {
        let coarse = Coarse::new(residual, &mut self.bytes[..]);
        compare(&coarse, &self.lists, &self.candidates, &mut self.other_dots);
        let per_length = dot(residual, residual).sqrt().max(f32::MIN_POSITIVE).recip();
        let along = dot(residual, vector);
        self.candidate(least(self.dots.iter().zip(&self.other_dots).map(
            |(distance, centroid_along)| {
                let shared_error = (along - centroid_along) * per_length;
                distance + SHARED_ERROR_WEIGHT * shared_error * shared_error
            },
        )))
    }

    fn candidate(&self, index: usize) -> usize {
        self.candidates.iter().cloned().flatten().nth(index).expect("it was one of them")
    }
}

fn compare(
    vector: &Coarse<&mut [i8]>,
    lists: &Codebook,
    candidates: &[Range<usize>],
    dots: &mut Vec<f32>,
) {
    dots.clear();
    for places in candidates {
        let start = dots.len();
        dots.resize(start + places.len(), 0.0);
        vector.dots(lists.get(places.clone()), &mut dots[start..]);
    }
}
