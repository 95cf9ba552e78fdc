//! What a new collection is declared with.

use crate::failure::{Failure, Outcome};
use clap::{Args, ValueEnum};
use esker_client::{Clock, CollectionOptions, Durability, Field};
use esker_model::{NamedVector, VectorKind};
use std::collections::BTreeMap;

use super::{embed::Embed, parsed};

#[derive(Args, Default, PartialEq)]
pub struct Declaration {
    /// Index a member as keyword, int, float, bool, time, geo or text[:LANGUAGE][:exact][:symbols]; repeats
    #[arg(long = "field", value_name = "NAME:TYPE", value_parser = parsed::<Field>)]
    fields: Vec<Field>,

    /// Let documents have a vector of this size, compared by cosine (the default), dot or l2, and stored as f32 (the default), f16 or int8; NAME=sparse declares a sparse one; repeats
    #[arg(id = "declared_vectors", long = "vector", value_name = "[NAME=]DIM[:METRIC][:PRECISION]", value_parser = parsed::<NamedVector>)]
    vectors: Vec<NamedVector>,
    #[command(flatten)]
    embed: Embed,
    /// Filter, sort and facet on any member, each value by its JSON type, without declaring it
    #[arg(long)]
    dynamic: bool,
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
    pub fn apply(&self, mut options: CollectionOptions) -> Outcome<CollectionOptions> {
        if !self.fields.is_empty() {
            options.fields.clone_from(&self.fields);
        }
        if !self.vectors.is_empty() {
            (options.vector, options.vectors) = Default::default();
        }
        for (name, kind) in by_name(&self.vectors)? {
            options = options.named_vector(name, kind);
        }
        options.embed.extend(self.embed.by_vector(&self.vectors)?);
        options.dynamic = self.dynamic.then_some(true).or(options.dynamic);
        match self.clock {
            Some(ClockName::Server) => options.clock = Some(Clock::Server),
            Some(ClockName::Source) => options.clock = Some(Clock::Source),
            None => {}
        }
        options.partitions = self.partitions.or(options.partitions);
        options.durability = self.durability.or(options.durability);
        Ok(options)
    }
}

pub fn by_name(vectors: &[NamedVector]) -> Outcome<BTreeMap<String, VectorKind>> {
    let mut named = BTreeMap::new();
    for NamedVector { name, kind } in vectors {
        if named.insert(name.clone(), *kind).is_some() {
            return Err(Failure::usage(format!("vector {name:?} is declared twice")));
        }
    }
    Ok(named)
}
