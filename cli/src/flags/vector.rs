//! A vector on the command line.

use std::{fs::File, io::Read};

use encoding_rs_io::DecodeReaderBytes;
use esker_client::{Error, Result, limits};
use esker_json::parse_vector;

/// Enough for the most dimensions, however they are laid out.
const MAX_FILE_BYTES: usize = 1 << 20;

/// Takes a JSON list, or `@FILE` that holds one.
pub fn vector(argument: &str) -> Result<Vec<f32>> {
    match argument.strip_prefix('@') {
        Some(path) => read(path).map_err(|error| error.context(path)),
        None => parse_vector(argument),
    }
}

fn read(path: &str) -> Result<Vec<f32>> {
    let (file, mut json) = (File::open(path).map_err(Error::from)?, String::new());
    DecodeReaderBytes::new(file).take(MAX_FILE_BYTES as u64 + 1).read_to_string(&mut json)?;
    limits::check("bytes or more in a vector's file", json.len(), MAX_FILE_BYTES)?;
    parse_vector(json.trim_start_matches('\u{feff}'))
}
