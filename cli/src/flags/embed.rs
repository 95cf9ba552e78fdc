//! The vectors that the daemon is to compute.

use clap::Args;
use esker_model::{Embeddings, NamedEmbedding, NamedVector};

use super::parsed;
use crate::failure::Outcome;

#[derive(Args, Default, PartialEq)]
pub struct Embed {
    /// Have an embedder of the daemon's settings compute the vector from these members; repeats
    #[arg(long, value_name = "[VECTOR=]EMBEDDER:MEMBER,...", value_parser = parsed::<NamedEmbedding>)]
    embed: Vec<NamedEmbedding>,
}

impl Embed {
    pub fn by_vector(&self, declared: &[NamedVector]) -> Outcome<Embeddings> {
        Ok(NamedEmbedding::by_vector(&self.embed, declared.iter().map(|it| &*it.name))?)
    }
}
