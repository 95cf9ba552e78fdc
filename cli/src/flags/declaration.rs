//! What is fixed when a collection is made.

use clap::{Args, ValueEnum};
use esker_client::{Clock, CollectionOptions, Durability, Field, VectorSpace};

use super::parsed;

#[derive(Args, Default, PartialEq)]
pub struct Declaration {
    /// Index a member as keyword, int, float, bool, time, text or text:LANGUAGE; repeats
    #[arg(long = "field", value_name = "NAME:TYPE", value_parser = parsed::<Field>)]
    fields: Vec<Field>,

    /// Let documents have a vector of this size, compared by cosine (the default), dot or l2, and stored as f32 (the default), f16 or int8
    #[arg(long, value_name = "DIM[:METRIC][:PRECISION]", value_parser = parsed::<VectorSpace>)]
    vector: Option<VectorSpace>,

    /// Who gives commits their timestamps
    #[arg(long)]
    clock: Option<ClockName>,

    /// How many partitions a source clock waits for
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,

    /// Acknowledge a write once it is on this machine's disk, or in the shared store [default: remote, if there is one]
    #[arg(long, value_name = "local|remote", value_parser = parsed::<Durability>)]
    durability: Option<Durability>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ClockName {
    /// The daemon, which is the default
    Server,
    /// The writer, in the commit_ts of each batch
    Source,
}

impl Declaration {
    /// Replaces the parts of `options` that a flag names.
    pub fn apply(&self, mut options: CollectionOptions) -> CollectionOptions {
        if !self.fields.is_empty() {
            options.fields.clone_from(&self.fields);
        }
        options.vector = self.vector.or(options.vector);
        match self.clock {
            Some(ClockName::Server) => options.clock = Some(Clock::Server),
            Some(ClockName::Source) => options.clock = Some(Clock::Source),
            None => {}
        }
        options.partitions = self.partitions.or(options.partitions);
        options.durability = self.durability.or(options.durability);
        options
    }
}
