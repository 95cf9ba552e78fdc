//! `esker top`: the daemon's report, again and again, as rates.

use std::{
    cmp::Reverse,
    thread,
    time::{Duration, Instant},
};

use clap::Args;
use esker_model::{Activity, CollectionGauges, Latencies, Report};

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    output::{
        print_bytes, print_json_lines,
        text::{self, printable, size},
    },
};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

/// Watch the daemon live: load, latency, memory, and the busiest collections
///
/// Rates and percentiles are of the latest interval, and at first of the time since the daemon
/// started. With --json each line is one report, whose counters are totals.
#[derive(Args)]
pub struct Top {
    /// The time between reports
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = humantime::parse_duration)]
    interval: Duration,

    /// Stop after this many reports [default: at Ctrl-C]
    #[arg(long, value_name = "N")]
    count: Option<u64>,
}

impl Top {
    pub fn run(self, context: Context) -> Outcome {
        if self.interval < Duration::from_millis(10) {
            return Err(Failure::usage("--interval must be at least 10ms"));
        }
        let (mut client, mut earlier) = (context.client(), None::<(Report, Instant)>);
        for round in 0..self.count.unwrap_or(u64::MAX) {
            if round > 0 {
                thread::sleep(self.interval);
            }
            let report = client.report()?;
            if context.output.is_json() {
                print_json_lines([&report])?;
                continue;
            }
            let same_run = earlier.filter(|(it, _)| it.daemon.epoch == report.daemon.epoch);
            let uptime = report.daemon.uptime_seconds.max(1) as f64;
            let seconds = same_run.as_ref().map_or(uptime, |(_, at)| at.elapsed().as_secs_f64());
            let screen =
                Screen { now: &report, before: same_run.as_ref().map(|it| &it.0), seconds };
            print_bytes(fit(&screen.draw()).as_bytes())?;
            earlier = Some((report, Instant::now()));
        }
        Ok(())
    }
}

fn fit(screen: &str) -> String {
    let (rows, columns) = console::Term::stdout().size();
    let lines = screen.lines().take(usize::from(rows).saturating_sub(1));
    let lines = lines.map(|line| console::truncate_str(line, columns.into(), "") + "\n");
    CLEAR_SCREEN.to_owned() + &lines.collect::<String>()
}

struct Screen<'a> {
    now: &'a Report,
    before: Option<&'a Report>,
    seconds: f64,
}

