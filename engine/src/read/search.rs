//! Reads that go through the search indexes: filters, sorts, facets and rankings.

use esker_index::{Access, Arena, Columns, Layer, Matches, Meter, Read, Work};
use esker_model::{
    Boost, Condition, Facet, FieldReader, Filter, KeyRange, Result, Scan, SortKey, Timestamp,
};

use super::{
    ReadState, aggregates,
    details::Describer,
    page::{PageEnd, PageWriter},
    pager::Pager,
    ranking::Ranker,
    selection::Selection,
    table::Table,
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
    /// All the rows that may be read. The scan's own range and filter are yet to be applied.
    pub matches: Matches<'a>,
    pub snapshot: Timestamp,
    /// Where the previous page got to.
    pub position: Option<&'s [u8]>,
    pub page: PageWriter<'s>,
    pub columns: Columns,
}

impl Search<'_, '_> {
    /// In the place of a token, its end has the position that it got to.
    pub fn run(self) -> Read<PageEnd> {
        let Self { scan, reader, matches: readable, snapshot, position, page, columns } = self;
        let (options, arena) = (&scan.options, Arena::default());
        readable.spend(Work::FilterBytes(scan.filter.as_ref().map_or(0, |it| it.text.len())))?;
        let condition =
            scan.filter.as_ref().map(|filter| Condition::new(filter, reader)).transpose()?;
        let order = scan.sort.iter().map(|it| Ok((SortKey::new(it, reader)?, it.descending)));
        let mut order = order.collect::<Result<Vec<_>>>()?;
        let boosts = &options
            .boosts
            .iter()
            .map(|it| Boost::new(it, reader, snapshot))
            .collect::<Result<Vec<_>>>()?;
        let highlights =
            options.highlights.iter().map(|name| reader.text_field(name)).collect::<Result<_>>()?;
        let ranker = &Ranker::new(reader, &readable, scan, &arena)?;
        if order.is_empty() && (scan.is_ranked() || !boosts.is_empty()) {
            order.push((SortKey::Score, true));
        }

        let passing = |condition: Option<&Condition>| {
            let mut matches = readable.clone();
            condition.iter().try_for_each(|condition| matches.retain(condition))?;
            ranker.likened.iter().for_each(|&document| matches.remove(document));
            matches.retain_keys(&scan.range).map(|()| matches)
        };
        let table = &Table { reader, matches: &passing(condition.as_ref())?, order: &order };
        let selection = &Selection { table, ranker, boosts, options };
        let mut end = PageEnd::default();
        if options.total || !(scan.facets.is_empty() && options.stats.is_empty()) {
            let rows = selection.counted(table.matches.clone())?;
            end.summary.total = options.total.then(|| rows.count());
            for name in &options.stats {
                end.summary.stats.insert(
                    name.clone(),
                    aggregates::stats(reader, &rows, &reader.numeric(name)?)?,
                );
            }
            for spelling in &scan.facets {
                let facet = Facet::new(spelling, reader)?;
                let others = condition.as_ref().filter(|_| facet.is_unfiltered).map(|it| {
                    let others =
                        it.conjuncts().into_iter().filter(|part| !part.is_about(&facet.column));
                    selection.counted(passing(Some(&Condition::All(others.cloned().collect())))?)
                });
                let counts = aggregates::facet(
                    reader,
                    others.transpose()?.as_ref().unwrap_or(&rows),
                    &facet,
                    scan.facet_limit,
                )?;
                let is_taken =
                    end.facets.contains_key(&facet.field) || scan.facets.contains(&facet.field);
                end.facets.insert(if is_taken { spelling.clone() } else { facet.field }, counts);
            }
        }
        let describer = Describer { table, ranker, boosts, highlights, explains: options.explain };
        Pager { scan, selection, describer, position, page, columns, end }.run()
    }
}
