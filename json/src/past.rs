//! Requests about the past, and those that take it back.

use esker_client::{
    ChangeQuery, Erase, HistoryQuery, LogQuery, Result, Revert, Timestamp, limits::MAX_BODY_BYTES,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    bytes::Key,
    parse::invalid,
    rows::parse_token,
    selection::{ConditionJson, KeysJson},
    spelled::{MomentJson, SizeJson},
};

/// A page of a key's history, or of a collection's log.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PeriodJson {
    /// Only commits at or after this
    from: Option<MomentJson>,
    /// Only commits at or before this
    to: Option<MomentJson>,
    /// The most in the page, up to 10,000; by default 100
    limit: Option<usize>,
    /// Goes on after the page that gave this token
    #[serde(rename = "continue", alias = "continuation")]
    continuation: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RevisionsJson {
    /// Shows what each revision changed in the one before it
    pub diff: bool,
    /// Cuts bodies and deltas to this size; by default 4KiB, and with `diff` 16MiB
    preview: Option<SizeJson>,
}

impl RevisionsJson {
    pub fn query(&self, key: Vec<u8>, period: PeriodJson) -> Result<HistoryQuery> {
        let mut query = HistoryQuery::new(key);
        (query.from, query.to) = (period.from.map(Into::into), period.to.map(Into::into));
        query.limit = period.limit.unwrap_or(query.limit);
        query.continuation = period.continuation.as_deref().map(parse_token).transpose()?;
        let preview = self.preview.as_ref().map(|size| size.0 as usize);
        query.preview_bytes =
            preview.or(self.diff.then_some(MAX_BODY_BYTES)).unwrap_or(query.preview_bytes);
        Ok(query)
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogRequest {
    /// Only the erasures, however old they are
    erasures: bool,
    #[serde(flatten)]
    period: PeriodJson,
}

impl LogRequest {
    pub fn query(self) -> Result<LogQuery> {
        let (mut query, PeriodJson { from, to, limit, continuation }) =
            (LogQuery::default(), self.period);
        (query.from, query.to) = (from.map(Into::into), to.map(Into::into));
        (query.erasures, query.limit) = (self.erasures, limit.unwrap_or(query.limit));
        query.continuation = continuation.as_deref().map(parse_token).transpose()?;
        Ok(query)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiffRequest {
    /// The first snapshot
    pub from: MomentJson,
    /// The second; by default the present
    pub to: Option<MomentJson>,
    /// Shows what differs within each body too
    #[serde(default)]
    pub bodies: bool,
    #[serde(flatten)]
    pub keys: KeysJson,
    #[serde(flatten)]
    pub condition: ConditionJson,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ChangesRequest {
    /// Only commits after this; by default the horizon, and with `snapshot` the present
    pub after: Option<MomentJson>,
    /// Begins with one commit that puts every document of the snapshot `after`
    pub snapshot: bool,
    /// Goes on as commits are made. Events do so by default
    pub follow: Option<bool>,
    #[serde(flatten)]
    pub keys: KeysJson,
}

impl ChangesRequest {
    pub fn query(&self) -> Result<ChangeQuery> {
        let mut query = ChangeQuery::default();
        (query.after, query.range) = (self.after.clone().map(Into::into), self.keys.range()?);
        Ok(query)
    }
}

/// What a request that may remove many documents takes besides.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CautionJson {
    /// Counts, and changes nothing
    pub dry_run: bool,
    /// Needed if the prefix or a bound of the range is empty
    yes: bool,
}

impl CautionJson {
    pub fn check(&self, keys: &KeysJson) -> Result<()> {
        match keys.has_empty_bound()? && !self.dry_run && !self.yes {
            true => Err(invalid(r#"the prefix or a bound is empty; add "yes":true to go ahead"#)),
            false => Ok(()),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevertRequest {
    /// Makes the present equal to this snapshot
    to: Option<MomentJson>,
    /// Undoes this commit alone
    commit: Option<Timestamp>,
    /// Why, for history and the log
    message: Option<String>,
    #[serde(flatten)]
    keys: KeysJson,
    #[serde(flatten)]
    condition: ConditionJson,
    #[serde(flatten)]
    caution: CautionJson,
}

impl RevertRequest {
    pub fn revert(self) -> Result<Revert> {
        self.caution.check(&self.keys)?;
        let mut revert = match (self.to, self.commit) {
            (Some(snapshot), None) => Revert::to(snapshot),
            (None, Some(commit_ts)) => Revert::commit(commit_ts),
            _ => return Err(invalid("give exactly one of `to` and `commit`")),
        };
        (revert.range, revert.filter) = (self.keys.range()?, self.condition.filter());
        (revert.dry_run, revert.message) = (self.caution.dry_run, self.message);
        Ok(revert)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EraseRequest {
    #[serde(default)]
    keys: Vec<Key>,
    /// Why. It stays in the audit record for good
    message: Option<String>,
    #[serde(flatten)]
    range: KeysJson,
    #[serde(flatten)]
    condition: ConditionJson,
    #[serde(flatten)]
    caution: CautionJson,
}

impl EraseRequest {
    pub fn erase(self) -> Result<Erase> {
        self.caution.check(&self.range)?;
        let mut erase =
            Erase::keys(self.keys.into_iter().map(Key::into_bytes).collect::<Result<Vec<_>>>()?);
        erase.range = self.range.are_given().then(|| self.range.range()).transpose()?;
        (erase.filter, erase.dry_run) = (self.condition.filter(), self.caution.dry_run);
        erase.message = self.message;
        Ok(erase)
    }
}
