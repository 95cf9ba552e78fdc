//! Views: read-only collections that are filled from the log of another. They travel as JSON.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CollectionId, CollectionName, Filter, Result, Span, Timestamp, schema::invalid, spelling::named,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ViewDefinition {
    pub source: CollectionName,
    /// One row for each revision of the source. It excludes a filter and a key.
    #[serde(default)]
    pub history: bool,
    #[serde(default, rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    #[serde(default, rename = "params", skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, Value>,
    /// Rows are keyed by this field's value, and then by their key in the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Changing it rebuilds a view that is not a history.
    #[serde(default)]
    pub version: u32,
    /// A view that trails its source for longer is rebuilt, so that it stops holding the horizon.
    /// A history then skips the commits that are older than the source's retention.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_budget: Option<Span>,
}

impl ViewDefinition {
    /// Every row of `source`, under its own key.
    pub fn of(source: CollectionName) -> Self {
        let (filter, parameters, key, lag_budget) = Default::default();
        Self { source, history: false, filter, parameters, key, version: 0, lag_budget }
    }

    pub fn history_of(source: CollectionName) -> Self {
        Self { history: true, ..Self::of(source) }
    }

    pub fn matching(self, filter: impl Into<Filter>) -> Self {
        let Filter { text, parameters } = filter.into();
        Self { filter: Some(text), parameters, ..self }
    }

    pub fn keyed_by(self, field: impl Into<String>) -> Self {
        Self { key: Some(field.into()), ..self }
    }

    pub fn bound_filter(&self) -> Option<Filter> {
        self.filter.clone().map(|text| Filter { text, parameters: self.parameters.clone() })
    }

    /// Refuses what is wrong whatever fields the source has.
    pub fn check(&self, name: &CollectionName) -> Result<()> {
        Err(invalid(if name.physical_id().or(self.source.physical_id()).is_some() {
            "a view and its source are named without ids"
        } else if *name == self.source {
            "a view cannot be its own source"
        } else if self.history && (self.filter.is_some() || self.key.is_some()) {
            "a history view takes neither a filter nor a key"
        } else if self.filter.is_none() && !self.parameters.is_empty() {
            "parameters need a filter"
        } else if self.lag_budget == Some(Span::default()) {
            "a lag budget must be above zero"
        } else {
            return Ok(());
        }))
    }
}

/// A view as it is registered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ViewInfo {
    pub name: CollectionName,
    /// Of its newest generation.
    pub id: CollectionId,
    pub source: CollectionName,
    pub history: bool,
    #[serde(rename = "where")]
    pub filter: Option<String>,
    #[serde(rename = "params")]
    pub parameters: BTreeMap<String, Value>,
    pub key: Option<String>,
    pub version: u32,
    pub lag_budget: Option<Span>,
    /// The daemon's settings name it, so it cannot be dropped.
    pub declared: bool,
    /// Its newest generation has not been swapped in yet, or a history has earlier eras to record.
    pub rebuilding: bool,
    /// The former collections of its source for which a restore has kept an ordinary view's rows.
    /// Pointing the name at one of them rebuilds nothing.
    pub kept_for: Vec<CollectionId>,
    pub last_rebuild: Option<Rebuild>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rebuild {
    /// When it began, in nanoseconds since 1970.
    pub at: Timestamp,
    pub reason: RebuildReason,
}

named! {
    RebuildReason, "a reason for a rebuild" {
        Operator = "operator",
        ProjectionChanged = "projection_changed",
        /// A re-keyed view cannot tell which of its rows that takes.
        RangeDelete = "range_delete",
        Reconciled = "reconcile_found_difference",
        SourceRepointed = "source_repointed",
        LagBudgetExceeded = "lag_budget_exceeded",
        BelowHorizon = "fell_below_horizon",
        /// A failure has left its checkpoint at odds with its rows or its source.
        Interrupted = "interrupted",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ViewStatus {
    #[serde(flatten)]
    pub info: ViewInfo,
    /// The source's commits up to here are in the view, durably and whole.
    pub checkpoint: Timestamp,
    /// For how long it has trailed its source.
    pub lag_seconds: f64,
    /// Why it does not advance, until it does.
    pub error: Option<String>,
}

/// How a view's rows compare with what its source implies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reconciliation {
    pub snapshot: Timestamp,
    /// The rows that the view should have.
    pub checked: u64,
    pub missing: u64,
    pub different: u64,
    pub unexpected: u64,
    /// Whether a rebuild was begun because of them.
    pub rebuilt: bool,
}

impl Reconciliation {
    pub fn is_clean(&self) -> bool {
        self.missing + self.different + self.unexpected == 0
    }
}
