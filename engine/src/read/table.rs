//! Rows with their scores, in any order that a search can ask for, and in groups.

use std::{cmp::Ordering, collections::HashMap};

use esker_index::{Document, Matches, Read, Work};
use esker_model::{Boost, Column, FieldReader, SortKey, geo::Point};
use smallvec::SmallVec;

/// Bytes that sort as a value does.
pub type Form = SmallVec<[u8; 16]>;

#[derive(Clone, Copy)]
pub struct Row {
    pub document: Document,
    pub score: f32,
    /// Rows that the keys so far cannot tell apart have the same, and an earlier row a lower one.
    tier: u32,
}

/// Some rows of one value, in order. A row with no value is a group of its own.
pub struct Group {
    pub value: Option<Form>,
    pub rows: Vec<Row>,
}

pub struct Table<'t, 'a> {
    pub reader: &'t FieldReader,
    /// They include the rows.
    pub matches: &'t Matches<'a>,
    /// Each with whether it descends.
    pub order: &'t [(SortKey, bool)],
}

impl Row {
    pub fn new(document: Document, score: f32) -> Self {
        Self { document, score, tier: 0 }
    }
}

/// All that take rows want them in the order of their documents.
impl Table<'_, '_> {
    pub fn for_each_value(
        &self,
        rows: &[Row],
        column: &Column,
        visit: impl FnMut(usize, &[u8]),
    ) -> Read<()> {
        let mut own = self.matches.clone();
        own.retain_documents(rows.iter().map(|row| row.document))?;
        own.for_each_value(self.reader, column, visit)
    }

    /// A list counts by the element that lifts it most.
    pub fn factors(&self, rows: &[Row], boost: &Boost) -> Read<Vec<f64>> {
        let mut factors = vec![1.0; rows.len()];
        self.for_each_value(rows, &boost.column, |at, form| {
            factors[at] = boost.factor(form).max(factors[at])
        })?;
        Ok(factors)
    }

    /// The first so many, in order. Each key is read only for the rows that the ones before it leave.
    pub fn first(&self, mut rows: Vec<Row>, depth: usize) -> Read<Vec<Row>> {
        for (key, descending) in self.order.iter().chain([&(SortKey::Key, false)]) {
            self.matches.spend(Work::SortedKeys(rows.len() / 16))?;
            let values = self.values(&rows, key, *descending)?;
            let compare = |&a: &u32, &b: &u32| {
                let (a, b) = (a as usize, b as usize);
                rows[a].tier.cmp(&rows[b].tier).then_with(|| {
                    by_value(&values[a], &values[b], *descending || matches!(key, SortKey::Score))
                })
            };
            let mut kept = Vec::from_iter(0..rows.len() as u32);
            if depth < kept.len() {
                let last = *kept.select_nth_unstable_by(depth - 1, compare).1;
                kept.retain(|it| compare(it, &last).is_le());
            }
            kept.sort_unstable_by(compare);
            let tiers = (0..).zip(kept.chunk_by(|a, b| compare(a, b).is_eq()));
            let mut next = Vec::from_iter(
                tiers.flat_map(|(tier, tied)| tied.iter().map(move |&at| (at, tier))),
            );
            next.sort_unstable();
            rows = next.into_iter().map(|(at, tier)| Row { tier, ..rows[at as usize] }).collect();
        }
        rows.sort_unstable_by_key(|row| row.tier);
        Ok(rows)
    }

    /// The first so many groups, by their first rows, with up to `size` rows each. It also counts all.
    pub fn groups(
        &self,
        rows: Vec<Row>,
        column: &Column,
        wanted: usize,
        size: usize,
    ) -> Read<(Vec<Group>, usize)> {
        let values = self.values(&rows, &SortKey::Column(column.clone()), false)?;
        self.matches.spend(Work::FacetValues(rows.len()))?;
        // A group is known by the place of one of its rows.
        let mut firsts = HashMap::new();
        let ids =
            Vec::from_iter(values.iter().enumerate().map(|(at, value)| {
                value.as_ref().map_or(at, |it| *firsts.entry(it).or_insert(at))
            }));
        let id_of = |row: &Row| {
            ids[rows
                .binary_search_by_key(&row.document, |it| it.document)
                .expect("it is one of them")]
        };
        let (mut depth, mut places) = (wanted, HashMap::new());
        let mut members = loop {
            let first = self.first(rows.clone(), depth)?;
            for id in first.iter().map(id_of) {
                if places.len() < wanted {
                    let next = places.len();
                    places.entry(id).or_insert(next);
                }
            }
            if places.len() == wanted || depth >= rows.len() {
                break first;
            }
            depth *= 8;
        };
        if size > 1 {
            let all = Vec::from_iter(
                rows.iter().zip(&ids).filter(|it| places.contains_key(it.1)).map(|it| *it.0),
            );
            members = self.first(all, usize::MAX)?;
        }
        let mut groups =
            Vec::from_iter((0..places.len()).map(|_| Group { value: None, rows: Vec::new() }));
        for row in members {
            if let Some(group) = places
                .get(&id_of(&row))
                .map(|&place| &mut groups[place])
                .filter(|it| it.rows.len() < size)
            {
                group.value.clone_from(&values[id_of(&row)]);
                group.rows.push(row);
            }
        }
        Ok((groups, ids.iter().enumerate().filter(|&(at, &id)| at == id).count()))
    }

    /// A list counts as whichever of its elements comes first.
    pub fn values(&self, rows: &[Row], key: &SortKey, descending: bool) -> Read<Vec<Option<Form>>> {
        let mut values = vec![None; rows.len()];
        let mut offer = |at: usize, form: &[u8]| {
            let form = Some(form.into());
            if by_value(&form, &values[at], descending).is_lt() {
                values[at] = form;
            }
        };
        match key {
            SortKey::Column(column) => self.for_each_value(rows, column, offer)?,
            // The bits of a distance sort as it does.
            SortKey::Distance(column, from) => self.for_each_value(rows, column, |at, form| {
                offer(at, &from.metres_to(Point::decode(form)).to_be_bytes())
            })?,
            SortKey::Score => {
                rows.iter().enumerate().for_each(|(at, row)| offer(at, &sortable(row.score)))
            }
            SortKey::Key => rows.iter().enumerate().try_for_each(|(at, row)| {
                self.matches.key(row.document).map(|key| offer(at, &key))
            })?,
        }
        Ok(values)
    }
}

/// NULL comes last in both directions.
fn by_value(a: &Option<Form>, b: &Option<Form>, descending: bool) -> Ordering {
    a.is_none().cmp(&b.is_none()).then_with(|| if descending { b.cmp(a) } else { a.cmp(b) })
}

fn sortable(score: f32) -> [u8; 4] {
    let bits = (score + 0.0).to_bits();
    if score < 0.0 { !bits } else { bits | 1 << 31 }.to_be_bytes()
}
