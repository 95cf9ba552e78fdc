//! Reads that go through the search indexes: filters, sorts, facets and rankings.

use std::collections::HashMap;

use esker_index::{Access, Columns, Layer, Matches, Meter, Placed, Read, Work};
use esker_model::{
    Column, Condition, ErrorCode, FacetCount, Facets, FieldReader, Filter, KeyRange, Result, Scan,
    Timestamp,
};

use super::{
    page::PageWriter,
    ranking::{Given, Ranker},
    state::ReadState,
};

/// Runs `read` on the rows that the snapshot shows in `range` and that pass `filter`. With
/// `range_statistics`, no row outside the range bears on a score.
pub fn with_matches<T>(
    state: &ReadState,
    snapshot: Timestamp,
    (range, filter, range_statistics): (&KeyRange, Option<&Filter>, bool),
    access: Access,
    read: impl FnOnce(Matches<'_>) -> Read<T>,
) -> Read<T> {
    access.allow(Work::FilterBytes(filter.map_or(0, |it| it.text.len())))?;
    let condition = filter.map(|filter| Condition::new(filter, &state.reader)).transpose()?;
    let visible = state.visible_at(snapshot, access)?;
    let indexes: Vec<_> = state.deltas.iter().map(|delta| delta.indexes()).collect();

    let mut layers: Vec<Layer<'_>> = Vec::new();
    for (set, halves) in state.sets.iter().zip(&visible.sets) {
        for (is_past, live) in [false, true].into_iter().zip(halves).filter(|it| it.1.count() > 0) {
            layers.push(set.layer(is_past, live));
        }
    }
    let deltas = state.deltas.iter().zip(&visible.deltas).zip(&indexes);
    layers.extend(
        deltas.filter(|it| it.0.1.count() > 0).map(|((delta, live), of)| delta.layer(live, of)),
    );

    let meter = Meter::new(access);
    let in_range;
    if range_statistics {
        let mut matches = Matches::all(&layers, &meter);
        matches.retain_keys(range)?;
        in_range = matches.into_live();
        layers.iter_mut().zip(&in_range).for_each(|(layer, live)| layer.live = live);
        layers.retain(|layer| layer.live.count() > 0);
    }
    let mut matches = Matches::all(&layers, &meter);
    if let Some(condition) = &condition {
        matches.retain(condition)?;
    }
    matches.retain_keys(range)?;
    read(matches)
}

/// One page of a scan that needs the indexes.
pub struct Search<'s, 'a> {
    pub scan: &'a Scan,
    pub reader: &'s FieldReader,
    pub matches: Matches<'a>,
    /// Where the previous page got to.
    pub position: Option<&'s [u8]>,
    pub page: PageWriter<'s>,
    pub columns: Columns,
}

impl<'a> Search<'_, 'a> {
    /// Gives the position that the page got to, if more follows, and the facets.
    pub fn run(mut self) -> Read<(Option<Vec<u8>>, Facets)> {
        let Scan { text, vector, sort, .. } = self.scan;
        let ranker = Ranker::new(self.reader, &self.matches, text.as_ref(), vector.as_ref())?;
        let sort = sort
            .as_ref()
            .map(|it| comparable(self.reader, &it.field).map(|field| (field, it.descending)));
        let (sort, facets) = (sort.transpose()?, self.facets(&ranker)?);
        let position = match sort {
            None if !self.scan.is_ranked() => self.by_key()?,
            Some(sort) if ranker.vector.is_none() => self.by_field(sort, &ranker)?,
            _ => self.by_score(sort, &ranker)?,
        };
        Ok((position, facets))
    }

    /// Over every row that the scan could give on any page.
    fn facets(&self, ranker: &Ranker<'a>) -> Read<Facets> {
        if self.scan.facets.is_empty() {
            return Ok(Facets::new());
        }
        let mut rows = self.matches.clone();
        if let Some(text) = &ranker.text {
            text.narrow(&mut rows)?;
        }
        if let Some((index, _)) = &ranker.vector {
            let mut with_vector = self.matches.clone();
            with_vector.retain(&Condition::HasVector { index: index.id, holds: true })?;
            if ranker.text.is_some() { rows.include(&with_vector) } else { rows = with_vector }
        }
        let facet = |name: &String| {
            let column = comparable(self.reader, name)?;
            let count = |(form, count, one)| {
                let value = match column.decode(form) {
                    None => FieldReader::find_string(
                        &rows.version(one, Columns::Body)?.body.unwrap_or_default(),
                        form,
                    ),
                    whole => whole,
                };
                Ok(FacetCount::new(value.unwrap_or_default(), count))
            };
            let counts = rows.facet(&column, self.scan.facet_limit)?.into_iter().map(count);
            Ok((name.clone(), counts.collect::<Read<_>>()?))
        };
        self.scan.facets.iter().map(facet).collect()
    }

    fn by_key(&mut self) -> Read<Option<Vec<u8>>> {
        if let Some(last) = self.position {
            self.matches.retain_keys(&KeyRange::beyond(last, self.scan.reverse))?;
        }
        let rows = self.matches.first_by_key(self.scan.reverse, self.scan.limit + 1)?;
        Ok(self.fill(&rows, |_| None)?.map(|last| last.key.to_vec()))
    }

    /// A position is the length of the key, the key, and then, unless it is NULL, 0 and the value.
    fn by_field(
        &mut self,
        (column, descending): (Column, bool),
        ranker: &Ranker<'a>,
    ) -> Read<Option<Vec<u8>>> {
        if let Some(text) = &ranker.text {
            text.narrow(&mut self.matches)?;
        }
        let after = self.position.and_then(|position| {
            let (length, rest) = position.split_first_chunk()?;
            let (key, value) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
            Some((value.get(1..), key))
        });
        let rows = self.matches.first_by_field(&column, descending, after, self.scan.limit + 1)?;
        let last =
            self.fill(&rows, |row| ranker.text.as_ref().map(|text| text.score_of(row.document)))?;
        Ok(last.map(|Placed { key, value, .. }| {
            let marker = if value.is_some() { &[0][..] } else { &[] };
            [&(key.len() as u16).to_le_bytes(), &**key, marker, value.unwrap_or_default()].concat()
        }))
    }

    /// Every row with a vector is some distance from the query, so there a sort orders the page.
    fn by_score(
        &mut self,
        sort: Option<(Column, bool)>,
        ranker: &Ranker<'a>,
    ) -> Read<Option<Vec<u8>>> {
        let mut given = self.position.map(Given::decode).unwrap_or_default();
        let room = given.room_for(self.scan.limit)?;
        let mut hits = ranker.best(&self.matches, given.count() + room + 1)?;
        given.remove_from(&mut hits);
        let found = hits.len();
        hits.truncate(room);
        if let Some((column, descending)) = &sort {
            self.matches.retain_hits(&hits)?;
            let sorted = self.matches.first_by_field(column, *descending, None, room)?;
            let places: HashMap<_, usize> =
                sorted.iter().map(|row| row.document).zip(0..).collect();
            hits.sort_unstable_by_key(|hit| places[&hit.document]);
        }
        let mut written = 0;
        while let Some(hit) = hits.get(written).filter(|_| !self.page.is_full()) {
            self.page.push(self.matches.version(hit.document, self.columns)?, Some(hit.score))?;
            given.add(&hit.key, ranker.is_stable() && sort.is_none());
            written += 1;
        }
        Ok((written < found).then(|| given.encode()))
    }

    /// Gives the last row of the page, if others are left.
    fn fill<'r>(
        &mut self,
        rows: &'r [Placed<'a>],
        score: impl Fn(&Placed<'a>) -> Option<f32>,
    ) -> Read<Option<&'r Placed<'a>>> {
        for (index, row) in rows.iter().enumerate() {
            if self.page.is_full() {
                return Ok(Some(&rows[index - 1]));
            }
            self.page.push(self.matches.version(row.document, self.columns)?, score(row))?;
        }
        Ok(None)
    }
}

fn comparable(reader: &FieldReader, name: &str) -> Result<Column> {
    let column = reader.column(name)?;
    if column.is_text() {
        let why = format!("field {name:?} is text, which cannot be sorted or counted by");
        return Err(ErrorCode::InvalidArgument.with(why));
    }
    Ok(column)
}
