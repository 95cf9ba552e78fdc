//! `If-Match` and `If-None-Match`. A document's entity tag is its version, in quotes.

use esker_client::{ErrorCode, Result, Timestamp};
use esker_json::invalid;
use hyper::{
    StatusCode,
    header::{HeaderName, IF_MATCH, IF_NONE_MATCH},
};

use crate::{call::Call, failure::Failure};

pub const HEADERS: &[(&str, &str)] = &[
    ("If-Match", "Only if the document has one of these ETags; with *, only if there is one"),
    (
        "If-None-Match",
        "Only if the document has none of these ETags; with *, only if there is none",
    ),
];

pub fn entity_tag(version: Timestamp) -> String {
    format!("\"{version}\"")
}

pub struct Preconditions {
    pub if_match: Option<Versions>,
    pub if_none_match: Option<Versions>,
}

pub enum Versions {
    Any,
    These(Vec<Timestamp>),
}

impl Versions {
    /// As everywhere, version zero means that there is no document.
    pub fn include(&self, version: Timestamp) -> bool {
        match self {
            Self::Any => version != Timestamp::ZERO,
            Self::These(versions) => versions.contains(&version),
        }
    }

    /// A proxy that compresses marks a tag as weak. The version is as good as before.
    fn parse(list: &str, name: &HeaderName) -> Result<Self> {
        if list.trim() == "*" {
            return Ok(Self::Any);
        }
        let version = |tag: &str| {
            let tag = tag.trim().trim_start_matches("W/");
            match tag.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
                // Somebody else's tag matches nothing.
                Some(quoted) => Ok(quoted.parse().ok()),
                None => {
                    tag.parse().map(Some).map_err(|_| invalid(format!("{name} takes *, or ETags")))
                }
            }
        };
        let versions = list.split(',').map(version).collect::<Result<Vec<_>>>()?;
        Ok(Self::These(versions.into_iter().flatten().collect()))
    }
}

impl Preconditions {
    pub fn of(call: &Call) -> Result<Self> {
        let parse = |name| call.header(&name).map(|list| Versions::parse(&list, &name)).transpose();
        Ok(Self { if_match: parse(IF_MATCH)?, if_none_match: parse(IF_NONE_MATCH)? })
    }

    pub fn are_given(&self) -> bool {
        self.if_match.is_some() || self.if_none_match.is_some()
    }

    /// The version that they ask for, if no other would do.
    pub fn only_version(&self) -> Option<Timestamp> {
        match (&self.if_match, &self.if_none_match) {
            (Some(Versions::These(versions)), None) if versions.len() == 1 => Some(versions[0]),
            (None, Some(Versions::Any)) => Some(Timestamp::ZERO),
            _ => None,
        }
    }

    pub fn hold_for(&self, version: Timestamp) -> bool {
        self.if_match.iter().all(|it| it.include(version))
            && !self.if_none_match.iter().any(|it| it.include(version))
    }
}

pub fn failed(version: Timestamp) -> Failure {
    let why = match version {
        Timestamp::ZERO => "the precondition fails: there is no document".to_owned(),
        _ => format!("the precondition fails: the document's version is {version}"),
    };
    Failure::new(StatusCode::PRECONDITION_FAILED, ErrorCode::VersionConflict.with(why))
}
