//! A line of `esker write`.

use esker_client::{Batch, Follows, Result, Source, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    op::add_op,
    parse::{parse_object, present},
};

pub struct BatchLine {
    /// Known also of a bad batch, so that the next of its partition does not overtake it.
    pub source: Option<Source>,
    pub batch: Result<Batch>,
}

// An unknown member is refused, since a misspelt condition would otherwise be no condition.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BatchJson<'a> {
    #[serde(borrow)]
    ops: Vec<&'a RawValue>,
    source: Option<&'a RawValue>,
    commit_ts: Option<Timestamp>,
    #[serde(default)]
    more: bool,
    message: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceJson {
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
    let mut batch = Batch::new();
    for (op, number) in ops.iter().zip(1..) {
        add_op(op.get(), &mut batch)
            .map_err(|error| error.context(format_args!("operation {number}")))?;
    }
    Ok(batch)
}

pub fn parse_source(json: &str) -> Result<Source> {
    let SourceJson { stream, partition, epoch, seq, follows } =
        parse_object(json).map_err(|error| error.context("source"))?;
    let stream = stream.unwrap_or_else(|| Source::DEFAULT_STREAM.to_owned());
    Ok(Source::new(stream, partition, epoch, seq).follows(match follows {
        None => Follows::Anything,
        Some(None) => Follows::Nothing,
        Some(Some(seq)) => Follows::Seq(seq),
    }))
}
