//! The commands that commit one operation: `put`, `patch`, `delete`, `increment` and `set`.

use std::{
    io::{self, Read},
    time::Duration,
};

use clap::{ArgGroup, Args, Subcommand};
use esker_client::{
    Batch, Count, CrdtOp, Error, ErrorCode, KeyRange, Result, Timestamp, limits::MAX_BODY_BYTES,
};
use esker_json::{AckJson, CountJson};

use crate::{
    context::Context,
    failure::{Failure, Outcome},
    flags::{
        Bytes, Confirmation, Message, Provenance, Selection, Target, Vectors, Visibility,
        WriteTimeout, duration,
    },
    output::text,
};

#[derive(Args)]
#[command(allow_negative_numbers = true)]
struct Commit {
    #[command(flatten)]
    target: Target,

    /// Write only if the document's commit_ts is T; 0 means only if there is no document
    #[arg(long, value_name = "T")]
    if_version: Option<Timestamp>,

    #[command(flatten)]
    provenance: Provenance,
    #[command(flatten)]
    reason: Message,
    #[command(flatten)]
    visibility: Visibility,
    #[command(flatten)]
    wait: WriteTimeout,
}

impl Commit {
    fn send(self, mut batch: Batch, context: Context) -> Outcome {
        batch.until_visible(self.visibility.until_visible);

        if let Some(source) = self.provenance.source {
            batch.source(source);
        }
        if let Some(commit_ts) = self.provenance.commit_ts {
            batch.commit_ts(commit_ts);
        }
        let context = context.with_timeout(self.wait.timeout).with_message(self.reason.message);
        let ack = context.collection(&self.target.name)?.write(&batch)?;
        context.output.print(&AckJson::from(ack))
    }
}

// The document that a write leaves.
#[derive(Args)]
pub struct Subject {
    #[command(flatten)]
    commit: Commit,

    /// From 1 to 1,024 bytes
    key: Bytes,

    /// Let it expire this long after its commit
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    ttl: Option<Duration>,

    /// Let it expire at this timestamp, or at an RFC 3339 time
    #[arg(long, value_name = "T", value_parser = expiry, conflicts_with = "ttl")]
    expires_at: Option<Timestamp>,
}

fn expiry(text: &str) -> Result<Timestamp, &'static str> {
    let time = || u64::try_from(text.parse::<jiff::Timestamp>().ok()?.as_nanosecond()).ok();
    let at = text.parse().ok().or_else(|| time().map(Timestamp));
    at.ok_or("expected a timestamp, or a time with its offset such as 2031-05-04T12:00:00Z")
}

impl Subject {
    fn write(
        self,
        vectors: &Vectors,
        context: Context,
        add: impl FnOnce(&mut Batch, Vec<u8>) -> esker_client::Put<'_>,
    ) -> Outcome {
        let mut batch = Batch::new();
        let mut write = add(&mut batch, self.key.0);
        vectors.add_to(&mut write)?;
        if let Some(ttl) = self.ttl {
            write.ttl(ttl);
        }
        if let Some(at) = self.expires_at {
            // Seconds or milliseconds would hide the document at once.
            if at < text::FIRST_TIME && self.commit.provenance.commit_ts.is_none() {
                let why =
                    format!("--expires-at counts nanoseconds since 1970, so {at} is long past");
                return Err(Failure::usage(why));
            }
            write.expires_at(at);
        }
        if let Some(version) = self.commit.if_version {
            write.if_version(version);
        }
        self.commit.send(batch, context)
    }

    fn change(self, op: CrdtOp, context: Context) -> Outcome {
        self.write(&Vectors::default(), context, |batch, key| batch.crdt(key, &op))
    }
}

/// Store one document, replacing any of that key
#[derive(Args)]
pub struct Put {
    #[command(flatten)]
    subject: Subject,

    /// Stored byte for byte, up to 16 MiB; - reads standard input
    body: Bytes,

    #[command(flatten)]
    vectors: Vectors,
}

impl Put {
    pub fn run(self, context: Context) -> Outcome {
        let body = read_body(self.body)?;
        self.subject.write(&self.vectors, context, |batch, key| batch.put(key, body))
    }
}

/// Change some members of one JSON document
///
/// Each vector and the expiry stay unless they are given. If there is no document, one is made.
#[derive(Args)]
pub struct Patch {
    #[command(flatten)]
    subject: Subject,

    /// A JSON merge patch: objects are merged, and null removes a member; - reads standard input
    #[arg(default_value = "{}", required_unless_present = "arguments", hide_default_value = true)]
    patch: Bytes,

