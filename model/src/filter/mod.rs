//! Filters: their text, and the conditions that it stands for in one schema.
//!
//! The logic is SQL's. A comparison with NULL is neither true nor false, and so is its negation.
//! Parsing pushes every NOT down to the comparisons, which leaves only two truth values to evaluate.

mod comparisons;
mod condition;
mod parser;
mod pattern;
mod row;
mod tokens;

use std::collections::BTreeMap;

use serde_json::Value;

pub use self::{
    comparisons::KEY_NAME,
    condition::{Condition, Element, Test, ValueRange},
    row::is_within,
};
use crate::{
    Result, limits,
    schema::{VECTOR_NAME, invalid},
};

/// A condition on declared fields, such as `section = :s AND (size < 1000 OR tags IS NULL)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    pub text: String,
    /// What each `:NAME` stands for. A parameter is only ever a value, whatever it holds.
    pub parameters: BTreeMap<String, Value>,
}

impl Filter {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), parameters: BTreeMap::new() }
    }

    pub fn bind(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.parameters.insert(name.into(), value.into());
        self
    }

    /// `json` is an object, or empty for none.
    pub fn bind_all(mut self, json: &[u8]) -> Result<Self> {
        limits::check("bytes in a filter's parameters", json.len(), limits::MAX_FILTER_BYTES)?;
        if !json.is_empty() {
            self.parameters = serde_json::from_slice(json)
                .map_err(|cause| invalid(format!("the filter's parameters: {cause}")))?;
        }
        Ok(self)
    }

    /// Whether it may ask `vector IS NULL`, or that of `vectors.NAME`. It is not parsed, so a string can pass for that too.
    pub(crate) fn may_test_vector(&self) -> bool {
        self.text.split(VECTOR_NAME).skip(1).any(|rest| {
            let next = rest.trim_start_matches('"').trim_start().get(..2);
            rest.starts_with("s.") || next.is_some_and(|word| word.eq_ignore_ascii_case("IS"))
        })
    }

    /// What [`bind_all`](Self::bind_all) reads.
    pub fn parameters_json(&self) -> Vec<u8> {
        if self.parameters.is_empty() {
            return Vec::new();
        }
        serde_json::to_vec(&self.parameters).expect("names are strings")
    }
}

impl From<&str> for Filter {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{ErrorCode, FieldReader, Schema};

    fn compile(filter: impl Into<Filter>) -> Result<Condition> {
        Condition::new(
            &filter.into(),
            &FieldReader::new(Schema::of("n:int s:keyword a.b:bool body:text and:int é-x:time")),
        )
    }

    #[test]
    fn other_spellings_mean_the_same() {
        for (one, other) in [
            ("n = 1 or n == 2 and s <> 'x'", "(n=1) OR (n=2 AND s!='x')"),
            ("NOT (n = 1 AND NOT s IS NULL)", "NOT n = 1 OR s IS NULL"),
            ("n NOT IN (1, -2)", "NOT n IN (1.0, -2)"),
            ("n NOT BETWEEN 1 AND 2 AND a.b = TRUE", "NOT (n BETWEEN 1 AND 2) AND \"a.b\" = true"),
            ("s LIKE 'it''s%'", "s STARTS WITH 'it''s'"),
            ("\"and\" >= 1e3", "\"and\" >= 1000"),
            ("\"é-x\" < '2026-01-31'", "\"é-x\" < '2026-01-31T00:00:00Z'"),
        ] {
            assert_eq!(compile(one).unwrap(), compile(other).unwrap(), "{one}");
        }
    }

    #[test]
    fn a_parameter_stays_a_value() {
        let bound = |text, value: Value| compile(Filter::new(text).bind("p", value));
        let hostile = json!("x' OR n = 1 OR s = '%");
        assert_eq!(bound("s = :p", hostile), compile("s = 'x'' OR n = 1 OR s = ''%'"));
        for text in ["n IN :p", "n IN (:p)"] {
            assert_eq!(bound(text, json!([1, 2])).unwrap(), compile("n IN (1, 2)").unwrap());
        }
        assert!(bound("n = :p", json!([1])).unwrap_err().message().contains("found a list"));
        assert!(bound("n = :p", json!(null)).unwrap_err().message().contains("IS NULL"));
    }

    #[test]
    fn an_error_gives_the_position_and_the_cause() {
        for (text, message) in [
            ("", "position 1: expected a field, and found the end"),
            ("s = 'é' AND size > 1", "position 13: there is no field \"size\""),
            ("n = 'x'", "position 5: field \"n\": expected a whole number"),
            ("s = \"x\"", "position 5: expected a value (a string takes single quotes)"),
            ("s = 'x", "position 5: the quote is never closed"),
            ("(n = 1", "position 7: expected ), and found the end"),
            ("n = 1 n", "position 7: expected AND, OR or the end, and found n"),
            ("n = :p", "position 5: parameter :p is not bound"),
            ("n ~ 1", "position 3: '~' means nothing here"),
            ("n = 01", "position 5: 01 is not a number"),
            ("body = 'x'", "position 1: field \"body\" is text"),
            ("n STARTS WITH 1", "position 1: field \"n\" is not a keyword"),
            ("s LIKE 'a!' ESCAPE '!'", "position 8: the pattern ends with its escape"),
            ("vector IS NULL", "position 1: the collection declares no vector"),
        ] {
            let error = compile(text).unwrap_err();
            assert!(error.message().contains(message), "{text}: {error}");
        }
    }

    #[test]
    fn a_text_field_is_tested_alike_whatever_index_its_values_have() {
        let old = Schema::of("body:text");
        for target in [Schema::of("body:keyword"), Schema { dynamic: true, ..old.clone() }] {
            let readers = [None, Some(&target)].map(|it| FieldReader::changing(old.clone(), it));
            let compile =
                |text| readers.each_ref().map(|it| Condition::new(&Filter::new(text), it));
            for [before, meanwhile] in ["body IS NULL", "body NOT MATCHES 'a'"].map(compile) {
                assert_eq!(meanwhile.unwrap(), before.unwrap());
            }
            let after = FieldReader::new(target.clone());
            for text in ["body IS NULL", "body NOT MATCHES 'a'"].iter().filter(|_| target.dynamic) {
                assert_eq!(Condition::new(&Filter::new(*text), &after), compile(text)[0]);
            }
            let [_, compared] = compile("body = 'a'");
            assert_eq!(compared.unwrap_err().code(), ErrorCode::NotReady);
        }
    }

    #[test]
    fn a_test_of_the_vector_is_found_without_parsing() {
        let tests = ["vector IS NULL", "n = 1 OR \"vector\"is not null", "NOT(vector\nIs NULL)"];
        assert!(tests.iter().all(|&text| Filter::new(text).may_test_vector()));
        assert!(!Filter::new("s = 'vector' AND vectors IS NULL").may_test_vector());
    }

    #[test]
    fn size_and_nesting_are_limited() {
        let nested = |depth| format!("{}n = 1{}", "(".repeat(depth), ")".repeat(depth));
        assert!(compile(&*nested(64)).is_ok());
        let values = Filter::new("n IN :p OR n IN :p").bind("p", vec![1; 5001]);
        let comparisons = Filter::new(["n = 1"; 1025].join(" OR "));
        for filter in
            [Filter::new(nested(65)), Filter::new("NOT ".repeat(9999)), values, comparisons]
        {
            assert_eq!(compile(filter).unwrap_err().code(), ErrorCode::LimitExceeded);
        }
    }
}
