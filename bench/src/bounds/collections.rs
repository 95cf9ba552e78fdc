//! Many collections on one core.

use std::{ops::Range, thread, time::Instant};

use anyhow::{Result, ensure};

use crate::{
    dataset::Dataset,
    fill,
    load::{Load, Protocol, Work},
    report::{Figure, Report},
    rig::{Rig, Server},
};

const COLLECTIONS: u32 = 10_000;
const DESCRIPTORS: u32 = 1024;
const CLIENTS: usize = 16;
const CREATES_A_SECOND: f64 = 1000.0;

/// Each collection is created and written, and read once all are. The control never evicts.
pub fn descriptors(rig: &Rig, report: &mut Report) -> Result<()> {
    let data = rig.dataset(COLLECTIONS)?;
    let limit = rig.shrunk(DESCRIPTORS).max(128);
    let (dir, control_dir) = (rig.scratch()?, rig.scratch()?);
    let server = rig.start_esker_with_descriptors(limit, dir.path(), &[])?;
    let started = Instant::now();
    let written = visit(0..data.keys(), CLIENTS, |number| create(&server, &data, number));
    let (create_time, started) = (started.elapsed(), Instant::now());
    let read = visit(0..data.keys(), CLIENTS, |number| {
        fill::check_key(
            &mut server.collection(&name(number))?,
            &data,
            data.scattered(number.into()),
            1,
        )
    });
    let (read_time, open) = (started.elapsed(), server.process().descriptors()?);
    let memory = server.process().anonymous_mib()?;
    drop(server);
    for cause in [&written, &read].into_iter().filter_map(|visit| visit.failure.as_ref()) {
        eprintln!("a collection failed: {cause:#}");
    }

    let unbounded = format!("collections.max_open={COLLECTIONS}");
    let server = rig.start_esker_with_descriptors(limit, control_dir.path(), &[&unbounded])?;
    let control = visit(0..data.keys(), CLIENTS, |number| create(&server, &data, number));

    let count = f64::from(data.keys());
    let figure = Figure::new(
        format!("descriptors: collections that work under {limit}"),
        written.served.min(read.served),
        "",
    );
    report.add(figure.control(control.served).at_least(count))?;
    report.add(Figure::new("descriptors: open at the end", open as f64, ""))?;
    report.add(Figure::new("descriptors: anonymous memory at the end", memory, "MiB"))?;
    report.add(Figure::new(
        "descriptors: create and put",
        count / create_time.as_secs_f64(),
        "/s",
    ))?;
    report.add(Figure::new("descriptors: hydrate and get", count / read_time.as_secs_f64(), "/s"))
}

/// Creates as many collections again as exist, so that the root's largest run is rewritten too.
pub fn creates(rig: &Rig, report: &mut Report) -> Result<()> {
    let (count, dir) = (rig.shrunk(COLLECTIONS), rig.scratch()?);
    let server = rig.start_esker(dir.path(), &[])?;
    let rate = |numbers, clients, each: &(dyn Fn(u32) -> Result<()> + Sync)| {
        let started = Instant::now();
        let Visit { served, failure } = visit(numbers, clients, each);
        failure.map_or(Ok(served / started.elapsed().as_secs_f64()), Err)
    };
    let create = |number| server.create(&name(number)).map(drop);
    let destroy = |number| Ok(server.collection(&name(number))?.drop_collection()?);
    let first = rate(0..count, CLIENTS, &create)?;
    let among_many = rate(count..2 * count, CLIENTS, &create)?;
    let dropped = rate(count..2 * count, CLIENTS, &destroy)?;
    let alone = rate(count..count + count.div_ceil(5), 1, &create)?;
    let listed = server.client().list()?.len() as u32;
    ensure!(listed == count + count.div_ceil(5), "{listed} collections are listed");

    let figure = |what: &str, rate| Figure::new(format!("creates: {what}"), rate, "/s");
    report.add(figure(&format!("the first {count}, {CLIENTS} clients"), first))?;
    let gated = figure(&format!("when {count} exist, {CLIENTS} clients"), among_many);
    report.add(gated.at_least(CREATES_A_SECOND))?;
    report.add(figure(&format!("when {count} exist, one client"), alone))?;
    report.add(figure(&format!("drops when {count} stay, {CLIENTS} clients"), dropped))
}

fn name(number: u32) -> String {
    format!("c{number}")
}

fn create(server: &Server, data: &Dataset, number: u32) -> Result<()> {
    let position = u64::from(number);
    fill::write(&mut server.create(&name(number))?, data, position..position + 1, 1).map(drop)
}

struct Visit {
    served: f64,
    failure: Option<anyhow::Error>,
}

/// Calls `each` for every collection, from several clients. A client stops at its first failure.
fn visit(numbers: Range<u32>, clients: usize, each: impl Fn(u32) -> Result<()> + Sync) -> Visit {
    let client = |first: usize| {
        let mut served = 0.0;
        let mut share = numbers.clone().skip(first).step_by(clients);
        let failure = share.try_for_each(|number| each(number).map(|()| served += 1.0)).err();
        Visit { served, failure }
    };
    thread::scope(|scope| {
        let clients: Vec<_> =
            (0..clients).map(|first| scope.spawn(move || client(first))).collect();
        let visits = clients.into_iter().map(|client| client.join().expect("no client panics"));
        visits.fold(Visit { served: 0.0, failure: None }, |all, one| Visit {
            served: all.served + one.served,
            failure: all.failure.or(one.failure),
        })
    })
}

/// The same 100 clients write to a collection each, and then all to one. Nothing here is gated.
pub fn spread(rig: &Rig, report: &mut Report) -> Result<()> {
    let data = rig.dataset(2_000_000)?;
    let rate_over = |collections: u32| {
        let dir = rig.scratch()?;
        let server = rig.start_esker(dir.path(), &[])?;
        let names: Vec<_> = (0..collections).map(name).collect();
        let mut handles =
            names.iter().map(|name| server.create(name)).collect::<Result<Vec<_>>>()?;
        let load = Load { clients: 100, ..Load::pipelined(&data, Work::Put(1)) };
        let started = Instant::now();
        load.run_once_through(&server.target(Protocol::Esker(names)))?;
        handles.iter_mut().try_for_each(|collection| collection.compact(None).map(drop))?;
        let rate = f64::from(data.keys()) / started.elapsed().as_secs_f64();
        let stored = handles.iter_mut().map(fill::count).sum::<Result<u64>>()?;
        ensure!(stored == u64::from(data.keys()), "{stored} of {} keys are stored", data.keys());
        Ok(rate)
    };
    let name = "spread: 100 x 32 puts over 100 collections, against one";
    report.add(Figure::new(name, rate_over(100)?, "/s").against(rate_over(1)?))
}
