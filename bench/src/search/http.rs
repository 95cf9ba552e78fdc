//! What the HTTP API adds to a search, and what it costs those who do not use it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::{
    engine::{Answers, Ask, By, Engine},
    esker::Esker,
};
use crate::{
    corpus::{Corpus, TOP},
    fill,
    latency::Latencies,
    load::{Load, Outcome, Work},
    report::{Figure, Report, median},
    rig::Rig,
};

const API: [&str; 1] = ["api=127.0.0.1:0"];
const ROUNDS: usize = 7;
const MOST_ADDED_MICROS: f64 = 60.0;
/// Two daemons that are alike differ by about this much.
const NOISE: f64 = 0.05;

pub fn run(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    overhead(rig, corpus, report)?;
    binary_protocol(rig, report)
}

fn overhead(rig: &Rig, corpus: &Corpus, report: &mut Report) -> Result<()> {
    let dir = rig.scratch()?;
    let server = rig.start_esker(dir.path(), &API)?;
    let mut esker = Esker::create(&server, "main", corpus)?;
    esker.load()?;
    let mut http = Connection::open(&server.api_address()?)?;
    for (name, by) in [("text", By::Text), ("vector", By::Vector)] {
        let ask = Ask::all(corpus, by);
        let (mut over_socket, mut over_http) = (Latencies::default(), Latencies::default());
        for round in 0..=ROUNDS {
            let (direct, mut translated) = (esker.ask(&ask)?, Answers::default());
            for query in ask.queries.clone() {
                let request = match by {
                    By::Text => json!({"text": corpus.queries.records[query].text, "limit": TOP})
                        .to_string(),
                    // A `Value` would widen each number to the 17 digits of a double.
                    By::Vector | By::ExactVector => {
                        let vector = serde_json::to_string(corpus.queries.vectors.get(query))?;
                        format!(r#"{{"vector":{vector},"limit":{TOP}}}"#)
                    }
                };
                let started = Instant::now();
                let body = http.post("/v1/collections/main/search", &request)?;
                translated.nanos.push(started.elapsed().as_nanos() as u64);

                let found = serde_json::from_slice::<Page>(&body)?
                    .rows
                    .into_iter()
                    .map(|it| (it.key, it.score));
                let ids =
                    direct.hits[query].iter().map(|&hit| corpus.documents.records[hit].id.clone());
                ensure!(
                    found.eq(ids.zip(direct.scores[query].clone())),
                    "HTTP and the socket disagree"
                );
            }
            // The first warms up.
            if round > 0 {
                over_socket.add(&direct.latencies());
                over_http.add(&translated.latencies());
            }
        }
        let [socket, http] = [over_socket, over_http].map(|it| it.micros(50.0));
        report.add(
            Figure::new(format!("{name} search over HTTP: p50"), http, "µs").against(socket),
        )?;
        let added = Figure::new(format!("{name} search over HTTP: added"), http - socket, "µs");
        report.add(added.at_most(MOST_ADDED_MICROS))?;
    }
    let mut empty = Latencies::default();
    for _ in 0..1000 {
        let started = Instant::now();
        let (head, _) = http.exchange("/v1/nothing", "")?;
        empty.record(started.elapsed());
        ensure!(head.starts_with("HTTP/1.1 404"), "{head}");
    }
    report.add(
        Figure::new("an HTTP request that reaches no core: p50", empty.micros(50.0), "µs").noted(),
    )?;
    server.stop()
}

/// The daemon with the API has served a request, and has that connection open.
fn binary_protocol(rig: &Rig, report: &mut Report) -> Result<()> {
    let (data, dirs) = (rig.dataset(100_000)?, [rig.scratch()?, rig.scratch()?]);
    let servers = [rig.start_esker(dirs[0].path(), &API)?, rig.start_esker(dirs[1].path(), &[])?];
    for server in &servers {
        fill::flush_in_parts(&mut server.create("main")?, &data, 1, 1)?;
    }
    let mut http = Connection::open(&servers[0].api_address()?)?;
    http.post("/v1/collections/main/count", "{}")?;

    let take_turns = |load: Load<'_>, figure: fn(&Outcome) -> f64| {
        let mut sides = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (server, side) in servers.iter().zip(&mut sides) {
                side.push(figure(&load.run_for(&server.target_of("main"), rig.seconds(1) / 2)?));
            }
        }
        anyhow::Ok(sides.map(median))
    };
    let pipelined = Load::pipelined(&data, Work::Get { expected: Some(1), as_of: None });
    let [on, off] = take_turns(pipelined, |it| it.rate())?;
    report.add(
        Figure::new("with the API on: 16 x 32 gets", on, "/s").against(off).at_least(1.0 - NOISE),
    )?;
    let [on, off] =
        take_turns(Load { clients: 1, depth: 1, ..pipelined }, |it| it.latencies.micros(50.0))?;
    report.add(
        Figure::new("with the API on: one reader, p50", on, "µs").against(off).at_most(1.0 + NOISE),
    )
}

#[derive(Deserialize)]
struct Page {
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    key: String,
    score: f32,
}

/// As little of a client as there can be, so that the time is the daemon's.
struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::with_capacity(64 << 10, stream)))
    }

    fn post(&mut self, path: &str, body: &str) -> Result<Vec<u8>> {
        let (head, body) = self.exchange(path, body)?;
        ensure!(head.starts_with("HTTP/1.1 200"), "{head}{}", body.escape_ascii());
        Ok(body)
    }

    /// Gives the response's head and body.
    fn exchange(&mut self, path: &str, body: &str) -> Result<(String, Vec<u8>)> {
        let request = format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        self.0.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.0.read_line(&mut head)? > 0, "the daemon closed the connection");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.context("the response has no length")?.parse()?];
        self.0.read_exact(&mut body)?;
        Ok((head, body))
    }
}
