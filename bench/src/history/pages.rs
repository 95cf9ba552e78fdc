//! A page of one key's history against a page of a scan, in process.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use esker_engine::Past;
use esker_io::system::System;
use esker_model::{HistoryQuery, HistorySource, ReadOptions};
use xxhash_rust::xxh3::xxh3_64;

use super::view::{catch_up, create_view, view_of};
use crate::{
    dataset::{self, Dataset, Generation},
    embedded::{self, NO_DEADLINE},
    fill,
    latency::Latencies,
    reads::{Answer, Query},
    report::{Figure, Report},
    rig::Rig,
};

const MAIN: &str = "main";
/// Of every key, which makes one page.
const REVISIONS: Generation = 100;
/// So many keys are asked about, whatever the size.
const SAMPLE: u64 = 2000;
const TURNS: usize = 3;

pub fn run(rig: &Rig, report: &mut Report) -> Result<()> {
    for keys in [10_000, 100_000] {
        let (data, dir) = (rig.dataset(keys)?, rig.scratch()?);
        let revisions = u64::from(data.keys() * REVISIONS);
        let mut measure = |source| {
            let [page, scan] = measure(rig, dir.path(), &data, source)?;
            let name = format!("{revisions} revisions, {source}: page p50, against a scan");
            report.add(Figure::new(name, page, "µs").against(scan).at_most(2.0))
        };

        let server = rig.start_esker(dir.path(), &[])?;
        let (mut collection, mut view) = (server.create(MAIN)?, create_view(&server, MAIN)?);
        (1..=REVISIONS).try_for_each(|it| fill::write_all(&mut collection, &data, it).map(drop))?;
        catch_up(&mut view, revisions)?;
        collection.compact(None)?;
        server.stop()?;
        measure(HistorySource::View)?;

        let server = rig.start_esker(dir.path(), &[])?;
        view_of(&server, MAIN)?.drop_collection()?;
        server.stop()?;
        measure(HistorySource::LogWindow)?;
    }
    Ok(())
}

/// The p50 of a page of history, and of a scan.
fn measure(rig: &Rig, dir: &Path, data: &Dataset, source: HistorySource) -> Result<[f64; 2]> {
    let data = data.clone();
    embedded::on_shard(rig, dir, async move |shard| {
        let placement = &shard.host().locate(&MAIN.parse()?)?;
        let past = Past { shard, placement, deadline: NO_DEADLINE };
        let sample = || (0..SAMPLE).map(|position| data.scattered(position));
        let (mut pages, mut scans) = (Latencies::default(), Latencies::default());
        for turn in 0..=TURNS {
            // The first turn maps and verifies the blocks.
            if turn == 1 {
                (pages, scans) = Default::default();
            }
            for number in sample() {
                pages.record(time_page(&past, &data, number, source).await?);
            }
            for number in sample() {
                scans.record(time_scan(&past, &data, number).await?);
            }
        }
        Ok([pages, scans].map(|times| times.micros(50.0)))
    })
}

async fn time_page(
    past: &Past<'_, System>,
    data: &Dataset,
    number: u32,
    source: HistorySource,
) -> Result<Duration> {
    let (query, started) = (HistoryQuery::new(dataset::key(number)), Instant::now());
    let page = past.history(query, &ReadOptions::default()).await?;
    let spent = started.elapsed();

    ensure!(page.source == source, "the page is from {}, not from {source}", page.source);
    let mut body = Vec::new();
    let written = (1..=REVISIONS).map(|generation| {
        data.write_body(number, generation, &mut body);
        Some(xxh3_64(&body))
    });
    let is_right = page.revisions.iter().map(|revision| revision.hash).eq(written);
    ensure!(is_right, "key {number} has other revisions than were written");
    Ok(spent)
}

async fn time_scan(past: &Past<'_, System>, data: &Dataset, number: u32) -> Result<Duration> {
    let (question, options) = (Query::PrefixScan.about(data, number), ReadOptions::default());
    let (asked, started) = (question.clone(), Instant::now());
    let (collection, snapshot) =
        past.shard.snapshot(past.placement, &options, None, past.deadline).await?;
    let read = move |access| {
        let mut answer = Answer::default();
        asked.ask(&snapshot, access, &mut answer).map(|()| answer)
    };
    let answer = collection.read(read).await?;
    let spent = started.elapsed();
    question.check(&answer, data, REVISIONS).map(|()| spent)
}