impl Screen<'_> {
    fn draw(&self) -> String {
        [self.summary(), self.requests(), self.collections()].join("\n")
    }

    fn growth(&self, counter: impl Fn(&Activity) -> u64) -> u64 {
        counter(&self.now.activity)
            .saturating_sub(self.before.map_or(0, |it| counter(&it.activity)))
    }

    fn rate(&self, growth: u64) -> u64 {
        (growth as f64 / self.seconds).round() as u64
    }

    fn summary(&self) -> String {
        let (report, daemon) = (self.now, &self.now.daemon);
        let of = |used, all| format!("{} of {}", size(used), size(all));
        let taken = self.growth(|it| it.written.user_bytes);
        let written = self.growth(|it| it.written.by_target().iter().map(|to| to.1).sum());
        let amplification = match taken {
            0 => String::new(),
            _ => format!(" ({:.1}x)", written as f64 / taken as f64),
        };
        let uptime = humantime::format_duration(Duration::from_secs(daemon.uptime_seconds));
        let cores = text::plural(daemon.cores as u64, "core");
        let mut facts = vec![
            (
                "esker",
                format!("{}, {cores} on {}, up for {uptime}", daemon.version, daemon.backend),
            ),
            ("clients", format!("{} of {}", daemon.connections, report.max_connections)),
            (
                "open",
                format!(
                    "{} of {}; {} hydrated, {} evicted",
                    daemon.open_collections,
                    text::plural(daemon.collections as u64, "collection"),
                    self.growth(|it| it.hydrations),
                    self.growth(|it| it.evictions)
                ),
            ),
            (
                "memory",
                format!(
                    "{}; spilled {}",
                    of(daemon.delta_bytes, daemon.memory_budget),
                    of(daemon.spill_bytes, daemon.spill_budget)
                ),
            ),
            (
                "disk",
                format!(
                    "{} free; taking {}/s, writing {}/s{amplification}",
                    size(report.disk_free_bytes),
                    size(self.rate(taken)),
                    size(self.rate(written))
                ),
            ),
        ];
        facts.extend(daemon.store.iter().map(|store| {
            let lag =
                report.collections.values().map(|it| it.store_lag_seconds).fold(0.0, f64::max);
            let state = store.error.clone().unwrap_or_else(|| format!("lag {lag:.1}s"));
            let cached = of(store.cache_bytes, store.cache_budget);
            let (role, state) = (store.role.name(), printable(state.as_bytes()));
            ("store", format!("{role}; cached {cached}; {state}"))
        }));
        let errors = report.activity.errors.keys().filter_map(|code| {
            let count = self.growth(|it| it.errors.get(code).copied().unwrap_or(0));
            (count > 0).then(|| format!("{count} {}", printable(code.as_bytes())))
        });
        let stalled = text::plural(report.stalled_cores as u64, "stalled core");
        let troubles = (report.stalled_cores > 0).then_some(stalled).into_iter();
        let troubles =
            troubles.chain(report.reload_failed.then(|| "the last reload failed".into()));
        let troubles: Vec<_> = troubles.chain(errors).collect();
        facts.push((
            "errors",
            if troubles.is_empty() { "none".into() } else { troubles.join(", ") },
        ));
        text::facts(facts)
    }

    fn requests(&self) -> String {
        let row = |name: &str, count, times: &dyn Fn(&Activity) -> Latencies| {
            let counts: Vec<_> = (0..=Latencies::BOUNDS_MICROS.len())
                .map(|bucket| self.growth(|it| times(it).counts[bucket]))
                .collect();
            let [median, tail] = [0.5, 0.99].map(|share| percentile(&counts, share));
            [printable(name.as_bytes()), self.rate(count).to_string(), median, tail]
        };
        let classes = self.now.activity.requests.keys().map(|class| {
            let count = self.growth(|it| it.requests.get(class).copied().unwrap_or(0));
            row(class, count, &|it| it.latencies.get(class).copied().unwrap_or_default())
        });
        let syncs = row("WAL sync", self.growth(|it| it.syncs.count()), &|it| it.syncs);
        text::table(["", "A SECOND", "P50", "P99"], classes.chain([syncs]))
    }

    /// Those in trouble first, then the busiest.
    fn collections(&self) -> String {
        let intake = |name: &String, gauges: &CollectionGauges| {
            let before = self.before.and_then(|it| it.collections.get(name));
            self.rate(gauges.user_bytes.saturating_sub(before.map_or(0, |it| it.user_bytes)))
        };
        let mut all: Vec<_> =
            self.now.collections.iter().map(|(name, it)| (name, it, intake(name, it))).collect();
        all.sort_by_key(|&(_, it, intake)| Reverse((it.is_failing, it.memory_pressure, intake)));
        let cells = all.into_iter().map(|(name, it, intake)| {
            let state = match it.memory_pressure {
                _ if it.is_failing => "FAILING",
                0 => "",
                1 => "flushing sooner",
                2 => "spilling",
                _ => "holding writers",
            };
            [
                printable(name.as_bytes()),
                size(intake),
                size(it.unflushed_bytes.values().sum()),
                format!("{:.1}s", it.flush_lag_seconds),
                format!("{:.1}s", it.safe_ts_lag_seconds.max(it.view_lag_seconds)),
                size(it.backlog_bytes),
                it.chain_length.to_string(),
                size(it.stored_bytes),
                state.into(),
            ]
        });
        let header =
            ["COLLECTION", "IN/S", "UNFLUSHED", "AGE", "READ LAG", "REPLAY", "SETS", "STORED", ""];
        text::table(header, cells)
    }
}

/// The bound of the bucket that holds it.
fn percentile(counts: &[u64], share: f64) -> String {
    let mut left = (counts.iter().sum::<u64>() as f64 * share).ceil() as u64;
    if left == 0 {
        return "-".into();
    }
    let mut buckets = Latencies::BOUNDS_MICROS.iter().zip(counts);
    let bucket = buckets.find(|&(_, &count)| {
        left = left.saturating_sub(count);
        left == 0
    });
    bucket.map_or("longer".into(), |(&bound, _)| format!("≤{:?}", Duration::from_micros(bound)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_bound_of_its_bucket() {
        let mut times = Latencies::default();
        assert_eq!(percentile(&times.counts, 0.5), "-");
        (1..=98).for_each(|micros| times.record(Duration::from_micros(micros)));
        [2, 60_000].into_iter().for_each(|millis| times.record(Duration::from_millis(millis)));
        let percentiles = [0.5, 0.99, 1.0].map(|share| percentile(&times.counts, share));
        assert_eq!(percentiles, ["≤50µs", "≤2.5ms", "longer"]);
    }
}
