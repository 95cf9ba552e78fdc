//! Reads whose cost must follow what they find, and not what they pass over.

use anyhow::{Result, ensure};
use esker_client::{Batch, KeyRange, Read, Scan, Search, Timestamp, blocking::Collection, limits};

use super::bed::{Bed, DEFAULT_BUDGET_MIB, key, millis, write_rows};
use crate::{
    report::{Figure, Report, median},
    rig::Rig,
};

const ROWS: u32 = 1_000_000;
const PAGE_ROWS: u32 = 100;
const ROUNDS: usize = 9;

/// Each document has one of 1,024 rare words, one of 8 common ones, and one more. So a search for
/// all rare words reads as many postings as one for all common words.
pub fn many_terms(rig: &Rig, report: &mut Report) -> Result<()> {
    const RARE: u32 = limits::MAX_QUERY_TERMS as u32;
    const COMMON: u32 = 8;
    let (bed, rows) = (Bed::start(rig, DEFAULT_BUDGET_MIB)?, rig.shrunk(ROWS));
    let mut main = bed.create("main", &["t:text"])?;
    write_rows(&mut main, 0..rows, |batch, number| {
        let (rare, common) = (number % RARE, number % COMMON);
        batch.put(key(number), format!(r#"{{"t":"rare{rare} common{common} other"}}"#));
    })?;
    // It alone has two words of each search, and so comes first.
    main.put("twice", r#"{"t":"rare0 rare1 common0 common1"}"#)?;
    main.compact(None)?;

    let [many, few] = bed.watch("terms", report, || {
        let mut search = |stem: &str, terms: u32| {
            let text = String::from_iter((0..terms).map(|it| format!("{stem}{it} ")));
            median_millis(|| {
                let hits = main.search(Search::new().text(&text), Read::latest())?.rows;
                ensure!(
                    hits.len() == 10 && hits[0].key == b"twice",
                    "a search for {stem} is wrong"
                );
                Ok(())
            })
        };
        Ok([search("rare", RARE)?, search("common", COMMON)?])
    })?;
    let name = format!("terms: a search of {RARE}, against {COMMON} with as many postings");
    report.add(Figure::new(name, many, "ms").against(few).at_most(5.0))
}

pub fn past_expired(rig: &Rig, report: &mut Report) -> Result<()> {
    scan_past("expired rows", rig, report, |main, rows| {
        let put =
            |batch: &mut Batch, number| _ = batch.put(key(number), "{}").expires_at(Timestamp(2));
        write_rows(main, 0..rows, put).map(drop)
    })
}

pub fn past_deleted_range(rig: &Rig, report: &mut Report) -> Result<()> {
    scan_past("a deleted range", rig, report, |main, rows| {
        write_rows(main, 0..rows, |batch, number| _ = batch.put(key(number), "{}"))?;
        let mut batch = Batch::new();
        batch.delete_range(KeyRange::between(key(0), key(rows)));
        Ok(main.write(&batch).map(drop)?)
    })
}

/// `hide` writes so many rows that no read shows. The retention keeps them from being dropped.
fn scan_past(
    what: &str,
    rig: &Rig,
    report: &mut Report,
    hide: impl FnOnce(&mut Collection, u32) -> Result<()>,
) -> Result<()> {
    let (bed, rows) = (Bed::start(rig, DEFAULT_BUDGET_MIB)?, rig.shrunk(ROWS));
    let (mut main, shown) = (bed.create("main", &[])?, rows..rows + PAGE_ROWS);
    hide(&mut main, rows)?;
    write_rows(&mut main, shown.clone(), |batch, number| _ = batch.put(key(number), "{}"))?;
    let stored: u64 = main.flush()?.sets.iter().map(|set| set.versions).sum();
    ensure!(stored > rows.into(), "the hidden rows have been dropped");

    let expected = Vec::from_iter(shown.map(|number| key(number).into_bytes()));
    let name = format!("scan past {what}");
    let [past, after] = bed.watch(&name, report, || {
        let mut scan_from = |first| {
            let range = KeyRange { start: key(first).into_bytes(), end: None };
            median_millis(|| {
                let page = main.scan(Scan::range(range.clone()), Read::latest())?;
                ensure!(page.rows.iter().map(|row| &row.key).eq(&expected), "a scan is wrong");
                Ok(())
            })
        };
        Ok([scan_from(0)?, scan_from(rows)?])
    })?;
    let name = format!("{name}: against one that starts after them");
    report.add(Figure::new(name, past, "ms").against(after).at_most(10.0))
}

fn median_millis(mut read: impl FnMut() -> Result<()>) -> Result<f64> {
    let times = (0..ROUNDS).map(|_| Ok(millis(&mut read)?.1)).collect::<Result<Vec<_>>>()?;
    Ok(median(times))
}
