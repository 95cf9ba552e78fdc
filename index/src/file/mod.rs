//! An immutable file: blocks, a checksum for each, then a footer. Sets and row files are such files.

mod copy;
mod end;
mod flags;
mod sealed;
mod writer;

pub use self::{
    copy::copy_verified,
    end::{FORMAT, MAGIC},
    sealed::SealedFile,
    writer::{FileWriter, Sink, seal, unseal},
};
