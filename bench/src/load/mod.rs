//! One thread that keeps many connections busy, with Esker's protocol or with RESP.

mod connection;
mod dialect;
mod target;
mod ycsb;

use std::{
    mem, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use esker_model::Timestamp;
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags, Timespec, epoll, poll},
    io::{Errno, retry_on_intr},
};

use self::{
    connection::{Ask, Connection, PATIENCE, Sent},
    dialect::{Answer, Dialect},
    ycsb::Chooser,
};
pub use self::{
    target::{Protocol, Target},
    ycsb::Workload,
};
use crate::{
    dataset::{self, Dataset, Generation},
    latency::Latencies,
    process::Process,
};

/// A sleep may overrun by this much, so the last stretch before a send is spent polling.
const SLEEP_ERROR: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
pub enum Work {
    /// Writes the keys in scattered order.
    Put(Generation),
    /// Reads keys at random, and checks each answer.
    Get { expected: Option<Generation>, as_of: Option<Timestamp> },
    /// With the number of keys that are stored, which earlier inserts may have raised.
    Ycsb(Workload, u32),
}

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub data: &'a Dataset,
    pub work: Work,
    pub clients: usize,
    /// The most requests that one client has in flight.
    pub depth: usize,
    /// Requests a second, with latency counted from when each was due. Without one, a client sends
    /// as soon as it has room.
    pub rate: Option<f64>,
}

pub struct Outcome {
    pub latencies: Latencies,
    pub elapsed: Duration,
    pub server_cpu: Option<Duration>,
}

impl Outcome {
    pub fn rate(&self) -> f64 {
        self.latencies.count() as f64 / self.elapsed.as_secs_f64()
    }

    pub fn cpu_micros_a_request(&self) -> Option<f64> {
        Some(self.server_cpu?.as_secs_f64() * 1e6 / self.latencies.count() as f64)
    }
}

impl<'a> Load<'a> {
    /// The shape that finds a server's peak: 16 clients with 32 requests in flight each.
    pub fn pipelined(data: &'a Dataset, work: Work) -> Self {
        Self { data, work, clients: 16, depth: 32, rate: None }
    }

    /// A put takes much longer than a sleep overruns, so its CPU can be left to other threads.
    fn sleeps_until_due(self) -> bool {
        self.rate.is_some() && matches!(self.work, Work::Put(_))
    }

    pub fn run_for(self, target: &Target, span: Duration) -> Result<Outcome> {
        self.run(target, |_, due| due < span)
    }

    /// Sends as many requests as there are keys, so puts write each key once.
    pub fn run_once_through(self, target: &Target) -> Result<Outcome> {
        self.run(target, |sent, _| sent < self.data.keys().into())
    }

    /// Sends for as long as `task` takes.
    pub fn run_during(
        self,
        target: &Target,
        task: impl FnOnce() -> Result<()> + Send,
    ) -> Result<Outcome> {
        thread::scope(|scope| {
            let task = scope.spawn(task);
            let outcome = self.run(target, |_, _| !task.is_finished());
            task.join().expect("the task does not panic").and(outcome)
        })
    }

    /// Sends while `goes_on`, which is told how many were sent and when the next is due. The first
    /// error or wrong answer ends the run.
    pub fn run(self, target: &Target, goes_on: impl Fn(u64, Duration) -> bool) -> Result<Outcome> {
        ensure!(
            self.clients > 0 && self.depth > 0,
            "a load needs a client and a depth of 1 or more"
        );
        let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let connect = |client| {
            let dialect = Dialect::for_client(&target.protocol, client);
            Connection::open(&target.address, dialect, &poller, client)
                .with_context(|| format!("cannot connect to {}", target.address))
        };
        let connections = (0..self.clients).map(connect).collect::<Result<_>>()?;
        let cpu_time = || target.process.map(Process::cpu_time).transpose();
        let cpu_before = cpu_time()?;
        let mut run = Run {
            load: self,
            connections,
            latencies: Latencies::default(),
            random: fastrand::Rng::new(),
            chooser: Chooser::default(),
            body: Vec::new(),
            start: Instant::now(),
            sent: 0,
            turn: 0,
            ending: false,
        };

        let mut events = Vec::with_capacity(self.clients);
        let mut last_event = Instant::now();
        while let Some(mut wait) = run.send_due(&goes_on)? {
            if self.sleeps_until_due() {
                // epoll would round the time up to a millisecond.
                let span = Timespec::try_from(mem::take(&mut wait))?;
                retry_on_intr(|| poll(&mut [PollFd::new(&poller, PollFlags::IN)], Some(&span)))?;
            }
            events.clear();
            match epoll::wait(
                &poller,
                spare_capacity(&mut events),
                Some(&Timespec::try_from(wait)?),
            ) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            if !events.is_empty() || run.in_flight() == 0 {
                last_event = Instant::now();
            }
            ensure!(last_event.elapsed() < PATIENCE, "no answer came for {PATIENCE:?}");
            for event in &events {
                run.receive(event.data.u64() as usize)?;
            }
        }
        let elapsed = run.start.elapsed();
        let server_cpu = cpu_time()?.zip(cpu_before).map(|(after, before)| after - before);
        Ok(Outcome { latencies: run.latencies, elapsed, server_cpu })
    }
}