    #[command(flatten)]
    vectors: Vectors,
    /// Fail with not-found if there is no document
    #[arg(long)]
    must_exist: bool,
}

impl Patch {
    pub fn run(self, context: Context) -> Outcome {
        let patch = read_body(self.patch)?;
        self.subject.write(&self.vectors, context, |batch, key| match self.must_exist {
            true => batch.patch_existing(key, patch),
            false => batch.patch(key, patch),
        })
    }
}

fn read_body(Bytes(argument): Bytes) -> Result<Vec<u8>> {
    if argument != b"-" {
        return Ok(argument);
    }
    let mut body = Vec::new();
    let read = io::stdin().take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut body);
    if read.map_err(|cause| Error::from(cause).context("standard input"))? > MAX_BODY_BYTES {
        let message = format!("the body is longer than the limit of {MAX_BODY_BYTES} bytes");
        return Err(ErrorCode::LimitExceeded.with(message));
    }
    Ok(body)
}

/// Delete one document, a range of keys, or the documents that pass a filter
///
/// Earlier snapshots still show them. It is no error if there are none. A prefix or a range costs
/// as much as one put, however many keys it holds. One with an empty bound needs --yes.
#[derive(Args)]
#[command(group = ArgGroup::new("what").args(["key", "prefix", "range", "filter"]).required(true))]
#[command(
    override_usage = "esker delete [OPTIONS] <COLLECTION> <KEY | --prefix P | --range START END | --where FILTER>"
)]
pub struct Delete {
    #[command(flatten)]
    commit: Commit,

    /// The document's key
    key: Option<Bytes>,

    #[command(flatten)]
    selection: Selection,

    /// Count the documents that the prefix, range or filter covers, and delete nothing
    #[arg(long, conflicts_with_all = ["key", "if_version"])]
    dry_run: bool,

    #[command(flatten)]
    confirmation: Confirmation,
}

impl Delete {
    pub fn run(self, context: Context) -> Outcome {
        let (name, keys) = (&self.commit.target.name, &self.selection.keys);
        if self.dry_run {
            let context = context.with_timeout(self.commit.wait.timeout);
            let Count { snapshot, count, .. } = self
                .selection
                .count(&mut context.collection(name)?, esker_client::Read::latest())?;
            return context.output.print(&CountJson { snapshot, count });
        }
        if keys.has_empty_bound() {
            let extent = match keys.range() {
                range if range == KeyRange::all() => "every document",
                range if range.start.is_empty() => "every document before END",
                _ => "every document from START on",
            };
            self.confirmation.require(&format!("delete {extent} of {name}"))?;
        }
        let mut batch = Batch::new();
        match (self.key, self.commit.if_version, self.selection.condition.filter()) {
            (Some(key), None, _) => _ = batch.delete(key.0),
            (Some(key), Some(version), _) => _ = batch.delete(key.0).if_version(version),
            (None, Some(_), _) => return Err(Failure::usage("--if-version needs one KEY")),
            (None, None, Some(filter)) => batch.delete_where(filter),
            (None, None, None) => batch.delete_range(self.selection.keys.range()),
        }
        self.commit.send(batch, context)
    }
}

/// Add to a counter, which reads as {"counter":N}
///
/// A key with no document starts at zero. Counters that are replicated both ways converge.
#[derive(Args)]
pub struct Increment {
    #[command(flatten)]
    subject: Subject,

    /// A whole number, which may be negative
    #[arg(default_value_t = 1)]
    by: i64,
}

impl Increment {
    pub fn run(self, context: Context) -> Outcome {
        self.subject.change(CrdtOp::Increment(self.by), context)
    }
}

/// Change a set of strings, which reads as {"set":["a","b"]}
///
/// Sets that are replicated both ways converge. A removal undoes only the additions that it has seen.
#[derive(Subcommand)]
pub enum Set {
    /// Add members; a key with no document starts empty
    Add(Members),
    /// Remove members
    Remove(Members),
}

#[derive(Args)]
pub struct Members {
    #[command(flatten)]
    subject: Subject,

    #[arg(value_name = "MEMBER", required = true)]
    members: Vec<String>,
}

impl Set {
    pub fn run(self, context: Context) -> Outcome {
        match self {
            Self::Add(it) => it.subject.change(CrdtOp::Add(it.members), context),
            Self::Remove(it) => it.subject.change(CrdtOp::Remove(it.members), context),
        }
    }
}
