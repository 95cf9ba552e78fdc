//! Vectors on the command line.

use std::{fs::File, io::Read};

use clap::Args;
use encoding_rs_io::DecodeReaderBytes;
use esker_client::{Error, Put, Result, limits};
use esker_json::parse_any_vector;
use esker_model::{VECTOR_NAME, Vector};

/// Enough for the most dimensions, however they are laid out.
const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(Args, Default)]
pub struct Vectors {
    /// A vector: a list of numbers or, if it is sparse, {"indices":[...],"values":[...]}; in a patch, NAME=null removes one; repeats
    #[arg(long = "vector", value_name = "[NAME=]JSON|@FILE")]
    arguments: Vec<String>,
}

impl Vectors {
    pub fn add_to(&self, write: &mut Put<'_>) -> Result<()> {
        for argument in &self.arguments {
            let (name, json) = split_name(argument);
            match (name.unwrap_or(VECTOR_NAME), json) {
                (name, "null") => write.remove_vector(name),
                (name, json) => write.named_vector(name, &vector(json)?),
            };
        }
        Ok(())
    }
}

pub fn split_name(argument: &str) -> (Option<&str>, &str) {
    let named = argument.split_once('=').filter(|_| !argument.starts_with(['[', '{', '@']));
    named.map_or((None, argument), |(name, json)| (Some(name), json))
}

/// Takes JSON, or `@FILE` that holds it.
pub fn vector(argument: &str) -> Result<Vector> {
    match argument.strip_prefix('@') {
        Some(path) => read(path).map_err(|error| error.context(path)),
        None => parse_any_vector(argument),
    }
}

fn read(path: &str) -> Result<Vector> {
    let (file, mut json) = (File::open(path).map_err(Error::from)?, String::new());
    DecodeReaderBytes::new(file).take(MAX_FILE_BYTES as u64 + 1).read_to_string(&mut json)?;
    limits::check("bytes or more in a vector's file", json.len(), MAX_FILE_BYTES)?;
    parse_any_vector(json.trim_start_matches('\u{feff}'))
}
