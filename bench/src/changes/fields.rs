//! Adds a field to documents that have a keyword and a text indexed already.

use std::time::Instant;

use anyhow::{Result, ensure};
use esker_client::{Batch, CollectionOptions, KeyRange, Read, Scan, blocking::Collection};

use crate::{
    dataset::{self, Dataset, KEYS},
    fill,
    latency::Latencies,
    load::{Load, Work},
    report::{Figure, Plot, Report},
    rig::{Rig, Server},
};

const DECLARED: [&str; 2] = ["section:keyword", "text:text"];
/// Each with a filter that it makes possible, and the share of the documents that pass.
const ADDED: [(&str, &str, u32); 2] =
    [("price:int", "price = 0", dataset::PRICES), ("title:text", "title IS NOT NULL", 1)];
const PAGE_ROWS: usize = 5000;

fn create(server: &Server, name: &str, fields: &[&str]) -> Result<Collection> {
    let (mut collection, mut options) = (server.collection(name)?, CollectionOptions::default());
    options.fields = fields.iter().map(|field| field.parse()).collect::<Result<_, _>>()?;
    collection.create(options)?;
    Ok(collection)
}

/// A collection with the declared fields and all the documents, at rest.
pub fn filled(server: &Server, name: &str, data: &Dataset) -> Result<Collection> {
    let mut collection = create(server, name, &DECLARED)?;
    fill::write_all(&mut collection, data, 1)?;
    collection.compact(None)?;
    Ok(collection)
}

fn add_field(collection: &mut Collection, field: &str) -> Result<()> {
    let mut options = CollectionOptions::default();
    options.add_fields.push(field.parse()?);
    Ok(collection.alter(options).map(drop)?)
}

/// The quickest way: pages of a scan become the chunks of a bulk load.
fn reload(from: &mut Collection, to: &mut Collection) -> Result<()> {
    let mut load = to.begin_load()?;
    for page in from.pages(Scan::all().limit(PAGE_ROWS), Read::latest()) {
        let mut chunk = Batch::new();
        page?.rows.into_iter().for_each(|row| _ = chunk.put(row.key, row.body));
        load.add(chunk)?;
    }
    Ok(load.publish().map(drop)?)
}

fn check_matches(
    collection: &mut Collection,
    data: &Dataset,
    filter: &str,
    one_in: u32,
) -> Result<()> {
    let found = collection.count_where(KeyRange::all(), filter, Read::latest())?.count;
    let expected = u64::from(data.keys().div_ceil(one_in));
    ensure!(found == expected, "{found} documents have {filter}, not {expected}");
    Ok(())
}

pub fn against_reload(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(KEYS)?.documents(), rig.scratch()?);
    let server = rig.start_esker(dir.path(), &["net.default_timeout=10m"])?;
    for (number, (field, filter, one_in)) in ADDED.into_iter().enumerate() {
        let mut old = filled(&server, &format!("old{number}"), &data)?;
        let mut new =
            create(&server, &format!("new{number}"), &[&DECLARED[..], &[field]].concat())?;
        let started = Instant::now();
        reload(&mut old, &mut new)?;
        let reloading = started.elapsed().as_secs_f64();
        check_matches(&mut new, &data, filter, one_in)?;
        // Its merges would take time from what follows.
        new.compact(None)?;

        let started = Instant::now();
        add_field(&mut old, field)?;
        let adding = started.elapsed().as_secs_f64();
        check_matches(&mut old, &data, filter, one_in)?;
        let figure = Figure::new(format!("adding {field}, against a reload"), adding, "s");
        report.add(figure.against(reloading).at_most(1.0 / 3.0))?;
    }
    Ok(())
}

pub fn tail(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dir) = (rig.dataset(KEYS)?.documents(), rig.scratch()?);
    let server = rig.start_esker(dir.path(), &["net.default_timeout=10m"])?;
    let (mut collection, target) = (filled(&server, "main", &data)?, server.target_of("main"));
    let pipelined = Load::pipelined(&data, Work::Put(2));
    // Puts that come evenly are indexed and synced one by one, so this is the rate that can be kept up.
    let peak = Load { clients: 1, depth: 1, ..pipelined }.run_for(&target, rig.seconds(2))?.rate();
    let steady = Load { rate: Some(peak / 2.0), ..pipelined };

    let (mut idle, mut altering) = (Latencies::default(), Latencies::default());
    for (field, filter, one_in) in ADDED {
        collection.compact(None)?;
        steady.run_for(&target, rig.seconds(1))?;
        idle.add(&steady.run_for(&target, rig.seconds(3))?.latencies);
        altering.add(&steady.run_during(&target, || add_field(&mut collection, field))?.latencies);
        check_matches(&mut collection, &data, filter, one_in)?;
    }

    report.add(Figure::new(
        "adding a field: puts offered, half of one writer's rate",
        peak / 2.0,
        "/s",
    ))?;
    let at = |percent| {
        let name = format!("adding a field: put p{percent}, against idle");
        Figure::new(name, altering.micros(percent), "µs").against(idle.micros(percent))
    };
    report.add(at(50.0))?;
    report.add(at(99.0).at_most(3.0))?;
    let sides = [("adding a field", &altering), ("idle", &idle)];
    report.plot(Plot::percentiles("puts while a field is added", sides));
    Ok(())
}
