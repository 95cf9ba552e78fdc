//! One import, from its input to its last commit.

use std::sync::Arc;

use esker_client::{
    Clock, CollectionName, CollectionOptions, CollectionStatus, Follows, Result, Source,
    SourcePosition, Timestamp, ViewInfo, blocking::Client,
};
use esker_json::{ImportSummary, invalid};
use esker_model::Schema;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    checkpoint::Checkpoint,
    error::ImportError,
    format::Format,
    input::Input,
    lane::{BulkLane, ChainedLane, ResumableLane},
    loader::{LoadContext, Loader},
    mapping::Mapping,
    options::ParseOptions,
    reader::Reader,
    repeats::Repeats,
    replica::Replica,
    reporter::Reporter,
};

/// How the records become visible.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LaneKind {
    /// In many commits, as they are read.
    Stream,
    /// In one commit, or not at all.
    Batch,
    /// As a new collection, which then takes the name.
    Replace,
}

pub struct Import {
    pub collection: CollectionName,
    /// Of the collection that gets the records, which the replace lane makes.
    pub collection_options: CollectionOptions,
    pub format: Format,
    pub options: ParseOptions,
    pub lane: LaneKind,
    /// The stream that records how far it has got, so that another run goes on from there.
    pub stream: Option<String>,
    /// These two describe the one commit of a bulk lane.
    pub source: Option<Source>,
    pub commit_ts: Option<Timestamp>,
    pub until_visible: bool,
    pub skip_bad: bool,
    /// Whether an export that was cut short may replace the collection.
    pub allow_partial: bool,
    /// Whether an input with no records may.
    pub allow_empty: bool,
    /// In the replace lane, a run resumes an unfinished one that had the same label.
    pub label: Option<String>,
}

impl Import {
    /// `status` is the collection's. It may be missing only in the replace lane.
    pub fn run(
        &self,
        client: &mut Client,
        input: Input,
        status: Option<CollectionStatus>,
        reporter: Arc<dyn Reporter>,
    ) -> Result<ImportSummary, ImportError> {
        let mut collection = client.collection(self.collection.as_str())?;
        if let (Format::Changes, Some(status)) = (self.format, &status) {
            let replica = Replica::new(collection, status, self.stream.clone(), self.until_visible);
            return replica.copy(input, &reporter);
        }
        self.check_clock()?;
        let schema = Some(Schema::from(&self.collection_options));
        let mapping = Arc::new(Mapping::new(self.options.clone(), self.format, schema));
        let mut reader = Reader::new(Arc::clone(&mapping), Arc::clone(&reporter), &input)?;
        reader.needs_whole_export = self.lane == LaneKind::Replace && !self.allow_partial;

        let is_history = |view: &ViewInfo| view.history && view.source == self.collection;
        let counts_repeats =
            self.lane != LaneKind::Stream && client.views()?.iter().any(is_history);
        let continued = status.filter(|_| self.lane != LaneKind::Replace);
        let mut context = LoadContext {
            mapping,
            reporter: Arc::clone(&reporter),
            summary: ImportSummary {
                commit_ts: continued.as_ref().map(|it| it.safe_ts).unwrap_or_default(),
                skipped: self.skip_bad.then_some(0),
                ..ImportSummary::default()
            },
            collection: client.collection(self.collection.as_str())?,
            until_visible: self.until_visible,
            input_name: input.name.clone(),
            repeats: counts_repeats.then(Repeats::default),
        };
        let start = |context: &mut LoadContext, stored_seq: Option<u64>| {
            context.summary.duplicates = stored_seq.map(Checkpoint::records_in);
            reader.spawn(input, self.stream.clone().map(|it| Checkpoint::new(it, stored_seq)))
        };
        let stored_seq = self.stored_seq(&continued.map(|it| it.sources).unwrap_or_default())?;
        let (new_id, load) = match (self.lane, &self.stream) {
            (LaneKind::Stream, None) => {
                let records = start(&mut context, None);
                return Ok(Loader::load(ChainedLane::new(collection), context, &records)?.0);
            }
            (LaneKind::Stream, Some(name)) => {
                let stream = collection.stream(name, 0, 0)?;
                let records = start(&mut context, stream.position().map(|at| at.seq));
                return Ok(Loader::load(ResumableLane::new(stream, name), context, &records)?.0);
            }
            (LaneKind::Batch, _) => (None, collection.begin_load()?),
            (LaneKind::Replace, _) => {
                let options = self.collection_options.clone();
                let (id, load) = collection.begin_import(options, self.label.as_deref())?;
                (Some(id), load)
            }
        };
        let records = start(&mut context, stored_seq);
        let (mut summary, bulk) = Loader::load(BulkLane::new(load), context, &records)?;
        self.publish(bulk, stored_seq, &mut summary, &*reporter)?;
        if let Some(id) = new_id {
            let alias = match self.allow_empty {
                true => collection.set_alias_even_if_empty(id)?,
                false => collection.set_alias(id)?,
            };
            (summary.id, summary.replaced) = (alias.id, alias.former.last().copied());
        }
        Ok(summary)
    }

