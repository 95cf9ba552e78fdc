//! Times searches in process, for the figures that set Esker against itself.

use std::{iter, path::Path, sync::Arc, time::Instant};

use anyhow::{Context, Result};
use esker_engine::{Access, Collection, Columns, Read, Snapshot};
use esker_io::system::System;
use esker_model::{ReadOptions, Scan, TextQuery, VectorQuery};

use super::{
    engine::{Answers, Ask, By},
    esker::{Generation, Keys, in_section},
};
use crate::{
    corpus::{Corpus, TOP},
    embedded,
    latency::Latencies,
    rig::Rig,
};

const TURNS: usize = 5;

pub struct Arm<'a> {
    pub collection: &'static str,
    pub corpus: &'a Corpus,
    pub generation: Generation,
    pub ask: &'a Ask,
}

/// Keys, bodies and scores.
type Page = Vec<(Vec<u8>, Vec<u8>, Option<f32>)>;

/// The p50 of each arm, in microseconds, and its answers.
pub fn measure<const ARMS: usize>(
    rig: &Rig,
    dir: &Path,
    arms: [Arm<'_>; ARMS],
) -> Result<[(f64, Answers); ARMS]> {
    let work = arms.each_ref().map(|arm| {
        let scans = arm.ask.queries.clone().map(|query| Arc::new(scan(arm, query)));
        let read = arm.generation.as_of.map(ReadOptions::as_of).unwrap_or_default();
        (scans.collect::<Vec<_>>(), read)
    });
    let names = arms.each_ref().map(|arm| arm.collection);
    let outcomes = embedded::run(rig, dir, names, async move |collections| {
        let mut outcomes = [(); ARMS].map(|()| (Latencies::default(), Vec::new()));
        for _ in 0..TURNS {
            for ((collection, (scans, read)), (times, pages)) in
                iter::zip(&collections, &work).zip(&mut outcomes)
            {
                // The arm before has filled the processor's caches with its own data.
                ask(collection, scans, read, &mut Latencies::default()).await?;
                *pages = ask(collection, scans, read, times).await?;
            }
        }
        Ok(outcomes)
    })?;

    let mut measured = outcomes.each_ref().map(|it| (it.0.micros(50.0), Answers::default()));
    for ((arm, (_, pages)), (_, answers)) in iter::zip(arms, outcomes).zip(&mut measured) {
        let keys = Keys::new(arm.corpus);
        for page in pages {
            let rows = page.iter().map(|(key, body, score)| (&key[..], &body[..], *score));
            keys.record(rows, arm.generation, answers)?;
        }
    }
    Ok(measured)
}

fn scan(Arm { corpus, ask, .. }: &Arm<'_>, query: usize) -> Scan {
    let (text, vector) = (&ask.texts[query], corpus.queries.vectors.get(query));
    let text = TextQuery { text: text.clone(), ..TextQuery::default() };
    let vector =
        VectorQuery { vector: vector.into(), effort: Some(ask.effort), ..VectorQuery::default() };
    Scan {
        texts: Vec::from_iter((ask.by == By::Text).then_some(text)),
        vectors: Vec::from_iter((ask.by == By::Vector).then_some(vector)),
        filter: ask.section.as_deref().map(in_section),
        limit: TOP,
        ..Scan::default()
    }
}

async fn ask(
    collection: &Collection<System>,
    scans: &[Arc<Scan>],
    read: &ReadOptions,
    times: &mut Latencies,
) -> Result<Vec<Page>> {
    let mut pages = Vec::new();
    for scan in scans {
        let (scan, started) = (Arc::clone(scan), Instant::now());
        let snapshot = collection.try_snapshot(read, None)?;
        let snapshot = snapshot.context("the collection has not reached a snapshot")?;
        let snapshot = snapshot.reading(Columns::Body);
        pages.push(collection.read(move |access| page(&snapshot, &scan, access)).await?);
        times.record(started.elapsed());
    }
    Ok(pages)
}

fn page(snapshot: &Snapshot, scan: &Scan, access: Access) -> Read<Page> {
    let mut page = Page::with_capacity(TOP);
    snapshot.scan(scan, access, |row, score| {
        page.push((row.key.to_vec(), row.body.unwrap_or_default().into_owned(), score));
        Ok(())
    })?;
    Ok(page)
}
