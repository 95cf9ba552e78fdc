//! A report as Prometheus metrics.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use esker_model::{CollectionGauges, ErrorCode, Latencies, Report, Role, StoreStatus};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, text::encode},
    metrics::MetricType::{self, Counter, Gauge, Histogram},
    registry::Registry,
};

/// Stands for the collections beyond the limit. No name has parentheses.
const OTHERS: &str = "(other)";

type Reading = fn(&CollectionGauges) -> f64;

const BY_COLLECTION: [(&str, &str, Reading); 12] = [
    ("spilled_bytes", "Unflushed versions in the spill area.", |it| it.spill_bytes as f64),
    ("replay_backlog_bytes", "WAL that a restart would replay.", |it| it.backlog_bytes as f64),
    ("stored_bytes", "Extent sets in the catalog.", |it| it.stored_bytes as f64),
    ("retained_bytes", "Replaced sets that readers still hold.", |it| it.retained_bytes as f64),
    ("chain_length", "Sets that a read may have to look in.", |it| it.chain_length as f64),
    ("memory_pressure", "0 none, 1 flushing sooner, 2 spilling, 3 holding writers back.", |it| {
        it.memory_pressure as f64
    }),
    ("flush_lag_seconds", "Age of the oldest unflushed commit.", |it| it.flush_lag_seconds),
    ("view_lag_seconds", "For how long a view has trailed its source.", |it| it.view_lag_seconds),
    ("sync_lag_seconds", "How far it trails its PostgreSQL table.", |it| it.sync_lag_seconds),
    ("safe_ts_lag_seconds", "Age of the oldest commit that no read can see yet.", |it| {
        it.safe_ts_lag_seconds
    }),
    ("modality_skew_seconds", "How far the slowest modality trails the fastest.", |it| {
        it.modality_skew_seconds
    }),
    ("maintenance_failing", "1 if the latest flush, spill or merge failed.", |it| {
        it.is_failing.into()
    }),
];

const WITH_A_STORE: [(&str, &str, Reading); 2] = [
    ("store_lag_seconds", "How far the store trails a writer, or a follower the store.", |it| {
        it.store_lag_seconds
    }),
    ("unshipped_bytes", "Commits that the store lacks.", |it| it.unshipped_bytes as f64),
];

/// The collections that have a label of their own. One keeps it for as long as it stays open, so
/// that series do not come and go with the load.
#[derive(Default)]
pub struct Labels(BTreeSet<String>);

impl Labels {
    pub fn render(&mut self, mut report: Report, limit: usize) -> String {
        let open = &report.collections;
        self.0 = self.0.iter().filter(|&it| open.contains_key(it)).take(limit).cloned().collect();
        let mut labelled = BTreeMap::<_, CollectionGauges>::new();
        for (name, gauges) in open {
            if self.0.len() < limit {
                self.0.insert(name.clone());
            }
            let label = if self.0.contains(name) { name } else { OTHERS };
            labelled.entry(label.to_owned()).or_default().include(gauges);
        }
        report.collections = labelled;

        let (mut registry, mut text) = (Registry::with_prefix("esker"), String::new());
        registry.register_collector(Box::new(Exposition(report)));
        encode(&mut text, &registry).expect("writing to a string cannot fail");
        text
    }
}

#[derive(Debug)]
struct Exposition(Report);

impl Collector for Exposition {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (Report { daemon, activity, collections, .. }, mut out) = (&self.0, Families(encoder));
        let build = [("version", &*daemon.version), ("backend", &*daemon.backend)];
        out.add("build_info", "The release and the I/O back end.", Gauge, [(build, 1.0)])?;
        for (name, help, value) in self.daemon_gauges() {
            out.add(name, help, Gauge, [([], value as f64)])?;
        }
        for (name, help, value) in [
            ("hydrations", "Collections opened from disk.", activity.hydrations),
            ("evictions", "Collections closed for idleness or for room.", activity.evictions),
            ("user_bytes", "Keys, bodies and vectors taken.", activity.written.user_bytes),
        ] {
            out.add(name, help, Counter, [([], value as f64)])?;
        }
        let written = activity.written.by_target().map(|(to, bytes)| ([("to", to)], bytes as f64));
        out.add("written_bytes", "Bytes written to files.", Counter, written)?;

        let requests = activity.requests.iter().map(|(it, &n)| ([("class", &**it)], n as f64));
        out.add("requests", "Requests taken.", Counter, requests)?;
        // Every code is there from the start, or its first error would be no increase.
        let errors = ErrorCode::ALL.iter().map(|code| {
            ([("code", code.name())], activity.errors.get(code.name()).map_or(0.0, |&n| n as f64))
        });
        out.add("errors", "Errors sent to clients.", Counter, errors)?;
        let latencies = activity.latencies.iter().map(|(it, times)| ([("class", &**it)], times));
        out.add_times("request_seconds", "From arrival to reply, of a sample.", latencies)?;
        out.add_times("sync_seconds", "Synced writes of a WAL.", [([], &activity.syncs)])?;

