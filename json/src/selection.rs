//! The members that several requests share. Each has the name and the default of its flag.
//!
//! A request flattens these into itself. None of them may flatten another, since serde would then let
//! unknown members pass.

use std::collections::BTreeMap;

use esker_client::{Filter, KeyRange, Read, Result, Scan};
use esker_model::Sort;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    bytes::Key,
    rows::parse_token,
    spelled::{ConsistencyJson, DurationJson, MomentJson},
};

/// One name, or a list of them.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub enum Names {
    One(String),
    Many(Vec<String>),
    #[default]
    Null,
}

impl Names {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
            Self::Null => &[],
        }
    }

    /// For a flag that takes `A,B`.
    pub fn split(&self) -> impl Iterator<Item = &str> {
        self.as_slice().iter().flat_map(|names| names.split(','))
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KeysJson {
    /// Only keys that start with this
    pub prefix: Option<Key>,
    /// Only keys from the first up to, but not including, the second; null or "" means no end
    pub range: Option<[Option<Key>; 2]>,
}

impl KeysJson {
    pub fn of(range: &KeyRange) -> Self {
        Self {
            prefix: None,
            range: Some([Some(&range.start), range.end.as_ref()].map(|it| Some(Key::of(it?)))),
        }
    }

    pub fn are_given(&self) -> bool {
        self.prefix.is_some() || self.range.is_some()
    }

    /// Whether a bound is empty, as one from a variable that was never set is.
    pub fn has_empty_bound(&self) -> Result<bool> {
        let bounds =
            self.range.iter().flatten().map(Option::as_ref).chain(self.prefix.iter().map(Some));
        Ok(bounds.map(bytes).collect::<Result<Vec<_>>>()?.iter().any(Vec::is_empty))
    }

    pub fn range(&self) -> Result<KeyRange> {
        let [start, end] =
            self.range.as_ref().map_or([None; 2], |it| it.each_ref().map(Option::as_ref));
        let range =
            KeyRange { start: bytes(start)?, end: Some(bytes(end)?).filter(|it| !it.is_empty()) };
        Ok(match &self.prefix {
            Some(prefix) => range.intersection(KeyRange::prefix(bytes(Some(prefix))?)),
            None => range,
        })
    }
}

fn bytes(key: Option<&Key>) -> Result<Vec<u8>> {
    key.cloned().map_or(Ok(Vec::new()), Key::into_bytes)
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConditionJson {
    /// Only rows that pass a filter, such as `year < 1970 AND tags IN ('a', :tag)`
    #[serde(rename = "where")]
    pub filter: Option<String>,
    /// What each `:NAME` in the filter stands for. It stays a value, whatever it holds
    pub params: Option<BTreeMap<String, Value>>,
}

impl ConditionJson {
    pub fn of(filter: Option<Filter>) -> Self {
        filter
            .map(|it| Self { filter: Some(it.text), params: Some(it.parameters) })
            .unwrap_or_default()
    }

    pub fn filter(&self) -> Option<Filter> {
        let mut filter = Filter::new(self.filter.as_ref()?);
        filter.parameters = self.params.clone().unwrap_or_default();
        Some(filter)
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SnapshotJson {
    /// Reads the past: a commit's timestamp, pin:NAME, an RFC 3339 time, or `10m ago`
    pub as_of: Option<MomentJson>,
    /// Waits, if need be, for this snapshot or a later one
    pub at_least: Option<MomentJson>,
    /// How fresh the snapshot must be: strict (the default), bounded:DURATION or best-effort
    pub consistency: Option<ConsistencyJson>,
    /// How long to wait for the snapshot, and then to work on each page, such as 500ms
    pub timeout: Option<DurationJson>,
}

impl SnapshotJson {
    pub fn read(&self) -> Read {
        let read = self.as_of.clone().map_or_else(Read::latest, Read::as_of);
        let read = read.consistency(self.consistency.clone().map(Into::into).unwrap_or_default());
        self.at_least.clone().into_iter().fold(read, Read::at_least)
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProjectionJson {
    /// Shows only these members of each body; dots lead into nested objects
    pub select: Names,
    /// Shows each row's vectors too
    pub with_vector: bool,
    /// Shows the whole state of each counter and set
    pub with_state: bool,
}

impl ProjectionJson {
    pub fn apply(&self, read: Read) -> Read {
        read.select(self.select.split()).with_vector(self.with_vector).with_state(self.with_state)
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PagingJson {
    /// Orders the rows by FIELD or FIELD:desc, with NULL last; also by _score, _key or
    /// distance(FIELD, LAT, LON). Later entries break ties
    pub sort: Names,
    /// Counts the values of these fields over all matching rows. FIELD:..10,10.. counts ranges,
    /// FIELD:month periods, and FIELD:unfiltered ignores what the filter says of the field
    #[serde(alias = "facets")]
    pub facet: Names,
    /// Gives the count, min, max, sum and mean of these fields over all matching rows
    pub stats: Names,
    /// Counts all matching rows
    pub total: bool,
    /// Passes over the first rows
    pub offset: usize,
    /// Gives the first rows of each value of this field; the limit and the offset then count values
    pub group_by: Option<String>,
    /// The most rows of each value; by default 1
    pub group_size: Option<usize>,
    /// The most values in each facet, up to 10,000; by default 100
    pub facet_limit: Option<usize>,
    /// Goes on after the page that gave this token, at its snapshot; repeat that page's members
    #[serde(rename = "continue", alias = "continuation")]
    pub continuation: Option<String>,
}

impl PagingJson {
    pub fn apply(&self, scan: Scan) -> Result<Scan> {
        let scan = self.facet.as_slice().iter().fold(scan, Scan::facet);
        let mut scan = self.facet_limit.into_iter().fold(scan, Scan::facet_limit);
        scan = self
            .stats
            .as_slice()
            .iter()
            .fold(scan, Scan::stats)
            .total(self.total)
            .offset(self.offset);
        for sort in self.sort.as_slice() {
            let Sort { field, descending } = sort.parse()?;
            scan = if descending { scan.sort_descending(field) } else { scan.sort(field) };
        }
        match (&self.group_by, self.group_size) {
            (Some(field), size) => scan = scan.group_by(field, size.unwrap_or(1)),
            (None, Some(_)) => return Err(crate::parse::invalid("`group_size` needs `group_by`")),
            (None, None) => {}
        }
        if let Some(token) = &self.continuation {
            scan = scan.continuation(parse_token(token)?);
        }
        Ok(scan)
    }
}
