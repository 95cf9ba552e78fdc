//! A measured figure, and the gate that it may have to pass.

use serde::{Deserialize, Serialize};

pub const COLUMNS: [&str; 7] =
    ["Figure", "Measured", "Baseline", "Ratio", "Limit", "Control", "Verdict"];

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

impl Limit {
    fn admits(self, value: f64) -> bool {
        match self {
            Self::AtMost(limit) => value <= limit,
            Self::AtLeast(limit) => value >= limit,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Met,
    Missed,
    /// The control met the limit too, so meeting it shows nothing.
    Unproven,
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    /// The command that measured it, such as `compare puts`.
    pub(super) benchmark: String,
    pub(super) name: String,
    /// The name of its ratio in `results.json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) id: Option<String>,
    value: f64,
    unit: String,
    /// What `value` is compared with, from the same run.
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<f64>,
    /// The same measurement of an arm that should miss the limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    control: Option<f64>,
    /// On the ratio to the baseline, if there is one.
    #[serde(flatten)]
    limit: Option<Limit>,
    /// It belongs on the performance page, though it has no limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    noted: bool,
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self {
            benchmark: String::new(),
            name: name.into(),
            id: None,
            value,
            unit: unit.into(),
            baseline: None,
            control: None,
            limit: None,
            noted: false,
        }
    }

    pub fn against(self, baseline: f64) -> Self {
        Self { baseline: Some(baseline), ..self }
    }

    pub fn control(self, control: f64) -> Self {
        Self { control: Some(control), ..self }
    }

    pub fn at_most(self, limit: f64) -> Self {
        Self { limit: Some(Limit::AtMost(limit)), ..self }
    }

    pub fn at_least(self, limit: f64) -> Self {
        Self { limit: Some(Limit::AtLeast(limit)), ..self }
    }

    pub fn known_as(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    pub fn noted(self) -> Self {
        Self { noted: true, ..self }
    }

    pub(super) fn is_notable(&self) -> bool {
        self.noted || self.limit.is_some()
    }

    /// As JSON, with what follows from it.
    pub(super) fn judged(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Judged<'a> {
            #[serde(flatten)]
            figure: &'a Figure,
            #[serde(skip_serializing_if = "Option::is_none")]
            ratio: Option<f64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            verdict: Option<Verdict>,
        }
        Judged { figure: self, ratio: self.ratio(), verdict: self.verdict() }
    }

    pub(super) fn ratio(&self) -> Option<f64> {
        self.baseline.map(|baseline| self.value / baseline)
    }

    fn gated(&self, value: f64) -> f64 {
        value / self.baseline.unwrap_or(1.0)
    }

    pub(super) fn verdict(&self) -> Option<Verdict> {
        let limit = self.limit?;
        let passes = |value| limit.admits(self.gated(value));
        Some(match (passes(self.value), self.control.is_some_and(passes)) {
            (false, _) => Verdict::Missed,
            (true, true) => Verdict::Unproven,
            (true, false) => Verdict::Met,
        })
    }

    pub(super) fn cells(&self) -> [String; 7] {
        let amount = |value| format!("{} {}", rounded(value), self.unit).trim_end().to_owned();
        let gated = |value| match self.baseline {
            Some(_) => format!("{}x", rounded(value)),
            None => amount(value),
        };
        let limit = self.limit.map(|limit| match limit {
            Limit::AtMost(limit) => format!("<= {}", gated(limit)),
            Limit::AtLeast(limit) => format!(">= {}", gated(limit)),
        });
        [
            Some(self.name.clone()),
            Some(amount(self.value)),
            self.baseline.map(amount),
            self.ratio().map(gated),
            limit,
            self.control.map(|control| gated(self.gated(control))),
            self.verdict().map(|verdict| format!("{verdict:?}").to_lowercase()),
        ]
        .map(Option::unwrap_or_default)
    }
}

fn rounded(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_is_met_only_if_its_control_misses() {
        let gate = |value| Figure::new("get", value, "µs").against(10.0).at_most(1.5);
        assert_eq!(gate(15.0).control(16.0).verdict(), Some(Verdict::Met));
        assert_eq!(gate(16.0).control(40.0).verdict(), Some(Verdict::Missed));
        assert_eq!(gate(12.0).control(15.0).verdict(), Some(Verdict::Unproven));
        assert_eq!(gate(f64::NAN).verdict(), Some(Verdict::Missed));
        assert_eq!(Figure::new("rate", 0.7, "/s").at_least(0.8).verdict(), Some(Verdict::Missed));
    }
}
