//! Finds the rows of one page of a search, by the cheapest way that its order allows.

use esker_index::{Columns, Matches, Placed, Read};
use esker_model::{Column, Details, KeyRange, Scan, SortKey, limits};

use super::{
    aggregates,
    details::Describer,
    given::Given,
    page::{PageEnd, PageWriter},
    ranking::Places,
    selection::{Selection, USUAL_CANDIDATES},
    table::{Form, Group, Row},
};

pub struct Pager<'p, 'a, 'w> {
    pub scan: &'p Scan,
    pub selection: &'p Selection<'p, 'a>,
    pub describer: Describer<'p, 'a>,
    pub position: Option<&'p [u8]>,
    pub page: PageWriter<'w>,
    pub columns: Columns,
    pub end: PageEnd,
}

impl<'a> Pager<'_, 'a, '_> {
    pub fn run(mut self) -> Read<PageEnd> {
        let (selection @ Selection { table, ranker, boosts, options }, is_ranked) =
            (self.selection, self.scan.is_ranked());
        let is_plain =
            boosts.is_empty() && options.group_by.is_none() && selection.candidates().is_none();
        self.end.continuation = match table.order {
            _ if self.scan.limit == 0 && options.group_by.is_none() => None,
            _ if !is_plain => self.by_table()?,
            [] if !selection.is_cut() => self.by_key()?,
            [(SortKey::Score, _)] if is_ranked => self.by_score()?,
            _ if selection.is_shallow() => self.by_score()?,
            [(SortKey::Column(column), descending)] if !selection.is_cut() => {
                let mut matches = table.matches.clone();
                ranker.narrow(&mut matches)?;
                self.by_field(&matches, column, *descending)?
            }
            _ => self.by_table()?,
        };
        if self.end.details.iter().all(|it| *it == Details::default()) {
            self.end.details.clear();
        }
        Ok(self.end)
    }

    /// A token has gone past the offset already.
    fn offset(&self) -> usize {
        if self.position.is_some() { 0 } else { self.scan.options.offset }
    }

    fn by_key(&mut self) -> Read<Option<Vec<u8>>> {
        let mut matches = self.selection.table.matches.clone();
        if let Some(last) = self.position {
            matches.retain_keys(&KeyRange::beyond(last, self.scan.reverse))?;
        }
        let rows = matches.first_by_key(self.scan.reverse, self.offset() + self.scan.limit + 1)?;
        Ok(self.fill(&rows)?.map(|last| last.key.to_vec()))
    }

    /// A position is the length of the key, the key, and then, unless it is NULL, 0 and the value.
    fn by_field(
        &mut self,
        matches: &Matches<'a>,
        column: &Column,
        descending: bool,
    ) -> Read<Option<Vec<u8>>> {
        let after = self.position.and_then(|position| {
            let (length, rest) = position.split_first_chunk()?;
            let (key, value) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
            Some((value.get(1..), key))
        });
        let rows = matches.first_by_field(
            column,
            descending,
            after,
            self.offset() + self.scan.limit + 1,
        )?;
        Ok(self.fill(&rows)?.map(|Placed { key, value, .. }| {
            let marker = if value.is_some() { &[0][..] } else { &[] };
            [&(key.len() as u16).to_le_bytes(), &**key, marker, value.unwrap_or_default()].concat()
        }))
    }

    /// Gives the last row of the page, if others are left.
    fn fill<'r>(&mut self, rows: &'r [Placed<'a>]) -> Read<Option<&'r Placed<'a>>> {
        for (index, row) in rows.iter().enumerate().skip(self.offset()) {
            if self.page.is_full() {
                return Ok(Some(&rows[index - 1]));
            }
            let score =
                self.selection.ranker.only_text().map_or(0.0, |text| text.score_of(row.document));
            self.push(Row::new(row.document, score), &Places::default())?;
        }
        Ok(None)
    }

