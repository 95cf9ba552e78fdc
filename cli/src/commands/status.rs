//! `esker status`, whose report `alter`, `flush` and `compact` print too.

use std::time::Duration;

use clap::Args;
use esker_client::{
    CollectionName, CollectionStatus, DaemonStatus, HistoryMode, SchemaProgress, SetStatus,
    SourcePosition,
};

use crate::{
    context::Context,
    failure::Outcome,
    flags::parsed,
    output::{
        Show,
        text::{self, moment, size},
    },
};

/// Report on the daemon, or on one collection
///
/// It succeeds once the daemon serves, so a script can wait on it.
#[derive(Args)]
pub struct Status {
    /// NAME, or NAMESPACE/NAME
    #[arg(value_parser = parsed::<CollectionName>)]
    collection: Option<CollectionName>,
}

impl Status {
    pub fn run(self, context: Context) -> Outcome {
        match &self.collection {
            Some(name) => context.output.print(&context.collection(name)?.status()?),
            None => context.output.print(&context.client().status()?),
        }
    }
}

impl Show for DaemonStatus {
    fn show(&self) -> String {
        let uptime = humantime::format_duration(Duration::from_secs(self.uptime_seconds));
        text::facts(
            [
                ("version", self.version.clone()),
                ("process", self.pid.to_string()),
                ("up for", uptime.to_string()),
                ("cores", format!("{} ({})", self.cores, self.backend)),
                ("writer epoch", self.epoch.to_string()),
                ("collections", format!("{} ({} open)", self.collections, self.open_collections)),
                ("connections", self.connections.to_string()),
                (
                    "unflushed",
                    format!("{} of {}", size(self.delta_bytes), size(self.memory_budget)),
                ),
                ("spilled", format!("{} of {}", size(self.spill_bytes), size(self.spill_budget))),
            ]
            .into_iter()
            .chain(self.store.iter().flat_map(super::storage::store_facts))
            .chain(self.upgrading.iter().map(|it| {
                let (collection, total) = (&it.collection, size(it.total_bytes));
                ("upgrading", format!("{collection}: {}% of {total}", it.percent()))
            })),
        )
    }
}

