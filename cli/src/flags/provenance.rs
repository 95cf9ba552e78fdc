//! Where a write comes from.

use clap::Args;
use esker_client::{Source, Timestamp};
use esker_json::parse_source;

#[derive(Args, Clone)]
pub struct Provenance {
    /// Its place in a stream, so that a repeat changes nothing: {"partition":0,"epoch":1,"seq":12}
    #[arg(long, value_name = "JSON", value_parser = source)]
    pub source: Option<Source>,

    /// Its timestamp, which a collection with a source clock needs
    #[arg(long, value_name = "T")]
    pub commit_ts: Option<Timestamp>,
}

#[derive(Args, Clone)]
pub struct Message {
    /// Say why, for `esker log`, history and the feed
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
}

fn source(json: &str) -> Result<Source, String> {
    parse_source(json).map_err(|error| error.message().to_owned())
}
