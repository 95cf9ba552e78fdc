//! What a collection records of the PostgreSQL table that `esker sync` keeps it equal to.

use std::{collections::BTreeMap, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    CollectionId, CollectionName, Error, Field, Result, SourcePosition, Timestamp, limits,
    schema::invalid, spelling::spelled,
};

/// A place in PostgreSQL's WAL, spelled as PostgreSQL does.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Lsn(pub u64);

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
        let lsn = text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
        lsn.map(Self).ok_or_else(|| invalid(format!("{text:?} is not an LSN")))
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

spelled!(Lsn);

/// The daemon only keeps it for the command, and never connects to the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SyncSource {
    /// A branch or a restored copy has another id, and so does not take the slot for its own.
    pub collection: CollectionId,
    /// A URL with no password.
    pub from: String,
    pub table: String,
    /// `None` for all.
    pub columns: Option<Vec<String>>,
    #[serde(rename = "where")]
    pub condition: Option<String>,
    pub slot: String,
    /// The other collections that share the slot.
    pub peers: Vec<CollectionName>,
    /// `None` until the first snapshot is stored.
    pub shape: Option<SyncShape>,
}

/// How the table was made when it was last compared with the collection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SyncShape {
    /// Of all that decides which document a row becomes.
    pub digest: String,
    /// What the columns' types called for. A field that is declared otherwise is the user's choice.
    pub fields: Vec<Field>,
    /// By column, the vector that it fills.
    pub vectors: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncStatus {
    #[serde(flatten)]
    pub source: SyncSource,
    /// The collection has every transaction that committed before it.
    pub lsn: Option<Lsn>,
    /// How long ago the table was last known to hold nothing that the collection lacks.
    pub lag_seconds: Option<f64>,
}

impl SyncSource {
    /// The stream in which a sync records how far it has got. The seq of one partition is an LSN.
    /// That of the other is a time by the source's clock, in microseconds since 1970.
    pub const STREAM: &str = "postgres";
    pub const LSN_PARTITION: u32 = 0;
    pub const TIME_PARTITION: u32 = 1;

    pub(crate) fn check(&self) -> Result<()> {
        let bytes = serde_json::to_vec(self).expect("its keys are strings").len();
        limits::check("bytes in the source of a sync", bytes, limits::MAX_FILTER_BYTES)
    }

    pub fn status(&self, positions: &[SourcePosition], now: Timestamp) -> SyncStatus {
        let seq = |partition| {
            let is_it =
                |it: &&SourcePosition| it.stream == Self::STREAM && it.partition == partition;
            positions.iter().find(is_it).map(|it| it.seq).filter(|_| self.shape.is_some())
        };
        let lag = |micros| (now.0 / 1000).saturating_sub(micros) as f64 / 1e6;
        SyncStatus {
            source: self.clone(),
            lsn: seq(Self::LSN_PARTITION).map(Lsn),
            lag_seconds: seq(Self::TIME_PARTITION).map(lag),
        }
    }
}