impl Show for CollectionStatus {
    fn show(&self) -> String {
        let status = self;
        let named = status.vectors.iter().map(|(name, kind)| format!("{name}={kind}"));
        let vectors: Vec<_> = status.vector.iter().map(ToString::to_string).chain(named).collect();
        let set_bytes = status.sets.iter().map(|set| set.bytes).sum();
        let mut facts = vec![
            ("collection", status.name.to_string()),
            ("id", status.id.to_string()),
            ("core", status.core.to_string()),
            ("fields", or_none(&status.fields)),
            ("vector", or_none(&vectors)),
            ("retention", status.retention.to_string()),
            ("horizon", moment(status.horizon)),
            ("flushed to", moment(status.flushed_ts)),
            ("readable to", moment(status.safe_ts)),
            ("unflushed", size(status.delta_bytes)),
            ("spilled", size(status.spill_bytes)),
            ("log to replay", size(status.backlog_bytes)),
            ("held by readers", size(status.retained_bytes)),
            ("sets", format!("{} ({})", status.sets.len(), size(set_bytes))),
        ];
        match &status.view {
            Some(view) => _ = facts.splice(1..1, super::view::facts(view)),
            None => facts.push(("history", history_policy(status))),
        }
        facts.extend(
            (!status.synonyms.is_empty())
                .then(|| ("synonyms", text::plural(status.synonyms.len() as u64, "rule"))),
        );
        facts.extend(
            status
                .embed
                .iter()
                .map(|(name, it)| ("embed", text::printable(format!("{name}={it}").as_bytes()))),
        );
        facts.extend(status.embed_fill.iter().map(|fill| {
            let why = fill
                .error
                .iter()
                .map(|it| format!("; stopped: {}", text::printable(it.as_bytes())))
                .collect::<String>();
            ("embedding", format!("{} of {} documents{why}", fill.done, fill.total))
        }));
        facts.extend(status.dynamic.then(|| ("dynamic", "yes".to_owned())));
        facts.extend(status.branch_of.iter().map(|origin| ("branch of", origin.to_string())));
        if let Some(SchemaProgress { fields, stage, done, total, .. }) = &status.schema_change {
            facts.push((
                "changing to",
                format!("{}: {stage}, {done} of {total} rows", or_none(fields)),
            ));
        }
        facts.extend(
            status.schema_error.iter().map(|why| ("not changed", text::printable(why.as_bytes()))),
        );
        facts.extend(status.erasing.then(|| ("erasing", "files are being rewritten".to_owned())));
        facts.extend(status.merge_fan_out.map(|sets| ("merge fan-out", sets.to_string())));
        facts.extend(status.merge_max_set_bytes.map(|bytes| ("merge up to", size(bytes))));
        for holder in &status.horizon_held_by {
            facts.push(("horizon held by", text::printable(holder.to_string().as_bytes())));
        }
        for (view, &at) in &status.view_pins {
            facts.push(("held by a view", format!("{view}, at {}", moment(at))));
        }
        for (modality, &at) in &status.applied_ts {
            facts.push((modality, format!("indexed to {}", moment(at))));
        }
        facts.extend(super::storage::replication_facts(status));
        if let Some(sync) = &status.sync {
            let source = format!("{} of {}", sync.source.table, sync.source.from);
            facts.push(("synced from", text::printable(source.as_bytes())));
            facts.push(("slot", text::printable(sync.source.slot.as_bytes())));
            facts.extend(sync.lsn.map(|lsn| ("synced to", lsn.to_string())));
            facts.extend(sync.lag_seconds.map(|lag| ("sync lag", format!("{lag:.1} s"))));
        }
        if let Some(error) = &status.maintenance_error {
            facts.push(("failing", text::printable(error.as_bytes())));
        }
        if let (Some(partitions), None) = (&status.waiting_for, &status.view) {
            let numbers: Vec<_> = partitions.iter().map(u32::to_string).collect();
            let count = text::plural(status.closed_ts.len() as u64, "partition");
            facts.push(("clock", format!("the source's, with {count}")));
            facts.push(("waiting for", format!("partition {}", numbers.join(", "))));
            facts.push(("not closed yet", size(status.waiting_bytes)));
        }
        for load in &status.loads {
            let (chunks, bytes) = (text::plural(load.chunks, "chunk"), size(load.staged_bytes));
            facts.push(("open load", format!("{}: {chunks}, {bytes}", load.load)));
        }
        let mut parts = vec![text::facts(facts)];
        if !status.sources.is_empty() && status.view.is_none() {
            let header = ["STREAM", "PARTITION", "EPOCH", "SEQ", "COMMITTED"];
            parts.push(text::table(header, status.sources.iter().map(source_cells)));
        }
        if !status.sets.is_empty() {
            let header = ["SET", "SIZE", "VERSIONS", "FROM", "TO"];
            parts.push(text::table(header, status.sets.iter().map(set_cells)));
        }
        parts.join("\n")
    }
}

fn history_policy(status: &CollectionStatus) -> String {
    let mut policy = status.history_mode.to_string();
    if status.history_mode == HistoryMode::Hybrid {
        policy += &format!(" ({})", status.hybrid_window);
    }
    if !status.history_window.0.is_zero() {
        policy += &format!(", which a view keeps for {}", status.history_window);
    }
    policy
}

fn source_cells(at: &SourcePosition) -> [String; 5] {
    let SourcePosition { stream, partition, epoch, seq, commit_ts } = at;
    [
        stream.clone(),
        partition.to_string(),
        epoch.to_string(),
        seq.to_string(),
        text::time(*commit_ts),
    ]
}

fn or_none(declared: &[impl ToString]) -> String {
    let spelled: Vec<_> = declared.iter().map(ToString::to_string).collect();
    if spelled.is_empty() { "none".into() } else { text::printable(spelled.join(" ").as_bytes()) }
}

fn set_cells(set: &SetStatus) -> [String; 5] {
    let (first, last) = (text::time(set.first_ts), text::time(set.last_ts));
    [set.name.clone(), size(set.bytes), set.versions.to_string(), first, last]
}
