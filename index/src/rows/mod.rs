//! Bodies, notes and vectors. They are written once, and a merge copies only where they are.
//!
//! A row file has a dictionary, then each row's body and note, then each row's vector. A set with
//! few rows has the same at the start of its own file.
//!
//! A body is compressed alone, with LZ4, against the dictionary: a sample of the file's bodies. That
//! saves more than a block of neighbours would, and a get unpacks only its own row.

mod cache;
mod location;
mod reader;
mod writer;

pub use self::{
    cache::cache_bodies,
    location::{Location, RowFileEntry},
    reader::unpack,
    writer::{BodyWriter, put_vectors},
};