    /// Every row with a vector is some distance from the query, so there a sort orders the page.
    fn by_score(&mut self) -> Read<Option<Vec<u8>>> {
        let Selection { table, ranker, options, .. } = self.selection;
        let mut given = self.position.map(Given::decode).unwrap_or_default();
        let ahead = |given: &Given, end: usize| {
            let (mut hits, places) =
                ranker.best(table.matches, end.min(limits::MAX_SEARCH_DEPTH) + 1)?;
            hits.retain(|hit| options.min_score.is_none_or(|least| hit.score >= least));
            given.remove_from(&mut hits, |hit| &hit.key);
            Read::Ok((hits, places))
        };
        // An order that changes with the depth is passed over as the earlier pages had it, or rows
        // would repeat. So that few rankings are made, the depth doubles from page to page.
        let (mut end, mut offset) = (self.scan.limit, self.offset());
        while !ranker.is_stable() && end <= self.offset() {
            let passed = end - (self.offset() - offset);
            ahead(&given, end)?.0.iter().take(passed).for_each(|hit| given.add(&hit.key, false));
            (end, offset) = (2 * end, offset - passed);
        }
        let room = given.room_for(offset + self.scan.limit)?;
        let (mut hits, places) = ahead(&given, end.max(given.count() + room))?;
        let (found, is_sorted) = (hits.len(), !matches!(table.order, [(SortKey::Score, _)]));
        let is_stable = ranker.is_stable() && !is_sorted;
        hits.truncate(room);
        let mut taken = offset.min(hits.len());
        hits.drain(..taken).for_each(|hit| given.add(&hit.key, is_stable));
        let mut rows = Vec::from_iter(hits.iter().map(|hit| Row::new(hit.document, hit.score)));
        if is_sorted {
            rows.sort_unstable_by_key(|row| row.document);
            rows = table.first(rows, usize::MAX)?;
        }
        for row in rows {
            if self.page.is_full() {
                break;
            }
            self.push(row, &places)?;
            given.add(
                &if is_stable { Default::default() } else { table.matches.key(row.document)? },
                is_stable,
            );
            taken += 1;
        }
        Ok((taken < found).then(|| given.encode()))
    }

    /// A row that is in no group counts as one.
    fn by_table(&mut self) -> Read<Option<Vec<u8>>> {
        let selection @ Selection { table, ranker, options, .. } = self.selection;
        let mut given = self.position.map(Given::decode).unwrap_or_default();
        let mut room = self.offset() + self.scan.limit;
        if selection.is_shallow() {
            room = given.room_for(room)?;
        }
        let wanted = given.count() + room + 1;
        let column =
            options.group_by.as_ref().map(|name| table.reader.comparable(name)).transpose()?;
        let mut depth =
            if options.total { limits::MAX_SEARCH_DEPTH } else { USUAL_CANDIDATES.max(wanted) };
        let (groups, places) = loop {
            let (rows, places) = selection.scored(table.matches, depth)?;
            let Some(column) = &column else {
                let alone = |row| Group { value: None, rows: vec![row] };
                break (table.first(rows, wanted)?.into_iter().map(alone).collect(), places);
            };
            let may_go_deeper =
                selection.is_shallow() && selection.candidates().is_none() && rows.len() == depth;
            let (groups, count) =
                table.groups(rows, column, wanted, options.group_size.unwrap_or(1))?;
            self.end.summary.total_groups = options.total.then_some(count as u64);
            if groups.len() == wanted || !may_go_deeper || depth >= limits::MAX_SEARCH_DEPTH {
                break (groups, places);
            }
            depth = limits::MAX_SEARCH_DEPTH.min(4 * depth);
        };
        let named = |group: Group| match &group.value {
            Some(form) => Ok(([&[0], &form[..]].concat().into(), group)),
            None => {
                Ok(([&[1], &*table.matches.key(group.rows[0].document)?].concat().into(), group))
            }
        };
        let mut groups = groups.into_iter().map(named).collect::<Read<Vec<(Form, _)>>>()?;
        given.remove_from(&mut groups, |it| &it.0);

        let is_stable =
            !selection.is_shallow() || ranker.is_stable() && selection.candidates().is_some();
        for (index, (name, Group { value, rows })) in groups.into_iter().enumerate() {
            if index == room || self.page.is_full_of_bytes() {
                return Ok((self.scan.limit > 0).then(|| given.encode()));
            }
            given.add(&name, is_stable);
            for row in if index < self.offset() { Vec::new() } else { rows } {
                let value = column.as_ref().zip(value.as_ref()).map(|(column, form)| {
                    aggregates::value(table.matches, column, form, row.document)
                });
                self.push(row, &places)?.group =
                    column.is_some().then_some(value.transpose()?.unwrap_or_default());
            }
        }
        Ok(None)
    }

    fn push(&mut self, row: Row, places: &Places) -> Read<&mut Details> {
        let is_scored = self.scan.is_ranked() || !self.selection.boosts.is_empty();
        self.page.push(
            self.selection.table.matches.version(row.document, self.columns)?,
            is_scored.then_some(row.score),
        )?;
        Ok(self.end.details.push_mut(self.describer.describe(row, places)?))
    }
}