    /// Refuses options that do not go together. `declares` is whether any of them declares a collection.
    pub fn check_usage(&self, declares: bool) -> Result<()> {
        let ParseOptions { keys, vectors, vector_field, omitted, patch, .. } = &self.options;
        let is_part_of_a_row =
            |name: &String| ["vector", "vectors", "state", "expires_at"].contains(&&**name);
        let Self { source, commit_ts, .. } = self;
        let reshapes = *patch
            || vectors.is_some()
            || vector_field.is_some()
            || !(keys.is_empty() && omitted.is_empty());
        Err(invalid(match (self.format, self.lane) {
            (Format::Changes, lane) if lane != LaneKind::Stream || reshapes || self.skip_bad => {
                "--format changes copies every commit as it is, in the stream lane"
            }
            (Format::Rows, _) if !keys.is_empty() || vector_field.is_some() => {
                "rows carry their keys and vectors, so --format rows takes no --key or --vector-field"
            }
            (Format::Rows, _) if !omitted.iter().all(is_part_of_a_row) => {
                "of a row, --omit can leave out only vector, vectors, state and expires_at"
            }
            (Format::Debezium, _) if vectors.is_some() => {
                "change events take their vectors from --vector-field, not from --vectors"
            }
            (_, LaneKind::Batch | LaneKind::Replace) if *patch => "--patch needs --lane stream",
            (_, LaneKind::Stream) if source.is_some() || commit_ts.is_some() => {
                "--commit-ts and --source describe one commit, so they need --lane batch or replace"
            }
            (_, LaneKind::Stream | LaneKind::Batch) if declares => {
                "only --lane replace makes a new collection; `esker create` makes the first"
            }
            _ if self.stream.is_some() && (source.is_some() || commit_ts.is_some()) => {
                "--stream numbers the commits itself, so it takes no --source or --commit-ts"
            }
            _ => return Ok(()),
        }))
    }

    /// The daemon would refuse these only once all is staged.
    fn check_clock(&self) -> Result<()> {
        let options = &self.collection_options;
        let needs_partition = options.partitions > Some(1) && self.lane == LaneKind::Batch;
        Err(invalid(match (options.clock.unwrap_or_default(), self.commit_ts) {
            (Clock::Source, None) => {
                "the collection has a source clock, so the import needs --commit-ts"
            }
            (Clock::Server, Some(_)) => "--commit-ts needs a collection with a source clock",
            _ if needs_partition && self.source.is_none() => {
                "the collection has several partitions, so --source must name one"
            }
            _ => return Ok(()),
        }))
    }

    /// How far its stream has got.
    fn stored_seq(&self, sources: &[SourcePosition]) -> Result<Option<u64>> {
        let Some(name) = &self.stream else { return Ok(None) };
        let mut positions = sources.iter().filter(|it| it.stream == *name);
        match (positions.next(), positions.next()) {
            (None, _) => Ok(None),
            (Some(at), None) if Checkpoint::is_own(at) => Ok(Some(at.seq)),
            _ => Err(invalid(format!("stream {name:?} was not written by an import"))),
        }
    }

    fn publish(
        &self,
        bulk: BulkLane,
        stored_seq: Option<u64>,
        summary: &mut ImportSummary,
        reporter: &dyn Reporter,
    ) -> Result<()> {
        let (records, replaces) = (bulk.records, self.lane == LaneKind::Replace);
        if records == 0 && replaces && !self.allow_empty {
            bulk.abort();
            return Err(invalid(
                "the input has no records; --allow-empty replaces the collection all the same",
            ));
        }
        if records == 0 && !replaces && self.stream.is_some() {
            bulk.abort();
            return Ok(());
        }
        reporter.publishing();
        let follows = stored_seq.map_or(Follows::Nothing, Follows::Seq);
        let own =
            self.stream.as_ref().map(|name| Source::new(name, 0, 0, bulk.seq).follows(follows));
        let ack = bulk.publish(own.or_else(|| self.source.clone()), self.commit_ts)?;
        summary.commit_ts = ack.commit_ts;
        match ack.duplicate && !replaces {
            true => *summary.duplicates.get_or_insert(0) += records,
            false => summary.imported = records,
        }
        Ok(())
    }
}