struct Run<'a> {
    load: Load<'a>,
    connections: Vec<Connection>,
    latencies: Latencies,
    random: fastrand::Rng,
    chooser: Chooser,
    body: Vec<u8>,
    start: Instant,
    sent: u64,
    /// The client that is offered the next request.
    turn: usize,
    ending: bool,
}

impl Run<'_> {
    fn in_flight(&self) -> u64 {
        self.sent - self.latencies.count()
    }

    /// Sends what is due and has room. Says how long to wait for answers, unless all have come.
    fn send_due(&mut self, goes_on: impl Fn(u64, Duration) -> bool) -> Result<Option<Duration>> {
        let Load { clients, depth, rate, .. } = self.load;
        let (now, mut wait) = (self.start.elapsed(), PATIENCE);
        while !self.ending && self.in_flight() < (clients * depth) as u64 {
            let due = rate.map_or(now, |rate| Duration::from_secs_f64(self.sent as f64 / rate));
            if !goes_on(self.sent, due) {
                self.ending = true;
            } else if due > now {
                let margin =
                    if self.load.sleeps_until_due() { Duration::ZERO } else { SLEEP_ERROR };
                wait = (due - now).saturating_sub(margin);
                break;
            } else {
                self.queue_request(due)?;
            }
        }
        for connection in &mut self.connections {
            // A full socket is polled, which is rare enough to need no event of its own.
            if connection.send()? {
                wait = Duration::ZERO;
            }
        }
        Ok((!self.ending || self.in_flight() > 0).then_some(wait))
    }

    /// Some client must have room.
    fn queue_request(&mut self, due: Duration) -> Result<()> {
        let Load { data, work, clients, depth, rate } = self.load;
        while self.connections[self.turn].in_flight() == depth {
            self.turn = (self.turn + 1) % clients;
        }
        let (number, ask) = match work {
            Work::Put(_) => (data.scattered(self.sent), Ask::Put),
            Work::Get { .. } => (self.random.u32(..data.keys()), Ask::Get),
            Work::Ycsb(workload, stored) => {
                self.chooser.choose((workload, stored), data, self.sent, &mut self.random)
            }
        };
        self.queue(self.turn, Sent { ask, number, due })?;
        if rate.is_some() {
            self.turn = (self.turn + 1) % clients;
        }
        self.sent += 1;
        Ok(())
    }

    fn queue(&mut self, client: usize, sent: Sent) -> Result<()> {
        let (connection, key) = (&mut self.connections[client], &dataset::key(sent.number));
        match (sent.ask, self.load.work) {
            (Ask::Put, work) => {
                let generation = if let Work::Put(generation) = work { generation } else { 2 };
                self.load.data.write_body(sent.number, generation, &mut self.body);
                connection.put(sent, key, &self.body)
            }
            (Ask::Scan(rows), _) => connection.scan(sent, key, rows),
            (_, Work::Get { as_of, .. }) => connection.get(sent, key, as_of),
            _ => connection.get(sent, key, None),
        }
    }

    fn receive(&mut self, client: usize) -> Result<()> {
        let Load { data, work, .. } = self.load;
        let expected = if let Work::Get { expected, .. } = work { expected } else { None };
        let (connection, mut puts) = (&mut self.connections[client], Vec::new());
        connection.receive()?;
        let now = self.start.elapsed();
        connection.take_answers(|sent, answer| {
            match (sent.ask, answer) {
                (Ask::Put, Answer::Done) => self.chooser.acknowledge(sent.number),
                (Ask::Get | Ask::GetThenPut | Ask::Scan(1), Answer::Body(body)) => {
                    data.check(sent.number, expected, body)?
                }
                (Ask::Scan(rows), Answer::Bodies(bodies)) if bodies.len() == rows as usize => {
                    let mut rows = (sent.number..).zip(bodies);
                    rows.try_for_each(|(number, body)| data.check(number, expected, body))?
                }
                _ => bail!("the answer about key {} is of the wrong kind or size", sent.number),
            }
            match sent.ask {
                Ask::GetThenPut => puts.push(Sent { ask: Ask::Put, ..sent }),
                _ => self.latencies.record(now - sent.due),
            }
            Ok(())
        })?;
        puts.into_iter().try_for_each(|put| self.queue(client, put))
    }
}
