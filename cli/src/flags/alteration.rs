//! Changes to the schema of a live collection.

use clap::Args;
use esker_client::{CollectionOptions, Field};
use esker_model::NamedVector;

use super::{declaration::by_name, embed::Embed, parsed};
use crate::failure::Outcome;

#[derive(Args)]
pub struct Alteration {
    /// Index another member, in the retained history too; repeats
    #[arg(long = "add-field", value_name = "NAME:TYPE", value_parser = parsed::<Field>)]
    add_fields: Vec<Field>,
    /// Give a field another type or language; repeats
    #[arg(long = "field", value_name = "NAME:TYPE", value_parser = parsed::<Field>)]
    fields: Vec<Field>,
    /// Stop indexing a member; documents keep it; repeats
    #[arg(long = "drop-field", value_name = "NAME")]
    drop_fields: Vec<String>,
    /// Let documents have another vector; NAME=sparse declares a sparse one; repeats
    #[arg(long = "add-vector", value_name = "[NAME=]DIM[:METRIC][:PRECISION]", value_parser = parsed::<NamedVector>)]
    add_vectors: Vec<NamedVector>,
    /// Delete a vector from every document, and from the history; `vector` is the unnamed one; repeats
    #[arg(long = "drop-vector", value_name = "NAME")]
    drop_vectors: Vec<String>,
    #[command(flatten)]
    embed: Embed,
    /// Filter, sort and facet on any member without declaring it; =false turns that off
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    dynamic: Option<bool>,
}

impl Alteration {
    pub fn apply(self, mut options: CollectionOptions) -> Outcome<CollectionOptions> {
        options.add_vectors = by_name(&self.add_vectors)?;
        (options.add_fields, options.fields) = (self.add_fields, self.fields);
        (options.drop_fields, options.drop_vectors) = (self.drop_fields, self.drop_vectors);
        options.embed = self.embed.by_vector(&self.add_vectors)?;
        options.dynamic = self.dynamic;
        Ok(options)
    }
}
