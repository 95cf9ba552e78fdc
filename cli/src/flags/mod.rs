//! Flags and values that several commands share.

mod alteration;
mod confirmation;
mod connection;
mod declaration;
mod embed;
mod parsing;
mod provenance;
mod ranking;
mod rows;
mod selection;
mod settings;
mod snapshot;
mod store;
mod synonyms;
mod vector;

use std::{ffi::OsString, os::unix::ffi::OsStringExt, time::Duration};

use clap::{
    Args,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
};
use esker_client::{CollectionName, Error};
pub use esker_json::{parse_duration as duration, parse_moment as moment};

pub use self::{
    alteration::Alteration,
    confirmation::Confirmation,
    connection::Connection,
    declaration::Declaration,
    parsing::ParseFlags,
    provenance::{Message, Provenance},
    ranking::{Ranking, Words},
    rows::{Paging, Projection},
    selection::{Condition, Keys, Selection},
    settings::Settings,
    snapshot::SnapshotFlags,
    store::{StoreFlags, StoreUrlParser},
    synonyms::Synonyms,
    vector::Vectors,
};

#[derive(Args)]
pub struct Target {
    /// NAME, or NAMESPACE/NAME
    #[arg(value_name = "COLLECTION", value_parser = parsed::<CollectionName>)]
    pub name: CollectionName,
}

#[derive(Args, Clone, Copy)]
pub struct Visibility {
    /// Acknowledge only once every read can see the write, best-effort ones too
    #[arg(long)]
    pub until_visible: bool,
}

#[derive(Args, Clone, Copy)]
pub struct WriteTimeout {
    /// How long a write may wait for room [default: the daemon's net.default_timeout]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
}

/// An argument as the shell gave it, UTF-8 or not.
#[derive(Clone)]
pub struct Bytes(pub Vec<u8>);

impl From<OsString> for Bytes {
    fn from(argument: OsString) -> Self {
        Self(argument.into_vec())
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Parses one of the model's values, leaving the code out of a refusal.
pub fn parsed<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: Error| error.message().to_owned())
}

/// One of a few named values, of a type that knows nothing of the command line.
pub fn choice<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(PossibleValue, T); N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.clone().map(|(name, _)| name)).map(move |given| {
        choices.iter().find(|(name, _)| name.matches(&given, false)).expect("it was checked").1
    })
}
