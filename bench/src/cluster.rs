//! Commits and failovers on a store that is some way off.

use std::{
    env,
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use esker_client::{Address, Options, StoreUrl, blocking::Client};
use esker_config::Config;
use tempfile::TempDir;

use crate::{
    latency::Latencies,
    report::{Figure, Report},
    rig::{Rig, Server},
    store::bare_puts,
};

const DELAY: Duration = Duration::from_millis(20);
const WRITERS: usize = 100;
const BODY_BYTES: usize = 256;
const SECONDS: u64 = 12;
const FAILOVERS: u32 = 3;

struct Bench<'a> {
    rig: &'a Rig,
    url: &'a StoreUrl,
    /// The setting that leads a daemon through the relay.
    endpoint: String,
}

pub fn run(rig: &Rig, url: &StoreUrl, report: &mut Report) -> Result<()> {
    let direct = env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    let direct = direct.strip_prefix("http://").and_then(|it| it.parse().ok());
    let relay = start_relay(direct.context("AWS_ENDPOINT_URL must be http://IP:PORT")?)?;
    let bench = Bench { rig, url, endpoint: format!("store.endpoint=http://{relay}") };
    let address = Config::load("", std::slice::from_ref(&bench.endpoint))?.store.address(url)?;
    let round_trip =
        bare_puts(address, 0, rig.shrunk(100), vec![7; BODY_BYTES])?.micros(50.0) / 1e3;

    let mut daemons = Vec::new();
    for _ in 0..3 {
        daemons.push(bench.start_standby()?);
    }
    let writer = &daemons[0].0;
    for number in 0..WRITERS {
        writer.create(&format!("c{number}"))?.put("key", "opened")?;
    }
    let mut rates = Vec::new();
    for (writers, collections) in [(1, 1), (WRITERS, 1), (WRITERS, WRITERS)] {
        let (latencies, requests) = bench.commit(writer, writers, collections)?;
        let name = format!("{writers} writers on {collections} collections");
        let median = Figure::new(
            format!("{name}, against a bare PUT: p50"),
            latencies.micros(50.0) / 1e3,
            "ms",
        );
        report.add(median.against(round_trip).at_most(1.5))?;
        report.add(Figure::new(format!("{name}: p99"), latencies.micros(99.0) / 1e3, "ms"))?;
        rates.push(requests);
    }
    let requests = Figure::new("requests of 100 busy collections against one", rates[2], "/s");
    report.add(requests.against(rates[1]).at_most(2.0))?;

    let mut longest = Duration::ZERO;
    for _ in 0..rig.shrunk(FAILOVERS) {
        longest = longest.max(bench.fail_over(&mut daemons)?);
    }
    let allowed = Config::default().store.lease + Duration::from_secs(2);
    let name = "from a kill under that load to the next commit, against the lease and 2 s";
    report.add(
        Figure::new(name, longest.as_secs_f64(), "s").against(allowed.as_secs_f64()).at_most(1.0),
    )
}

impl Bench<'_> {
    fn start_standby(&self) -> Result<(Server, TempDir)> {
        let (dir, url) = (self.rig.scratch()?, self.url.to_string());
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let flags = ["--store", &url, "--standby", "--advertise", &address];
        let server = self.rig.start_esker_with_flags(&flags, dir.path(), &[&self.endpoint])?;
        // It listens before it has a role, and the first must be the writer.
        server.client().status()?;
        Ok((server, dir))
    }

    /// Each writer waits for one put at a time. Gives the daemon's requests a second too.
    fn commit(
        &self,
        daemon: &Server,
        writers: usize,
        collections: usize,
    ) -> Result<(Latencies, f64)> {
        let requests =
            || anyhow::Ok(daemon.client().status()?.store.context("it has a store")?.requests);
        let (before, began) = (requests()?, Instant::now());
        let write = |number: usize| {
            let mut collection = daemon.collection(&format!("c{}", number % collections))?;
            let mut latencies = Latencies::default();
            while began.elapsed() < self.rig.seconds(SECONDS) {
                let sent = Instant::now();
                collection.put(number.to_string(), vec![7; BODY_BYTES])?;
                latencies.record(sent.elapsed());
            }
            anyhow::Ok(latencies)
        };
        let mut all = Latencies::default();
        thread::scope(|scope| {
            let threads =
                Vec::from_iter((0..writers).map(|number| scope.spawn(move || write(number))));
            threads
                .into_iter()
                .try_for_each(|it| it.join().expect("it does not panic").map(|it| all.add(&it)))
        })?;
        Ok((all, (requests()? - before) as f64 / began.elapsed().as_secs_f64()))
    }

    /// Kills the writer, and starts a new standby in its place.
    fn fail_over(&self, daemons: &mut Vec<(Server, TempDir)>) -> Result<Duration> {
        let writes = |it: &Server| {
            it.client().status().is_ok_and(|it| it.store.is_some_and(|it| it.holds_lease))
        };
        let writer = daemons.iter().position(|it| writes(&it.0)).context("nobody writes")?;
        self.commit(&daemons[writer].0, WRITERS, WRITERS)?;
        let sockets = daemons.iter().map(|it| Address::Unix(it.0.socket().into()));
        let mut collection = Client::new(Options::default().servers(sockets)).collection("c0")?;
        collection.put("key", "before")?;
        let killed = Instant::now();
        drop(daemons.remove(writer));
        collection.put("key", "after")?;
        let outage = killed.elapsed();
        daemons.push(self.start_standby()?);
        Ok(outage)
    }
}

/// Passes connections on to `store`, and all that is sent there [`DELAY`] late.
fn start_relay(store: SocketAddr) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || relay(&client, &TcpStream::connect(store)?));
        }
    });
    Ok(address)
}

fn relay(mut client: &TcpStream, mut store: &TcpStream) -> io::Result<()> {
    [client, store].iter().try_for_each(|it| it.set_nodelay(true))?;
    let (sender, delayed) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::scope(|scope| {
        scope.spawn(move || (io::copy(&mut store, &mut client), client.shutdown(Shutdown::Both)));
        scope.spawn(move || {
            let sent = delayed.iter().try_for_each(|(due, bytes)| {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                store.write_all(&bytes)
            });
            (sent, store.shutdown(Shutdown::Both))
        });
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            _ = sender.send((Instant::now() + DELAY, buffer[..length].to_vec()));
        }
        drop(sender);
    });
    Ok(())
}
