//! `import --lane replace`: the new collection, and the cutover to it.

use std::{
    env, fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use clap::Args;
use esker_client::{CollectionOptions, CollectionStatus};
use xxhash_rust::xxh3::Xxh3Default;

use crate::{failure::Outcome, flags::Declaration};

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "With --lane replace (what no flag names stays as it is)")]
pub struct Replacement {
    #[command(flatten)]
    declaration: Declaration,

    /// Keep none of the old fields
    #[arg(long)]
    no_fields: bool,

    /// Declare no vector, and leave out those that rows have
    #[arg(long, conflicts_with = "declared_vectors")]
    pub no_vector: bool,

    /// Cut over even if the input has no records
    #[arg(long)]
    pub allow_empty: bool,
}

impl Replacement {
    /// As the daemon will complete them, since the records must be shaped to fit.
    pub fn options(&self, old: Option<&CollectionStatus>) -> Outcome<CollectionOptions> {
        let mut options = self.declaration.apply(CollectionOptions::default())?;
        (options.no_fields, options.no_vector) = (self.no_fields, self.no_vector);
        Ok(old.map(|old| options.inheriting(old)).unwrap_or(options))
    }
}

/// The same only for a run that would send the same chunks, which may then resume an earlier one.
/// `None` if an input is not a file.
pub fn label<'a>(inputs: impl IntoIterator<Item = &'a Path>) -> Option<String> {
    let mut hasher = Xxh3Default::new();
    for argument in env::args_os().skip(1).chain([env!("CARGO_PKG_VERSION").into()]) {
        hasher.update(&[argument.as_bytes(), b"\0"].concat());
    }
    for path in inputs {
        let file = fs::metadata(path).ok().filter(|it| it.is_file() && path != "-")?;
        let identity = (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        hasher.update(format!("{identity:?}").as_bytes());
    }
    Some(format!("{:032x}", hasher.digest128()))
}
