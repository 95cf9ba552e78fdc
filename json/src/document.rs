//! A document to import, and the rows of an export read back as such.

use esker_client::{Batch, Crdt, CrdtOp, Put, Result, Row, Timestamp};
use esker_model::{FieldReader, Op, Vector, bundle};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use std::collections::BTreeMap;

use crate::{
    bytes::{BODY_NEEDED, Key, parse_body},
    parse::{invalid, parse_object, parse_vector, present},
};

#[derive(Clone)]
pub struct Document {
    pub key: Vec<u8>,
    pub body: Vec<u8>,
    /// All its vectors, as a bundle has them.
    pub vector: Option<Vec<u8>>,
    pub expires_at: Option<Timestamp>,
    /// Of a counter or a set, whose body only shows it.
    pub state: Option<Box<Crdt>>,
}

impl Document {
    /// Makes the daemon's checks, so that one document cannot get a batch of good ones refused.
    #[inline]
    pub fn check(&self, fields: &FieldReader) -> Result<()> {
        Op::put(&self.key, &self.body).check_limits()?;
        fields.check(&self.body, self.vector.as_deref())?;
        fields.check_terms(&self.body)
    }

    #[inline]
    pub fn add_to(self, batch: &mut Batch, as_patch: bool) -> Put<'_> {
        let mut put = match self.state {
            Some(state) => batch.crdt(self.key, &CrdtOp::Resync(*state)),
            None if as_patch => batch.patch(self.key, self.body),
            None => batch.put(self.key, self.body),
        };
        if let Some(vectors) = self.vector {
            put.bundle(vectors);
        }
        if let Some(at) = self.expires_at {
            put.expires_at(at);
        }
        put
    }
}

impl From<Row> for Document {
    /// Without the state of a counter or a set.
    fn from(row: Row) -> Self {
        let (vector, Row { key, body, expires_at, .. }) = (row.bundle(), row);
        Self { key, body, vector, expires_at, state: None }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RowJson<'a> {
    key: Key,
    #[serde(borrow, default, deserialize_with = "present")]
    value: Option<&'a RawValue>,
    text: Option<String>,
    base64: Option<String>,
    #[serde(borrow)]
    vector: Option<&'a RawValue>,
    #[serde(default)]
    vectors: BTreeMap<String, Vector>,
    expires_at: Option<Timestamp>,
    state: Option<Box<Crdt>>,
    // An import makes new versions, so these are allowed and ignored.
    #[serde(rename = "commit_ts")]
    _commit_ts: Option<IgnoredAny>,
    #[serde(rename = "score")]
    _score: Option<IgnoredAny>,
    #[serde(rename = "scores")]
    _scores: Option<IgnoredAny>,
    #[serde(rename = "group")]
    _group: Option<IgnoredAny>,
    #[serde(rename = "distance")]
    _distance: Option<IgnoredAny>,
    #[serde(rename = "highlights")]
    _highlights: Option<IgnoredAny>,
    #[serde(rename = "explain")]
    _explain: Option<IgnoredAny>,
    #[serde(rename = "snapshot")]
    _snapshot: Option<IgnoredAny>,
}

pub fn parse_row(json: &str) -> Result<Document> {
    let RowJson { key, value, text, base64, vector, vectors, expires_at, state, .. } =
        parse_object(json)?;
    let body = parse_body(value, text, base64)?.ok_or_else(|| invalid(BODY_NEEDED))?;
    let vector = vector.map(|json| parse_vector(json.get())).transpose()?;
    let vector = bundle::join(vector.as_deref(), &vectors)?;
    Ok(Document { key: key.into_bytes()?, body, vector, expires_at, state })
}
