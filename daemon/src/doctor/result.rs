//! What one check found, and what to do about it.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// The daemon would run, but worse than it could.
    Warning,
    /// It would not start, or not keep its promises.
    Problem,
}

#[derive(Debug, Serialize)]
pub struct CheckResult {
    pub check: &'static str,
    pub verdict: Verdict,
    pub found: String,
    pub advice: Option<String>,
}

impl CheckResult {
    pub(super) fn new(check: &'static str, found: impl ToString) -> Self {
        Self { check, verdict: Verdict::Ok, found: found.to_string(), advice: None }
    }

    pub(super) fn warning(self, advice: &str) -> Self {
        Self { verdict: Verdict::Warning, advice: Some(advice.into()), ..self }
    }

    pub(super) fn problem(self, advice: &str) -> Self {
        Self { verdict: Verdict::Problem, advice: Some(advice.into()), ..self }
    }

    pub(super) fn warning_if(self, is_poor: bool, advice: &str) -> Self {
        if is_poor { self.warning(advice) } else { self }
    }
}
