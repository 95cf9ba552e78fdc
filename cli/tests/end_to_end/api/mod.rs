//! The HTTP API.

mod bounds;
mod commands;
mod console;
mod documents;
mod guards;
mod streams;

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}
