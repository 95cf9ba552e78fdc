//! Facets and statistics of some rows.

use esker_index::{Columns, Document, Matches, Read, Work};
use esker_model::{
    Buckets, Column, Condition, Facet, FacetCount, FieldKind, FieldReader, Period, Stats, Time,
    ValueRange, limits,
};
use serde_json::{Number, Value};

pub fn facet(
    reader: &FieldReader,
    rows: &Matches<'_>,
    facet: &Facet,
    limit: usize,
) -> Read<Vec<FacetCount>> {
    let column = &facet.column;
    match &facet.buckets {
        Buckets::Values => {
            let count =
                |(form, count, one)| Ok(FacetCount::new(value(rows, column, form, one)?, count));
            rows.facet(column, limit)?.into_iter().map(count).collect()
        }
        Buckets::Ranges(ranges) => {
            let count = |(spelling, range): &(String, ValueRange)| {
                let mut within = rows.clone();
                within.retain(&Condition::Within {
                    column: column.clone(),
                    ranges: vec![range.clone()],
                    test: None,
                    holds: true,
                })?;
                Ok(FacetCount::new(spelling.as_str().into(), within.count()))
            };
            ranges.iter().map(count).collect()
        }
        &Buckets::Periods(period) => histogram(reader, rows, column, period),
    }
}

/// The value that has this form in a row. The index may have only the start of it.
pub fn value(rows: &Matches<'_>, column: &Column, form: &[u8], row: Document) -> Read<Value> {
    Ok(match column.decode(form) {
        Some(whole) => whole,
        None => FieldReader::find_string(
            &rows.version(row, Columns::Body)?.body.unwrap_or_default(),
            form,
        )
        .unwrap_or_default(),
    })
}

/// A row counts once in each period that it has a time in. Periods with none are left out.
fn histogram(
    reader: &FieldReader,
    rows: &Matches<'_>,
    column: &Column,
    period: Period,
) -> Read<Vec<FacetCount>> {
    let mut all = Vec::new();
    rows.for_each_value(reader, column, |row, form| {
        all.push((period.start(Time::decode(form)), row))
    })?;
    rows.spend(Work::FacetValues(all.len()))?;
    all.sort_unstable();
    all.dedup();
    let buckets = all.chunk_by(|a, b| a.0 == b.0);
    limits::check("periods in a histogram", buckets.clone().count(), limits::MAX_PAGE_ROWS)?;
    Ok(buckets
        .map(|rows| FacetCount::new(rows[0].0.to_string().into(), rows.len() as u64))
        .collect())
}

/// Of an undeclared member, only the numbers count.
pub fn stats(reader: &FieldReader, rows: &Matches<'_>, column: &Column) -> Read<Stats> {
    let (mut count, mut ends, mut whole, mut fractions) =
        (0, None::<[Vec<u8>; 2]>, 0i128, Vec::new());
    let is_time = column.kind == Some(FieldKind::Time);
    rows.for_each_value(reader, column, |_, form| {
        if !is_time {
            let Some(Value::Number(number)) = column.decode(form) else { return };
            match number.as_i128() {
                Some(number) => whole += number,
                None => fractions.extend(number.as_f64()),
            }
        }
        count += 1;
        let [least, most] = ends.get_or_insert_with(|| [form.to_vec(), form.to_vec()]);
        for end in [(form < &**least).then_some(least), (form > &**most).then_some(most)]
            .into_iter()
            .flatten()
        {
            form.clone_into(end);
        }
    })?;
    let Some([min, max]) =
        ends.map(|ends| ends.map(|form| column.decode(&form).unwrap_or_default()))
    else {
        return Ok(Stats::default());
    };
    // Floats are added in order, so that the sum does not depend on where the rows lie.
    rows.spend(Work::FacetValues(fractions.len()))?;
    fractions.sort_unstable_by(f64::total_cmp);
    let total = fractions.iter().sum::<f64>() + whole as f64;
    let sum = Number::from_i128(whole)
        .filter(|_| fractions.is_empty())
        .map_or(total.into(), Value::Number);
    let (sum, mean) =
        if is_time { Default::default() } else { (sum, (total / count as f64).into()) };
    Ok(Stats { count, min, max, sum, mean })
}