        let unflushed = collections.iter().flat_map(|(name, gauges)| {
            let labels = |holder| [("collection", &**name), ("modality", holder)];
            gauges.unflushed_bytes.iter().map(move |(holder, &n)| (labels(&**holder), n as f64))
        });
        out.add("unflushed_bytes", "Memory of unflushed rows and indexes.", Gauge, unflushed)?;
        daemon.store.iter().try_for_each(|store| out.add_store(store))?;
        let with_store = daemon.store.iter().flat_map(|_| WITH_A_STORE);
        BY_COLLECTION.into_iter().chain(with_store).try_for_each(|(name, help, reading)| {
            let each =
                collections.iter().map(|(it, gauges)| ([("collection", &**it)], reading(gauges)));
            out.add(name, help, Gauge, each)
        })
    }
}

impl Exposition {
    fn daemon_gauges(&self) -> [(&'static str, &'static str, u64); 15] {
        let (report, daemon) = (&self.0, &self.0.daemon);
        [
            ("uptime_seconds", "Time since the start.", daemon.uptime_seconds),
            ("cores", "Cores that the daemon runs on.", daemon.cores as u64),
            ("stalled_cores", "Cores that make no progress.", report.stalled_cores as u64),
            ("collections", "Collections, open or not.", daemon.collections as u64),
            ("open_collections", "Collections in memory.", daemon.open_collections as u64),
            ("connections", "Clients connected.", daemon.connections as u64),
            ("max_connections", "The limit on connections.", report.max_connections as u64),
            ("memory_used_bytes", "Memory that counts against the budget.", daemon.memory_used),
            ("memory_budget_bytes", "The memory budget.", daemon.memory_budget),
            ("spill_used_bytes", "Use of the spill area.", daemon.spill_bytes),
            ("spill_budget_bytes", "The budget of the spill area.", daemon.spill_budget),
            ("disk_size_bytes", "The file system of the data directory.", report.disk_bytes),
            ("disk_free_bytes", "What is free of it.", report.disk_free_bytes),
            ("writer_epoch", "Raised at each start.", daemon.epoch),
            (
                "reload_failed",
                "1 while the files on disk are refused.",
                report.reload_failed.into(),
            ),
        ]
    }
}

/// Label values are written as they are. None of ours can hold a quote, a backslash or a newline.
struct Families<'a>(DescriptorEncoder<'a>);

impl Families<'_> {
    fn add<'l, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        series: impl IntoIterator<Item = ([(&'l str, &'l str); N], f64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        series.into_iter().try_for_each(|(labels, value)| {
            let mut one = family.encode_family(&labels)?;
            match kind {
                Counter => one.encode_counter::<NoLabelSet, _, f64>(&value, None),
                _ => one.encode_gauge(&value),
            }
        })
    }

    fn add_store(&mut self, store: &StoreStatus) -> fmt::Result {
        let roles = [Role::Writer, Role::Follower, Role::Superseded]
            .map(|role| ([("role", role.name())], (role == store.role).into()));
        self.add("store_role", "1 for the role that the daemon has.", Gauge, roles)?;
        let requests = [([], store.requests as f64)];
        self.add("store_requests", "Requests to the store.", Counter, requests)?;
        [
            (
                "store_unreachable",
                "1 while the store cannot be read.",
                store.error.is_some().into(),
            ),
            ("store_standby", "1 if it changes its role by itself.", store.standby.into()),
            ("store_holds_lease", "1 while it is sure to be the writer.", store.holds_lease.into()),
            (
                "store_unrecovered_collections",
                "Closed collections of which the store may lack commits.",
                store.unrecovered_collections as u64,
            ),
            ("store_retained_bytes", "Unnamed sets that readers hold.", store.retained_bytes),
            ("cache_used_bytes", "Local copies of the store's sets.", store.cache_bytes),
            ("cache_budget_bytes", "The limit on those.", store.cache_budget),
        ]
        .into_iter()
        .try_for_each(|(name, help, value)| self.add(name, help, Gauge, [([], value as f64)]))
    }

    fn add_times<'l, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'l str, &'l str); N], &'l Latencies)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, Histogram)?;
        let seconds = |micros| micros as f64 / 1e6;
        series.into_iter().try_for_each(|(labels, times)| {
            let bounds = Latencies::BOUNDS_MICROS.map(seconds).into_iter().chain([f64::INFINITY]);
            let buckets: Vec<_> = bounds.zip(times.counts).collect();
            let (sum, mut one) = (seconds(times.total_micros), family.encode_family(&labels)?);
            one.encode_histogram::<NoLabelSet>(sum, times.count(), &buckets, None)
        })
    }
}
