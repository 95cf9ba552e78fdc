//! A line of `esker write`.

use std::fmt;

use esker_client::{
    Batch, Follows, Result, Source, Timestamp,
    limits::{self, MAX_BATCH_OPS},
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    op::{add_op, ops_schema},
    parse::{parse_object, present},
};

pub struct BatchLine {
    /// Known also of a bad batch, so that the next of its partition does not overtake it.
    pub source: Option<Source>,
    pub batch: Result<Batch>,
}

// An unknown member is refused, since a misspelt condition would otherwise be no condition.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BatchJson<'a> {
    #[serde(borrow, deserialize_with = "not_too_many")]
    #[schemars(schema_with = "ops_schema")]
    ops: Vec<&'a RawValue>,
    #[schemars(with = "Option<SourceJson>")]
    source: Option<&'a RawValue>,
    commit_ts: Option<Timestamp>,
    #[serde(default)]
    more: bool,
    message: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SourceJson {
    stream: Option<String>,
    #[serde(default)]
    partition: u32,
    #[serde(default)]
    epoch: u64,
    seq: u64,
    #[serde(default, deserialize_with = "present")]
    follows: Option<Option<u64>>,
}

pub fn parse_batch(json: &str) -> Result<BatchLine> {
    #[derive(Deserialize)]
    struct SourceAlone<'a> {
        #[serde(borrow)]
        source: &'a RawValue,
    }
    let BatchJson { ops, source, commit_ts, more, message } = match parse_object(json) {
        Ok(parsed) => parsed,
        Err(error) => {
            let source =
                parse_object(json).and_then(|it: SourceAlone| parse_source(it.source.get()));
            return Ok(BatchLine { source: source.ok(), batch: Err(error) });
        }
    };
    let source = source.map(|json| parse_source(json.get())).transpose()?;
    let batch = parse_ops(&ops).map(|mut batch| {
        if let Some(commit_ts) = commit_ts {
            batch.commit_ts(commit_ts);
        }
        if let Some(message) = message {
            batch.message(message);
        }
        if more {
            batch.more(true);
        }
        batch
    });
    Ok(BatchLine { source, batch })
}

pub fn parse_ops(ops: &[&RawValue]) -> Result<Batch> {
    limits::check("operations or more in a batch", ops.len(), MAX_BATCH_OPS)?;
    let mut batch = Batch::new();
    for (op, number) in ops.iter().zip(1..) {
        add_op(op.get(), &mut batch)
            .map_err(|error| error.context(format_args!("operation {number}")))?;
    }
    Ok(batch)
}

/// It keeps one more than a batch may have, since a list takes many times the memory of its text.
fn not_too_many<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<&'de RawValue>, D::Error> {
    struct First;

    impl<'de> Visitor<'de> for First {
        type Value = Vec<&'de RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a sequence")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut all: A) -> Result<Self::Value, A::Error> {
            let mut kept = Vec::new();
            while let Some(op) = all.next_element()? {
                kept.extend((kept.len() <= MAX_BATCH_OPS).then_some::<&RawValue>(op));
            }
            Ok(kept)
        }
    }
    deserializer.deserialize_seq(First)
}

pub fn batch_schema(generator: &mut SchemaGenerator) -> Schema {
    BatchJson::json_schema(generator)
}

pub fn parse_source(json: &str) -> Result<Source> {
    parse_object::<SourceJson>(json).map(Source::from).map_err(|error| error.context("source"))
}

impl From<SourceJson> for Source {
    fn from(SourceJson { stream, partition, epoch, seq, follows }: SourceJson) -> Self {
        let stream = stream.unwrap_or_else(|| Self::DEFAULT_STREAM.to_owned());
        Self::new(stream, partition, epoch, seq).follows(match follows {
            None => Follows::Anything,
            Some(None) => Follows::Nothing,
            Some(Some(seq)) => Follows::Seq(seq),
        })
    }
}
