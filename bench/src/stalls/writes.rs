//! Writes that are large in their rows, their matches, their words or their operations.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use esker_client::{
    Batch, CollectionOptions, ErrorCode, KeyRange, Metric, Read, Search, VectorSpace,
    blocking::Collection, limits,
};

use super::bed::{
    Bed, DEFAULT_BUDGET_MIB, MAX_WAIT_MILLIS, SMALL_BUDGET_MIB, key, millis, write_rows,
};
use crate::{
    fill,
    report::{Figure, Report},
    rig::Rig,
};

const DIMENSIONS: usize = 384;

/// The same for the same number.
fn vector(number: u32) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(number.into());
    (0..DIMENSIONS).map(|_| rng.f32() - 0.5).collect()
}

pub fn import(rig: &Rig, report: &mut Report) -> Result<()> {
    let (bed, rows) = (Bed::start(rig, DEFAULT_BUDGET_MIB)?, rig.shrunk(375_000));
    let options = CollectionOptions::default().field("n:int".parse()?);
    let mut main = bed.server.collection("main")?;
    main.create(options.vector(VectorSpace::new(DIMENSIONS, Metric::Cosine)))?;
    let put = |batch: &mut Batch, number| {
        batch.put(key(number), format!(r#"{{"n":{number}}}"#)).vector(&vector(number));
    };
    write_rows(&mut main, 0..1, put)?;

    type Probe = fn(&mut Collection) -> Result<bool>;
    let probes: [(&str, f64, Probe); 3] = [
        ("get", MAX_WAIT_MILLIS, |on| Ok(on.get(key(0))?.is_some())),
        ("filter", 1000.0, |on| Ok(count_where(on, "n = 0")? == 1)),
        ("vector search", 1000.0, |on| {
            let hits = on.search(Search::new().vector(vector(0)), Read::latest())?.rows;
            Ok(hits.first().is_some_and(|hit| hit.key == key(0).as_bytes()))
        }),
    ];
    let (took, waits) = bed.watch("import", report, || {
        let writer = thread::spawn(move || millis(|| write_rows(&mut main, 1..rows, put)));
        let longest_wait = |(name, _, probe): (&str, f64, Probe)| {
            let (mut reader, mut longest) = (bed.server.collection("main")?, 0.0f64);
            while !writer.is_finished() {
                let (is_right, took) = millis(|| probe(&mut reader))?;
                ensure!(is_right, "a {name} did not find the first row");
                longest = longest.max(took);
                thread::sleep(Duration::from_millis(50));
            }
            Ok(longest)
        };
        let waits = thread::scope(|scope| {
            let readers = probes.map(|probe| scope.spawn(move || longest_wait(probe)));
            readers.map(|reader| reader.join().expect("a reader does not panic"))
        });
        Ok((writer.join().expect("the writer does not panic")?.1, waits))
    })?;
    fill::check_count(&mut bed.server.collection("main")?, rows.into())?;
    report.add(Figure::new("import: rows", f64::from(rows) / took * 1e3, "/s"))?;
    for ((name, limit, _), wait) in probes.into_iter().zip(waits) {
        let name = format!("import: longest strict {name} of the same collection");
        report.add(Figure::new(name, wait?, "ms").at_most(limit))?;
    }
    Ok(())
}

pub fn delete_where(rig: &Rig, report: &mut Report) -> Result<()> {
    const SPARED: u32 = 1000;
    let (bed, doomed) = (Bed::start(rig, SMALL_BUDGET_MIB)?, rig.shrunk(1_000_000));
    let mut main = bed.create("main", &["n:int"])?;
    let put =
        |batch: &mut Batch, number| _ = batch.put(key(number), format!(r#"{{"n":{number}}}"#));
    write_rows(&mut main, 0..SPARED + doomed, put)?;
    let mut batch = Batch::new();
    batch.delete_where(&*format!("n >= {SPARED}"));
    let (ack, took) = bed.watch("delete by filter", report, || {
        let deleted = millis(|| Ok(main.write(&batch)?))?;
        fill::check_count(&mut main, SPARED.into())?;
        main.flush()?;
        Ok(deleted)
    })?;
    ensure!(ack.deleted == Some(doomed.into()), "it deleted {:?} rows", ack.deleted);
    let before = main.count(KeyRange::all(), Read::as_of(ack.commit_ts.previous()))?.count;
    ensure!(before == u64::from(SPARED + doomed), "only {before} rows were left before its commit");
    report.add(Figure::new(format!("delete by filter: {doomed} rows"), took, "ms"))
}

pub fn words(rig: &Rig, report: &mut Report) -> Result<()> {
    const DOCUMENTS: u32 = 4;
    let bed = Bed::start(rig, SMALL_BUDGET_MIB)?;
    let mut main = bed.create("main", &["t:text"])?;
    let body = |words| {
        format!(r#"{{"t":"{}"}}"#, String::from_iter((0..words).map(|it| format!("{it:x} "))))
    };
    let most = limits::MAX_DOCUMENT_TERMS as u32;
    let (excessive, allowed) = (body(rig.shrunk(2_200_000).max(most + 1)), body(most));
    let [refused, indexed] = bed.watch("words", report, || {
        let ((), refused) = millis(|| {
            (0..DOCUMENTS).try_for_each(|number| {
                let code = main.put(key(number), &*excessive).err().map(|error| error.code());
                ensure!(code == Some(ErrorCode::LimitExceeded), "too many words gave {code:?}");
                Ok(())
            })
        })?;
        let (hits, indexed) = millis(|| {
            (0..DOCUMENTS).try_for_each(|number| main.put(key(number), &*allowed).map(drop))?;
            Ok(main.search(Search::new().text(format!("{:x}", most - 1)), Read::latest())?.rows)
        })?;
        ensure!(hits.len() == DOCUMENTS as usize, "{} documents have their last word", hits.len());
        main.flush()?;
        Ok([refused, indexed].map(|took| took / f64::from(DOCUMENTS)))
    })?;
    report
        .add(Figure::new("words: refusing a document of too many", refused, "ms").at_most(500.0))?;
    report.add(Figure::new("words: indexing a document at the limit", indexed, "ms"))
}

pub fn large_batches(rig: &Rig, report: &mut Report) -> Result<()> {
    let (bed, rows) =
        (Bed::start(rig, DEFAULT_BUDGET_MIB)?, rig.shrunk(limits::MAX_BATCH_OPS as u32));
    let mut main = bed.create("main", &["n:int"])?;
    // The puts come near to the largest frame.
    let (mut puts, mut patches, padding) = (Batch::new(), Batch::new(), "x".repeat(600));
    for number in 0..rows {
        puts.put(key(number), format!(r#"{{"n":0,"padding":"{padding}"}}"#));
        patches.patch(key(number), r#"{"n":1}"#);
    }
    for (name, batch, filter) in
        [("batch of puts", puts, "n = 0"), ("batch of patches", patches, "n = 1")]
    {
        let (_, took) = bed.watch(name, report, || millis(|| Ok(main.write(&batch)?)))?;
        ensure!(count_where(&mut main, filter)? == u64::from(rows), "a {name} missed some rows");
        report.add(Figure::new(format!("{name}: {rows} operations"), took, "ms"))?;
    }
    Ok(())
}

fn count_where(collection: &mut Collection, filter: &str) -> Result<u64> {
    Ok(collection.count_where(KeyRange::all(), filter, Read::latest())?.count)
}
